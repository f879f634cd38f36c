"""Numbers in ``info`` that add up to the reward, as MuJoCo's ``reward_*`` do, as its features."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from numbers import Real
from operator import itemgetter, mul
from typing import Any, cast

import numpy as np

from vav_envs.arrays import Floats
from vav_envs.layers import Env, active_wrappers, keeps_task
from vav_envs.reading.payment import PRECISION, REMAINDER, Payment
from vav_envs.reading.reading import Reading
from vav_envs.reading.table import as_reward

_DEPTH, _MOST_KEYS = 3, 200


@dataclass(frozen=True, eq=False)
class Parts(Payment):
    """Each weight is 1, or -1 for a cost. What a step pays besides is the remainder."""

    is_fixed: bool = False
    """Every ``info`` is known to hold them all."""

    def features(self, reward: Any, info: Mapping[str, Any]) -> Floats:
        return np.array(self.row(reward, info), np.float64)

    def explains(self, reward: Any, features: Floats) -> bool:
        return self.has_remainder or self.is_fixed or super().explains(reward, features)

    def row(self, reward: Any, info: Mapping[str, Any]) -> Sequence[float]:
        """``features``, without the cost of an array."""
        if self.is_fixed:
            return self._get(info)
        own = [_number(info, key) for key in self._keys]
        if not self.has_remainder:
            return own
        rest = cast(float, as_reward(reward)) - sum(map(mul, own, self._signs))
        return [*own, 0.0 if abs(rest) <= PRECISION * sum(map(abs, own)) else rest]

    @cached_property
    def _keys(self) -> tuple[str, ...]:
        return self.names[: len(self.names) - self.has_remainder]

    @cached_property
    def _signs(self) -> list[float]:
        return np.asarray(self.weights).tolist()

    @cached_property
    def _get(self) -> Callable[[Any], Sequence[float]]:
        return itemgetter(*self._keys)


def sampled_parts(env: Env, steps: Sequence[dict[str, float]], rewards: Floats) -> Parts | None:
    """A few steps cannot show that nothing else is ever paid, so there is a remainder, except in
    Gymnasium's own MuJoCo envs."""
    if (signs := _adding_up(steps, rewards)) is None:
        return None
    base = env.unwrapped
    is_mujoco = type(base).__module__.startswith("gymnasium.envs.mujoco.")
    is_fixed = is_mujoco and "step" not in vars(base) and all(map(keeps_task, active_wrappers(env)))
    signs |= {} if is_fixed else {REMAINDER: 1.0}
    return Parts(tuple(signs), np.array([*signs.values()]), "parts", not is_fixed, False, is_fixed)


def with_parts(reading: Reading) -> Reading:
    """A finite env's, with its parts in place of its levels of reward. The same if it has none."""
    model, payment = reading.model, reading.payment
    if model is None or model.details is None or payment.source not in ("levels", "reward"):
        return reading
    real = model.reachable_outcomes
    details = [model.details[index] for index in real]
    steps = [numbers_in(each.info) for each in details if each is not None]
    rewards = (model.feature_vectors @ np.asarray(payment.weights))[model.feature_ids[real]]
    if len(steps) < len(real) or (signs := _adding_up(steps, rewards)) is None:
        return reading
    features = np.zeros((len(model.feature_ids), len(signs)))
    features[real] = _columns(steps, signs)
    vectors, ids = np.unique(features + 0.0, axis=0, return_inverse=True)
    parts = Parts(tuple(signs), np.array([*signs.values()]), "parts", altered=payment.altered)
    model = replace(
        model,
        feature_vectors=vectors,
        feature_ids=ids.ravel(),
        feature_names=parts.names,
        weights=parts.weights,
        notes=tuple(note for note in model.notes if "RewardFeatures" not in note),
    )
    return replace(reading, payment=parts, model=model)


def numbers_in(info: Any) -> dict[str, float]:
    """By key. A dot leads into a nested dict."""
    return dict(_leaves(info, "", _DEPTH))


def _leaves(info: Any, prefix: str, depth: int) -> Iterator[tuple[str, float]]:
    for key, value in info.items() if isinstance(info, Mapping) and depth else ():
        if not isinstance(key, str) or key in ("episode", REMAINDER):  # A recorder's summary.
            continue
        if _is_number(value):
            yield prefix + key, float(value)
        yield from _leaves(value, f"{prefix}{key}.", depth - 1)


def _is_number(value: Any) -> bool:
    is_array = isinstance(value, np.ndarray) and not value.ndim and value.dtype.kind in "iuf"
    return is_array or (isinstance(value, Real) and not isinstance(value, bool))


def _number(info: Any, key: str) -> float:
    """0 on a step that lacks it."""
    value = info.get(key)
    if isinstance(value, float):
        return float(value)
    if value is None:
        return numbers_in(info).get(key, 0.0) if "." in key else 0.0
    return float(value) if _is_number(value) else 0.0


def _columns(steps: Sequence[dict[str, float]], keys: Any) -> Floats:
    return np.array([[step.get(key, 0.0) for key in keys] for step in steps])


def _adding_up(steps: Sequence[dict[str, float]], rewards: Floats) -> dict[str, float] | None:
    """Two or more keys, each with its sign. Those that are named as rewards go first, since a
    velocity may equal the reward for it."""
    keys = list(dict.fromkeys(key for step in steps for key in step))[:_MOST_KEYS]
    columns = dict(zip(keys, _columns(steps, keys).T, strict=True))
    keys = [key for key in keys if np.isfinite(columns[key]).all() and not _is_total(key)]
    if len(keys) < 2 or not (np.isfinite(rewards).all() and rewards.any()):
        return None

    def fits(signs: dict[str, float]) -> bool:
        terms = np.array([sign * columns[key] for key, sign in signs.items()])
        rest = abs(terms.sum(axis=0) - rewards)
        return len(signs) > 1 and (rest <= PRECISION * abs(terms).sum(axis=0)).all()

    named = [key for key in keys if "rew" in key.lower()]
    nests = dict.fromkeys(key.rpartition(".")[0] for key in keys if "." in key)
    groups = [named, *([key for key in keys if key.rpartition(".")[0] == nest] for nest in nests)]
    # Only a name can show that a number which has always been 0 is a part.
    tried = [dict.fromkeys(group, 1.0) for group in groups]
    moving = [key for key in dict.fromkeys([*named, *keys]) if columns[key].any()]
    moving = [key for key in moving if not np.allclose(columns[key], rewards, PRECISION, 0)]
    tried += [dict.fromkeys(moving, 1.0), _fitted({key: columns[key] for key in moving}, rewards)]
    return next(filter(fits, tried), None)


def _is_total(key: str) -> bool:
    name = key.rpartition(".")[2].lower()
    return name == "reward" or any(word in name for word in ("total", "cumul", "episod"))


def _fitted(columns: dict[str, Floats], rewards: Floats) -> dict[str, float]:
    """The signs of least squares, on each column that those before it do not explain."""
    kept: dict[str, Floats] = {}
    for key, column in columns.items():
        units = np.array([each / np.linalg.norm(each) for each in (*kept.values(), column)])
        if np.linalg.matrix_rank(units, 10 * PRECISION) == len(units):
            kept[key] = column
    if not kept:
        return {}
    fit = np.linalg.lstsq(np.array([*kept.values()]).T, rewards)[0].round().clip(-1, 1)
    return {key: sign for key, sign in zip(kept, fit.tolist(), strict=True) if sign}
