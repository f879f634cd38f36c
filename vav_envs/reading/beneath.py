"""What a base env itself last showed and paid, whatever its wrappers made of that."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

from vav_envs.control.episode import copied
from vav_envs.control.taps import tapped
from vav_envs.layers import Env
from vav_envs.reading.table import Reward, as_reward, is_close


class Beneath:
    """Under a wrapper, ``step`` may give four values or six, and ``reset`` one."""

    observation: Any = None
    _paid: Any = None
    _handed_on: Any = None

    @contextmanager
    def listening(self, base: Env) -> Iterator["Beneath"]:
        with tapped(base, "step", self._step), tapped(base, "reset", self._reset):
            yield self

    def is_altered(self, reward: Reward) -> bool:
        """The wrappers paid this, and the base env something else."""
        if self._paid is None:
            return False
        try:
            own = as_reward(self._paid)
        except (TypeError, ValueError):  # Only a wrapper makes a number of it.
            return True
        return not is_close(
            own, reward if type(own) is type(reward) else as_reward(self._handed_on)
        )

    def _step(self, real: Callable[..., Any], *arguments: Any, **options: Any) -> Any:
        result = real(*arguments, **options)
        # A wrapper may change a vector reward in place.
        self.observation, self._paid, self._handed_on = result[0], copied(result[1]), result[1]
        return result

    def _reset(self, real: Callable[..., Any], *arguments: Any, **options: Any) -> Any:
        result = real(*arguments, **options)
        self.observation, self._paid = result[0] if type(result) is tuple else result, None
        return result
