"""An env that starts a share of its episodes where an agent has failed."""

import pickle
from collections.abc import Callable, Sequence
from contextlib import suppress
from numbers import Real
from typing import Any, TypeVar

import gymnasium as gym
import numpy as np

from vav_envs.control.cloning import clone
from vav_envs.control.generators import global_randomness, reseed
from vav_envs.control.sending import with_envs_pickled
from vav_envs.control.starts import Start, begin
from vav_envs.errors import InputError, NoModelError
from vav_envs.layers import Env

T = TypeVar("T")
Making = Callable[[np.random.Generator], Env]
"""Makes a new env, by chance."""

AS_FOUND = 0.25
"""The share of the failures' episodes that start from one itself, and not from one like it."""
_HELD_OUT = 4
_MOST_REDRAWN, _JITTER = 0.5, 0.02


class FromFailures(gym.Wrapper[Any, Any, Any, Any]):
    """A ``mix`` of its episodes start from a failure or near one, and the others as usual.

    A failure is a start of ``env``, or makes a world of its own. ``usual`` makes the world of an
    ordinary episode, where that is not ``env``. The ``info`` of a reset has ``"from_failure"``.
    Luck in the steps is always fresh.
    """

    def __init__(
        self,
        env: Env,
        failures: Sequence[Start | Making],
        mix: float = 0.5,
        usual: Making | None = None,
    ) -> None:
        super().__init__(env)
        if isinstance(mix, bool) or not (isinstance(mix, Real) and 0 <= mix <= 1):
            raise InputError(f"mix must be a share, from 0 to 1, but got {mix!r}.")
        self.observation_space, self.action_space = env.observation_space, env.action_space
        self.mix: float = mix
        self._home: Env = env
        self._failures: list[Start | Making] = list(failures)
        self._usual: Making | None = usual
        self._draws: dict[Start, tuple[float, ...] | None] = {}
        self._rng: np.random.Generator = np.random.default_rng()

    def reset(self, *, seed: int | None = None, options: dict[str, Any] | None = None) -> Any:
        if seed is not None:
            self._rng = np.random.default_rng([seed, 1])
        rng = self._rng
        fresh, is_failure = int(rng.integers(2**31)), bool(rng.random() < self.mix)
        chosen = self._failures[rng.integers(len(self._failures))] if is_failure else self._usual
        self._enter(chosen(rng) if callable(chosen) else self._home)
        if isinstance(chosen, Start):
            with global_randomness(0):  # The trainer's own draws go on as they were.
                observation, info, _ = begin(self.env, self._near(chosen, fresh))
            reseed(self.env, fresh)
        else:  # With no seed, it would go on from a failure's, and repeat itself.
            observation, info = self.env.reset(seed=fresh, options=options)
        return observation, {**info, "from_failure": is_failure}

    def close(self) -> None:
        self._enter(self._home)
        super().close()

    def __deepcopy__(self, _: Any) -> "FromFailures":
        return FromFailures(clone(self._home), self._failures, self.mix, self._usual)

    def __reduce__(self) -> Any:
        """An ordinary pickle of a Box2D or MuJoCo env forgets what was set on it."""
        if not (content := with_envs_pickled((self._home, self._failures, self.mix, self._usual))):
            raise pickle.PicklingError("The env, or what makes its worlds, cannot be pickled.")
        return _unpickled, (content,)

    def _enter(self, env: Env) -> None:
        if self.env is not self._home:
            self.env.close()
        self.env = env

    def _near(self, start: Start, fresh: int) -> Start:
        if start not in self._draws:
            self._draws[start] = draws_of(self.env, start)
        draws = self._draws[start]
        if not draws or self._rng.random() < AS_FOUND:
            return start
        return Start(fresh, nearby(draws, self._rng))


def draws_of(env: Env, start: Start) -> tuple[float, ...] | None:
    """Those of its reset, which this may carry out. None if they cannot be held."""
    with suppress(NoModelError):
        return start.draws or begin(env, Start(start.seed, ()))[2].draws
    return None


def nearby(draws: Sequence[float], rng: np.random.Generator) -> tuple[float, ...]:
    """All are moved a little, and some are drawn anew."""
    count = len(draws)
    moved = 1 - abs(1 - abs(np.array(draws) + rng.normal(0, _JITTER, count)))
    is_new = rng.random(count) < rng.uniform(0, _MOST_REDRAWN)
    return tuple(np.where(is_new, rng.random(count), moved).clip(1e-9, 1 - 1e-9).tolist())


def split(failures: Sequence[T]) -> tuple[list[T], list[T]]:
    """Those to train on, and those that are held out: the second, and each fourth after it."""
    kept = [each for index, each in enumerate(failures) if index % _HELD_OUT != 1]
    return kept, list(failures[1::_HELD_OUT])


def _unpickled(content: bytes) -> FromFailures:
    return FromFailures(*pickle.loads(content))
