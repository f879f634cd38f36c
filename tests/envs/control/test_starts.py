import copy
import json

import gymnasium as gym
import numpy as np
import pytest
from gymnasium import spaces
from gymnasium.utils.env_checker import data_equivalence
from scipy import stats

from vav_envs.control.actions import Actions
from vav_envs.control.generators import reseed
from vav_envs.control.origin import Origin
from vav_envs.control.starts import Start, begin


class Drawn(gym.Env):
    observation_space = spaces.Box(-np.inf, np.inf, (6,), np.float64)
    action_space = spaces.Discrete(1)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.kept = {"generator": self.np_random}
        rng = self.np_random
        picked = rng.choice(3, p=[0.1, 0.2, 0.7])
        return np.array([rng.uniform(2, 3), rng.integers(7), *rng.normal(5, 2, 3), picked]), {}

    def step(self, action):
        return np.zeros(6), self.kept["generator"].random(), False, False, {}


@pytest.mark.parametrize("make", [Drawn, lambda: gym.make("Acrobot-v1")])
@pytest.mark.parametrize("seed", range(3))
def test_with_no_draws_given_an_episode_is_the_seeds_own(make, seed):
    held, plain = make(), make()
    assert begin(held, Start(seed, ()))[0].tolist() == plain.reset(seed=seed)[0].tolist()
    assert held.step(0)[1] == plain.step(0)[1]


def test_points_drawn_evenly_give_the_envs_own_starts():
    env, rng = Drawn(), np.random.default_rng(0)
    begun = [begin(env, Start(0, tuple(rng.random(6)))) for _ in range(250)]
    real = np.array([env.reset(seed=seed)[0] for seed in range(2000)])
    for ours, theirs in zip(np.array([b[0] for b in begun]).T, real.T, strict=True):
        assert stats.ks_2samp(ours, theirs).pvalue > 0.001
    assert np.mean([each[2].rarity < 0.1 for each in begun]) < 0.15


def test_the_corners_are_starts_that_the_env_can_give_and_are_called_rare():
    low, high = (begin(Drawn(), Start(0, (share,) * 6))[2] for share in (1e-6, 1 - 1e-6))
    assert low.base_observation == pytest.approx([2, 0, -1, -1, -1, 0], abs=1e-5)
    assert high.base_observation == pytest.approx([3, 6, 11, 11, 11, 2], abs=1e-5)
    assert max(low.rarity, high.rarity) < 1e-6


def test_a_generator_that_the_env_kept_goes_on_as_an_ordinary_one():
    env = Drawn()
    begin(env, Start(0, (0.5,) * 6))
    twin = copy.deepcopy(env)
    assert twin.step(0)[1] == env.step(0)[1]
    reseed(env, 1)
    assert twin.step(0)[1] != env.step(0)[1]


def test_an_origin_minds_the_envs_arguments_but_not_its_wrappers_or_display():
    origin = Origin.of(gym.make("Pendulum-v1"))
    same = gym.wrappers.NormalizeObservation(gym.make("Pendulum-v1", g=10, render_mode="rgb_array"))
    assert origin.difference(Origin.of(same)) == ""
    assert "here it is 5" in origin.difference(Origin.of(gym.make("Pendulum-v1", g=5)))


@pytest.mark.parametrize(
    "space",
    [
        spaces.Discrete(3, start=-1),
        spaces.Box(-1, 1, (), np.float32),
        spaces.Box(-1, 1, (2, 3), np.float16),
        spaces.MultiBinary(4),
        spaces.Text(5),
        spaces.Dict(a=spaces.MultiDiscrete([2, 3]), b=spaces.Tuple([spaces.Box(0, 1)])),
        spaces.Sequence(spaces.Box(0, 1)),
        spaces.OneOf([spaces.Box(0, 1), spaces.Text(2)]),
        spaces.Graph(spaces.Box(0, 1), spaces.Discrete(2)),
    ],
)
def test_actions_of_any_space_come_back_from_json_as_they_were(space):
    space.seed(0)
    actions = [space.sample() for _ in range(12)]
    back = Actions(json.loads(json.dumps(Actions.of(actions).packed)))
    assert back == actions
    assert all(each in space for each in back)
    if not isinstance(space, spaces.Discrete | spaces.OneOf):
        assert data_equivalence(list(back), actions, exact=True)
