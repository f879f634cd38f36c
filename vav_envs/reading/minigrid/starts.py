"""Every start of a MiniGrid env with its exact chance, from every way that its draws can fall."""

import math
from collections.abc import Iterator, Sequence
from functools import partial
from itertools import product
from typing import Any, NoReturn

import numpy as np
from minigrid.minigrid_env import MiniGridEnv
from minigrid.wrappers import ReseedWrapper

from vav_envs import layers
from vav_envs.control.stand_ins import StandInGenerator
from vav_envs.family import ACROSS
from vav_envs.layers import Env
from vav_envs.reading.minigrid.state import HELD_APART
from vav_envs.reading.symbols import Unread

MAX_RESETS = 20_000
_NEGLIGIBLE = 1e-12


class Refusal(BaseException):
    """Why there is no model. It passes through the ``except Exception`` of an env's own code."""


class Draws:
    """A source that makes each choice as a script says."""

    def __init__(self, script: list[int]) -> None:
        self._script = script
        self.made: list[int] = []
        self.ways = 1
        """The chance of the choices so far is one in this many."""

    def choose(self, count: int, chances: Sequence[float] | None = None) -> int:
        if chances is not None:
            self.refuse("draws with unequal chances")
        if count < 1:
            raise ValueError("there is nothing to draw from")
        self.ways *= count
        if self.ways > MAX_RESETS:
            raise too_many_starts()
        # The last choice comes first: it tends to make the largest room, and so the refusal.
        self.made.append((self._script[len(self.made) :] or [count - 1])[0])
        return self.made[-1]

    def next_script(self) -> list[int]:
        """Empty after the last."""
        script = list(np.trim_zeros(self.made, "b"))
        return script and [*script[:-1], script[-1] - 1]

    def uniform(self) -> NoReturn:
        self.refuse("draws a real number")

    def refuse(self, reason: str) -> NoReturn:
        raise Refusal(
            f"Its reset {reason}. A MiniGrid env is read only if it draws whole numbers, choices "
            "and shuffles, in which every outcome is as likely."
        )


class NoDraws:
    """Stands in for ``np_random`` during a step."""

    def __getattr__(self, name: str) -> Any:
        raise Refusal("Its steps are random, and a MiniGrid env is read only if they are not.")


def every_reset(env: Env) -> Iterator[tuple[Any, float]]:
    """Reset a borrowed env in every way. Yields what ``reset`` returned, and its chance."""
    script: list[int] = []
    for _ in range(MAX_RESETS):
        draws = Draws(script)
        yield reset_by(env, draws), 1 / draws.ways
        if not (script := draws.next_script()):
            return
    raise too_many_starts()


def reset_by(env: Env, draws: Draws) -> Any:
    base: Any = env.unwrapped
    for wrapper in layers.active_wrappers(env):
        if isinstance(wrapper, ReseedWrapper):
            wrapper.seed_idx = draws.choose(len(wrapper.seeds))
    base._np_random = StandInGenerator(draws)
    vars(base).update({name: Unread(name, _looked_back) for name in HELD_APART})
    result = env.reset()
    base._np_random = NoDraws()
    return result


def place_without_retries(base: Any) -> None:
    """``place_obj`` draws until a cell is free, which is one draw among the free cells."""
    if type(base).place_obj is MiniGridEnv.place_obj and "place_obj" not in vars(base):
        base.place_obj = partial(_place_obj, base)


def too_many_starts() -> Refusal:
    return Refusal(
        f"It is too large: its reset can draw in more than {MAX_RESETS:,} ways. MiniGrid's "
        f"ReseedWrapper keeps it to a few layouts.{ACROSS}"
    )


def _place_obj(
    base: Any,
    obj: Any,
    top: Any = None,
    size: Any = None,
    reject_fn: Any = None,
    max_tries: float = math.inf,
) -> Any:
    if type(base._np_random) is not StandInGenerator:  # A wrapper has seeded it, or this is a step.
        return MiniGridEnv.place_obj(base, obj, top, size, reject_fn, max_tries)
    draws: Any = base._np_random.source
    grid = base.grid
    left, upper = (0, 0) if top is None else (max(top[0], 0), max(top[1], 0))
    width, height = (grid.width, grid.height) if size is None else size
    columns = np.arange(left, min(left + width, grid.width))
    cells = list(product(columns, np.arange(upper, min(upper + height, grid.height))))
    made, agent = len(draws.made), tuple(() if base.agent_pos is None else base.agent_pos)
    free = [cell for cell in cells if grid.get(*cell) is None and cell != agent]
    free = [cell for cell in free if not (reject_fn and reject_fn(base, cell))]
    if len(draws.made) > made:
        raise Refusal("It gives place_obj a reject_fn that is random.")
    if not free or (1 - len(free) / len(cells)) ** (max_tries + 1) > _NEGLIGIBLE:
        raise Refusal("Its place_obj can run out of tries, so its starts cannot be counted.")
    return MiniGridEnv.place_obj(base, obj, free[draws.choose(len(free))], (1, 1))


def _looked_back(name: Any, compared: bool) -> NoReturn:
    raise Refusal(f"Its episodes are not alike: its reset reads the {name} that the last one left.")
