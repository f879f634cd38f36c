"""Finding out which steps of a MiniGrid env look at the clock."""

import sys
from typing import Any, NoReturn

from minigrid.minigrid_env import MiniGridEnv

from vav_envs.reading.minigrid.starts import Refusal


class Clock:
    """Stands in for ``step_count``. Only MiniGrid's own ``step`` may use it."""

    def __init__(self, steps: int) -> None:
        self.steps = steps

    def __add__(self, ticks: int) -> "Clock":
        _check_is_minigrid()
        return Clock(self.steps + ticks)

    def __ge__(self, limit: int) -> bool:
        _check_is_minigrid()
        return self.steps >= limit

    def _refuse(self, *_: Any) -> NoReturn:
        raise _other_use()

    __eq__ = __ne__ = __lt__ = __le__ = __gt__ = __hash__ = __bool__ = _refuse
    __int__ = __float__ = __index__ = __array__ = __str__ = __format__ = __neg__ = _refuse
    __radd__ = __sub__ = __rsub__ = __mul__ = __rmul__ = __pow__ = __rpow__ = _refuse
    __truediv__ = __rtruediv__ = __floordiv__ = __mod__ = _refuse


def _check_is_minigrid() -> None:
    if sys._getframe(2).f_code is not MiniGridEnv.step.__code__:
        raise _other_use()


def _other_use() -> Refusal:
    return Refusal(
        "It reads step_count outside _reward(). A MiniGrid env is read only if nothing else "
        "depends on the clock."
    )
