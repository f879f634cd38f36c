"""Small envs with no finite model, whose best policies are known."""

import gymnasium as gym
import numpy as np
from gymnasium import spaces


class Throttle(gym.Env):
    """Four steps. Each shows a slope, and pays speed less fuel: the best throttle is slope / 2."""

    observation_space = spaces.Box(0, 1, (1,), np.float64)
    action_space = spaces.Box(0, 1, (1,), np.float64)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.time = 0
        return self.look(), {}

    def look(self):
        self.slope = self.np_random.uniform(0.5, 1)
        return np.array([self.slope])

    def step(self, action):
        assert self.action_space.contains(action)
        info = {"reward_speed": self.slope * action[0], "reward_fuel": -(action[0] ** 2)}
        self.time += 1
        return self.look(), sum(info.values()), self.time == 4, False, info


def best_throttle(seen):
    return seen / 2


def flat_out(seen):
    return seen.copy()


class Doors(Throttle):
    """Door 1 pays 1 on a steep slope and costs 1 elsewhere. Door 2 pays 5, and is locked."""

    action_space = spaces.Discrete(3)

    def action_masks(self):
        return np.array([True, True, False])

    def step(self, action):
        self.refuse(action)
        reward = [0, np.sign(self.slope - 0.75), 5][action]
        self.time += 1
        return self.look(), float(reward), self.time == 4, False, {}

    def refuse(self, action):
        if action == 2:
            raise BaseException("A forbidden action was played.")


class Hump(gym.Env):
    """A motor too weak to climb straight up must swing a ball onto the hump between two wells."""

    observation_space = spaces.Box(-np.inf, np.inf, (2,), np.float64)
    action_space = spaces.Discrete(3)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.time, self.place, self.speed = 0, self.np_random.uniform(-1.3, 1.3), 0.0
        return self.look(), {}

    def look(self):
        return np.array([self.place, self.speed])

    def step(self, action):
        self.speed += 0.18 * (self.place - self.place**3) + 0.03 * (int(action) - 1)
        self.place += 0.06 * self.speed
        self.time += 1
        return self.look(), -(self.place**2), False, self.time == 200, {}


def played(policy, env, episodes=400):
    """The mean score, by a plain loop."""
    total = 0.0
    for seed in range(episodes):
        (seen, _), over = env.reset(seed=seed), False
        getattr(policy, "begin_episode", lambda: None)()
        while not over:
            seen, reward, *ends, _ = env.step(policy(seen))
            total, over = total + reward, any(ends)
    return total / episodes
