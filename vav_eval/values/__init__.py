"""The weights that an agent acts on, from the half-spaces that its behaviour gives."""
