"""Discounted sums in a large random world, by sweeps that stop on a proof of their accuracy.

Sums ``x`` are accepted when, in every state, ``paid + moves @ x - x`` is within a few roundings
(η) of that state's own size: the same sum with every term made positive. A factorisation promises
no more. The error is then at most η times the size times the mean step at which the terms come,
and that step is at most ``(1 + ln(largest possible size / own size)) / (1 - γ)``.

How the sums were found plays no part in that, so the sweeps may extrapolate freely. Where they
do not get there for about the price of a factorisation, they give up, and the caller factorises.
"""

from __future__ import annotations

import math
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy import sparse
from scipy.sparse import csgraph

from vav_envs.arrays import Floats, Ints
from vav_envs.tabular.graphs import fewest_steps, rows_of, runs

UNDERFLOW = 1e-280
CYCLE = 8
"""The sweeps between two looks at the residual."""

_MEMORY = 4
_ROUGH = 1e-4
"""The error that is allowed in a size, which only scales a tolerance."""


def usual_sweeps(gamma: float) -> float:
    """For one column of sums, none of them faint."""
    return 35 / math.sqrt(1 - gamma)


@dataclass(frozen=True, eq=False)
class Order:
    """The states at an even distance from some state, and then those at an odd one.

    Moves mostly go from one half to the other, so sweeping the halves in turn goes two steps.
    """

    states: Ints
    places: Ints
    """(S,) where each state comes in ``states``."""
    halves: tuple[slice, slice]
    budget: int
    """The sweeps that a factorisation costs, which grow with the most states at one distance."""

    @classmethod
    def of(cls, moves: sparse.csr_array) -> Order:
        """From (S·A, S) moves, for any A."""
        n_states = moves.shape[1]
        offsets = moves.indptr[:: moves.shape[0] // n_states].copy()
        graph = sparse.csr_array((moves.data, moves.indices, offsets), (n_states, n_states))
        distances = _distances(graph)
        odd = distances & 1 == 1
        states = np.concatenate([np.flatnonzero(~odd), np.flatnonzero(odd)])
        places = np.empty(n_states, dtype=moves.indices.dtype)
        places[states] = np.arange(n_states)
        evens, width = n_states - int(odd.sum()), np.bincount(distances)[1:].max(initial=0)
        return cls(states, places, (slice(0, evens), slice(evens, n_states)), 100 + 4 * int(width))

    def pays(self, gamma: float, columns: int = 1) -> bool:
        """Whether sweeps are likely to cost less than a factorisation."""
        return columns * usual_sweeps(gamma) < self.budget

    def folded(self, moves: sparse.csr_array, gamma: float) -> tuple[sparse.csr_array, Floats]:
        """(S·A, S) ``moves``, discounted, with the next states given by their places.

        A sweep goes only one step along a move that stays put, so each row is that of a step that
        is repeated until it leaves. The discounted number of those repeats (S·A,) comes second.
        """
        n_pairs, n_states = moves.shape
        offsets, chances, repeats = moves.indptr, gamma * moves.data, np.ones(n_pairs)
        counts = np.diff(offsets[:: n_pairs // n_states])
        stays = np.flatnonzero(moves.indices == np.arange(n_states, dtype=np.int32).repeat(counts))
        rows = offsets.searchsorted(stays, "right") - 1
        leaves = 1 - chances[stays]
        repeats[rows], chances[stays] = 1 / leaves, 0
        chances[runs(offsets, rows)] /= leaves.repeat(offsets[rows + 1] - offsets[rows])
        columns, lengths = self.places[moves.indices], np.diff(offsets)
        # Rows of one length are quicker to pick and to multiply, so a few short ones are filled up.
        if len(chances) < (width := int(lengths.max())) * n_pairs < 1.2 * len(chances):
            short = np.flatnonzero(lengths < width)
            gaps = offsets[short + 1].repeat(width - lengths[short])
            chances, columns = np.insert(chances, gaps, 0), np.insert(columns, gaps, 0)
            offsets = np.arange(0, len(chances) + 1, width, dtype=offsets.dtype)
        return sparse.csr_array((chances, columns, offsets), moves.shape), repeats


class Sweeps:
    """Along the moves of one policy. ``left`` counts down the sweeps that may still be made."""

    def __init__(self, order: Order, parts: list[Any], gamma: float, repeats: Any = 1.0) -> None:
        self.order, self.parts, self.gamma, self.repeats = order, parts, gamma, repeats
        self.left = 2 * order.budget
        self._transposed = parts[0].format == "coo"
        terms = (
            np.bincount(p.row, p.data > 0) if self._transposed else np.diff(p.indptr) for p in parts
        )
        outcomes = max(each.max(initial=0) for each in terms)
        self.rounding = np.finfo(float).eps * (7 + math.sqrt(outcomes))

    @classmethod
    def of(
        cls, order: Order, folded: tuple[Any, Floats], rows: Ints, gamma: float, transposed: bool
    ) -> Sweeps:
        """Along (S,) ``rows`` of ``folded`` moves. If those are ``transposed``, sums are visits."""
        (moves, repeats), rows = folded, rows[order.states]
        if not transposed:
            return cls(
                order, [rows_of(moves, rows[half]) for half in order.halves], gamma, repeats[rows]
            )
        # Plain lists of entries: rows of uneven length would triple the time of a product.
        taken = rows_of(moves, rows)
        parts = [taken[:, half].tocoo(copy=False).T for half in order.halves]
        return cls(order, parts, gamma, repeats[rows])

    def sums(self, per_step: Floats, mean: Floats | None = None) -> Floats | None:
        """(S, m) for ``per_step`` (S, m), or None if the sweeps run out.

        With ``mean`` (S,), a sum far below the mean by those shares is only as accurate as that.
        """
        states, sums = self.order.states, np.empty(per_step.shape)
        mean = None if mean is None else mean[states]
        before, after = (1, self.repeats) if self._transposed else (self.repeats, 1)
        for column, paid in enumerate(per_step.T):
            paid, found = paid[states] * before, np.zeros(len(states))
            mixed = paid.min() < 0 < paid.max()
            sizes = self._sizes(np.abs(paid), found.copy(), mean) if mixed else None
            if not self.settle(found, paid, self.rounding, sizes, mean):
                return None
            sums[:, column] = (found * after).take(self.order.places)
        return sums

    def values_and_sizes(self, per_step: Floats, near: Floats) -> Floats | None:
        """(S, 2) for rewards and their sizes (S, 2), starting from values (S,) that are near."""
        paid, paid_sizes = (column[self.order.states] * self.repeats for column in per_step.T)
        values = near[self.order.states]
        # From anywhere but zero, a size that is zero would never be reached.
        sizes = self._sizes(paid_sizes, np.abs(values) * (paid_sizes.min() > 0))
        np.clip(values, -1.01 * sizes, 1.01 * sizes, out=values)
        if not self.settle(values, paid, self.rounding, sizes):
            return None
        return np.column_stack([values.take(self.order.places), sizes.take(self.order.places)])

    def settle(
        self,
        sums: Floats,
        paid: Floats,
        tolerance: float,
        sizes: Floats | None = None,
        mean: Floats | None = None,
    ) -> bool:
        """Sweep in place until every residual is within ``tolerance`` of its size, if that comes.

        All are in the order's places. No size is below its sum, and without ``sizes`` it is that.
        """
        steps = list(zip(self.order.halves, self.parts, strict=True))
        residual, change = np.empty((2, len(sums)))
        past = _Past(len(sums), self.order.halves[1])
        least = UNDERFLOW if sizes is None else sizes + UNDERFLOW
        while self.left > 0:
            for half, part in steps:
                np.add(part @ sums, paid[half], out=residual[half])
            residual -= sums
            if self._transposed:  # Visits are only ever summed, so only the sum of errors counts.
                scale = np.abs(sums, out=change).sum() + UNDERFLOW
                if np.abs(residual, out=change).sum() <= tolerance * scale:
                    return True
            else:
                scale = np.abs(sums, out=change)
                scale = np.maximum(scale, least if mean is None else least + mean @ scale)
                # A sample mostly shows that there is more to do, at a fraction of the cost.
                if all((np.abs(residual[::n]) <= tolerance * scale[::n]).all() for n in (61, 1)):
                    return True
            # Sweeping the correction, and not the sums, keeps rounding from building up.
            change[:] = residual
            sweep(steps[1:] + steps * (CYCLE - 1), change, residual)
            sums += change
            self.left -= CYCLE
            past.extrapolate(sums, change, np.broadcast_to(scale, len(sums)))
        return False

    def _sizes(self, paid: Floats, sizes: Floats, mean: Floats | None = None) -> Floats:
        self.settle(sizes, paid, _ROUGH * ((1 - self.gamma) or 1e-6), mean=mean)
        return np.abs(sizes)


def sweep(steps: list[tuple[slice, sparse.csr_array]], sums: Floats, paid: Floats) -> None:
    """Bring each half up to date in turn, in place, by its moves."""
    for half, part in steps:
        np.add(part @ sums, paid[half], out=sums[half])


class _Past:
    """Anderson's acceleration: the mix of the last few sums whose changes would cancel best."""

    def __init__(self, n_states: int, watched: slice) -> None:
        self.count = 0
        self._watched = watched
        # The strides between the sums, and not the sums, whose rounding a mix would magnify.
        self._strides = np.empty((_MEMORY, n_states))
        self._shift: Floats | float = 0.0
        self._changes = np.empty((_MEMORY, watched.stop - watched.start))
        self._products = np.empty((_MEMORY, _MEMORY))

    def extrapolate(self, sums: Floats, change: Floats, scale: Floats) -> None:
        """Move ``sums``, which have just had ``change`` added, in place."""
        slot, kept = self.count % _MEMORY, min(self.count + 1, _MEMORY)
        own = self._changes[slot]
        with np.errstate(over="ignore"):
            np.divide(change[self._watched], scale[self._watched], out=own)
        if not 0 < max(own.max(initial=0), -own.min(initial=0)) < 1:
            self.count = 0  # Some state is only now hearing of its rewards.
            return
        self.count += 1
        np.add(change, self._shift, out=self._strides[slot])
        self._products[slot, :kept] = self._products[:kept, slot] = self._changes[:kept] @ own
        self._shift = 0.0
        if kept > 1:
            lengths = np.sqrt(self._products.diagonal()[:kept]) + 1e-100
            cosines = self._products[:kept, :kept] / lengths / lengths[:, None]
            mix = np.linalg.solve(cosines + 1e-10 * np.eye(kept), 1 / lengths) / lengths
            ages = (np.arange(kept) + 1 + slot) % kept  # The oldest first.
            mix /= mix.sum()
            mix[ages] -= mix[ages].cumsum()
            self._shift = mix @ self._strides[:kept]
            sums += self._shift


def _distances(graph: sparse.csr_array) -> Ints:
    """(S,) the steps from a state in its part of the world, which may be against the moves."""
    n_states = graph.shape[0]
    root = int((np.diff(graph.indptr) > 0).argmax())
    reached, parents = csgraph.breadth_first_order(graph, root)
    if len(reached) < 0.9 * np.count_nonzero(np.diff(graph.indptr)):
        parts = csgraph.connected_components(graph, directed=False)[1]
        roots = np.zeros(n_states, dtype=bool)
        roots[np.unique(parts, return_index=True)[1]] = True
        return fewest_steps(graph, roots, directed=False).astype(np.intp)
    distances = (parents >= 0).astype(np.intp)
    parents = np.where(parents >= 0, parents, np.arange(n_states))
    while parents[reached[-1]] != root:
        distances += distances.take(parents)
        parents = parents.take(parents)
    return distances
