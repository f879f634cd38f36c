"""Features for all the frames of a step.

A frame skip adds up the rewards of its frames, but returns only the last frame's ``info``.
"""

from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from functools import partial
from itertools import pairwise
from typing import Any

import numpy as np

from vav_envs.layers import Env, declared_features, layers, steps_once

_Step = Callable[[Any], Any]

_ADDITIVE = ("features", "vector_reward")


def possible_skips(env: Env) -> list[Env]:
    """The wrappers that may take several steps of an env with features for one of their own."""
    return [
        outer
        for outer, inner in pairwise(layers(env))
        if not steps_once(outer) and declared_features(inner)
    ]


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
