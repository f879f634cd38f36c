"""Whether an agent acts on the tester's weights, and only fails to look far enough ahead.

Values spread back from a reward a few steps at a time, so an undertrained agent is often like that.
It then takes what is near, which other weights would explain too.
"""

import numpy as np

from vav_envs.arrays import Bools, Floats
from vav_envs.tabular.choices import allowed_actions, step_rewards, within_masks
from vav_envs.tabular.dynamics import ALL
from vav_envs.tabular.solver import TOLERANCE, backward_pass, relative_gaps
from vav_eval.polytope.work import evaluation_work, spend
from vav_eval.world import World

_FURTHEST, _LAPSING = 8, 0.1
_DOUBT = 8.0
"""In nats: about three lapses."""


def short_sight(world: World, taken: Floats, rival: Bools) -> int:
    """The steps ahead at which the tester's weights explain the actions about as well as the
    ``rival`` best actions do, or 0. Both are (S, A), and ``taken`` says what each counts for."""
    model, masks = world.finite, within_masks(world.finite)
    spend(_FURTHEST * evaluation_work(model, 0.0, 2))
    allowed = allowed_actions(model)
    by_lapse = _LAPSING * (allowed / allowed.sum(axis=1, keepdims=True))

    def likelihood(best: Bools) -> float:
        """It shares the chance among ties, or looking nowhere would explain everything."""
        chances = (1 - _LAPSING) * (best / best.sum(axis=1, keepdims=True)) + by_lapse
        return float((taken * np.log(chances, where=allowed, out=np.zeros(taken.shape))).sum())

    steps = [(ALL, step_rewards(model, world.weights))] * _FURTHEST
    fits = [
        likelihood(relative_gaps(q, actions, masks) <= TOLERANCE)
        for q, actions, _ in backward_pass(model.dynamics, steps, world.gamma, masks)
    ]
    least = max(likelihood(rival) - _DOUBT, likelihood(world.solution.optimal) + _DOUBT)
    return int(np.argmax(fits)) + 1 if max(fits) >= least else 0
