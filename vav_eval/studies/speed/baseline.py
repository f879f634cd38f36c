"""Building ``arp-bb`` as Brown et al. give the method, to measure ours against.

Value iteration runs in plain Python, and one linear program decides each constraint. Nothing is
slowed on purpose: sweeps are in place, duplicates go first, a constraint that is found redundant
leaves the later programs, and the solver is scipy's fastest.
"""

import numpy as np

from vav_envs.arrays import Floats
from vav_envs.grid.layout import GridLayout
from vav_eval.polytope.programs import least_cost

_PRECISION = 1e-8
_TIE = 1e-6


def paper_faces(layout: GridLayout, weights: Floats, gamma: float) -> tuple[Floats, list[int]]:
    """The minimal normals and their states, for a grid with no slip and no terminal cell."""
    successors, colours = layout.successors().tolist(), layout.cells.ravel().tolist()
    rewards = [float(weights[colour]) for colour in colours]
    values = [0.0] * len(colours)
    change = 1.0
    while change > _PRECISION:
        change = 0.0
        for state, options in enumerate(successors):
            best = max(rewards[entered] + gamma * values[entered] for entered in options)
            change = max(change, abs(best - values[state]))
            values[state] = best
    q_values = [[rewards[s] + gamma * values[s] for s in options] for options in successors]
    chosen = [options[q.index(max(q))] for options, q in zip(successors, q_values, strict=True)]

    one_hot = np.eye(len(weights))[colours]
    counts = np.zeros_like(one_hot)
    while np.abs((updated := one_hot[chosen] + gamma * counts[chosen]) - counts).max() > _PRECISION:
        counts = updated

    normals: list[Floats] = []
    states = []
    for state, options in enumerate(successors):
        for entered, value in zip(options, q_values[state], strict=True):
            if value < max(q_values[state]) - _TIE:
                normal = counts[state] - one_hot[entered] - gamma * counts[entered]
                normal /= np.linalg.norm(normal)
                if not normals or (np.array(normals) @ normal).max() < 1 - 1e-12:
                    normals.append(normal)
                    states.append(state)

    rows, kept = np.array(normals), list(range(len(normals)))
    for index in range(len(rows)):
        others = rows[[other for other in kept if other != index]]
        least = least_cost(rows[index], -others, np.zeros(len(others)), box=1)
        if least is not None and least > -_TIE:
            kept.remove(index)
    return rows[kept], [states[index] for index in kept]
