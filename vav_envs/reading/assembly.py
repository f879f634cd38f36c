"""From a table of outcomes to the arrays of a model."""

import hashlib
from functools import partial
from typing import Any

import numpy as np

from vav_envs import layers
from vav_envs.errors import InputError
from vav_envs.layers import Env
from vav_envs.reading.payment import Payment, settle_payment
from vav_envs.reading.table import Outcome, Table, assumed
from vav_envs.tabular.following import observation_key
from vav_envs.tabular.levels import MAX_REWARD_LEVELS
from vav_envs.tabular.limits import check_size
from vav_envs.tabular.model import TabularModel
from vav_envs.tabular.observations import Observations, stored

_ACTION_NAMES = {
    "CliffWalkingEnv": ("up", "right", "down", "left"),
    "DeepSeaTreasure": ("up", "down", "left", "right"),
    "FrozenLakeEnv": ("left", "down", "right", "up"),
    "FruitTreeEnv": ("left", "right"),
    "TaxiEnv": ("south", "north", "east", "west", "pick up", "drop off"),
}


def assemble(env: Env, table: Table) -> tuple[TabularModel, Payment]:
    space: Any = env.action_space
    n_states, n_actions = len(table.start), int(space.n)
    states = sorted(table.rows)
    outcomes = [outcome for state in states for listed in table.rows[state] for outcome in listed]
    _check_finite(table, outcomes)
    payment = settle_payment(layers.declared_features(env), outcomes, complete=True)
    check_size("It", n_states, n_actions, len(payment.names))
    vectors, ids = np.unique(payment.features_of(outcomes) + 0.0, axis=0, return_inverse=True)

    # A state in which no episode can be gets one outcome for each action, which ends there.
    counts = np.ones((n_states, n_actions), dtype=np.intp)
    counts[states] = [[len(listed) for listed in table.rows[state]] for state in states]
    owners = np.repeat(np.arange(n_states), counts.sum(axis=1))
    real = np.isin(owners, states)

    def column(values: Any, filler: Any) -> Any:
        array = np.array(np.broadcast_to(filler, owners.shape))
        array[real] = values
        return array

    truncated = column([outcome.truncated for outcome in outcomes], False)
    seen = (outcome.detail for outcome in outcomes)
    details = [next(seen) if is_real else None for is_real in real.tolist()]
    model = TabularModel(
        offsets=np.concatenate([[0], counts.cumsum()]),
        next_states=column([outcome.next_state for outcome in outcomes], owners),
        probabilities=column([outcome.probability for outcome in outcomes], 1.0),
        terminated=column([outcome.terminated for outcome in outcomes], True),
        feature_ids=column(ids.ravel(), 0),
        feature_vectors=vectors,
        start=table.start,
        feature_names=payment.names,
        weights=payment.weights,
        gamma=layers.usable_gamma(env),
        gamma_stated=layers.own_gamma(env) == layers.usable_gamma(env),
        action_names=_action_names(env),
        name=layers.env_name(env),
        observations=_observations(table),
        action_masks=_masks(table, n_actions),
        first_action=int(space.start),
        notes=(*table.notes, *_feature_notes(payment)),
        time_limit=table.time_limit,
        assumes=assumed(table.left_out),
        truncated=truncated if truncated.any() else None,
        views=_views(table),
        details=details if any(details) else None,
    )
    return model, payment


def _check_finite(table: Table, outcomes: list[Outcome]) -> None:
    for reward, features in {(outcome.reward, outcome.features) for outcome in outcomes}:
        if not np.isfinite([*np.ravel(reward), *(features or ())]).all():
            state, action, outcome = next(
                (state, action, outcome)
                for state, row in table.rows.items()
                for action, listed in enumerate(row)
                for outcome in listed
                if (outcome.reward, outcome.features) == (reward, features)
            )
            raise InputError(
                f"In state {state}, action {action} {outcome}. Rewards must be finite numbers."
            )


def _observations(table: Table) -> Observations | None:
    shown = table.observations
    if all(
        isinstance(observation, int | np.integer) and observation == state
        for state, observation in shown.items()
    ):
        return None
    # No agent is asked about the other states, but batches over all states need some observation.
    filler = next(iter(shown.values()))
    listed = [shown.get(state, filler) for state in range(len(table.start))]
    return Observations(len(listed), partial(stored, listed))


def _views(table: Table) -> Any:
    """A view has the number of the first state that shows it."""
    views = np.arange(len(table.start))
    firsts: dict[Any, int] = {}
    by_identity: dict[int, int] = {}
    for state in sorted(table.rows):
        shown = table.observations[state]
        if id(shown) not in by_identity:
            key = hashlib.blake2b(observation_key(shown)).digest()
            by_identity[id(shown)] = firsts.setdefault(key, state)
        views[state] = by_identity[id(shown)]
    return views if len(firsts) < len(table.rows) else None


def _masks(table: Table, n_actions: int) -> Any:
    if not table.masks.keys() >= table.rows.keys():
        return None
    masks = np.ones((len(table.start), n_actions), dtype=bool)
    masks[list(table.rows)] = [table.masks[state] for state in table.rows]
    return masks


def _action_names(env: Env) -> tuple[str, ...]:
    space: Any = env.action_space
    base = env.unwrapped
    known = type(base).__module__.startswith(("gymnasium.", "mo_gymnasium."))
    own = getattr(base, "action_names", _ACTION_NAMES.get(type(base).__name__) if known else None)
    kept = all(map(layers.keeps_actions, layers.active_wrappers(env)))
    if kept and isinstance(own, list | tuple) and len(own) == space.n:
        return tuple(map(str, own))
    return tuple(f"action {space.start + index}" for index in range(space.n))


def _feature_notes(payment: Payment) -> list[str]:
    advice = "RewardFeatures can give it better ones."
    if payment.source == "levels":
        return [f"The env has no features, so each distinct reward is one. {advice}"]
    if payment.source == "reward":
        return [
            f"The env has no features and more than {MAX_REWARD_LEVELS} distinct rewards, so the "
            f"reward is its only feature. {advice}"
        ]
    return []
