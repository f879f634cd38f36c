"""How the cars move and what a drive's features are, for one step or for many whole drives."""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from vav_envs.arrays import Floats
from vav_envs.errors import InputError
from vav_envs.trajectory import Trajectory

Reals = NDArray[np.floating]
State = tuple[float, float, float, float]

HORIZON = 50
DT = 0.1
PLAN_LENGTH = 5
LANE_WIDTH = 0.17
START: State = (0.0, -0.3, math.pi / 2, 0.4)
FEATURE_NAMES = ("lane", "speed", "heading", "collision")
DEFAULT_WEIGHTS = (0.4, -0.4, 0.2, -0.8)
# An episode sums to each term's mean, over the scale that the elicitation papers give it.
FEATURE_SCALE = 1 / (HORIZON * np.array([0.15343634, 0.42202643, 0.06112367, 0.15258019]))

_OTHER_START: State = (LANE_WIDTH, 0.0, math.pi / 2, 0.41)
_OTHER_PLAN = ((0.0, 0.41), (1.0, 0.41), (-1.0, 0.41), (0.0, 0.533), (0.0, 0.533))
# Drives to simulate at once: few enough that their arrays stay in the processor's cache.
BLOCK = 384


def advance(state: Any, steer: Any, accelerate: Any, maths: Any = math) -> tuple[Any, ...]:
    """One Euler step of ``(x, y, θ, v)``: on floats, or with ``maths=np`` on arrays."""
    x, y, heading, speed = state
    return (
        x + DT * speed * maths.cos(heading),
        y + DT * speed * maths.sin(heading),
        heading + DT * speed * steer,
        speed + DT * (accelerate - speed),
    )


def step_terms(state: Any, other: Any, maths: Any = math) -> tuple[Any, ...]:
    """The four features of a state, before ``FEATURE_SCALE``."""
    x, y, heading, speed = state
    # The centres are at 0 and ±LANE_WIDTH, so folding twice gives the distance to the nearest.
    off_centre = abs(abs(x) - LANE_WIDTH / 2) - LANE_WIDTH / 2
    return (
        maths.exp(-30 * off_centre**2),
        (speed - 1) ** 2,
        maths.sin(heading),
        maths.exp(-7 * (x - other[0]) ** 2 - 3 * (y - other[1]) ** 2),
    )


