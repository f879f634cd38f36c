"""Wrappers that real envs have. Each comes with the mean toll on an episode, in each phase."""

import gymnasium as gym
import numpy as np


class Tolls(gym.Wrapper):
    """An episode's last step costs what ``toll`` makes of the number of resets so far."""

    def __init__(self, env, toll, period=10**9):
        super().__init__(env)
        self.toll, self.period, self.resets = toll, period, 0

    def reset(self, **options):
        self.resets = (self.resets + 1) % self.period
        return self.env.reset(**options)

    def step(self, action):
        observation, reward, *ends, info = self.env.step(action)
        return observation, reward - any(ends) * self.toll(self.resets), *ends, info


class Seeded(gym.Wrapper):
    def __init__(self, env, turn):
        super().__init__(env)
        self.turn = turn
        env.reset(seed=0)

    def reset(self, *, seed=None, options=None):
        return self.env.reset(seed=self.turn(seed))


class Lives(gym.Wrapper):
    """As SB3's ``EpisodicLifeEnv``: getting hurt ends an episode, and the game goes on."""

    def __init__(self, env):
        super().__init__(env)
        self.was_real_done = True

    def reset(self, **options):
        if self.was_real_done:
            self.seen, _ = self.env.reset(**options)
        return self.seen, {}

    def step(self, action):
        seen, reward, terminated, truncated, info = self.env.step(action)
        self.seen, self.was_real_done = np.copy(seen)[()], terminated or truncated
        return seen, reward, terminated or (info["hurt"] and not truncated), truncated, info


def cycle(env, rng):
    tolls = [rng.choice([0, 0, 6]) for _ in range(rng.choice([2, 7, 40, 400]))] + [6]
    tolls.sort()
    period = len(tolls) * rng.choice([1, 1, 1, 10**6])
    return Tolls(env, lambda resets: tolls[resets % len(tolls)], period), [np.mean(tolls)]


def curriculum(env, rng):
    after = rng.choice([5, 100, 3_000, 1_000_000])
    return Tolls(env, lambda resets: 6 * (resets > after)), [0, 6]


ODDITIES = {
    "cycle": cycle,
    "curriculum": curriculum,
    "ignores seed": lambda env, rng: (Seeded(env, lambda seed: None), [0]),
    "fixes seed": lambda env, rng: (Seeded(env, lambda seed: seed if seed is None else 7), [0]),
    "clips": lambda env, rng: (gym.wrappers.ClipReward(env, -1, 1), [0]),
    "lives": lambda env, rng: (Lives(env), [0]),
}
