"""Settings for Stable-Baselines3 that suit each kind of env."""

from dataclasses import dataclass, field
from typing import Any

import gymnasium as gym

from vav_agents import driver_training
from vav_envs.driver.env import DriverEnv
from vav_envs.grid.env import GridEnv

_MAX_GRID_STEPS = 2_000_000


@dataclass(frozen=True)
class Recipe:
    steps: int
    n_envs: int = 1
    settings: dict[str, Any] = field(default_factory=dict)
    """Arguments for the algorithm's constructor. SB3's defaults fill in the rest."""


def recipe_for(env: gym.Env[Any, Any], algorithm: str) -> Recipe:
    base = env.unwrapped
    if isinstance(base, GridEnv) and algorithm in ("ppo", "a2c", "dqn"):
        return _grid_recipe(base, algorithm)
    if isinstance(base, DriverEnv) and algorithm == "ppo":
        return Recipe(driver_training.STEPS, driver_training.ENVS, driver_training.ppo_settings())
    if algorithm in ("ppo", "a2c"):
        return Recipe(100_000, 8, {"n_steps": 256} if algorithm == "ppo" else {})
    return Recipe(100_000 if algorithm == "dqn" else 20_000)


def _grid_recipe(grid: GridEnv, algorithm: str) -> Recipe:
    """For rewards of at most 1, and episodes that start anywhere."""
    from stable_baselines3.common.utils import LinearSchedule

    def steps(for_each_cell: int) -> int:
        harder = (3 if grid.layout.slip else 1) * (1 if grid.layout.terminal else 2)
        return min(for_each_cell * max(grid.layout.cells.size, 24) * harder, _MAX_GRID_STEPS)

    if algorithm == "dqn":
        settings = {
            "learning_rate": LinearSchedule(3e-3, 1e-4, 1.0),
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
