"""A finite world as arrays."""
