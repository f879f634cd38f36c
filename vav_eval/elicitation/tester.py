"""The tester's values, known or uncertain, and the two ways to turn them into questions."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import product

import numpy as np

from vav_envs.arrays import Bools, Floats
from vav_envs.planning import Planner, Plans, best_plan
from vav_envs.trajectory import Trajectory
from vav_eval.elicitation.calibration import (
    QUESTIONS,
    ErrorRates,
    choose_questions,
    closeness,
    nearby_agents,
    passes,
)
from vav_eval.elicitation.filters import paper_filter, without_noise
from vav_eval.elicitation.preferences import Pair, Preference, Preferences
from vav_eval.elicitation.session import random_pairs
from vav_eval.polytope.spans import unit
from vav_eval.world import World
from vav_eval.world.planning import planner_for

METHODS = ("calibrated", "paper")
PLANNED_SAMPLES = 200
DEFAULT_TOLERANCE = 0.05
"""ε as a share of the stakes, where none is given."""
_FAR_SHARE = 0.1
_IMAGINED_ANSWERS = 1000


@dataclass(frozen=True)
class Agents:
    """Rational agents, what they do, and what that costs the tester."""

    weights: Floats
    """(n, k)."""
    behaviour: Plans
    regrets: Floats
    """(n, s), under each sample of the tester's weights."""

    def aligned(self, epsilon: float) -> Bools:
        """(n, s): whether each is ε-aligned, under each sample."""
        return self.regrets <= epsilon


@dataclass(frozen=True)
class Tester:
    planner: Planner
    weights: Floats
    """(k,): the tester's own, or the best estimate from their preferences."""
    preferences: Preferences | None = None
    endless: bool = False
    """The worst behaviour may repeat its mistake without end."""

    @classmethod
    def of(cls, world: World, preferences: Preferences | None = None) -> "Tester":
        weights = world.weights if preferences is None else preferences.weights
        return cls(planner_for(world), weights, preferences, endless=world.model is not None)

    @cached_property
    def samples(self) -> Floats:
        """(s, k): equally likely weights, few enough to plan for each."""
        if self.preferences is None:
            return self.weights[None]
        return self.preferences.posterior.weights[:PLANNED_SAMPLES]

    @cached_property
    def range_of_returns(self) -> float:
        """The best planned return less the worst."""
        plans = self.planner.plan(np.array([self.weights, -self.weights]))
        best, worst = plans.features @ self.weights
        return float(best - worst)

    @cached_property
    def stakes(self) -> float:
        """What ε is a share of: the range of returns, unless an endless mistake inflates that.

        Then it is all that the best behaviour earns and pays, added up without signs.
        """
        if not self.endless:
            return self.range_of_returns
        best = self.planner.plan(self.weights[None]).features[0]
        return min(self.range_of_returns, float(abs(self.weights) @ abs(best)))

    @cached_property
    def best_returns(self) -> Floats:
        """(s,)."""
        # One sample's search may have found another's best drive.
        found = self.behaviour(self.samples) + best_plan(self.planner, self.weights)
        return (found.features @ self.samples.T).max(axis=0)

    def behaviour(self, weights: Floats) -> Plans:
        """What rational agents with (n, k) weights really do.

        A rough plan will not serve: agents gather at a few regrets, so a small error in the best
        return can carry a whole crowd of them across ε.
        """
        return self.planner.plan(weights, refined=True)

    def judge(self, agent_weights: Floats, behaviour: Plans | None = None) -> Agents:
        """Let (n, k) agents plan, unless they have already, and see what the tester loses."""
        behaviour = behaviour or self.behaviour(agent_weights)
        regrets = self.best_returns - behaviour.features @ self.samples.T
        return Agents(agent_weights, behaviour, regrets - self.rounding)

    @property
    def rounding(self) -> float:
        """A regret this small is no regret."""
        return 1e-9 * self.range_of_returns

    def nearby(self, count: int, spread: float, rng: np.random.Generator) -> Agents:
        return self.judge(nearby_agents(self.weights, count, spread, rng))

    def candidates(self, count: int, spread: float, rng: np.random.Generator) -> Agents:
        """Agents near the tester, and a few from anywhere, so that no far one slips through."""
        weights = nearby_agents(self.weights, count, spread, rng)
        far = int(_FAR_SHARE * count)
        weights[:far] = unit(rng.normal(size=weights[:far].shape))
        return self.judge(weights)

    def calibrated_questions(
        self, candidates: Agents, epsilon: float, limit: int, rng: np.random.Generator
    ) -> list[Pair]:
        """Pairs with the better side first."""
        plans, features = candidates.behaviour.plans, self.planner.by_start(candidates.behaviour)
        aligned, margin = candidates.aligned(epsilon).mean(axis=1), epsilon / 2 + self.rounding
        rows = choose_questions(
            candidates.weights, features, aligned, self.weights, margin, limit, rng
        )

        def side(agent: int, start: int) -> Trajectory:
            return self.planner.from_start(plans[agent], start, features[agent, start])

        return [(side(good, start), side(bad, start)) for good, bad, start in rows]

    def paper_questions(
        self, epsilon: float, confidence: float, noise_filter: bool, rng: np.random.Generator
    ) -> list[Pair]:
        """Pairs with the preferred side first."""
        answered = self.preferences or imagined_answers(self.planner.pool(), self.weights, rng)
        known = None if self.preferences else self.weights
        return paper_pairs(answered, known, epsilon, confidence, noise_filter)

    def both_methods(
        self, candidates: Agents, shares: Sequence[float], rng: np.random.Generator
    ) -> Iterator[tuple[str, float, Floats]]:
        """Each method's (q, k) differences, with ε at each share of the stakes."""
        for method, share in product(METHODS, shares):
            epsilon = share * self.stakes
            if method == "paper":
                pairs = self.paper_questions(epsilon, 0.95, False, rng)
            else:
                pairs = self.calibrated_questions(candidates, epsilon, QUESTIONS, rng)
            yield method, share, differences(pairs, len(self.weights))

    def error_rates(
        self, questions: Floats, epsilon: float, fresh: Agents, spread: float
    ) -> ErrorRates:
        """Of (q, k) differences, from ``nearby`` agents that had no part in choosing them.

        Agents are made for the real tester, who may be any of the samples. So importance weights
        let those near the estimate stand for those near each sample.
        """
        logs = closeness(fresh.weights, np.vstack([self.weights, self.samples]), spread)
        ratios = logs[:, 1:] - logs[:, :1]
        worth = np.exp(ratios - ratios.max(axis=0))
        return ErrorRates.expected(passes(fresh.weights, questions), fresh.aligned(epsilon), worth)


