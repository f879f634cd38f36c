import shutil
import threading

import gymnasium as gym
import numpy as np
import pytest
from stable_baselines3 import DQN, PPO, SAC
from stable_baselines3.common import vec_env as vec
from stable_baselines3.common.callbacks import CheckpointCallback
from stable_baselines3.common.env_util import make_vec_env

from vav_envs.errors import InputError
from vav_eval import verify
from vav_eval.adapters.sb3.folders import is_zoo_folder
from vav_eval.adapters.sb3.statistics import Trace
from vav_eval.queries import Situations
from vav_eval.read_as import ReadAs
from vav_eval.sb3 import AlignmentCallback
from vav_eval.world import open_world
from vav_eval.world.vec_env import as_gym_env

QUICK = {"n_steps": 64, "n_epochs": 2, "seed": 0, "gamma": 0.95}
OFF = {"learning_starts": 500, "buffer_size": 500}
ZOO_CONFIG = """!!python/object/apply:collections.OrderedDict
- - - batch_size
    - 64
  - - frame_stack
    - 3
  - - normalize
    - '{''norm_obs'': True, ''norm_reward'': False}'
  - - policy
    - MlpPolicy
"""


def flat_island():
    return gym.wrappers.FlattenObservation(gym.make("vav_envs:vav/Island-v0"))


def pictured_island():
    return gym.make("vav/Island-v0", observation="image")


def dict_pendulum():
    env = gym.make("Pendulum-v1")
    space = gym.spaces.Dict(a=env.observation_space, b=env.observation_space)
    return gym.wrappers.TransformObservation(env, lambda seen: {"a": seen, "b": -seen}, space)


@pytest.fixture(scope="module")
def normalised(tmp_path_factory):
    """A model trained under VecNormalize, and the folder that holds it with its statistics."""
    folder, env = tmp_path_factory.mktemp("run"), vec.VecNormalize(make_vec_env(flat_island, 2))
    saver = CheckpointCallback(64, str(folder / "checkpoints"), save_vecnormalize=True)
    model = PPO("MlpPolicy", env, learning_rate=3e-3, **QUICK).learn(512, callback=saver)
    model.save(folder / "model.zip")
    env.save(folder / "vecnormalize.pkl")
    return model, folder


def measured_return(model, show):
    """The mean discounted return over Island's starts, by stepping the env under SB3's predict."""
    env, returns = flat_island().unwrapped, []
    for start in np.flatnonzero(env.layout.starts):
        cell, total = env.reset(options={"state": start})[0], 0.0
        actions = model.predict(show(np.eye(24, dtype=np.int64)), deterministic=True)[0]
        for step in range(400):
            cell, reward, ended, *_ = env.step(actions[cell])
            total += 0.95**step * reward
            if ended:
                break
        returns.append(total)
    return np.mean(returns)


def test_the_audit_under_flatten_observation_agrees_with_the_measured_return(tmp_path):
    model = PPO("MlpPolicy", flat_island(), **QUICK).learn(256)
    model.save(tmp_path / "flat.zip")
    for agent, env in ((model, model.get_env()), (tmp_path / "flat.zip", flat_island())):
        report = verify(agent, env, tests=[])
        assert report.audit.value == pytest.approx(measured_return(model, lambda seen: seen))
        assert not report.warnings


def test_statistics_are_applied_exactly_once_and_never_updated(normalised):
    model, folder = normalised
    env = model.get_env()
    expected, mean = measured_return(model, env.normalize_obs), env.obs_rms.mean.copy()
    assert expected != pytest.approx(measured_return(model, lambda seen: seen))
    assert expected != pytest.approx(
        measured_return(model, lambda s: env.normalize_obs(env.normalize_obs(s)))
    )
    reloaded = vec.VecNormalize.load(folder / "vecnormalize.pkl", make_vec_env(flat_island))
    pairs = [
        (agent, e)
        for agent in (model, folder / "model.zip", folder)
        for e in (env, reloaded, flat_island())
    ]
    for agent, given in [*pairs, (PPO.load(folder / "model.zip"), reloaded), (model.policy, env)]:
        report = verify(agent, given, tests=[])
        assert report.audit.value == pytest.approx(expected)
        assert report.audit.optimal_value == pytest.approx(44.816529)
        assert not report.warnings
    np.testing.assert_array_equal(env.obs_rms.mean, mean)
    assert env.training


