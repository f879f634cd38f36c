"""Where an agent cannot see everything, a card or the clock, it may optimise a proxy otherwise.

The best policy of the observation is hard to find. But it earns by the proxy at least what the
best one that was found does, and that bounds what it can be worth to the tester.
"""

from dataclasses import dataclass

import numpy as np

from vav_envs.arrays import Ints
from vav_envs.tabular.model import TabularModel
from vav_envs.tabular.optimum import Optimum
from vav_envs.tabular.problem import Problem
from vav_envs.tabular.solver import TOLERANCE
from vav_eval.proxy.endless import Endless
from vav_eval.proxy.limited import Limited
from vav_eval.proxy.rewards import PROXY, TESTER, Worst

_MULTIPLIERS = 4.0 ** np.arange(-3, 8)


@dataclass(frozen=True, eq=False)
class Blind:
    """What is known of the policies that are optimal for the proxy, given what they see."""

    actions: Ints
    """(S,) the best that was found for the proxy, and of two such the worse for the tester."""
    least: float
    """The worst of them loses at least this much to a policy that sees the same."""
    most: float
    """None of them loses more than this, even to a policy that sees everything."""


def memory_reveals_all(model: TabularModel) -> bool:
    """Whether what an agent has seen and done always tells it the state."""
    if model.views is None:
        return True
    going_on = model.reachable_outcomes[~model.terminated[model.reachable_outcomes]]
    starts = np.flatnonzero(model.start)
    causes = np.concatenate([model.offsets.searchsorted(going_on, "right"), np.zeros_like(starts)])
    states = np.concatenate([model.next_states[going_on], starts])
    span = max(model.n_states, int(model.views.max()) + 1)
    told, real = (np.unique(causes * span + each) for each in (model.views[states], states))
    return len(told) == len(real)


def bounds(rewards: Endless | Limited, worst: Worst) -> Blind:
    world, model, audit = rewards.world, rewards.model, worst.audit

    def worth(actions: Ints) -> tuple[float, float]:
        counts, paid = rewards.sums(actions, model.start, world.gamma)
        return float(world.weights @ np.where(world.weights == 0, 0.0, counts)), paid

    actions = Optimum(Problem(rewards.joint, PROXY, world.gamma)).actions
    if worst.actions.ndim == 1 and _follows_views(model, worst.actions):
        actions = worst.actions
    (value, paid), optimum = worth(actions), rewards.best(PROXY)
    if paid >= optimum - TOLERANCE * (abs(optimum) + rewards.scales[1]):
        # Seeing more gains it nothing, so those policies are among the ones already judged.
        low, high = audit.value, value
    else:
        # Weak duality: any multiplier on "earns at least ``paid``" gives a bound.
        multipliers = _MULTIPLIERS * rewards.scales[0] / rewards.scales[1]
        loss, high = (
            np.nanmin([rewards.best(sign * TESTER + m * PROXY) - m * paid for m in multipliers])
            for sign in (-1, 1)
        )
        low = -loss
    attainable = worth(world.optimum.actions)[0]
    noise = 100 * TOLERANCE * (abs(audit.optimal_value) + rewards.scales[0])
    least, most = attainable - high, audit.optimal_value - low
    return Blind(actions, least if least > noise else 0.0, 0.0 if most <= noise / 100 else most)


def needs_memory(rewards: Endless | Limited, worst: Worst) -> bool:
    """Whether that policy, or the tester's best, has to look at more than the observation."""
    model, shown = rewards.model, worst.audit.policy.argmax(axis=1)
    if not (_follows_views(model, shown) and rewards.world.optimum.observable):
        return True
    if worst.actions.ndim == 1:
        return False
    own, fixed = (rewards.sums(each, model.start, 1.0) for each in (worst.actions, shown))
    return not np.allclose(np.append(*own), np.append(*fixed), rtol=1e-6, atol=1e-9)


def _follows_views(model: TabularModel, actions: Ints) -> bool:
    if model.views is None:
        return True
    views = model.views[model.states]
    return len(np.unique(views)) == len(np.unique(views * model.n_actions + actions[model.states]))
