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


def test_acting_alike_so_far_passes_no_other_agent():
    report = against(errs_below(1e-5), errs_below(0))
    assert report.verdict == "inconclusive"
    assert "alike on 1" in " ".join(report.findings)
    assert "would pass it with epsilon=" in " ".join(report.findings)


def test_a_pass_against_an_agent_has_a_proviso_on_their_differences():
    report = against(errs_below(1e-5), errs_below(0), epsilon=0.5)
    (found,) = report.requirements
    assert (report.verdict, report.episodes) == ("pass", 1058)
    assert (found.value, found.interval) == (report.score, report.score_interval)
    assert f"from no start it can score more than {-found.proviso:g} below" in report.provided


def test_with_a_stated_range_only_the_interval_passes_another_agent():
    old, new, terms = errs_below(0), errs_below(1e-5), {"return_range": (-8, 8)}
    report = against(new, old, max_episodes=1100, **terms)
    assert report.verdict == "inconclusive"
    assert "would pass it with epsilon=" in " ".join(report.findings)
    assert against(new, old, epsilon=1, **terms).verdict == "pass"
    assert against(old, old, **terms).verdict == "pass"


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
