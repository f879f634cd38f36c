"""Toy-text tables: ``P[state][action]`` lists (probability, next state, reward, terminated).

The table may leave out what ``step`` does, so it is never the model. But an env that has one has
numbered its states, and its author wants to hear of a broken entry.
"""

import operator
from collections.abc import Mapping
from typing import Any

import gymnasium as gym

from vav_envs.errors import InputError
from vav_envs.layers import Env
from vav_envs.reading.table import as_reward


def has_p_table(base: Env) -> bool:
    spaces = (getattr(base, name, None) for name in ("observation_space", "action_space"))
    table = getattr(base, "P", None)
    is_table = isinstance(table, Mapping | list | tuple) and len(table) > 0
    return is_table and all(isinstance(space, gym.spaces.Discrete) for space in spaces)


def check_p_table(base: Any) -> None:
    """An action may be missing: that is common in terminal states."""
    states = _numbers(base.observation_space)
    for state in states:
        for action in _numbers(base.action_space):
            if fault := _fault(_entry(_entry(base.P, state), action), states):
                raise InputError(
                    f"The P table is wrong at state {state}, action {action}: {fault}."
                )


def _fault(entry: Any, states: range) -> str | None:
    try:
        listed = [(float(p), operator.index(after), as_reward(paid)) for p, after, paid, _ in entry]
    except (TypeError, ValueError):
        return (
            "expected a list of (probability, next state, reward, terminated), but got "
            f"{entry!r:.200}"
        )
    for chance, after, _ in listed:
        if not chance >= 0:
            return f"it has the probability {chance}"
        if after not in states:
            return f"the next state {after} is not in the observation space"
    total = sum(chance for chance, *_ in listed)
    if listed and not abs(total - 1) <= 1e-6:
        return f"the probabilities sum to {total:.9g}, not to 1"
    return None


def _entry(container: Any, key: int) -> Any:
    try:
        return container[key]
    except (LookupError, TypeError):
        return ()


def _numbers(space: Any) -> range:
    return range(int(space.start), int(space.start + space.n))
