"""A plain MLP is asked without SB3's overhead, and gives the very actions of ``predict``."""

from copy import deepcopy

import gymnasium as gym
import numpy as np
import pytest
import torch
from sb3_contrib import ARS
from stable_baselines3 import DQN, PPO, SAC, TD3

from vav_eval import verify
from vav_eval.adapters.sb3.shortcut import shortcut_for

SMALL = {"buffer_size": 1, "policy_kwargs": {"net_arch": [16]}}
SQUASHED = {"use_sde": True, "policy_kwargs": {"squash_output": True}}


@pytest.mark.parametrize(
    ("algorithm", "env", "options"),
    [
        (PPO, "Acrobot-v1", {}),
        (PPO, "Pendulum-v1", {}),
        (PPO, "Pendulum-v1", SQUASHED),
        (DQN, "Acrobot-v1", SMALL),
        (SAC, "Pendulum-v1", SMALL),
        (SAC, "Pendulum-v1", SMALL | {"use_sde": True}),
        (TD3, "Pendulum-v1", SMALL),
        (ARS, "Acrobot-v1", {"zero_policy": False}),
        (ARS, "Pendulum-v1", {"zero_policy": False}),
    ],
)
def test_the_actions_are_those_of_predict_alone_and_in_a_batch(algorithm, env, options):
    model = algorithm("MlpPolicy", env, seed=0, **deepcopy(options))
    shortcut = shortcut_for(model.policy)
    batches = np.random.default_rng(0).normal(0, 3, (50, 1, *model.observation_space.shape))
    answered = [(batch, a) for batch in batches if (a := shortcut.actions(batch)) is not None]
    assert len(answered) > 40
    for batch, actions in answered:
        space, own = model.action_space, model.predict(batch, deterministic=True)[0]
        bounds = getattr(space, "low", 0), getattr(space, "high", np.inf)
        assert np.clip(actions, *bounds) == pytest.approx(own, abs=1e-5)
    assert np.array_equal(shortcut.actions(batches[:, 0]), [actions[0] for _, actions in answered])


@pytest.mark.parametrize(("algorithm", "options"), [(PPO, {}), (DQN, SMALL)])
def test_a_dict_of_plain_parts_takes_the_shortcut_too(algorithm, options):
    env = gym.make("vav/Island-v0", observation="planes")
    model = algorithm("MultiInputPolicy", env, seed=0, **deepcopy(options))
    shortcut, space = shortcut_for(model.policy), env.observation_space
    space.seed(0)
    batches = [{key: part[None] for key, part in space.sample().items()} for _ in range(30)]
    answered = [(batch, a) for batch in batches if (a := shortcut.actions(batch)) is not None]
    assert len(answered) > 20
    for batch, actions in answered:
        assert np.array_equal(actions, model.predict(batch, deterministic=True)[0])


@pytest.mark.parametrize("scale", [0, 1e-7, 1e-5])
@pytest.mark.parametrize(("algorithm", "options"), [(PPO, {}), (DQN, SMALL)])
def test_near_ties_fall_as_they_do_in_sb3(algorithm, options, scale):
    model = algorithm("MlpPolicy", "Acrobot-v1", seed=0, **deepcopy(options))
    for weights in (model.policy.action_net if algorithm is PPO else model.q_net).parameters():
        weights.data *= scale
    shortcut = shortcut_for(model.policy)
    for batch in np.random.default_rng(0).normal(0, 3, (30, 1, 6)):
        assert shortcut.actions(batch) == model.predict(batch, deterministic=True)[0]


@pytest.mark.parametrize("scale", [1, 1e-6])
@pytest.mark.parametrize(("algorithm", "options"), [(PPO, {"n_steps": 64}), (DQN, SMALL)])
def test_a_cnn_gives_the_actions_of_predict(algorithm, options, scale):
    env = gym.make("Acrobot-v1")
    env.observation_space = gym.spaces.Box(0, 255, (4, 84, 84), np.uint8)
    model = algorithm("CnnPolicy", env, seed=0, **deepcopy(options))
    head = model.policy.action_net if algorithm is PPO else model.q_net.q_net[-1]
    images = np.kron(
        np.random.default_rng(0).integers(2, size=(20, 4, 2, 2)), np.full((42, 42), 255)
    )
    images, head.weight.data = images.astype(np.uint8), head.weight.data * scale
    head.bias.data *= 0
    own = [model.predict(image, deterministic=True)[0] for image in images]
    assert np.array_equal(shortcut_for(model.policy).actions(images), own)


def test_nans_are_left_to_sb3(monkeypatch):
    # Importing zuko turns this off.
    monkeypatch.setattr(torch.distributions.Distribution, "_validate_args", True)
    model = PPO("MlpPolicy", "CartPole-v1", seed=0)
    model.policy.action_net.bias.data[0] = torch.nan
    assert verify(model, "CartPole-v1").error


@pytest.mark.parametrize("change", ["hook", "method", "activation"])
def test_a_policy_that_was_changed_takes_no_shortcut(change):
    kwargs = {"activation_fn": torch.nn.GELU} if change == "activation" else {}
    policy = PPO("MlpPolicy", "CartPole-v1", policy_kwargs=kwargs, seed=0).policy
    if change == "hook":
        policy.action_net.register_forward_hook(lambda module, given, logits: -logits)
    if change == "method":
        policy.mlp_extractor.forward_actor = lambda features: torch.zeros(1, 64)
    assert shortcut_for(policy) is None
