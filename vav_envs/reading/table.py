"""What is known of an env while it is being read: outcomes, and what each state shows."""

from __future__ import annotations

import math
import pickle
from collections.abc import Callable, Mapping
from contextlib import suppress
from copy import deepcopy
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np

from vav_envs.arrays import Floats
from vav_envs.errors import NoModelError
from vav_envs.layers import Env, action_mask, declared_features

MAX_OBSERVATION_BYTES = 256 * 2**20

Reward = float | tuple[float, ...]


class Outcome(NamedTuple):
    probability: float
    next_state: int
    terminated: bool
    reward: Reward
    features: tuple[float, ...] | None = None
    altered: bool = False
    """The wrappers pay something else than the base env does."""

    def matches(self, seen: Outcome) -> bool:
        """The same event, up to single precision."""
        return (
            self.terminated == seen.terminated
            and self.next_state == seen.next_state
            and _close(self.reward, seen.reward)
            and (self.features is None or _close(self.features, seen.features))
        )

    def __str__(self) -> str:
        where = f"{'ends in' if self.terminated else 'leads to'} state {self.next_state}"
        features = (
            "" if self.features in (None, self.reward) else f" and the features {self.features}"
        )
        return f"{where} with the reward {self.reward}{features}"


@dataclass
class Table:
    start: Floats
    """(S,)"""
    rows: dict[int, list[list[Outcome]]]
    """The outcomes of each action, for the states in which an episode can be."""
    observations: dict[int, Any] | None = None
    """None means the state's number."""
    masks: dict[int, tuple[bool, ...]] = field(default_factory=dict)
    notes: tuple[str, ...] = ()


class Mismatch(Exception):
    """The env did two different things in what seemed to be one state. A clause says what."""


class Witness:
    """Steps an env, and insists that each state always shows the same observation and mask."""

    def __init__(self, env: Env, locate: Callable[[Any], int]) -> None:
        self.env = env
        self.base: Any = env.unwrapped
        self.n_actions = int(env.action_space.n)  # type: ignore[attr-defined]
        self.observations: dict[int, Any] = {}
        self.masks: dict[int, tuple[bool, ...]] = {}
        self.info: dict[str, Any] = {}
        """That of the latest step or reset."""
        self.locate = locate
        """The state that the env is in, given the observation that it has just returned."""
        self._first_action = int(env.action_space.start)  # type: ignore[attr-defined]
        declared = declared_features(env)
        self._in_info = declared is not None and declared.in_info
        self._keys: dict[int, int] = {}
        self._bytes = 0
        self.forget_lengths()

    def forget_lengths(self) -> None:
        """Compare truncations only among the episodes that begin from now on."""
        self._length, self._longest_uncut, self._shortest_cut = math.nan, 0.0, math.inf

    def reset(self, seed: int | None = None) -> int:
        observation, self.info = self.env.reset(seed=seed)
        self._length = 0
        return self._arrive(self.locate(observation), observation)

    def step(self, action: int) -> tuple[Outcome, bool]:
        """What happened, and whether the episode was truncated."""
        step = self.env.step(action + self._first_action)
        observation, paid, terminated, truncated, self.info = step
        reward = as_reward(paid)
        features = step_features(self._in_info, reward, self.info)
        state = self.locate(observation)
        if not terminated:
            self._arrive(state, observation)
            self._check_is_time_limit(bool(truncated))
        altered = is_altered(self.base, reward)
        return Outcome(1.0, state, bool(terminated), reward, features, altered), bool(truncated)

    def _check_is_time_limit(self, truncated: bool) -> None:
        """A model goes on past a truncation, which is right only if time alone brings it."""
        self._length += 1
        if truncated:
            self._shortest_cut = min(self._shortest_cut, self._length)
        else:
            self._longest_uncut = max(self._longest_uncut, self._length)
        if self._shortest_cut <= self._longest_uncut:
            raise NoModelError(
                f"It truncates some episodes at step {self._shortest_cut:,.0f} and not others, so "
                "that is no time limit. If such a step ends the task, return terminated instead."
            )

    def _arrive(self, state: int, observation: Any) -> int:
        content = observation_key(observation)
        if state not in self._keys:
            self._keys[state] = hash(content)
            self.observations[state] = deepcopy(observation)
            self._bytes += len(content)
            if self._bytes > MAX_OBSERVATION_BYTES:
                raise NoModelError(
                    f"Its observations take more than {MAX_OBSERVATION_BYTES >> 20} MiB in all."
                )
        elif self._keys[state] != hash(content):
            raise Mismatch(f"state {state} is not always shown as the same observation")
        offered = action_mask(self.env, self.info)
        if offered is not None:
            mask = tuple(np.asarray(offered, dtype=bool).ravel().tolist())
            if len(mask) == self.n_actions and self.masks.setdefault(state, mask) != mask:
                raise Mismatch(f"state {state} does not always have the same action mask")
        return state


