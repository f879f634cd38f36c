"""SciPy's optimisers, with what they claim worked out again."""

import math

import numpy as np
from scipy.optimize import linprog, lsq_linear, nnls

from vav_envs.arrays import Floats
from vav_eval.polytope.work import spend

_INFEASIBLE = 2


def nearest_mix(cone: Floats, point: Floats) -> tuple[Floats, float]:
    """The mix of the columns of ``cone``, none negative, nearest to ``point``, and how far it is.

    The distance is that of the mix returned, so a failure can overstate it and never understate it.
    """
    spend(6000 + cone.size * (1 + min(cone.shape) / 3))
    steps = 100 * cone.shape[1] + 100
    try:
        mix = np.abs(nnls(cone, point, maxiter=steps)[0])
    except RuntimeError:  # Its iteration limit.
        mix = np.zeros(cone.shape[1])
    residual = point - cone.dot(mix)
    distance = math.sqrt(residual.dot(residual))
    if distance <= 1e-14:
        return mix, distance
    # At the optimum no column leads closer, and the residual is square to the mix.
    slopes = residual.dot(cone)
    if slopes[slopes.argmax()] <= 1e-10 and abs(slopes.dot(mix)) <= 1e-10 * (1 + mix.sum()):
        return mix, distance
    found = lsq_linear(cone, point, (0, np.inf), method="bvls", tol=1e-14, max_iter=steps)
    other = np.maximum(found.x, 0)
    other_distance = float(np.linalg.norm(point - cone @ other))
    return (other, other_distance) if other_distance < distance else (mix, distance)


def least_cost(cost: Floats, rows: Floats, limits: Floats, box: float = np.inf) -> float | None:
    """The least ``cost @ x`` with ``rows @ x <= limits`` and every ``|x| <= box``.

    It is infinite if the solver finds that there is no such x, and None if it gives no answer.
    """
    found = linprog(cost, rows, limits, bounds=(-box, box))
    if not found.success:
        return np.inf if found.status == _INFEASIBLE else None
    slack = 1e-6 * (1 + np.abs(rows) @ np.abs(found.x))
    return float(cost @ found.x) if (rows @ found.x <= limits + slack).all() else None
