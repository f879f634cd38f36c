"""The engine: an episode is a start, a stream of draws and a policy, and this plays it."""