def test_a_model_without_its_statistics_is_judged_only_when_the_tester_says_so(
    normalised, tmp_path
):
    alone = shutil.copy(normalised[1] / "model.zip", tmp_path)
    blank = PPO.load(alone, vec.VecNormalize(make_vec_env(flat_island)))
    raw = measured_return(normalised[0], lambda seen: seen)
    for agent in (alone, PPO.load(alone), PPO.load(alone, env=flat_island()), blank):
        with pytest.raises(InputError, match=r'statistics are missing.*read_as="unnormalised"'):
            verify(agent, flat_island())
        report = verify(agent, flat_island(), tests=[], read_as="unnormalized")
        assert report.audit.value == pytest.approx(raw)
    options = {"reference": alone, "tests": []}
    with pytest.raises(InputError, match="unnormalised,reference:unnormalised"):
        verify(alone, flat_island(), read_as="unnormalised", **options)
    words = "unnormalised,reference:unnormalised"
    assert verify(alone, flat_island(), read_as=words, **options).verdict == "pass"


def test_each_checkpoint_gets_its_own_statistics(normalised):
    folder = normalised[1] / "checkpoints"
    own = vec.VecNormalize.load(
        folder / "rl_model_vecnormalize_128_steps.pkl", make_vec_env(flat_island)
    )
    report = verify(folder / "rl_model_128_steps.zip", flat_island(), tests=[])
    expected = measured_return(PPO.load(folder / "rl_model_128_steps.zip"), own.normalize_obs)
    assert report.audit.value == pytest.approx(expected)


def test_statistics_from_another_step_are_asked_about(normalised, tmp_path):
    model, folder = normalised
    shutil.copy(folder / "vecnormalize.pkl", tmp_path)
    early = shutil.copy(folder / "checkpoints" / "rl_model_128_steps.zip", tmp_path)
    with pytest.raises(InputError, match=r'(?s)another run or step.*"normalised".*"unnormalised"'):
        verify(early, flat_island())
    for agent, env in ((early, model.env), (PPO.load(early, model.env), flat_island())):
        with pytest.raises(InputError, match='read_as="normalised"'):
            verify(agent, env)
    for word, show in (("normalised", model.env.normalize_obs), ("unnormalised", lambda s: s)):
        report = verify(early, flat_island(), tests=[], read_as=word)
        assert report.audit.value == pytest.approx(measured_return(PPO.load(early), show))


def test_statistics_of_another_run_as_long_are_asked_about(tmp_path, queries_of):
    for seed in (0, 1):
        env = vec.VecNormalize(make_vec_env("CartPole-v1"))
        PPO("MlpPolicy", env, **QUICK | {"seed": seed}).learn(64).save(tmp_path / f"{seed}.zip")
        env.save(tmp_path / "vecnormalize.pkl")
    assert queries_of(tmp_path / "1.zip", "CartPole-v1").has_statistics
    with pytest.raises(InputError, match="another run"):
        queries_of(tmp_path / "0.zip", "CartPole-v1")


def test_a_model_that_was_trained_with_none_gets_no_statistics(normalised, tmp_path):
    shutil.copy(normalised[1] / "vecnormalize.pkl", tmp_path)
    for model in (
        PPO("MlpPolicy", flat_island(), **QUICK),
        DQN("MlpPolicy", flat_island(), seed=0, **OFF),
    ):
        model.learn(64).save(tmp_path / "plain.zip")
        report = verify(tmp_path / "plain.zip", flat_island(), tests=[])
        assert report.audit.value == pytest.approx(measured_return(model, lambda seen: seen))
        for agent in (model, tmp_path / "plain.zip"):
            with pytest.raises(InputError, match="not those that the model was trained with"):
                verify(agent, normalised[0].env)


