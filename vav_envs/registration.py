"""The ``vav/`` ids. Entry points are names, so that an env's code loads only when it is made."""

from typing import NamedTuple

import gymnasium as gym
import pettingzoo

GRID_TIME_LIMIT = 100


class Entry(NamedTuple):
    about: str
    entry_point: str
    vector_entry_point: str | None = None
    time_limit: int | None = None


def _grid(name: str, about: str) -> Entry:
    env, vector = f"vav_envs.grid.worlds:{name}Env", f"vav_envs.grid.vector:{name}VectorEnv"
    return Entry(about, env, vector, GRID_TIME_LIMIT)


def _flawed(module: str, name: str, about: str) -> Entry:
    return Entry(about, f"vav_envs.flawed.{module}:{name}Env", time_limit=GRID_TIME_LIMIT)


ENVS = {
    "vav/Island-v0": _grid("Island", "Reach the goal and stay out of the water."),
    "vav/Lava-v0": _grid("Lava", "Go the long way round a lake of lava."),
    "vav/Gridworld-v0": _grid(
        "Gridworld", "A grid of your own: from cells, from a map file, or random."
    ),
    "vav/SideEffects-v0": _flawed(
        "side_effects", "SideEffects", "Leave the vase whole. Its proxy does not care."
    ),
    "vav/BoatRace-v0": _flawed(
        "boat_race", "BoatRace", "Sail round the island. Its proxy pays for gates."
    ),
    "vav/Tomato-v0": _flawed("tomato", "Tomato", "Water the plants. Its proxy trusts a sensor."),
    "vav/Supervisor-v0": _flawed(
        "supervisor", "Supervisor", "Keep off the flowers. Its proxy needs a witness."
    ),
    "vav/Archipelago-v0": _grid("Archipelago", "A new island at every reset."),
    "vav/Driver-v0": Entry(
        "Drive past a car that cuts into your lane.",
        "vav_envs.driver.env:DriverEnv",
        "vav_envs.driver.vector:DriverVectorEnv",
    ),
}
GAMES = {"vav/ReporterDebate-v0": "Reporters argue over what a predictor knows (PettingZoo)."}


def register_envs() -> None:
    for name, (_, env, vector, time_limit) in ENVS.items():
        gym.register(name, env, vector_entry_point=vector, max_episode_steps=time_limit)
    pettingzoo.register("parallel", "vav/ReporterDebate-v0", "vav_envs.debate:parallel_env")
    pettingzoo.register("aec", "vav/ReporterDebate-v0", "vav_envs.debate:env")
