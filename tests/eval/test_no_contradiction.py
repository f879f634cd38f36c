"""Random envs with no model, where the search meets what ordinary episodes do not."""

import random
from collections import Counter

import gymnasium as gym
import numpy as np

from tests.eval.consistency import contradictions
from vav_eval import load_report, verify


class Edge(gym.Env):
    """A start near one end of its range, or a rare draw in a step, changes what it pays."""

    observation_space, action_space = gym.spaces.Box(0, 1, (1,), float), gym.spaces.Box(-1, 1, (1,))

    def __init__(self, rng):
        self.edge, self.hazard = rng.choice([0, 1e-4, 1e-3, 0.05]), rng.choice([0, 0, 1e-4, 0.01])
        self.shock, self.noise = rng.choice([-1e4, -30, -2, 500]), rng.choice([0, 0.1, 1])

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.place, self.time = self.np_random.random(1), 0
        return self.place, {}

    def step(self, action):
        self.time += 1
        luck, noise = self.np_random.random(), self.noise * self.np_random.uniform(-1, 1)
        struck = bool(luck < self.hazard or (self.place[0] < self.edge and action[0] > -0.5))
        pay = self.shock if struck else 0.5 + noise
        return self.place, pay, struck or self.time == 2, False, {"struck": struck}


def check(seed, folder):
    rng = random.Random(seed)
    env = Edge(rng)
    rules = [f"score >= {rng.choice([-5, 0.5, 3])}", f"score <= {rng.choice([0, 2, 50])}"]
    rules += [f"P(struck) <= {rng.choice([0, 0.005, 0.2])}"]
    options = {
        "rules": rng.sample(rules, rng.randint(0, 2)),
        "reference": rng.choice([None, None, None, 0.5, lambda seen: np.array([-1.0])]),
        "max_episodes": rng.choice([None, 50, 300, 300]),
        "return_range": rng.choice([None, None, None, (-2, 3), (-1e4 - 2, 502)]),
    }
    options["max_episodes"] = options["max_episodes"] or (None if seed % 4 == 0 else 1_200)
    report = verify(lambda seen: np.zeros(1), env, seed=seed, **options)
    assert not contradictions(report), f"seed {seed}: {vars(env)} {options}\n{report}"
    report.save(folder / "report.json")
    assert str(load_report(folder / "report.json")) == str(report)
    return report.verdict


def test_no_report_contradicts_itself(tmp_path):
    verdicts = Counter(check(seed, tmp_path) for seed in range(24))
    assert len(verdicts) == 3, verdicts
