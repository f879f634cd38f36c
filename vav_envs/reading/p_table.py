"""Toy-text tables: ``P[state][action]`` lists (probability, next state, reward, terminated).

The table may leave out what ``step`` does, so it is the model only of Gymnasium's own FrozenLake.
But an env that has one has numbered its states, and its author wants to hear of a broken entry.
"""

import operator
import sys
from collections import Counter
from collections.abc import Mapping
from functools import cache
from typing import Any

import gymnasium as gym
import numpy as np

from vav_envs import layers
from vav_envs.errors import InputError, NoModelError
from vav_envs.layers import Env
from vav_envs.reading.table import Outcome, Table, as_reward
from vav_envs.tabular.model import Detail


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


def is_plain_lake(env: Env) -> bool:
    """Its ``step`` does nothing but draw from the table, and no wrapper has a part in it."""
    module = sys.modules.get("gymnasium.envs.toy_text.frozen_lake")
    if module is None or not layers.has_methods_of(env.unwrapped, module.FrozenLakeEnv):
        return False
    total = np.sum(vars(env.unwrapped).get("initial_state_distrib", 0))
    return abs(total - 1) < 1e-12 and not (layers.active_wrappers(env) or layers.has_masks(env))


def lake_table(env: Env) -> Table:
    """What exploring would find, far sooner."""
    lake: Any = env.unwrapped
    start = np.array(lake.initial_state_distrib, dtype=np.float64)
    detail = cache(lambda state, chance: Detail(state, {"prob": chance}))

    def outcomes(entry: Any) -> list[Outcome]:
        counts = Counter((p, int(to), bool(end), float(paid)) for p, to, paid, end in entry if p)
        return [
            Outcome(p * count, after, ends, paid, detail=detail(after, p))
            for (p, after, ends, paid), count in counts.items()
        ]

    queue = np.flatnonzero(start).tolist()
    rows: dict[int, Any] = dict.fromkeys(queue)
    for state in queue:
        row = rows[state] = [outcomes(lake.P[state][a]) for a in _numbers(lake.action_space)]
        if not all(row):
            raise NoModelError(f"Its P table lacks an action of state {state}.")
        onward = {o.next_state for listed in row for o in listed if not o.terminated}
        queue += (new := [after for after in onward if after not in rows])
        rows |= dict.fromkeys(new)
    note = "The model is FrozenLake's P table, from which its steps are drawn."
    shown = {state: state for state in rows}
    return Table(start, rows, shown, notes=(note,), time_limit=layers.time_limit(env))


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
