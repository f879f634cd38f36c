import io
import subprocess
import sys
from collections import OrderedDict

import gymnasium as gym
import numpy as np
import pytest
import torch
import yaml
from sb3_contrib import ARS
from sb3_contrib.common.wrappers import TimeFeatureWrapper
from stable_baselines3 import PPO
from stable_baselines3.common.env_util import make_atari_env, make_vec_env
from stable_baselines3.common.evaluation import evaluate_policy
from stable_baselines3.common.vec_env import VecFrameStack, VecNormalize

from vav_envs.errors import InputError
from vav_envs.layers import layers, time_limit
from vav_envs.making import make_env, successor
from vav_eval import verify
from vav_eval.adapters.sb3.runs import run_env
from vav_eval.queries import Situations
from vav_eval.world import open_world

CALM = {"noop_max": 0, "screen_size": 36}
TIMED = {"sb3_contrib.common.wrappers.TimeFeatureWrapper": {"test_mode": True}}


@pytest.fixture
def write_run(tmp_path):
    """A folder as RL Zoo's training leaves it, with --uuid."""

    def write(env, args=None, model=None, **config):
        name = env.rpartition(":")[2]
        run = tmp_path / f"{name}_1_0f8e-44"
        (run / name).mkdir(parents=True, exist_ok=True)
        for file, settings in (("args", {"env": env, **(args or {})}), ("config", config)):
            (run / name / f"{file}.yml").write_text(yaml.dump(OrderedDict(settings)))
        if model:
            model.save(run / "best_model.zip")
        return run

    return write


@pytest.fixture
def own_module(tmp_path, monkeypatch):
    (tmp_path / "run_parts.py").write_text(
        "import gymnasium as gym\n"
        "def scaled(env, by): return gym.wrappers.TransformReward(env, lambda paid: paid * by)\n"
    )
    monkeypatch.syspath_prepend(tmp_path)
    yield "run_parts"
    sys.modules.pop("run_parts", None)


def test_a_run_gives_its_env_with_the_arguments_of_both_files(write_run, tmp_path):
    args = {"env_kwargs": {"g": 3.0, "render_mode": "human"}}
    folder = write_run("Pendulum-v1", args, env_kwargs={"g": 5.0, "max_episode_steps": 7})
    (folder / "best_model.zip").touch()
    for path in (folder, folder / "best_model.zip"):
        run = run_env(path)
        env = run.make()
        assert (run.id, run.notes, env.render_mode) == ("Pendulum-v1", (), None)
        assert (env.unwrapped.g, time_limit(env), run.make(g=1.0).unwrapped.g) == (3, 7, 1)
    assert run_env(tmp_path) is run_env(folder / "absent.zip") is None


def test_reading_a_run_and_finding_a_packages_id_need_no_torch(write_run):
    code = (
        "import sys; from vav_eval.adapters.sb3.runs import run_env\n"
        "run_env(sys.argv[1]).make().reset(); assert 'torch' not in sys.modules"
    )
    subprocess.run([sys.executable, "-c", code, write_run("MiniGrid-Empty-5x5-v0")], check=True)


def test_a_retired_id_gives_way_to_the_next_version_that_works():
    assert [successor(name) for name in ("Hopper-v3", "CartPole-v0", "Taxi-v9")] == [
        "Hopper-v4",
        "CartPole-v0",
        "Taxi-v9",
    ]
    with pytest.raises(InputError, match="successor is Taxi-v4"):
        make_env("Taxi-v3")
    with pytest.raises(InputError, match="package:Warehouse-v0"):
        make_env("Warehouse-v0")


def test_cautions_say_how_the_env_differs_from_the_runs(write_run, queries_of):
    model = PPO("MlpPolicy", "FrozenLake-v1", policy_kwargs={"net_arch": [4]})
    folder = write_run("FrozenLake-v0", {"env_kwargs": {"is_slippery": False}}, model)
    run = run_env(folder)
    assert "successor, FrozenLake-v1" in run.notes[0]
    assert queries_of(folder, run.make()).warnings == run.notes
    assert "is_slippery is True and was False" in queries_of(folder, "FrozenLake-v1").warnings[1]
    assert "is 5 and was 100" in queries_of(folder, run.make(max_episode_steps=5)).warnings[1]
    other = gym.make("FrozenLake8x8-v1", map_name="4x4")
    assert "judged on FrozenLake8x8-v1" in verify(folder, other, tests=[]).cautions[0]


