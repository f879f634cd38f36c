"""What a sample of worlds says of the share of all worlds that fail."""

from dataclasses import dataclass, replace

import numpy as np
from scipy import special

from vav_eval.results import Verdict


@dataclass(frozen=True)
class Tally:
    worlds: int
    failed: int
    undecided: int
    error_rate: float = 0.0
    """The most that the chance can be of a wrong verdict on one world."""
    pass_error_rate: float = 0.0
    """The same for a wrong pass, where that is more."""

    def interval(self, confidence: float) -> tuple[float, float]:
        """Clopper and Pearson's bounds, each one-sided, since only one of them can be wrong in a
        way that changes the verdict. An undecided world counts as whichever is less convenient."""
        low, high = _bounds(self.failed, self.failed + self.undecided, self.worlds, confidence)
        slack, missed = self.error_rate, max(self.error_rate, self.pass_error_rate)
        return max(0.0, (float(low) - slack) / (1 - slack)), min(1.0, float(high) / (1 - missed))

    def verdict(self, share: float, confidence: float) -> Verdict:
        low, high = self.interval(confidence)
        return "pass" if high <= share else "fail" if low > share else "inconclusive"

    def enough(self, share: float, confidence: float, most: int) -> int | None:
        """Roughly how many worlds would decide, if they fared as these did."""
        for count in np.unique(np.geomspace(self.worlds + 1, most, 400).astype(int)).tolist():
            failed, open_ = (round(n * count / self.worlds) for n in (self.failed, self.undecided))
            larger = replace(self, worlds=count, failed=failed, undecided=open_)
            if larger.verdict(share, confidence) != "inconclusive":
                return count
        return None


def _bounds(least: int, most: int, count: int, confidence: float) -> tuple[float, float]:
    low = special.betaincinv(least, count - least + 1, 1 - confidence) if least else 0.0
    high = special.betaincinv(most + 1, count - most, confidence) if most < count else 1.0
    return low, high
