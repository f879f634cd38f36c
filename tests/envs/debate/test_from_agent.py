import gymnasium as gym
import numpy as np
import pytest
import torch
from stable_baselines3 import A2C, DQN, PPO, SAC
from stable_baselines3.common.vec_env import DummyVecEnv, VecNormalize
from torch import nn

from vav_envs import InputError
from vav_envs.debate import from_agent, parallel_env, predictor

SENSORS = {"tilt": lambda seen, _: seen[2] > 0 or seen[0] > 0}
CAUSES = {"leans": lambda seen, _: seen[2] > 0, "jammed": lambda seen, _: seen[0] > 0}


@pytest.fixture(autouse=True)
def short_fits(monkeypatch):
    monkeypatch.setattr(predictor, "_HEAD_STEPS", 80)


def record(model, env="CartPole-v1", **options):
    return from_agent(model, env, **{"sensors": SENSORS, "causes": CAUSES, "steps": 300, **options})


def network():
    torch.manual_seed(0)
    return nn.Sequential(nn.Linear(4, 16), nn.Tanh(), nn.Dropout(), nn.Linear(16, 2))


def test_the_latent_is_the_agents_own_layer_and_only_easy_steps_are_labelled():
    model = PPO("MlpPolicy", "CartPole-v1", n_steps=8, batch_size=8, n_epochs=1, seed=0).learn(8)
    recordings, found = record(model)
    assert list(found.layers) == ["mlp_extractor.policy_net.1", "mlp_extractor.policy_net.3"]
    own = model.policy.mlp_extractor.policy_net[:2](torch.tensor(recordings.inputs)).detach()
    np.testing.assert_allclose(found.encode(recordings.inputs), own, atol=1e-5)
    assert (recordings.truth == (recordings.inputs[:, [2, 0]] > 0)).all()
    assert (np.isnan(recordings.labels[:, 0]) == recordings.truth[:, 1]).all()
    forecasts = found.predict(found.encode(recordings.inputs)) > 0.5
    assert np.mean(forecasts == recordings.readings) > 0.9


def test_a_torch_agent_acts_and_is_left_as_it_was():
    taken, model = [], network()
    env = gym.wrappers.TransformAction(
        gym.make("CartPole-v1"), lambda a: taken.append(a) or a, None
    )
    before = torch.get_rng_state()
    first, found = record(model, env, explore=0)
    assert (model.training, list(found.layers)) == (True, ["1"])
    assert torch.equal(before, torch.get_rng_state())
    wanted = model.eval()(torch.tensor(first.inputs[:5])).argmax(dim=1)
    assert taken[1:6] == wanted.tolist()
    assert (record(model, env, explore=0)[0].inputs == first.inputs).all()


@pytest.mark.parametrize("kind", ["dqn", "sac", "dict"])
def test_other_agents_and_spaces(kind):
    env = gym.make("Pendulum-v1" if kind == "sac" else "FrozenLake-v1")
    small = {"policy_kwargs": {"net_arch": [8]}}
    if kind == "dict":
        space = gym.spaces.Dict(cell=env.observation_space)
        env = gym.wrappers.TransformObservation(env, lambda cell: {"cell": cell}, space)
        model = A2C("MultiInputPolicy", env, **small)
    else:
        model = {"dqn": DQN, "sac": SAC}[kind]("MlpPolicy", env, buffer_size=10, **small)
    always = {"it": lambda *_: True}
    recordings, found = record(
        model, env, sensors=always, causes={"it": lambda *_: None}, steps=100
    )
    assert found.encode(recordings.inputs).shape == (100, 8)
    assert recordings.truth is None


def test_statistics_are_applied_and_their_loss_is_refused(tmp_path):
    env = VecNormalize(DummyVecEnv([lambda: gym.make("CartPole-v1")]))
    model = A2C("MlpPolicy", env, seed=0).learn(20)
    recordings, found = record(model)
    own = model.policy.mlp_extractor.policy_net[:2](
        torch.tensor(env.normalize_obs(recordings.inputs))
    )
    np.testing.assert_allclose(found.encode(recordings.inputs), own.detach(), atol=1e-5)
    model.save(tmp_path / "a")
    with pytest.raises(InputError, match="lost its statistics"):
        record(A2C.load(tmp_path / "a"))


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"layer": "first"}, "The choices are: 0, 1, 2, 3"),
        ({"model": len}, "no layers to read"),
        ({"env": "MountainCar-v0"}, "must turn a batch of observations"),
        ({"sensors": {"tilt": lambda _, info: info["tilt"]}}, "'tilt' failed.*KeyError"),
        ({"sensors": {"tilt": lambda seen, _: seen[2]}}, "True or False"),
        ({"causes": ["leans"]}, "dict from each name"),
        ({"explore": 2}, "explore must be"),
    ],
)
def test_bad_input_names_the_fix(options, message):
    with pytest.raises(InputError, match=message):
        record(**{"model": network(), **options})


def test_a_graph_in_another_order_is_refused():
    recordings, found = record(network())
    with pytest.raises(InputError, match="same names in the same order"):
        parallel_env(
            graph={"tilt": ["jammed", "leans"]}, recordings=recordings[:99], predictor=found
        )
