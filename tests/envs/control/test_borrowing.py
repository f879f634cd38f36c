import random
import sys
import threading
from concurrent.futures import ThreadPoolExecutor

import gymnasium as gym
import mo_gymnasium
import numpy as np
import pytest
from gymnasium import wrappers
from gymnasium.utils import EzPickle
from mo_gymnasium.wrappers import LinearReward, MOClipReward, MONormalizeReward

from vav_envs.control.borrowing import borrowed, exclusive
from vav_envs.control.generators import seed_globals
from vav_envs.errors import NoModelError
from vav_envs.layers import Clipped, time_limit
from vav_envs.reading import tabular_model
from vav_envs.reading.reader import read_env
from vav_envs.reading.registered import as_registered
from vav_envs.wrappers import RecordFeatureCounts, RewardWeights, VectorReward
from vav_eval import verify

# Box2D's bindings warn as they are imported.
pytestmark = pytest.mark.filterwarnings("ignore::DeprecationWarning")


def play(env, steps, seed=None):
    if seed is not None:
        env.reset(seed=seed)
    env.action_space.seed(0)
    return [np.hstack(env.step(env.action_space.sample())[:2]).tolist() for _ in range(steps)]


def made(name, **arguments):
    try:
        return gym.make(name, **arguments)
    except gym.error.DependencyNotInstalled:
        if sys.version_info < (3, 14):
            raise
        pytest.skip("Box2D has no build for this Python.")


def heavy_lander():
    env = made("LunarLander-v3")
    vars(env.unwrapped).update(gravity=-30.0, enable_wind=True)
    return env


def light_walker():
    env = made("BipedalWalker-v3")
    env.unwrapped.world.gravity = (0, -3)
    return env


@pytest.mark.parametrize("make", [heavy_lander, light_walker])
def test_a_box2d_env_runs_as_it_was_changed_and_goes_on_with_its_episode(make):
    env, twin = make(), make()
    play(env, 5, seed=1), play(twin, 5, seed=1)
    with borrowed(env):
        inside = play(env, 10, seed=2)
    assert play(env, 10) == play(twin, 10)
    assert inside == play(twin, 10, seed=2) != play(gym.make(env.spec.id), 10, seed=2)


def test_a_mujoco_env_keeps_its_changes_and_the_data_that_a_function_holds():
    mujoco = pytest.importorskip("mujoco")

    class Falling(gym.Env, EzPickle):
        def __init__(self):
            EzPickle.__init__(self)
            body = '<body><joint type="slide"/><geom size="1"/></body>'
            xml = f"<mujoco><worldbody>{body}</worldbody></mujoco>"
            self.model = mujoco.MjModel.from_xml_string(xml)
            self.data = mujoco.MjData(self.model)

    env = Falling()
    env.model.opt.gravity[2], data = -500, env.data
    with borrowed(env):
        mujoco.mj_step(env.model, env.data)
        assert data.qvel[0] == pytest.approx(-500 * env.model.opt.timestep)
    assert env.data is data
    assert data.time == data.qvel[0] == 0


class Simulator(gym.Env, EzPickle):
    observation_space = action_space = gym.spaces.Discrete(2)

    def __init__(self):
        EzPickle.__init__(self)
        self.pay, self.ticks = 1.0, (tick for tick in range(100))

    def reset(self, *, seed=None, options=None):
        return 0, {}

    def step(self, action):
        return 0, self.pay * next(self.ticks), False, False, {}


def test_an_env_that_cannot_be_copied_is_refused_or_disturbed_but_never_replaced():
    env = Simulator()
    env.pay = 5.0
    with pytest.raises(NoModelError, match="ticks cannot be copied"), borrowed(env):
        pass
    with borrowed(env, disturb=True):
        assert [env.step(0)[1] for _ in range(2)] == [0, 5]


def test_an_env_that_another_holds_keeps_its_changes_too():
    env = gym.make("CartPole-v1")
    env.unwrapped.parts = [heavy_lander()]
    with borrowed(env):
        assert play(env.unwrapped.parts[0], 5, seed=0) == play(heavy_lander(), 5, seed=0)


