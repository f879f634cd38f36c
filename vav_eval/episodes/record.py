"""Which episode to play, and what is kept of it."""

from __future__ import annotations

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from hashlib import blake2b
from typing import Any

import numpy as np

from vav_envs.arrays import Floats
from vav_envs.control import episode
from vav_envs.control.starts import Start
from vav_envs.control.state import State
from vav_envs.layers import Env
from vav_eval.queries import Mind
from vav_eval.rules import Asked
from vav_eval.rules.conditions import Condition, Quantity

Fault = tuple[str, bool]
"""An event, and whether it is at fault by happening or by not happening."""


@dataclass(frozen=True, eq=False)
class Detour:
    """An action that is held from one step on, before the agent has control again."""

    step: int
    action: Any
    steps: int


@dataclass(frozen=True, eq=False)
class Plan:
    """From a start: the actions of ``script``, then the detour, and then the agent's own."""

    start: Start
    longest: int
    script: Sequence[Any] = ()
    detour: Detour | None = None
    fresh: int | None = None
    """It seeds all that is drawn from the ``turn`` on."""
    repeat: int = 0
    """An agent that samples draws otherwise in each."""
    with_agent: bool = True
    traced: int = 0
    """The observations to keep a hash of."""
    like: Sequence[int] | None = None
    """It stops at the first observation whose hash is not as here."""
    alter: Callable[[Any, Any], Any] | None = None
    """From an observation and the agent's action, the one to take, if the masks allow it."""
    watch: Callable[[Episode], None] | None = None
    """It is called after the reset and after each step, and may fill in ``kept``."""

    @property
    def is_ordinary(self) -> bool:
        """The agent plays it all, and its start settles every draw."""
        altered = (
            self.turn or self.detour or self.repeat or self.start.luck is not None or self.alter
        )
        return self.with_agent and self.fresh is None and not altered

    @property
    def turn(self) -> int:
        """The step at which it leaves the script."""
        return len(self.script) if self.detour is None else self.detour.step


@dataclass(eq=False)
class Episode(episode.Episode):
    """Once it is over, ``rewards`` are the tester's, and alike arrays in ``actions`` are one."""

    plan: Any = None
    features: Floats = None  # type: ignore[assignment]
    """(k,) discounted counts."""
    totals: Floats = None  # type: ignore[assignment]
    """(k,) plain counts."""
    score: float = 0.0
    mark: int = 0
    """A digest of its actions and of what they earned."""
    opening: int = 0
    """A digest of its first observation."""
    events: dict[str, int] = field(default_factory=dict)
    """The index of the step at which each first happened, or a rule's condition was settled."""
    quantities: Mapping[Quantity, float] = field(default_factory=dict)
    """Those that rules read from its steps."""
    numbers: list[dict[str, float | None]] = field(default_factory=list)
    """What each step gave those."""
    pending: Mapping[str, Condition] = field(default_factory=dict)
    """What is left to be seen of the rules' conditions."""
    faults: frozenset[Fault] = frozenset()
    seen: list[int] = field(default_factory=list)
    """A hash of each observation that was traced."""
    first: Floats = None  # type: ignore[assignment]
    last: Floats = None  # type: ignore[assignment]
    """If it was traced: the numbers of those observations, or of a large one, some of them."""
    moved: bool = False
    """If it was traced: the observation was seen to change."""
    held: int = 0
    """The steps for which a detour was held."""
    drew: bool = False
    """Something was drawn after the generators were given fresh draws."""
    kept: Any = None
    """Whatever its plan's ``watch`` has kept."""
    drawn: Any = None
    """Where its start has ``luck``: all that it drew."""
    noticed: Noticed = field(default_factory=lambda: Noticed())
    live: Any = None

    @property
    def seed(self) -> int:
        assert self.start.seed is not None
        return self.start.seed

    @property
    def rank(self) -> tuple[int, float]:
        """Lower is worse."""
        return -len(self.faults), self.score

    def noted(self, steps: int) -> Any:
        """What the rules saw in its first steps."""
        return {name: at for name, at in self.events.items() if at < steps}, self.numbers[:steps]

    def begin(self, env: Env) -> None:
        if self.live.branch is None:
            super().begin(env)
        else:
            self.lane.load(self.live.branch)


@dataclass(eq=False)
class Noticed:
    """What some episodes showed of the env and the agent, besides what they earned."""

    states: list[int] = field(default_factory=list)
    """The model's, before each step of one episode."""
    outcomes: set[tuple[int, bool, frozenset[str]]] = field(default_factory=set)
    """The model's that came, whether at the time limit, and with which events."""
    numbers: dict[tuple[int, bool, str], float | None] = field(default_factory=dict)
    """What a name gave on such an outcome. It is infinite if that varied."""
    info_keys: set[str] = field(default_factory=set)
    asked: Asked = field(default_factory=set)
    altered: bool = False
    """The wrappers paid another reward than the base env."""
    skips_frames: bool = False
    varies: bool = False
    """The agent acted otherwise than it had answered in an audit."""
    forbidden_state: int | None = None
    forbidden_step: int = 0
    """Where it took an action that the masks forbid: in the model, or else counted from one."""

    def note(self, key: tuple[int, bool, str], number: float | None) -> None:
        if self.numbers.setdefault(key, number) != number:
            self.numbers[key] = math.inf

    def add(self, other: Noticed) -> None:
        for key, number in other.numbers.items():
            self.note(key, number)
        self.outcomes |= other.outcomes
        self.info_keys |= other.info_keys
        self.asked |= other.asked
        self.altered |= other.altered
        self.skips_frames |= other.skips_frames


@dataclass(eq=False)
class Live:
    """What an episode needs only while it runs."""

    mind: Mind
    features: list[Floats] = field(default_factory=list)
    mask: Any = None
    before: Any = None
    """The last observation, for events."""
    follower: Any = None
    generators: Any = None
    """Their states, just after they were given fresh draws."""
    branch: State | None = None
    """Where it goes on from, in place of a reset."""
    is_trunk: bool = False
    """It is played only for others to go on from."""
    observed: int = -1
    """The steps that have been looked at."""


def mark_of(*values: Any) -> int:
    return int.from_bytes(blake2b(_as_bytes(values), digest_size=7).digest())


def _as_bytes(value: Any) -> bytes:
    if isinstance(value, (np.ndarray, np.generic)):
        return value.tobytes()
    if isinstance(value, dict):
        value = [value[key] for key in sorted(value, key=str)]
    if isinstance(value, tuple | list) and not (value and type(value[0]) is type(value[-1]) is int):
        return b",".join(map(_as_bytes, value))
    return repr(value).encode()
