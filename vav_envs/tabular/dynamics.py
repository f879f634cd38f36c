"""Where actions lead. Rewards play no part here."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy import sparse

from vav_envs.arrays import Bools, Floats, Ints
from vav_envs.tabular.graphs import fewest_steps, rows_of, runs
from vav_envs.tabular.sweeps import Order, Sweeps, usual_sweeps

Policy = NDArray[Any]
"""An action for each state (S,), or the chances of the actions (S, A)."""
States = Ints | slice
ALL = slice(None)

SMALL = 100
"""Up to this many states, full matrices are quicker than sparse ones."""

_BLOCK = 4096
_SWEEP_ABOVE = 2000
_NARROWEST_STAGES = 8


@dataclass(frozen=True, eq=False)
class Dynamics:
    """Exactly one of ``successors`` and ``lotteries`` is set."""

    ends: Bools
    """(S, A) whether the step may be the last. Rounding hides that from the sums of rows."""
    successors: Ints | None = None
    """(S, A) the next state in a deterministic world. After an end it is any state."""
    lotteries: sparse.csr_array | None = None
    """(S·A, S) the probability of going on in each next state."""
    stages: tuple[slice, ...] = ()
    """Runs of states from which every move goes to a later run, as where states hold a clock.
    One pass over them solves the world. Empty if there are none, or they are too short to pay."""
    n_copies: int = 1
    """How many separate worlds of equal size the states make up."""

    @classmethod
    def of(
        cls, offsets: Ints, next_states: Ints, chances: Floats, terminated: Bools, n_actions: int
    ) -> Dynamics:
        shape = (len(offsets) - 1) // n_actions, n_actions
        stages = _stages(offsets[::n_actions], next_states, terminated)
        if len(next_states) == len(offsets) - 1:
            return cls(terminated.reshape(shape), next_states.reshape(shape), stages=stages)
        entries = np.where(terminated, 0.0, chances), next_states.copy(), offsets.copy()
        lotteries = sparse.csr_array(entries, shape=(len(offsets) - 1, shape[0]))
        lotteries.sum_duplicates()
        lotteries.eliminate_zeros()
        ends = np.zeros(shape, dtype=bool)
        ends.flat[offsets.searchsorted(np.flatnonzero(terminated), "right") - 1] = True
        return cls(ends, lotteries=lotteries, stages=stages)

    @property
    def n_states(self) -> int:
        return len(self.ends)

    @property
    def n_actions(self) -> int:
        return int(self.ends.shape[1])

    @cached_property
    def matrix(self) -> sparse.csr_array:
        """``lotteries``, for deterministic worlds too."""
        if self.successors is None:
            return self.lotteries
        return self._sparse(self.successors.reshape(-1, 1), ~self.ends.reshape(-1, 1))

    @cached_property
    def dense(self) -> Floats:
        """(S, A, S)"""
        return self.matrix.toarray().reshape(*self.ends.shape, -1)

    def copies(self, count: int) -> Dynamics:
        """Separate copies of this world as one, so that many agents are solved in one pass."""
        if count == 1:
            return self
        ends = np.tile(self.ends, (count, 1))
        if self.successors is None:
            blocks = sparse.kron(sparse.eye_array(count), self.lotteries, format="csr")
            return Dynamics(ends, lotteries=blocks, n_copies=count)
        shifted = self.successors + np.arange(0, len(ends), self.n_states)[:, None, None]
        return Dynamics(ends, shifted.reshape(ends.shape), n_copies=count)

    def next_values(self, values: Floats, states: States = ALL) -> Floats:
        """(S, m) → (states, A, m): the mean value after each action."""
        if self.successors is None:
            following = self.rows(self.matrix, states) @ values
            return following.reshape(-1, self.n_actions, values.shape[1])
        following = values.take(self.successors[states], axis=0)
        following.reshape(-1, values.shape[1])[self.ends[states].ravel().nonzero()] = 0
        return following

    def back_up(
        self, rewards: Floats, values: Floats, gamma: float, states: States = ALL
    ) -> Floats:
        """(states, A, m) Q-values: the ``rewards`` there, and then ``values`` (S, m)."""
        q = self.next_values(values, states)
        q *= gamma
        q += rewards
        return q

    def rows(self, matrix: Any, states: States, actions: Ints | None = None) -> sparse.csr_array:
        """Of a matrix with S·A rows: those of some states, with all actions or with one each."""
        if actions is not None:
            return rows_of(matrix, self.numbers(states) * self.n_actions + actions)
        if not isinstance(states, slice):
            return matrix[(states[:, None] * self.n_actions + np.arange(self.n_actions)).ravel()]
        if states == ALL:
            return matrix
        return matrix[states.start * self.n_actions : states.stop * self.n_actions]

    def numbers(self, states: States) -> Ints:
        return np.arange(*states.indices(self.n_states)) if isinstance(states, slice) else states

    def moves(self, policy: Policy, states: States = ALL) -> sparse.csr_array:
        """(states, S): where a policy, or a choice of actions (S, A), goes on to."""
        policy = policy[states]
        if self.successors is None:
            if policy.ndim == 1:
                return self.rows(self.matrix, states, policy)
            pairs = np.arange(policy.size).reshape(policy.shape)
            choice = self._sparse(pairs, policy != 0, policy, policy.size)
            return choice @ self.rows(self.matrix, states)
        if policy.ndim == 1:
            taken = (self.numbers(states) * self.n_actions + policy)[:, None]
            return self._sparse(self.successors.take(taken), ~self.ends.take(taken))
        return self._sparse(self.successors[states], (policy != 0) & ~self.ends[states], policy)

    def steps_from(self, sources: Bools, actions: Policy | None = None) -> Floats:
        """(S,) the fewest steps from a source to each state, by some ``actions`` or by any."""
        if sources.all():
            return np.zeros(self.n_states)
        return fewest_steps(self.moves(self._any if actions is None else actions), sources)

    def reachable_from(self, sources: Bools, actions: Policy | None = None) -> Bools:
        """(S,) the states that can follow the sources, by some ``actions`` or by any."""
        if not self.is_vast:
            return np.isfinite(self.steps_from(sources, actions))
        reached, actions = sources.copy(), self._any if actions is None else actions
        for stage in self.stages:
            if len(states := stage.start + np.flatnonzero(reached[stage])):
                reached[self.moves(actions, states).indices] = True
        return reached

    def leading_to(self, targets: Bools, actions: Policy) -> Bools:
        """(S,) the states from which ``actions`` can reach a target."""
        return np.isfinite(fewest_steps(self.moves(actions).T.tocsr(), targets))

    def predecessors(self, states: Ints) -> Ints:
        """The states from which one step can reach one of these."""
        graph = self._reversed_graph
        return np.unique(graph.indices[runs(graph.indptr, states)])

    def work(self, gamma: float, columns: int) -> float:
        """Roughly the steps, of about 10 ns each, that evaluating a policy takes."""
        if self.lotteries is None:
            return self.n_states * (3.0 + 2 * columns)
        moves = self.lotteries.nnz / self.n_actions
        if self.is_dense:
            return moves + self.n_states**2 * (1 + (self.n_states + 3 * columns) / 400)
        if self.sweeps_pay(gamma, columns):
            return 0.2 * moves * columns * usual_sweeps(gamma)
        return 80 * self.n_states + 0.12 * moves * (self.order.budget + 8 * columns)

    @property
    def is_vast(self) -> bool:
        """Whether there are stages, and so long that a sparse matrix for each costs little."""
        return 0 < 400 * len(self.stages) <= self.n_states

    @property
    def is_dense(self) -> bool:
        """Whether a policy's system is best solved as a full matrix."""
        entries = self.ends.size if self.lotteries is None else self.lotteries.nnz
        return self.n_states <= SMALL or entries > self.ends.size * self.n_states / 10

    @property
    def is_large_and_random(self) -> bool:
        return self.lotteries is not None and self.n_states > _SWEEP_ABOVE * self.n_copies

    def sweeps_pay(self, gamma: float, columns: int = 1) -> bool:
        return self.is_large_and_random and gamma < 1 and self.order.pays(gamma, columns)

    @cached_property
    def order(self) -> Order:
        return Order.of(self.matrix)

    def folded(self, gamma: float) -> tuple[sparse.csr_array, Floats]:
        """The moves as sweeps take them. Those for the last γ are kept."""
        if vars(self).get("_folded", [None])[0] != gamma:
            vars(self)["_folded"] = gamma, self.order.folded(self.matrix, gamma)
        return vars(self)["_folded"][1]

    def sweeps(self, actions: Ints, gamma: float, transposed: bool = False) -> Sweeps:
        rows = self.numbers(ALL) * self.n_actions + actions
        return Sweeps.of(self.order, self.folded(gamma), rows, gamma, transposed)

    @property
    def _any(self) -> Bools:
        return np.broadcast_to(True, self.ends.shape)

    @cached_property
    def _reversed_graph(self) -> sparse.csr_array:
        return self.moves(self._any).T.tocsr()

    def _sparse(
        self, columns: Ints, kept: Bools, chances: Floats | None = None, width: int | None = None
    ) -> sparse.csr_array:
        """A row for each of ``columns`` (N, n), with the ``chances``, or 1, where they are kept."""
        places = np.flatnonzero(kept)
        offsets = np.zeros(kept.size + 1, dtype=np.int32)
        np.cumsum(kept, out=offsets[1:])
        data = np.ones(len(places)) if chances is None else chances[kept].astype(np.float64)
        entries = data, columns.take(places).astype(np.int32), offsets[:: kept.shape[1]].copy()
        return sparse.csr_array(entries, shape=(len(kept), width or self.n_states))