def every_step(controls: NDArray[Any]) -> NDArray[Any]:
    """(..., 50, 2) controls from (..., 5, 2) plans; those of 50 steps stay as they are."""
    return np.repeat(controls, HORIZON // controls.shape[-2], axis=-2)


def drive_states(controls: ArrayLike, start: State = START) -> Floats:
    """(51, 4): the car's state before the first step and after each, for one plan or drive."""
    states = [start]
    for steer, accelerate in every_step(_checked(controls)).tolist():
        states.append(advance(states[-1], steer, accelerate))
    return np.array(states)


def drive_features(controls: ArrayLike) -> Floats:
    """(..., 4) feature counts of (..., 5, 2) plans or (..., 50, 2) drives."""
    checked = _checked(controls)
    flat = checked.reshape(-1, *checked.shape[-2:]).T
    course = Course.of(flat.shape[1], checked.dtype)
    features = np.empty((flat.shape[2], len(FEATURE_NAMES)))
    for first in range(0, len(features), BLOCK):
        block = slice(first, first + BLOCK)
        features[block] = course.run(np.ascontiguousarray(flat[..., block])).features().T
    return features.reshape(*checked.shape[:-2], len(FEATURE_NAMES))


def drive(controls: ArrayLike, label: str = "") -> Trajectory:
    """One plan or drive, as a side of a preference question."""
    steps = every_step(_checked(controls)).astype(np.float64)
    return Trajectory(drive_features(steps), label, controls=steps)


def _checked(controls: ArrayLike) -> Reals:
    array = np.asarray(controls)
    if array.shape[-2:] not in ((PLAN_LENGTH, 2), (HORIZON, 2)) or not np.isfinite(array).all():
        raise InputError(
            f"Controls must be finite (steer, accelerate) pairs, {PLAN_LENGTH} for a plan or "
            f"{HORIZON} for a drive, but got an array of shape {array.shape}."
        )
    return np.clip(array if array.dtype == np.float32 else array.astype(np.float64), -1, 1)


OTHER_STATES = drive_states(_OTHER_PLAN, _OTHER_START)
"""(51, 4): the other car does the same in every episode."""
OTHER_STATES.setflags(write=False)


@dataclass(frozen=True)
class Course:
    """The rest of an episode, with no loop over time.

    Speed is linear in the accelerator, and heading and position are running sums, so each is one
    matrix product. Arrays have time on the first axis and drives on the last.
    """

    start: State
    hold: Reals
    """(T, c): which of the ``c`` controls is in force at each step."""
    coasting: Reals
    """(T + 1, 1): the speeds with no acceleration."""
    response: Reals
    """(T + 1, c): the speed that each control's acceleration adds."""
    integral: Reals
    """(T, T): the running sum, times the step."""
    other: Reals
    """(2, T, 1): the other car's x and y after each step."""

    @classmethod
    def of(cls, controls: int, dtype: Any, start: State = START, time: int = 0) -> "Course":
        """From ``start`` at step ``time``, with that many controls held for equal spans."""
        steps = HORIZON - time
        hold = np.repeat(np.eye(controls), steps // controls, axis=0)
        age = np.arange(steps + 1)[:, None] - np.arange(steps) - 1
        arrays = (
            hold,
            start[3] * (1 - DT) ** np.arange(steps + 1)[:, None],
            np.where(age >= 0, DT * (1 - DT) ** age, 0) @ hold,
            DT * np.tri(steps),
            OTHER_STATES[time + 1 :, :2].T[..., None],
        )
        return cls(start, *(np.ascontiguousarray(array, dtype) for array in arrays))

    def run(self, controls: Reals) -> "Run":
        """Drive with (2, c, n) controls: steering first, then acceleration."""
        steer = self.hold @ controls[0]
        speed = self.response @ controls[1]
        speed += self.coasting
        heading = np.zeros_like(speed)
        np.matmul(self.integral, speed[:-1] * steer, out=heading[1:])
        heading += self.start[2]
        cos, sin = np.cos(heading), np.sin(heading)
        x = self.integral @ (speed[:-1] * cos[:-1])
        x += self.start[0]
        off_centre = x - LANE_WIDTH * np.rint(x / LANE_WIDTH).clip(-1, 1)
        dx = x - self.other[0]
        dy = self.integral @ (speed[:-1] * sin[:-1])
        dy += self.start[1] - self.other[1]
        lane = _bell(30 * off_centre * off_centre)
        collision = _bell(7 * dx * dx + 3 * dy * dy)
        return Run(self, steer, speed, cos, sin, off_centre, dx, dy, lane, collision)


def _bell(square: Reals) -> Reals:
    # Past e⁻⁴⁰ nothing changes but the speed: denormal numbers are many times slower.
    np.minimum(square, 40, out=square)
    return np.exp(np.negative(square, out=square), out=square)


@dataclass(frozen=True)
class Run:
    """What ``n`` drives did. Speed, cos and sin are (T + 1, n), and the rest (T, n)."""

    course: Course
    steer: Reals
    speed: Reals
    cos: Reals
    sin: Reals
    off_centre: Reals
    dx: Reals
    dy: Reals
    lane: Reals
    collision: Reals

    def features(self) -> Floats:
        """(4, n)."""
        terms = (self.lane, (self.speed[1:] - 1) ** 2, self.sin[1:], self.collision)
        ones = np.ones(len(self.lane), self.lane.dtype)
        return np.stack([ones @ term for term in terms]) * FEATURE_SCALE[:, None]

    def gradient(self, weights: Reals) -> Reals:
        """(2, c, n): how each drive's return under its own (4, n) weights moves with its controls.

        The chain rule, run backwards through ``Course.run``.
        """
        course, cos, sin, speed = self.course, self.cos, self.sin, self.speed
        per_step = (weights * FEATURE_SCALE[:, None]).astype(speed.dtype)
        later = course.integral.T
        danger = per_step[3] * self.collision
        by_vx = later @ (-60 * per_step[0] * self.off_centre * self.lane - 14 * danger * self.dx)
        by_vy = later @ (-6 * danger * self.dy)
        by_heading = per_step[2] * cos[1:]
        by_heading[:-1] += speed[1:-1] * (by_vy[1:] * cos[1:-1] - by_vx[1:] * sin[1:-1])
        by_turn = later @ by_heading
        by_speed = 2 * per_step[1] * (speed - 1)
        by_speed[:-1] += by_vx * cos[:-1] + by_vy * sin[:-1] + by_turn * self.steer
        return np.stack([course.hold.T @ (by_turn * speed[:-1]), course.response.T @ by_speed])
