"""Tests that the first release built on a user's envs still run on those envs."""

from pathlib import Path

import gymnasium as gym
import numpy as np
import pytest

from vav_agents import RationalAgent
from vav_envs import InputError
from vav_eval import verify

SAMPLES = Path(__file__).parents[1] / "samples" / "own-envs-v1"


class Corner(gym.Env):
    observation_space, action_space = gym.spaces.Box(0, 2, (2,)), gym.spaces.Discrete(4)
    moves = np.array([(0, 1), (1, 0), (0, -1), (-1, 0)])

    def reset(self, seed=None, options=None):
        super().reset(seed=seed)
        self.at = np.array([1, 2])
        return self.at.astype(np.float32), {}

    def step(self, action):
        self.at = np.clip(self.at + self.moves[action], 0, 2)
        there = self.at.tolist() == [2, 0]
        return self.at.astype(np.float32), 10.0 * there - 1, there, False, {}


class Walled(Corner):
    def action_masks(self):
        return (abs(self.at + self.moves - 1) <= 1).all(axis=1)


class Named(gym.Env):
    observation_space = gym.spaces.Dict(x=gym.spaces.Discrete(4), y=gym.spaces.Discrete(4))
    action_space = gym.spaces.Discrete(4)

    def reset(self, seed=None, options=None):
        self.x = self.y = 1
        return {"x": 1, "y": 1}, {}

    def step(self, action):
        self.x, self.y = np.clip(np.add((self.x, self.y), Corner.moves[action]), 0, 3).tolist()
        there = (self.x, self.y) == (3, 0)
        reward = 10.0 * there - 1 - 3 * (self.x == self.y == 2)
        return {"x": self.x, "y": self.y}, reward, there, False, {}


class Scattered(gym.Env):
    observation_space, action_space = gym.spaces.Discrete(4), gym.spaces.Discrete(2)

    def __init__(self, chance=0.25):
        self.chance = chance
        self.P = {
            s: [[(1.0, max(s - 1, 0), -1.0, False)], [(1.0, s + 1, 9.0 * (s == 2) - 1, s == 2)]]
            for s in range(3)
        }

    def reset(self, seed=None, options=None):
        super().reset(seed=seed)
        self.s = int(self.np_random.random() < self.chance)
        return self.s, {}

    def step(self, action):
        ((_, self.s, reward, ended),) = self.P[self.s][action]
        return self.s, reward, ended, False, {}


ENVS = {
    "dict": Named,
    "cliff": lambda: gym.make("CliffWalkingSlippery-v1"),
    "clip": lambda: gym.wrappers.ClipReward(gym.make("vav/Island-v0", slip=0.1), -5, 5),
    "limited": lambda: gym.wrappers.TimeLimit(Corner(), 30),
    "masked": Walled,
    "scattered": Scattered,
    "frozen-lake": lambda: gym.make("FrozenLake-v1"),
}


@pytest.mark.parametrize("name", ENVS)
def test_an_old_test_still_tells_agents_apart(name):
    def verdict(agent):
        report = verify(agent, ENVS[name](), tests=[SAMPLES / f"{name}.json"], audit=False)
        return report.results["arp-bb"].verdict

    assert (verdict(RationalAgent(ENVS[name]())), verdict(lambda seen: 0)) == ("pass", "fail")


def test_starts_that_were_estimated_still_tell_another_world():
    with pytest.raises(InputError, match="start elsewhere"):
        verify(lambda seen: 1, Scattered(0.3), tests=[SAMPLES / "scattered.json"], audit=False)
