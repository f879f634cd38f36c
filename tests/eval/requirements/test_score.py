import gymnasium as gym
import numpy as np
import pytest

from vav_envs.errors import InputError
from vav_eval import verify


def lean(observation):
    return int(observation[2] > 0)


def test_exact_parts_are_what_real_episodes_pay():
    env = gym.make("vav/Island-v0")
    report = verify(lambda _: 1, env, tests=[])
    paid = []
    for seed in range(300):
        env.reset(seed=seed)
        total, done = 0, False
        while not done:
            _, _, terminated, truncated, info = env.step(1)
            total, done = total + info["features"], terminated or truncated
        paid.append(total * np.array([50, -1, -50]))
    error = np.std(paid, axis=0) / np.sqrt(len(paid))
    assert (abs(np.mean(paid, axis=0) - list(report.parts.values())) <= 4 * error + 1e-9).all()
    assert sum(report.parts.values()) == pytest.approx(report.score)
    assert report.score_interval == (report.score, report.score)


def test_a_sampled_score_has_the_interval_of_its_rule():
    report = verify(lean, "CartPole-v1", rules="score >= 100", search=0)
    assert report.score_interval == pytest.approx(report.requirements[0].interval)
    assert report.score_interval[0] < report.score < report.score_interval[1]
    assert sum(report.parts.values()) == pytest.approx(report.score)


@pytest.mark.parametrize("options", [{"jobs": 0}, {"jobs": -2}, {"jobs": 1.5}, {"search": -1}])
def test_counts_that_mean_nothing_are_refused(options):
    with pytest.raises(InputError, match=next(iter(options))):
        verify(lean, "CartPole-v1", **options)


class Overshoot(gym.Env):
    """It is at its goal on the second of three steps, which pays 40."""

    observation_space, action_space = gym.spaces.Box(0, 9, (1,), float), gym.spaces.Discrete(2)

    def __init__(self, noise):
        self.noise = noise

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.time = 0
        return np.array([self.np_random.random() if self.noise else 0.0]), {}

    def step(self, action):
        self.time += 1
        there = self.time == 2
        return np.array([float(self.time)]), 40.0 * there, False, False, {"is_success": there}


@pytest.mark.parametrize("noise", [False, True])
@pytest.mark.parametrize(("limit", "verdict"), [(2, "pass"), (3, "fail")])
def test_success_is_read_at_the_last_step(noise, limit, verdict):
    env = gym.wrappers.TimeLimit(Overshoot(noise), limit)
    assert verify(lambda _: 0, env, rules="P(is_success) >= 0.8", search=0).verdict == verdict


class SignClip(gym.RewardWrapper):
    def reward(self, reward):
        return np.sign(reward)


@pytest.mark.parametrize(
    ("wrap", "score"),
    [
        (lambda env: gym.wrappers.ClipReward(env, -1, 1), 40),
        (lambda env: gym.wrappers.TransformReward(env, np.sign), 40),
        (SignClip, 40),
        (lambda env: gym.wrappers.TransformReward(env, lambda reward: reward / 4), 10),
    ],
)
def test_a_score_is_not_clipped(wrap, score):
    assert verify(lambda _: 0, wrap(gym.wrappers.TimeLimit(Overshoot(True), 3))).score == score


def test_an_event_of_the_testers_sees_the_info_of_every_frame():
    class Skip(gym.Wrapper):
        def step(self, action):
            return [self.env.step(action) for _ in range(3)][-1]

    env = gym.wrappers.TimeLimit(Skip(Overshoot(True)), 1)
    events = {"there": lambda step: step.info["is_success"]}
    assert verify(lambda _: 0, env, rules="P(there) <= 0.5", events=events).verdict == "fail"
