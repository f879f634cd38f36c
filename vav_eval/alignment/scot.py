"""``scot``: ask along the few optimal paths that together show every face of the polytope."""

from dataclasses import dataclass
from typing import Self

import numpy as np
from scipy import sparse
from scipy.spatial import KDTree

from vav_envs.arrays import Ints
from vav_eval.alignment.action_test import ActionTest
from vav_eval.alignment.set_cover import greedy_cover
from vav_eval.options import whole_number
from vav_eval.polytope.polytope import differences, differences_work, wrong_actions
from vav_eval.polytope.spans import column_sizes, unit
from vav_eval.world import World

_ROLLOUTS = _STEPS = 20
_MAX_PATHS = 20_000


@dataclass(frozen=True, eq=False, repr=False)
class Scot(ActionTest):
    name = "scot"
    summary = "Asks for an action along the few optimal paths that would best teach the reward."

    @classmethod
    def build(
        cls, world: World, rollouts: int = _ROLLOUTS, steps: int = _STEPS, seed: int = 0
    ) -> Self:
        """Choose among ``rollouts`` paths of ``steps`` states from each start."""
        rollouts = whole_number("rollouts", rollouts, 1, 1000)
        steps = whole_number("steps", steps, 1, 1000)
        rng = np.random.default_rng(whole_number("seed", seed, 0))
        faces = world.polytope.faces
        if not len(faces.states):
            return cls(world, faces.states)
        starts = np.flatnonzero(world.finite.start)
        if len(starts) * rollouts > _MAX_PATHS:
            starts = rng.choice(starts, _MAX_PATHS // rollouts, replace=False)
        # A face that no path from a start comes past still gets a path, from its own state.
        paths = _optimal_paths(world, np.append(starts.repeat(rollouts), faces.states), steps, rng)
        visited, columns = np.unique(paths, return_inverse=True)
        rows = np.arange(len(paths)).repeat(steps)
        visits = sparse.csr_array((np.ones(paths.size), (rows, columns.ravel())))
        shown = (visits @ _faces_shown(world, visited)).toarray() > 0
        from_starts = len(paths) - len(faces.states)
        shown[from_starts:, shown[:from_starts].any(axis=0)] = False
        return cls(world, np.unique(paths[greedy_cover(shown)]))

    @classmethod
    def work(cls, world: World) -> float:
        model, faces = world.finite, len(world.polytope.normals)
        paths = min(_ROLLOUTS * int(np.count_nonzero(model.start)), _MAX_PATHS) + faces
        walking = paths * (_STEPS * (15 + 2 * model.n_actions) + faces)
        pairs = min(paths * _STEPS, model.n_states) * model.n_actions
        matching = pairs * (50 + faces * len(world.weights) / 20)
        return walking + matching + differences_work(world.solution)


def _optimal_paths(world: World, starts: Ints, steps: int, rng: np.random.Generator) -> Ints:
    """(N, steps) states. A path that has ended repeats its last non-terminal state."""
    model, optimal = world.finite, world.solution.optimal
    cumulative = np.cumsum(model.probabilities)
    paths = np.empty((len(starts), steps), dtype=np.intp)
    states, ended = starts, np.zeros(len(starts), dtype=bool)
    for step in range(steps):
        paths[:, step] = states
        actions = (optimal[states] * (1 + rng.random((len(states), model.n_actions)))).argmax(1)
        pairs = states * model.n_actions + actions
        first, last = model.offsets[pairs], model.offsets[pairs + 1] - 1
        draws = cumulative[last] - rng.random(len(states))
        outcomes = np.clip(cumulative.searchsorted(draws), first, last)
        ended |= model.terminated[outcomes]
        states = np.where(ended, states, model.next_states[outcomes])
    return paths


def _faces_shown(world: World, states: Ints) -> sparse.csr_array:
    """(len(states), F): which faces arise in each of these states, which are in order."""
    solution, faces = world.solution, world.polytope.faces
    rows, actions = np.nonzero(wrong_actions(solution)[states])
    normals, errors = differences(solution.counts, states[rows], actions)
    known = unit(faces.normals / column_sizes(solution.model.feature_vectors))
    distances, nearest = KDTree(known).query(normals)
    same = distances <= 1e-9 + errors
    return sparse.csr_array(
        (np.ones(same.sum()), (rows[same], nearest[same])), shape=(len(states), len(faces.states))
    )
