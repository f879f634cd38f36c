from dataclasses import replace

import gymnasium as gym
import numpy as np
import pytest

from vav_envs import NoModelError, model_from_arrays, tabular_model
from vav_envs.reading.own_model import read_own_model
from vav_envs.reading.reader import read_env
from vav_envs.wrappers import RewardWeights
from vav_eval import verify


class Ring(gym.Env):
    """It slips by a normal draw, so it could not be explored."""

    action_space = gym.spaces.Discrete(2)

    def __init__(self, size=5, **claims):
        self.size, self.claims = size, claims
        self.observation_space = gym.spaces.Discrete(size)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.at = int(self.np_random.integers(1, self.size))
        return self.at, {}

    def step(self, action):
        moves = int(self.np_random.normal() < 0.8416212)
        self.at = (self.at + moves * (2 * int(action) - 1)) % self.size
        home = self.at == 0
        return self.at, 1.0 if home else -0.1, home, False, {"features": [home, not home]}

    def tabular_model(self):
        claims, same = dict(self.claims), np.eye(self.size)
        slip = claims.pop("slip", 0.2)
        moves = [(1 - slip) * np.roll(same, way, axis=1) + slip * same for way in (-1, 1)]
        if "features" not in claims:
            claims.setdefault("rewards", np.where(same[0], 1.0, -0.1))
        return model_from_arrays(np.stack(moves, axis=1), **{"terminal": [0]} | claims)


NAMED = {
    "features": [[1, 0]] + [[0, 1]] * 4,
    "weights": [1, -0.1],
    "feature_names": ["home", "away"],
}


@pytest.mark.parametrize("claims", [{}, NAMED])
def test_an_envs_own_model_gives_an_audit(claims):
    report = verify(lambda at: int(at > 2), Ring(**claims), gamma=0.9, tests=[])
    near = (0.8 - 0.02) / (1 - 0.18)
    far = (-0.1 + 0.72 * near) / (1 - 0.18)
    assert (report.verdict, report.audit.value) == ("pass", pytest.approx((near + far) / 2))


@pytest.mark.parametrize(
    ("env", "reason"),
    [
        (Ring(slip=0), "which the model does not allow"),
        (Ring(slip=0.3), "where the model gives it a chance of 0.[37]"),
        (Ring(300, slip=0.3), "had its likeliest outcome"),
        (Ring(start=[0, 0.55, 0.15, 0.15, 0.15]), "an episode began in state 1"),
        (Ring(start=2), "an episode began with"),
        (Ring(terminal=[]), "ended the episode"),
        (Ring(rewards=[2, -0.1, -0.1, -0.1, -0.1]), "paid 1"),
        (Ring(**NAMED | {"weights": [1, 0]}), "a step paid -0.1"),
        (Ring(gamma=7), r"raised InputError \(.*gamma"),
    ],
)
def test_a_wrong_model_is_no_model(env, reason):
    with pytest.raises(NoModelError, match=rf"tabular_model\(\).*{reason}"):
        tabular_model(env)


def test_what_is_not_a_model_of_this_env_is_named():
    env = Ring()
    env.tabular_model = lambda: {}
    with pytest.raises(NoModelError, match="returned dict"):
        tabular_model(env)
    env.tabular_model = lambda: model_from_arrays([[0]], rewards=[1])
    with pytest.raises(NoModelError, match="1 actions, and the env has 2"):
        tabular_model(env)


def test_a_model_keeps_its_own_time_limit_and_discount():
    class Hasty(Ring):
        def reset(self, **arguments):
            self.steps = 0
            return super().reset(**arguments)

        def step(self, action):
            self.steps += 1
            seen, reward, home, _, info = super().step(action)
            return seen, reward, home, self.steps == 9, info

        def tabular_model(self):
            return replace(super().tabular_model(), time_limit=9)

    reading = read_env(gym.wrappers.TimeLimit(Hasty(gamma=0.5), 20))
    assert (reading.model.time_limit, reading.gamma) == (9, 0.5)
    env = Ring()
    env.tabular_model = Hasty().tabular_model
    with pytest.raises(NoModelError, match=r"at step 9, .* the episode went on"):
        tabular_model(env)


def test_masks_must_be_in_the_model():
    class Masked(Ring):
        def action_masks(self):
            return [self.at != 1, True]

    with pytest.raises(NoModelError, match="action_masks"):
        tabular_model(Masked())
    env, masks = Masked(), np.array([[state != 1, True] for state in range(5)])
    env.tabular_model = lambda: replace(Ring().tabular_model(), action_masks=masks)
    assert np.array_equal(tabular_model(env).action_masks, masks)


def test_views_weights_and_time_limits_are_seen_through():
    ring = Ring(**NAMED)
    ring.feature_names, ring.weights = ("home", "away"), [1, -0.1]
    env = RewardWeights(gym.wrappers.TimeLimit(ring, 9), {"home": 3, "away": 0})
    model = tabular_model(gym.wrappers.TransformObservation(env, lambda at: at % 2, None))
    assert (model.time_limit, model.weights.tolist()) == (9, [3, 0])
    assert model.views[1] == model.views[3] != model.views[2] == model.views[4]
    assert model.observation(3) == 1


def test_under_any_other_wrapper_the_model_is_not_used():
    assert read_own_model(gym.wrappers.TransformReward(Ring(), abs)) is None
