"""Worlds whose rewards are linear in named features. Importing this registers the ``vav/`` ids."""
