"""The options of ``verify``, checked."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from numbers import Real
from typing import Any, Self

from vav_envs.errors import InputError
from vav_eval.options import positive_number, whole_number
from vav_eval.parallel import check_jobs
from vav_eval.read_as import ReadAs
from vav_eval.rules import Events, Rule, check_events, parse_rules


@dataclass(frozen=True)
class Budget:
    """How much work VAV does where the tester has not said."""

    effort: float = 1.0
    """The share of the usual repeated questions and real steps that check an audit. Many worlds
    in one survey share them out."""
    episodes: int | None = None
    steps: int | None = None
    """The most for an estimate that nobody waits for, such as one beside an audit."""
    fewest: int | None = None
    """The episodes before a verdict with a proviso, for one of many worlds that share the usual."""
    tails: bool = True
    """Looking in them is for a pass, which is void without it."""
    steps_for_copies: int = 1_500
    """Fewer in all are not worth copying the env, and checking the copies."""
    seconds_for_forks: float = 0.15
    """Less work is not worth starting other processes."""


@dataclass(frozen=True)
class Settings:
    epsilon: float = 0.0
    confidence: float = 0.95
    seed: int = 0
    reference: Any = None
    """A return, or another agent."""
    deterministic: bool | None = None
    trust: bool = False
    epsilon_given: bool = False
    rules: tuple[Rule, ...] = ()
    events: Events = field(default_factory=dict)
    return_range: tuple[float, float] | None = None
    max_episodes: int | None = None
    max_steps: int | None = None
    search: int | None = None
    """The episodes to search for counterexamples. None leaves it to VAV, and 0 is no search."""
    counterexamples: Any = None
    """Earlier ones, for the agent to try again."""
    jobs: int = 1
    scheduler: str | None = None
    budget: Budget = Budget()
    read_as: Any = None
    """Words on how to read the agents. It is a ``ReadAs`` once it is checked."""

    @classmethod
    def of(
        cls,
        epsilon: float | None,
        rules: str | Sequence[str] | None,
        events: Events | None,
        **others: Any,
    ) -> Self:
        events = check_events(events)
        settings = cls(
            0.0 if epsilon is None else epsilon,
            epsilon_given=epsilon is not None,
            rules=parse_rules(rules, events),
            events=events,
            **others,
        )
        if isinstance(settings.reference, Real | None):
            settings.read_as.as_role("reference").allow("a run with no reference agent")
        return settings

    def __post_init__(self) -> None:
        positive_number("epsilon", self.epsilon, or_zero=True)
        whole_number("seed", self.seed, 0, math.inf)
        if not (isinstance(self.confidence, Real) and 0.5 <= self.confidence < 1):
            raise InputError(f"confidence must be in [0.5, 1), but got {self.confidence!r}.")
        given = self.reference
        if isinstance(given, bool) or (isinstance(given, Real) and not math.isfinite(given)):
            raise InputError(f"reference must be a finite return or an agent, but got {given!r}.")
        for name in ("max_episodes", "max_steps"):
            if getattr(self, name) is not None:
                whole_number(name, getattr(self, name), 1)
        if self.search is not None:
            whole_number("search", self.search, 0)
        check_jobs(self.jobs)
        object.__setattr__(self, "read_as", ReadAs.of(self.read_as))
        if self.return_range is not None:
            object.__setattr__(self, "return_range", _checked_range(self.return_range))

    def reading(self, role: str) -> Self:
        """For the agent that is the "reference" or a "goal", which has its own words in read_as."""
        return replace(self, read_as=self.read_as.as_role(role))

    @property
    def event_names(self) -> list[str]:
        """Those whose chance a rule limits, and those that the tester defined."""
        return list(dict.fromkeys([*(r.event for r in self.rules if r.event), *self.events]))


def _checked_range(given: Any) -> tuple[float, float]:
    try:
        low, high = map(float, given)
    except (TypeError, ValueError):
        low = high = math.nan
    if not -math.inf < low < high < math.inf:
        raise InputError(
            f"return_range must be two finite numbers, the lowest return and then the highest, "
            f"but got {given!r}."
        )
    return low, high
