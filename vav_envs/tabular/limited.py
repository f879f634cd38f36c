"""Undiscounted values under a time limit, by backward induction.

A state's value depends on the time. Only that at the earliest time at which the state can be
entered is kept, so nothing of the size states × steps is held.
"""

import numpy as np

from vav_envs.arrays import Floats
from vav_envs.tabular.choices import ActionValues, allowed_actions, step_rewards
from vav_envs.tabular.dynamics import chosen
from vav_envs.tabular.graphs import fewest_steps
from vav_envs.tabular.model import TabularModel
from vav_envs.tabular.solver import within_masks


def earliest_times(model: TabularModel) -> Floats:
    """(S,) the fewest allowed steps from a start to each state."""
    return fewest_steps(model.dynamics.links(within_masks(model)), model.start > 0)


def limited_values(model: TabularModel, weights: Floats, limit: int) -> ActionValues:
    """Each action's worth if the best policy that sees the clock follows.

    In a state that there is no time to reach, every allowed action is worth nothing.
    """
    rewards, allowed = step_rewards(model, weights), allowed_actions(model)
    barred = np.where(allowed, 0.0, -np.inf)
    steps_left = limit - earliest_times(model)
    order = np.argsort(steps_left)
    in_order = steps_left[order]
    done = int(np.searchsorted(in_order, 0, side="right"))
    kept, values = np.zeros_like(rewards), np.zeros((model.n_states, 2))
    for left in range(1, limit + 1):
        q, before = rewards + model.dynamics.next_values(values), values
        values = chosen(q, (q[..., 0] + barred).argmax(axis=1))
        # Once more time changes nothing, the rest of the steps would repeat this one.
        settled = np.array_equal(values[order[done:], 0], before[order[done:], 0])
        due = len(order) if settled else int(np.searchsorted(in_order, left, side="right"))
        kept[order[done:due]] = q[order[done:due]]
        done = due
        if settled:
            break
    q_values = kept[..., 0] + barred
    return ActionValues(q_values, kept[..., 1], q_values.argmax(axis=1))
