"""Windows that take a person's input."""
