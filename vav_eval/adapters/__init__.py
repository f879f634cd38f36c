"""Putting any kind of agent into the form of ``Queries``."""

import os
import sys
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from vav_eval.adapters.plain import object_queries, read_table, table_queries
from vav_eval.queries import Queries
from vav_eval.world import World


def as_queries(
    agent: Any, world: World, *, deterministic: bool = True, trust: bool = False, seed: int = 0
) -> Queries:
    if isinstance(agent, Queries):
        return agent
    if isinstance(agent, str | os.PathLike) and (path := Path(agent)).suffix.lower() == ".npy":
        return replace(table_queries(read_table(path), world), name=path.name)
    if isinstance(agent, str | os.PathLike) or _is_from_sb3(agent):
        from vav_eval.adapters.sb3.adapter import sb3_queries

        return sb3_queries(agent, world, deterministic=deterministic, trust=trust, seed=seed)
    if isinstance(agent, np.ndarray | list | tuple):
        return table_queries(agent, world)
    return object_queries(agent, world, deterministic)


def _is_from_sb3(agent: Any) -> bool:
    """Found out without importing SB3: an object of its classes means that it is loaded."""
    if "stable_baselines3" not in sys.modules:
        return False
    from stable_baselines3.common.base_class import BaseAlgorithm
    from stable_baselines3.common.policies import BasePolicy

    return isinstance(agent, BaseAlgorithm | BasePolicy)
