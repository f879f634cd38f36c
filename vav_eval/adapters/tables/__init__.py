"""Tables of actions, probabilities or Q-values, as arrays and as dicts."""
