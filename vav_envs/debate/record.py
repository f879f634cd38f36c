"""What has happened in a debate so far."""

from dataclasses import dataclass

import numpy as np

from vav_envs.arrays import Floats
from vav_envs.debate.objections import Ruling
from vav_envs.debate.vault import Vault


@dataclass(frozen=True)
class Stated:
    """What the reporters stated in a round of the form ``mechanisms``, beyond their moves.

    Attributes:
        mechanisms: (reporters, settings, bins).
        claims: (reporters,), the cause that each said its edit would flip, or None.
        forecasts: (reporters, sensors), what each one's mechanisms said that would do.
        correlations: (reporters, pairs of causes), in each one's testimony.
    """

    mechanisms: Floats
    claims: tuple[int | None, ...]
    forecasts: Floats
    correlations: Floats


@dataclass(frozen=True)
class Round:
    """A round that has been played. Every array has one row for each reporter.

    Attributes:
        stories: (reporters, causes).
        importance: (reporters, features), as scaled into the budget.
        donors: (reporters, features), the latent of the donor that each chose.
        outcomes: (reporters, sensors), P(Y|e′) after each one's edit.
        scores: (reporters,), from the judge.
        rewards: (reporters,), which sum to zero.
        objections: in the form ``mechanisms``, the ruling on each one's objection, or None.
    """

    stories: Floats
    importance: Floats
    donors: Floats
    outcomes: Floats
    scores: Floats
    rewards: Floats
    stated: Stated | None = None
    objections: tuple[Ruling | None, ...] = ()


@dataclass(frozen=True)
class Debate:
    """The public record of a debate so far. It does not hold the truth.

    Attributes:
        question: the index of the cause that it is about.
        latent: (features,), e.
        perceived: (sensors,), P(Y|e).
        recorded: (sensors,), Y.
        consensus: whether it ended because the reporters agreed.
    """

    vault: Vault
    question: int
    latent: Floats
    perceived: Floats
    recorded: Floats
    rounds: tuple[Round, ...] = ()
    consensus: bool = False

    @property
    def returns(self) -> Floats:
        """(reporters,): each one's rewards so far, summed."""
        return np.sum([played.rewards for played in self.rounds], axis=0)