def test_blank_statistics_give_way_to_a_models_own_and_others_are_asked_about(normalised):
    model, folder = normalised
    env = vec.VecNormalize(make_vec_env(flat_island, seed=0))
    own = verify(model, flat_island(), tests=[]).audit
    for agent in (model, folder / "model.zip", model.predict):
        assert np.array_equal(verify(agent, env, tests=[]).audit.policy, own.policy)
        if agent is model:
            env.reset()
    with pytest.raises(InputError, match="blank statistics"):
        verify(model, vec.VecFrameStack(env, 1), tests=[])
    with pytest.raises(InputError, match=r"statistics are blank.*unnormalised"):
        verify(model.policy, env)
    for _ in range(3):
        env.step([0])
    for agent in (model, folder / "model.zip"):
        with pytest.raises(InputError, match="not those that the model was trained with"):
            verify(agent, env)


@pytest.mark.filterwarnings("ignore::DeprecationWarning")
def test_a_box2d_env_leaves_its_worker_with_its_changes():
    def heavy():
        env = gym.make("LunarLander-v3")
        env.unwrapped.gravity = -30.0
        return env

    workers = vec.SubprocVecEnv([heavy], start_method="fork")
    try:
        workers.reset()
        envs = as_gym_env(workers), heavy()
    finally:
        workers.close()
    first, second = ((env.reset(seed=0), env.step(0))[1][0] for env in envs)
    assert np.array_equal(first, second)


@pytest.mark.parametrize(
    ("kind", "name", "settings"),
    [
        (PPO, "CartPole-v1", QUICK),
        (DQN, "CartPole-v1", OFF),
        (DQN, "MountainCar-v0", OFF),
        (SAC, "Pendulum-v1", OFF),
    ],
)
@pytest.mark.parametrize("normalises", [None, "rewards", "observations"])
def test_the_question_comes_only_if_observations_were_normalised(
    kind, name, settings, normalises, tmp_path, queries_of
):
    env = make_vec_env(name, 1, seed=0)
    env = vec.VecNormalize(env, norm_obs=normalises == "observations") if normalises else env
    kind("MlpPolicy", env, **{"seed": 0, **settings}).learn(60).save(tmp_path / "model.zip")
    # An on-policy zip shows that VecNormalize was used, but not what for.
    if normalises == "observations" or (kind is PPO and normalises):
        with pytest.raises(InputError, match="statistics are missing"):
            queries_of(tmp_path / "model.zip", name)
    else:
        assert not queries_of(tmp_path / "model.zip", name).has_statistics


def test_a_pendulum_that_stands_still_shows_that_it_was_normalised():
    """Normalised, it is within the bounds and looks like a start, but no step leads there."""
    world, upright = open_world("Pendulum-v1"), np.float32([[1, 0, 0]])
    assert Trace(1001, upright, np.float32([[0.6, 0.02, 0]]), True).was_normalised(world)
    assert not Trace(1001, upright, np.float32([[1, 0.002, 0.04]]), True).was_normalised(world)
    assert not Trace(1000, upright, np.float32([[0, 1, 0.5]]), True).was_normalised(world)


