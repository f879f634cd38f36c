"""The model that an env offers as ``tabular_model()``: a claim, which real steps check."""

from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from vav_envs import layers
from vav_envs.control.borrowing import borrowed
from vav_envs.control.episode import random_steps
from vav_envs.errors import NoModelError
from vav_envs.layers import Env
from vav_envs.reading.payment import Payment
from vav_envs.reading.reading import Reading
from vav_envs.reading.real_steps import check_claim, trying
from vav_envs.reading.viewing import is_view, viewed
from vav_envs.tabular.following import Contradiction
from vav_envs.tabular.levels import ONLY_REWARD, reward_levels
from vav_envs.tabular.model import TabularModel
from vav_envs.tabular.observations import Observations, stored
from vav_envs.wrappers import RewardWeights

_STEPS, _RESETS = 5_000, 500


def read_own_model(env: Env) -> Reading | None:
    chain = layers.layers(env)
    owner = next((each for each in chain if callable(getattr(each, "tabular_model", None))), None)
    if owner is None:
        return None
    wrappers = [each for each in chain[: chain.index(owner)] if each in layers.active_wrappers(env)]
    if not all(is_view(each) or type(each) is RewardWeights for each in wrappers):
        return None
    model = _offered(env, owner)
    with trying(env):
        model = viewed(model, [each for each in wrappers if is_view(each)])
    if any(type(each) is RewardWeights for each in wrappers):
        declared = layers.declared_features(env)
        if declared is None or declared.names != model.feature_names:
            return None
        model = replace(model, weights=declared.weights)
    note = (
        f"The env gave this model itself. It agreed with {_STEPS:,} random steps, which may not "
        "have reached every state."
    )
    model = replace(model, notes=(*model.notes, note))
    reading = Reading(_payment(env, model), model, gamma=Reading.of_model(model).gamma)
    try:
        check_claim(env, reading, steps=_STEPS, resets=_RESETS)
    except Contradiction as error:
        raise NoModelError(f"Its tabular_model() is not what it does: {error}.") from None
    return reading


def _offered(env: Env, owner: Any) -> TabularModel:
    with borrowed(env):
        try:
            model = owner.tabular_model()
        except NoModelError:
            raise
        except Exception as error:  # The user's code may raise anything.
            raise NoModelError(
                f"Its tabular_model() raised {type(error).__name__} ({error})."
            ) from error
    if not isinstance(model, TabularModel):
        raise NoModelError(
            f"Its tabular_model() returned {type(model).__name__}. Return what "
            "vav_envs.model_from_arrays does."
        )
    space: Any = env.action_space
    if model.n_actions != space.n:
        raise NoModelError(
            f"Its tabular_model() has {model.n_actions} actions, and the env has {space.n}."
        )
    shown = model.observations
    if shown is not None and len(shown) != model.n_states:
        raise NoModelError(
            f"Its tabular_model() has {len(shown):,} observations for {model.n_states:,} states."
        )
    limits = [limit for limit in (model.time_limit, layers.time_limit(env)) if limit is not None]
    return replace(
        model,
        name=layers.env_name(env) if model.name == TabularModel.name else model.name,
        first_action=int(space.start),
        time_limit=min(limits, default=None),
        observations=None if shown is None else Observations(len(shown), partial(stored, shown)),
    )


def _payment(env: Env, model: TabularModel) -> Payment:
    """How a real step shows the model's features."""
    names, weights = model.feature_names, model.weights
    if weights is None:
        return Payment(names, None, "vector")
    if names == ONLY_REWARD and weights[0] == 1:
        return Payment(names, weights, "reward")
    with trying(env):
        info = next(random_steps(env, 1)).info
    if names != reward_levels(weights)[0] and {"features", "vector_reward"} & info.keys():
        return Payment(names, weights, "info")
    vectors = model.feature_vectors[np.unique(model.feature_ids[model.reachable_outcomes])]
    is_one_hot = ((vectors == 0) | (vectors == 1)).all() and (vectors.sum(axis=1) == 1).all()
    if is_one_hot and len(np.unique(weights)) == len(weights):
        return Payment(names, weights, "levels")
    raise NoModelError(
        f"Its tabular_model() has the features {', '.join(names)}, which its steps do not show. "
        'Return them as info["features"], or make the model with rewards=.'
    )
