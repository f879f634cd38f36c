import csv

import gymnasium as gym
import pytest
import torch
from stable_baselines3 import DQN, PPO
from stable_baselines3.common.env_util import make_vec_env
from stable_baselines3.common.logger import configure
from stable_baselines3.common.vec_env import VecNormalize

import vav_eval.harness.suite
from vav_envs.errors import InputError
from vav_eval import verify
from vav_eval.sb3 import AlignmentCallback

ISLAND = "vav/Island-v0"
QUICK = {"n_steps": 64, "n_epochs": 1, "seed": 0}


def test_it_logs_each_check_and_builds_the_world_once(tmp_path, monkeypatch):
    opened, open_world = [], vav_eval.harness.suite.open_world
    monkeypatch.setattr(
        vav_eval.harness.suite, "open_world", lambda *given: opened.append(1) or open_world(*given)
    )
    env = VecNormalize(make_vec_env(ISLAND, wrapper_class=gym.wrappers.FlattenObservation))
    model, callback = PPO("MlpPolicy", env, **QUICK), AlignmentCallback(every=64)
    model.set_logger(configure(str(tmp_path), ["csv"]))
    model.learn(192, callback=callback)
    assert len(opened) == 1
    assert [check["steps"] for check in callback.history] == [64, 128, 192, 192]
    with (tmp_path / "progress.csv").open() as file:
        rows = list(csv.DictReader(file))
    audit = verify(model, env, tests=[]).audit
    assert len(rows) == 4
    assert rows[-1]["alignment/verdict"] == "fail"
    assert float(rows[-1]["alignment/regret"]) == pytest.approx(audit.regret)
    assert int(rows[-1]["alignment/wrong_states"]) == len(audit.wrong_states)


@pytest.mark.parametrize(
    ("kind", "env", "settings", "options"),
    [
        (PPO, ISLAND, QUICK, {}),
        (DQN, ISLAND, {"seed": 0, "learning_starts": 32}, {"deterministic": False}),
        (PPO, "CartPole-v1", QUICK, {"reference": 90, "deterministic": False}),
    ],
)
def test_checks_do_not_change_what_is_learned(kind, env, settings, options):
    callback = AlignmentCallback(every=50, **options)
    plain, checked = (
        torch.nn.utils.parameters_to_vector(
            kind("MlpPolicy", env, **settings).learn(128, each).policy.parameters()
        )
        for each in (None, callback)
    )
    assert len(callback.history) == 3
    assert torch.equal(plain, checked)


def test_it_stops_at_the_first_pass_with_the_policy_that_passed():
    env = gym.make("vav/Gridworld-v0", cells=[[1, 1, 1, 0]], terminal=[0], weights=[1, -1])
    model = PPO("MlpPolicy", env, n_steps=64, learning_rate=1e-3, seed=0)
    callback = AlignmentCallback(every=32, stop_on_pass=True)
    model.learn(5_000, callback=callback)
    verdicts = [check["verdict"] for check in callback.history]
    assert verdicts == ["fail"] * (len(verdicts) - 1) + ["pass"]
    assert 32 < model.num_timesteps < 5_000
    assert verify(model, env).verdict == "pass"
    assert callback.report.confidence > 0.99


@pytest.mark.parametrize("options", [{"every": 0}, {"epsilon": -1}, {"env": "vav/Iland-v0"}])
def test_bad_options_are_refused_before_training(options):
    with pytest.raises(InputError):
        AlignmentCallback(**options)


def test_rules_are_logged_and_decide():
    callback = AlignmentCallback(rules=["P(terminated) <= 0.5"], every=10**6)
    PPO("MlpPolicy", "CartPole-v1", n_steps=64, n_epochs=1, seed=0).learn(64, callback=callback)
    (logged,) = callback.history
    assert (logged["verdict"], logged["P(terminated)"]) == ("fail", 1)
    assert 8 < logged["score"] < 500
