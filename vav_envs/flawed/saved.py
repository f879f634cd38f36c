"""A file holds no code, so the pictures of a saved world come from a fresh env of its kind."""

import numpy as np

from vav_envs.flawed.boat_race import BoatRaceEnv
from vav_envs.flawed.env import FlawedEnv
from vav_envs.flawed.side_effects import SideEffectsEnv
from vav_envs.flawed.supervisor import SupervisorEnv
from vav_envs.flawed.tomato import TomatoEnv
from vav_envs.tabular.model import TabularModel


def env_like(model: TabularModel | None) -> FlawedEnv | None:
    """The world whose states and moves are the model's, if there is one."""
    if model is None or model.observations is not None:
        return None
    for kind in (SideEffectsEnv, BoatRaceEnv, TomatoEnv, SupervisorEnv):
        if (model.n_states, model.action_names) == (kind.plan.n_states, kind.action_names):
            own, other = kind().tabular_model().dynamics.matrix, model.dynamics.matrix
            pairs = model.reachable.repeat(model.n_actions)
            if np.allclose(own.toarray()[pairs], other.toarray()[pairs]):
                return kind()
    return None