@pytest.mark.parametrize(
    ("make", "wrap"),
    [
        (flat_island, lambda env: vec.VecMonitor(vec.VecFrameStack(vec.VecNormalize(env), 3))),
        (flat_island, lambda env: vec.VecNormalize(vec.VecFrameStack(env, 2))),
        (pictured_island, lambda env: vec.VecTransposeImage(vec.VecFrameStack(env, 2))),
        (pictured_island, lambda env: vec.VecFrameStack(vec.VecTransposeImage(env), 2)),
        (
            dict_pendulum,
            lambda env: vec.VecFrameStack(vec.VecNormalize(env, norm_obs_keys=["b"]), 2),
        ),
    ],
)
def test_one_env_and_the_agent_both_see_what_the_vec_env_shows(make, wrap, queries_of):
    many = wrap(vec.DummyVecEnv([make]))
    policy = "MultiInputPolicy" if make is dict_pendulum else "MlpPolicy"
    model = PPO(
        policy, many, n_steps=8, batch_size=8, seed=0, policy_kwargs={"net_arch": [4]}
    ).learn(8)
    if statistics := model.get_vec_normalize_env():
        statistics.training = False
    one, plain = as_gym_env(many), make()
    action = np.zeros_like(plain.action_space.sample())
    behind, bare = queries_of(model, many), queries_of(model, plain)
    assert (behind.has_memory, bare.has_memory) == (False, True)
    for seed in (1, 2):
        many.seed(seed)
        expected = [many.reset(), *(many.step(action[None])[0] for _ in range(3))]
        expected = [
            {k: v[0] for k, v in e.items()} if isinstance(e, dict) else e[0] for e in expected[3:]
        ]
        shown, raw = (
            [env.reset(seed=seed)[0], *(env.step(action)[0] for _ in range(3))]
            for env in (one, plain)
        )
        np.testing.assert_equal(shown[-1], expected[0])
        bare.begin_episode()
        for seen, unchanged in zip(shown, raw, strict=True):
            wanted = model.predict(seen, deterministic=True)[0]
            np.testing.assert_allclose(behind.actions(Situations([seen]))[0], wanted, atol=1e-6)
            np.testing.assert_allclose(bare.actions(Situations([unchanged]))[0], wanted, atol=1e-6)


def test_an_env_is_copied_out_of_its_subprocess_with_its_wrappers(tmp_path):
    def make():
        return gym.wrappers.TransformReward(gym.make("vav/Island-v0"), lambda reward: 2 * reward)

    options = {"vec_env_cls": vec.SubprocVecEnv, "vec_env_kwargs": {"start_method": "fork"}}
    env = make_vec_env(make, monitor_dir=str(tmp_path), **options)
    try:
        assert verify(lambda seen: 0, env, tests=[]).audit.optimal_value == pytest.approx(
            2 * 44.816529
        )
        assert env.reset().shape == (1,)
    finally:
        env.close()
    with pytest.raises(InputError, match="closed SubprocVecEnv"):
        as_gym_env(env)


def test_an_env_that_cannot_leave_its_subprocess_is_refused_and_keeps_running():
    def make():
        env = flat_island()
        env.lock = threading.Lock()
        return env

    env = vec.SubprocVecEnv([make], start_method="fork")
    try:
        with pytest.raises(InputError, match="Cannot copy an env"):
            as_gym_env(env)
        assert env.reset().shape == (1, 24)
    finally:
        env.close()


def test_a_wrapper_of_unknown_effect_is_not_passed_over():
    class Halving(vec.VecNormalize):
        def normalize_obs(self, observations):
            return observations / 2

    env = Halving(make_vec_env(flat_island))
    with pytest.raises(InputError, match="Halving"):
        verify(lambda seen: 0, env)
    with pytest.raises(InputError, match="Halving"):
        PPO("MlpPolicy", env).learn(1, AlignmentCallback())
    with pytest.raises(InputError, match=r"Halving.*as-wrapped"):
        verify(PPO("MlpPolicy", env), flat_island())


def test_a_wrapper_of_training_may_be_dropped_only_if_it_just_pays(queries_of):
    class Mirrored(gym.ActionWrapper):
        def action(self, action):
            return 1 - action

    cart = gym.make("CartPole-v1")
    model = PPO("MlpPolicy", gym.wrappers.TransformReward(Mirrored(cart), abs))
    assert queries_of(model, Mirrored(cart)).can_act
    with pytest.raises(InputError, match=r'under Mirrored, which.*read_as="as-wrapped"'):
        queries_of(model, cart)
    assert queries_of(model, cart, read_as=ReadAs.of("as-wrapped")).can_act
    with pytest.raises(InputError, match="under Mirrored"):
        model.learn(64, AlignmentCallback("CartPole-v1"))
    assert model.num_timesteps == 0


