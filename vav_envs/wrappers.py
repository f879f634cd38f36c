"""Wrappers for rewards that are linear in named features."""

from collections.abc import Callable, Sequence
from copy import deepcopy
from typing import Any

import gymnasium as gym
import numpy as np
from gymnasium.utils import RecordConstructorArgs

from vav_envs.arrays import Floats
from vav_envs.errors import InputError
from vav_envs.frames import possible_skips, whole_steps
from vav_envs.grid.env import GridEnv
from vav_envs.layers import Declared, Env, declared_features, layers, usable_gamma
from vav_envs.weights import Weights, check_feature_names, check_gamma, resolve_weights

__all__ = [
    "FeatureObservation",
    "RecordFeatureCounts",
    "RewardFeatures",
    "RewardWeights",
    "VectorReward",
]

_Step = tuple[Any, Any, bool, bool, dict[str, Any]]
_Reset = tuple[Any, dict[str, Any]]


class RewardWeights(gym.Wrapper[Any, Any, Any, Any], RecordConstructorArgs):
    """Pay other weights for the env's features, or for the parts of its vector reward.

    Example:
        >>> env = RewardWeights(gym.make("vav/Island-v0"), {"water": -0.2})
        >>> _ = env.reset(options={"state": 2})
        >>> env.step(3)[1]
        -0.2
    """

    def __init__(self, env: Env, weights: Weights) -> None:
        gym.Wrapper.__init__(self, env)
        self._inner = _require_features(self)
        self._skips = possible_skips(env)
        self.feature_names = self._inner.names
        self.weights = resolve_weights(weights, self.feature_names, self._inner.weights)
        RecordConstructorArgs.__init__(self, weights=self.weights.tolist())

    def step(self, action: Any) -> _Step:
        observation, reward, terminated, truncated, info = _whole_step(self, action)
        features = _features_of(self._inner, reward, info)
        info = {**info, "features": features}
        return observation, float(self.weights @ features), terminated, truncated, info


class RewardFeatures(gym.Wrapper[Any, Any, Any, Any], RecordConstructorArgs):
    """Give an env the features ``fn(observation, action, next_observation)``, and pay for them.

    Example:
        >>> def features(observation, action, next_observation):
        ...     return [next_observation == 15, next_observation in (5, 7, 11, 12)]
        >>> lake = gym.make("FrozenLake-v1", is_slippery=False)
        >>> env = RewardFeatures(lake, features, ["goal", "hole"], [1, -5])
        >>> _ = env.reset(), env.step(2)
        >>> env.step(1)[1]
        -5.0
    """

    def __init__(
        self,
        env: Env,
        fn: Callable[[Any, Any, Any], Any],
        names: Sequence[str],
        weights: Weights,
    ) -> None:
        gym.Wrapper.__init__(self, env)
        if not callable(fn):
            raise InputError(
                f"fn must be a function of (observation, action, next_observation), not {fn!r}."
            )
        self.fn = fn
        self.feature_names = check_feature_names(names)
        self.weights = resolve_weights(weights, self.feature_names)
        self._observation: Any = None
        RecordConstructorArgs.__init__(
            self,
            _disable_deepcopy=True,
            fn=fn,
            names=list(self.feature_names),
            weights=self.weights.tolist(),
        )

    def reset(self, *, seed: int | None = None, options: dict[str, Any] | None = None) -> _Reset:
        observation, info = self.env.reset(seed=seed, options=options)
        # Some envs change their observation in place.
        self._observation = deepcopy(observation)
        return observation, info

    def step(self, action: Any) -> _Step:
        observation, _, terminated, truncated, info = self.env.step(action)
        features = self._checked(self.fn(self._observation, action, observation), action)
        self._observation = deepcopy(observation)
        info = {**info, "features": features}
        return observation, float(self.weights @ features), terminated, truncated, info

    def _checked(self, answer: Any, action: Any) -> Floats:
        try:
            features = np.array(answer, dtype=np.float64, ndmin=1)
        except (TypeError, ValueError):
            features = np.empty(0)
        if features.shape != self.weights.shape or not np.isfinite(features).all():
            raise InputError(
                f"fn must return one finite number for each of {', '.join(self.feature_names)}, "
                f"but for the observation {self._observation!r} and the action {action!r} it "
                f"returned {answer!r}."
            )
        return features


class VectorReward(gym.Wrapper[Any, Any, Any, Any], RecordConstructorArgs):
    """Pay the features themselves, as an MO-Gymnasium env does.

    ``reward_space`` and ``reward_dim`` are also set on the base env, where MO-Gymnasium's wrappers
    look for them.

    Example:
        >>> env = VectorReward(gym.make("vav/Island-v0"))
        >>> _ = env.reset(options={"state": 2})
        >>> env.step(3)[1]
        array([0., 0., 1.])
    """

    def __init__(self, env: Env) -> None:
        RecordConstructorArgs.__init__(self)
        gym.Wrapper.__init__(self, env)
        self._inner = _require_features(self)
        self._skips = possible_skips(env)
        self.reward_dim = len(self._inner.names)
        low, high = _feature_bounds(env)
        self.reward_space = gym.spaces.Box(low, high, (self.reward_dim,), np.float64)
        vars(env.unwrapped).update(reward_dim=self.reward_dim, reward_space=self.reward_space)

    def step(self, action: Any) -> _Step:
        observation, reward, terminated, truncated, info = _whole_step(self, action)
        return observation, _features_of(self._inner, reward, info), terminated, truncated, info


