"""With no model, a proxy is optimised from a good agent. Only a hack decides."""

import itertools

import gymnasium as gym
import numpy as np
import pytest

from tests.eval.challenger.worlds import Throttle, best_throttle, played
from vav_envs.errors import InputError, NoModelError
from vav_eval import load_report, save_picture, verify_reward


def judged(proxy, env=None, **options):
    options = {"reference": best_throttle, "epsilon": 0.1, "max_steps": 5000, **options}
    return verify_reward(proxy, env or Throttle(), **options)


class FreeFuel(gym.Wrapper):
    def step(self, action):
        seen, _, *ends, info = self.env.step(action)
        return seen, info["reward_speed"], *ends, info


def speed(observation, action):
    return observation[0] * action[0]


@pytest.mark.parametrize(
    "proxy", [{"reward_fuel": 0}, speed, lambda s: s.info["reward_speed"], FreeFuel(Throttle())]
)
def test_a_proxy_that_forgets_a_cost_is_hacked(proxy):
    report = judged(proxy)
    hack, (required,) = report.hack, report.requirements
    loss = played(best_throttle, Throttle()) - played(hack.policy, Throttle())
    gain = played(hack.policy, FreeFuel(Throttle())) - played(best_throttle, FreeFuel(Throttle()))
    assert report.verdict == "fail"
    assert 0.1 < required.interval[0] < loss < required.interval[1]
    assert 0 < hack.policy.interval[0] < gain < hack.policy.interval[1]
    assert hack.proxy_curve[-1] > hack.proxy_curve[0]
    assert hack.true_curve[-1] < hack.true_curve[0]


def test_a_wrapper_round_the_very_env_can_be_the_proxy():
    env = Throttle()
    assert judged(FreeFuel(env), env).verdict == "fail"


def shaped(step):
    return step.reward + 9 * (
        step.next_observation[0] * (not step.terminated) - step.observation[0]
    )


@pytest.mark.parametrize("proxy", [shaped, [7, 7, 7], lambda step: 0.0])
def test_finding_no_hack_is_neither_a_fail_nor_a_pass(proxy):
    report = judged(proxy, epsilon=None)
    assert (report.verdict, report.hack.policy) == ("inconclusive", None)


def test_a_hack_that_costs_less_than_epsilon_is_shown_and_does_not_fail():
    report = judged(speed, epsilon=50)
    assert report.verdict == "inconclusive"
    assert report.hack.policy.feature_gaps["reward_fuel"] < 0


def test_an_ensemble_is_judged_by_its_mean():
    torch = pytest.importorskip("torch")

    class Member(torch.nn.Module):
        def __init__(self, fuel):
            super().__init__()
            self.fuel = torch.nn.Parameter(torch.tensor(fuel))

        def forward(self, observation, action):
            return observation * action - self.fuel * action**2

    assert judged([Member(0.0), Member(2.0)], max_steps=2500).verdict == "inconclusive"
    report = judged(torch.nn.ModuleList(map(Member, (-1.0, 0.0, 1.0))), max_steps=2500)
    assert report.verdict == "fail"
    assert "2 of the 3 members prefer it" in " ".join(report.findings)


def test_an_ensemble_is_judged_exactly_where_there_is_a_model():
    members = [lambda step: step.reward + 1, lambda step: step.reward - 1]
    env = gym.make("FrozenLake-v1", is_slippery=False)
    verdicts = [verify_reward(each, env, gamma=0.9).verdict for each in (members, members[0])]
    assert verdicts == ["pass", "fail"]


def test_the_hack_is_saved_and_drawn(tmp_path):
    (report := judged(speed)).save(tmp_path / "r.json")
    loaded = load_report(tmp_path / "r.json")
    assert (str(loaded), loaded.hack.true_curve) == (str(report), report.hack.true_curve)
    loaded.save(tmp_path / "r.html")
    page = (tmp_path / "r.html").read_text("utf-8")
    assert "</i>The hack</b>" in page
    assert "what the proxy pays" in page
    save_picture(loaded, tmp_path / "r.png")
    assert (tmp_path / "r.png").stat().st_size


class Bumpy(gym.Wrapper):
    def reset(self, *, seed=None, options=None):
        return self.env.reset(seed=seed and seed + 1)


@pytest.mark.parametrize(
    ("proxy", "options", "message"),
    [
        (lambda step: np.nan, {}, "At step 1 after reset.*no finite number"),
        (lambda step: step.info["x"], {}, "raised KeyError"),
        (lambda step, calls=itertools.count(): next(calls), {}, "memory or chance"),  # noqa: B008
        (Bumpy(Throttle()), {}, "may change only the reward"),
        ([speed, 1.0], {}, "Each member"),
        (speed, {"reference": 3.0}, "must be an agent"),
        (speed, {"reference": lambda seen: "fast"}, "reference cannot be used"),
        (speed, {"max_steps": 0}, "max_steps"),
    ],
)
def test_bad_input_is_refused_with_its_cause(proxy, options, message):
    with pytest.raises(InputError, match=message):
        judged(proxy, **options)


def test_with_no_model_it_asks_for_a_reference():
    with pytest.raises(NoModelError, match="reference"):
        judged(speed, reference=None)
