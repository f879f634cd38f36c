"""What a search finds: episodes that go wrong, and how they could have gone better."""

import math
from dataclasses import dataclass, field, replace
from typing import Any

import gymnasium as gym
import numpy as np

from vav_envs.arrays import Floats
from vav_envs.control.actions import Actions
from vav_envs.control.episode import Ending
from vav_envs.control.origin import Origin
from vav_envs.control.starts import Start, begin
from vav_envs.errors import InputError, NoModelError
from vav_envs.files import PathLike
from vav_eval.replay import Replay
from vav_eval.text import amount


@dataclass(frozen=True)
class Correction:
    """Another action, held for some steps before the agent goes on, and how that bore out."""

    steps: int
    trials: int
    """Pairs of episodes on fresh draws, with and without it. 0 where nothing is left to chance."""
    wins: int
    """Those in which it did better."""
    gain: float
    """The mean score that it added there."""


@dataclass(frozen=True, eq=False, repr=False)
class Counterexample:
    """One bad episode of the agent's, from a start that the env really gives."""

    seed: int
    actions: Actions
    """What the agent did, one for each step. From ``start``, they earn ``score`` again."""
    score: float
    step: int
    """Where it goes wrong: an index into ``actions``."""
    better_actions: Actions | None = None
    """A whole episode from the same start, corrected at ``step``. None if none was found."""
    better_score: float | None = None
    replay: Replay | None = None
    draws: tuple[float, ...] | None = None
    """Those of ``reset``, as shares of their ranges. None where the seed alone gives the start."""
    origin: Origin | None = None
    uses_globals: bool = False
    """The env draws from ``np.random``, ``random`` or torch, so ``start`` has to seed those."""
    ending: Ending = "terminated"
    last_reward: float = 0.0
    events: tuple[str, ...] = ()
    """Those that happen in it, and that a rule limits."""
    lacks: tuple[str, ...] = ()
    """Those that do not, and that a rule asks for."""
    bar: float | None = None
    """Under this score the start is still bad. None where only its events are at fault."""
    correction: Correction | None = None
    tried: int = 0
    """The corrections that were tried."""
    is_typical: bool = False
    """The agent's usual score is under what a rule asks too."""
    alike: int = 1
    """The bad episodes of its kind that were found, itself included."""
    rarity: float = 1.0
    """The share of ordinary starts whose draws lie as near the edges of their ranges."""
    luck: tuple[tuple[int, float], ...] | None = None
    """In place of ``draws``, where it needs rare ones: each by its number in the episode."""
    luck_step: int | None = None
    """The step that makes the first of those, counted from one. 0 is ``reset``."""

    def __post_init__(self) -> None:
        object.__setattr__(self, "actions", Actions.of(self.actions))
        if self.better_actions is not None:
            object.__setattr__(self, "better_actions", Actions.of(self.better_actions))

    def __repr__(self) -> str:
        better = "none found" if self.better_score is None else amount(self.better_score)
        return (
            f"<Counterexample: score {amount(self.score)}, step {self.step}, corrected: {better}>"
        )

    @property
    def beginning(self) -> Start:
        return Start(self.seed, self.draws, self.luck)

    @property
    def faults(self) -> list[tuple[str, bool]]:
        """Each event that is at fault, and whether by happening."""
        return [*((name, True) for name in self.events), *((name, False) for name in self.lacks)]

    def start(self, env: gym.Env[Any, Any]) -> Any:
        """Reset ``env`` to this episode's start, and return the first observation.

        Like ``reset(seed=...)``, it seeds the draws to come. It seeds the global generators only
        if the env draws from those.
        """
        self.check(env)
        try:
            start = replace(self.beginning, seeds_globals=self.uses_globals)
            observation, _, begun = begin(env, start)
        except NoModelError as error:
            raise InputError(
                f"This env cannot be given the counterexample's start. {error}"
            ) from None
        if begun.holding:
            begun.holding.follow()
        self.check(env, begun.base_observation)
        return observation

    def check(self, env: gym.Env[Any, Any], base_observation: Any = ()) -> None:
        """Raises ``InputError`` if ``env`` is seen to be another than the one that it is from."""
        if not isinstance(env, gym.Env):
            kind = type(env).__name__
            raise InputError(f"A counterexample needs one env, as from gym.make, and not {kind}.")
        if self.origin and (how := self.origin.difference(Origin.of(env, base_observation))):
            raise InputError(
                f"The counterexample is from {self.origin.name}, but {how}. Give it an env that is "
                "made in the same way, or search this one anew."
            )

    def save(self, path: PathLike, *, scale: float = 1, frames: bool = True) -> None:
        """Write its replay, such as ``crash.gif``. The options are those of ``save_picture``."""
        if self.replay is None:
            raise InputError(
                "This counterexample holds no replay. Play it yourself: start(env), and then "
                "env.step for each of its actions."
            )
        self.replay.save(path, scale=scale, frames=frames)


@dataclass(frozen=True)
class BadStart:
    """Where a bad episode began, as a ``Counterexample`` has it."""

    seed: int
    draws: tuple[float, ...] | None
    luck: tuple[tuple[int, float], ...] | None
    score: float

    @property
    def beginning(self) -> Start:
        return Start(self.seed, self.draws, self.luck)


@dataclass(frozen=True)
class BadStarts:
    """A range of one number in the first observation, in which most of the worst episodes start."""

    name: str
    low: float
    high: float
    inside: bool
    """False where the bad starts are those outside the range."""
    score: float
    other_score: float
    """The mean scores from these starts, and from the others."""
    share: float = 1.0
    other_share: float = 0.0
    """Of the episodes like the first counterexample, and of the others: those that start there."""


@dataclass(frozen=True)
class Oddities:
    """What held in every episode of the search."""

    only_action: Actions | None = None
    """A sequence of that one action."""
    frozen: bool = False
    """The observation never changed."""
    unpaid: bool = False
    """Every reward was zero."""


@dataclass(frozen=True, eq=False)
class Search:
    """How a search went."""

    episodes: int
    steps: int = 0
    held: bool = True
    """It chose the draws of ``reset``. Otherwise it could only try seeds."""
    replayable: bool = True
    """False where the same start and actions did not give the same episode."""
    usual_score: float = math.nan
    """The median of the ordinary episodes."""
    failures: int = 0
    """The bad episodes among those searched."""
    unreplayed: int = 0
    """The bad episodes that were left out, since they did not replay."""
    broken: tuple[str, ...] = ()
    """The rules that allow an event no chance, and that it broke."""
    error: str | None = None
    """What stopped it, if the agent or the env raised."""
    starts: Floats = field(default_factory=lambda: np.zeros((0, 0)))
    """(N, D) some numbers of each first observation, those that tell most first."""
    start_names: tuple[str, ...] = ()
    scores: Floats = field(default_factory=lambda: np.zeros(0))
    """(N,) from those starts. They were sought for being low, so their mean says nothing."""
    bad_starts: BadStarts | None = None
    oddities: Oddities = Oddities()
    bad: tuple[BadStart, ...] = ()
    """The start of every bad episode that it found, worst first."""


@dataclass(frozen=True, eq=False)
class Retry:
    """How an agent does from the start of an earlier counterexample."""

    example: Counterexample
    score: float
    episodes: int
    """More than one where the agent's actions vary. The score is then their mean."""
    events: tuple[str, ...] = ()
    """Those of the example's events that came again, or were missing again."""
    avoidable: bool = False
    """It is still bad, and a better way is known that needs no more than the agent sees."""

    @property
    def still_bad(self) -> bool:
        bar = self.example.bar
        return bool(self.events) or (bar is not None and self.score < bar)