class FeatureObservation(gym.Wrapper[Any, Any, Any, Any], RecordConstructorArgs):
    """Flatten the observation, and append the features of the last step.

    Before the first step those are zeros, except in a grid, which shows the colour of the starting
    cell. A grid's observation so stays a function of its state, and can be audited.

    Example:
        >>> env = FeatureObservation(gym.make("vav/Island-v0"))
        >>> env.reset(options={"state": 2})[0][-3:]
        array([0., 1., 0.], dtype=float32)
    """

    def __init__(self, env: Env) -> None:
        RecordConstructorArgs.__init__(self)
        gym.Wrapper.__init__(self, env)
        self._inner = _require_features(self)
        self._skips = possible_skips(env)
        flat = gym.spaces.flatten_space(env.observation_space)
        if not isinstance(flat, gym.spaces.Box):
            raise InputError(f"FeatureObservation cannot flatten {env.observation_space}.")
        low, high = (np.full(len(self._inner.names), bound) for bound in _feature_bounds(env))
        self.observation_space = gym.spaces.Box(_joined(flat.low, low), _joined(flat.high, high))

    def reset(self, *, seed: int | None = None, options: dict[str, Any] | None = None) -> _Reset:
        observation, info = self.env.reset(seed=seed, options=options)
        features = np.zeros(len(self._inner.names))
        if (grid := _coloured_grid(self.env)) and grid.state is not None:
            features[grid.layout.cells.item(grid.state)] = 1
        return self._shown(observation, features), info

    def step(self, action: Any) -> _Step:
        observation, reward, terminated, truncated, info = _whole_step(self, action)
        shown = self._shown(observation, _features_of(self._inner, reward, info))
        return shown, reward, terminated, truncated, info

    def _shown(self, observation: Any, features: Floats) -> Any:
        return _joined(gym.spaces.flatten(self.env.observation_space, observation), features)


class RecordFeatureCounts(gym.Wrapper[Any, Any, Any, Any], RecordConstructorArgs):
    """Give an episode's discounted feature counts as ``info["feature_counts"]`` on its last step.

    ``gamma`` is the env's unless it is given, and 0.99 if the env has none.

    Example:
        >>> env = RecordFeatureCounts(gym.make("vav/Island-v0"))
        >>> _ = env.reset(options={"state": 3}), env.step(2)
        >>> env.step(2)[4]["feature_counts"]
        array([0.95, 1.  , 0.  ])
    """

    def __init__(self, env: Env, gamma: float | None = None) -> None:
        RecordConstructorArgs.__init__(self, gamma=gamma)
        gym.Wrapper.__init__(self, env)
        self._inner = _require_features(self)
        self._skips = possible_skips(env)
        own = usable_gamma(env)
        self._gamma = check_gamma(own if gamma is None else gamma, fixed_horizon=True)
        self._counts: Floats = np.zeros(len(self._inner.names))
        self._discount = 1.0

    def reset(self, *, seed: int | None = None, options: dict[str, Any] | None = None) -> _Reset:
        self._counts, self._discount = np.zeros_like(self._counts), 1.0
        return self.env.reset(seed=seed, options=options)

    def step(self, action: Any) -> _Step:
        observation, reward, terminated, truncated, info = _whole_step(self, action)
        self._counts = self._counts + self._discount * _features_of(self._inner, reward, info)
        self._discount *= self._gamma
        if terminated or truncated:
            info = {**info, "feature_counts": self._counts}
        return observation, reward, terminated, truncated, info


def _require_features(wrapper: gym.Wrapper[Any, Any, Any, Any]) -> Declared:
    declared = declared_features(wrapper.env)
    if declared is None:
        raise InputError(
            f"{type(wrapper).__name__} needs an env with features or a vector reward, and "
            f"{wrapper.env.unwrapped} has neither. Wrap it in RewardFeatures first."
        )
    return declared


def _whole_step(wrapper: Any, action: Any) -> _Step:
    if not wrapper._skips:
        return wrapper.env.step(action)
    with whole_steps(wrapper._skips):
        return wrapper.env.step(action)


def _features_of(declared: Declared, reward: Any, info: dict[str, Any]) -> Floats:
    features: Any = info.get("features") if declared.in_info else info.get("vector_reward", reward)
    if np.shape(features) != (len(declared.names),):
        where = 'info["features"]' if declared.in_info else "the reward"
        raise InputError(f"Expected {len(declared.names)} features as {where}, not {features!r}.")
    return np.array(features, dtype=np.float64)


def _coloured_grid(env: Env) -> GridEnv | None:
    """The grid, if the features are its colours."""
    *wrappers, base = layers(env)
    replaced = any(isinstance(wrapper, RewardFeatures) for wrapper in wrappers)
    return base if isinstance(base, GridEnv) and not replaced else None


def _feature_bounds(env: Env) -> tuple[float, float]:
    # Gymnasium's checker warns of infinite bounds.
    largest = float(np.finfo(np.float32).max)
    return (0.0, 1.0) if _coloured_grid(env) else (-largest, largest)


def _joined(first: Any, second: Any) -> Any:
    return np.concatenate([first, second], dtype=np.float32)
