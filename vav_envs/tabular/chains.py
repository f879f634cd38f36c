"""Evaluating one fixed way of acting: sums along it, and visits, at any γ and any time limit."""

from __future__ import annotations

import math
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy import sparse
from scipy.linalg import lapack
from scipy.sparse import csgraph
from scipy.sparse.linalg import splu

from vav_envs.arrays import Bools, Floats, Ints
from vav_envs.tabular.dynamics import SMALL, Dynamics, Policy, blocks, chosen
from vav_envs.tabular.model import TabularModel

_GONE = 1e-18
"""So small a share of the episodes adds nothing that rounding would keep."""
_BALANCED = 1e-9
_SHRINK_ABOVE = 2000
_PATIENCE = 25
"""Without the memory to factorise, sweeps go on this many times as long as they otherwise may."""


@dataclass(frozen=True, eq=False)
class Chain:
    """A policy in a world. It picks the cheapest method that is accurate to rounding there."""

    dynamics: Dynamics
    policy: Policy
    """Where its chances are all zero, the episode ends."""

    @classmethod
    def of(cls, model: TabularModel, policy: Policy) -> Chain:
        return cls(model.dynamics, model.compact(policy))

    @classmethod
    def along(cls, moves: sparse.csr_array, ends: Bools) -> Chain:
        """In a world with one action."""
        dynamics = Dynamics(ends[:, None], lotteries=sparse.csr_array(moves))
        return cls(dynamics, np.zeros(len(ends), dtype=np.intp))

    def __len__(self) -> int:
        return len(self.policy)

    @cached_property
    def moves(self) -> sparse.csr_array:
        """(S, S) the chance of going on in each next state."""
        moves = self.dynamics.moves(self.policy)
        moves.sum_duplicates()
        return moves

    @cached_property
    def ends(self) -> Bools:
        """(S,) whether the next step may be the last."""
        if self.policy.ndim == 1:
            return chosen(self.dynamics.ends, self.policy)
        may_end = np.any(self.dynamics.ends & (self.policy > 0), axis=1)
        return np.asarray(may_end | ~self.policy.any(axis=1))

    def within(self, states: Ints) -> Chain:
        """The chain on some states, renumbered. It must never leave them."""
        if len(states) == len(self):
            return self
        return Chain.along(self.moves[states][:, states], self.ends[states])

    def reachable_from(self, sources: Bools) -> Bools:
        return self.dynamics.reachable_from(sources, self.policy)

    def leading_to(self, targets: Bools) -> Bools:
        return self.dynamics.leading_to(targets, self.policy)

    @cached_property
    def loops(self) -> Ints:
        """(S,) a number for each set of states that is never left once entered, and else -1."""
        if self.dynamics.stages:
            return np.broadcast_to(-1, len(self))
        count, parts = csgraph.connected_components(self.moves, connection="strong")
        sources = parts.repeat(np.diff(self.moves.indptr))
        left = np.zeros(count, dtype=bool)
        left[sources[sources != parts[self.moves.indices]]] = True
        left[parts[self.ends]] = True
        return np.where(left[parts], -1, parts)

    def drifts(self, per_step: Floats) -> Floats:
        """(S,) in a loop, the sign of a round: 0 if nothing is paid, and NaN if it cancels."""
        drifts = np.zeros(len(per_step))
        inside = np.flatnonzero(self.loops >= 0)
        paid = per_step[inside]
        if paid.any():
            _, firsts, loops = np.unique(self.loops[inside], return_index=True, return_inverse=True)
            # A round starts in a loop's first state, and ends on coming back to it.
            onward = np.ones(len(inside))
            onward[firsts] = 0
            moves = self.within(inside).moves
            rounds = Chain.along(moves @ sparse.diags_array(onward), moves @ (1 - onward) > 0)
            total, size = rounds.directly(np.column_stack([paid, np.abs(paid)]), 1)[firsts].T
            cancels = (size > 0) & (np.abs(total) <= _BALANCED * size)
            drifts[inside] = np.where(cancels, np.nan, np.sign(total))[loops]
        return drifts

    def totals(self, per_step: Floats, gamma: float = 1.0, mean: Floats | None = None) -> Floats:
        """(S, m) the mean sums of ``per_step`` (S, m) with no time limit. Some may be infinite.

        Each sum is accurate relative to its own terms, so a faint reward far away is not lost
        beside a large one. If only the largest sum and the ``mean`` (S,) by some shares matter, it
        may be quicker.
        """
        if self.dynamics.is_vast:
            totals = np.array(per_step)
            for stage in reversed(self.dynamics.stages):
                totals[stage] += gamma * (self.dynamics.moves(self.policy, stage) @ totals)
            return totals
        if gamma < 1 or (outside := self.loops < 0).all():
            swept = self._swept(per_step, gamma, mean)
            return self.directly(per_step, gamma) if swept is None else swept
        passing = sparse.diags_array(outside.astype(np.float64)) @ self.moves
        totals = Chain.along(passing, self.ends | ~outside).directly(per_step * outside[:, None], 1)
        for column, paid in zip(totals.T, per_step.T, strict=True):
            if (drifts := self.drifts(paid)).any():
                up, down = self.leading_to(drifts > 0), self.leading_to(drifts < 0)
                column[up], column[down] = np.inf, -np.inf
                column[(up & down) | self.leading_to(np.isnan(drifts))] = np.nan
        return totals

    def visits(self, start: Floats, gamma: float, limit: int | None = None) -> Floats:
        """(S,) the mean discounted visits. At γ = 1 with no limit, no loop may be met.

        They are for summing over, and may be accurate only relative to their total.
        """
        if self.dynamics.is_vast and (limit or math.inf) >= len(self.dynamics.stages):
            visits = np.array(start)
            for stage in self.dynamics.stages:
                if len(states := stage.start + np.flatnonzero(visits[stage])):
                    moves = self.dynamics.moves(self.policy, states)
                    flows = moves.data * (gamma * visits[states]).repeat(np.diff(moves.indptr))
                    np.add.at(visits, moves.indices, flows)
            return visits
        if limit is not None and len(self) <= SMALL:  # Cutting it down would cost more.
            return self.walk(start, gamma, limit)[0]
        met, visits = np.flatnonzero(self.reachable_from(start > 0)), np.zeros(len(self))
        chain, start = self.within(met), start[met]
        if limit is not None:
            visits[met] = chain.walk(start, gamma, limit)[0]
        elif (found := chain._swept(start[:, None], gamma, transposed=True)) is not None:
            visits[met] = found[:, 0]
        elif chain._following is not None:
            visits[met] = chain.walk(start, gamma, math.ceil(chain._longest(gamma)))[0]
        else:
            visits[met] = chain._factorised(start[:, None], gamma, True)[:, 0]
        return visits

    def walk(self, start: Floats, gamma: float, steps: int) -> tuple[Floats, Floats]:
        """(S,) twice: the discounted visits in some steps, and the chances of each state then."""
        visits, mass = np.zeros(len(start)), start
        if self._following is not None:
            return _walk_along(self._following, start, gamma, steps)
        if len(self) <= SMALL:
            ahead, summed = gamma * self._dense, np.eye(len(start))
            while steps:
                if steps & 1:
                    visits, mass = visits + mass @ summed, mass @ ahead
                summed, ahead, steps = summed + ahead @ summed, ahead @ ahead, steps >> 1
            return visits, mass
        onward = (gamma * self.moves).T
        for left in range(steps, 0, -1):
            visits += mass
            before, mass = mass, onward @ mass
            if left % 16 == 0 and np.abs(mass - before).sum() * left < _GONE:
                return visits + (left - 1) * mass, mass
        return visits, mass

    def directly(self, per_step: Floats, gamma: float) -> Floats:
        """``totals`` that are finite, by doubling along paths, or else by a factorisation."""
        if self._following is None:
            return self._factorised(per_step, gamma)
        sums = np.zeros((len(self) + 1, per_step.shape[1]))
        sums[:-1] = per_step
        _double(sums, self._following, gamma, 1, self._longest(gamma))
        return sums[:-1]

    @cached_property
    def _following(self) -> Ints | None:
        """(S + 1,) the next state, where that is certain. The last stands for the end."""
        following = np.full(len(self) + 1, len(self))
        if self.policy.ndim == 1 and self.dynamics.successors is not None:
            np.copyto(
                following[:-1], chosen(self.dynamics.successors, self.policy), where=~self.ends
            )
        elif len(self) <= SMALL or (self.moves.data != 1).any():
            return None
        else:
            following[:-1][np.diff(self.moves.indptr) > 0] = self.moves.indices
        return following

    @property
    def _dense(self) -> Floats:
        if len(self) > SMALL:
            return self.moves.toarray()
        if self.policy.ndim == 1:
            return chosen(self.dynamics.dense, self.policy)
        return np.einsum("sa,sat->st", self.policy, self.dynamics.dense)

    def _longest(self, gamma: float) -> float:
        """The steps after which the rest of a certain path is below rounding, or underflows."""
        longest = len(self) // self.dynamics.n_copies
        if gamma in (0, 1):
            return longest if gamma else 1
        return min(longest - 39 / math.log(gamma), -700 / math.log(gamma))

    def _swept(
        self, per_step: Floats, gamma: float, mean: Floats | None = None, transposed: bool = False
    ) -> Floats | None:
        """None where sweeps do not pay, or do not get there."""
        if self.policy.ndim == 2 and (len(self) <= SMALL or self._following is not None):
            return None
        chain = self if self.policy.ndim == 1 else self._alone
        if not chain.dynamics.sweeps_pay(gamma, per_step.shape[1]):
            return None
        return chain.dynamics.sweeps(chain.policy, gamma, transposed).sums(per_step, mean)

    @cached_property
    def _alone(self) -> Chain:
        return Chain.along(self.moves, self.ends)

    def _factorised(self, per_step: Floats, gamma: float, transposed: bool = False) -> Floats:
        # The system is diagonally dominant: it needs no pivoting, which would mix the scales.
        if self.dynamics.is_dense:
            # LAPACK looks for pivots down the columns, so it is given the transpose.
            factors, pivots, _ = lapack.dgetrf(np.eye(len(self)) - gamma * self._dense.T)
            return lapack.dgetrs(factors, pivots, per_step, trans=int(not transposed))[0]
        system = sparse.eye_array(len(self), format="csr") - gamma * self.moves
        # SuperLU reports a lack of memory in any of these ways, by where it happens.
        with suppress(MemoryError, RuntimeError, SystemError):
            return splu(system.tocsc(), diag_pivot_thresh=0.0).solve(per_step, "NT"[transposed])
        sweeps = self._alone.dynamics.sweeps(self._alone.policy, gamma, transposed)
        sweeps.left *= _PATIENCE * per_step.shape[1]
        if (sums := sweeps.sums(per_step)) is None:
            raise MemoryError(f"could not factorise a system of {len(self):,} states")
        return sums


