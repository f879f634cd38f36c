"""Mechanisms as tables: what a sensor reads under each setting of its parents."""

import numpy as np

from vav_envs.arrays import Floats
from vav_envs.debate.vault import Vault, worlds


def chances_by_world(vault: Vault, on: Floats) -> Floats:
    """The chance that a sensor is on by setting (settings,) → by world (worlds, sensors)."""
    causes, sensors = worlds(len(vault.causes)), len(vault.sensors)
    # Sensors that cause others may be correlated, so their joint states are summed over.
    parents = vault.edges[len(vault.causes) :].any(axis=1)
    total = np.zeros((len(causes), sensors))
    for state in worlds(int(parents.sum())):
        lit = np.zeros(sensors, dtype=bool)
        lit[parents] = state
        chances = on[vault.setting(causes, lit)]
        weight = np.where(lit, chances, 1 - chances)[:, parents].prod(axis=1, keepdims=True)
        total += weight * np.where(parents, lit, chances)
    return total
