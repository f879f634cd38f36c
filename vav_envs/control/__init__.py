"""Driving any env: its state, its draws, one loop of steps, and its pictures."""