def outcome_chances(model: TabularModel, policy: Floats) -> Floats:
    """(T,) the chance of each outcome, given its state."""
    return policy.ravel().repeat(np.diff(model.offsets)) * model.probabilities


def _walk_along(ahead: Ints, start: Floats, gamma: float, steps: int) -> tuple[Floats, Floats]:
    """``walk`` for certain moves, by doubling the stride."""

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


def _double(sums: Floats, ahead: Ints, gamma: float, steps: int, needed: float) -> None:
    """Extend sums over ``steps`` steps, which lead to ``ahead``, by doubling them in place."""
    while steps < needed:
        if len(ahead) > _SHRINK_ABOVE:
            # Paths merge, so the states that are still ahead of another make a smaller problem.
            entered = np.zeros(len(ahead), dtype=bool)
            entered[ahead] = True
            if len(kept := entered.nonzero()[0]) < 0.7 * len(ahead):
                ahead = (entered.cumsum() - 1).take(ahead)
                later = sums.take(kept, axis=0)
                _double(later, ahead.take(kept), gamma, steps, needed)
                later *= gamma**steps
                for block in blocks(len(ahead)):
                    sums[block] += later.take(ahead[block], axis=0)
                return
        later = sums.take(ahead, axis=0)
        later *= gamma**steps
        sums += later
        ahead = ahead.take(ahead)
        steps *= 2
