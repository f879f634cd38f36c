"""What SB3's VecEnv wrappers do to observations, apart from any env.

Each view maps a batch of observations to the batch that the policy sees. Views are applied either
in front of an agent or around an env, and never in both places.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from gymnasium import Space, spaces
from stable_baselines3.common import vec_env
from stable_baselines3.common.preprocessing import is_image_space
from stable_baselines3.common.vec_env.stacked_observations import StackedObservations

from vav_envs.arrays import Floats
from vav_envs.errors import InputError
from vav_envs.layers import is_blank

Batch = Any
"""An array with a row for each observation, or a dict of such arrays."""

_PASSIVE = (vec_env.VecMonitor, vec_env.VecCheckNan, vec_env.VecVideoRecorder)


def as_batch(observations: Sequence[Any]) -> Batch:
    if isinstance(observations[0], dict):
        return {key: np.array([each[key] for each in observations]) for key in observations[0]}
    return np.asarray(observations)


def first_of(batch: Batch) -> Any:
    if isinstance(batch, dict):
        return {key: first_of(part) for key, part in batch.items()}
    return batch[0].copy()


def parts_of(whole: Any) -> dict[Any, Any]:
    """The parts of a dict or a ``Dict`` space. Anything else is one part, with the key None."""
    return dict(whole.items()) if isinstance(whole, dict | spaces.Dict) else {None: whole}


def _joined(parts: dict[Any, Any]) -> Batch:
    return parts.get(None, parts)


def _joined_space(parts: dict[Any, Space[Any]]) -> Space[Any]:
    return parts[None] if None in parts else spaces.Dict(list(parts.items()))


@dataclass(frozen=True, eq=False)
class Normalize:
    """``VecNormalize`` with its statistics frozen."""

    moments: dict[str | None, tuple[Floats, Floats]]
    """The mean and variance of each normalised part. Empty if only rewards were normalised."""
    clip: float
    epsilon: float
    count: float = 0.0
    """The observations that the statistics were gathered from."""
    is_blank: bool = False
    """They are those of a new ``VecNormalize``, which has seen one reset at most."""
    last: Batch = None
    """The latest observations that it was given."""

    @classmethod
    def of(cls, wrapper: vec_env.VecNormalize) -> Normalize:
        running = parts_of(wrapper.obs_rms) if wrapper.norm_obs else {}
        moments = {key: (each.mean.copy(), each.var.copy()) for key, each in running.items()}
        count = max((each.count for each in running.values()), default=0.0)
        blank = bool(running) and all(is_blank(each, wrapper.num_envs) for each in running.values())
        last = vars(wrapper).get("old_obs")
        return cls(moments, wrapper.clip_obs, wrapper.epsilon, count, blank, last)

    def space(self, space: Space[Any]) -> Space[Any]:
        parts = parts_of(space)
        for key, (mean, _) in self.moments.items():
            if not isinstance(parts.get(key), spaces.Box) or parts[key].shape != mean.shape:
                raise InputError(
                    f"The model's spaces do not match the env: its VecNormalize statistics have "
                    f"the shape {mean.shape}, and the env's observation space is {space}. "
                    "Give the env that it was trained on, with the same wrappers."
                )
            # As in SB3, any other space is kept, and with it the type of a later frame stack.
            if is_image_space(parts[key]):
                parts[key] = spaces.Box(-self.clip, self.clip, mean.shape, np.float32)
        return _joined_space(parts)

    def __call__(self, batch: Batch, memories: Any = None) -> Batch:
        parts = parts_of(batch)
        for key, (mean, variance) in self.moments.items():
            scaled = (parts[key] - mean) / np.sqrt(variance + self.epsilon)
            parts[key] = np.minimum(np.maximum(scaled, -self.clip), self.clip).astype(np.float32)
        return _joined(parts)

    def is_close_to(self, other: Normalize) -> bool:
        return self.moments.keys() == other.moments.keys() and all(
            mean.shape == other.moments[key][0].shape
            and (np.abs(mean - other.moments[key][0]) <= 0.1 * np.sqrt(variance)).all()
            and np.allclose(variance, other.moments[key][1], rtol=0.2)
            for key, (mean, variance) in self.moments.items()
        )


@dataclass(frozen=True)
class Transpose:
    """``VecTransposeImage``: channels first."""

    keys: tuple[str | None, ...]

    @classmethod
    def of(cls, wrapper: vec_env.VecTransposeImage) -> Transpose:
        parts = {} if wrapper.skip else parts_of(wrapper.venv.observation_space)
        return cls(tuple(key for key, part in parts.items() if is_image_space(part)))

    def space(self, space: Space[Any]) -> Space[Any]:
        parts = parts_of(space)
        for key in self.keys:
            if key in parts and is_image_space(parts[key]):
                height, width, channels = parts[key].shape
                parts[key] = spaces.Box(0, 255, (channels, height, width), np.uint8)
        return _joined_space(parts)

    def __call__(self, batch: Batch, memories: Any = None) -> Batch:
        parts = parts_of(batch)
        return _joined(parts | {key: parts[key].transpose(0, 3, 1, 2) for key in self.keys})


@dataclass(eq=False)
class Stack:
    """``VecFrameStack``, which pads with zeros. Each row's past is in a ``memories`` entry."""

    n_frames: int
    channels_order: Any = None
    _layouts: Any = None
    """For each part: the axis along which its frames are joined, and their type."""

    @classmethod
    def of(cls, wrapper: vec_env.VecFrameStack) -> Stack:
        stacked = wrapper.stacked_obs
        parts = parts_of(getattr(stacked, "sub_stacked_observations", stacked))
        orders = {key: "first" if part.channels_first else "last" for key, part in parts.items()}
        return cls(stacked.n_stack, _joined(orders))

    def space(self, space: Space[Any]) -> Space[Any]:
        try:
            stacked = StackedObservations(1, self.n_frames, space, self.channels_order)  # type: ignore[arg-type]
        except (TypeError, KeyError):
            raise InputError(
                "The model's spaces do not match the env: it was trained on stacked frames, and "
                f"observations in {space} cannot be stacked. Give the env that it was trained on."
            ) from None
        self._layouts = {
            key: (1 if part.channels_first else part.stacked_obs.ndim - 1, part.stacked_obs.dtype)
            for key, part in parts_of(getattr(stacked, "sub_stacked_observations", stacked)).items()
        }
        return stacked.stacked_observation_space

    def __call__(self, batch: Batch, memories: Sequence[dict[Any, Any]]) -> Batch:
        parts = parts_of(batch)
        for key, (axis, dtype) in self._layouts.items():
            frames = np.empty((len(memories), self.n_frames, *parts[key].shape[1:]), dtype)
            frames[:, -1] = parts[key]
            for row, memory in zip(frames, memories, strict=True):
                row[:-1] = memory.get((Stack, self.n_frames, key), 0)
                memory[Stack, self.n_frames, key] = row[1:].copy()
            shape = list(parts[key].shape)
            shape[axis] *= self.n_frames
            parts[key] = np.moveaxis(frames, 1, axis).reshape(shape)
        return _joined(parts)


View = Normalize | Transpose | Stack


def views_of(env: vec_env.VecEnv) -> tuple[list[View], list[str]]:
    """The views that a VecEnv applies, innermost first, and the wrappers that we do not know."""
    views: list[View] = []
    unknown = []
    while isinstance(env, vec_env.VecEnvWrapper):
        # A subclass may do anything to observations, so only the classes themselves count.
        if type(env) is vec_env.VecNormalize:
            views.append(Normalize.of(env))
        elif type(env) is vec_env.VecTransposeImage:
            views.append(Transpose.of(env))
        elif type(env) is vec_env.VecFrameStack:
            views.append(Stack.of(env))
        elif not isinstance(env, _PASSIVE):
            unknown.append(type(env).__name__)
        env = env.venv
    return views[::-1], unknown
