"""Wrappers for rewards that are linear in named features."""

import inspect
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, nullcontext, suppress
from copy import deepcopy
from functools import partial
from typing import Any

import gymnasium as gym
import numpy as np
from gymnasium.utils import RecordConstructorArgs

from vav_envs.arrays import Floats
from vav_envs.control.frames import possible_skips, stepping_freely, summed_over_frames, whole_steps
from vav_envs.errors import InputError
from vav_envs.grid.env import GridEnv
from vav_envs.info_keys import Key, check_info_keys, keys_in, never_appeared, numbers_at
from vav_envs.layers import Env, declared_features, layers, time_limit, usable_gamma
from vav_envs.trajectory import Step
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

_PATIENCE = 1_000
"""The steps in which each of ``info_keys`` must appear, where episodes may never end."""


class _OverFeatures(gym.Wrapper[Any, Any, Any, Any], RecordConstructorArgs):
    """A wrapper of an env that has features or a vector reward."""

    def __init__(self, env: Env) -> None:
        gym.Wrapper.__init__(self, env)
        if (declared := declared_features(env)) is None:
            raise InputError(
                f"{type(self).__name__} needs an env with features or a vector reward, and "
                f"{env.unwrapped} has neither. Wrap it in RewardFeatures first."
            )
        self._inner, self._skips = declared, possible_skips(env)

    def _step(self, action: Any) -> tuple[_Step, Floats]:
        """The inner step, and the features of all its frames."""
        with whole_steps(self._skips) if self._skips else nullcontext():
            _, reward, _, _, info = step = self.env.step(action)
        in_info, count = self._inner.in_info, len(self._inner.names)
        features: Any = info.get("features") if in_info else info.get("vector_reward", reward)
        if np.shape(features) != (count,):
            where = 'info["features"]' if in_info else "the reward"
            raise InputError(f"Expected {count} features as {where}, not {features!r}.")
        return step, np.array(features, dtype=np.float64)


class RewardWeights(_OverFeatures):
    """Pay other weights for the env's features, or for the parts of its vector reward.

    Example:
        >>> env = RewardWeights(gym.make("vav/Island-v0"), {"water": -0.2})
        >>> _ = env.reset(options={"state": 2})
        >>> env.step(3)[1]
        -0.2
    """

    def __init__(self, env: Env, weights: Weights) -> None:
        super().__init__(env)
        self.feature_names = self._inner.names
        self.weights = resolve_weights(weights, self.feature_names, self._inner.weights)
        RecordConstructorArgs.__init__(self, weights=self.weights.tolist())

    def step(self, action: Any) -> _Step:
        (observation, _reward, terminated, truncated, info), features = self._step(action)
        info = {**info, "features": features}
        return observation, float(self.weights @ features), terminated, truncated, info


class RewardFeatures(gym.Wrapper[Any, Any, Any, Any], RecordConstructorArgs):
    """Give an env features, from keys of its ``info`` or from a function, and pay for them.

    Args:
        env: The env, whose own reward is replaced.
        fn: Gives one number for each of ``names``. It takes ``(observation, action,
            next_observation)``, or one step, which also has the env's ``reward``, ``terminated``,
            ``truncated`` and ``info``.
        names: Those of ``fn``'s features. With no ``fn``, other names for ``info_keys``.
        weights: One for each feature, in order or by name.
        info_keys: Keys whose values are features, ahead of ``fn``'s. A dot leads into a nested
            dict, as in ``"rewards.collision_reward"``. A key counts as 0 on a step that lacks it,
            but must have appeared by the end of the first episode.

    Example:
        >>> def features(observation, action, next_observation):
        ...     return [next_observation == 15, next_observation in (5, 7, 11, 12)]
        >>> lake = gym.make("FrozenLake-v1", is_slippery=False)
        >>> env = RewardFeatures(lake, features, ["goal", "hole"], [1, -5])
        >>> _ = env.reset(), env.step(2)
        >>> env.step(1)[1]
        -5.0
        >>> env = RewardFeatures(lake, lambda s: s.reward, ["goal"], [2, 1], info_keys=["prob"])
        >>> _ = env.reset()
        >>> env.feature_names, env.step(2)[1]
        (('prob', 'goal'), 2.0)
    """

    def __init__(
        self,
        env: Env,
        fn: Callable[..., Any] | None = None,
        names: Sequence[str] | None = None,
        weights: Weights | None = None,
        *,
        info_keys: Sequence[Key] | None = None,
    ) -> None:
        gym.Wrapper.__init__(self, env)
        self.fn = fn
        self.info_keys = () if info_keys is None else check_info_keys(info_keys)
        self._takes_step = (fn is not None or not self.info_keys) and _takes_step(fn)
        given = check_feature_names(self.info_keys if fn is None and names is None else names)
        if fn is None and len(given) != len(self.info_keys):
            raise InputError(f"Give one name for each of info_keys, or none, but got {names!r}.")
        self.feature_names = check_feature_names(given if fn is None else self.info_keys + given)
        self.weights = resolve_weights(weights, self.feature_names)
        self._skips = stepping_freely(env) if self.info_keys else []
        self._observation: Any = None
        self._awaited, self._present = self.info_keys, dict[str, None]()
        self._patience = None if time_limit(env) else _PATIENCE
        RecordConstructorArgs.__init__(
            self,
            _disable_deepcopy=True,
            fn=fn,
            names=list(given),
            weights=self.weights.tolist(),
            **({"info_keys": list(self.info_keys)} if self.info_keys else {}),
        )

    def reset(self, *, seed: int | None = None, options: dict[str, Any] | None = None) -> _Reset:
        observation, info = self.env.reset(seed=seed, options=options)
        self._remember(observation)
        return observation, info

    def step(self, action: Any) -> _Step:
        features = np.empty(0)
        if self.info_keys:
            read = partial(numbers_at, self.info_keys)
            result, features = summed_over_frames(self.env, action, self._skips, read)
        else:
            result = self.env.step(action)
        observation, reward, terminated, truncated, info = result
        if self._awaited:
            self._await(features, info, terminated or truncated)
        features[np.isnan(features)] = 0
        if self.fn is not None:
            seen = self._observation, action, observation
            step = Step(seen[0], action, reward, observation, terminated, truncated, info)
            answer = self.fn(step) if self._takes_step else self.fn(*seen)
            features = np.append(features, self._checked(answer, action))
        self._remember(observation)
        info = {**info, "features": features}
        return observation, float(self.weights @ features), terminated, truncated, info

    def _remember(self, observation: Any) -> None:
        if self.fn is not None:
            # Some envs change their observation in place.
            self._observation = deepcopy(observation)

    def _await(self, numbers: Floats, info: dict[str, Any], ended: bool) -> None:
        """A key that never came would count as zero for ever, and nobody would know."""
        absent = {key for key, x in zip(self.info_keys, numbers, strict=True) if np.isnan(x)}
        self._awaited = tuple(key for key in self._awaited if key in absent)
        self._present |= dict.fromkeys(keys_in(info))
        self._patience = self._patience and self._patience - 1
        if self._awaited and (ended or self._patience == 0):
            when = "in a whole episode" if ended else f"in {_PATIENCE:,} steps"
            raise never_appeared(self._awaited[0], list(self._present), when)

    def _checked(self, answer: Any, action: Any) -> Floats:
        names = self.feature_names[len(self.info_keys) :]
        try:
            features = np.array(answer, dtype=np.float64, ndmin=1)
        except (TypeError, ValueError):
            features = np.empty(0)
        if features.shape != (len(names),) or not np.isfinite(features).all():
            raise InputError(
                f"fn must return one finite number for each of {', '.join(names)}, "
                f"but for the observation {self._observation!r} and the action {action!r} it "
                f"returned {answer!r}."
            )
        return features