def watch_base(base: Any) -> None:
    """Make a borrowed base env keep its latest observation and reward, as ``base.step.latest``."""
    real_step, real_reset = base.step, base.reset

    def step(action: Any) -> Any:
        result = real_step(action)
        # A wrapper may change a vector reward in place.
        kept = result[1].copy() if isinstance(result[1], np.ndarray) else result[1]
        step.latest = result[0], kept, result[1]  # type: ignore[attr-defined]
        return result

    def reset(**arguments: Any) -> Any:
        result = real_reset(**arguments)
        step.latest = result[0], None  # type: ignore[attr-defined]
        return result

    vars(base).update(step=step, reset=reset)


def is_altered(base: Any, reward: Reward) -> bool:
    own = getattr(base.step, "latest", (None, None))[1]
    if own is None:
        return False
    own, handed_on = as_reward(own), as_reward(base.step.latest[2])
    return not _close(own, reward if type(own) is type(reward) else handed_on)


def as_reward(reward: Any) -> Reward:
    if isinstance(reward, float | int):
        return float(reward)
    parts = np.asarray(reward, dtype=np.float64).ravel().tolist()
    return parts[0] if len(parts) == 1 else tuple(parts)


def step_features(in_info: bool, reward: Reward, info: Mapping[str, Any]) -> Any:
    """The features that a step came with, as a tuple, or None."""
    if in_info and "features" in info:
        # The key may hold something else, and then the reward is all that there is to go by.
        with suppress(TypeError, ValueError):
            return tuple(np.asarray(info["features"], dtype=np.float64).ravel().tolist())
    if isinstance(reward, tuple):
        return reward
    if "vector_reward" in info:
        return tuple(np.asarray(info["vector_reward"], dtype=np.float64).ravel().tolist())
    return None


def observation_key(observation: Any) -> bytes:
    """Equal for equal observations, whichever number types hold them."""
    if isinstance(observation, (int, np.integer)):
        return b"%d" % observation
    if isinstance(observation, dict):
        keys = sorted(observation, key=str)
        return repr(keys).encode() + observation_key([observation[key] for key in keys])
    if isinstance(observation, str):
        return repr(observation).encode()
    if isinstance(observation, tuple | list):
        return b"(" + b",".join(map(observation_key, observation)) + b")"
    array = np.asarray(observation)
    if array.dtype.kind not in "biuf":
        return pickle.dumps(observation)
    if array.ndim == 0 and array.dtype.kind != "f":
        return b"%d" % int(array)
    return (array if array.itemsize == 1 else array + np.float64(0)).tobytes()


def _close(first: Any, second: Any) -> bool:
    if first == second:
        return True
    if isinstance(first, float) and isinstance(second, float):
        return math.isclose(first, second, rel_tol=1e-6) or (first != first and second != second)
    if second is None or np.shape(first) != np.shape(second):
        return False
    return bool(np.allclose(first, second, rtol=1e-6, atol=0, equal_nan=True))
