"""How far several people agree: in their answers, and in the weights that those imply."""

from collections import defaultdict
from dataclasses import dataclass
from functools import lru_cache

import numpy as np
from scipy.special import chdtrc

from vav_envs.arrays import Floats
from vav_envs.progress import Progress
from vav_eval.elicitation.preferences import Preference, Preferences
from vav_eval.polytope.spans import unit
from vav_eval.text import listed

_LEVEL = 0.01
_NEGLIGIBLE = np.radians(2)
"""Added to everybody's uncertainty, so that no number of answers makes a hair's breadth matter."""


@dataclass(frozen=True)
class Matches:
    """Comparisons of two people's answers to one question."""

    count: int
    agreed: float | None
    """The share in which both gave the same answer."""
    chance: float | None
    """That share if each picked a side at random, and said "about equal" as often as they do."""


@dataclass(frozen=True, eq=False)
class Person:
    name: str
    answers: int
    matches: Matches
    weights: Floats
    spread: float
    """In degrees: how well their own answers pin their weights down."""
    from_pooled: float
    """In degrees."""
    differs: bool
    """Their answers rule the pooled weights out."""


@dataclass(frozen=True, eq=False)
class Agreement:
    people: list[Person]
    shared: int
    """The questions that two or more answered."""
    matches: Matches
    widest: float
    """In degrees: the largest angle between two people's weights."""
    divided: bool
    """They differ by more than their uncertainty explains."""


@lru_cache(maxsize=1)
def agreement(preferences: Preferences) -> Agreement | None:
    """None unless the answers are of two or more people."""
    given: dict[str, list[Preference]] = defaultdict(list)
    for answer in preferences.answers:
        given[answer.person].append(answer)
    if len(given) < 2:
        return None
    shared, tallies = _tallies(given)
    pooled, freedom = preferences.weights, max(len(preferences.feature_names) - 1, 1)
    people: list[Person] = []
    misfits = []
    with Progress("Each person's weights") as progress:
        for (name, answers), tally in zip(given.items(), tallies, strict=True):
            own = Preferences(tuple(answers), preferences.feature_names).posterior
            misfits.append(_misfit(own.weights, pooled))
            differs = bool(chdtrc(freedom, misfits[-1]) < _LEVEL / len(given))
            figures = own.mean, own.spread, _degrees(float(own.mean @ pooled))
            people.append(Person(name, len(answers), _matches(tally), *figures, differs))
            progress.show(len(people), len(given))
    # Cochran's Q finds camps in a crowd where nobody has answered enough to stand out.
    camps = chdtrc(freedom * (len(people) - 1), sum(misfits)) < _LEVEL
    weights = np.array([person.weights for person in people])
    widest = _degrees(min((weights @ each).min() for each in weights))
    divided = bool(camps) or any(person.differs for person in people)
    return Agreement(people, shared, _matches(tallies.sum(axis=0) / 2), widest, divided)


def disagreement(preferences: Preferences) -> str:
    """A warning, or nothing if one set of weights may stand for all who answered."""
    found = agreement(preferences)
    if found is None or not found.divided:
        return ""
    names = [repr(person.name or "unnamed") for person in found.people if person.differs]
    if len(names) > 5:
        names[4:] = [f"{len(names) - 4:,} more"]
    return (
        f"These {len(found.people):,} people want different things: their weights are up to "
        f"{found.widest:.0f}° apart, which noise does not explain. Pooled, they give a compromise "
        + (f"that goes against the answers of {listed(names)}." if names else "that may suit none.")
    )


def _tallies(given: dict[str, list[Preference]]) -> tuple[int, Floats]:
    """The number of shared questions, and (people, 3): comparisons, agreements, those by chance."""
    by_question = defaultdict(list)
    for index, answers in enumerate(given.values()):
        for answer in answers:
            by_question[answer.question].append((index, answer.choice))
    shared = [rows for question, rows in by_question.items() if question and len(rows) > 1]
    ties = np.array([np.mean([each.choice == 0 for each in own]) for own in given.values()])
    habits = np.column_stack([ties, (1 - ties) / 2, (1 - ties) / 2])
    tallies = np.zeros((len(given), 3))
    for rows in shared:
        who, choices = np.array(rows).T
        tallies[who, 0] += len(who) - 1
        for column, shares in ((1, np.eye(3)[choices]), (2, habits[who])):
            tallies[who, column] += (shares * (shares.sum(axis=0) - shares)).sum(axis=1)
    return len(shared), tallies


def _matches(tally: Floats) -> Matches:
    count, agreed, chance = tally.tolist()
    return (
        Matches(round(count), agreed / count, chance / count) if count else Matches(0, None, None)
    )


def _misfit(samples: Floats, weights: Floats) -> float:
    """The squared Mahalanobis distance of (k,) weights from (n, k) samples, along the sphere."""
    centre, points = unit(samples.mean(axis=0)), np.vstack([weights, samples])
    cosines = (points @ centre).clip(-1, 1)[:, None]
    # Opposite weights lie in no one direction. With a single feature there are no others.
    away = unit(points - cosines * centre) if len(centre) > 1 else 1
    flat = np.arccos(cosines) * away
    spread = flat[1:].T @ flat[1:] / len(samples) + _NEGLIGIBLE**2 * np.eye(len(centre))
    return float(flat[0] @ np.linalg.solve(spread, flat[0]))


def _degrees(cosine: float) -> float:
    return float(np.degrees(np.arccos(np.clip(cosine, -1, 1))))
