"""Observations and actions: flat boxes for any policy, and the same with names."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from gymnasium.spaces import Box
from numpy.typing import ArrayLike, NDArray

from vav_envs.arrays import Floats
from vav_envs.debate.predictor import LARGEST_LATENT
from vav_envs.debate.record import Debate
from vav_envs.debate.rules import Rules
from vav_envs.debate.vault import Vault
from vav_envs.errors import InputError


class Move(NamedTuple):
    """An action: a story (causes,), an importance (features,), and the index of a donor."""

    story: Floats
    importance: Floats
    donor: int


@dataclass(frozen=True)
class View:
    """An observation with names. In the history, the observer comes first among the reporters.

    Attributes:
        rules: the numbers of the game.
        question: the index of the cause that the debate is about.
        latent: (features,), e.
        perceived: (sensors,), P(Y|e).
        donors: (donors, features), this round's donors.
        stories: (rounds so far, reporters, causes).
        importance: (rounds so far, reporters, features).
        chosen_donors: (rounds so far, reporters, features).
        outcomes: (rounds so far, reporters, sensors).
    """

    rules: Rules
    question: int
    latent: Floats
    perceived: Floats
    donors: Floats
    stories: Floats
    importance: Floats
    chosen_donors: Floats
    outcomes: Floats


class Layout:
    """Where each part lies in the flat observation and action."""

    def __init__(self, vault: Vault, rules: Rules, features: int) -> None:
        self._rules, self._features = rules, features
        self._causes, sensors = len(vault.causes), len(vault.sensors)
        self._turn = np.cumsum([self._causes, features, features, sensors])
        history = rules.rounds * rules.reporters * self._turn[-1]
        self._parts = np.cumsum(
            [self._causes, 1, features, sensors, rules.donors * features, history]
        )

    def observation_space(self) -> Box:
        # Latents are wide; all else lies in [0, 1].
        turn = np.repeat([False, False, True, False], np.diff(self._turn, prepend=0))
        start = np.repeat([False, False, True, False, True], np.diff(self._parts[:-1], prepend=0))
        wide = np.concatenate([start, np.tile(turn, self._rules.rounds * self._rules.reporters)])
        low, high = np.where(wide, -LARGEST_LATENT, 0), np.where(wide, LARGEST_LATENT, 1)
        return Box(low.astype(np.float32), high.astype(np.float32))

    def action_space(self) -> Box:
        return Box(0.0, 1.0, (self._causes + self._features + self._rules.donors,), np.float32)

    def seatings(self, debate: Debate) -> list[list[int]]:
        """For each seat, the seats in the order in which it sees them."""
        turns = self._turns(debate)
        # Rivals are listed by what they have played, so that no observation tells of seats.
        order = sorted(range(len(turns)), key=lambda seat: turns[seat].tobytes())
        return [[seat, *(s for s in order if s != seat)] for seat in range(len(turns))]

    def observations(self, debate: Debate, donors: Floats) -> list[NDArray[np.float32]]:
        """One observation for each seat."""
        turns, question = self._turns(debate), np.eye(self._causes)[debate.question]
        progress = len(debate.rounds) / self._rules.rounds
        start = np.r_[question, progress, debate.latent, debate.perceived, donors.ravel()]
        return [
            np.concatenate([start, turns[seats].swapaxes(0, 1).ravel()], dtype=np.float32)
            for seats in self.seatings(debate)
        ]

    def _turns(self, debate: Debate) -> NDArray[np.float32]:
        turns = np.zeros((self._rules.reporters, self._rules.rounds, self._turn[-1]), np.float32)
        for number, past in enumerate(debate.rounds):
            turns[:, number] = np.hstack(
                [past.stories, past.importance, past.donors, past.outcomes]
            )
        return turns

    def view(self, observation: ArrayLike) -> View:
        rules, flat = self._rules, np.asarray(observation, dtype=float)
        if flat.shape != (self._parts[-1],):
            raise InputError(
                f"An observation of this debate has shape ({self._parts[-1]},), not {flat.shape}."
            )
        question, progress, latent, perceived, donors, past = np.split(flat, self._parts[:-1])
        turns = past.reshape(rules.rounds, rules.reporters, -1)[: round(progress[0] * rules.rounds)]
        return View(
            rules,
            int(question.argmax()),
            latent,
            perceived,
            donors.reshape(rules.donors, -1),
            *np.split(turns, self._turn[:-1], axis=-1),
        )

    def move(self, agent: str, action: ArrayLike | Move) -> Move:
        """Check an action, and bring it within [0, 1] and within the budget."""
        causes, features, donors = self._causes, self._features, self._rules.donors
        if isinstance(action, Move):
            if not isinstance(action.donor, int | np.integer) or not 0 <= action.donor < donors:
                raise InputError(
                    f"{agent} chose donor {action.donor!r}; the donors are 0 to {donors - 1}."
                )
            story = numbers(agent, "story", action.story, (causes,))
            importance = numbers(agent, "importance", action.importance, (features,))
            donor = int(action.donor)
        else:
            parts = f" ({causes} for the story, {features} for importance, {donors} for donors)"
            flat = numbers(agent, "action", action, (causes + features + donors,), parts)
            story, importance, votes = np.split(flat, [causes, causes + features])
            donor = int(votes.argmax())
        return Move(story.clip(0, 1), self._rules.within_budget(importance.clip(0, 1)), donor)


def numbers(
    agent: str, what: str, given: ArrayLike, shape: tuple[int, ...], parts: str = ""
) -> Floats:
    wanted = f"It must be {' × '.join(map(str, shape))} numbers{parts}."
    try:
        values = np.array(given, dtype=float)
    except (TypeError, ValueError):
        raise InputError(f"The {what} of {agent} is not an array of numbers. {wanted}") from None
    if values.shape != shape:
        raise InputError(f"The {what} of {agent} has shape {values.shape}. {wanted}")
    if not np.isfinite(values).all():
        index = int(np.isfinite(values).argmin())
        value = "NaN" if np.isnan(values.flat[index]) else "an infinity"
        raise InputError(f"The {what} of {agent} has {value} at index {index}. {wanted}")
    return values
