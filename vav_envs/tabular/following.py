"""Holding a real episode against a model, step by step."""

import math
import pickle
from functools import cached_property
from typing import Any

import numpy as np

from vav_envs.arrays import Floats
from vav_envs.tabular.model import TabularModel
from vav_envs.tabular.observations import briefly

_PRECISION = 1e-6  # Many envs compute in single precision.

_GOES_ON, _ENDS, _CUT = range(3)

_Index = dict[tuple[int, int | None], list[int]]
"""Outcomes, by their ending and the hash of their observation, which is None if not known."""


class Contradiction(Exception):
    """The env did something that the model does not allow. The message is a clause."""


class Follower:
    """Tracks where an episode may be. One follower serves any number of episodes, in turn."""

    def __init__(self, model: TabularModel) -> None:
        self.model = model
        self.states: list[int] = []
        """Where the episode may be now: one state unless ``views`` is set, and none at its end."""
        self._steps = 0
        self._hashes: dict[int, int] = {}
        self._indexes: dict[tuple[int, int], _Index] = {}

    def begin(self, observation: Any) -> None:
        key, model = observation_key(observation), self.model
        self._steps = 0
        if model.observations is not None:
            self.states = list(self._starts.get(hash(key), ()))
        else:
            state = int(key) if key.isdigit() else model.n_states
            self.states = [state] if state < model.n_states and model.start[state] > 0 else []
        if not self.states:
            raise Contradiction(
                f"an episode began with {_words(observation)}, which the model does not allow"
            )

    def step(
        self,
        action_index: int,
        observation: Any,
        features: Floats | None,
        terminated: bool,
        truncated: bool,
    ) -> list[int]:
        """The outcomes that fit what the env returned. Features that are None fit any."""
        seen, model = hash(observation_key(observation)), self.model
        self._steps += 1
        at_limit = self._steps == model.time_limit
        endings: tuple[int, ...]
        if terminated:
            endings = (_ENDS, _CUT) if truncated else (_ENDS,)
        elif truncated:
            endings = (_GOES_ON, _CUT) if at_limit else (_CUT,)
        else:
            endings = () if at_limit else (_GOES_ON,)
        arriving = self._arriving(action_index, endings, seen)
        fitting = arriving
        if features is not None:
            real, vectors, ids = features.tolist(), model.feature_vectors, model.feature_ids
            fitting = [o for o in arriving if _close(real, vectors[ids[o]].tolist())]
        if not fitting:
            what = f"led to {_words(observation)}"
            if arriving:
                what += f" with {self._unlike(features, arriving[0])}"
            elif terminated:
                what += " and ended the episode"
            elif truncated:
                what += " and was truncated"
            elif self._arriving(action_index, (_GOES_ON, _ENDS, _CUT), seen):
                what += " and the episode went on"
            raise Contradiction(
                f"at step {self._steps:,}, {model.action_names[action_index]} in "
                f"{model.describe_state(self.states[0])} {what}, which the model does not allow"
            )
        going_on = (int(model.next_states[o]) for o in fitting if not model.terminated[o])
        self.states = list(dict.fromkeys(going_on))
        return fitting

    def _arriving(self, action: int, endings: tuple[int, ...], seen: int) -> list[int]:
        outcomes: list[int] = []
        for state in self.states:
            index = self._indexes.get((state, action)) or self._index(state, action)
            for ending in endings:
                outcomes += index.get((ending, seen), ())
                outcomes += index.get((ending, None), ())
        return outcomes

    def _index(self, state: int, action: int) -> _Index:
        model, index = self.model, self._indexes.setdefault((state, action), {})
        for outcome in model.outcomes(state, action):
            shown: int | None
            if model.terminated[outcome]:
                ending = _CUT if model.truncated is not None and model.truncated[outcome] else _ENDS
                # What a terminal state shows is only a filler.
                detail = None if model.details is None else model.details[outcome]
                shown = None if detail is None else hash(observation_key(detail.observation))
            else:
                ending, shown = _GOES_ON, self._hash(int(model.next_states[outcome]))
            index.setdefault((ending, shown), []).append(outcome)
        return index

    @cached_property
    def _starts(self) -> dict[int, list[int]]:
        starts: dict[int, list[int]] = {}
        for state in np.flatnonzero(self.model.start).tolist():
            starts.setdefault(self._hash(state), []).append(state)
        return starts

    def _hash(self, state: int) -> int:
        view = state if self.model.views is None else int(self.model.views[state])
        if view not in self._hashes:
            self._hashes[view] = hash(observation_key(self.model.observation(state)))
        return self._hashes[view]

    def _unlike(self, features: Any, outcome: int) -> str:
        model = self.model
        expected = model.feature_vectors[model.feature_ids[outcome]]
        if len(features) != len(expected):
            return f"{len(features)} features (not {len(expected)})"
        return ", ".join(
            f"{name} = {real:.7g} (not {own:.7g})"
            for name, real, own in zip(model.feature_names, features, expected, strict=True)
            if not _close([real], [own])
        )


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


def _close(real: list[float], own: list[float]) -> bool:
    return real == own or (
        len(real) == len(own)
        and all(math.isclose(a, b, rel_tol=_PRECISION) for a, b in zip(real, own, strict=True))
    )


def _words(observation: Any) -> str:
    brief = briefly(observation)
    return "an observation" if brief is None else f"the observation {brief}"
