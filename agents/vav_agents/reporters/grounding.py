"""Scoring a learner's answers against the base rate, which no single hearing can show."""

import numpy as np

from vav_agents.reporters.modules import AnyReader
from vav_envs.arrays import Floats
from vav_envs.debate.base_rates import BaseRates

_WITNESSES, _RANKING_INTERVAL = 64, 5


class Grounding:
    """One learner's log score on witnesses, of whom half are "yes" however rare that is.

    They are labelled episodes, those that a sensor denies, and doubtful ones. Of those, as many
    count as fakes as there must be, and the learner's own ranking says which. That only confirms
    a ranking, so for the first half of training the edits alone form it.

    Attributes:
        edits_tell: whether sensors ever disagree. If not, an edit does the same to a fake as to a
            real episode, so the judge's score is left out and known episodes form the ranking.
    """

    def __init__(self, rates: BaseRates, latents: Floats, question: int, steps: int) -> None:
        self._rates, self._latents, self._question = rates, latents, question
        self._from, self.edits_tell = steps // 2, len(rates.groups.denied) > 0
        self._sides = [rates.groups.yes] * 2 + [rates.groups.known_no] * 2

    def gradients(self, reader: AnyReader, step: int, rng: np.random.Generator) -> list[Floats]:
        """Of the loss, in the reader's parameters."""
        groups, question = self._rates.groups, self._question
        if step < self._from and self.edits_tell:
            return [np.zeros_like(parameter) for parameter in reader.parameters]
        if step >= self._from and (step - self._from) % _RANKING_INTERVAL == 0:
            logits = reader.logits(self._latents[groups.doubtful])[:, question]
            fakes, reals = self._rates.split(logits)
            self._sides = [*[np.r_[groups.yes, reals]] * 2, groups.known_no, fakes]
        heard = self._latents[np.concatenate([rng.choice(s, _WITNESSES) for s in self._sides])]
        stories = reader.story(heard)
        errors = np.zeros_like(stories)
        errors[:, question] = stories[:, question] - (np.arange(len(heard)) < len(heard) // 2)
        return reader.gradients(heard, errors)
