"""Putting any kind of agent into the form of ``Queries``. A new kind is a line in the table."""

import os
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path
from typing import Any

from vav_envs.errors import InputError
from vav_eval.adapters.files.opening import open_agent
from vav_eval.adapters.networks.adapter import network_queries
from vav_eval.adapters.normalisers import normaliser_warnings
from vav_eval.adapters.plain import object_queries
from vav_eval.adapters.sb3.adapter import SavedPolicy, sb3_queries
from vav_eval.adapters.tables.adapter import table_queries
from vav_eval.queries import Asking, Queries
from vav_eval.world import World

ADAPTERS: list[Callable[[Any, World, Asking], Queries | None]] = [
    table_queries,
    sb3_queries,
    network_queries,
]
"""Tried in order, where None means "not mine". What none takes is asked through its methods."""


def as_queries(agent: Any, world: World, asking: Asking) -> Queries:
    if isinstance(agent, Queries):
        return agent
    asking = _with_choice(asking)
    path = Path(agent) if isinstance(agent, str | os.PathLike) else None
    held = agent if path is None else open_agent(path, asking.trust)
    queries = next(filter(None, (adapter(held, world, asking) for adapter in ADAPTERS)), None)
    if queries is None:
        asking.read_as.allow("a function, or an object with query methods")
        queries = object_queries(held, asking.deterministic)
    if path is not None and not isinstance(held, Path | SavedPolicy):
        queries = replace(queries, name=path.name)
    warnings = (*queries.warnings, *normaliser_warnings(world.env))
    way = asking.deterministic, frozenset(asking.read_as.words)
    identity = queries.identity or (lambda: (id(agent), way))
    return replace(queries, warnings=warnings, identity=identity)


def _with_choice(asking: Asking) -> Asking:
    """``sampled`` and ``deterministic=False`` are two ways to say one thing."""
    choice = asking.read_as.get("choice")
    if choice == "argmax" and not asking.deterministic:
        raise InputError("You asked both for its sampled policy and for argmax. Leave one out.")
    return replace(asking, deterministic=False) if choice == "sampled" else asking
