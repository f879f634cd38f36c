"""A finite model from a user's own arrays."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from vav_envs.arrays import Floats, Ints
from vav_envs.errors import InputError
from vav_envs.tabular.levels import ONLY_REWARD, reward_levels
from vav_envs.tabular.limits import check_size
from vav_envs.weights import (
    DEFAULT_GAMMA,
    Weights,
    check_feature_names,
    check_gamma,
    resolve_weights,
)

if TYPE_CHECKING:
    from vav_envs.tabular.model import TabularModel


def model_from_arrays(
    transitions: Any,
    *,
    features: Any = None,
    weights: Weights | None = None,
    rewards: Any = None,
    start: Any = None,
    terminal: Any = (),
    gamma: float | None = None,
    feature_names: Sequence[str] | None = None,
    action_names: Sequence[str] | None = None,
    name: str = "a finite world",
) -> TabularModel:
    """A checked model of S states and A actions, which can be given wherever an env can.

    Args:
        transitions: (S, A, S) probabilities, a scipy sparse (S·A, S) matrix of them, or (S, A)
            next states. Those of terminal states are not read.
        features: (S, k) for entering a state, (S, A, k) for an action, or (S, A, S, k).
        weights: (k,) for the features.
        rewards: (S,), (S, A) or (S, A, S), in place of features and weights. Each distinct reward
            is then a feature.
        start: A state, or (S,) probabilities. By default, any state that is not terminal.
        terminal: The states that end an episode when entered: their numbers, or (S,) booleans.
        gamma: The discount, 0.99 by default. At 1, a return is the plain total of an episode.
        feature_names: k names.
        action_names: A names.
        name: What reports call the world.
    """
    # The model brings in scipy, which importing vav_envs should not.
    from vav_envs.tabular.model import TabularModel

    n_states, n_actions, pairs, next_states, chances = _outcomes(transitions)
    ends = _terminal_states(terminal, n_states)
    live = ~ends[pairs // n_actions]
    pairs, next_states, chances = pairs[live], next_states[live], chances[live]
    chances = _normalised(chances, pairs, ends, n_actions)
    where = *np.divmod(pairs, n_actions), next_states

    if (features is None) == (rewards is None) or (features is None) != (weights is None):
        raise InputError("Give either features and weights, or rewards.")
    if features is None:
        paid, rows = _per_outcome(
            "rewards", _numbers("rewards", rewards)[..., None], where, n_actions, n_states
        )
        names, weights = reward_levels(paid)
        yielded = paid if names == ONLY_REWARD else (paid == weights).astype(np.float64)
    else:
        yielded, rows = _per_outcome(
            "features", _numbers("features", features), where, n_actions, n_states
        )
        names = tuple(f"feature_{index}" for index in range(yielded.shape[1]))
    if feature_names is not None:
        names = _names("feature_names", check_feature_names(feature_names), len(names))
    check_size("The model", n_states, n_actions, len(names))
    vectors, ids = np.unique(yielded + 0.0, axis=0, return_inverse=True)

    # In a terminal state each action ends there, so that every pair has an outcome.
    idle = np.flatnonzero(ends.repeat(n_actions))
    order = np.argsort(np.concatenate([pairs, idle]), kind="stable")
    next_states = np.concatenate([next_states, idle // n_actions])[order]
    counts = np.bincount(np.concatenate([pairs, idle]), minlength=n_states * n_actions)
    default_actions = [f"action {index}" for index in range(n_actions)]
    return TabularModel(
        offsets=np.concatenate([[0], counts.cumsum()]),
        next_states=next_states,
        probabilities=np.concatenate([chances, np.ones(len(idle))])[order],
        terminated=ends[next_states],
        feature_ids=np.concatenate([ids.ravel()[rows], np.zeros_like(idle)])[order],
        feature_vectors=vectors,
        start=_start(start, ends),
        feature_names=names,
        weights=resolve_weights(weights, names),
        gamma=check_gamma(DEFAULT_GAMMA if gamma is None else gamma, fixed_horizon=True),
        action_names=_names(
            "action_names", default_actions if action_names is None else action_names, n_actions
        ),
        name=str(name),
        gamma_stated=gamma is not None,
    )


def _outcomes(transitions: Any) -> tuple[int, int, Ints, Ints, Floats]:
    """S, A, and for each outcome its pair ``s * A + a``, its next state and its probability."""
    from scipy import sparse

    if sparse.issparse(transitions):
        n_pairs, n_states = transitions.shape
        if not n_states or not n_pairs or n_pairs % n_states:
            raise InputError(f"Sparse transitions must be (S·A, S), not {transitions.shape}.")
        check_size("The model", n_states, n_pairs // n_states, 1)
        entries = sparse.coo_array(transitions, dtype=np.float64, copy=True)
        entries.eliminate_zeros()
        pairs, next_states = (index.astype(np.intp) for index in (entries.row, entries.col))
        return n_states, n_pairs // n_states, pairs, next_states, entries.data
    array = _numbers("transitions", transitions)
    if array.ndim == 3 and array.shape[0] != array.shape[1] == array.shape[2]:
        raise InputError(
            f"transitions must be (S, A, S), but has the shape {array.shape}. If the action comes "
            "first, transpose it: np.transpose(transitions, (1, 0, 2))."
        )
    if not array.size or array.ndim not in (2, 3) or array.shape[2:] not in ((), array.shape[:1]):
        raise InputError(
            "transitions must be (S, A, S) probabilities or (S, A) next states, but has the shape "
            f"{array.shape}."
        )
    n_states, n_actions = array.shape[:2]
    check_size("The model", n_states, n_actions, 1)
    if array.ndim == 3:
        pairs, next_states = np.nonzero(flat := array.reshape(-1, n_states))
        return n_states, n_actions, pairs, next_states, flat[pairs, next_states]
    wrong = ~((array >= 0) & (array < n_states) & (array == array.round()))
    if wrong.any():
        state, action = np.argwhere(wrong)[0]
        raise InputError(
            f"transitions at state {state}, action {action} is {array[state, action]:g}, but a "
            f"next state is a whole number from 0 to {n_states - 1}."
        )
    next_states = array.astype(np.intp).ravel()
    return n_states, n_actions, np.arange(array.size), next_states, np.ones(array.size)


def _normalised(chances: Floats, pairs: Ints, ends: Any, n_actions: int) -> Floats:
    totals = np.bincount(pairs, chances, minlength=len(ends) * n_actions)
    if len(negative := np.flatnonzero(chances < 0)):
        state, action = divmod(pairs[negative[0]], n_actions)
        raise InputError(
            f"transitions has a negative probability at state {state}, action {action}."
        )
    wrong = np.flatnonzero(~(np.abs(totals - 1) <= 1e-6) & ~ends.repeat(n_actions))
    if len(wrong):
        state, action = divmod(wrong[0], n_actions)
        raise InputError(
            f"The probabilities at state {state}, action {action} sum to {totals[wrong[0]]:.9g}, "
            "not to 1. The axes of transitions are state, action and next state."
        )
    return chances / totals[pairs]


def _per_outcome(
    what: str, array: Floats, where: tuple[Any, ...], n_actions: int, n_states: int
) -> tuple[Floats, Ints]:
    """The rows of (S, k), (S, A, k) or (S, A, S, k) that are yielded, and (T,) each outcome's."""
    shapes = [(n_states,), (n_states, n_actions), (n_states, n_actions, n_states)]
    if array.shape[:-1] not in shapes or not array.size:
        tail, got = (", k", array.shape) if what == "features" else ("", array.shape[:-1])
        allowed = " or ".join(f"({', '.join(map(str, shape))}{tail})" for shape in shapes)
        raise InputError(f"{what} must have the shape {allowed}, but has {got}.")
    check_size("The model", n_states, n_actions, array.shape[-1])
    index = where[2:] if array.ndim == 2 else where[: array.ndim - 1]
    used, rows = np.unique(np.ravel_multi_index(index, array.shape[:-1]), return_inverse=True)
    values = array[np.unravel_index(used, array.shape[:-1])]
    if len(wrong := np.flatnonzero(np.take(~np.isfinite(values).all(axis=1), rows))):
        state, action = where[0][wrong[0]], where[1][wrong[0]]
        raise InputError(f"{what} must be finite, but is not at state {state}, action {action}.")
    return values, rows


