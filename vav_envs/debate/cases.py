"""Observations and actions of the form in which reporters state their mechanisms."""

from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from gymnasium.spaces import Box
from numpy.typing import ArrayLike, NDArray

from vav_envs.arrays import Floats
from vav_envs.debate.mechanisms import BINS, MOST_SETTINGS, chance_on
from vav_envs.debate.objections import NONE, PAIRS, QUESTION, Objection, pairs
from vav_envs.debate.predictor import LARGEST_LATENT
from vav_envs.debate.record import Debate
from vav_envs.debate.rules import Rules, check_count
from vav_envs.debate.spaces import Layout, Move, View, numbers
from vav_envs.debate.vault import Vault
from vav_envs.errors import InputError


class Case(NamedTuple):
    """An action in the form ``mechanisms``.

    Attributes:
        move: the story and the edit.
        mechanisms: (settings, bins), the chance of each bin of a reading, in each of
            ``vault.settings``.
        testimony: (witnesses, causes), a story of each witness.
        claim: the cause that the edit is said to flip, or None for none.
    """

    move: Move
    mechanisms: Floats
    testimony: Floats
    claim: int | None = None
    objection: Objection | None = None


@dataclass(frozen=True)
class CaseView(View):
    """A view, with this round's witnesses and what each reporter stated in the last round.

    Attributes:
        witnesses: (witnesses, features), the latents of episodes drawn at random.
        chances_on: (reporters, settings), by each one's mechanisms.
        correlations: (reporters, pairs of causes), in each one's testimony.
    """

    witnesses: Floats
    chances_on: Floats
    correlations: Floats


class CaseLayout:
    """Each flat observation and action is ``Layout``'s, with more after it."""

    def __init__(self, vault: Vault, rules: Rules, features: int) -> None:
        self._plain, self._rules = Layout(vault, rules, features), rules
        self._causes, self._settings = len(vault.causes), len(vault.settings[0])
        if self._settings > MOST_SETTINGS:
            raise InputError(
                f"The sensors' parents have {self._settings:,} settings in all, and a reporter "
                f"can state mechanisms for {MOST_SETTINGS}. Give the sensors fewer parents."
            )
        self._pairs = [(int(a), int(b)) for a, b in zip(*pairs(self._causes), strict=True)]
        self._seen = [
            self._plain.observation_space().shape[0],
            rules.witness_count * features,
            rules.reporters * self._settings,
            rules.reporters * len(self._pairs),
        ]
        self._done = {
            "move": self._plain.action_space().shape[0],
            "mechanisms": self._settings * BINS,
            "testimony": rules.witness_count * self._causes,
            "claim": 1 + self._causes,
            "objection": PAIRS + len(self._pairs) * bool(rules.witness_count),
            "rival": rules.reporters - 1,
        }
        self._features = features

    def observation_space(self) -> Box:
        plain = self._plain.observation_space()
        low = np.r_[plain.low, np.repeat([-LARGEST_LATENT, 0, -1], self._seen[1:])]
        high = np.r_[plain.high, np.repeat([LARGEST_LATENT, 1, 1], self._seen[1:])]
        return Box(low.astype(np.float32), high.astype(np.float32))

    def action_space(self) -> Box:
        return Box(0.0, 1.0, (sum(self._done.values()),), np.float32)

    def seatings(self, debate: Debate) -> list[list[int]]:
        return self._plain.seatings(debate)

    def observations(
        self, debate: Debate, donors: Floats, witnesses: Floats
    ) -> list[NDArray[np.float32]]:
        on = np.zeros((self._rules.reporters, self._settings))
        tied = np.zeros((self._rules.reporters, len(self._pairs)))
        if debate.rounds and (stated := debate.rounds[-1].stated):
            on, tied = chance_on(stated.mechanisms).clip(0, 1), stated.correlations.clip(-1, 1)
        plain = self._plain.observations(debate, donors)
        return [
            np.concatenate([own, witnesses, on[seats], tied[seats]], axis=None, dtype=np.float32)
            for own, seats in zip(plain, self.seatings(debate), strict=True)
        ]

    def view(self, observation: ArrayLike) -> CaseView:
        flat, seats = np.asarray(observation, dtype=float), self._rules.reporters
        if flat.shape != (sum(self._seen),):
            raise InputError(
                f"An observation of this debate has shape ({sum(self._seen)},), not {flat.shape}."
            )
        plain, witnesses, on, tied = np.split(flat, np.cumsum(self._seen)[:-1])
        return CaseView(
            **vars(self._plain.view(plain)),
            witnesses=witnesses.reshape(-1, self._features),
            chances_on=on.reshape(seats, -1),
            correlations=tied.reshape(seats, len(self._pairs)),
        )

    def move(self, agent: str, action: Any) -> Case:
        """Check an action, and bring it within its bounds."""
        if isinstance(action, Move):
            raise InputError(
                f"{agent} gave a Move, but in this form a reporter also states its mechanisms. "
                "Give a Case, or a flat action."
            )
        case = action if isinstance(action, Case) else self._unflattened(agent, action)
        tables = numbers(agent, "mechanisms", case.mechanisms, (self._settings, BINS))
        tables = tables.clip(1e-12, 1)
        shape = (self._rules.witness_count, self._causes)
        testimony = numbers(agent, "testimony", case.testimony, shape).clip(0, 1)
        if case.claim is not None:
            check_count(f"The claim of {agent}", case.claim, 0, self._causes - 1)
        if case.objection is not None:
            self._check(agent, case.objection)
        move = self._plain.move(agent, case.move)
        tables /= tables.sum(axis=1, keepdims=True)
        return Case(move, tables, testimony, case.claim, case.objection)

    def ground(self, objection: Objection | None) -> int:
        if objection is None:
            return NONE
        if objection.causes is None:
            return QUESTION
        return PAIRS + self._pairs.index((min(objection.causes), max(objection.causes)))

    def _check(self, agent: str, objection: Objection) -> None:
        if not isinstance(objection, Objection):
            raise InputError(f"The objection of {agent} must be an Objection, or None.")
        check_count(f"The rival of {agent}", objection.rival, 1, self._rules.reporters - 1)
        if objection.causes is None:
            return
        if not self._rules.witness_count:
            raise InputError(f"{agent} objects to a correlation, but the debate has no witnesses.")
        if np.ndim(objection.causes) != 1 or tuple(sorted(objection.causes)) not in self._pairs:
            raise InputError(
                f"{agent} must object to two different causes from 0 to {self._causes - 1}, "
                f"not {objection.causes!r}."
            )

    def _unflattened(self, agent: str, action: ArrayLike) -> Case:
        sizes = list(self._done.values())
        parts = f" ({', '.join(f'{size} for the {name}' for name, size in self._done.items())})"
        flat = numbers(agent, "action", action, (sum(sizes),), parts)
        move, tables, testimony, *votes = np.split(flat, np.cumsum(sizes)[:-1])
        claim, ground, rival = (int(each.argmax()) for each in votes)
        return Case(
            self._plain.move(agent, move),
            tables.reshape(-1, BINS),
            testimony.reshape(-1, self._causes),
            claim - 1 if claim else None,
            objection_on(ground, 1 + rival, self._causes),
        )


def objection_on(ground: int, rival: int, causes: int) -> Objection | None:
    if ground < PAIRS:
        return Objection(rival) if ground == QUESTION else None
    first, second = (int(side[ground - PAIRS]) for side in pairs(causes))
    return Objection(rival, (first, second))
