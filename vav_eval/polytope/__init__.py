"""The geometry of the aligned rewards."""
