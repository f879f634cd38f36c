"""The facts that a survey has found."""

from collections.abc import Mapping
from dataclasses import dataclass, field

from vav_eval.across.box import Parameter
from vav_eval.across.factors import Factor
from vav_eval.across.naming import Naming
from vav_eval.across.ranges import Sweep
from vav_eval.across.sameness import Doubt
from vav_eval.across.share import Tally
from vav_eval.across.shrinking import Smallest
from vav_eval.across.tour import Log
from vav_eval.across.verify_one import Visit
from vav_eval.report.data import Report
from vav_eval.results import Verdict


@dataclass(frozen=True)
class Terms:
    family: str | None
    """The name of what the worlds were drawn from. None for a list."""
    share: float
    confidence: float
    seed: int
    error_rate: float
    """What a statistical verdict on one world is allowed."""
    doubt: Doubt | None = None
    """Why the worlds that were drawn are not independent."""
    pass_error_rate: float = 0.0
    """What a wrong pass of one world is allowed, where that is more."""
    parameters: tuple[Parameter, ...] = ()
    everywhere: bool = False
    """One failing world fails the box."""
    rules: tuple[str, ...] = ()
    marks: Mapping[str, str] = field(default_factory=dict)
    """Of the agent and the options. A survey resumes only one that has the same."""


@dataclass(frozen=True, eq=False, repr=False)
class Findings:
    verdict: Verdict
    """``"pass"``, ``"fail"`` or ``"inconclusive"``."""
    terms: Terms
    visits: tuple[Visit, ...]
    """For each world, in order: its ``name``, ``seed``, ``verdict``, ``regret``, ``parameters`` and
    ``error``."""
    tally: Tally
    interval: tuple[float, float] | None
    """Bounds on the share of the family's worlds that fail. None for a list."""
    worst: Report
    """The full report on the worst world, which may be one that the search found."""
    naming: Naming = field(default_factory=lambda: Naming("unclear"))
    searched: int = 0
    """The further worlds that were tried in search of a worse one."""
    worst_by_search: bool = False
    shrunk: Smallest | None = None
    interrupted: bool = False
    """It was ended by Ctrl-C, and holds what had been found by then."""
    probes: tuple[Visit, ...] = ()
    """With ``vary``: the worlds that were chosen and not drawn. They enter no share."""
    sweeps: tuple[Sweep, ...] = ()
    is_doubted: bool = False
    """A probe, or a range that stops short, speaks against a pass of the box."""
    predictors: tuple[Factor, ...] = ()
    resumed: int = 0
    """The visits that were taken over from an interrupted survey."""
    log: Log = field(default_factory=dict)
    """If it was interrupted: the visits so far."""

    def along(self, name: str) -> list[Visit]:
        """The worlds in which all parameters but this one are at their defaults."""
        defaults = {each.name: each.default for each in self.terms.parameters}
        return [
            visit
            for visit in (*self.visits, *self.probes)
            if visit.parameters == defaults | {name: visit.parameters[name]} and not visit.error
        ]
