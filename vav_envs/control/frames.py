"""Features for all the frames of a step.

A frame skip adds up the rewards of its frames, but returns only the last frame's ``info``.
"""

from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from functools import partial
from typing import Any

import numpy as np

from vav_envs.arrays import Floats
from vav_envs.errors import InputError
from vav_envs.layers import Env, declared_features, layers, steps_once

_Step = Callable[[Any], Any]

_ADDITIVE = ("features", "vector_reward")


def possible_skips(env: Env) -> list[Env]:
    """The wrappers that may take several steps of an env with features for one of their own."""
    return [skip for skip in stepping_freely(env) if declared_features(skip.env)]


def stepping_freely(env: Env) -> list[Any]:
    """The wrappers that are not known to take one inner step for each of their own."""
    return [wrapper for wrapper in layers(env)[:-1] if not steps_once(wrapper)]


def summed_over_frames(
    env: Env, action: Any, skips: Sequence[Any], read: Callable[[Any], Floats]
) -> tuple[Any, Floats]:
    """One step, and what ``read`` finds in the ``info`` of its frames. NaN stands for nothing."""
    beneath: list[list[Floats]] = [[] for _ in skips]

    def frame(step: _Step, frames: list[Floats], action: Any) -> Any:
        result = step(action)
        with suppress(InputError):  # A wrapper further out may yet make a number of it.
            frames.append(read(result[4]))
        return result

    with ExitStack() as stack:
        for skip, frames in zip(skips, beneath, strict=True):
            stack.enter_context(_stepping(skip.env, partial(frame, skip.env.step, frames)))
        result = env.step(action)
    total = last = read(result[4])
    for frames in beneath:
        if len(frames) > 1:
            handed_on = (frames[-1] == last) | (np.isnan(frames[-1]) & np.isnan(last))
            found = ~np.isnan(frames).all(axis=0)
            total = np.where(handed_on & found, np.nansum(frames, axis=0), total)
    return result, total


@contextmanager
def whole_steps(skips: Sequence[Env]) -> Iterator[None]:
    """Meanwhile these wrappers add up the features of their frames."""
    with ExitStack() as stack:
        for skip in skips:
            stack.enter_context(_stepping(skip, partial(_whole_step, skip, skip.step)))
        yield


def _whole_step(skip: Any, step: _Step, action: Any) -> Any:
    frames: list[dict[str, Any]] = []
    inner_step = skip.env.step

    def frame(action: Any) -> Any:
        result = inner_step(action)
        frames.append({key: np.array(result[4][key]) for key in _ADDITIVE if key in result[4]})
        return result

    with _stepping(skip.env, frame):
        *result, info = step(action)
    for key in frames[-1] if len(frames) > 1 else ():
        # A wrapper that gives other features than its last frame's has seen to them itself.
        if np.array_equal(info.get(key), frames[-1][key]):
            info = {**info, key: np.sum([each[key] for each in frames], axis=0, dtype=np.float64)}
    return *result, info


@contextmanager
def _stepping(layer: Env, step: _Step) -> Iterator[None]:
    attributes = vars(layer)
    own = attributes.get("step")
    attributes["step"] = step
    try:
        yield
    finally:
        if own is None:
            del attributes["step"]
        else:
            attributes["step"] = own