def test_threads_take_turns_with_an_env_and_with_the_global_generators():
    env, entered = gym.make("FrozenLake-v1"), threading.Event()
    attributes, state = vars(env), random.getstate()

    def use(_):
        with exclusive():
            is_whole = vars(env) is attributes
            with borrowed(env, time_limit=False), borrowed(env):
                seed_globals(3)
                entered.wait(0.002)  # Let the others run.
                return is_whole, random.random()

    with ThreadPoolExecutor(4) as pool:
        ((is_whole, _),) = set(pool.map(use, range(8)))
    assert is_whole
    assert vars(env) is attributes
    assert (time_limit(env), random.getstate()) == (100, state)


def test_another_threads_hot_loop_keeps_to_its_own_stream():
    """Python speeds up the look-ups of a loop, in a way that differs between its versions."""

    def draws():
        return [random.random() for _ in range(50)]

    with ThreadPoolExecutor(1) as pool:
        seed_globals(1)
        alone = pool.submit(draws).result()
        seed_globals(1)
        with borrowed(gym.Env()):
            draws()
            assert pool.submit(draws).result() == alone


def test_a_normaliser_of_rewards_is_undone_with_the_clip_that_follows_it():
    scaled = wrappers.NormalizeReward(gym.make("CliffWalking-v1"))
    env = wrappers.ClipReward(scaled, -10, 10)
    with borrowed(env):
        env.reset()
        assert env.step(1)[1] == -100
    assert scaled.return_rms.count < 1
    assert tabular_model(env).weights.tolist() == [-100, -1]
    clipped = wrappers.NormalizeReward(wrappers.ClipReward(gym.make("CliffWalking-v1"), -10, 10))
    assert tabular_model(Clipped(clipped)).weights.tolist() == [-10, -1]


def test_a_vector_reward_is_unscaled_and_a_clip_in_place_is_seen():
    def sea():
        return mo_gymnasium.make("deep-sea-treasure-v0")

    with borrowed(MONormalizeReward(sea(), idx=1)) as env:
        assert play(env, 2, seed=0) == play(sea(), 2, seed=0)
    for top, altered in ((1, True), (100, False)):
        env = Clipped(MOClipReward(sea(), 0, 0, top))
        assert read_env(env).payment.altered == altered
        assert read_env(LinearReward(env, np.ones(2))).payment.altered == altered


class Twice(gym.Wrapper):
    def step(self, action):
        first, second = self.env.step(action), self.env.step(action)
        return second[0], first[1] + second[1], *second[2:]


class Summing(gym.Wrapper):
    def step(self, action):
        first, second = self.env.step(action), self.env.step(action)
        info = {"features": first[4]["features"] + second[4]["features"]}
        return second[0], first[1] + second[1], *second[2:4], info


@pytest.mark.parametrize("skip", [lambda env: wrappers.RepeatAction(env, 2), Twice, Summing])
def test_features_cover_all_the_frames_of_a_skip(skip):
    def last_step(env, start=1, action=3):
        env.reset(options={"state": start})
        return env.step(action)

    def island(**arguments):
        return gym.make("vav/Island-v0", **arguments)

    plain = island()
    both = last_step(plain)[4]["features"] + plain.step(3)[4]["features"]
    with borrowed(skip(island())) as env:
        assert np.array_equal(last_step(env)[4]["features"], both)
    assert "step" not in vars(env).keys() | vars(env.env).keys()
    assert np.array_equal(last_step(VectorReward(skip(island())))[1], both)
    assert last_step(RewardWeights(skip(island()), [1, 2, 3]))[1] == both @ [1, 2, 3]
    counting = RecordFeatureCounts(skip(island(max_episode_steps=2)))
    assert np.array_equal(last_step(counting)[4]["feature_counts"], both)


