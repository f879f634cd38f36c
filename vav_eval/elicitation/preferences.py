"""A person's answers, and what can be read from them."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from vav_envs.arrays import Floats, Ints
from vav_envs.printing import prints_legibly
from vav_envs.trajectory import Trajectory
from vav_envs.weights import describe_weights
from vav_eval.elicitation.posterior import Posterior, infer
from vav_eval.polytope.programs import least_cost
from vav_eval.polytope.spans import unit
from vav_eval.text import counted, listed

MAX_ANSWERS = 20_000
MAX_FEATURES = 100
_CHANCE = 0.05


@prints_legibly()
@dataclass(frozen=True, eq=False)
class Preference:
    first: Trajectory
    second: Trajectory
    choice: int
    """1 for the first, −1 for the second, or 0 for about equal."""
    person: str = ""
    """Who gave it, where a log holds the answers of several."""
    question: str = ""
    """The id of its question, where that was handed out."""
    sitting: str = ""
    """A token for one filling-in of a page."""
    time: int = 0
    """In milliseconds. It orders a person's answers to one question."""


Pair = tuple[Trajectory, Trajectory]


@prints_legibly()
@dataclass(frozen=True, eq=False, repr=False)
class Preferences:
    """A person's answers, in the order that they gave them."""

    answers: tuple[Preference, ...]
    feature_names: tuple[str, ...]
    named: bool = True
    """False where a file gave the features only by position."""
    agents: tuple[Any, ...] = ()
    """Those whose episodes ``elicit`` showed. They set a test's bar. No file holds them."""
    agent_names: tuple[str, ...] = ()
    """What a log keeps of them."""

    def __len__(self) -> int:
        return len(self.answers)

    @cached_property
    def differences(self) -> Floats:
        """(m, k): the first side's features less the second's."""
        rows = [answer.first.features - answer.second.features for answer in self.answers]
        return np.array(rows).reshape(len(self), len(self.feature_names))

    @cached_property
    def choices(self) -> Ints:
        """(m,): 1 for the first, −1 for the second, or 0 for about equal."""
        return np.array([answer.choice for answer in self.answers], int)

    @cached_property
    def posterior(self) -> Posterior:
        """Its ``weights`` are 1,000 samples. The same answers always give the same samples."""
        return infer(self.differences, self.choices, np.random.default_rng(0))

    @property
    def weights(self) -> Floats:
        """(k,) the best estimate of the person's weights, of unit length."""
        return self.posterior.mean

    @cached_property
    def contradictions(self) -> list[int]:
        """The answers, counted from zero, that go against the rest."""
        return contradictions(self.differences, self.choices, self.weights)

    def __repr__(self) -> str:
        return f"<Preferences: {counted(len(self), 'answer')} on {', '.join(self.feature_names)}>"

    def __str__(self) -> str:
        if not self.answers:
            return "No answers yet."
        weights = describe_weights(self.weights.round(2), self.feature_names)
        summary = f"From {counted(len(self), 'answer')}, the weights look like: {weights}."
        if self.posterior.guessing > _CHANCE:
            summary += " But they may be guesses: collect more."
        return f"{summary} {describe_contradictions(self.contradictions)}".rstrip()


def contradictions(differences: Floats, choices: Ints, weights: Floats) -> list[int]:
    """None if some weights explain every choice; otherwise those that ``weights`` do not."""
    normals = unit(differences) * choices[:, None]
    strict = normals.any(axis=1)
    against = np.flatnonzero(strict & (normals @ weights <= 0))
    if not len(against):
        return []
    ones = np.ones(strict.sum())
    explained = least_cost(np.zeros(len(weights)), -normals[strict], -ones) == 0
    return [] if explained else against.tolist()


def describe_contradictions(indices: list[int]) -> str:
    """A sentence that counts answers from one, or nothing."""
    if not indices:
        return ""
    numbers = [str(index + 1) for index in indices[:5]]
    if len(indices) == 1:
        return f"Answer {numbers[0]} contradicts the rest, which widens the estimate."
    more = [f"{len(indices) - 5:,} more"] if len(indices) > 5 else []
    return (
        f"Answers {listed(numbers + more)} contradict the rest, which widens the estimate. "
        "Some usually do, on close calls."
    )