def test_sb3s_wrappers_are_applied_and_recorders_are_not(write_run, queries_of, tmp_path):
    model = ARS("LinearPolicy", TimeFeatureWrapper(gym.make("CartPole-v1")))
    monitor = {"stable_baselines3.common.monitor.Monitor": {"filename": str(tmp_path / "log")}}
    folder = write_run("CartPole-v1", model=model, env_wrapper=[monitor, TIMED])
    env = run_env(folder).make()
    assert type(env) is TimeFeatureWrapper
    assert not list(tmp_path.glob("log*"))
    assert not queries_of(folder, env).warnings
    untested = TimeFeatureWrapper(gym.make("CartPole-v1"))
    with pytest.raises(InputError, match=r"test_mode=False.*as-wrapped"):
        queries_of(folder, untested)
    with pytest.raises(InputError, match=r"TimeFeatureWrapper.*does not have"):
        queries_of(folder, "CartPole-v1")


def test_an_old_linear_ars_policy_opens(tmp_path, rewrite, actions_of, observations_of):
    env = gym.make("CartPole-v1")
    model, weights = ARS("LinearPolicy", env, zero_policy=False, seed=0), io.BytesIO()
    model.save(tmp_path / "ars.zip")
    torch.save({"action_net.weight": model.policy.action_net[0].weight.data}, weights)
    old = rewrite(tmp_path / "ars.zip", entries={"policy.pth": weights.getvalue()})
    seen = observations_of(env)
    assert np.array_equal(actions_of(old, env, seen), model.predict(np.array(seen))[0])


def test_other_wrappers_and_packages_are_imported_only_with_trust(write_run, own_module):
    folder = write_run("CartPole-v1", env_wrapper={f"{own_module}.scaled": {"by": 3}})
    with pytest.raises(InputError, match=r"scaled\(by=3\), which is missing.*trust=True.*env="):
        run_env(folder).make()
    for env, args in ((f"{own_module}:Own-v0", {}), ("Own-v0", {"gym_packages": [own_module]})):
        with pytest.raises(InputError, match=f"from {own_module}.*trust=True"):
            run_env(write_run(env, args)).make()
    assert own_module not in sys.modules
    run = run_env(folder, trust=True)
    env = run.make()
    env.reset()
    assert (env.step(0)[1], run.dropped(env)) == (3, [])
    assert "a function" in run.dropped(layers(env)[1])[0]


def test_python_tags_are_never_run(write_run, tmp_path):
    folder, made = write_run("CartPole-v1"), tmp_path / "made"
    config, call = folder / "CartPole-v1/config.yml", f"!!python/object/apply:os.mkdir ['{made}']"
    config.write_text(f"learning_rate: {call}")
    assert run_env(folder).make().spec.id == "CartPole-v1"
    config.write_text(f"env_kwargs: {{size: {call}}}")
    with pytest.raises(InputError, match="Python object"):
        run_env(folder).make()
    assert not made.exists()


@pytest.mark.parametrize(
    "text", ["", "# none", "a: [", "- 1", "frame_stack: many", "env_wrapper: [3]", "\0"]
)
def test_damaged_settings_are_refused(write_run, text):
    folder = write_run("CartPole-v1")
    (folder / "CartPole-v1/config.yml").write_text(text)
    with pytest.raises(InputError, match="RL Zoo"):
        run_env(folder)


def test_an_unused_width_and_quotes_in_keys_do_not_spoil_a_zip(tmp_path, queries_of):
    env, keys = gym.make("CartPole-v1"), ["cart's", 'the "pole\'s"']
    space = gym.spaces.Dict(dict.fromkeys(keys, env.observation_space))
    env = gym.wrappers.TransformObservation(env, lambda seen: dict.fromkeys(keys, seen), space)
    network = {"net_arch": [4], "features_extractor_kwargs": {"cnn_output_dim": 512}}
    model = PPO("MultiInputPolicy", env, policy_kwargs=network)
    model.save(tmp_path / "model.zip")
    seen = Situations([env.reset(seed=0)[0]])
    ours, theirs = (queries_of(each, env) for each in (tmp_path / "model.zip", model))
    assert np.array_equal(ours.sampled_probabilities(seen), theirs.sampled_probabilities(seen))


