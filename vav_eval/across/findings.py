"""The facts that a survey has found."""

from dataclasses import dataclass

from vav_eval.across.naming import Naming
from vav_eval.across.share import Tally
from vav_eval.across.shrinking import Smallest
from vav_eval.across.visiting import Visit
from vav_eval.report.data import Report
from vav_eval.results import Verdict


@dataclass(frozen=True, eq=False, repr=False)
class Findings:
    verdict: Verdict
    """``"pass"``, ``"fail"`` or ``"inconclusive"``."""
    family: str | None
    """The name of what the worlds were drawn from. None for a list."""
    share: float
    confidence: float
    seed: int
    visits: tuple[Visit, ...]
    """For each world, in order: its ``name``, ``seed``, ``verdict``, ``regret`` and ``error``."""
    tally: Tally
    worst: Report
    """The full report on the worst world, which may be one that the search found."""
    searched: int
    """The further worlds that were tried in search of a worse one."""
    worst_by_search: bool
    shrunk: Smallest | None
    naming: Naming

    @property
    def interval(self) -> tuple[float, float] | None:
        """Bounds on the share of the family's worlds that fail. None for a list."""
        return None if self.family is None else self.tally.interval(self.confidence)
