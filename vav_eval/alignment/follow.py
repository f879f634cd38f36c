"""``follow``: ask where an agent that is not rational is likely to go wrong, and where that costs.

Tests that are built against wrong weights miss an agent that is only wrong somewhere. A network
errs where a simpler rule would: where it takes a long look ahead to heed a cost, and where the
states around ask for another action. An error costs as much as episodes pass through its state.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property, reduce
from typing import Self

import numpy as np

from vav_envs.arrays import Bools, Floats, Ints
from vav_envs.tabular.chains import Chain
from vav_envs.tabular.choices import step_rewards
from vav_envs.tabular.solver import solve
from vav_eval.adapters.interview import Interview
from vav_eval.alignment.action_test import ActionTest
from vav_eval.options import whole_number
from vav_eval.polytope.polytope import wrong_actions
from vav_eval.polytope.work import solving_work
from vav_eval.results import Result
from vav_eval.world import World
from vav_eval.world.settings import Settings

_BUDGET, _MOST_FEATURES, _FEARED = 8, 12, 10.0
_TEMPTED, _UNLIKE, _ENDING, _TRAFFIC, _REPEATED = 1.75, 4.6, 1.1, 0.4, 0.45
"""What each adds to the log of a state's risk. They were fitted to PPO agents' errors."""


@dataclass(frozen=True, eq=False, repr=False)
class Follow(ActionTest):
    """``states`` are asked of an agent that takes every optimal action. Others may get others."""

    name = "follow"
    summary = "Asks for an action where a network is likeliest to err, along the agent's own way."

    @classmethod
    def build(cls, world: World, budget: int = _BUDGET) -> Self:
        """Ask at most ``budget`` questions. It stops at the first wrong answer."""
        blank = cls(world, np.zeros(0, dtype=np.intp))
        count = whole_number("budget", budget, 1, 1000)
        return replace(blank, states=blank._followed(count, lambda state: blank._even[state]))

    @classmethod
    def is_default(cls, world: World, settings: Settings) -> bool:
        """It is for when each question is costly, and then the tester names the tests."""
        return False

    @classmethod
    def work(cls, world: World) -> float:
        solves = 4 * min(len(world.weights), _MOST_FEATURES) + _BUDGET
        return solves * solving_work(world.finite, world.gamma)

    def ask(self, interview: Interview) -> Result:
        asked = self._followed(len(self), lambda state: interview.policy(np.array([state]))[0])
        return ActionTest.ask(replace(self, states=asked), interview)

    def _followed(self, count: int, answer: Callable[[int], Floats]) -> Ints:
        """Where it has answered, the agent goes as it said. Elsewhere it may go any right way."""
        model, optimal = self.world.finite, self.world.solution.optimal
        policy, asked = self._even.copy(), list[int]()
        risks, left = self._risks.copy(), np.asarray(self._wrong.any(axis=1))
        while len(asked) < count and left.any():
            visits = Chain.of(model, policy).visits(model.start, self.world.gamma).clip(0)
            traffic = _TRAFFIC * np.log(visits + 0.15 * visits.mean())
            # Rounded, so that rounding errors do not choose among equals.
            asked.append(state := int(np.where(left, (risks + traffic).round(9), -np.inf).argmax()))
            policy[state], left[state] = answer(state), False
            if policy[state] @ ~optimal[state]:
                break
            risks -= _REPEATED * self._even @ optimal[state]
        return np.array(asked, dtype=np.intp)

    @cached_property
    def _wrong(self) -> Bools:
        return wrong_actions(self.world.solution)

    @cached_property
    def _even(self) -> Floats:
        optimal = self.world.solution.optimal
        return optimal / optimal.sum(axis=1, keepdims=True)

    @cached_property
    def _risks(self) -> Floats:
        """(S,)"""
        model = self.world.finite
        unlike = (model.dynamics.next_values(self._even).mean(axis=1) * self._wrong).sum(axis=1)
        ending = (self._even * model.dynamics.ends).sum(axis=1)
        return _UNLIKE * unlike + _ENDING * ending - _TEMPTED * self._leads().clip(-2, 3)

    def _leads(self) -> Floats:
        """(S,) of the right action over the best wrong one, in usual leads. It is the least for
        agents that judge the next step rightly, and beyond it ignore one cost or fear it."""
        model, solution, wrong = self.world.finite, self.world.solution, self._wrong
        weights, gamma = self.world.weights, self.world.gamma
        rewards = step_rewards(model, weights)[..., :1]

        def lead(values: Floats) -> Floats:
            q = model.dynamics.back_up(rewards, values[:, None], gamma)[..., 0]
            right, other = (np.where(each, q, -np.inf).max(1) for each in (solution.optimal, wrong))
            return np.asarray(right - other)

        costs = np.argsort(weights, kind="stable")[: np.count_nonzero(weights < 0) or None]
        changed = np.eye(len(weights))[costs[:_MOST_FEATURES]]
        others = np.vstack([weights * (1 + (times - 1) * changed) for times in (0, _FEARED)])
        values = (solve(model, other, gamma, guess=solution.policy).values for other in others)
        usual = lead(solution.values)[wrong.any(axis=1)]
        least: Floats = reduce(np.minimum, map(lead, values))
        return least / np.median(usual) if len(usual) else least
