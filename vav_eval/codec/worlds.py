"""A world as JSON values. Saved tests and saved reports both hold one."""

from dataclasses import replace
from typing import Any

import numpy as np

from vav_envs.driver.dynamics import FEATURE_NAMES, HORIZON
from vav_envs.driver.env import DriverEnv
from vav_envs.flawed.saved import env_like
from vav_envs.grid.layout import GridLayout
from vav_envs.objective import Objective, Origin
from vav_envs.reading.payment import Payment
from vav_envs.reading.reading import Reading
from vav_envs.tabular.model import TabularModel
from vav_envs.weights import check_gamma, resolve_weights
from vav_eval.codec.spaces import (
    observations_from_plain,
    observations_to_plain,
    space_from_plain,
    space_to_plain,
)
from vav_eval.codec.values import fields_from_plain, fields_to_plain, from_plain, to_plain
from vav_eval.world import World

_BY_OUTCOME = ("next_states", "probabilities", "terminated", "feature_ids")
_ARRAYS = ("offsets", *_BY_OUTCOME, "feature_vectors", "start")


def world_to_plain(world: World) -> dict[str, Any]:
    model = world.model
    return {
        "name": world.name,
        "feature_names": list(world.feature_names),
        "weights": world.weights.tolist(),
        "gamma": float(world.gamma),
        "horizon": world.horizon,
        "gamma_origin": world.objective.gamma_origin,
        "warnings": list(world.warnings),
        "observation_space": space_to_plain(world.observation_space),
        "action_space": space_to_plain(world.action_space),
        "no_model": world.no_model,
        "model": None if model is None else _model_to_plain(model, world.observation_space),
        "optimal_policy": to_plain(world.solution.policy) if model and world.gamma < 1 else None,
    }


def world_from_plain(plain: dict[str, Any]) -> World:
    names = from_plain(plain["feature_names"], tuple[str, ...])
    observation_space = space_from_plain(plain["observation_space"])
    model = policy = None
    if plain["model"] is not None:
        model = _model_from_plain(plain["model"], observation_space)
        if plain["gamma"] != 1:
            policy = from_plain(plain["optimal_policy"], np.ndarray)
            check_numbers("optimal_policy", policy, model.n_actions)
        if (
            policy is not None and policy.shape != model.start.shape
        ) or model.feature_names != names:
            raise ValueError("its model does not match its policy or its features")
    objective = Objective(
        resolve_weights(plain["weights"], names),
        check_gamma(plain["gamma"], fixed_horizon=True),
        from_plain(plain["horizon"], int | None),
        gamma_origin=from_plain(plain.get("gamma_origin", "given"), Origin),
    )
    payment, no_model = Payment(names, objective.weights, "info"), plain["no_model"]
    is_drive = (names, objective.horizon) == (FEATURE_NAMES, HORIZON)
    stated = objective.gamma if objective.gamma_origin == "stated" else None
    fixed = objective.horizon if model is None else None  # A model holds its own time limit.
    return World(
        from_plain(plain["name"], str),
        Reading(payment, model, from_plain(no_model, str), stated, fixed),
        objective,
        observation_space,
        space_from_plain(plain["action_space"]),
        warnings=from_plain(plain["warnings"], tuple[str, ...]),
        saved_policy=policy,
        stand_in=DriverEnv(objective.weights) if is_drive else env_like(model),
    )


def check_numbers(what: str, numbers: np.ndarray, count: int) -> None:
    if numbers.size and (numbers.dtype.kind != "i" or numbers.min() < 0 or numbers.max() >= count):
        raise ValueError(f'its "{what}" must be whole numbers from 0 to {count - 1}')


def _model_to_plain(model: TabularModel, observation_space: Any) -> dict[str, Any]:
    # A grid that no wrapper has changed is told in full by its layout.
    layout = model.layout if isinstance(model.layout, GridLayout) else None
    grid = None if layout is None else layout.model(np.zeros(len(layout.feature_names)), 0.0)
    implied = grid and all(np.array_equal(getattr(grid, n), getattr(model, n)) for n in _ARRAYS)
    return {
        **fields_to_plain(model, "observations", "details", *(_ARRAYS if implied else ())),
        "observations": observations_to_plain(model.observations, observation_space),
    }


def _model_from_plain(plain: dict[str, Any], observation_space: Any) -> TabularModel:
    layout = from_plain(plain["layout"], GridLayout | None)
    implied = {}
    if "offsets" not in plain:
        check_numbers("cells", layout.cells, len(layout.feature_names))
        grid = layout.model(np.zeros(len(layout.feature_names)), 0.0)
        implied = {name: getattr(grid, name) for name in _ARRAYS}
    model = fields_from_plain(TabularModel, plain, layout=layout, observations=None, **implied)
    check_numbers("next_states", model.next_states, model.n_states)
    check_numbers("feature_ids", model.feature_ids, len(model.feature_vectors))
    if (
        model.offsets.shape != (model.n_states * model.n_actions + 1,)
        or model.offsets[0] != 0
        or (np.diff(model.offsets) < 1).any()
        or any(getattr(model, name).shape != (model.offsets[-1],) for name in _BY_OUTCOME)
        or (model.truncated is not None and model.truncated.shape != model.terminated.shape)
        or (model.views is not None and model.views.shape != model.start.shape)
        or (model.time_limit is not None and model.time_limit < 1)
        or not np.allclose(np.add.reduceat(model.probabilities, model.offsets[:-1]), 1)
    ):
        raise ValueError("the arrays of its model do not fit together")
    observations = observations_from_plain(plain["observations"], observation_space, model.n_states)
    return replace(model, observations=observations)