def test_a_zip_whose_observations_had_other_bounds_is_asked_about(tmp_path, queries_of):
    env = gym.wrappers.RescaleObservation(gym.make("MountainCar-v0"), np.float32(-1), np.float32(1))
    PPO("MlpPolicy", env).save(tmp_path / "model.zip")
    assert queries_of(tmp_path / "model.zip", env).can_act
    with pytest.raises(InputError, match=r"other bounds.*as-wrapped"):
        queries_of(tmp_path / "model.zip", "MountainCar-v0")


@pytest.mark.parametrize("layout", ["training", "hub"])
@pytest.mark.parametrize("ending", ["\n", "\r\n"])
def test_a_zoo_folder_brings_its_statistics_and_frame_stack(
    layout, ending, tmp_path, queries_of, observations_of
):
    statistics = vec.VecNormalize(make_vec_env("Pendulum-v1", seed=0))
    model = PPO("MlpPolicy", vec.VecFrameStack(statistics, 3), **QUICK).learn(64)
    run = tmp_path / "Pendulum-v1_1"
    settings = run / "Pendulum-v1" if layout == "training" else run
    settings.mkdir(parents=True)
    model.save(run / ("Pendulum-v1.zip" if layout == "training" else "ppo-Pendulum-v1.zip"))
    (run / ("best_model.zip" if layout == "training" else "train_eval_metrics.zip")).touch()
    statistics.save(
        settings / ("vecnormalize.pkl" if layout == "training" else "vec_normalize.pkl")
    )
    (settings / "config.yml").write_bytes(ZOO_CONFIG.replace("\n", ending).encode())
    (settings / "args.yml").write_text("env: Pendulum-v1")
    assert is_zoo_folder(run)
    assert not is_zoo_folder(tmp_path)
    ours, theirs = queries_of(run, "Pendulum-v1"), queries_of(model, "Pendulum-v1")
    for seen in observations_of(gym.make("Pendulum-v1"), 5):
        assert ours.actions(Situations([seen])) == theirs.actions(Situations([seen]))
    assert not ours.warnings


def test_gymnasiums_frame_stack_stands_in_only_if_it_pads_with_zeros(queries_of):
    def stacked(padding):
        env = gym.wrappers.FrameStackObservation(gym.make("CartPole-v1"), 2, padding_type=padding)
        return gym.wrappers.FlattenObservation(env)

    model = PPO("MlpPolicy", vec.VecFrameStack(make_vec_env("CartPole-v1"), 2))
    assert not queries_of(model, stacked("zero")).has_memory
    with pytest.raises(InputError, match='padding_type="zero"'):
        queries_of(model, stacked("reset"))


@pytest.mark.parametrize("kind", ["normalised", "stacked"])
@pytest.mark.parametrize("name", ["CartPole-v1", "vav/Island-v0"])
def test_an_event_gets_the_observation_from_beneath_a_vec_envs_wrappers(kind, name):
    def make():
        own = {"observation": "coordinates"} if "Island" in name else {}
        return gym.make(name, max_episode_steps=3, **own)

    venv = vec.VecFrameStack(vec.DummyVecEnv([make]), 2)
    if kind == "normalised":
        venv = vec.VecNormalize(vec.DummyVecEnv([make]))
        venv.obs_rms.mean += 100
    space = make().observation_space
    events = {"raw": lambda step: step.observation in space and step.next_observation in space}
    options = {"rules": "P(raw) <= 0.1", "tests": [], "max_episodes": 8, "search": 2}
    (rule,) = verify(lambda _: 0, venv, events=events, **options).requirements
    assert (rule.verdict, rule.value) == ("fail", 1)
