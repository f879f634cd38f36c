"""Playing a recorded episode again: to draw it, or to see that an env is still the same."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Self

import numpy as np

from vav_envs.arrays import Floats
from vav_envs.control.actions import Actions
from vav_envs.control.episode import replayed
from vav_envs.control.starts import Start
from vav_envs.layers import Env
from vav_envs.trajectory import Recording
from vav_eval.world import World

_ROUNDING = 1e-5
_BEFORE_DRIFT = 5
"""The steps in which a difference in the last digit cannot grow past ``_ROUNDING``."""


def steps_of(world: World, env: Env, recording: Recording) -> Iterator[Floats]:
    """The (k,) features of each step in a borrowed env, after zeros for the start."""
    for now in replayed(env, Start(recording.seed), Actions(recording.actions)):
        if now.length:
            yield np.array(world.step_features(now.rewards[-1], now.info))
        else:
            yield np.zeros(len(world.feature_names))


@dataclass(frozen=True, eq=False)
class Probe:
    """An episode as it went in one env. The same name and features do not make another the same."""

    recording: Recording
    steps: Floats
    """(n + 1, k)."""

    @classmethod
    def of(cls, world: World, recording: Recording) -> Self:
        assert world.env is not None
        return cls(recording, np.array(list(steps_of(world, world.env, recording))))

    def recurs_in(self, world: World) -> bool:
        """Another processor rounds otherwise, and an episode may then drift off, but only by
        degrees. A change to the env shows at once."""
        now, then = self.of(world, self.recording).steps, self.steps
        shared = min(len(now), len(then))
        sizes = np.maximum(abs(then).max(axis=0), 1e-9)
        errors = (abs(now[:shared] - then[:shared]) / sizes).max(axis=1)
        if not errors.any():
            return len(now) == len(then)
        return bool(errors[: np.flatnonzero(errors)[0] + _BEFORE_DRIFT].max() <= _ROUNDING)
