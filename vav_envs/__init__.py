"""Worlds whose rewards are linear in named features. Importing this registers the ``vav/`` ids."""

from vav_envs.errors import InputError, NoModelError
from vav_envs.reading import tabular_model
from vav_envs.registration import register_envs
from vav_envs.tabular.from_arrays import model_from_arrays

__all__ = ["InputError", "NoModelError", "model_from_arrays", "tabular_model"]

register_envs()
