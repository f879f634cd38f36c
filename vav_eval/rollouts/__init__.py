"""The parts of the ``rollout`` test: running episodes, and bounding the mean of their returns."""
