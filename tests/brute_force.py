"""Ground truth for small grids, from the rules alone. It shares no code with the product."""

from dataclasses import dataclass

import gymnasium as gym
import numpy as np

MOVES = [(-1, 0), (0, 1), (1, 0), (0, -1)]


@dataclass
class Grid:
    cells: np.ndarray
    terminal: list
    slip: float
    gamma: float

    def __post_init__(self):
        self.cells = np.asarray(self.cells)
        rows, columns = self.cells.shape
        self.colours = self.cells.ravel()
        self.live = ~np.isin(self.colours, self.terminal)
        self.moves = np.zeros((self.cells.size, 4, self.cells.size))
        for row, column, action in np.ndindex(rows, columns, 4):
            for turn, chance in ((0, 1 - self.slip), (1, self.slip / 2), (3, self.slip / 2)):
                down, right = MOVES[(action + turn) % 4]
                to = min(max(row + down, 0), rows - 1), min(max(column + right, 0), columns - 1)
                self.moves[row * columns + column, action, to[0] * columns + to[1]] += chance

    def env(self, weights):
        return gym.make(
            "vav_envs:vav/Gridworld-v0",
            cells=self.cells.tolist(),
            terminal=self.terminal,
            slip=self.slip,
            gamma=self.gamma,
            weights=list(weights),
            disable_env_checker=True,
        )

    def q_values(self, weights, gamma=None):
        """By policy iteration, until no action is better by more than rounding."""
        gamma = self.gamma if gamma is None else gamma
        paid = self.moves @ np.asarray(weights, dtype=float)[self.colours]
        onward = gamma * self.moves * self.live
        states, policy = np.arange(len(paid)), paid.argmax(axis=1)
        while True:
            system = np.eye(len(paid)) - onward[states, policy]
            q = paid + onward @ np.linalg.solve(system, paid[states, policy])
            better = q.max(axis=1) > q[states, policy] + 1e-14 * np.abs(q).max()
            if not better.any():
                return q
            policy = np.where(better, q.argmax(axis=1), policy)

    def optimal(self, weights, gamma=None):
        q = self.q_values(weights, gamma)
        return q >= q.max(axis=1, keepdims=True) - 1e-11 * np.abs(weights).max()

    def wrong_states(self, tester_optimal, agent_optimal):
        return np.flatnonzero((agent_optimal & ~tester_optimal).any(axis=1) & self.live).tolist()

    def values(self, policy, weights):
        chain = np.einsum("sa,sat->st", policy, self.moves)
        system = np.eye(len(chain)) - self.gamma * chain * self.live
        return np.linalg.solve(system, chain @ np.asarray(weights, dtype=float)[self.colours])


def random_grid(rng, n_features, *, ends=None, gamma=None):
    shape = rng.integers(2, 5, size=2)
    shape[1] = max(shape[1], -(-n_features // shape[0]))
    colours = rng.integers(n_features, size=shape.prod())
    colours[rng.choice(len(colours), n_features, replace=False)] = range(n_features)
    return Grid(
        colours.reshape(shape),
        [0] if (rng.random() < 0.5 if ends is None else ends) else [],
        float(rng.choice([0, 0, 0.2])),
        float(rng.choice([0.5, 0.8, 0.9])) if gamma is None else gamma,
    )


TIE_WORLD = Grid([[0, 2, 2], [1, 3, 1], [1, 3, 2]], [0], 0.0, 0.9)
TIE_TESTER = (5.0, -1.0, -1.0, -3.0)
TIE_AGENT = (2.8067, -1.6376, -0.8081, -2.3427)