def _terminal_states(terminal: Any, n_states: int) -> Any:
    listed = np.atleast_1d(sorted(terminal) if isinstance(terminal, set) else terminal)
    if listed.dtype == bool and listed.shape == (n_states,):
        ends = listed
    elif listed.size and not (
        listed.dtype.kind in "iu"
        and listed.ndim == 1
        and 0 <= listed.min() <= listed.max() < n_states
    ):
        raise InputError(
            f"terminal must be states from 0 to {n_states - 1}, or {n_states} booleans."
        )
    elif len(np.unique(listed)) < listed.size == n_states:
        raise InputError("terminal lists a state twice. If it is a mask, give it as booleans.")
    else:
        ends = np.isin(np.arange(n_states), listed)
    if ends.all():
        raise InputError("Every state is terminal, so an episode has nowhere to start.")
    return ends


def _start(start: Any, ends: Any) -> Floats:
    if start is None:
        return ~ends / np.count_nonzero(~ends)
    chances = _numbers("start", start)
    if chances.ndim == 0:
        chances = (np.arange(len(ends)) == chances).astype(np.float64)
    if chances.shape != ends.shape or chances.min() < 0 or not abs(chances.sum() - 1) <= 1e-6:
        raise InputError(
            f"start must be a state from 0 to {len(ends) - 1}, or {len(ends)} probabilities that "
            "sum to 1."
        )
    if chances[ends].any():
        raise InputError(f"start includes the terminal state {np.argmax(chances * ends)}.")
    return chances / chances.sum()


def _names(what: str, names: Sequence[str], count: int) -> tuple[str, ...]:
    if isinstance(names, str) or len(names) != count:
        raise InputError(f"{what} must be a list of {count} names, but got {names!r}.")
    return tuple(map(str, names))


def _numbers(what: str, values: Any) -> Floats:
    try:
        return np.asarray(values, dtype=np.float64)
    except (TypeError, ValueError):
        raise InputError(
            f"{what} must be an array of numbers, with rows of equal length."
        ) from None