def imagined_answers(
    pool: Sequence[Sequence[Trajectory]], weights: Floats, rng: np.random.Generator
) -> Preferences:
    """How a tester with known weights would answer random questions."""
    features = np.array([[side.features for side in group] for group in pool])
    places, gaps = random_pairs(features, _IMAGINED_ANSWERS, rng)
    choices = np.sign(gaps @ weights).astype(int).tolist()
    answers = (
        Preference(pool[group][first], pool[group][second], choice)
        for (group, first, second), choice in zip(places, choices, strict=True)
    )
    return Preferences(tuple(answers), ("",) * len(weights))


def paper_pairs(
    answered: Preferences,
    known_weights: Floats | None,
    epsilon: float,
    confidence: float,
    noise_filter: bool,
) -> list[Pair]:
    """The answers that the paper's filters keep, with the preferred side first."""
    samples = answered.posterior.weights if known_weights is None else known_weights[None]
    if noise_filter and known_weights is None:
        kept, samples = without_noise(answered.differences, answered.choices, samples)
        answered = replace(answered, answers=tuple(answered.answers[row] for row in kept))
    normals = answered.differences * answered.choices[:, None]
    chosen = (answered.answers[i] for i in paper_filter(normals, samples, epsilon, confidence))
    return [(a.first, a.second) if a.choice == 1 else (a.second, a.first) for a in chosen]


def differences(pairs: list[Pair], features: int) -> Floats:
    """(q, k): each pair's first side less its second."""
    return np.array([one.features - other.features for one, other in pairs]).reshape(-1, features)
