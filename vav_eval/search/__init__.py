"""Looking for an agent's worst episodes, and for the actions that would have avoided them."""
