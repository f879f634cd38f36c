"""Playing a recorded episode again: to draw it, or to see that an env is still the same."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Self

import numpy as np

from vav_envs.arrays import Floats
from vav_envs.control.actions import Actions
from vav_envs.layers import Env, broken_env
from vav_envs.trajectory import Recording
from vav_eval.replay.tracing import start_from_seed
from vav_eval.world import World

_ROUNDING = 1e-5
_BEFORE_DRIFT = 5
"""The steps in which a difference in the last digit cannot grow past ``_ROUNDING``."""


def steps_of(world: World, env: Env, recording: Recording) -> Iterator[Floats]:
    """The (k,) features of each step in a borrowed env, after zeros for the start."""
    try:
        start_from_seed(recording.seed, env)
        yield np.zeros(len(world.feature_names))
        for action in Actions(recording.actions):
            _, reward, terminated, truncated, info = env.step(action)
            yield np.array(world.step_features(reward, info))
            if terminated or truncated:
                return
    except (Exception, SystemExit) as error:  # The user's code may raise anything.
        raise broken_env(env, error) from error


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
