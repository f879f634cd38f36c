"""Seeing through the wrappers of an env that cannot be explored, with its table in its place."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any, NoReturn

import gymnasium as gym
import numpy as np

from vav_envs import layers
from vav_envs.errors import NoModelError
from vav_envs.layers import Env
from vav_envs.reading.claimed_table import Claim
from vav_envs.reading.exploration import explore
from vav_envs.reading.numbering import Places
from vav_envs.reading.snapshot import borrowed
from vav_envs.reading.symbols import Unread
from vav_envs.reading.table import Table

_DECLARED = (
    "observation_space",
    "action_space",
    "reward_space",
    "spec",
    "feature_names",
    "weights",
)


def through_wrappers(env: Env, claim: Claim) -> Table:
    """Nothing is guessed: a wrapper that looks at what the table does not tell has no model."""
    *wrappers, base = layers.layers(env)
    asked: list[str] = []

    def refuse(what: Any, compared: bool = False) -> NoReturn:
        asked.append(what)
        raise NoModelError(f"A wrapper uses {what}, which the P table does not tell.")

    varies = len(claim.step_keys) > 1 or len(claim.reset_keys) > 1
    if varies and not all(map(_is_blind_to_info, layers.active_wrappers(env))):
        refuse("an info whose keys vary")
    with borrowed(env, time_limit=False):
        puppet = vars(wrappers[-1])["env"] = _puppet(base, claim, refuse)
        # A function may hold the env itself, which would stand still.
        for name in vars(base).keys() - _DECLARED:
            del vars(base)[name]
        first = int(puppet.observation_space.start)
        places = Places(len(claim.table.start), lambda: puppet.step.latest[0] - first)
        table = explore(env, places)
    if asked:  # The wrapper may have caught the error.
        refuse(asked[0])
    rows = {
        state: [[outcome._replace(detail=None) for outcome in listed] for listed in row]
        for state, row in table.rows.items()
    }
    return replace(table, rows=rows, notes=(), assumes=(*claim.table.assumes, *table.assumes))


def _is_blind_to_info(wrapper: Any) -> bool:
    reads = getattr(wrapper, "info_keys", ()) or getattr(wrapper, "_takes_step", False)
    return layers.keeps_actions(wrapper) and not reads


def _puppet(base: Any, claim: Claim, refuse: Callable[..., NoReturn]) -> Any:
    table, holders = claim.table, claim.holders or ["_state"]
    first, first_action = int(base.observation_space.start), int(base.action_space.start)
    actions = range(first_action, first_action + int(base.action_space.n))
    starts = np.flatnonzero(table.start)
    unknown = {*dir(base)} - {*dir(gym.Env), *_DECLARED, "action_masks"}

    def info(keys: set[frozenset[str]]) -> dict[str, Any]:
        return {key: Unread(f"info[{key!r}]", refuse) for key in frozenset().union(*keys)}

    class Puppet(gym.Env[Any, Any]):
        def __getattr__(self, name: str) -> Any:
            if name in unknown and not name.startswith("__"):
                return Unread(f"{type(base).__name__}.{name}", refuse)
            raise AttributeError(name)

        def reset(self, *, seed: int | None = None, options: Any = None) -> Any:
            super().reset(seed=seed)
            if options:
                refuse("options of reset")
            self._steps = 0
            state = starts[self.np_random.choice(len(starts), p=table.start[starts])]
            return self._enter(int(state)), info(claim.reset_keys)

        def step(self, action: Any) -> Any:
            listed = table.rows[self._where()][actions.index(action)]
            outcome = listed[self.np_random.choice(len(listed), p=[o.probability for o in listed])]
            told = info(claim.step_keys)
            if outcome.features is not None:
                key = "features" if claim.in_info and "features" in told else "vector_reward"
                told |= {key: np.array(outcome.features)} if key in told else {}
            self._steps += 1
            cut = table.time_limit is not None and self._steps >= table.time_limit
            paid = np.array(outcome.reward) if isinstance(outcome.reward, tuple) else outcome.reward
            return self._enter(outcome.next_state), paid, outcome.terminated, cut, told

        def _where(self) -> int:
            return int(vars(self)[holders[0]]) - first

        def _enter(self, state: int) -> int:
            vars(self).update(dict.fromkeys(holders, state + first))
            return state + first

    puppet: Any = Puppet()
    vars(puppet).update({name: getattr(base, name) for name in _DECLARED if hasattr(base, name)})
    if table.masks:
        puppet.action_masks = lambda: np.array(table.masks[puppet._where()])
    return puppet
