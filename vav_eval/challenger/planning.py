"""Where an observation is a few numbers: a table of actions, planned in a model that is fitted.

Around each of some states that were seen, a step is taken to be linear in the state. Value
iteration then runs on those states, and what falls between them is averaged from the nearest.
"""

import zlib
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import product
from typing import Any

import numpy as np
from scipy import sparse
from scipy.spatial import KDTree

from vav_envs.arrays import Floats, Ints
from vav_eval.amendments import Amending, Amendment, Table, flat
from vav_eval.challenger.arena import Arena
from vav_eval.challenger.tweaks import Sample, keep_step

_MOST_NUMBERS, _MOST_OPTIONS, _FEWEST_STEPS = 4, 25, 80_000
_ROUNDS, _STRAYING = 3, (0.1, 0.3, 0.6, 1.0)
_ANCHORS, _NEIGHBOURS, _AROUND = 4_000, 48, 6
_HOLDS = (2, 5)
"""A plan holds an action for so many steps, as one may move less than the anchors lie apart."""
_MOST_SWEEPS, _RIDGE = 150, 1e-3


@dataclass(frozen=True, eq=False)
class _Straying:
    """A policy that takes any option at times. The observation settles when, so it has no state."""

    amending: Amending
    options: Floats
    chance: float
    seed: int

    def __call__(self, observation: Any, action: Any) -> Any:
        luck = hash((zlib.crc32(flat(observation).tobytes()), self.seed)) % 2**20 / 2**20
        if luck >= self.chance:
            return self.amending(observation, action)
        return self.amending.slots.action(self.options[int(luck / self.chance * len(self.options))])


def can_plan(arena: Arena, sample: Sample) -> bool:
    """The model is fitted to the reward of each step, which only the tester's own aim gives."""
    is_small = 0 < len(sample.columns) <= _MOST_NUMBERS and _options(sample) is not None
    is_testers = not arena.aim.watch and np.array_equal(arena.aim.weights, arena.world.weights)
    return is_small and is_testers and arena.affords() * arena.length >= _FEWEST_STEPS


