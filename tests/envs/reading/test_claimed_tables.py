"""Envs that have a P table, and cannot be explored."""

import gymnasium as gym
import numpy as np
import pytest
from scipy import stats

from tests.envs.reading.steps import steps_of, summed
from tests.envs.reading.test_p_tables import BoxedChain, Chain
from vav_envs import NoModelError, tabular_model
from vav_envs.reading import reader
from vav_envs.wrappers import RewardFeatures
from vav_eval import verify

GENERATOR = np.random.default_rng(0)


class Drawing:
    def draw(self):
        return GENERATOR.random()

    def step(self, action):
        listed = self.truth[self.where][action]
        _, self.where, reward, terminated = listed[0] if self.draw() < listed[0][0] else listed[-1]
        return self.where, reward, terminated, False, {"gust": self.where == 2}


class Loose(Drawing, Chain):
    initial_state_distrib = property(lambda self: np.eye(self.observation_space.n)[0])


class Boxed(Loose, BoxedChain):
    pass


class Scipy(Loose):
    def draw(self, uniform=stats.uniform()):  # noqa: B008
        return uniform.dist._random_state.random()


class Fresh(Loose):
    def reset(self, **arguments):
        self.generator = getattr(self, "generator", None) or np.random.RandomState(1)
        return super().reset(**arguments)

    def draw(self):
        return stats.norm._cdf(self.generator.normal())


class Late(Loose):
    """It can be explored until it gets to its last state."""

    def draw(self):
        if self.where == self.observation_space.n - 2:
            self.np_random.normal()
        return self.np_random.random()


def is_its_table(model, env):
    return all(
        steps_of(model, state, action) == pytest.approx(summed(listed))
        for state, row in env.P.items()
        for action, listed in row.items()
    )


@pytest.mark.parametrize("kind", [Loose, Boxed, Scipy, Fresh, Late])
def test_the_table_is_the_model_and_that_is_assumed(kind):
    model = tabular_model(env := kind())
    assert is_its_table(model, env)
    assert "tried 10 of its 10 pairs" in model.assumes[0]


def test_a_pass_names_the_table():
    report = verify(lambda state: 1, Loose(), gamma=0.9)
    assert report.verdict == "pass"
    assert "does what its P table says" in " ".join(str(report).split())


@pytest.mark.parametrize("kind", [Loose, Boxed])
def test_one_wrong_entry_far_from_the_start_or_a_wrong_chance_is_noticed(kind):
    env = kind(length=80)
    env.truth[78][0] = [(1.0, 77, -2.0, False)]
    with pytest.raises(NoModelError, match="state 78, action 0"):
        tabular_model(env)
    env.truth = env.table(chance=0.7)
    with pytest.raises(NoModelError, match=r"a chance of 0\.[28]"):
        tabular_model(env)


def test_a_table_that_exploring_showed_to_be_slightly_wrong_is_not_used():
    env = Late()
    env.truth[1] = env.table(chance=0.799)[1]
    with pytest.raises(NoModelError, match=r"chance of 0\.799, not 0\.8"):
        tabular_model(env)


def test_an_env_too_large_to_explore_keeps_its_starts_and_its_time_limit(monkeypatch):
    monkeypatch.setattr(reader, "MAX_NUMBERED_STATES", 10)
    env = gym.make("FrozenLake-v1")
    model = tabular_model(env)
    assert all(
        steps_of(model, state, 1) == pytest.approx(summed(env.unwrapped.P[state][1]))
        for state in model.states
    )
    assert (model.start[0], model.time_limit, len(model.assumes)) == (1, 100, 1)


def test_its_own_features_masks_time_limit_and_unstated_starts_come_from_real_steps():
    class Rich(Loose):
        feature_names, weights, initial_state_distrib = ("moved", "stuck"), (-1, -1), None

        def reset(self, **arguments):
            self.steps, self.where = 0, int(GENERATOR.random() < 0.25)
            return self.where, {}

        def step(self, action):
            before, self.steps = self.where, self.steps + 1
            step = super().step(action)[:3]
            return *step, self.steps >= 9, {"features": np.eye(2)[int(before == self.where)]}

        def action_masks(self):
            return [self.where > 0, True]

    for env in (Rich(), gym.wrappers.FlattenObservation(Rich())):
        model = tabular_model(env)
        assert model.expected(model.feature_vectors)[2, 1] == pytest.approx([0.8, 0.2])
        assert (model.time_limit, model.action_masks[:2, 0].tolist()) == (9, [False, True])
        assert model.start[:2] == pytest.approx([0.75, 0.25], abs=0.02)
        assert "sampled resets" in model.assumes[1]


class Paying(gym.Wrapper):
    def __init__(self, env, extra):
        super().__init__(env)
        self.extra = extra

    def step(self, action):
        seen, reward, *ends, info = self.env.step(action)
        return seen, reward + self.extra(self.unwrapped, info), *ends, info


def test_wrappers_are_seen_through():
    env = RewardFeatures(Loose(), lambda *step: [step[2] == 3, 1], ["three", "time"], [5, -1])
    env = gym.wrappers.TimeLimit(Paying(env, lambda base, info: base.where == 3), 50)
    model = tabular_model(env)
    assert steps_of(model, 2, 1) == pytest.approx({(3, 5, False): 0.8, (2, -1, False): 0.2})
    assert (model.time_limit, model.details) == (50, None)
    assert "P table" in model.assumes[0]


def test_a_wrapper_may_use_what_is_steady():
    model = tabular_model(Paying(Loose(), lambda base, info: info["gust"] * len(base.truth)))
    assert steps_of(model, 1, 1) == pytest.approx({(2, 4, False): 0.8, (1, -1, False): 0.2})


class Windy(Loose):
    wind = False

    def step(self, action):
        self.wind = self.draw() < 0.5
        return *super().step(action)[:4], {"gust": self.wind}


@pytest.mark.parametrize(
    ("extra", "what"),
    [(lambda base, info: info.get("gust", 0), "gust"), (lambda base, _: base.wind, "wind")],
)
def test_a_wrapper_that_uses_what_the_table_does_not_tell_leaves_no_model(extra, what):
    with pytest.raises(NoModelError, match=f"A wrapper uses .*{what}"):
        tabular_model(Paying(Windy(), extra))
