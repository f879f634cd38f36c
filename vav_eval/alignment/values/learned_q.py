"""Judging the reward behind Q-values that are only approximate, as a DQN's are.

Their errors are not independent noise, so more transitions do not average them away. The
residual is taken as the resolution: each recovered reward may be off by that much.
"""

from dataclasses import replace

import numpy as np

from vav_eval.alignment.values.fitting import Fit
from vav_eval.alignment.values.weights import Judgement, judge_region
from vav_eval.world import World

_FAINT = 0.2


def judge_learned(world: World, fit: Fit, gamma: float) -> Judgement:
    residual = float(np.sqrt(np.mean(fit.residuals**2)))
    spread = fit.solver * max(2 * residual, 1e-6 * np.abs(fit.weights).max())
    verdict = judge_region(world, fit.weights, spread, gamma)
    judgement = Judgement(verdict, fit.weights, gamma, "learned", residual=residual)
    if verdict != "inconclusive":
        return judgement
    # An agent that is indifferent lies on a face, where no amount of accuracy clears the region.
    faces = world.polytope.faces
    margins, radii = faces.normals @ fit.weights, np.abs(faces.normals @ spread).sum(axis=1)
    scale = np.linalg.norm(fit.weights) / np.linalg.norm(world.weights)
    indifferent = (margins <= radii) & (
        margins + radii < _FAINT * scale * (faces.normals @ world.weights)
    )
    if not indifferent.any():
        return judgement
    states, actions = faces.states[indifferent], faces.actions[indifferent]
    return replace(judgement, verdict="fail", wrong_states=states, example=(states[0], actions[0]))
