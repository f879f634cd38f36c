import copy
import pickle
import random

import gymnasium as gym
import numpy as np
import pytest

from vav_envs import InputError
from vav_envs.control.starts import Start
from vav_envs.retraining import FromFailures, split
from vav_eval import load_report, verify


class Ledge(gym.Env):
    """An episode that starts past 0.9 is lost. The other number has no say."""

    observation_space, action_space = gym.spaces.Box(0, 1, (2,), float), gym.spaces.Box(0, 1, (1,))

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.place = self.np_random.random(2)
        return self.place.copy(), {}

    def step(self, action):
        luck = self.np_random.random()
        return self.place.copy(), -float(self.place[0] > 0.9), True, False, {"luck": luck}


class Doors(gym.Env):
    observation_space, action_space = gym.spaces.Discrete(10), gym.spaces.Discrete(2)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.door = int(self.np_random.integers(10))
        return self.door, {}

    def step(self, action):
        return self.door, float(action == (self.door == 7)), True, False, {}


def starts(env, count=600):
    found = [env.reset(seed=0), *(env.reset() for _ in range(count - 1))]
    return np.array([seen for seen, _ in found]), np.array([i["from_failure"] for _, i in found])


@pytest.fixture(scope="module")
def report():
    return verify(lambda seen: [0.0], Ledge(), rules="score >= -0.01", max_episodes=60, search=40)


def test_the_stated_share_starts_at_failures_and_near_them_and_the_rest_as_usual(report):
    before = random.getstate()
    seen, chosen = starts(report.training_env(mix=0.3))
    assert chosen.mean() == pytest.approx(0.3, abs=0.06)
    assert (seen[chosen, 0] > 0.9).mean() > 0.6
    assert len(set(seen[chosen, 1])) > chosen.sum() / 2
    assert (seen[~chosen, 0] > 0.9).mean() == pytest.approx(0.1, abs=0.05)
    assert len(set(seen[~chosen, 0])) == (~chosen).sum()
    assert random.getstate() == before


def test_luck_is_fresh_and_copies_are_alike_and_apart():
    env, luck = FromFailures(Ledge(), [Start(3)], 1), set()
    for _ in range(40):
        env.reset()
        luck.add(env.step([0.0])[-1]["luck"])
    assert len(luck) == 40
    for other in (copy.deepcopy(env), pickle.loads(pickle.dumps(env))):
        assert other.unwrapped is not env.unwrapped
        assert np.array_equal(starts(other, 20)[0], starts(env, 20)[0])


def test_a_quarter_is_held_out_and_one_alone_is_trained_on():
    assert split(range(9)) == ([0, 2, 3, 4, 6, 7, 8], [1, 5])
    assert split("a") == (["a"], [])


def test_an_audit_gives_the_starts_from_which_the_agent_loses():
    seen, _ = starts(verify([0] * 10, Doors(), tests=[]).training_env(1), 200)
    assert (seen == 7).mean() > 0.7


def test_bad_input_is_refused(report, tmp_path):
    report.save(tmp_path / "report.json")
    saved = load_report(tmp_path / "report.json")
    assert np.array_equal(
        *(starts(each.training_env(1, Ledge()), 9)[0] for each in (report, saved))
    )
    for make, message in (
        (saved.training_env, "Give env="),
        (lambda: saved.training_env(env=Doors()), "is from Ledge"),
        (lambda: report.training_env(50), "mix must"),
        (verify([0] * 7 + [1, 0, 0], Doors(), tests=[]).training_env, "no failure"),
    ):
        with pytest.raises(InputError, match=message):
            make()
