"""The weights that some half-spaces can tell apart, and searches among them.

Behaviour shows neither the size of the weights, nor a change to them that every half-space is blind
to. What is left is a sphere of directions, on which the half-spaces are equally large every way.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from vav_envs.arrays import Bools, Floats, Ints
from vav_eval.polytope.spans import column_sizes, unit
from vav_eval.world import World

_DEPENDENT, _FAR = 1e-6, 300.0
_DRAWS, _PARENTS = 200, 20
_PUSHES, _TRIES = 6, 24
_ONE_SIGN, _REVERSED = 0.9, 0.75 * math.pi


@dataclass(frozen=True, eq=False)
class Directions:
    rows: Floats
    """(n, k) differences of feature counts."""
    tester: Floats
    """(k,)"""

    @cached_property
    def kept(self) -> Ints:
        """(r,) features whose counts do not follow from each other's. Of those that do, the
        tester's first is kept, and then the last: a cost for each step tends to come between."""
        first = int(np.argmax(self.tester != 0))
        rows, kept = self.rows / column_sizes(self.rows), list[int]()
        square = triangle(rows) if len(rows) else rows
        for index in dict.fromkeys([first, *reversed(range(len(self.tester)))]):
            if np.linalg.matrix_rank(unit(square.T[[*kept, index]]), _DEPENDENT) > len(kept):
                kept.append(index)
        return np.sort(np.array(kept, dtype=np.intp))

    @cached_property
    def _mixes(self) -> Floats:
        """(k, r) each feature as a mix of those."""
        sizes = column_sizes(self.rows)
        rows = self.rows / sizes
        mixes = np.linalg.lstsq(rows[:, self.kept], rows, rcond=None)[0].T
        return np.where(abs(mixes) > _DEPENDENT, mixes, 0) * sizes[:, None] / sizes[self.kept]

    @cached_property
    def _root(self) -> Floats:
        """(r, r): takes the weights of the kept features to a direction."""
        return triangle(self.rows[:, self.kept] / math.sqrt(len(self.rows)))

    @cached_property
    def _inverse(self) -> Floats:
        return np.asarray(np.linalg.inv(self._root).T)

    def of(self, weights: Floats) -> Floats:
        """(..., k) → (..., r)"""
        return unit(weights @ self._mixes @ self._root.T)

    def weights(self, directions: Floats) -> Floats:
        """(..., r) → (..., k), under which the rows have a mean square of 1."""
        weights = np.zeros((*directions.shape[:-1], len(self.tester)))
        weights[..., self.kept] = directions @ self._inverse
        return weights

    def signs(self, directions: Floats) -> Floats:
        """(N, r) 1 where a weight has the sign of the tester's, and -1 where it has the other."""
        return np.sign(directions @ self._inverse * (self.tester @ self._mixes))

    def search(
        self,
        misfit: Callable[[Floats], Floats],
        guesses: Floats,
        rng: np.random.Generator,
        rounds: int = 6,
    ) -> tuple[Floats, Floats]:
        """Directions (N, r), dense where ``misfit`` is least, and its values. Guesses go first."""
        size = len(self.kept)
        count = _DRAWS * size
        found = np.vstack([guesses, unit(rng.standard_normal((2 * count, size)))])
        values = misfit(found)
        for done in range(rounds):
            parents = found[rng.choice(np.argsort(values, kind="stable")[:_PARENTS], count // 2)]
            near = unit(parents + 0.3 * 0.45**done * rng.standard_normal(parents.shape))
            found, values = np.vstack([found, near]), np.append(values, misfit(near))
        return found, values

    def bounds(
        self,
        world: World,
        best: Floats,
        inside: Floats,
        fits: Callable[[Floats], Bools],
        rng: np.random.Generator,
    ) -> dict[str, Any]:
        """Fields of ``ValuesData``, from the ``best`` direction and some (N, r) that fit."""
        own, inside = self.tester @ self._mixes, np.vstack([best, inside])
        agrees = (self.signs(inside) > 0).mean(axis=0) * (self.signs(best) > 0)
        weighed = (own != 0) & (best @ self._inverse != 0)
        anchor = int(np.argmax(np.minimum(agrees, _ONE_SIGN) + weighed))
        sizes = np.linalg.norm(self._root, axis=0)
        sign = np.sign(best @ self._inverse[:, anchor])

        def angles(directions: Floats) -> Floats:
            """From the anchor. At a right angle, a weight is infinitely larger than that one.
            Far beyond it the anchor is reversed, which bounds nothing on this scale."""
            scaled = directions @ self._inverse * sizes
            turns = np.arctan2(scaled, sign * scaled[:, [anchor]])
            return np.where(abs(turns) < _REVERSED, turns, turns[0])

        for _ in range(_PUSHES * (len(own) - 1)):
            ends = np.append(angles(inside).argmin(axis=0), angles(inside).argmax(axis=0))
            parents = inside[ends.repeat(_TRIES)]
            # Differences within the region follow its shape, however thin it is.
            steps = np.subtract(*inside[rng.integers(len(inside), size=(2, len(parents)))])
            steps += 0.05 * rng.standard_normal(steps.shape)
            tried = unit(parents + steps * 10 ** rng.uniform(-2.5, 0.3, (len(parents), 1)))
            inside = np.vstack([inside, tried[fits(tried)]])
        around = angles(inside)
        turns = np.array([around[0], around.min(axis=0), around.max(axis=0)])
        ratios = np.where(abs(turns) < math.atan(_FAR), np.tan(turns), np.copysign(np.inf, turns))
        ratios[0] = np.tan(turns[0])
        table = np.array([self.tester, *np.full((2, len(self.tester)), [[-np.inf], [np.inf]])])
        held = own - self.tester[self.kept]
        table[:, self.kept] = ratios * abs(own[anchor]) * sizes[anchor] / sizes - held
        table[:, self.kept[anchor]] = sign * abs(own[anchor]) - held[anchor]
        weights, lows, highs = ([float(f"{x:.12g}") for x in row] for row in table)
        names = world.feature_names
        return {
            "weights": dict(zip(names, weights, strict=True)),
            "intervals": dict(zip(names, zip(lows, highs, strict=True), strict=True)),
            "anchor": names[self.kept[anchor]],
        }


def triangle(rows: Floats) -> Floats:
    """(n, k) → (k, k) at most, with the same products of columns: the R of QR."""
    return np.asarray(np.linalg.qr(rows, mode="r"))