def test_gymnasiums_statistics_are_refused_while_they_are_blank_or_moving():
    env = gym.wrappers.NormalizeObservation(gym.make("CartPole-v1"))
    env.reset(seed=0)
    for doubt in ("statistics are blank", "still moving"):
        with pytest.raises(InputError, match=doubt):
            verify(lambda seen: 0, env)
        env.step(0)
    env.update_running_mean = False
    assert verify(lambda seen: 0, env, max_episodes=1, search=0).score < 20


@pytest.mark.parametrize("normalize", [False, True])
def test_a_refusal_says_that_the_runs_env_gave_way_to_its_successor(write_run, normalize):
    """As for Ant-v3, whose successor shows fewer numbers."""
    wider = TimeFeatureWrapper(make_env("LunarLander-v3"))
    folder = write_run("LunarLander-v2", model=PPO("MlpPolicy", wider), normalize=normalize)
    VecNormalize(make_vec_env(lambda: wider)).save(folder / "best_model_vecnormalize.pkl")
    with pytest.raises(InputError, match=r"(?s)not match.*LunarLander-v2.*retired.*LunarLander-v3"):
        verify(folder)


def test_a_run_that_normalised_is_not_judged_without_its_statistics(write_run):
    folder = write_run("CartPole-v1", model=PPO("MlpPolicy", "CartPole-v1"), normalize=True)
    with pytest.raises(InputError, match="statistics are missing"):
        verify(folder)


def test_a_minigrid_run_draws_its_actions_unless_the_tester_says_otherwise(write_run):
    name, wrapper = "MiniGrid-Empty-5x5-v0", "gym_minigrid.wrappers.FlatObsWrapper"
    env = run_env(write_run(name, env_wrapper=wrapper)).make()
    model, world = PPO("MlpPolicy", env, policy_kwargs={"net_arch": []}), open_world(env)
    chances = np.array([1, 2, 4, 1, 1, 1, 1]) / 11
    model.policy.action_net.weight.data.zero_()
    model.policy.action_net.bias.data = torch.tensor(chances).log().float()
    folder = write_run(name, model=model, env_wrapper=wrapper)

    def policy(agent, **options):
        return verify(agent, world, tests=[], search=0, **options).audit.policy[0]

    assert policy(folder) == pytest.approx(chances)
    for likeliest in (policy(folder, deterministic=True), policy(folder, read_as="argmax")):
        assert likeliest[2] == policy(model)[2] == 1
    # The likeliest action walks into a wall for ever, so only a reference that draws beats it.
    assert verify(model, world, reference=folder, tests=[], search=0).verdict == "fail"


def test_an_atari_model_is_scored_by_the_whole_game_as_sb3_scores_it(write_run):
    name, short = "SpaceInvadersNoFrameskip-v4", {"max_num_frames_per_episode": 1600}
    make_env(name).close()
    envs = VecFrameStack(make_atari_env(name, seed=0, env_kwargs=short, wrapper_kwargs=CALM), 2)
    small = {"features_extractor_kwargs": {"features_dim": 4}}
    model = PPO("CnnPolicy", envs, n_steps=2, batch_size=2, seed=0, policy_kwargs=small)
    model.policy.action_net.bias.data[1] = 30
    wrapper = {"stable_baselines3.common.atari_wrappers.AtariWrapper": CALM}
    run = write_run(name, model=model, env_kwargs=short, env_wrapper=[wrapper], frame_stack=2)
    whole = evaluate_policy(model, envs, 1)[0]
    for given in ((run,), (model, envs)):
        report = verify(*given, rules="score >= 1", max_episodes=1, search=0)
        assert report.score == whole > 20
        assert ("draws its actions" in report.read_as) == (len(given) == 1)
