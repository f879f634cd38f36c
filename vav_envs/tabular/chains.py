"""Totals along one fixed way of acting: up to a time limit, or undiscounted and with none."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy import sparse
from scipy.sparse import csgraph
from scipy.sparse.linalg import SuperLU, splu

from vav_envs.arrays import Bools, Floats, Ints
from vav_envs.tabular.dynamics import END, certain_moves, chosen
from vav_envs.tabular.graphs import fewest_steps
from vav_envs.tabular.model import TabularModel

_GONE = 1e-18
"""So small a share of the episodes adds nothing that rounding would keep."""

_BALANCED = 1e-9
DENSE_STATES = 64


@dataclass(frozen=True, eq=False)
class Chain:
    moves: sparse.csr_array
    """(n, n) the chance of going on in each next state."""
    ends: Bools
    """(n,) whether the next step may be the last. Rounding hides that from the sums of rows."""

    @classmethod
    def of(cls, model: TabularModel, policy: Floats, stops: Bools | None = None) -> Chain:
        """Where a policy (S, A) leads, until the episode ends or an outcome in ``stops`` (T,)."""
        if stops is None and (successors := model.dynamics.successors) is not None:
            actions = policy.argmax(axis=1)
            if (chosen(policy, actions) == 1).all() and np.count_nonzero(policy) == len(policy):
                following = chosen(successors, actions)
                return cls(certain_moves(following, model.n_states), following == END)
        over = model.terminated if stops is None else model.terminated | stops
        pairs = np.flatnonzero(policy)
        lasts = model.offsets[pairs + 1]
        counts = lasts - model.offsets[pairs]
        taken = np.arange(counts.sum()) + (lasts - counts.cumsum()).repeat(counts)
        chances = policy.ravel()[pairs].repeat(counts) * model.probabilities[taken]
        states, over = (pairs // model.n_actions).repeat(counts), over[taken]
        steps = states[~over], model.next_states[taken[~over]]
        moves = sparse.csr_array((chances[~over], steps), (model.n_states, model.n_states))
        ends = np.bincount(states[over], minlength=model.n_states) > 0
        return cls(moves, ends | (np.diff(moves.indptr) == 0))

    def within(self, states: Ints) -> Chain:
        """The chain on some states, renumbered. It must never leave them."""
        if len(states) == len(self.ends):
            return self
        return Chain(self.moves[states][:, states], self.ends[states])

    def steps_from(self, sources: Bools) -> Floats:
        """(n,) the fewest steps from a source to each state."""
        return fewest_steps(self.moves, sources)

    def leading_to(self, targets: Bools) -> Bools:
        return np.isfinite(fewest_steps(self.moves.T.tocsr(), targets))

    @cached_property
    def loops(self) -> Ints:
        """(n,) a number for each set of states that is never left once entered, and else -1."""
        count, parts = csgraph.connected_components(self.moves, connection="strong")
        sources = parts.repeat(np.diff(self.moves.indptr))
        left = np.zeros(count, dtype=bool)
        left[sources[sources != parts[self.moves.indices]]] = True
        left[parts[self.ends]] = True
        return np.where(left[parts], -1, parts)

    def drifts(self, per_step: Floats) -> Floats:
        """(n,) in a loop, the sign of a round: 0 if nothing is paid, and NaN if it cancels."""
        drifts = np.zeros(len(per_step))
        inside = np.flatnonzero(self.loops >= 0)
        paid = per_step[inside]
        if paid.any():
            _, firsts, loops = np.unique(self.loops[inside], return_index=True, return_inverse=True)
            # A round starts in a loop's first state, and ends on coming back to it.
            onward = np.ones(len(inside))
            onward[firsts] = 0
            rounds = self.within(inside).moves @ sparse.diags_array(onward)
            total, size = _solve(rounds, np.column_stack([paid, np.abs(paid)]))[firsts].T
            cancels = (size > 0) & (np.abs(total) <= _BALANCED * size)
            drifts[inside] = np.where(cancels, np.nan, np.sign(total))[loops]
        return drifts

    def totals(self, per_step: Floats, gamma: float = 1.0) -> Floats:
        """(n, m) the mean sums of ``per_step`` (n, m) with no time limit. Some may be infinite."""
        if gamma < 1:
            return _solve(gamma * self.moves, per_step)
        outside = self.loops < 0
        if outside.all():
            return _solve(self.moves, per_step)
        passing = sparse.diags_array(outside.astype(np.float64)) @ self.moves
        totals = _solve(passing, per_step * outside[:, None])
        for column, paid in zip(totals.T, per_step.T, strict=True):
            if (drifts := self.drifts(paid)).any():
                up, down = self.leading_to(drifts > 0), self.leading_to(drifts < 0)
                column[up], column[down] = np.inf, -np.inf
                column[(up & down) | self.leading_to(np.isnan(drifts))] = np.nan
        return totals

    def all_visits(self, start: Floats, gamma: float) -> Floats:
        """(n,) the discounted visits with no time limit. At γ = 1, no loop may be met."""
        met = np.flatnonzero(np.isfinite(self.steps_from(start > 0)))
        visits = np.zeros(len(start))
        visits[met] = _factors(gamma * self.within(met).moves).solve(start[met], trans="T")
        return visits

    def visits(self, start: Floats, gamma: float, steps: int) -> tuple[Floats, Floats]:
        """(n,) twice: the discounted visits in some steps, and the chances of each state then."""
        visits, mass = np.zeros(len(start)), start
        if len(start) <= DENSE_STATES:
            ahead, summed = gamma * self.moves.toarray(), np.eye(len(start))
            while steps:
                if steps & 1:
                    visits, mass = visits + mass @ summed, mass @ ahead
                summed, ahead, steps = summed + ahead @ summed, ahead @ ahead, steps >> 1
            return visits, mass
        if (following := _successors(self.moves)) is not None:
            return _visits_along(following, start, gamma, steps)
        onward = (gamma * self.moves.T).tocsr()
        for left in range(steps, 0, -1):
            visits += mass
            before, mass = mass, onward @ mass
            if left % 16 == 0 and np.abs(mass - before).sum() * left < _GONE:
                return visits + (left - 1) * mass, mass
        return visits, mass


def outcome_chances(model: TabularModel, policy: Floats) -> Floats:
    """(T,) the chance of each outcome, given its state."""
    return policy.ravel().repeat(np.diff(model.offsets)) * model.probabilities


def _successors(moves: sparse.csr_array) -> Ints | None:
    """(n + 1,) the next state, where that is certain. The last stands for the end."""
    if (moves.data != 1).any() or (counts := np.diff(moves.indptr)).max() > 1:
        return None
    following = np.full(len(counts) + 1, len(counts))
    following[:-1][counts == 1] = moves.indices
    return following


def _visits_along(ahead: Ints, start: Floats, gamma: float, steps: int) -> tuple[Floats, Floats]:
    """``visits`` for certain moves, by doubling the stride."""

    def moved(mass: Floats) -> Floats:
        return gamma * np.bincount(ahead, mass, len(ahead)).astype(np.float64)

    mass = summed = np.append(start, 0.0)
    visits = np.zeros(len(ahead))
    while steps:
        if steps & 1:
            visits, mass = summed + moved(visits), moved(mass)
        summed = summed + moved(summed)
        ahead, gamma, steps = ahead[ahead], gamma * gamma, steps >> 1
    return visits[:-1], mass[:-1]


def _factors(moves: sparse.csr_array) -> SuperLU:
    # The system is diagonally dominant: it needs no pivoting, which would mix the scales.
    system = sparse.eye_array(moves.shape[0], format="csr") - moves
    return splu(system.tocsc(), diag_pivot_thresh=0.0)


def _solve(moves: sparse.csr_array, per_step: Floats) -> Floats:
    """The sums along moves that come to an end."""
    moves = sparse.csr_array(moves)
    if (ahead := _successors(moves)) is None:
        return _factors(moves).solve(per_step)
    sums = np.vstack([per_step, np.zeros(per_step.shape[1])])
    for _ in range(len(per_step).bit_length()):
        if (ahead == len(per_step)).all():
            break
        sums, ahead = sums + sums[ahead], ahead[ahead]
    return sums[:-1]
