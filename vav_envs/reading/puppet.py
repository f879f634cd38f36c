"""Seeing through the wrappers of an env that cannot be explored, with its table in its place."""

from collections.abc import Callable, Hashable
from copy import deepcopy
from dataclasses import replace
from functools import partial
from inspect import getattr_static
from types import FunctionType
from typing import Any, NoReturn

import gymnasium as gym
import numpy as np

from vav_envs import layers
from vav_envs.control.borrowing import borrowed
from vav_envs.errors import NoModelError
from vav_envs.layers import Env
from vav_envs.reading.claimed_table import Claim, Infos
from vav_envs.reading.exploration import explore
from vav_envs.reading.numbering import Places
from vav_envs.reading.suspects import Supply, Suspect, Untracked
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
    """A wrapper may look only at what the table tells, or what real steps showed to be steady."""
    *wrappers, base = layers.layers(env)
    asked: list[str] = []

    def refuse(what: Any, compared: bool = False) -> NoReturn:
        asked.append(what)
        raise _untold(what)

    with borrowed(env, time_limit=False):
        heeds_info = not all(map(_is_blind_to_info, layers.active_wrappers(env)))
        puppet = vars(wrappers[-1])["env"] = _puppet(base, claim, refuse, heeds_info)
        first = int(puppet.observation_space.start)
        places = Places(len(claim.table.start), lambda: puppet.step.latest[0] - first)
        table = explore(env, places)
    if asked:  # The wrapper may have caught the error.
        refuse(asked[0])
    rows = {
        state: [[outcome._replace(detail=None) for outcome in listed] for listed in row]
        for state, row in table.rows.items()
    }
    assumes = (*claim.table.assumes, *table.assumes)
    if heeds_info:
        assumes += ("What wrappers read of its attributes and info is as it was in real steps.",)
    return replace(table, rows=rows, notes=(), assumes=assumes)


def _untold(what: str) -> NoModelError:
    return NoModelError(f"A wrapper uses {what}, which the P table does not tell.")


def _is_blind_to_info(wrapper: Any) -> bool:
    reads = getattr(wrapper, "info_keys", ()) or getattr(wrapper, "_takes_step", False)
    return layers.keeps_actions(wrapper) and not reads


def _puppet(base: Any, claim: Claim, refuse: Callable[..., NoReturn], heeds_info: bool) -> Any:
    table, holders = claim.table, claim.holders or ["_state"]
    first, first_action = int(base.observation_space.start), int(base.action_space.start)
    actions = range(first_action, first_action + int(base.action_space.n))
    starts = np.flatnonzero(table.start)
    known = claim.constants | {n: getattr(base, n) for n in _DECLARED if hasattr(base, n)}
    varying = claim.attributes - known.keys()
    unknown = {*dir(base), *varying} - {*dir(gym.Env), *known, "action_masks"}
    keys = {each: frozenset().union(*each.forms) for each in (claim.reset_infos, claim.step_infos)}

    counts = claim.reset_infos.counts() | claim.step_infos.counts()
    held: dict[str, Supply] = {}

    def info(infos: Infos, event: Hashable) -> dict[str, Any]:
        unsure = infos.unsteady if event in infos.first else keys[infos]
        if heeds_info and not all(unsure <= form for form in infos.forms):
            refuse("an info whose keys vary")
        told = deepcopy(infos.first.get(event, {}))
        for key in unsure:
            if key in held:
                told[key] = held[key](counts[key][-1])
            else:
                needed = partial(read, key) if key in counts else refuse
                told[key] = Unread(f"info[{key!r}]", needed)
        return told

    def read(key: str, name: str, compared: bool) -> NoReturn:
        suspect = Suspect(name, counts[key], partial(held.__setitem__, key))
        raise Untracked(_untold(name), [suspect])

    class Puppet(gym.Env[Any, Any]):
        def __getattr__(self, name: str) -> Any:
            if name not in unknown or name.startswith("__"):
                raise AttributeError(name)
            if name in varying or not hasattr(type(base), name):
                return Unread(f"{type(base).__name__}.{name}", refuse)
            member = getattr(type(base), name)
            binds = isinstance(getattr_static(type(base), name), FunctionType | property)
            return member.__get__(self) if binds else member

        def __setattr__(self, name: str, value: Any) -> None:
            if name in known and not name.startswith("_np_random"):
                refuse(f"{type(base).__name__}.{name} as a setting")
            vars(self)[name] = value

        def reset(self, *, seed: int | None = None, options: Any = None) -> Any:
            super().reset(seed=seed)
            if options:
                refuse("options of reset")
            self._steps_taken = 0
            state = starts[self.np_random.choice(len(starts), p=table.start[starts])]
            return self._enter(int(state)), info(claim.reset_infos, int(state))

        def step(self, action: Any) -> Any:
            pair = self._where(), actions.index(action)
            listed = table.rows[pair[0]][pair[1]]
            position = self.np_random.choice(len(listed), p=[o.probability for o in listed])
            outcome, told = listed[position], info(claim.step_infos, (*pair, position))
            if outcome.features is not None:
                key = "features" if claim.in_info and "features" in told else "vector_reward"
                told |= {key: np.array(outcome.features)} if key in told else {}
            self._steps_taken += 1
            cut = table.time_limit is not None and self._steps_taken >= table.time_limit
            paid = np.array(outcome.reward) if isinstance(outcome.reward, tuple) else outcome.reward
            return self._enter(outcome.next_state), paid, outcome.terminated, cut, told

        def _where(self) -> int:
            return int(vars(self)[holders[0]]) - first

        def _enter(self, state: int) -> int:
            vars(self).update(dict.fromkeys(holders, state + first))
            return state + first

    puppet: Any = Puppet()
    vars(puppet).update({n: v for n, v in known.items() if n not in ("step", "reset")})
    base.__dict__ = vars(puppet)  # A function may hold the env itself.
    if table.masks:
        puppet.action_masks = lambda: np.array(table.masks[puppet._where()])
    return puppet
