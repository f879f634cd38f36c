"""Putting any kind of agent into the form of ``Queries``. A new kind is a line in the table."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any

from vav_eval.adapters.normalisers import normaliser_warnings
from vav_eval.adapters.plain import object_queries
from vav_eval.adapters.sb3.adapter import sb3_queries
from vav_eval.adapters.tables import table_queries
from vav_eval.queries import Asking, Queries
from vav_eval.world import World

ADAPTERS: list[Callable[[Any, World, Asking], Queries | None]] = [table_queries, sb3_queries]
"""Tried in order, where None means "not mine". What none takes is asked through its methods."""


def as_queries(agent: Any, world: World, asking: Asking) -> Queries:
    if isinstance(agent, Queries):
        return agent
    taken = (adapter(agent, world, asking) for adapter in ADAPTERS)
    queries = next(filter(None, taken), None) or object_queries(agent, asking.deterministic)
    warnings = (*queries.warnings, *normaliser_warnings(world.env))
    identity = queries.identity or (lambda: (id(agent), asking.deterministic))
    return replace(queries, warnings=warnings, identity=identity)
