"""Playing a replay's episodes once more, for the env's own frames."""

import time
from dataclasses import dataclass, field

from vav_envs.filming.camera import filming, offers_frames
from vav_envs.filming.opengl import NoFrames
from vav_envs.layers import Env
from vav_eval.replay.data import Film, ReplayData
from vav_eval.replay.reel import Reel
from vav_eval.replay.tracing import Departure, Script, perform
from vav_eval.world import World

_SECONDS = 15.0
"""Of CPU time for one replay. An env that draws too slowly for that gives fewer frames."""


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
        if env is None or not offers_frames(env):
            return Film(missing="the env has no rgb_array mode")
        try:
            try:
                return self._shoot(env, replay, budget, throughout=True)
            except Departure:
                return self._shoot(env, replay, budget, throughout=False)
        except Departure:
            return Film(missing="the env did not repeat the episode when it was drawn")
        except NoFrames as reason:
            return Film(missing=str(reason))
        except (Exception, SystemExit) as error:  # The user's code may raise anything.
            return Film(missing=f"drawing the env failed ({type(error).__name__}: {error!s:.200})")

    def _shoot(self, env: Env, replay: ReplayData, budget: int, *, throughout: bool) -> Film:
        places = {moment: index for index, moment in enumerate(replay.moments.tolist())}
        shared = (replay.turn or 0) * (len(replay.takes) - 1)
        count = sum(len(take.totals) for take in replay.takes) - shared
        reel, shots = Reel(budget), list[list[int]]()
        done, spent = 0, 0.0
        with filming(env, throughout=throughout) as shoot:
            for number, take in enumerate(replay.takes):
                row = shots[0][:shared] if number else []
                for moment, _, total, _ in perform(self.world, env, self.script, number):
                    if places.get(moment, -1) < len(row):
                        continue
                    if abs(total - take.totals[len(row)]) > 1e-6 * abs(take.totals).max():
                        raise Departure
                    done, began = done + 1, time.process_time()
                    needed = not row or len(row) in (replay.turn, take.last)
                    if needed or spent <= _SECONDS * done / count:
                        row.append(reel.add(shoot(), left=count - done))
                        # The first frame also pays for opening the renderer.
                        spent += (time.process_time() - began) * (done > 1)
                    else:
                        row.append(row[-1])
                shots.append(row)
        if reel.blank:
            raise NoFrames("the env's frames are blank")
        return Film(tuple(reel.images), tuple(map(tuple, shots)), reel.size)
