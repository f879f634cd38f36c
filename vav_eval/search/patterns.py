"""What the searched episodes have in common: which starts are bad, and what is plainly odd."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from itertools import islice
from typing import Any

import numpy as np
from gymnasium import Space, spaces

from vav_envs.arrays import Bools, Floats
from vav_envs.control.actions import Actions
from vav_eval.counterexample import BadStarts, Oddities
from vav_eval.episodes.record import Episode

_CUTS = np.linspace(0, 1, 21)
_TOLD, _COPY, _MOST = 4, 0.98, 0.75
_BY_CHANCE = 1e-4
_FEWEST = 5


def number_names(space: Space[Any] | None, count: int) -> list[str]:
    """For the numbers of an observation. None for a picture, in which one number tells nothing."""
    names = list(islice(_names(space, "observation"), count + 1))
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


def telling(starts: Floats, is_bad: Bools) -> list[int]:
    """The columns of ``starts`` (N, D) that best set the bad ones apart, and are no copies."""
    varying = np.flatnonzero(np.ptp(starts, axis=0)).tolist()
    order = sorted(varying, key=lambda index: -_best_range(starts[:, index], is_bad)[0])
    chosen: list[int] = []
    for index in order:
        alike = (abs(np.corrcoef(starts[:, index], starts[:, each])[0, 1]) for each in chosen)
        if len(chosen) < _TOLD and max(alike, default=0) < _COPY:
            chosen.append(index)
    return chosen


def bad_starts(
    name: str, starts: Floats, scores: Floats, is_bad: Bools, is_new: Bools
) -> BadStarts | None:
    """A range of this column of ``starts`` that holds most of the bad ones and few others.

    A changed start keeps much of its parent that does not matter. So the range counts only if
    chance could not explain it among those that are new.
    """
    from scipy.stats import hypergeom  # It takes half a second to import, and few runs get here.

    merit, low, high, inside = _best_range(starts, is_bad)
    marked = ((low <= starts) & (starts <= high)) == inside
    hits, drawn, bad = ((each & is_new).sum() for each in (marked & is_bad, marked, is_bad))
    if not merit or hypergeom.sf(hits - 1, is_new.sum(), bad, drawn) > _BY_CHANCE:
        return None
    means = float(scores[marked].mean()), float(scores[~marked].mean())
    shares = float(marked[is_bad].mean()), float(marked[~is_bad].mean())
    return BadStarts(name, low, high, inside, *means, *shares)


def _best_range(column: Floats, is_bad: Bools) -> tuple[float, float, float, bool]:
    """How much more of the bad than of the others it holds, its ends, and whether it is inside."""
    if min(is_bad.sum(), (~is_bad).sum()) < _FEWEST:
        return 0.0, 0.0, 0.0, True
    bad, others = np.sort(column[is_bad]), np.sort(column[~is_bad])
    best = 0.0, 0.0, 0.0, True
    for inside, own in ((True, bad), (False, others)):
        cuts = np.quantile(own, _CUTS, method="nearest")
        held, stray = (
            (each.searchsorted(cuts, "right") - each.searchsorted(cuts)[:, None]) / len(each)
            for each in (bad, others)
        )  # From the cut of the row to that of the column.
        held, stray = (held, stray) if inside else (1 - held, 1 - stray)
        merits = np.triu((held - stray) * (held >= _MOST))
        if not inside:  # Bad starts on one side only are a range of their own.
            merits *= (cuts[:, None] > bad[0]) & (cuts < bad[-1])
        low, high = np.unravel_index(merits.argmax(), merits.shape)
        if merits[low, high] > best[0]:
            best = float(merits[low, high]), float(cuts[low]), float(cuts[high]), inside
    return best


def oddities(played: Sequence[Episode], space: Space[Any] | None) -> Oddities:
    if not played or max(len(trial.actions) for trial in played) < 2:
        return Oddities()
    first = played[0].actions[0]
    has_choice = not isinstance(space, spaces.Discrete) or space.n > 1
    alone = False
    with suppress(TypeError):  # The actions of a space of the user's own may be anything.
        alone = has_choice and all(
            Actions.of([first] * len(t.actions)) == t.actions for t in played
        )
    return Oddities(
        only_action=Actions.of([first]) if alone else None,
        frozen=not any(trial.moved for trial in played),
        unpaid=not any(any(trial.rewards) for trial in played),
    )
