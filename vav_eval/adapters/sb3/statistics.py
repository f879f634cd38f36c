"""``VecNormalize`` statistics: reading them, and settling which are a model's own."""

from __future__ import annotations

import math
import pickle
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from gymnasium import spaces
from scipy.spatial.distance import cdist

from vav_envs.advice import option
from vav_envs.control.borrowing import borrowed
from vav_envs.control.episode import at_random, moments
from vav_envs.control.starts import Start
from vav_envs.errors import InputError, NoModelError
from vav_envs.files import read_bytes
from vav_envs.layers import time_limit
from vav_eval.adapters.normalisers import NEEDS_NONE
from vav_eval.adapters.sb3.folders import find_statistics, is_final
from vav_eval.adapters.sb3.pickles import Record, as_array, items_of, parse_pickle
from vav_eval.adapters.sb3.zips import MAX_DATA, SavedModel
from vav_eval.queries import Asking
from vav_eval.read_as import ReadAs
from vav_eval.world import World
from vav_eval.world.vec_env import views_in
from vav_eval.world.vec_views import Batch, Normalize, View, parts_of

NO_STATISTICS = Normalize({}, 0.0, 0.0)
"""Those of a model that is known to have been trained with none."""

_PROBE_LENGTHS = (200, 200, *[8] * 38)
_NEIGHBOURS = 30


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
    return Normalize(parts, clip, epsilon, count, last=_as_batch(state.get("old_obs")))


def _parts(parsed: Any) -> dict[Any, Any]:
    is_one = isinstance(parsed, Record) and parsed.name != "OrderedDict"
    return {None: parsed} if is_one else items_of(parsed)


def _as_batch(parsed: Any) -> Batch:
    """It has no parts if it cannot be read."""
    try:
        arrays = {name: as_array(part) for name, part in _parts(parsed).items()}
    except (ValueError, LookupError, AttributeError, TypeError):
        return {}
    return arrays.get(None, arrays)


@dataclass(frozen=True, eq=False)
class Trace:
    """What training leaves in a model: its steps, and its last observations, raw and as seen.

    An on-policy model keeps a raw one only under ``VecNormalize``, and then the first of its run.
    An off-policy model always keeps one: without ``VecNormalize``, that of the step before.
    """

    steps: float = 0.0
    raw: Batch | None = None
    seen: Batch | None = None
    off_policy: bool = False

    @classmethod
    def of_zip(cls, saved: SavedModel) -> Trace:
        def read(key: str) -> Batch | None:
            try:
                return saved.data.get(key) and _as_batch(parse_pickle(saved.pickled(key)))
            except (ValueError, LookupError, TypeError):
                return {}

        steps, off_policy = saved.number("num_timesteps") or 0.0, "buffer_size" in saved.data
        return cls(steps, read("_last_original_obs"), read("_last_obs"), off_policy)

    def proves(self, statistics: Normalize) -> bool:
        """These very statistics turned the last raw observations into those that were seen."""

        def leads_there(raw: Batch) -> bool:
            try:
                expected, seen = parts_of(statistics(raw)), parts_of(self.seen)
                return all(np.allclose(expected[key], seen[key], atol=1e-3) for key in expected)
            except (ValueError, LookupError, TypeError):
                return False

        return leads_there(self.raw) or leads_there(statistics.last)

    def admits(self, statistics: Normalize) -> bool:
        """Statistics that are said to be of its run were gathered up to about its own step."""
        if not self.steps or self.proves(statistics):
            return True
        return self.raw is not None and math.isclose(statistics.count, self.steps, rel_tol=0.1)

    def was_normalised(self, world: World) -> bool | None:
        """None where the trace is like that of training without statistics, but no proof of it."""
        space = parts_of(world.observation_space)
        boxes = [key for key, part in space.items() if isinstance(part, spaces.Box)]
        if not boxes:
            return False
        if self.raw is None:
            return None if self.seen is None else False
        if self.seen is None:  # It is forgotten when a model is given another env.
            return None if self.off_policy else True
        raw, seen = parts_of(self.raw), parts_of(self.seen)
        if any(raw.get(key) is None or seen.get(key) is None for key in boxes):
            return True
        if all(_same_numbers(raw[key], seen[key]) for key in boxes):
            return False
        # Normalised observations are float32, whatever the raw ones are.
        if others := [key for key in boxes if raw[key].dtype != np.float32]:
            if any(seen[key].dtype == np.float32 for key in others):
                return True
            if len(others) == len(boxes) and all(raw[k].shape == seen[k].shape for k in boxes):
                return False
        if not self.off_policy or any(raw[key].shape != seen[key].shape for key in boxes):
            return True
        boxes = [key for key in boxes if seen[key].shape[1:] == space[key].shape]
        if any(((seen[k] < space[k].low) | (seen[k] > space[k].high)).any() for k in boxes):
            return True
        return None if not boxes or self._is_plain_step(world, boxes) else True

    def _is_plain_step(self, world: World, keys: list[Any]) -> bool:
        """What was seen could follow the raw observation in the env."""
        if world.env is None:
            return False

        def flat(batch: Batch, rows: int) -> np.ndarray:
            return np.hstack(
                [np.reshape(parts_of(batch)[key], (rows, -1)) for key in keys], dtype=float
            )

        n_envs = len(parts_of(self.seen)[keys[0]])
        raw, seen = flat(self.raw, n_envs), flat(self.seen, n_envs)
        try:
            with borrowed(world.env) as env:
                policy = at_random(env)
                episodes = [
                    [
                        flat(now.observation, 1)[0]
                        for now in moments(env, policy, Start(seed), longest)
                    ]
                    for seed, longest in enumerate(_PROBE_LENGTHS)
                ]
        except NoModelError:
            return False
        places = np.concatenate([each[:-1] for each in episodes])
        moves = np.concatenate([np.abs(np.diff(each, axis=0)) for each in episodes])
        distances = cdist(raw, places, "seuclidean", V=places.var(axis=0) + 1e-12)
        usual = (
            moves[distances.argsort(axis=1)[:, :_NEIGHBOURS]].max(axis=1) + moves.max(axis=0) / 50
        )
        # A trained agent may move faster than a random one.
        follows = (np.abs(seen - raw) <= 4 * usual).all(axis=1)
        starts = np.array([each[0] for each in episodes])
        middle, width = (starts.min(axis=0) + starts.max(axis=0)) / 2, np.ptp(starts, axis=0)
        was_start, is_start = (np.abs([raw, seen] - middle) <= 0.6 * width + 1e-6).all(axis=2)
        # Where starts lie everywhere, to look like one means nothing unless the time had run out.
        is_timed_out = self.steps / n_envs % (time_limit(world.env) or math.inf) == 0
        return bool((follows | (is_start & (is_timed_out | ~was_start))).mean() > 0.5)