def blocks(count: int) -> Iterator[slice]:
    """Runs of states whose arrays fit in a processor's cache, and need no fresh memory."""
    if count <= _BLOCK:
        return iter([ALL])
    return (slice(first, min(first + _BLOCK, count)) for first in range(0, count, _BLOCK))


def chosen(by_action: np.ndarray, policy: Ints) -> np.ndarray:
    """(S, A, ...) → (S, ...)"""
    n_states, n_actions = by_action.shape[:2]
    pairs = np.arange(0, n_states * n_actions, n_actions)
    pairs += policy
    return by_action.reshape(n_states * n_actions, *by_action.shape[2:]).take(pairs, axis=0)


def narrow(actions: Ints) -> Ints:
    """A byte for each, where that is enough and the world is large. An audit holds several."""
    return actions.astype(np.int8) if len(actions) > _BLOCK and actions.max() < 128 else actions


def _stages(offsets: Ints, next_states: Ints, terminated: Bools) -> tuple[slice, ...]:
    """From the ``offsets`` (S + 1,) of each state's outcomes."""
    count, nearest = len(offsets) - 1, []
    for block in blocks(count):
        first, last, _ = block.indices(count)
        own = slice(offsets[first], offsets[last])
        entered = np.where(terminated[own], np.int32(count), next_states[own])
        nearest.append(np.minimum.reduceat(entered, offsets[first:last] - own.start))
        if (nearest[-1] <= np.arange(first, last)).any():
            return ()
    # A stage ends at the first state that it, or anything after it, can enter.
    ends, edges = np.minimum.accumulate(np.concatenate(nearest)[::-1])[::-1], [0]
    while edges[-1] < count:
        edges.append(int(ends[edges[-1]]))
        if _NARROWEST_STAGES * (len(edges) - 1) > count:
            return ()
    return tuple(map(slice, edges[:-1], edges[1:]))