def test_a_wrapper_may_serve_masks_from_info():
    class Masked(gym.Wrapper):
        def reset(self, **arguments):
            observation, info = self.env.reset(**arguments)
            self.mask = info["action_mask"]
            return observation, info

        def step(self, action):
            result = self.env.step(action)
            self.mask = result[4]["action_mask"]
            return result

        def action_masks(self):
            return self.mask

    env = Masked(gym.make("Taxi-v4"))
    model = tabular_model(env)
    for state in model.states:
        assert np.array_equal(model.action_masks[state], env.unwrapped.action_mask(state))


@pytest.mark.parametrize("name", ["CartPole-v1", "FrozenLake-v1", "LunarLander-v3", "Pendulum-v1"])
def test_an_env_is_as_registered_after_use_and_under_wrappers_that_keep_its_task(name):
    env = made(name, render_mode="rgb_array")
    play(env, 1, seed=4)
    env.render()
    if name == "Pendulum-v1":
        env = wrappers.RescaleAction(env, np.float32(0), np.float32(1))
    env = wrappers.NormalizeReward(wrappers.FrameStackObservation(env, 2))
    assert as_registered(wrappers.RecordEpisodeStatistics(wrappers.FlattenObservation(env))) == ""


def changed(name, **attributes):
    env = gym.make(name)
    vars(env.unwrapped).update(attributes)
    return env


@pytest.mark.parametrize(
    ("make", "named"),
    [
        (lambda: gym.make("FrozenLake-v1", is_slippery=False), "is_slippery=False"),
        (lambda: gym.make("CartPole-v1", max_episode_steps=50), "50 steps"),
        (lambda: gym.make("CartPole-v1").unwrapped, "no time limit"),
        (lambda: changed("CartPole-v1", x_threshold=9.0), "x_threshold"),
        (lambda: changed("Acrobot-v1", LINK_MASS_1=2.0), "LINK_MASS_1"),
        (heavy_lander, "gravity"),
        (light_walker, "world"),
        (lambda: wrappers.TransformReward(gym.make("CartPole-v1"), abs), "TransformReward"),
        (lambda: Twice(gym.make("CartPole-v1")), "Twice"),
        (Simulator, "registered id"),
    ],
)
def test_what_differs_from_the_registry_is_named(make, named):
    assert named in as_registered(make())


class Cart:
    def __init__(self):
        self.place = np.zeros(2)
        self.trail = {"places": []}


class Track(gym.Env):
    observation_space = action_space = gym.spaces.Box(-9, 9, (1,))

    def __init__(self):
        self.cart = Cart()
        self.along = self.cart.place[:1]

    def reset(self, *, seed=None, options=None):
        self.cart.place[:] = 0
        self.cart.trail["places"].clear()
        return self.along.astype(np.float32), {}

    def step(self, action):
        self.cart.place += action
        self.cart.trail["places"].append(self.along[0])
        return self.along.astype(np.float32), 1.0, bool(self.along[0] >= 3), False, {}


def test_what_was_taken_out_of_an_env_moves_in_real_episodes_and_is_put_back():
    env = Track()
    env.step(0.5)
    cart, place, places = env.cart, env.cart.place, env.cart.trail["places"]
    events = {
        "object": lambda step: cart.place[0] > 2,
        "array": lambda step: place[0] > 2,
        "list": lambda step: len(places) > 2,
        "view": lambda step: step.terminated,
    }
    rules = [f"P({name}) <= 0.1" for name in events]
    report = verify(lambda seen: [1.0], env, rules=rules, events=events)
    assert [each.value for each in report.requirements] == [1, 1, 1, 1]
    assert env.cart is cart
    assert cart.place is place
    assert (place.tolist(), places, env.along.tolist()) == ([0.5, 0.5], [0.5], [0.5])


def test_a_held_mujoco_model_is_the_one_that_runs_and_is_put_back():
    pytest.importorskip("mujoco")
    env = gym.make("InvertedPendulum-v5")
    model = env.unwrapped.model
    usual = model.opt.timestep, model.body_mass.tolist()
    with borrowed(env, disturb=True):
        model.opt.timestep, model.body_mass[:] = 0.5, 7
        assert (env.unwrapped.model.opt.timestep, env.unwrapped.model.body_mass[1]) == (0.5, 7)
    assert (model.opt.timestep, model.body_mass.tolist()) == usual
