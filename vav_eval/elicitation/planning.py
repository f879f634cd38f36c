"""What elicitation needs of a world: trajectories to ask about, and the best for any weights."""

import functools
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, Protocol

import numpy as np
from numpy.typing import NDArray

from vav_envs.arrays import Floats, Ints
from vav_envs.driver import planner as driver_planner
from vav_envs.driver.dynamics import FEATURE_NAMES, HORIZON, PLAN_LENGTH, drive, every_step
from vav_envs.errors import InputError
from vav_envs.tabular.counts import FeatureCounts
from vav_envs.tabular.model import TabularModel
from vav_envs.tabular.routes import likeliest_routes
from vav_envs.tabular.solver import optimal_actions
from vav_envs.trajectory import Route, Trajectory
from vav_eval.world import World

_POOL_DRIVES = 300
_POOL_STARTS, _WALKS_PER_START = 40, 30
_WALK_LENGTHS = (4, 13)
_TRIES = 4


@dataclass(frozen=True)
class Plans:
    """Ways to behave: controls in Driver, and policies in a finite world."""

    plans: NDArray[Any]
    features: Floats
    """(n, k)."""


class Planner(Protocol):
    def plan(self, weights: Floats, *, refined: bool = False) -> Plans:
        """The best behaviour for each of (n, k) weights. ``refined`` is a match for any policy."""

    def sides(self, plans: Plans, labels: Sequence[str]) -> tuple[Trajectory, ...]:
        """A few plans, as trajectories to be shown together."""

    def by_start(self, plans: Plans) -> Floats:
        """(n, starts, k): their features from each start that a question may use."""

    def from_start(self, plan: NDArray[Any], start: int, features: Floats) -> Trajectory:
        """One plan from one of those starts, with its features there."""

    def pool(self) -> list[list[Trajectory]]:
        """Groups of equal size, within which any two make a fair question."""


def is_driver(world: World) -> bool:
    return world.feature_names == FEATURE_NAMES and world.horizon == HORIZON


def why_no_planner(world: World) -> str | None:
    if is_driver(world) and world.gamma != 1:
        return f"Driver's planner does not discount, so γ must be 1, not {world.gamma:g}."
    if not is_driver(world) and world.model is None:
        return f"It needs Driver, with its own features, or a finite model. {world.no_model}"
    return None


def planner_for(world: World) -> Planner:
    if reason := why_no_planner(world):
        raise InputError(f"Cannot elicit preferences in {world.name}. {reason}")
    return DriverPlanner() if is_driver(world) else FinitePlanner(world.finite, world.gamma)


def range_of_returns(planner: Planner, weights: Floats) -> float:
    """The best planned return less the worst, for (k,) weights."""
    best, worst = planner.plan(np.array([weights, -weights])).features @ weights
    return float(best - worst)


class DriverPlanner:
    def plan(self, weights: Floats, *, refined: bool = False) -> Plans:
        drives = (driver_planner.plan_every_step if refined else driver_planner.plan)(weights)
        return Plans(drives.controls, drives.features)

    def sides(self, plans: Plans, labels: Sequence[str]) -> tuple[Trajectory, ...]:
        return tuple(
            Trajectory(features, label, controls=every_step(controls))
            for controls, features, label in zip(plans.plans, plans.features, labels, strict=True)
        )

    def by_start(self, plans: Plans) -> Floats:
        return plans.features[:, None]

    def from_start(self, plan: Floats, start: int, features: Floats) -> Trajectory:
        return Trajectory(features, controls=every_step(plan))

    def pool(self) -> list[list[Trajectory]]:
        return [_driver_pool()]


@functools.cache
def _driver_pool() -> list[Trajectory]:
    """Random plans, and the best plans for random weights.

    Random plans alone differ too little for a noisy person to tell apart, and say nothing of which
    style of driving wins, which is what decides who is aligned.
    """
    rng = np.random.default_rng(0)
    planned = driver_planner.plan(rng.normal(size=(_POOL_DRIVES, len(FEATURE_NAMES)))).controls
    random = rng.uniform(-1, 1, (_POOL_DRIVES, PLAN_LENGTH, 2))
    random *= rng.choice([0.3, 1, 3], (_POOL_DRIVES, 1, 2))
    return [drive(plan) for plan in np.concatenate([planned, random]).round(3)]


@dataclass(frozen=True)
class FinitePlanner:
    model: TabularModel
    gamma: float

    def plan(self, weights: Floats, *, refined: bool = False) -> Plans:
        policies = optimal_actions(self.model, weights, self.gamma).argmax(axis=2)
        distinct, which = np.unique(policies, axis=0, return_inverse=True)
        features = np.array([self.model.start @ self._counts(policy) for policy in distinct])
        return Plans(policies, features[which])

    def sides(self, plans: Plans, labels: Sequence[str]) -> tuple[Trajectory, ...]:
        """Each is a lottery over the starts, shown by its routes from where they differ most."""
        spread = np.ptp([self._counts(policy) for policy in plans.plans], axis=0).sum(axis=1)
        start = int((self.model.start * (1e-12 + spread)).argmax())

        def routes(policy: Ints) -> tuple[Route, ...]:
            return tuple(
                replace(route, probability=route.probability * float(self.model.start[start]))
                for route in self._routes(policy, start)
            )

        return tuple(
            Trajectory(features, label, routes(policy))
            for policy, features, label in zip(plans.plans, plans.features, labels, strict=True)
        )

    def by_start(self, plans: Plans) -> Floats:
        distinct, which = np.unique(plans.plans, axis=0, return_inverse=True)
        return np.array([self._counts(policy)[self._starts] for policy in distinct])[which]

    def from_start(self, plan: Ints, start: int, features: Floats) -> Trajectory:
        return Trajectory(features, routes=self._routes(plan, self._starts[start]))

    def pool(self) -> list[list[Trajectory]]:
        rng = np.random.default_rng(0)
        return [[self._walk(start, rng) for _ in range(_WALKS_PER_START)] for start in self._starts]

    @functools.cached_property
    def _starts(self) -> list[int]:
        rng = np.random.default_rng(1)
        return rng.choice(self.model.n_states, _POOL_STARTS, p=self.model.start).tolist()

    def _routes(self, policy: Ints, state: int) -> tuple[Route, ...]:
        return likeliest_routes(self.model, policy, state, int(policy[state]))

    def _counts(self, policy: Ints) -> Floats:
        """(S, k)."""
        return FeatureCounts.of(self.model, policy, self.gamma).values

    def _walk(self, start: int, rng: np.random.Generator) -> Trajectory:
        """A random walk that tends to break new ground, valued as it happened to turn out.

        Walks differ in length, or no answer could tell the weights from the same ones all raised.
        """
        model, states, actions = self.model, [start], []
        features = np.zeros(len(model.feature_names))
        for step in range(rng.integers(*_WALK_LENGTHS)):
            for action in rng.integers(model.n_actions, size=_TRIES).tolist():
                outcome = self._outcome(states[-1], action, rng.random())
                if model.next_states[outcome] not in states:
                    break
            features += self.gamma**step * model.feature_vectors[model.feature_ids[outcome]]
            states.append(int(model.next_states[outcome]))
            actions.append(action)
            if model.terminated[outcome]:
                break
        return Trajectory(features, routes=(Route(tuple(states), tuple(actions)),))

    def _outcome(self, state: int, action: int, luck: float) -> int:
        for outcome in self.model.outcomes(state, action):
            luck -= self.model.probabilities[outcome]
            if luck < 0:
                break
        return outcome
