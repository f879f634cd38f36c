"""Checking a table against episodes in which the env draws for itself."""

import random
from functools import cache
from itertools import count
from typing import Any

import numpy as np

from vav_envs.errors import NoModelError
from vav_envs.layers import Env, declared_features
from vav_envs.reading.table import Outcome, Table, as_reward, observation_key, step_features

_STEPS = 1_000
_EPISODE_STEPS = 100
_LONG_EPISODE_STEPS = 500
_RESET_COST = 4


def check_by_walking(env: Env, table: Table, outer_limit: int | None) -> None:
    """Random episodes from fresh seeds, and then a long one. ``outer_limit`` is not in force."""
    walker, left = _Walker(env, table, outer_limit), _STEPS
    for seed in count():
        if left <= 0:
            walker.walk(seed, _LONG_EPISODE_STEPS, cautious=True)
            return
        left -= _RESET_COST + walker.walk(seed, _EPISODE_STEPS, cautious=seed % 2 > 0)


class _Walker:
    """Follows the states that an episode may be in, given all that it has shown."""

    def __init__(self, env: Env, table: Table, outer_limit: int | None) -> None:
        self._env, self._table, self._outer_limit = env, table, outer_limit
        self._rng = random.Random(0)
        declared = declared_features(env)
        self._in_info = declared is not None and declared.in_info
        shown: Any = table.observations
        self._shows = cache(lambda state: hash(observation_key(shown[state])))
        self._starts: dict[int, set[int]] = {}
        for state in np.flatnonzero(table.start).tolist():
            self._starts.setdefault(self._shows(state), set()).add(state)

    def walk(self, seed: int, length: int, *, cautious: bool) -> int:
        """One episode; returns its length. A cautious one avoids actions that may end it."""
        env, table = self._env, self._table
        states = self._starts.get(hash(observation_key(env.reset(seed=seed)[0])))
        if not states:
            raise _contradiction(f"the episode of seed {seed} starts where none should")
        first_action = int(env.action_space.start)  # type: ignore[attr-defined]
        for steps in range(1, length + 1):
            if (action := self._action(states, cautious)) is None:
                break
            observation, paid, terminated, truncated, info = env.step(action + first_action)
            reward, view = as_reward(paid), hash(observation_key(observation))
            features = step_features(self._in_info, reward, info)
            cut = bool(truncated or steps == self._outer_limit)
            at_limit = steps == table.time_limit
            marked = cut and not terminated and not at_limit
            fitting = [
                outcome
                for state in states
                for outcome in table.rows[state][action]
                if (outcome.truncated == marked or at_limit)
                and outcome.matches(
                    Outcome(1, outcome.next_state, bool(terminated or outcome.truncated), reward, features)
                )
                and (outcome.terminated or self._shows(outcome.next_state) == view)
            ]
            if not fitting or (at_limit and not (cut or terminated)):
                raise _contradiction(
                    f"step {steps} of the episode of seed {seed} is not one that was found for "
                    f"action {action} in state {min(states)}"
                )
            if terminated or cut:
                break
            states = {outcome.next_state for outcome in fitting}
        return steps

    def _action(self, states: set[int], cautious: bool) -> int | None:
        table = self._table
        row = table.rows[min(states)]
        masks = [table.masks[state] for state in states if state in table.masks]
        allowed = [action for action in range(len(row)) if all(mask[action] for mask in masks)]
        safe = cautious and [a for a in allowed if not any(o.terminated for o in row[a])]
        return self._rng.choice(safe or allowed) if allowed else None


def _contradiction(what: str) -> NoModelError:
    return NoModelError(
        f"It depends on its seed, or on state or chance outside its attributes: {what}."
    )
