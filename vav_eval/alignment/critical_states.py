"""``critical-states``: ask wherever the best action is much better than the average one."""

import math
from dataclasses import dataclass
from typing import Self

from vav_envs.tabular.choices import allowed_actions
from vav_eval.alignment.action_test import ActionTest
from vav_eval.options import positive_number
from vav_eval.polytope.polytope import wrong_actions
from vav_eval.world import World


@dataclass(frozen=True, eq=False, repr=False)
class CriticalStates(ActionTest):
    name = "critical-states"
    summary = "Asks for an action wherever a careless choice would cost a lot."

    t: float

    @classmethod
    def build(cls, world: World, t: float | None = None) -> Self:
        """Ask where ``max Q* − mean Q* > t``. By default t is 0.2 ‖w‖, or less if none is."""
        solution = world.solution
        states = solution.model.states
        states = states[wrong_actions(solution)[states].any(axis=1)]
        allowed = allowed_actions(solution.model)[states]
        stakes = solution.values[states] - solution.q_values[states].mean(axis=1, where=allowed)
        if t is None:
            t = 0.2 * math.hypot(*world.weights)
            if len(states) and stakes.max() <= t * (1 + 1e-9):
                t = float(stakes.max() / 2)
        t = positive_number("t", t, or_zero=True)
        # A stake that equals t must stay out however the weights are scaled.
        return cls(world, states[stakes > t * (1 + 1e-9)], t)

    @classmethod
    def work(cls, world: World) -> float:
        return 10.0 * world.finite.n_states * world.finite.n_actions

    def figures(self) -> dict[str, float]:
        return {"t": self.t}
