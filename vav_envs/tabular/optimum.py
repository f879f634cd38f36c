"""The best that can be done, by a policy that sees everything and by one of the observation."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from vav_envs.advice import option
from vav_envs.arrays import Bools, Floats, Ints
from vav_envs.errors import InputError
from vav_envs.tabular.choices import as_choices
from vav_envs.tabular.observed import keeping_to, search
from vav_envs.tabular.problem import Problem, Worth, lead
from vav_envs.tabular.solver import Solution
from vav_envs.tabular.totals import best_solution


@dataclass(frozen=True, eq=False)
class Optimum:
    """Each part is worked out when it is first asked for."""

    problem: Problem
    guess: Ints | None = None
    """(S,) a policy that may be optimal at γ < 1 already."""

    @property
    def value(self) -> float:
        """The best mean from the start for a policy that sees everything, the clock too."""
        return self.worth.value

    @cached_property
    def attainable(self) -> float:
        """That of the best policy found that sees only the observation."""
        if self.observable or self.worth.lead_over(worth := self.problem.worth(self.actions)) == 0:
            return self.value
        return worth.value

    @cached_property
    def observable(self) -> bool:
        """Whether a policy of the observation is optimal from every state: nothing hidden matters.

        Under a time limit, a state is entered at the earliest time that it can be.
        """
        return not self._hides or self._witness is not None

    @cached_property
    def actions(self) -> Ints:
        """(S,) the best policy found that sees only the observation."""
        if self._witness is not None:
            return self._witness
        return search(self.problem, self.best, self.worth)

    @property
    def optimal(self) -> Bools:
        """(S, A) the actions that lose nothing, if the best that sees everything follows."""
        return self.best.optimal

    @property
    def solution(self) -> Solution:
        """``best``, for code that needs γ < 1."""
        if self.problem.gamma == 1:
            raise InputError(f"This needs a discount below 1, such as {option('gamma', 0.99)}.")
        return self.best

    @cached_property
    def best(self) -> Solution:
        """For a policy that sees everything."""
        problem, model = self.problem, self.problem.model
        best = best_solution(model, problem.weights, problem.gamma, self.guess)
        if len(lost := np.flatnonzero(np.isinf(best.sums[:, 0]) & (model.start > 0))):
            raise InputError(
                f"At γ = 1 there is no best total in {model.name}: from "
                f"{model.describe_state(int(lost[0]))}, every policy may go on being paid for "
                f"ever. Give the env a time limit, or discount with {option('gamma', 0.99)}."
            )
        return best

    @cached_property
    def values(self) -> Floats:
        """(S, 2) the best values, and their sizes."""
        return self.best.sums if self.best.unit == 1 else self.best.sums * self.best.unit

    @cached_property
    def worth(self) -> Worth:
        return self.problem.start_worth(self.values)

    @property
    def _hides(self) -> bool:
        return self.problem.model.views is not None or self.problem.limit is not None

    @cached_property
    def _witness(self) -> Ints | None:
        """A policy of the observation that is optimal from every state, if one is found."""
        problem = self.problem
        if not self._hides:
            return self.best.policy
        common = problem.in_all(self.optimal)
        if not common.any(axis=1).all():
            return None
        if problem.gamma < 1:
            return common.argmax(axis=1)[problem.views]
        for policy in self._keeping_to(common):
            if not lead(self.values, problem.values(policy))[problem.live].any():
                return policy
        return None

    def _keeping_to(self, common: Bools) -> Iterator[Ints]:
        problem, taken = self.problem, as_choices(self.best.policy, common.shape[1])
        own = problem.by_view(lambda states: taken[states], np.flatnonzero(problem.live))
        yield ((own + 1) * common).argmax(axis=1)[problem.views]
        yield from keeping_to(problem, common)
