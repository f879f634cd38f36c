"""``VecNormalize`` statistics: reading them, and noticing when a model needs them."""

from __future__ import annotations

import pickle
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from gymnasium import spaces

from vav_envs.advice import option
from vav_envs.control.borrowing import borrowed
from vav_envs.control.episode import at_random, moments
from vav_envs.control.starts import Start
from vav_envs.errors import InputError, NoModelError
from vav_envs.files import read_bytes
from vav_eval.adapters.sb3.pickles import Record, as_array, items_of, parse_pickle
from vav_eval.adapters.sb3.zips import MAX_DATA, SavedModel
from vav_eval.world import World
from vav_eval.world.vec_views import Batch, Normalize, parts_of

_PROBE_STARTS = 40
_PROBE_STEPS = 400


def read_statistics(path: Path, trust: bool) -> Normalize:
    """What ``VecNormalize.save`` wrote. It is unpickled only if parsing fails, and with trust."""
    content = read_bytes(path, "VecNormalize file", MAX_DATA)
    try:
        return _parsed_statistics(content)
    except (ValueError, LookupError, AttributeError, TypeError) as error:
        cause = str(error) if isinstance(error, ValueError) else "it holds something else"
    if trust:
        try:
            return Normalize.of(pickle.loads(content))
        except Exception as error:
            cause = f"{type(error).__name__}: {error}"
    fix = "" if trust else f" To unpickle it, which runs code, give {option('trust', True)}."
    raise InputError(f"Cannot read VecNormalize statistics from {path}: {cause}.{fix}")


def _parsed_statistics(content: bytes) -> Normalize:
    saved = parse_pickle(content)
    if saved.name != "VecNormalize":
        raise ValueError("it does not hold SB3's own VecNormalize")
    state, parts, count = saved.state, {}, 0.0
    for key, running in _parts(state["obs_rms"]).items() if state["norm_obs"] else ():
        mean, variance = (as_array(running.state[name]).astype(float) for name in ("mean", "var"))
        if mean.shape != variance.shape or not np.isfinite(mean + variance).all():
            raise ValueError("its mean and variance are damaged")
        parts[key], count = (mean, variance), float(as_array(running.state["count"]))
    clip, epsilon = (float(as_array(state[name])) for name in ("clip_obs", "epsilon"))
    return Normalize(parts, clip, epsilon, count)


def _parts(parsed: Any) -> dict[Any, Any]:
    is_one = isinstance(parsed, Record) and parsed.name != "OrderedDict"
    return {None: parsed} if is_one else items_of(parsed)


@dataclass(frozen=True, eq=False)
class LastObservations:
    """The trace that ``VecNormalize`` leaves in a model: its last observations, raw and as seen.

    An on-policy model keeps a raw one only under ``VecNormalize``, and then the first of its run.
    An off-policy model always keeps one: without ``VecNormalize``, that of the step before.
    """

    raw: Batch | None
    seen: Batch | None
    off_policy: bool

    @classmethod
    def of_zip(cls, saved: SavedModel) -> LastObservations:
        def read(key: str) -> Batch | None:
            if saved.data.get(key) is None:
                return None
            try:
                parts = _parts(parse_pickle(saved.pickled(key)))
                arrays = {name: as_array(part) for name, part in parts.items()}
            except (ValueError, LookupError, AttributeError, TypeError):
                return {}
            return arrays.get(None, arrays)

        return cls(read("_last_original_obs"), read("_last_obs"), "buffer_size" in saved.data)

    def fit(self, statistics: Normalize) -> bool:
        """These very statistics turn the raw observations into those that were seen."""
        try:
            expected, seen = parts_of(statistics(self.raw)), parts_of(self.seen)
            return all(np.allclose(expected[key], seen[key], atol=1e-3) for key in expected)
        except (ValueError, LookupError, TypeError):
            return False

    def were_normalized(self, world: World) -> bool | None:
        """None where the trace does not tell."""
        space = parts_of(world.observation_space)
        boxes = [key for key, part in space.items() if isinstance(part, spaces.Box)]
        if not boxes:
            return False
        if self.raw is None:
            return None if self.seen is None else False
        raw, seen = parts_of(self.raw), parts_of(self.seen)
        if any(raw.get(key) is None or seen.get(key) is None for key in boxes):
            return None if self.off_policy else True
        if all(_same_numbers(raw[key], seen[key]) for key in boxes):
            return False
        # Normalised observations are float32, whatever the raw ones are.
        if others := [key for key in boxes if raw[key].dtype != np.float32]:
            if any(seen[key].dtype == np.float32 for key in others):
                return True
            if len(others) == len(boxes) and all(raw[k].shape == seen[k].shape for k in boxes):
                return False
        if not self.off_policy:
            return True
        boxes = [key for key in boxes if seen[key].shape[1:] == space[key].shape]
        if any(((seen[k] < space[k].low) | (seen[k] > space[k].high)).any() for k in boxes):
            return True
        return True if boxes and _is_no_step(world, raw, seen, boxes) else None


def _same_numbers(raw: np.ndarray, seen: np.ndarray) -> bool:
    """Moving an image's channels, or stacking frames, keeps every raw number."""
    return np.array_equal(raw, seen) if raw.shape == seen.shape else bool(np.isin(raw, seen).all())


def _is_no_step(world: World, raw: Batch, seen: Batch, keys: list[Any]) -> bool:
    """What was seen is neither a likely successor of the raw observation nor a likely start."""
    if world.env is None or any(raw[key].shape != seen[key].shape for key in keys):
        return False

    def flat(parts: Batch, rows: int) -> np.ndarray:
        return np.hstack([np.reshape(parts[key], (rows, -1)) for key in keys]).astype(float)

    starts, moves = list[np.ndarray](), list[np.ndarray]()
    try:
        with borrowed(world.env) as env:
            policy = at_random(env)
            while len(moves) < _PROBE_STEPS:
                # The first episodes take one step each, so that many starts are seen.
                longest = 1 if len(starts) < _PROBE_STARTS else _PROBE_STEPS - len(moves)
                episode = moments(env, policy, Start(len(starts)), longest)
                shown = [flat(parts_of(now.observation), 1)[0] for now in episode]
                starts.append(shown[0])
                moves.extend(np.abs(np.diff(shown, axis=0)))
    except NoModelError:
        return False
    rows = len(seen[keys[0]])
    last, low, high = flat(seen, rows), np.min(starts, axis=0), np.max(starts, axis=0)
    follows = np.abs(last - flat(raw, rows)) <= 4 * np.max(moves, axis=0)
    begins = np.abs(last - (low + high) / 2) <= 0.6 * (high - low) + 1e-6
    # A trained agent may move faster than a random one, so one large change proves nothing.
    return bool(((follows.mean(axis=1) <= 0.5) & ~begins.all(axis=1)).mean() > 0.5)
