"""What ``verify`` costs when it is given no options."""

from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import gymnasium as gym
import numpy as np

from vav_agents import RationalAgent
from vav_envs.arrays import Floats
from vav_eval.harness.run import verify
from vav_eval.studies.runner import Row
from vav_eval.studies.speed.timing import seconds, take_steps, timing_row
from vav_eval.studies.speed.worlds import car_rental, random_grid
from vav_eval.world import World, open_world


def default_verify(quick: bool, seed: int) -> Iterator[Row]:
    """Worlds in which some default test is far slower than the audit."""
    size, cars = (30, 8) if quick else (100, 20)
    worlds: dict[str, Callable[[], Any]] = {
        f"{size} × {size}, slippery": partial(random_grid, size, 8, seed, slip=0.1),
        f"{size} × {size}, 50 features": partial(random_grid, size, 50, seed),
        "car rental": partial(car_rental, cars),
    }
    for name, make in worlds.items():
        world = open_world(make())
        wrong = world.weights * np.resize([1, -1], len(world.weights))
        for agent, weights in (("right", world.weights), ("wrong", wrong)):
            for kind, made in _agents(world, weights).items():
                # A fresh env and agent each time, so that nothing is solved already.
                audit = seconds(partial(verify, made(), make(), tests=[]))
                whole = seconds(partial(verify, made(), make()))
                yield timing_row(f"verify {name}, {agent} {kind}", whole, "the audit alone", audit)


def _agents(world: World, weights: Floats) -> dict[str, Callable[[], Any]]:
    policy = world.with_weights(weights).solution.policy.tolist()
    return {
        "function": lambda: lambda state: policy[state],
        "RationalAgent": partial(RationalAgent, world.finite, weights),
    }


def no_model(quick: bool, seed: int) -> Iterator[Row]:
    env = gym.make("CartPole-v1")
    # Only the first time counts, since a user has no other.
    ours = seconds(lambda: open_world(env).no_model)
    theirs = seconds(partial(take_steps, env, [0, 1] * 500, seed))
    yield timing_row("learn that CartPole has no model", ours, "1,000 of its steps", theirs)
