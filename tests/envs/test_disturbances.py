import copy
import pickle

import gymnasium as gym
import numpy as np
import pytest
from gymnasium.utils.env_checker import check_env

from vav_envs import InputError, tabular_model
from vav_envs.control.cloning import clone
from vav_envs.disturbances import (
    ActionDelay,
    ActionNoise,
    ObservationNoise,
    ScaleFriction,
    ScaleMass,
)


class Echo(gym.Env):
    """It shows the action that it was given."""

    observation_space = action_space = gym.spaces.Box(-9, 9, (1,), float)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        return np.zeros(1), {}

    def step(self, action):
        return np.array(action), 0.0, False, False, {}


def played(env, actions, seed=0):
    env.reset(seed=seed)
    return np.array([env.step(action)[0] for action in actions])


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("wrap", [ObservationNoise, ActionNoise, ActionDelay])
def test_each_is_an_ordinary_wrapper_that_changes_nothing_at_zero(wrap):
    check_env(gym.make(wrap(gym.make("Pendulum-v1"), 1).spec), skip_render_check=True)
    actions = np.linspace(-2, 2, 9, dtype=np.float32)[:, None]
    plain = played(gym.make("Pendulum-v1"), actions)
    assert np.array_equal(played(wrap(gym.make("Pendulum-v1"), 0), actions), plain)


def test_a_delay_holds_the_first_action_and_forgets_at_a_reset():
    env = ActionDelay(Echo(), 2)
    for _ in range(2):
        assert played(env, np.arange(1.0, 6)[:, None]).ravel().tolist() == [1, 1, 1, 2, 3]


@pytest.mark.parametrize("wrap", [ObservationNoise, ActionNoise])
def test_noise_has_the_stated_size_and_follows_the_seed(wrap):
    env, actions = wrap(Echo(), 0.5), np.zeros((2_000, 1))
    assert played(env, actions).std() == pytest.approx(0.5, rel=0.06)
    assert np.array_equal(played(env, actions[:5]), played(env, actions[:5]))


def test_a_finite_env_with_random_actions_still_has_its_exact_model():
    model = tabular_model(ActionNoise(gym.make("FrozenLake-v1", is_slippery=False), 0.2))
    right = slice(*model.offsets[2:4])
    assert model.probabilities[right][model.next_states[right] == 1].sum() == pytest.approx(0.85)


def test_mass_and_friction_are_as_in_a_model_that_was_built_so(tmp_path):
    pytest.importorskip("mujoco")
    plain = gym.make("Hopper-v5")
    text = open(plain.unwrapped.fullpath).read()  # noqa: SIM115
    text = text.replace("<geom conaffinity", '<geom density="2000" conaffinity', 1)
    (tmp_path / "heavy.xml").write_text(text)
    actions = np.random.default_rng(0).uniform(-1, 1, (15, 3))
    built = played(gym.make("Hopper-v5", xml_file=str(tmp_path / "heavy.xml")), actions)
    heavy = ScaleMass(gym.make("Hopper-v5"), 2)
    for env in (heavy, heavy, copy.deepcopy(heavy), pickle.loads(pickle.dumps(heavy))):
        np.testing.assert_allclose(played(env, actions), built, atol=1e-6)
    assert abs(played(plain, actions) - built).max() > 0.1
    slippery = ScaleFriction(clone(plain), 0.1)
    assert abs(played(slippery, np.ones((40, 3))) - played(plain, np.ones((40, 3)))).max() > 0.01


@pytest.mark.parametrize(
    ("name", "package", "attribute"),
    [("LunarLander-v3", "Box2D", "gravity"), ("Hopper-v5", "mujoco", "frame_skip")],
)
def test_a_clone_keeps_what_was_set_and_shares_no_state(name, package, attribute):
    pytest.importorskip(package)
    env = gym.make(name)
    setattr(env.unwrapped, attribute, 2)
    env.action_space.seed(0)
    actions = [env.action_space.sample() for _ in range(12)]
    expected = played(env, actions)
    played(env, actions[:6])
    assert np.array_equal(played(clone(env), actions), expected)
    assert np.array_equal([env.step(action)[0] for action in actions[6:]], expected[6:])


@pytest.mark.parametrize(
    ("wrap", "name", "value", "message"),
    [
        (ObservationNoise, "FrozenLake-v1", 1, "needs Box"),
        (ActionNoise, "FrozenLake-v1", 2, "from 0 to 1"),
        (ActionDelay, "FrozenLake-v1", 0.5, "whole number"),
        (ActionDelay, "FrozenLake-v1", -1, "0 or more"),
        (ScaleMass, "CartPole-v1", 1, "for MuJoCo"),
    ],
)
def test_bad_input_is_refused(wrap, name, value, message):
    with pytest.raises(InputError, match=message):
        wrap(gym.make(name), value)