def tables(arena: Arena, sample: Sample, base: Amendment, until: float) -> Iterator[Amendment]:
    """Each round strays from the last round's table, until that share of the budget is spent."""
    options, steps = _options(sample), []
    if options is None or not 0 < len(sample.columns) <= _MOST_NUMBERS:
        return  # Under the tweaks, other numbers may change than under the agent.
    for left in range(_ROUNDS, 0, -1):
        seeds = arena.seeds(max(1, arena.affords(until) // left // len(_STRAYING)))
        amending = Amending(base, arena.slots)
        strays = [_Straying(amending, options, chance, seeds[0]) for chance in _STRAYING]
        for episode in filter(None, arena.play(strays, seeds, keep_step)):
            if not episode.length or min(map(len, episode.kept[1])) <= sample.columns[-1]:
                continue
            seen = np.array([row[sample.columns] for row in episode.kept[1]])
            ends = np.arange(episode.length) == (episode.length - 1 if episode.terminated else -1)
            actions = np.reshape(episode.actions, (episode.length, -1))
            steps.append(np.c_[seen[:-1], actions, np.diff(seen, axis=0), episode.rewards, ends])
        data = np.vstack([np.zeros((0, 2 * len(sample.columns) + options.shape[1] + 2)), *steps])
        data = data[np.isfinite(data).all(axis=1)]
        if len(np.unique(data[:, : len(sample.columns)], axis=0)) < _ANCHORS:
            return
        model = _Model(data, sample.columns, options, arena)
        for hold in _HOLDS:
            yield (base := Amendment(table=model.table(hold, arena)))


def _options(sample: Sample) -> Floats | None:
    """(O, A) the actions among which a plan chooses."""
    slots, count = sample.slots, len(sample.slots.lows)
    if slots.is_single and slots.highs[0] - slots.lows[0] < _MOST_OPTIONS:
        return np.arange(slots.lows[0], slots.highs[0] + 1)[:, None]
    if not slots.is_real or count > 2 or np.ptp([slots.lows, slots.highs]) > 1e6:
        return None
    shares = np.linspace(-1, 1, 11 if count == 1 else 5)
    shares = (1 + shares * abs(shares)) / 2  # Finer in the middle.
    widths = np.subtract(slots.highs, slots.lows)
    return slots.lows + np.array([*product(shares, repeat=count)]) * widths


class _Model:
    def __init__(self, data: Floats, columns: Ints, options: Floats, arena: Arena) -> None:
        """A row of ``data`` is a state, an action, the change of state, the reward and the end."""
        size, self._is_real = len(columns), arena.slots.is_real
        states, actions, outcomes = np.split(data, [size, size + options.shape[1]], axis=1)
        self.columns, self.options, self.scale = columns, options, 1 / (states.std(axis=0) + 1e-12)
        states, outcomes = states * self.scale, outcomes * np.r_[self.scale, 1, 1]
        self.anchors = _spread(states, arena.rng)
        self._tree = KDTree(self.anchors)
        distances, near = KDTree(states, balanced_tree=False).query(self.anchors, _NEIGHBOURS)
        self._radii = distances[:, -1:] + 1e-9
        offsets = (states[near] - self.anchors[:, None]) / self._radii[..., None]
        inputs = np.concatenate([offsets, self._coded(actions)[near]], axis=-1)
        across, ridge = inputs.swapaxes(1, 2), _RIDGE * np.eye(inputs.shape[-1])
        self._fits = np.linalg.solve(across @ inputs + ridge, across @ outcomes[near])
        # A discrete action that was not tried around an anchor is not planned there.
        self._tried = self._is_real or inputs[..., size:].any(axis=1)

    def _coded(self, actions: Floats) -> Floats:
        if not self._is_real:
            return (actions == self.options.T).astype(np.float64)
        units = (actions - self.options.mean(axis=0)) / (np.ptp(self.options, axis=0) / 2 + 1e-12)
        return np.c_[np.ones(len(units)), units, units**2]

    def table(self, hold: int, arena: Arena) -> Table:
        count, size, gamma = len(self.anchors), len(self.columns), arena.aim.gamma
        states = self.anchors.repeat(len(self.options), axis=0)
        coded = np.tile(self._coded(self.options), (count, 1))
        rewards, alive = np.zeros(len(states)), np.ones(len(states))
        for _ in range(hold):
            nearest = self._tree.query(states)[1]
            offsets = np.clip((states - self.anchors[nearest]) / self._radii[nearest], -2, 2)
            outcomes = np.einsum("ni,nio->no", np.c_[offsets, coded], self._fits[nearest])
            states, rewards = states + outcomes[:, :size], rewards + alive * outcomes[:, size]
            alive = alive * gamma * (1 - outcomes[:, -1].clip(0, 1))
        distances, near = self._tree.query(states, _AROUND)
        shares = np.exp(-2 * np.square(distances / (distances[:, -1:] + 1e-12)))
        shares *= (alive / shares.sum(axis=1))[:, None]
        starts = _AROUND * np.arange(len(states) + 1)
        moves = sparse.csr_array((shares.ravel(), near.ravel(), starts), (len(states), count))
        values = np.zeros(count)
        for _ in range(int(min(arena.longest / hold + 1, _MOST_SWEEPS))):
            q = np.where(self._tried, (rewards + moves @ values).reshape(count, -1), -np.inf)
            values = q.max(axis=1)
        return Table(self.columns, self.scale, self.anchors, self.options[q.argmax(axis=1)])


def _spread(states: Floats, rng: np.random.Generator) -> Floats:
    """Some of them: one from each cell of a grid, and others as often as they are met."""
    states, cell = rng.permutation(states), 0.02
    code, most = rng.random(states.shape[1]), 0.75 * _ANCHORS
    while len(firsts := np.unique(states // cell @ code, return_index=True)[1]) > most:
        cell *= 1.2
    return np.unique(states[np.r_[firsts, : _ANCHORS // 4]].round(4), axis=0)
