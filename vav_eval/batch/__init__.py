"""Verifying many agents at once."""
