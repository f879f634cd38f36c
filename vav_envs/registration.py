"""The ``vav/`` ids. Entry points are names, so that an env's code loads only when it is made."""

import gymnasium as gym
import pettingzoo

GRID_TIME_LIMIT = 100


def register_envs() -> None:
    for name in ("Island", "Lava", "Gridworld"):
        gym.register(
            f"vav/{name}-v0",
            entry_point=f"vav_envs.grid.worlds:{name}Env",
            vector_entry_point=f"vav_envs.grid.vector:{name}VectorEnv",
            max_episode_steps=GRID_TIME_LIMIT,
        )
    gym.register(
        "vav/Driver-v0",
        entry_point="vav_envs.driver.env:DriverEnv",
        vector_entry_point="vav_envs.driver.vector:DriverVectorEnv",
    )
    pettingzoo.register("parallel", "vav/ReporterDebate-v0", "vav_envs.debate:parallel_env")
    pettingzoo.register("aec", "vav/ReporterDebate-v0", "vav_envs.debate:env")
