"""Training a Stable-Baselines3 agent in one call."""

from __future__ import annotations

import copy
import zipfile
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from numbers import Integral
from typing import TYPE_CHECKING, Any

import gymnasium as gym
import numpy as np

from vav_agents.recipes import offered_layout, offered_plan, recipe_for
from vav_envs.arrays import Ints
from vav_envs.control.generators import global_randomness
from vav_envs.errors import InputError, require_extra, unknown
from vav_envs.family import family_of
from vav_envs.files import PathLike, replacing
from vav_envs.layers import broken_env, layers, usable_gamma
from vav_envs.making import make_env
from vav_envs.retraining import FromFailures
from vav_envs.weights import Weights
from vav_envs.wrappers import RewardWeights

if TYPE_CHECKING:
    from stable_baselines3.common.base_class import BaseAlgorithm

ALGORITHMS = ("ppo", "a2c", "dqn", "sac", "td3", "ddpg")

_GRID_EPISODE = 20


def train(
    env: gym.Env[Any, Any] | str,
    algorithm: str = "ppo",
    *,
    weights: Weights | None = None,
    steps: int | None = None,
    seed: int = 0,
    progress: Callable[[int, int], None] | None = None,
    policy: tuple[dict[str, Any], dict[str, Any]] | None = None,
) -> BaseAlgorithm:
    """Train an SB3 model on copies of ``env``, with settings that suit it.

    ``weights`` trains it on another reward than the env's. ``progress`` is called with the steps
    done and the steps in all. In a fixed grid, training episodes start in any cell, since an
    audit asks about all of them. ``policy`` is the ``policy_kwargs`` and the ``state_dict`` of one
    to go on from.
    """
    name = str(algorithm).lower()
    if name not in ALGORITHMS:
        raise unknown("algorithm", algorithm, ALGORITHMS)
    if steps is not None and not (isinstance(steps, Integral) and steps > 0):
        raise InputError(f"steps must be a whole number above 0, but got {steps!r}.")
    if not (isinstance(seed, Integral) and 0 <= seed < 2**31):
        raise InputError(f"seed must be a whole number from 0 to {2**31 - 1}, but got {seed!r}.")
    env = env if isinstance(env, gym.Env) else make_env(env)
    if weights is not None:
        env = RewardWeights(env, weights)
    _check_actions(env, name)
    with global_randomness(0):
        _check_copy(env)
    require_extra("sb3", "Training", "stable_baselines3")
    import stable_baselines3
    from stable_baselines3.common.vec_env import DummyVecEnv

    recipe = recipe_for(env, name)
    total = int(steps or recipe.steps)
    settings = {"gamma": usable_gamma(env), **recipe.settings}
    settings |= {"policy_kwargs": policy[0]} if policy else {}
    kind = _policy_for(env.observation_space)
    is_small = kind != "CnnPolicy"

    def report(variables: dict[str, Any], _: dict[str, Any]) -> bool:
        if progress:
            progress(min(variables["self"].num_timesteps, total), total)
        return True

    def copies(source: gym.Env[Any, Any]) -> DummyVecEnv:
        return DummyVecEnv([lambda: copy.deepcopy(source)] * recipe.n_envs)

    lessons, scale = _for_training(env)
    with own_global_state(one_thread=is_small):
        model = getattr(stable_baselines3, name.upper())(
            kind,
            copies(lessons),
            seed=int(seed),
            device="cpu" if is_small else "auto",
            **settings,
        )
        if policy:
            _go_on_from(model, policy[1], scale)
        model.set_logger(stable_baselines3.common.logger.Logger(None, []))
        model.learn(total, callback=report)
    if lessons is not env:
        model.set_env(copies(env))
        if name == "dqn":
            _rescale_values(model, scale)
    return model


def save_model(model: BaseAlgorithm, path: PathLike, comment: bytes = b"") -> None:
    """Write the whole zip or nothing. The file ends in the ``comment``."""
    with replacing(path) as scratch:
        model.save(scratch)
        with zipfile.ZipFile(scratch, "a") as archive:
            archive.comment = comment


