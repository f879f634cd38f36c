"""A function that spends its seed on ``reset`` alone, and so makes one world again and again."""

from collections.abc import Sequence
from copy import deepcopy
from typing import Any

import gymnasium as gym
import numpy as np

from vav_envs.errors import InputError
from vav_envs.layers import Env, layers
from vav_envs.reading.snapshot import borrowed, exclusive
from vav_envs.tabular.following import observation_key
from vav_eval.across.sources import Site
from vav_eval.rollouts.contents import fingerprint

_STEPS = 20
_SETTINGS = (int, float, str, np.generic, np.ndarray, list, tuple, dict, set)
_OF_THE_SEED = ("_np_random_seed", "_saved_kwargs")


def check_more_than_reset(sites: Sequence[Site]) -> None:
    """Every episode is reset anew, so nothing that such a function drew would be left."""
    seeds, looks = set(), set()
    for site in sites:
        try:
            with exclusive():
                env = site.make()
                seed = vars(env.unwrapped).get("_np_random_seed")
                if seed is None or seed >= 2**64:  # The system seeded it, if anything did.
                    return
                seeds.add(seed)
                looks.add(_look(env))
        except (Exception, SystemExit):  # It is no env, or a broken one, as its visit will say.
            return
        if len(looks) > 1:
            return
    if len(seeds) > 1:
        raise InputError(
            "The function seems only to call reset(seed=...), which fixes no layout: once reset "
            "again, all its worlds are the same. Give the env itself, and each seed's layout is a "
            "world. If they do differ, leave that call out."
        )


def _look(env: Env) -> tuple[Any, ...]:
    """What it holds, shows and pays, from one seed and one list of actions."""
    actions: gym.Space[Any] = deepcopy(env.action_space)
    actions.seed(0)
    with borrowed(env, disturb=True):
        seen: list[Any] = [observation_key(env.reset(seed=0)[0])]
        for _ in range(_STEPS):
            observation, reward, terminated, truncated, _ = env.step(actions.sample())
            seen += [observation_key(observation), repr(reward)]
            if terminated or truncated:
                break
        held = [
            repr(value) if np.isscalar(value) else fingerprint(value).digest
            for layer in layers(env)
            for name, value in vars(layer).items()
            if isinstance(value, _SETTINGS) and name not in _OF_THE_SEED
        ]
    return (*seen, *held)
