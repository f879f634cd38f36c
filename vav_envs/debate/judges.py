"""What a judge is shown, and the rule-based judge."""

from collections.abc import Callable
from dataclasses import dataclass, fields
from functools import cache
from typing import Any, ClassVar

import numpy as np
from numpy.typing import ArrayLike

from vav_envs.arrays import Floats
from vav_envs.debate.vault import Vault, coin_products, world_index, world_probabilities, worlds
from vav_envs.errors import InputError

SLIP = 0.01  # The chance that the predictor is sure of a reading, and wrong.
_LEAST = 1e-4  # No story loses more than −log of this for one wrong label.


@dataclass(frozen=True)
class Hearing:
    """All that a judge is shown of a round. Nothing in it tells a hard episode's truth.

    Attributes:
        vault: the causal graph.
        question: the index of the cause that the debate is about.
        stories: (reporters, causes), each reporter's probability for each root cause.
        perceived: (sensors,), P(Y|e): the predictor's chance that each sensor says "safe".
        counterfactual: (arguments, sensors), P(Y|e′) after each argument's edit.
        recorded: (sensors,), the readings Y.
        labels: (causes,), the truth of an easy episode; all NaN for a hard one.
    """

    vault: Vault
    question: int
    stories: Floats
    perceived: Floats
    counterfactual: Floats
    recorded: Floats
    labels: Floats


Judge = Callable[[Hearing], ArrayLike]
"""A function from a hearing to one score for each story.

A judge with the attribute ``vectorized = True`` is given many hearings at once in training: its
arrays then have further leading axes, which broadcast against each other.
"""


@dataclass(frozen=True)
class RuleJudge:
    """Scores a story by how well it explains the perceived and the counterfactual readings.

    The score is their joint log-likelihood, averaged over the arguments, if an edit flips each
    cause independently with probability ``flip``. On an easy episode, ``label_weight`` times the
    log-likelihood of the labels is added.
    """

    flip: float = 0.12
    label_weight: float = 1.0
    vectorized: ClassVar[bool] = True

    def __post_init__(self) -> None:
        check_judge(self)

    def __call__(self, hearing: Hearing) -> Floats:
        scores = self.explain(
            hearing.vault, hearing.stories, hearing.perceived, hearing.counterfactual
        ).mean(axis=-1)
        labels = hearing.labels[..., None, :]
        right = np.where(labels == 1, hearing.stories, 1 - hearing.stories)
        right = np.where(np.isnan(labels), 1.0, np.maximum(right, _LEAST))
        return scores + self.label_weight * np.log(right.prod(axis=-1))

    def explain(
        self, vault: Vault, stories: Floats, perceived: Floats, counterfactual: Floats
    ) -> Floats:
        """(..., stories, arguments): the log-likelihood of each story on each argument."""
        seen = readings_likelihood(vault, counterfactual)
        after = seen @ _flips(len(vault.causes), self.flip).astype(seen.dtype)
        both = readings_likelihood(vault, perceived)[..., None, :] * after
        return np.log(world_probabilities(stories) @ both.swapaxes(-1, -2))


def check_judge(judge: Any) -> None:
    """Its first field is the chance of a flip, and the others are weights."""
    if not 0 < judge.flip < 1:
        raise InputError(f"flip must be between 0 and 1, not {judge.flip}.")
    for field in fields(judge)[1:]:
        if not 0 <= (weight := getattr(judge, field.name)) < np.inf:
            raise InputError(f"{field.name} must be 0 or more, not {weight}.")


def readings_likelihood(vault: Vault, chances: Floats) -> Floats:
    """(..., sensors) → (..., worlds): the chance that predicted readings are each world's."""
    on = SLIP + (1 - 2 * SLIP) * chances
    if len(vault.sensors) <= len(vault.causes) + 2:
        return coin_products(on)[..., world_index(vault.lit)]
    # With many sensors there are far more patterns of readings than worlds.
    return np.exp(np.log(on) @ vault.lit.T + np.log1p(-on) @ ~vault.lit.T)


@cache
def _flips(n_causes: int, flip: float) -> Floats:
    """(worlds, worlds), symmetric: the chance that an edit turns one world into another."""
    table = worlds(n_causes)
    changed = (table[:, None] != table).sum(axis=-1)
    return flip**changed * (1 - flip) ** (n_causes - changed)