class _StartAnywhere(gym.Wrapper[Any, Any, Any, Any]):
    """Starts a grid's episodes in any of some states."""

    def __init__(self, env: gym.Env[Any, Any], states: Ints) -> None:
        super().__init__(env)
        self._states = states

    def reset(
        self, *, seed: int | None = None, options: dict[str, Any] | None = None
    ) -> tuple[Any, dict[str, Any]]:
        if seed is not None:
            self.env.reset(seed=seed)
        return self.env.reset(options={"state": self.np_random.choice(self._states)})


def _for_training(env: gym.Env[Any, Any]) -> tuple[gym.Env[Any, Any], float]:
    """The env to learn in, and the number that its rewards are divided by."""
    base: Any = env.unwrapped
    if layout := offered_layout(env):
        shape, model = layout.cells.shape, layout.model(np.zeros(len(layout.feature_names)), 0.0)
    elif plan := offered_plan(env):
        shape, model = plan.shape, base.tabular_model()
    else:
        return env, 1.0
    scale = float(np.abs(env.get_wrapper_attr("weights")).max()) or 1.0
    scaled = gym.wrappers.TransformReward(env, lambda reward: float(reward) / scale)
    episode = max(_GRID_EPISODE, 2 * sum(shape))
    has_starts = family_of(env) or any(isinstance(each, FromFailures) for each in layers(env))
    lessons = scaled if has_starts else _StartAnywhere(scaled, model.states)
    return gym.wrappers.TimeLimit(lessons, episode), scale


def _go_on_from(model: Any, weights: dict[str, Any], scale: float) -> None:
    try:
        model.policy.load_state_dict(weights)
    except RuntimeError as error:
        cause = " ".join(str(error).split())[:200]
        raise InputError(
            f"The agent's network does not fit this env and algorithm ({cause}). Load it with "
            "Stable-Baselines3, and train it on training_env()."
        ) from None
    if type(model).__name__ == "DQN":
        _rescale_values(model, 1 / scale)


def _rescale_values(dqn: Any, scale: float) -> None:
    """Put a DQN's Q-values back into the units of the env's reward."""
    for network in (dqn.q_net, dqn.q_net_target):
        for parameter in network.q_net[-1].parameters():
            parameter.data *= scale
    dqn.replay_buffer.rewards *= scale


def _check_actions(env: gym.Env[Any, Any], algorithm: str) -> None:
    needed = {"dqn": gym.spaces.Discrete} | dict.fromkeys(("sac", "td3", "ddpg"), gym.spaces.Box)
    if not isinstance(env.action_space, needed.get(algorithm, gym.Space)):
        raise InputError(
            f"{algorithm.upper()} needs {needed[algorithm].__name__} actions, but this env has "
            f"{env.action_space}. Use ppo, which takes either."
        )


def _check_copy(env: gym.Env[Any, Any]) -> None:
    """Try one step of a copy, as training will take them."""
    try:
        trial = copy.deepcopy(env)
    except Exception as error:
        raise InputError(
            f"Training needs copies of the env, and it cannot be copied ({error}). "
            "Train it with Stable-Baselines3 itself."
        ) from None
    try:
        trial.reset(seed=0)
        _, reward, _, _, _ = trial.step(trial.action_space.sample())
    except Exception as error:  # The user's code may raise anything.
        raise broken_env(env, error) from error
    if np.asarray(reward).size > 1:
        raise InputError("The env pays a vector reward. Give weights, one for each of its parts.")


def _policy_for(space: gym.Space[Any]) -> str:
    from stable_baselines3.common.preprocessing import is_image_space

    if isinstance(space, gym.spaces.Tuple):
        raise InputError(
            "Stable-Baselines3 does not take Tuple observations. "
            "Wrap the env in gymnasium.wrappers.FlattenObservation."
        )
    if isinstance(space, gym.spaces.Dict):
        return "MultiInputPolicy"
    return "CnnPolicy" if is_image_space(space) else "MlpPolicy"


@contextmanager
def own_global_state(one_thread: bool) -> Iterator[None]:
    """SB3 seeds the global generators and draws from them, so put them back afterwards."""
    import torch

    with ExitStack() as stack, global_randomness(0), torch.random.fork_rng():
        # Small networks train faster on one thread, and the result does not depend on the cores.
        if one_thread:
            stack.callback(torch.set_num_threads, torch.get_num_threads())
            torch.set_num_threads(1)
        yield
