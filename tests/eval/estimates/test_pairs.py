"""Against another agent: the same draws for both, and a pass that claims no more than was shown."""

import gymnasium as gym
import numpy as np
import pytest
from stable_baselines3 import PPO

from vav_agents import RationalAgent
from vav_eval import load_report, verify


class Guess(gym.Env):
    """One step, which pays its luck, less 1 for any action but 0."""

    observation_space, action_space = gym.spaces.Box(0, 1, (1,)), gym.spaces.Discrete(2)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        return self.np_random.random(1, np.float32), {}

    def step(self, action):
        return np.zeros(1, np.float32), self.np_random.normal() - action, True, False, {}


def errs_below(share):
    return lambda seen: int(seen[0] < share)


def against(agent, reference, **options):
    return verify(agent, Guess(), reference=reference, gamma=1, search=0, **options)


def test_an_unchanged_agent_passes_and_the_pass_says_what_it_does_not_rule_out():
    report = against(errs_below(1e-5), errs_below(0))
    assert report.verdict == "pass"
    assert "acted alike on all 1,058 episodes" in report.findings[0]
    assert "A rarer difference is not ruled out" in report.findings[0]
    assert report.findings[1].startswith("This assumes: It also acts as its reference does")
    low, high = report.requirements[0].interval
    assert low < report.requirements[0].value < high


def test_with_a_stated_range_only_the_interval_passes_another_agent():
    old, new, terms = errs_below(0), errs_below(1e-5), {"return_range": (-8, 8)}
    report = against(new, old, max_episodes=1100, **terms)
    assert report.verdict == "inconclusive"
    assert "would pass it with epsilon=" in " ".join(report.findings)
    assert against(new, old, epsilon=1, **terms).verdict == "pass"
    assert against(old, old, **terms).verdict == "pass"


def test_too_few_episodes_that_are_alike_pass_nobody():
    report = against(errs_below(1e-5), errs_below(0), max_episodes=200)
    assert report.verdict == "inconclusive"
    assert "at least 1,058 episodes" in " ".join(report.findings)
    assert "alike on 20 of 20 " in " ".join(report.findings)


def test_one_episode_that_differs_ends_the_benefit_of_the_doubt():
    report = against(errs_below(0.005), errs_below(0), max_episodes=1100)
    assert report.verdict == "inconclusive"
    assert report.results["rollout"].figures["episodes worse"] > 0


def test_the_worse_starts_replay_and_luck_cancels(tmp_path):
    report = against(errs_below(0.5), errs_below(0), return_range=(-8, 8))
    report.save(tmp_path / "report.json")
    result, env = load_report(tmp_path / "report.json").results["rollout"], Guess()
    assert (report.verdict, len(result.worse_starts)) == ("fail", 20)
    assert result.figures["episodes better"] == 0
    assert f"reset(seed={result.worse_starts[0][0]})" in report.findings[0]
    for seed, own, theirs in result.worse_starts:
        action = errs_below(0.5)(env.reset(seed=seed)[0])
        assert (env.step(action)[1], theirs - own) == (own, pytest.approx(1))


def test_agents_that_sample_get_the_same_draws():
    class Coin:
        def action_probabilities(self, _):
            return [0.5, 0.5]

    figures = against(Coin(), Coin(), max_episodes=20).results["rollout"].figures
    assert figures["episodes alike"] == figures["episodes"] == 20


def test_the_same_weights_need_few_episodes_and_any_others_need_them_all(tmp_path):
    model = PPO("MlpPolicy", Guess(), seed=0)
    model.save(tmp_path / "old.zip")
    report = against(model, tmp_path / "old.zip")
    assert (report.verdict, report.score_episodes) == ("pass", 20)
    assert "the same policy" in report.findings[0]
    model.policy.action_net.bias.data[0] += 1e-6
    assert against(model, tmp_path / "old.zip", max_episodes=20).verdict == "inconclusive"


def test_an_audit_counts_the_starts_from_which_it_does_worse():
    env = gym.make("vav/Island-v0")
    good, wader = RationalAgent(env), RationalAgent(env, (50, -1, -0.2))

    def earned(agent, seed):
        (start, _), total, discount, done = env.reset(seed=seed), 0.0, 1.0, False
        state = start
        while not done:
            state, reward, done, _, _ = env.step(agent.act(state))
            total, discount = total + discount * reward, discount * 0.95
        return start, total

    ours, theirs = (dict(earned(agent, seed) for seed in range(150)) for agent in (wader, good))
    worse = sum(ours[start] < theirs[start] - 1e-9 for start in ours)
    report = verify(wader, env, reference=good, tests=[])
    assert f"worse from {worse} of {len(ours)} starts" in report.findings[1]
    assert "alike in all 23 states" in verify(good, env, reference=good, tests=[]).findings[1]
