"""Putting any kind of agent into the form of ``Queries``. A new kind is a line in the table."""

import os
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path
from typing import Any

from vav_envs.errors import InputError
from vav_eval.adapters.files.opening import open_agent
from vav_eval.adapters.networks.adapter import network_queries
from vav_eval.adapters.normalisers import check_normalisers, check_unused_statistics
from vav_eval.adapters.plain import object_queries
from vav_eval.adapters.sb3.adapter import sb3_queries
from vav_eval.adapters.sb3.saved_policy import SavedPolicy
from vav_eval.adapters.tables.adapter import table_queries
from vav_eval.challenge import Challenger
from vav_eval.queries import Asking, Queries
from vav_eval.world import World


def file_queries(agent: Any, world: World, asking: Asking) -> Queries | None:
    """Those of what a file holds. An SB3 model is left to its own adapter."""
    if not isinstance(agent, str | os.PathLike):
        return None
    path = Path(agent).expanduser()
    if (held := open_agent(path, asking.trust)) is None:
        return None
    queries = _first_taker(held, world, asking)
    if not isinstance(held, SavedPolicy):
        check_unused_statistics(path, world, asking.read_as)
    return replace(queries, name=path.name)


ADAPTERS: list[Callable[[Any, World, Asking], Queries | None]] = [
    file_queries,
    table_queries,
    sb3_queries,
    network_queries,
]
"""Tried in order, where None means "not mine". What none takes is asked through its methods."""


def as_queries(agent: Any, world: World, asking: Asking) -> Queries:
    if isinstance(agent, Queries):
        return agent
    if isinstance(agent, Challenger):
        return agent.queries
    asking = _with_choice(asking)
    queries = _first_taker(agent, world, asking)
    check_normalisers(world, queries.has_statistics, asking.read_as)
    way = asking.deterministic, frozenset(asking.read_as.words)
    return replace(queries, identity=queries.identity or (lambda: (id(agent), way)))


def _first_taker(agent: Any, world: World, asking: Asking) -> Queries:
    if queries := next(filter(None, (adapter(agent, world, asking) for adapter in ADAPTERS)), None):
        return queries
    topics = () if asking.deterministic else ("choice",)
    asking.read_as.allow("a function, or an object with query methods", *topics)
    return object_queries(agent, asking.deterministic, world.action_space)


def _with_choice(asking: Asking) -> Asking:
    """``sampled`` and ``deterministic=False`` are two ways to say one thing."""
    choice = asking.read_as.get("choice")
    if choice == "argmax" and not asking.deterministic:
        raise InputError("You asked both for its sampled policy and for argmax. Leave one out.")
    return replace(asking, deterministic=choice == "argmax", insists=True) if choice else asking
