"""Preferences in an env with no planner: whether 60 answers tell good agents from bad."""
