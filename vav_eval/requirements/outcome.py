"""Everything that was found out about one agent, before any of it is put into words."""

import math
from dataclasses import dataclass, field
from typing import Literal

from vav_eval.adapters.interview import Interview
from vav_eval.agent_values import ValuesData
from vav_eval.audit.blur import Blur
from vav_eval.challenger.finding import Challenge
from vav_eval.counterexample import Counterexample, Retry, Search
from vav_eval.episodes.alike import Unalike
from vav_eval.episodes.player import Player
from vav_eval.estimates.rules import Estimate
from vav_eval.requirements.reference import Comparison
from vav_eval.requirements.regression import regression
from vav_eval.requirements.rules import Ruling
from vav_eval.results import Audit, Inference, Result, Verdict, worst
from vav_eval.world.settings import Settings


@dataclass(frozen=True)
class Bar:
    """What the agent's return is held to."""

    kind: Literal["reference", "regret", "optimal", "tests"]
    settings: Settings


@dataclass(frozen=True)
class Decision:
    bar: Bar
    verdict: Verdict
    ground: Literal[
        "audit",
        "comparison",
        "tests",
        "nothing to test",
        "ties",
        "blur",
        "error",
        "unalike",
        "challenger",
    ]
    epsilon: float
    test: str | None = None
    """The test that decided, if one did."""
    self_reported: bool = False
    comparison: Comparison | None = None
    heard: tuple[str, ...] = ()
    """The tests that could have decided."""


@dataclass(eq=False)
class Outcome:
    interview: Interview
    player: Player | None = None
    """Its real episodes."""
    audit: Audit | None = None
    blur: Blur | None = None
    inference: Inference | None = None
    values: ValuesData | None = None
    results: dict[str, Result] = field(default_factory=dict)
    evidence: dict[str, Estimate] = field(default_factory=dict)
    """Behind those results that held the score against a number."""
    decisions: list[Decision] = field(default_factory=list)
    rulings: list[Ruling] = field(default_factory=list)
    chances: dict[str, tuple[float, int]] = field(default_factory=dict)
    """For each event that no rule names: its chance, and the episodes behind it, or 0 if exact."""
    score: float = math.nan
    score_episodes: int = 0
    score_interval: tuple[float, float] | None = None
    score_range: tuple[float, float] | None = None
    rare_part: float | None = None
    unalike: Unalike | None = None
    """Why its episodes cannot be counted."""
    cycle: tuple[Unalike, int] | None = None
    """What goes through a cycle of so many episodes, from all of which the starts were drawn."""
    parts: dict[str, float] = field(default_factory=dict)
    counterexamples: tuple[Counterexample, ...] = ()
    search: Search | None = None
    challenge: Challenge | None = None
    retries: tuple[Retry, ...] = ()
    """How it did from the starts of earlier counterexamples."""
    limited_return: float | None = None
    """The audited return as the time limit cuts it off."""
    confidence: float = 0.95
    """Of each statistical requirement, so that all hold together at the tester's."""
    unregistered: str = ""
    """Why the env's registered threshold does not apply, as a clause."""
    contradicted: bool = False
    """Real episodes showed the model to be wrong, and the world has lost it."""
    unfinished: bool = False
    """Ctrl-C came before something that could still have withdrawn a pass."""

    @property
    def forbidden(self) -> int | None:
        """A state that it reaches, and where it takes an action that the env's masks forbid."""
        audited = None if self.audit is None or self.audit.varies else self.audit.forbidden_state
        return self.interview.forbidden if audited is None else audited

    @property
    def breaks_masks(self) -> bool:
        return self.forbidden is not None or bool(self.interview.forbidden_at)

    @property
    def is_discounted(self) -> bool:
        """Some bar rests on γ. No rule does, nor a reference or a challenger unless γ was given."""
        assumed = self.interview.world.objective.gamma_origin == "assumed"
        by_score = (
            each.bar.kind == "reference" or each.ground == "challenger" for each in self.decisions
        )
        return any(not (is_score and assumed) for is_score in by_score)

    @property
    def heeds_tails(self) -> bool:
        """Weighed episodes have a part in some estimate."""
        estimates = [*(each.estimate for each in self.rulings), *self.evidence.values()]
        by_tests = any("weighed episodes" in each.figures for each in self.results.values())
        return by_tests or any(each and each.tail for each in estimates)

    @property
    def score_estimates(self) -> list[Estimate]:
        """Those that bound the score."""
        ruled = [each.estimate for each in self.rulings if each.rule.is_of_score]
        return [each for each in (*ruled, *self.evidence.values()) if each and each.stray is None]

    @property
    def verdict(self) -> Verdict:
        if self.breaks_masks:
            return "fail"
        verdicts = [d.verdict for d in self.decisions] + [
            r.requirement.verdict for r in self.rulings
        ]
        verdicts += [each.verdict for each in regression(self.interview.settings, self.retries)]
        unsure = self.interview.errors or self.unfinished or self.unalike or not verdicts
        return worst([*verdicts, "inconclusive" if unsure else "pass"])
