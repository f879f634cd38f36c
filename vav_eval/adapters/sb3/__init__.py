"""Stable-Baselines3 and sb3-contrib models as agents: objects, zips and RL Zoo folders."""