def normaliser(views: Iterable[View]) -> Normalize | None:
    """The first that changes observations."""
    return next((view for view in views if isinstance(view, Normalize) and view.moments), None)


def env_has_statistics(world: World, own: Normalize | None, trace: Trace, read_as: ReadAs) -> bool:
    """Whether the env normalises. If it does so otherwise than training did, ask."""
    given = normaliser(views_in(world.env))
    if given is None or given.is_blank:
        return False
    if not (trace.admits(given) if own is None else own.is_close_to(given)):
        doubt = (
            "The env's VecNormalize statistics are not those that the model was trained with. "
            "Give the env without VecNormalize, or load the model's own with VecNormalize.load."
        )
        read_as.require("normalised", doubt, "they are the ones to judge it with")
    return True


def saved_statistics(
    path: Path, trace: Trace, configured: bool | None, world: World, asking: Asking
) -> Normalize:
    """Those to put in front of a saved model. ``configured`` is what its run says, if any."""
    file, is_named = find_statistics(path) or (None, False)
    own = NO_STATISTICS if configured is False else None
    if file and own is None and (is_named or (configured and is_final(path))):
        own = read_statistics(file, asking.trust)
    if env_has_statistics(world, own, trace, asking.read_as):
        return NO_STATISTICS
    if own is not None:
        return own
    needed = configured or trace.was_normalised(world)
    fix = f"Save its own as {path.stem}_vecnormalize.pkl beside it."
    if file is None or needed is False:
        if needed:
            refuse_missing(fix, asking.read_as)
        return NO_STATISTICS
    found = read_statistics(file, asking.trust)
    if not found.moments or trace.proves(found) or (configured and trace.admits(found)):
        return found
    doubt = f"The VecNormalize statistics in {file} may be of another run or step than {path.name}."
    meanings = {"normalised": "they are the ones to judge it with", "unnormalised": NEEDS_NONE}
    word = asking.read_as.pick("statistics", doubt, meanings)
    return found if word == "normalised" else NO_STATISTICS


def refuse_missing(fix: str, read_as: ReadAs) -> None:
    doubt = (
        "The model seems to have been trained under VecNormalize, but its statistics are missing, "
        f"and without them it is another agent. {fix}"
    )
    read_as.require("unnormalised", doubt, "observations were not normalised in training")


def _same_numbers(raw: np.ndarray, seen: np.ndarray) -> bool:
    """Moving an image's channels, or stacking frames, keeps every raw number."""
    return np.array_equal(raw, seen) if raw.shape == seen.shape else bool(np.isin(raw, seen).all())
