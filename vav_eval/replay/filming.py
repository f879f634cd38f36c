"""Playing a replay's episodes once more, for the env's own frames."""

import time
from collections.abc import Iterator
from concurrent.futures import Future, ThreadPoolExecutor, wait
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import partial

from vav_envs.control.camera import Shoot, film
from vav_envs.errors import NoFrames
from vav_envs.layers import Env
from vav_eval.replay.data import Film, ReplayData
from vav_eval.replay.reel import Reel
from vav_eval.replay.tracing import Departure, Script, perform
from vav_eval.world import World

_SECONDS = 12.0
"""Of CPU time for one replay. An env that draws too slowly for that gives fewer frames."""
_RUN_UP = 8
"""Shared frames that are drawn again, since an env may fade a trail only as it draws."""


@dataclass(eq=False)
class EnvCamera:
    world: World
    script: Script
    _films: dict[int, Film] = field(default_factory=dict)

    def __call__(self, replay: ReplayData, budget: int) -> Film:
        if budget not in self._films:
            self._films[budget] = self._film(replay, budget)
        return self._films[budget]

    def _film(self, replay: ReplayData, budget: int) -> Film:
        env = self.world.env
        if env is None:
            return Film(missing="the env has no rgb_array mode")
        try:
            with ThreadPoolExecutor(1) as packer:
                return film(env, partial(self._play, env, replay, budget, packer))
        except NoFrames as reason:
            if isinstance(reason.__cause__, Departure):
                return Film(missing="the env did not repeat the episode when it was drawn")
            return Film(missing=str(reason))

    def _play(
        self, env: Env, replay: ReplayData, budget: int, packer: ThreadPoolExecutor, shoot: Shoot
    ) -> Film:
        """Each frame is packed on another core, while the env draws the next."""
        places = {moment: index for index, moment in enumerate(replay.moments.tolist())}
        shared = 0 if replay.turn is None else (replay.turn + 1) * (len(replay.takes) - 1)
        count = sum(len(take.totals) for take in replay.takes) - shared
        reel, shots, pace = Reel(budget), list[list[Future[int]]](), _Pace(count)
        for number, take in enumerate(replay.takes):
            row = shots[0][:shared] if number else []
            for moment, _, total, _ in perform(self.world, env, self.script, number):
                if (place := places.get(moment, -1)) < len(row):
                    if place >= max(0, shared - _RUN_UP) and not pace.skips:
                        shoot()
                elif abs(total - take.totals[place]) > 1e-6 * abs(take.totals).max():
                    raise Departure
                elif pace.allows(place, needed=place in (0, replay.turn, take.last)):
                    with pace.timed():
                        frame = shoot()
                        wait(row[-1:])  # Or frames would pile up.
                        row.append(packer.submit(reel.add, frame, left=pace.left))
                else:
                    row.append(row[-1])
            shots.append(row)
        numbers = tuple(tuple(shot.result() for shot in row) for row in shots)
        return Film(tuple(reel.images), numbers, reel.size, reel.coarse, pace.skips)


class _Pace:
    """Spreads the time over the moments. Both takes skip the same ones, to stay comparable."""

    def __init__(self, count: int) -> None:
        self.left = self._count = count
        self.skips = False
        self._spent, self._drawn = 0.0, dict[int, bool]()

    def allows(self, place: int, *, needed: bool) -> bool:
        self.left -= 1
        in_time = self._spent <= _SECONDS * (1 - self.left / self._count) + _SECONDS / 10
        allowed = self._drawn.setdefault(place, needed or in_time) or needed
        self.skips |= not allowed
        return allowed

    @contextmanager
    def timed(self) -> Iterator[None]:
        began = time.process_time()
        yield
        if self.left < self._count - 1:  # The first frame also pays for opening the renderer.
            self._spent += time.process_time() - began
