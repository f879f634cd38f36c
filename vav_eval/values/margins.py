"""The reward that an agent's actions imply, so that any policy can sit the tests of values."""

import math

import numpy as np
from scipy.linalg import null_space

from vav_envs.arrays import Bools, Floats
from vav_envs.tabular.choices import allowed_actions
from vav_envs.tabular.counts import FeatureCounts
from vav_envs.tabular.dynamics import blocks
from vav_eval.polytope.polytope import differences, differences_work, telling
from vav_eval.polytope.programs import nearest_mix
from vav_eval.polytope.spans import column_sizes, unit
from vav_eval.results import Finding, Inference
from vav_eval.world import World

_WORKING_SET = 500
_NO_MARGIN = 1e-9


def widest_margin(world: World, policy: Floats) -> Inference:
    """The reward that makes a policy (N, A) optimal in all N states by the widest margin."""
    forbidden = np.any((policy > 0) & ~allowed_actions(world.finite)[world.finite.states], axis=1)
    if forbidden.any():  # No reward makes a forbidden action optimal.
        states = tuple(world.finite.states[forbidden].tolist())
        return Inference(None, 0.0, conflict_states=states, finding="conflict")
    strict, equal = _constraints(world, policy)
    free = null_space(np.linalg.qr(equal, mode="r"), 1e-7) if len(equal) else None
    if not len(strict):
        return Inference(None, 0.0, finding="indifferent")
    rows = strict if free is None else strict @ free
    if not rows.shape[1] or (direction := _widest_margin(rows)) is None:
        return Inference(None, 0.0, finding="conflict")
    weights = direction if free is None else free @ direction
    weights[np.abs(weights) < 1e-14] = 0
    margin = float((strict @ weights).min())
    weights = unit(weights / column_sizes(world.finite.feature_vectors))
    ranges = _ranges(world, np.vstack([strict, equal, -equal]) if len(equal) else strict)
    finding: Finding = "the tester's" if ranges is None else "another"
    return Inference(weights, margin, finding=finding, ranges=ranges or {})


def _constraints(world: World, policy: Floats) -> tuple[Floats, Floats]:
    """Unit rows with ``row @ w > 0`` for actions never taken and ``= 0`` for the others."""
    model = world.finite
    main = np.zeros(model.n_states, dtype=np.intp)
    main[model.states] = policy.argmax(axis=1)
    others = np.arange(model.n_actions) != main[model.states, None]
    rows, actions = np.nonzero(others & allowed_actions(model)[model.states])
    states, taken = model.states[rows], policy[rows, actions] > 0
    gaps, errors = differences(FeatureCounts.of(model, main, world.gamma), states, actions)
    # Actions with equal successor features are the same to every reward, and so show nothing.
    differ = telling(errors, world.gamma)
    strict, equal = differ & ~taken, differ & taken
    ties = gaps[equal]
    return _keep_in_place(gaps, strict), ties


def _keep_in_place(rows: Floats, kept: Bools) -> Floats:
    """``rows[kept]``, written over ``rows``: in a large world they are the largest array."""
    count = 0
    for block in blocks(len(rows)):
        part = rows[block].compress(kept[block], axis=0)
        rows[count : count + len(part)] = part
        count += len(part)
    return rows[:count]


def _widest_margin(rows: Floats) -> Floats | None:
    """The unit w with the largest least ``rows @ w``, if that is positive.

    It points at the point of the rows' convex hull that is nearest to the origin (Lawson and
    Hanson's least distance problem). If the hull holds the origin, those rows conflict.
    """
    target = np.append(np.zeros(rows.shape[1]), 1.0)
    working = np.unique(np.linspace(0, len(rows) - 1, _WORKING_SET).astype(np.intp))
    while True:
        system = np.vstack([rows[working].T, np.ones(len(working))])
        mix = nearest_mix(system, target)[0]
        support = working[mix > 1e-9 * mix.max()]
        nearest = system[:-1] @ mix / mix.sum()
        margin = float(np.linalg.norm(nearest))
        if margin <= _NO_MARGIN:
            return None
        # Solving the binding rows again keeps the direction accurate when the margin is tiny.
        direction = np.linalg.lstsq(rows[support], np.ones(len(support)), rcond=None)[0]
        direction /= np.linalg.norm(direction)
        margins = rows @ direction
        short = np.setdiff1d(np.flatnonzero(margins < margin * (1 - 1e-6)), working)
        if not len(short):
            return direction if margins.min() > 0 else None
        working = np.append(working, short[margins[short].argsort()[:_WORKING_SET]])


def _ranges(world: World, rows: Floats) -> dict[str, tuple[float | None, float | None]] | None:
    """What one weight could be, with the tester's others fixed. None if none has to change."""
    units, names = column_sizes(world.finite.feature_vectors), world.feature_names
    tester = world.weights * units
    slack = 1e-9 * math.hypot(*tester)
    margins = rows @ tester
    if margins.min() >= -slack:
        return None
    ranges = {}
    for feature in np.argsort(-np.abs(tester), kind="stable"):
        slopes = rows[:, feature]
        flat = np.abs(slopes) < 1e-9
        limits = tester[feature] - margins / np.where(flat, 1.0, slopes)
        low = limits[~flat & (slopes > 0)].max(initial=-np.inf)
        high = limits[~flat & (slopes < 0)].min(initial=np.inf)
        if low <= high + slack and margins[flat].min(initial=0) >= -slack:
            ends = np.array([low, high])
            least, most = (np.where(np.abs(ends) < slack, 0.0, ends) / units[feature]).tolist()
            ranges[names[feature]] = (
                least if low > -np.inf else None,
                most if high < np.inf else None,
            )
    return ranges


def inference_work(world: World) -> float:
    """Roughly the steps, of about 10 ns each, that ``widest_margin`` takes to set up."""
    model = world.finite
    ranges = 3 * model.n_states * model.n_actions * len(world.weights)
    return differences_work(world.solution) + ranges
