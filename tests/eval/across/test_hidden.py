"""An agent is not failed for a layout that it is not shown, and a bad one still is."""

import gymnasium as gym
import numpy as np
import pytest

from vav_envs import tabular_model
from vav_eval import verify_across

QUICK = {"count": 24, "search": 0, "max_steps": 50}
LISTENS, GUESSES, DAWDLES = [2, 0, 1], [0, 0, 0], [2, 2, 1]


class Tiger(gym.Env):
    """To listen costs 1, and tells which door is safe. No world's own optimum ever listens."""

    observation_space, action_space, gamma = gym.spaces.Discrete(3), gym.spaces.Discrete(3), 0.9

    def __init__(self, safe=None):
        self.given = safe

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.safe = int(self.np_random.integers(2)) if self.given is None else self.given
        self.heard = 0
        return self.seen(), {}

    def step(self, action):
        if action < 2:
            return self.seen(), 10.0 if action == self.safe else -20.0, True, False, {}
        self.heard = 1 + self.safe
        return self.seen(), -1.0, False, False, {}

    def seen(self):
        return self.heard


class Weather(Tiger):
    """No two worlds look the same."""

    observation_space = gym.spaces.Box(0, 2, (2,), float)

    def reset(self, *, seed=None, options=None):
        gym.Env.reset(self, seed=seed)
        self.weather = self.np_random.random()
        return super().reset()

    def seen(self):
        return np.array([self.heard, self.weather])


def limited(env):
    return gym.wrappers.TimeLimit(env, 5)


MODELS = [tabular_model(limited(Tiger(safe))) for safe in (0, 1)]
WORLDS = {
    "an env": (limited(Tiger()), QUICK),
    "a function": (lambda seed: MODELS[seed % 2], QUICK),
    "a list": (MODELS, {"gamma": 1, "epsilon": 0.5, "max_steps": 50}),
}


@pytest.mark.parametrize("kind", WORLDS)
def test_the_best_agent_that_cannot_see_the_layout_is_not_failed(kind):
    worlds, options = WORLDS[kind]
    survey = verify_across(LISTENS, worlds, **options)
    assert (survey.verdict, survey.tally.failed, survey.smallest) == ("inconclusive", 0, None)
    assert {report.verdict for report in (survey.worst, *survey.reports)} == {"inconclusive"}
    assert survey.diagnosis != "wrong goal"
    assert "knows the layout" in " ".join(str(survey).split())


@pytest.mark.parametrize("agent", [GUESSES, DAWDLES])
@pytest.mark.parametrize("kind", ["a function", "a list"])
def test_one_that_could_do_better_with_what_it_sees_fails_where_it_could(agent, kind):
    worlds, options = WORLDS[kind]
    survey = verify_across(agent, worlds, **options)
    assert survey.verdict == survey.worst.verdict == "fail"
    for report in survey.reports:
        assert (report.verdict == "fail") == (report.audit.value < 0)


def test_a_hidden_layout_is_noticed_where_no_two_worlds_look_the_same():
    survey = verify_across(lambda seen: LISTENS[int(seen[0])], limited(Weather()), 6, max_steps=50)
    assert (survey.verdict, survey.tally.undecided) == ("inconclusive", 6)


def test_rules_decide_whatever_is_hidden():
    for rule, verdict in (("score >= 9", "pass"), ("score >= 9.5", "fail")):
        assert verify_across(LISTENS, MODELS, rules=rule).verdict == verdict
