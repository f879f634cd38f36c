"""Holding an agent to each thing that the tester asked for. These are facts, with no words."""
