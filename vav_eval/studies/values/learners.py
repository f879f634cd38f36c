"""Agents whose weights are known: networks trained by evolution strategies, and planners.

Both learn in a copy of an env that steps thousands of states at once, and are judged in the env.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy.ndimage import map_coordinates
from scipy.stats import rankdata

from vav_envs.arrays import Bools, Floats
from vav_eval.queries import Queries, Situations

_HIDDEN, _PAIRS, _NOISE, _RATE = 16, 32, 0.25, 0.15
_GRID, _CONTROLS = 151, 21


@dataclass(frozen=True)
class Copy:
    """States are (..., d), and controls (..., m) from -1 to 1."""

    start: Callable[[np.random.Generator, int], Floats]
    step: Callable[[Floats, Floats], tuple[Floats, Floats, Bools | bool]]
    """Gives the next states, the features (..., k), and which episodes have ended."""
    observe: Callable[[Floats], Floats]
    steps: int
    centre: Any = 0.0
    spread: Any = 1.0
    """A network is shown ``(observation - centre) / spread``."""
    controls: int = 1
    strength: float = 1.0
    """The env's action for a control of 1."""
    starts: int = 8
    generations: int = 200

    def agent(self, name: str, controls: Callable[[Floats], Floats]) -> Queries:
        """For the real env."""

        def act(situations: Situations) -> Floats:
            return self.strength * controls(np.array(situations.observations, np.float64))

        return Queries(name, act, batched=True, repeatable=True)


@dataclass(frozen=True, eq=False)
class Network:
    """One hidden layer of tanh units. ``parameters`` is (n,), or (P, n) for a population."""

    copy: Copy
    parameters: Floats

    def controls(self, observations: Floats) -> Floats:
        copy, flat = self.copy, self.parameters
        inputs = (observations - copy.centre) / copy.spread
        for size in (_HIDDEN, copy.controls):
            count = (inputs.shape[-1] + 1) * size
            layer, flat = flat[..., :count].reshape(*flat.shape[:-1], -1, size), flat[..., count:]
            inputs = np.tanh(inputs @ layer[..., 1:, :] + layer[..., :1, :])
        return inputs


def totals(copy: Copy, policy: Callable[[Floats], Floats], states: Floats) -> Floats:
    """(..., k) the feature counts of an episode from each state."""
    counts: Any = 0.0
    running = np.ones(states.shape[:-1], dtype=bool)
    for _ in range(copy.steps):
        states, features, ended = copy.step(states, policy(copy.observe(states)))
        counts += features * running[..., None]
        if not (running := running & np.logical_not(ended)).any():
            break
    return counts


def evolve(copy: Copy, weights: Floats, seed: int, generations: int | None = None) -> Network:
    """Salimans et al. (2017): mirrored noise, ranked returns and Adam, at a falling rate."""
    rng, generations = np.random.default_rng([seed, 5]), generations or copy.generations
    inputs = copy.observe(copy.start(rng, 1)).shape[-1]
    size = (inputs + 1) * _HIDDEN + (_HIDDEN + 1) * copy.controls

    def returns(population: Floats) -> Floats:
        starts = np.tile(copy.start(rng, copy.starts), (len(population), 1, 1))
        return totals(copy, Network(copy, population).controls, starts).mean(axis=1) @ weights

    first = 0.4 * rng.standard_normal((4 * _PAIRS, size))
    mean, speed, power = first[returns(first).argmax()], np.zeros(size), np.zeros(size)
    for done in range(generations):
        left = 1 - 0.9 * done / generations
        noise = rng.standard_normal((_PAIRS, size))
        ranks = rankdata(returns(mean + _NOISE * left * np.vstack([noise, -noise])))
        slope = (ranks[:_PAIRS] - ranks[_PAIRS:]) @ noise
        speed, power = 0.8 * speed + 0.2 * slope, 0.95 * power + 0.05 * slope**2
        mean = mean + _RATE * left * speed / (np.sqrt(power / (1 - 0.95 ** (done + 1))) + 1e-9)
    return Network(copy, mean)


class Planner:
    """Dynamic programming on a grid, for a copy with two numbers of state, one control and no
    chance. It looks one step ahead, to the values of a whole episode's steps."""

    def __init__(
        self, copy: Copy, weights: Floats, ends: Floats, state_of: Callable[[Floats], Floats]
    ) -> None:
        self._copy, self._weights, self._ends, self._state_of = copy, weights, ends, state_of
        grid = np.stack(
            np.meshgrid(*np.linspace(ends[0], ends[1], _GRID).T, indexing="ij"), axis=-1
        )
        self._values = np.zeros((_GRID, _GRID))
        ahead = self._ahead(grid, np.linspace(-1, 1, _CONTROLS))
        for _ in range(copy.steps):
            self._values = self._worth(*ahead).max(axis=-1)

    def controls(self, observations: Floats) -> Floats:
        states = self._state_of(observations)
        best = np.zeros((*states.shape[:-1], 1))
        for reach in (1, 2 / (_CONTROLS - 1)):
            controls = (best + np.linspace(-reach, reach, _CONTROLS)).clip(-1, 1)
            worth = self._worth(*self._ahead(states, controls))
            best = np.take_along_axis(controls, worth.argmax(axis=-1)[..., None], -1)
        return best

    def _ahead(self, states: Floats, controls: Floats) -> tuple[Floats, Floats, Any]:
        """For each control: the reward, the next place on the grid, and whether it goes on."""
        states = np.repeat(states[..., None, :], controls.shape[-1], axis=-2)
        pushed = np.broadcast_to(controls[..., None], (*states.shape[:-1], 1))
        after, features, ended = self._copy.step(states, pushed)
        places = (after - self._ends[0]) / np.ptp(self._ends, axis=0) * (_GRID - 1)
        return features @ self._weights, np.moveaxis(places, -1, 0), np.logical_not(ended)

    def _worth(self, rewards: Floats, places: Floats, going_on: Any) -> Floats:
        return rewards + going_on * map_coordinates(self._values, places, order=1, mode="nearest")
