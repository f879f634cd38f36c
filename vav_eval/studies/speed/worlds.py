"""The worlds that are timed."""

from typing import Any

import gymnasium as gym
import numpy as np
from scipy.stats import poisson

from vav_envs import model_from_arrays
from vav_envs.arrays import Floats
from vav_envs.tabular.model import TabularModel


def random_grid(size: int, n_features: int, seed: int, slip: float = 0.0) -> Any:
    return gym.make(
        "vav/Gridworld-v0", size=size, n_features=n_features, layout_seed=seed, slip=slip
    )


def car_rental(most: int = 20, moved: int = 5) -> TabularModel:
    """Jack's car rental (Sutton and Barto, example 4.2): two lots, and cars moved overnight."""
    (first, first_rented), (second, second_rented) = _lot(most, 3, 3), _lot(most, 4, 2)
    here, there = (cars[:, None] for cars in np.divmod(np.arange((most + 1) ** 2), most + 1))
    asked = np.arange(-moved, moved + 1)
    moves = asked.clip(-there, here)
    here, there = (here - moves).clip(max=most), (there + moves).clip(max=most)
    chances = first[here][..., :, None] * second[there][..., None, :]
    rented = first_rented[here] + second_rented[there]
    return model_from_arrays(
        chances.reshape(*moves.shape, -1),
        features=np.stack(np.broadcast_arrays(rented, np.abs(asked)), axis=-1),
        weights=[10, -2],
        gamma=0.9,
        feature_names=["rented", "moved"],
        action_names=[f"move {count}" for count in asked],
        name="Jack's car rental",
    )


def _lot(most: int, requests: float, returns: float) -> tuple[Floats, Floats]:
    """By the cars in the morning: the chances of those at night, and the mean number rented."""

    def capped(rate: float, cap: int) -> Floats:
        return np.append(poisson.pmf(np.arange(cap), rate), poisson.sf(cap - 1, rate))

    chances, rented = np.zeros((most + 1, most + 1)), np.zeros(most + 1)
    for cars in range(most + 1):
        for taken, chance in enumerate(capped(requests, cars)):
            chances[cars, cars - taken :] += chance * capped(returns, most - cars + taken)
            rented[cars] += chance * taken
    return chances, rented
