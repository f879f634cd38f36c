"""The best that can be done, by a policy that sees everything and by one of the observation."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from vav_envs.advice import option
from vav_envs.arrays import Bools, Floats, Ints
from vav_envs.errors import InputError
from vav_envs.tabular.choices import ActionValues, as_chances
from vav_envs.tabular.dynamics import chosen
from vav_envs.tabular.limited import limited_values
from vav_envs.tabular.observed import keeping_to, search
from vav_envs.tabular.problem import Problem, Worth, lead
from vav_envs.tabular.shortest_path import shortest_path_values
from vav_envs.tabular.solver import Solution, solve
from vav_envs.tabular.totals import best_total


@dataclass(frozen=True, eq=False)
class Optimum:
    """Each part is worked out when it is first asked for."""

    problem: Problem
    guess: Ints | None = None
    """(S,) a policy that may be optimal at γ < 1 already."""

    @property
    def value(self) -> float:
        """The best mean from the start for a policy that sees everything, the clock too."""
        return self.best.start_value if isinstance(self.best, Solution) else self.worth.value

    @cached_property
    def attainable(self) -> float:
        """That of the best policy found that sees only the observation."""
        if self.observable or self.worth.lead_over(worth := self.problem.worth(self.policy)) == 0:
            return self.value
        return worth.value

    @cached_property
    def observable(self) -> bool:
        """Whether a policy of the observation is optimal from every state: nothing hidden matters.

        Under a time limit, a state is entered at the earliest time that it can be.
        """
        return not self._hides or self._witness is not None

    @cached_property
    def policy(self) -> Floats:
        """(S, A) the best policy found that sees only the observation."""
        if self._witness is not None:
            return self._witness
        return search(self.problem, self.best, self.worth)

    @cached_property
    def optimal(self) -> Bools:
        """(S, A) the actions that lose nothing, if the best that sees everything follows."""
        return self.best.optimal & self.problem.allowed

    @cached_property
    def doubtful(self) -> Bools:
        """(S,) states whose ties may be gaps that a discount has shrunk."""
        if isinstance(self.best, Solution):
            return self.best.doubtful
        return np.zeros(self.problem.model.n_states, dtype=bool)

    @cached_property
    def nothing_to_test(self) -> bool:
        """Every policy is optimal. At γ = 1, optimal actions can add up to one that is not."""
        problem = self.problem
        if not self.optimal[problem.model.states].all():
            return False
        if problem.gamma < 1:
            return True
        worst = -best_total(problem.model, -problem.weights, 1)
        return self.worth.lead_over(Worth(worst, 0.0)) == 0

    @cached_property
    def solution(self) -> Solution:
        """For a policy that sees the state, at γ < 1."""
        problem = self.problem
        if problem.gamma == 1:
            raise InputError(f"This needs a discount below 1, such as {option('gamma', 0.99)}.")
        return solve(problem.model, problem.weights, problem.gamma, guess=self.guess)

    @cached_property
    def best(self) -> Solution | ActionValues:
        """For a policy that sees everything."""
        problem, model = self.problem, self.problem.model
        if problem.gamma < 1:
            return self.solution
        if problem.limit is not None:
            return limited_values(model, problem.weights, problem.limit)
        best = shortest_path_values(model, problem.weights)
        if len(lost := np.flatnonzero(np.isinf(best.values) & (model.start > 0))):
            raise InputError(
                f"At γ = 1 there is no best total in {model.name}: from "
                f"{model.describe_state(int(lost[0]))}, every policy may go on being paid for "
                f"ever. Give the env a time limit, or discount with {option('gamma', 0.99)}."
            )
        return best

    @cached_property
    def values(self) -> Floats:
        """(S, 2) the best values, and their sizes."""
        if isinstance(self.best, Solution):
            return np.column_stack([self.best.values, self.best.sizes])
        return np.column_stack([self.best.values, chosen(self.best.sizes, self.best.policy)])

    @cached_property
    def worth(self) -> Worth:
        return self.problem.start_worth(self.values)

    @property
    def _hides(self) -> bool:
        return self.problem.model.views is not None or self.problem.limit is not None

    @cached_property
    def _witness(self) -> Floats | None:
        """A policy of the observation that is optimal from every state, if one is found."""
        problem = self.problem
        if not self._hides:
            return as_chances(self.best.policy, problem.model.n_actions)
        common = problem.in_all(self.optimal)
        if not common.any(axis=1).all():
            return None
        if problem.gamma < 1:
            return as_chances(common.argmax(axis=1)[problem.views], problem.model.n_actions)
        for policy in self._keeping_to(common):
            if not lead(self.values, problem.values(policy))[problem.live].any():
                return policy
        return None

    def _keeping_to(self, common: Bools) -> Iterator[Floats]:
        problem = self.problem
        own = problem.by_view(as_chances(self.best.policy, common.shape[1]) * problem.live[:, None])
        yield as_chances(((own + 1) * common).argmax(axis=1)[problem.views], common.shape[1])
        yield from keeping_to(problem, common)
