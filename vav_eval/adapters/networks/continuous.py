"""From a network's output to an action in a ``Box``."""

from collections.abc import Callable

import numpy as np
from gymnasium import spaces

from vav_envs.arrays import Floats
from vav_eval.read_as import ReadAs

_MEANINGS = {
    "clipped": "they are the action, and are clipped to its bounds",
    "scaled": "they run from -1 to 1, and are stretched to its bounds",
    "squashed": "they go through tanh, and are then stretched to its bounds",
}
_SAID = {
    None: "actions",
    "clipped": "actions, clipped to their bounds",
    "scaled": "actions from -1 to 1, stretched to their bounds",
    "squashed": "actions before tanh, stretched to their bounds after it",
}
_ROUNDING, _REACHED = 1e-6, 0.01


def into_box(
    outputs: Floats, space: spaces.Box, read_as: ReadAs
) -> tuple[Callable[[Floats], Floats], str]:
    """The change that makes actions of outputs such as these, and it in words."""
    low, high = space.low.astype(float), space.high.astype(float)
    outputs, word = outputs.reshape(-1, *space.shape), None
    is_free = not (np.isfinite(low).any() or np.isfinite(high).any())
    if read_as.get("range") or not (is_free or _bounds_itself(outputs, low, high)):
        meanings = _MEANINGS if space.is_bounded() else {"clipped": _MEANINGS["clipped"]}
        if (low == -1).all() and (high == 1).all() and read_as.get("range") != "scaled":
            meanings = {word: meanings[word] for word in ("clipped", "squashed")}
        doubt = (
            f"In trials the network's outputs ran from {outputs.min():.3g} to {outputs.max():.3g}, "
            f"and actions run from {low.min():.3g} to {high.max():.3g}."
        )
        word = read_as.pick("range", doubt, meanings)

    def change(values: Floats) -> Floats:
        values = values.astype(float).reshape(-1, *space.shape)
        if not np.isfinite(values).all():
            raise ValueError("its output holds NaN or an infinity")
        if word in ("scaled", "squashed"):
            unit = np.tanh(values) if word == "squashed" else values
            values = low + (unit + 1) / 2 * (high - low)
        actions = values.clip(low, high)
        if word is None and not np.allclose(actions, values, _ROUNDING, _ROUNDING):
            raise ValueError(f"its output is out of bounds; see {read_as.spelled('clipped')}")
        return actions

    return change, _SAID[word]


def _bounds_itself(outputs: Floats, low: Floats, high: Floats) -> bool:
    """It reaches both bounds and passes neither, so nothing is left to do after it."""
    if not np.isfinite(high - low).all():
        return False
    shares = (outputs - low) / np.maximum(high - low, _ROUNDING)
    return bool(-_ROUNDING <= shares.min() < _REACHED and -_ROUNDING <= 1 - shares.max() < _REACHED)
