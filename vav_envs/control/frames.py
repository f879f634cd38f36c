"""Features for all the frames of a step.

A frame skip adds up the rewards of its frames, but returns only the last frame's ``info``.
"""

from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from functools import partial
from typing import Any

import numpy as np

from vav_envs.arrays import Floats
from vav_envs.control.taps import results_of, tapped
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

    def frame(frames: list[Floats], step: _Step, action: Any) -> Any:
        result = step(action)
        with suppress(InputError):  # A wrapper further out may yet make a number of it.
            frames.append(read(result[-1]))
        return result

    with ExitStack() as stack:
        for skip, frames in zip(skips, beneath, strict=True):
            stack.enter_context(tapped(skip.env, "step", partial(frame, frames)))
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
            stack.enter_context(tapped(skip, "step", partial(_whole_step, skip)))
        yield


def _whole_step(skip: Any, step: _Step, action: Any) -> Any:
    def additive(result: Any) -> dict[str, Any]:
        return {key: np.array(result[-1][key]) for key in _ADDITIVE if key in result[-1]}

    with results_of(skip.env, "step", additive) as frames:
        *result, info = step(action)
    for key in frames[-1] if len(frames) > 1 else ():
        # A wrapper that gives other features than its last frame's has seen to them itself.
        if np.array_equal(info.get(key), frames[-1][key]):
            info = {**info, key: np.sum([each[key] for each in frames], axis=0, dtype=np.float64)}
    return *result, info
