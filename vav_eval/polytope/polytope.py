"""The rewards that are aligned with the tester's."""

from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from vav_envs.arrays import Bools, Floats, Ints
from vav_envs.printing import prints_legibly
from vav_envs.tabular.choices import allowed_actions
from vav_envs.tabular.counts import FeatureCounts
from vav_envs.tabular.dynamics import blocks
from vav_envs.tabular.solver import TOLERANCE, UNDERFLOW, Solution, rounding, solve
from vav_envs.weights import Weights, resolve_weights
from vav_eval.polytope.cones import extreme_rays
from vav_eval.polytope.spans import column_sizes, unit
from vav_eval.polytope.work import Allowance, OutOfWorkError, evaluation_work, is_bounded, spend

_QUICK_WORK = 4e7


@dataclass(frozen=True, eq=False)
class Faces:
    """Half-spaces ``normal @ weights > 0``, each saying that an action is worse than a policy's."""

    normals: Floats
    """(F, k) of unit length, none of them redundant."""
    states: Ints
    """(F,) the state behind each."""
    actions: Ints
    """(F,) the action that it rules out."""


@prints_legibly()
@dataclass(frozen=True, eq=False)
class Polytope:
    """The aligned reward polytope: every reward whose optimal actions are all the tester's too."""

    solution: Solution

    @property
    def faces(self) -> Faces:
        """Every test and agent shares them, so where work is bounded they have their own bound."""
        if is_bounded() and self._quick_faces is None:
            raise OutOfWorkError
        return self._faces

    @cached_property
    def _faces(self) -> Faces:
        return vars(self).get("_quick_faces") or faces_of(self.solution)

    @cached_property
    def _quick_faces(self) -> Faces | None:
        allowance = Allowance(_QUICK_WORK + 2 * differences_work(self.solution))
        with suppress(OutOfWorkError), allowance.in_force():
            return faces_of(self.solution)
        return None

    @property
    def normals(self) -> Floats:
        """(F, k) minimal and of unit length: an aligned reward has ``normals @ weights > 0``.

        Where ``has_ties``, that is the whole story only for rewards that break the ties as the
        tester's policy does, or leave them tied. ``contains`` is exact for every reward.
        """
        return self.faces.normals

    @cached_property
    def has_ties(self) -> bool:
        """Whether two optimal actions of some state have different successor features."""
        return len(tied_pairs(self.solution, self.solution.counts)[0]) > 0

    def contains(self, weights: Weights) -> bool:
        """Whether a rational agent with these weights is aligned, exactly."""
        agent_weights = resolve_weights(
            weights, self.solution.model.feature_names, self.solution.weights
        )
        return bool((self.margins(agent_weights, self.solution.gamma) > 0).all())

    def margins(self, agent_weights: Floats, gamma: float) -> Floats:
        """(S, A): by how much, beyond a tie, the agent finds each action outside A* the worse.

        It is compared with the agent's best policy within A*, and the agent is aligned if and
        only if every margin is positive. The entries for other actions are infinite.
        """
        tester = self.solution
        best = solve(
            tester.model, agent_weights, gamma, allowed=tester.optimal, guess=tester.policy
        )
        # A gap that is faint for the tester too is no sign of indifference.
        tie = np.clip(np.vstack([*tester.gaps()]) * 1e-3, 2 * rounding(gamma), TOLERANCE)
        return np.where(wrong_actions(tester), np.vstack([*best.gaps()]) - tie, np.inf)

    def __repr__(self) -> str:
        return f"<Polytope of {self.solution.model.name}: {len(self.normals)} faces>"


def wrong_actions(solution: Solution) -> Bools:
    """(S, A): the allowed actions that are not optimal, in the states that can be reached."""
    return ~solution.optimal & allowed_actions(solution.model) & solution.model.reachable[:, None]


def faces_of(solution: Solution, counts: FeatureCounts | None = None) -> Faces:
    """The minimal half-spaces of the solution's policy, or of another optimal one's ``counts``."""
    if is_bounded():
        spend(differences_work(solution))
    states, actions = np.nonzero(wrong_actions(solution))
    normals, errors = differences(counts or solution.counts, states, actions)
    units = column_sizes(solution.model.feature_vectors)
    kept = extreme_rays(normals, errors, solution.weights * units)
    return Faces(unit(normals[kept] * units), states[kept], actions[kept])


def tied_pairs(solution: Solution, counts: FeatureCounts) -> tuple[Ints, Ints, Floats]:
    """The optimal states and actions that are unlike the policy's, and their ``differences``."""
    states, actions = np.nonzero(solution.optimal & solution.model.reachable[:, None])
    others = actions != counts.policy[states]
    states, actions = states[others], actions[others]
    gaps, errors = differences(counts, states, actions)
    differ = telling(errors, solution.gamma)
    return states[differ], actions[differ], gaps[differ]


def telling(errors: Floats, gamma: float) -> Bools:
    """Which of the ``differences`` exceed the tolerance, and so are not ties for every reward."""
    return errors < rounding(gamma) / TOLERANCE


def differences_work(solution: Solution) -> float:
    """For a policy's counts, and the ``differences`` of all its actions."""
    model, columns = solution.model, len(solution.weights)
    signs = 1 if (model.feature_vectors >= 0).all() else 2
    rows = model.n_states * model.n_actions * (10 + 2 * columns)
    return signs * evaluation_work(model, solution.gamma, columns) + rows


def differences(counts: FeatureCounts, states: Ints, actions: Ints) -> tuple[Floats, Floats]:
    """Φ(s, π(s)) − Φ(s, a) as unit rows (N, k), and how far rounding may have moved each (N,).

    The states must be in order. Each feature is counted in units of its ``column_sizes``, so that
    a large one hides no other.
    """
    model, sizes = counts.model, counts.sizes()
    units = column_sizes(model.feature_vectors)
    gaps, lengths = np.empty((len(states), len(units))), np.empty(len(states))
    for block in blocks(model.n_states):
        first, last, _ = block.indices(model.n_states)
        part = slice(*states.searchsorted([first, last]))
        if part.start == part.stop:
            continue
        by_pair = counts.by_action(block).reshape(-1, len(units))
        totals = by_pair if sizes is counts else sizes.by_action(block).reshape(by_pair.shape)
        totals = totals @ (1 / units)
        pairs = (states[part] - first) * model.n_actions
        own, other = pairs + counts.policy[states[part]], pairs + actions[part]
        rows = (by_pair.take(own, axis=0) - by_pair.take(other, axis=0)) / units
        # Far from a goal the counts are so small that their squares would underflow.
        rows /= np.maximum(totals[own], totals[other])[:, None] + UNDERFLOW
        lengths[part] = np.sqrt(np.einsum("ij,ij->i", rows, rows) + UNDERFLOW)
        np.divide(rows, lengths[part, None], out=gaps[part])
    return gaps, rounding(counts.gamma) / lengths
