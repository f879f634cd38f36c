"""Checking an agent's raw answers. Each function raises ``ValueError`` on one that is unusable."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np
from gymnasium import Space, spaces

from vav_envs.arrays import Floats, Ints


def as_numbers(answer: Any, shape: tuple[int, ...]) -> Floats:
    """Finite numbers of this shape. Axes of length one may be added or missing."""
    numbers = np.asarray(answer)
    if numbers.dtype.kind not in "biuf":
        raise ValueError(f"expected numbers, but got {numbers.ravel()[:1].tolist()!r}")
    if numbers.squeeze().shape != tuple(n for n in shape if n != 1):
        wanted = f"{shape[-1]} numbers" if shape else "one number"
        raise ValueError(f"expected {wanted}, but got an array of shape {numbers.shape}")
    if not np.isfinite(numbers).all():
        raise ValueError("the answer holds NaN or an infinity")
    return numbers.astype(np.float64).reshape(shape)


def as_probabilities(answer: Any, shape: tuple[int, int]) -> Floats:
    chances = as_numbers(answer, shape)
    totals = chances.sum(axis=1, keepdims=True)
    if (chances < 0).any() or (np.abs(totals - 1) > 1e-4).any():
        raise ValueError(
            "probabilities must be 0 or more and sum to 1; if these are Q-values, give them "
            f"as q_values(): {chances[0].round(6).tolist()}"
        )
    return chances / totals


def as_indices(actions: Sequence[Any], n_actions: int, first_action: int) -> Ints:
    """Discrete actions, counted from zero."""
    if isinstance(actions, list):  # Some may be arrays of one number, and others plain numbers.
        actions = [a.squeeze() if isinstance(a, np.ndarray) else a for a in actions]
    indices = as_numbers(actions, (len(actions),)) - first_action
    outside = (indices < 0) | (indices >= n_actions) | (indices != np.round(indices))
    if outside.any():
        raise ValueError(
            f"the action {indices[outside][0] + first_action:g} is outside the action space, "
            f"{first_action} to {first_action + n_actions - 1}"
        )
    return indices.astype(np.intp)


def as_actions(answers: Any, count: int, space: Space[Any] | None) -> Sequence[Any]:
    """So many actions. Those that are in the usual form are checked all at once."""
    if len(answers) != count:
        raise ValueError(f"expected {count} actions, but got {len(answers)}")
    if type(space) is spaces.Discrete:
        plain = answers.tolist() if type(answers) is np.ndarray else answers
        first = int(space.start)
        if set(map(type, plain)) == {int} and first <= min(plain) <= max(plain) < first + space.n:
            return plain
    elif type(space) is spaces.Box and space.shape and space.dtype.kind == "f":
        rows = answers[0][None] if count == 1 and type(answers[0]) is np.ndarray else answers
        if type(rows) is np.ndarray and rows.shape[1:] == space.shape and rows.dtype.kind == "f":
            rows = rows.astype(space.dtype)
            is_within = ((rows >= space.low) & (rows <= space.high)).all()
            if is_within and math.isfinite(rows.sum()):
                return list(rows)
    return [as_action(answer, space) for answer in answers]


def as_action(answer: Any, space: Space[Any] | None) -> Any:
    """One action in any space."""
    if isinstance(space, spaces.Discrete):
        if isinstance(answer, np.ndarray) and answer.size == 1 and answer.dtype.kind in "iu":
            answer = answer.item()
        if isinstance(answer, (int, np.integer)) and 0 <= int(answer) - int(space.start) < space.n:
            return int(answer)
        return int(space.start + as_indices([answer], int(space.n), int(space.start))[0])
    if isinstance(space, spaces.Box):
        answer = as_numbers(answer, space.shape).astype(space.dtype)
    if space is not None and not space.contains(answer):
        raise ValueError(f"the action {answer!r} is outside the action space, {space}")
    return answer
