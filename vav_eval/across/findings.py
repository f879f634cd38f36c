"""The facts that a survey has found."""

from dataclasses import dataclass, field

from vav_eval.across.naming import Naming
from vav_eval.across.sameness import Doubt
from vav_eval.across.share import Tally
from vav_eval.across.shrinking import Smallest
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


@dataclass(frozen=True, eq=False, repr=False)
class Findings:
    verdict: Verdict
    """``"pass"``, ``"fail"`` or ``"inconclusive"``."""
    terms: Terms
    visits: tuple[Visit, ...]
    """For each world, in order: its ``name``, ``seed``, ``verdict``, ``regret`` and ``error``."""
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
