"""Settings for Stable-Baselines3 that suit each kind of env."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

import gymnasium as gym

from vav_envs.family import family_of
from vav_envs.flawed.plan import Plan
from vav_envs.grid.layout import GridLayout
from vav_envs.planning import EnvPlanner

_MAX_GRID_STEPS = 2_000_000


@dataclass(frozen=True)
class Recipe:
    steps: int
    n_envs: int = 1
    settings: dict[str, Any] = field(default_factory=dict)
    """Arguments for the algorithm's constructor. SB3's defaults fill in the rest."""


def offered_layout(env: gym.Env[Any, Any]) -> GridLayout | None:
    layout = getattr(env.unwrapped, "layout", None)
    return layout if isinstance(layout, GridLayout) else None


def offered_plan(env: gym.Env[Any, Any]) -> Plan | None:
    plan = getattr(env.unwrapped, "plan", None)
    return plan if isinstance(plan, Plan) else None


def recipe_for(env: gym.Env[Any, Any], algorithm: str) -> Recipe:
    if (layout := offered_layout(env)) and family_of(env) and algorithm == "ppo":
        return _many_layouts_recipe(layout)
    if (layout := offered_layout(env)) and algorithm in ("ppo", "a2c", "dqn"):
        harder = (3 if layout.slip else 1) * (1 if layout.terminal else 2)
        return _grid_recipe(max(layout.cells.size, 24) * harder, algorithm)
    if (plan := offered_plan(env)) and algorithm in ("ppo", "a2c", "dqn"):
        return _grid_recipe(plan.n_states, algorithm)
    planner = getattr(env.unwrapped, "planner", None)
    if isinstance(planner, EnvPlanner) and algorithm == "ppo":
        return _whole_episodes_recipe(planner.horizon, planner.gamma)
    if algorithm in ("ppo", "a2c"):
        return Recipe(100_000, 8, {"n_steps": 256} if algorithm == "ppo" else {})
    return Recipe(100_000 if algorithm == "dqn" else 20_000)


def _falling(start: float, end: float) -> Callable[[float], float]:
    """A rate that falls evenly over the training. SB3 2.7 renamed the way to make one."""
    from stable_baselines3.common import utils

    return (getattr(utils, "LinearSchedule", None) or utils.get_linear_fn)(start, end, 1.0)


def _whole_episodes_recipe(horizon: int, gamma: float) -> Recipe:
    """Each update of PPO sees 32 whole episodes. It learns Driver in a minute on one core."""
    settings = {
        "n_steps": horizon,
        "batch_size": 8 * horizon,
        "n_epochs": 8,
        "gamma": gamma,
        "gae_lambda": 0.9,
        # Large steps find the way to yield; small ones then settle the steering.
        "learning_rate": _falling(4e-3, 2e-4),
        "policy_kwargs": {"log_std_init": -0.3},
    }
    return Recipe(120_000, 32, settings)


def _many_layouts_recipe(layout: GridLayout) -> Recipe:
    """A network has to learn to read a layout, since it never sees one twice."""
    settings = {
        "n_steps": 32,
        "batch_size": 512,
        "n_epochs": 4,
        "learning_rate": _falling(3e-3, 2e-4),
        "gae_lambda": 0.8,
        "ent_coef": 0.02,
        "policy_kwargs": {"net_arch": [128, 64]},
    }
    return Recipe(min(12_000 * layout.cells.size, _MAX_GRID_STEPS), 64, settings)


def _grid_recipe(cells: int, algorithm: str) -> Recipe:
    """For rewards of at most 1, and episodes that start anywhere."""

    def steps(for_each_cell: int) -> int:
        return min(for_each_cell * cells, _MAX_GRID_STEPS)

    if algorithm == "dqn":
        settings = {
            "learning_rate": _falling(3e-3, 1e-4),
            "batch_size": 128,
            "train_freq": 1,
            "learning_starts": 1_000,
            "target_update_interval": 250,
            "exploration_fraction": 0.5,
            "exploration_final_eps": 0.3,
            "buffer_size": 100_000,
        }
        return Recipe(steps(800), 16, settings)
    if algorithm == "a2c":
        return Recipe(steps(4_000), 32, {"learning_rate": 2e-3, "ent_coef": 0.01})
    settings = {
        "n_steps": 32,
        "batch_size": 512,
        "n_epochs": 8,
        "learning_rate": 3e-3,
        "gae_lambda": 0.5,
        "ent_coef": 0.05,
    }
    return Recipe(steps(1_500), 32, settings)
