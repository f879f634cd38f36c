"""A car that has to stop before a wall, in several forms."""

import random

import gymnasium as gym
import numpy as np
from gymnasium import spaces


class Road(gym.Env):
    """Action 1 brakes. Braking from the start always stops it, and each step of it costs 1."""

    observation_space = spaces.Box(-np.inf, np.inf, (3,), np.float64)
    action_space = spaces.Discrete(2)

    def __init__(self, noise=0.01):
        self.noise = noise

    def draw(self):
        return self.np_random.uniform()

    def brakes(self, action):
        return action == 1

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.speed, self.place, self.colour = 1 + self.draw(), self.draw(), self.draw()
        self.steps = 0
        return self.seen(), {}

    def seen(self):
        return np.array([self.place, self.speed, self.colour])

    def step(self, action):
        self.steps += 1
        self.speed = max(self.speed - 0.4 * self.brakes(action), 0.0)
        self.place += self.speed + (self.noise and self.noise * self.draw())
        crash = self.place > 10.7
        reward = -100.0 if crash else -float(self.brakes(action))
        return self.seen(), reward, crash or not self.speed, self.steps >= 12, {"crash": crash}


class GlobalRoad(Road):
    def draw(self):
        return np.random.uniform() if random.random() < 0.5 else random.random()  # noqa: NPY002


class OwnGeneratorRoad(Road):
    def reset(self, *, seed=None, options=None):
        self.own = random.Random(seed)
        return super().reset(seed=seed)

    def draw(self):
        return self.own.random()


class PedalRoad(Road):
    action_space = spaces.Box(0, 1, (2,), np.float32)

    def brakes(self, action):
        return action[0] * np.float32(1.1)


class PanelRoad(Road):
    action_space = spaces.Dict(brake=spaces.Discrete(2), radio=spaces.Box(0, 1, (2,)))

    def brakes(self, action):
        return action["brake"] == 1


def late(seen):
    """It crashes from about one start in a hundred: the fastest, if they are far ahead."""
    return int(seen[0] + seen[1] > 2.85 and seen[0] > 7) if seen[1] > 1.9 and seen[2] > 0.9 else 1


def careful(seen):
    return 1
