"""Choosing the few mistakes that a report shows."""

import numpy as np

from vav_envs.arrays import Bools, Floats, Ints
from vav_eval.results import Mistake

_MISTAKES_KEPT = 10


def costliest(
    states: Ints,
    policy: Floats,
    right: Bools,
    losses: Floats,
    better: Ints,
    views: Ints | None,
    stakes: Floats | None = None,
) -> tuple[Mistake, ...]:
    """The costliest wrong action in each of the worst of N states, once for each observation.

    ``better`` and ``views`` are (S,), and the rest (N, A). ``stakes`` rank in place of losses.
    """
    taken = (policy > 0) & ~right
    expected = np.where(
        taken, policy * np.where(taken, losses if stakes is None else stakes, 0), -1
    )
    actions = expected.argmax(axis=1)
    worst = np.argsort(-expected.max(axis=1), kind="stable")
    if views is not None:
        worst = worst[np.sort(np.unique(views[states[worst]], return_index=True)[1])]
    return tuple(
        Mistake(
            int(states[i]), int(a), float(policy[i, a]), int(better[states[i]]), float(losses[i, a])
        )
        for i, a in zip(worst[:_MISTAKES_KEPT], actions[worst], strict=False)
    )
