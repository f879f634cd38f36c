"""``verify``: choose the tests, run them, and decide."""
