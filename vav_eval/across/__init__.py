"""One agent in many worlds: how often it fails, the smallest world that shows it, and why."""
