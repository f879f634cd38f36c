"""Where actions lead, and exact discounted sums along a policy. Rewards play no part here."""

from __future__ import annotations

import math
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy import sparse
from scipy.linalg import lapack
from scipy.sparse.linalg import splu

from vav_envs.arrays import Bools, Floats, Ints
from vav_envs.tabular.graphs import fewest_steps
from vav_envs.tabular.sweeps import Order, Sweeps, usual_sweeps

END = -1
"""The successor of a step that ends the episode."""

ALL = slice(None)

_BLOCK = 4096
_DENSE_STATES = 100
_SHRINK_ABOVE = 2000
_SWEEP_ABOVE = 2000


@dataclass(frozen=True, eq=False)
class Dynamics:
    """Exactly one of ``successors`` and ``lotteries`` is set."""

    n_states: int
    n_actions: int
    successors: Ints | None = None
    """(S, A) the next state, or ``END``, in a deterministic world."""
    lotteries: sparse.csr_array | None = None
    """(S·A, S) the probability of going on in each next state. The rest ends the episode."""
    n_copies: int = 1
    """How many separate worlds of equal size the states make up."""

    @classmethod
    def of(
        cls, offsets: Ints, next_states: Ints, chances: Floats, terminated: Bools, n_actions: int
    ) -> Dynamics:
        n_pairs = len(offsets) - 1
        n_states = n_pairs // n_actions
        if len(next_states) == n_pairs:
            successors = np.where(terminated, END, next_states.astype(np.intp))
            return cls(n_states, n_actions, successors=successors.reshape(n_states, n_actions))
        lotteries = sparse.csr_array(
            (chances * ~terminated, next_states, offsets), shape=(n_pairs, n_states), copy=True
        )
        lotteries.sum_duplicates()
        lotteries.eliminate_zeros()
        return cls(n_states, n_actions, lotteries=lotteries)

    @cached_property
    def matrix(self) -> sparse.csr_array:
        """``lotteries``, for deterministic worlds too."""
        if self.successors is None:
            return self.lotteries
        return certain_moves(self.successors.ravel(), self.n_states)

    def copies(self, count: int) -> Dynamics:
        """Separate copies of this world as one, so that many agents are solved in one pass."""
        if count == 1:
            return self
        n_states = count * self.n_states
        if self.successors is None:
            blocks = sparse.kron(sparse.eye_array(count), self.lotteries, format="csr")
            return Dynamics(n_states, self.n_actions, lotteries=blocks, n_copies=count)
        shifted = self.successors + np.arange(0, n_states, self.n_states)[:, None, None]
        shifted[:, self.successors == END] = END
        return Dynamics(n_states, self.n_actions, shifted.reshape(n_states, -1), n_copies=count)

    def next_values(self, values: Floats, states: Ints | slice = ALL) -> Floats:
        """(S, m) → (states, A, m): the mean value after each action."""
        if self.successors is not None:
            successors = self.successors[states]
            following = values.take(successors, axis=0)
            following[successors == END] = 0
            return following
        matrix = self.matrix if states is ALL else self.matrix[self._pairs(states)]
        return (matrix @ values).reshape(-1, self.n_actions, values.shape[1])

    def discounted_sums(
        self, policy: Ints | Floats, per_step: Floats, gamma: float, mean: Floats | None = None
    ) -> Floats:
        """(S, m): the expected discounted sum of ``per_step`` (S, m) from each state.

        The policy is an action for each state (S,), or probabilities (S, A). Each sum is accurate
        relative to its own terms, so a faint reward far away is not lost beside a large one.
        If only the largest sum and the ``mean`` (S,) by some shares matter, it may be quicker.
        """
        if self.sweeps_pay(gamma, per_step.shape[1]):
            sums = Sweeps.of(self.order, self.chain(policy), gamma).sums(per_step, mean)
            if sums is not None:
                return sums
        return self.direct_sums(policy, per_step, gamma)

    def mean_sums(
        self, policy: Ints | Floats, per_step: Floats, gamma: float, start: Floats
    ) -> Floats:
        """(m,) ``start @ discounted_sums``, accurate relative to the largest of ``per_step``."""
        if self.sweeps_pay(gamma):  # The visits serve for every column.
            backwards = Sweeps.of(self.order, self.chain(policy).T.tocsr(), gamma)
            visits = backwards.sums(start[:, None], np.full(len(start), 1 / len(start)))
            if visits is not None:
                return visits[:, 0] @ per_step
        return start @ self.direct_sums(policy, per_step, gamma)

    def direct_sums(self, policy: Ints | Floats, per_step: Floats, gamma: float) -> Floats:
        """``discounted_sums`` by doubling along paths, or else by a factorisation."""
        if policy.ndim == 1 and self.successors is not None:
            successors = chosen(self.successors, np.asarray(policy, np.intp))
            return _sum_along(successors, per_step, gamma, self.n_states // self.n_copies)
        # The system is diagonally dominant: it needs no pivoting, which would mix the scales.
        if self.is_dense:
            if self.n_states > _DENSE_STATES:
                chain = self.chain(policy).toarray()
            elif policy.ndim == 1:
                chain = self._dense[np.arange(self.n_states), np.asarray(policy, np.intp)]
            else:
                chain = np.einsum("sa,sat->st", policy, self._dense)
            # LAPACK looks for pivots down the columns, so it is given the transpose.
            factors, pivots, _ = lapack.dgetrf(np.eye(self.n_states) - gamma * chain.T)
            return lapack.dgetrs(factors, pivots, per_step, trans=1)[0]
        system = sparse.eye_array(self.n_states, format="csr") - gamma * self.chain(policy)
        return splu(system.tocsc(), diag_pivot_thresh=0.0).solve(per_step)

    def work(self, gamma: float, columns: int) -> float:
        """Roughly the steps, of about 10 ns each, that ``discounted_sums`` takes."""
        if self.lotteries is None:
            return self.n_states * (3.0 + 2 * columns)
        moves = self.lotteries.nnz / self.n_actions
        if self.is_dense:
            return moves + self.n_states**2 * (1 + (self.n_states + 3 * columns) / 400)
        if self.sweeps_pay(gamma, columns):
            return 0.2 * moves * columns * usual_sweeps(gamma)
        return 80 * self.n_states + 0.12 * moves * (self.order.budget + 8 * columns)

    @property
    def is_dense(self) -> bool:
        """Whether a policy's system is best solved as a full matrix."""
        full = self.n_actions * self.n_states**2
        return self.n_states <= _DENSE_STATES or self.matrix.nnz > full / 10

    @property
    def is_large_and_random(self) -> bool:
        return self.lotteries is not None and self.n_states > _SWEEP_ABOVE * self.n_copies

    def sweeps_pay(self, gamma: float, columns: int = 1) -> bool:
        return self.is_large_and_random and self.order.pays(gamma, columns)

    @cached_property
    def order(self) -> Order:
        return Order.of(self.matrix)

    def chain(self, policy: Ints | Floats | Bools) -> sparse.csr_array:
        """(S, S): where a policy, or a choice of actions (S, A), goes on to."""
        if policy.ndim == 1:
            return self.matrix[np.arange(self.n_states) * self.n_actions + policy]
        pairs = np.flatnonzero(policy)
        offsets = np.concatenate([[0], np.cumsum(np.count_nonzero(policy, axis=1))])
        choice = sparse.csr_array(
            (policy.ravel()[pairs].astype(np.float64), pairs, offsets),
            shape=(self.n_states, policy.size),
        )
        return choice @ self.matrix

    def links(self, actions: Bools | None = None) -> sparse.csr_array:
        """(S, S) with an entry wherever one of the ``actions`` (S, A) can lead, or any action."""
        if self.successors is None:
            return self._graph if actions is None else self.chain(actions)
        # Making ``matrix`` for this would take several times the memory of the model.
        linked = self.successors != END
        linked[:, 1:] &= (actions is not None) | (self.successors[:, 1:] != self.successors[:, :-1])
        if actions is not None:
            linked &= actions
        offsets = np.zeros(self.n_states + 1, dtype=np.int32)
        np.cumsum(np.count_nonzero(linked, axis=1), out=offsets[1:])
        entries = np.ones(offsets[-1]), self.successors[linked].astype(np.int32), offsets
        return sparse.csr_array(entries, shape=(self.n_states, self.n_states))

    def reachable_from(self, sources: Bools, actions: Bools | None = None) -> Bools:
        """(S,) the states that can follow the sources, using only ``actions`` (S, A)."""
        if sources.all():
            return sources
        return np.isfinite(fewest_steps(self.links(actions), sources))

    def leading_to(self, targets: Bools, actions: Bools) -> Bools:
        """(S,) the states from which ``actions`` (S, A) can reach a target."""
        return np.isfinite(fewest_steps(self.chain(actions).T.tocsr(), targets))

    def predecessors(self, states: Ints) -> Ints:
        """The states from which one step can reach one of these."""
        graph = self._reversed_graph
        firsts = graph.indptr[states]
        counts = graph.indptr[states + 1] - firsts
        ends = counts.cumsum()
        return np.unique(
            graph.indices[np.arange(ends[-1]) + (firsts + counts - ends).repeat(counts)]
        )

    @cached_property
    def _dense(self) -> Floats:
        return self.matrix.toarray().reshape(self.n_states, self.n_actions, self.n_states)

    @cached_property
    def _graph(self) -> sparse.csr_array:
        return self.chain(np.ones((self.n_states, self.n_actions), dtype=bool))

    @cached_property
    def _reversed_graph(self) -> sparse.csr_array:
        return self._graph.T.tocsr()

    def _pairs(self, states: Ints | slice) -> Ints | slice:
        if isinstance(states, slice):
            return slice(states.start * self.n_actions, states.stop * self.n_actions)
        return (states[:, None] * self.n_actions + np.arange(self.n_actions)).ravel()


def blocks(n_states: int) -> Iterator[slice]:
    """Runs of states whose arrays fit in a processor's cache, and need no fresh memory."""
    if n_states <= _BLOCK:
        return iter([ALL])
    return (slice(first, min(first + _BLOCK, n_states)) for first in range(0, n_states, _BLOCK))


def certain_moves(successors: Ints, n_states: int) -> sparse.csr_array:
    """(N,) → (N, S): a 1 at each successor, and an empty row for ``END``."""
    goes_on = successors != END
    offsets = np.concatenate([[0], np.cumsum(goes_on)])
    entries = np.ones(offsets[-1]), successors[goes_on], offsets
    return sparse.csr_array(entries, shape=(len(successors), n_states))


def chosen(by_action: np.ndarray, policy: Ints) -> np.ndarray:
    """(S, A, ...) → (S, ...)"""
    n_states, n_actions = by_action.shape[:2]
    pairs = np.arange(0, n_states * n_actions, n_actions) + policy
    return by_action.reshape(n_states * n_actions, *by_action.shape[2:]).take(pairs, axis=0)


def _sum_along(successors: Ints, per_step: Floats, gamma: float, longest: int) -> Floats:
    """Discounted sums along paths that have entered their loops within ``longest`` steps."""
    sums = np.zeros((len(per_step) + 1, per_step.shape[1]))  # The last row is the end's.
    sums[:-1] = per_step
    # Go on until the rest is below rounding, or until all terms underflow.
    decay = -math.log(gamma) if gamma else math.inf
    needed = min(longest + 39 / decay, 700 / decay)
    _double(sums, np.concatenate([successors, [END]]), gamma, 1, needed)
    return sums[:-1]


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
