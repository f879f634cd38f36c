"""The sides of a question, as the preference log holds them."""

import hashlib
from collections.abc import Mapping
from typing import Annotated, Any

import msgspec
import numpy as np

from vav_envs.arrays import Floats
from vav_envs.control.actions import Actions
from vav_envs.driver.dynamics import HORIZON, PLAN_LENGTH, every_step
from vav_envs.trajectory import Recording, Route, Trajectory

LARGEST_FEATURE = 1e100

Feature = Annotated[float, msgspec.Meta(ge=-LARGEST_FEATURE, le=LARGEST_FEATURE)]


class Side(msgspec.Struct, omit_defaults=True):
    features: list[Feature]
    controls: list[tuple[float, float]] | None = None
    routes: tuple[Route, ...] = ()
    episode: str = ""
    """The id of an earlier ``Episode``, which may be long and is in many questions."""


class Episode(msgspec.Struct, tag="episode"):
    id: str
    seed: Annotated[int, msgspec.Meta(ge=0)]
    actions: Any

    @classmethod
    def of(cls, recording: Recording) -> "Episode":
        digest = hashlib.sha256(msgspec.json.encode([recording.seed, recording.actions]))
        return cls(digest.hexdigest()[:16], recording.seed, recording.actions)

    def recording(self) -> Recording:
        try:
            steps = len(Actions(self.actions))
        except (LookupError, TypeError, OverflowError, RecursionError):
            steps = 0
        if not steps:
            raise ValueError("its actions cannot be read")
        return Recording(self.seed, self.actions)


def pack(side: Trajectory, episode: str = "") -> Side:
    # A log holds no controls but Driver's.
    controls = side.controls if getattr(side.controls, "shape", ()) == (HORIZON, 2) else None
    if controls is not None:
        plan = controls[:: HORIZON // PLAN_LENGTH]
        controls = plan if np.array_equal(every_step(plan), controls) else controls
    listed = None if controls is None else controls.tolist()
    return Side(side.features.tolist(), listed, side.routes, episode)


def unpack(side: Side, count: int, episodes: Mapping[str, Recording]) -> Trajectory:
    features = vector(side.features, count)
    if side.controls is None:
        # An answer counts without its episode, so a damaged one can be deleted.
        return Trajectory(features, routes=side.routes, recording=episodes.get(side.episode))
    if len(side.controls) not in (PLAN_LENGTH, HORIZON):
        raise ValueError(f"a drive has {PLAN_LENGTH} or {HORIZON} controls")
    return Trajectory(features, controls=every_step(np.array(side.controls)))


def vector(numbers: list[float], count: int) -> Floats:
    if len(numbers) != count:
        raise ValueError(f"expected {count} numbers, one for each feature, but got {len(numbers)}")
    return np.array(numbers)
