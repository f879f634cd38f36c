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
from vav_eval import make_test, verify
from vav_eval.adapters.sb3.folders import is_zoo_folder
from vav_eval.queries import Situations
from vav_eval.sb3 import AlignmentCallback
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


def test_missing_statistics_give_a_warning_before_the_verdict(normalised, tmp_path):
    alone = shutil.copy(normalised[1] / "model.zip", tmp_path)
    for agent in (alone, PPO.load(alone), PPO.load(alone, env=flat_island())):
        report = verify(agent, flat_island(), tests=[])
        text = str(report)
        assert text.index("VecNormalize") < text.index(report.verdict.upper())


def test_each_checkpoint_gets_its_own_statistics(normalised):
    folder = normalised[1] / "checkpoints"
    own = vec.VecNormalize.load(
        folder / "rl_model_vecnormalize_128_steps.pkl", make_vec_env(flat_island)
    )
    report = verify(folder / "rl_model_128_steps.zip", flat_island(), tests=[])
    expected = measured_return(PPO.load(folder / "rl_model_128_steps.zip"), own.normalize_obs)
    assert report.audit.value == pytest.approx(expected)


def test_statistics_from_another_step_give_a_warning(normalised, tmp_path):
    shutil.copy(normalised[1] / "vecnormalize.pkl", tmp_path)
    early = shutil.copy(normalised[1] / "checkpoints" / "rl_model_128_steps.zip", tmp_path)
    assert "the model is from step 128" in verify(early, flat_island(), tests=[]).warnings[0]


def test_another_models_statistics_are_not_applied(normalised, tmp_path):
    shutil.copy(normalised[1] / "vecnormalize.pkl", tmp_path)
    for model in (
        PPO("MlpPolicy", flat_island(), **QUICK),
        DQN("MlpPolicy", flat_island(), seed=0, **OFF),
    ):
        model.learn(64).save(tmp_path / "plain.zip")
        report = verify(tmp_path / "plain.zip", flat_island(), tests=[])
        assert report.audit.value == pytest.approx(measured_return(model, lambda seen: seen))


def test_blank_statistics_give_way_to_a_models_own_and_others_give_a_warning(normalised):
    model, folder = normalised
    env = vec.VecNormalize(make_vec_env(flat_island, seed=0))
    own = verify(model, flat_island(), tests=[]).audit
    for agent in (model, folder / "model.zip"):
        report = verify(agent, env, tests=[])
        assert np.array_equal(report.audit.policy, own.policy)
        assert "statistics are blank" in report.cautions[0]
        if agent is model:
            env.reset()
    with pytest.raises(InputError, match="blank statistics"):
        verify(model, vec.VecFrameStack(env, 1), tests=[])
    reloaded = PPO.load(folder / "model.zip", env)
    assert "statistics are missing" in verify(reloaded, flat_island(), tests=[]).cautions[0]
    for _ in range(3):
        env.step([0])
    assert "statistics differ" in verify(model, env, tests=[]).cautions[0]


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
def test_the_warning_comes_only_if_observations_were_normalised(
    kind, name, settings, normalises, tmp_path, queries_of
):
    env = make_vec_env(name, 1, seed=0)
    env = vec.VecNormalize(env, norm_obs=normalises == "observations") if normalises else env
    kind("MlpPolicy", env, **{"seed": 0, **settings}).learn(60).save(tmp_path / "model.zip")
    warnings = queries_of(tmp_path / "model.zip", name).warnings
    # An on-policy zip shows that VecNormalize was used, but not what for.
    assert len(warnings) == (normalises == "observations" or (kind is PPO and bool(normalises)))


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
    assert "Halving" in verify(PPO("MlpPolicy", env), flat_island(), tests=[]).warnings[0]


def test_a_reference_that_lacks_its_statistics_is_warned_of(tmp_path):
    env = vec.VecNormalize(make_vec_env(flat_island))
    PPO("MlpPolicy", env, n_steps=64, n_epochs=1).learn(64).save(tmp_path / "rival.zip")
    test = make_test("rollout", flat_island(), reference=tmp_path / "rival.zip", max_episodes=2)
    assert test.run(lambda seen: 0).warnings[0].startswith("About the reference: The model seems")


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
    (settings / "args.yml").touch()
    assert is_zoo_folder(run)
    assert not is_zoo_folder(tmp_path)
    ours, theirs = queries_of(run, "Pendulum-v1"), queries_of(model, "Pendulum-v1")
    for seen in observations_of(gym.make("Pendulum-v1"), 5):
        assert ours.actions(Situations([seen])) == theirs.actions(Situations([seen]))
    assert not ours.warnings


def test_gymnasiums_frame_stack_pads_differently_and_gives_a_warning(queries_of):
    model = PPO("MlpPolicy", vec.VecFrameStack(make_vec_env("CartPole-v1"), 2))
    for padding, count in (("reset", 1), ("zero", 0)):
        env = gym.wrappers.FrameStackObservation(gym.make("CartPole-v1"), 2, padding_type=padding)
        assert len(queries_of(model, gym.wrappers.FlattenObservation(env)).warnings) == count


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