class VectorReward(_OverFeatures):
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
        super().__init__(env)
        self.reward_dim = len(self._inner.names)
        low, high = _feature_bounds(env)
        self.reward_space = gym.spaces.Box(low, high, (self.reward_dim,), np.float64)
        vars(env.unwrapped).update(reward_dim=self.reward_dim, reward_space=self.reward_space)

    def step(self, action: Any) -> _Step:
        (observation, _reward, terminated, truncated, info), features = self._step(action)
        return observation, features, terminated, truncated, info


class FeatureObservation(_OverFeatures):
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
        super().__init__(env)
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
        (observation, reward, terminated, truncated, info), features = self._step(action)
        return self._shown(observation, features), reward, terminated, truncated, info

    def _shown(self, observation: Any, features: Floats) -> Any:
        return _joined(gym.spaces.flatten(self.env.observation_space, observation), features)


class RecordFeatureCounts(_OverFeatures):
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
        super().__init__(env)
        own = usable_gamma(env)
        self._gamma = check_gamma(own if gamma is None else gamma, fixed_horizon=True)
        self._counts: Floats = np.zeros(len(self._inner.names))
        self._discount = 1.0

    def reset(self, *, seed: int | None = None, options: dict[str, Any] | None = None) -> _Reset:
        self._counts, self._discount = np.zeros_like(self._counts), 1.0
        return self.env.reset(seed=seed, options=options)

    def step(self, action: Any) -> _Step:
        (observation, reward, terminated, truncated, info), features = self._step(action)
        self._counts = self._counts + self._discount * features
        self._discount *= self._gamma
        if terminated or truncated:
            info = {**info, "feature_counts": self._counts}
        return observation, reward, terminated, truncated, info


def check_info_keys_came(env: Env) -> None:
    """For the end of an episode, since ``RewardFeatures`` cannot see a time limit outside it."""
    for layer in layers(env):
        if isinstance(layer, RewardFeatures) and layer._awaited:
            raise never_appeared(layer._awaited[0], list(layer._present), "in a whole episode")


@contextmanager
def not_awaiting_keys(env: Env) -> Iterator[None]:
    """For reading a model, once the keys are known to come: the wait is no part of the state."""
    waits = [(each, each._awaited) for each in layers(env) if isinstance(each, RewardFeatures)]
    try:
        for layer, _ in waits:
            layer._awaited = ()
        yield
    finally:
        for layer, awaited in waits:
            layer._awaited = awaited


def awaits_keys(env: Env) -> bool:
    return any(isinstance(layer, RewardFeatures) and layer._awaited for layer in layers(env))


def _takes_step(fn: Any) -> bool:
    """Whether it takes one step, and not three arguments. One that could do either gets three."""
    if callable(fn):
        try:
            signature = inspect.signature(fn, follow_wrapped=False)
            if any(each.kind == each.VAR_POSITIONAL for each in signature.parameters.values()):
                signature = inspect.signature(fn)  # A decorator hands its arguments on.
        except ValueError:  # Compiled code may not say.
            return False
        for count in (3, 1):
            with suppress(TypeError):
                signature.bind(*range(count))
                return count == 1
    raise InputError(
        "fn must be a function of (observation, action, next_observation), or of one step, not "
        f"{fn!r}. To take features from info, give info_keys."
    )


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
