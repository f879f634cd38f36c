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
