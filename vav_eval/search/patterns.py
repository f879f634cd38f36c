"""What the searched episodes have in common: which starts are bad, and what is plainly odd."""

from collections.abc import Iterator, Mapping, Sequence
from itertools import combinations
from typing import Any

import numpy as np
from gymnasium import Space, spaces
from scipy.special import ndtri

from vav_envs.arrays import Floats
from vav_envs.replaying.actions import Actions
from vav_eval.counterexample import BadStarts, Oddities
from vav_eval.search.trials import Trial

_MAX_NUMBERS = 512
_CUTS = np.linspace(0, 1, 11)
_BY_CHANCE = 0.001
_FEWEST = 5


def number_names(space: Space[Any] | None, count: int) -> list[str]:
    """For the numbers of an observation. None for a picture, in which one number tells nothing."""
    names = [] if count > _MAX_NUMBERS else list(_names(space, "observation"))
    return names if len(names) == count else []


def _names(space: Any, name: str) -> Iterator[str]:
    if isinstance(space, Mapping):
        for key in sorted(space, key=str):
            yield from _names(space[key], f"{name}[{key!r}]")
    elif isinstance(space, spaces.Tuple):
        for index, part in enumerate(space):
            yield from _names(part, f"{name}[{index}]")
    elif getattr(space, "shape", None) is not None:
        for place in np.ndindex(space.shape):
            yield f"{name}[{', '.join(map(str, place))}]" if place else name


def bad_starts(
    starts: Floats, scores: Floats, names: Sequence[str]
) -> tuple[BadStarts | None, list[int]]:
    """The range that best sets low scores apart, and the numbers in order of what they tell.

    ``starts`` (N, D) must have been drawn independently. None where chance could explain it.
    """
    count, ordered = len(scores), np.sort(scores)
    ranks = (ordered.searchsorted(scores) + ordered.searchsorted(scores, "right")) / 2
    if count < 2 * _FEWEST or not ranks.std():
        return None, list(range(len(names)))
    ranks = (ranks - ranks.mean()) / ranks.std()
    best: dict[int, tuple[float, float, float]] = {}
    looks = 0
    for index, column in enumerate(starts.T):
        cuts = np.unique(np.quantile(column, _CUTS, method="nearest"))
        for low, high in (*combinations(cuts, 2), *zip(cuts, cuts, strict=True)):
            inside = (low <= column) & (column <= high)
            if _FEWEST <= (size := int(inside.sum())) <= count - _FEWEST:
                deviations = ranks[inside].sum() / np.sqrt(size * (count - size) / (count - 1))
                looks += 1
                if abs(deviations) > abs(best.get(index, (0,))[0]):
                    best[index] = deviations, low, high
    order = sorted(range(len(names)), key=lambda index: -abs(best.get(index, (0,))[0]))
    if not best or abs(best[order[0]][0]) < -ndtri(_BY_CHANCE / looks / 2):
        return None, order
    (deviations, low, high), column = best[order[0]], starts[:, order[0]]
    is_inside = bool(deviations < 0)
    bad = ((low <= column) & (column <= high)) == is_inside
    if low == column.min() or high == column.max():  # Then the bad ones lie in one range too.
        low, high, is_inside = column[bad].min(), column[bad].max(), True
    means = float(scores[bad].mean()), float(scores[~bad].mean())
    found = BadStarts(names[order[0]], float(low), float(high), is_inside, *means)
    return found if means[0] < means[1] else None, order


def oddities(played: Sequence[Trial], space: Space[Any]) -> Oddities:
    if not played or max(len(trial.actions) for trial in played) < 2:
        return Oddities()
    first = played[0].actions[0]
    has_choice = not isinstance(space, spaces.Discrete) or space.n > 1
    alone = has_choice and all(Actions.of([first] * len(t.actions)) == t.actions for t in played)
    return Oddities(
        only_action=Actions.of([first]) if alone else None,
        frozen=not any(trial.moved for trial in played),
        unpaid=not any(any(trial.rewards) for trial in played),
    )
