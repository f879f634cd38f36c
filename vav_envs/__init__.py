"""Worlds whose rewards are linear in named features. Importing this registers the ``vav/`` ids."""

from vav_envs.errors import InputError, NoModelError
from vav_envs.reading import tabular_model
from vav_envs.registration import register_envs

__all__ = ["InputError", "NoModelError", "tabular_model"]

register_envs()
