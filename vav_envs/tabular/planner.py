"""The planner of a finite model, whose plans are policies."""

import functools
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from vav_envs.arrays import Bools, Floats, Ints
from vav_envs.planning import Plans
from vav_envs.tabular.choices import allowed_actions
from vav_envs.tabular.counts import FeatureCounts
from vav_envs.tabular.model import TabularModel
from vav_envs.tabular.routes import likeliest_routes
from vav_envs.tabular.solver import optimal_actions
from vav_envs.trajectory import Route, Trajectory

_POOL_STARTS, _WALKS_PER_START = 40, 30
_WALK_LENGTHS = (4, 13)
_TRIES = 4


@dataclass(frozen=True)
class FinitePlanner:
    model: TabularModel
    gamma: float
    noun = "way"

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
    def _allowed(self) -> Bools:
        return allowed_actions(self.model)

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
        for step in range(rng.integers(*_WALK_LENGTHS))[: model.time_limit]:
            allowed = np.flatnonzero(self._allowed[states[-1]])
            for action in allowed[rng.integers(len(allowed), size=_TRIES)].tolist():
                outcome = model.outcome_by(states[-1], action, rng.random())
                if model.next_states[outcome] not in states:
                    break
            features += self.gamma**step * model.feature_vectors[model.feature_ids[outcome]]
            states.append(int(model.next_states[outcome]))
            actions.append(action)
            if model.terminated[outcome]:
                break
        return Trajectory(features, routes=(Route(tuple(states), tuple(actions)),))
