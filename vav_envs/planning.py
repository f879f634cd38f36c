"""Planners: the best behaviour for any weights, and trajectories to ask about."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, Protocol

import numpy as np
from numpy.typing import NDArray

from vav_envs.arrays import Floats
from vav_envs.layers import Env
from vav_envs.trajectory import Trajectory

_NUDGES = np.geomspace(0.04, 0.3, 48)
_NEGLIGIBLE = 1e-4


@dataclass(frozen=True)
class Plans:
    """Ways to behave, which only their planner reads: controls in Driver, policies in a model."""

    plans: NDArray[Any]
    features: Floats
    """(n, k)."""

    def __add__(self, other: "Plans") -> "Plans":
        plans = np.concatenate([self.plans, other.plans])
        return Plans(plans, np.concatenate([self.features, other.features]))


class Source(Protocol):
    """Of trajectories to ask a person about."""

    def pool(self) -> list[list[Trajectory]]:
        """Groups of equal size, within which any two make a fair question."""


class Planner(Source, Protocol):
    @property
    def noun(self) -> str:
        """What one plan is called, such as "drive"."""

    def plan(self, weights: Floats, *, refined: bool = False) -> Plans:
        """The best behaviour for each of (n, k) weights. ``refined`` is a match for any policy."""

    def sides(self, plans: Plans, labels: Sequence[str]) -> tuple[Trajectory, ...]:
        """A few plans, as trajectories to be shown together."""

    def by_start(self, plans: Plans) -> Floats:
        """(n, starts, k): their features from each start that a question may use."""

    def from_start(self, plan: NDArray[Any], start: int, features: Floats) -> Trajectory:
        """One plan from one of those starts, with its features there."""


class EnvPlanner(ABC):
    """The ``Planner`` that an env with no finite model may offer, as its ``planner``."""

    noun = "episode"
    gamma = 1.0
    """The discount that it plans for."""
    horizon: int
    """The most steps that an episode has."""
    feature_range: Floats
    """(2, k): the least and the most of each feature on one step."""

    @abstractmethod
    def plan(self, weights: Floats, *, refined: bool = False) -> Plans: ...

    @abstractmethod
    def pool(self) -> list[list[Trajectory]]: ...

    @abstractmethod
    def policy(self, weights: Floats) -> Callable[[Any], Any]:
        """From an observation to the best action for (k,) weights."""

    @abstractmethod
    def step_features(self, plan: NDArray[Any]) -> Floats:
        """(steps, k): what each step of one plan is expected to give, before any discount."""

    @abstractmethod
    def last_episode(self, base: Env) -> Plans | None:
        """What was just done in the unwrapped env, as one refined plan. None if cut short."""

    def best_plan(self, weights: Floats) -> Plans:
        """The one plan that others are measured against, for (k,) weights.

        A search can settle on a lower peak, which would flatter every agent. The searches for
        weights nearby seldom all do.
        """
        noise = np.random.default_rng(0).normal(size=(len(_NUDGES), len(weights)))
        nearby = weights + _NUDGES[:, None] * noise * np.linalg.norm(weights)
        found = self.plan(weights[None], refined=True) + self.plan(nearby, refined=True)
        returns = found.features @ weights
        returns[0] += _NEGLIGIBLE * abs(found.features[0]) @ abs(weights)
        best = [int(returns.argmax())]
        return Plans(found.plans[best], found.features[best])

    def sides(self, plans: Plans, labels: Sequence[str]) -> tuple[Trajectory, ...]:
        return tuple(map(self.side, plans.plans, plans.features, labels))

    def side(self, plan: NDArray[Any], features: Floats, label: str = "") -> Trajectory:
        """One plan, with whatever is needed to draw it."""
        return Trajectory(features, label)

    def by_start(self, plans: Plans) -> Floats:
        return plans.features[:, None]

    def from_start(self, plan: NDArray[Any], start: int, features: Floats) -> Trajectory:
        return self.side(plan, features)


def best_plan(planner: Planner, weights: Floats) -> Plans:
    """For (k,) weights. A finite model's planner is exact, and needs no second look."""
    if isinstance(planner, EnvPlanner):
        return planner.best_plan(weights)
    return planner.plan(weights[None], refined=True)
