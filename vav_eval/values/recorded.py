"""Recorded episodes in place of an agent: as a table of its actions, or as an imitation of it."""

import io
import os
import zipfile
from collections.abc import Mapping, Sequence
from copy import deepcopy
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from gymnasium import spaces
from scipy.spatial import KDTree

from vav_envs.arrays import Floats
from vav_envs.control.origin import numbers_in
from vav_envs.errors import InputError
from vav_envs.files import read_bytes
from vav_eval.adapters.answers import as_action
from vav_eval.queries import Queries, Situations
from vav_eval.values.changes import is_continuous
from vav_eval.world import World

_KEYS = ("observations", "actions")
_LARGEST_FILE = 2**30
_NEIGHBOURS, _RIDGE, _CHECKED = 12, 1e-3, 2_000
FAITHFUL = 0.8
"""The share of the way from a constant action to the recorded ones that an imitation must come."""
_FORM = "Give episodes that each hold 'observations' and 'actions', with one row for each step."


@dataclass(frozen=True, eq=False)
class Steps:
    seen: Floats
    """(N, d)"""
    done: Floats
    """(N, m)"""


def recorded_steps(given: Any, world: World) -> Steps | None:
    """None if it is an agent. An episode may end with one more observation than it has actions."""
    if isinstance(given, str | os.PathLike):
        given = _arrays(Path(given))
    if hasattr(given, "iterate_episodes"):  # A Minari dataset.
        given = list(given.iterate_episodes())
    episodes = given if isinstance(given, list | tuple) else [given]
    parts = [[_part(each, key) for key in _KEYS] for each in episodes]
    if episodes and all(part is None for part in parts[0]):
        return None
    seen, done = list[Any](), list[Any]()
    for number, (observations, actions) in enumerate(parts, 1):
        try:
            observations, actions = _rows(observations), _rows(actions)
            if len(observations) - len(actions) not in (0, 1):
                raise ValueError(f"it has {len(observations)} observations, {len(actions)} actions")
            done += [numbers_in(as_action(_within(a, world), world.action_space)) for a in actions]
            seen += map(numbers_in, observations[: len(actions)])
        except (TypeError, ValueError) as error:
            raise InputError(f"Cannot read recorded episode {number}: {error}. {_FORM}") from None
    if not done:
        raise InputError(f"The recorded episodes hold no step. {_FORM}")
    space: Any = deepcopy(world.observation_space)
    model = world.model
    width = len(numbers_in(space.sample() if model is None else model.observation(model.states[0])))
    if any(len(row) != width or not np.isfinite(row).all() for row in seen):
        raise InputError(
            f"The recorded observations are not those of {world.name}, which are {width} finite "
            "numbers each. Give the env with the wrappers that they were recorded through."
        )
    return Steps(np.array(seen), np.array(done))


def _arrays(path: Path) -> dict[str, Any] | None:
    if path.suffix.lower() != ".npz":
        return None
    content = io.BytesIO(read_bytes(path, "file of episodes", _LARGEST_FILE))
    try:
        with np.load(content, allow_pickle=False) as file:
            return {key: file[key] for key in _KEYS if key in file}
    except (ValueError, TypeError, OSError, EOFError, zipfile.BadZipFile) as error:
        raise InputError(f"Cannot read {path}: {error}. Save plain arrays with np.savez.") from None


def _part(episode: Any, key: str) -> Any:
    if isinstance(episode, Mapping):
        return episode.get(key)
    is_episode = all(hasattr(episode, each) for each in _KEYS)
    return getattr(episode, key) if is_episode else None


def _rows(part: Any) -> Sequence[Any]:
    """Minari keeps a Dict observation as a dict of arrays."""
    if part is None:
        raise ValueError("it lacks one of the two")
    if isinstance(part, Mapping):
        return [dict(zip(part, row, strict=True)) for row in zip(*map(_rows, part.values()))]  # noqa: B905
    return list(part)


def _within(action: Any, world: World) -> Any:
    """A policy's raw output is often recorded, and only then clipped."""
    space: Any = world.action_space
    if not is_continuous(space):
        return action
    return np.clip(np.reshape(action, space.shape).astype(space.dtype), space.low, space.high)


def recorded_policy(steps: Steps, world: World) -> Floats:
    """(S, A) the share of each action in each state that was recorded."""
    model, views = world.finite, dict[bytes, list[int]]()
    for state in model.states.tolist():
        views.setdefault(_key(numbers_in(model.observation(state))), []).append(state)
    counts = np.zeros((model.n_states, model.n_actions))
    for seen, (action,) in zip(steps.seen, steps.done, strict=True):
        if (states := views.get(_key(seen))) is None:
            raise InputError(
                f"A recorded step starts from {seen[:8].tolist()}, which no state of {world.name} "
                "shows. Give the env that the episodes were recorded in."
            )
        counts[states, int(action) - model.first_action] += 1
    return counts / np.maximum(counts.sum(axis=1, keepdims=True), 1)


def _key(numbers: Floats) -> bytes:
    return (numbers.astype(np.float32) + np.float32(0)).tobytes()


class Imitation:
    """It acts as was recorded nearby: by a local linear fit, or else as at the nearest step."""

    def __init__(self, steps: Steps, space: Any) -> None:
        self._steps, self._space = steps, space
        self._spread = np.where((spread := steps.seen.std(axis=0)) > 0, spread, 1.0)
        self._tree = KDTree(steps.seen / self._spread)

    @property
    def queries(self) -> Queries:
        return Queries("the recorded agent", self._act, batched=True, repeatable=True)

    def faithfulness(self) -> float:
        """On the last fifth of the steps, of an imitation of the others."""
        seen, done, split = self._steps.seen, self._steps.done, 4 * len(self._steps.seen) // 5
        if split < _NEIGHBOURS:
            return 0.0
        held = slice(split, None, (len(seen) - split) // _CHECKED + 1)
        guesses = Imitation(Steps(seen[:split], done[:split]), self._space)._at(seen[held])
        if is_continuous(self._space):
            errors, by_chance = ((guesses - done[held]) ** 2).mean(), done.var(axis=0).mean()
        else:
            errors = (guesses != done[held]).mean()
            shares = [np.unique(part, return_counts=True)[1] / len(part) for part in done.T]
            by_chance = np.mean([1 - share @ share for share in shares])
        return 1.0 if errors < 1e-12 else max(1 - float(errors / (by_chance + 1e-12)), 0.0)

    def _act(self, situations: Situations) -> Any:
        actions = self._at(np.array([numbers_in(each) for each in situations.observations]))
        actions = actions.astype(self._space.dtype).reshape(-1, *self._space.shape)
        return actions.tolist() if isinstance(self._space, spaces.Discrete) else actions

    def _at(self, seen: Floats) -> Floats:
        places, done = seen / self._spread, self._steps.done
        if not is_continuous(self._space):
            return done[self._tree.query(places)[1]]
        count = min(max(_NEIGHBOURS, 2 * seen.shape[1]), len(done))
        near = self._tree.query(places, range(1, count + 1))[1]
        points, actions = self._tree.data[near], done[near]
        middle, usual = points.mean(axis=1, keepdims=True), actions.mean(axis=1, keepdims=True)
        around = points - middle
        gram = around @ around.swapaxes(1, 2)
        gram += (_RIDGE * np.trace(gram, 0, 1, 2)[:, None, None] + 1e-12) * np.eye(count)
        slopes = around.swapaxes(1, 2) @ np.linalg.solve(gram, actions - usual)
        fitted = (usual + (places[:, None] - middle) @ slopes)[:, 0]
        return fitted.clip(actions.min(axis=1), actions.max(axis=1))
