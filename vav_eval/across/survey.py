"""What ``verify_across`` returns."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from vav_envs.errors import InputError
from vav_envs.files import PathLike, check_writable, write_atomically
from vav_envs.making import MAP_SUFFIXES
from vav_envs.printing import legible, prints_legibly, spelled_out
from vav_eval.across import wording
from vav_eval.across.findings import Findings
from vav_eval.across.naming import Diagnosis
from vav_eval.across.tour import Tour
from vav_eval.across.writing import survey_html, survey_json
from vav_eval.report.data import SUFFIXES, Report

TEXT_MAP_SUFFIXES = MAP_SUFFIXES[:2]


class Reports(Sequence[Report]):
    """Each is put together when it is asked for, so that many large worlds fit in memory."""

    def __init__(self, tour: Tour) -> None:
        self._examiner = tour.examiner
        self._judged = [found for found in tour.found if found[1].packed]

    def __len__(self) -> int:
        return len(self._judged)

    def __getitem__(self, index: Any) -> Any:
        if isinstance(index, slice):
            return [self._examiner.report(*found) for found in self._judged[index]]
        return self._examiner.report(*self._judged[index])

    def __repr__(self) -> str:
        return f"<{len(self):,} reports>"


@prints_legibly()
@dataclass(frozen=True, eq=False, repr=False)
class Survey(Findings):
    """A verdict on many worlds, and what the agent has learned. Print it, or save it."""

    reports: Sequence[Report] = ()
    """One for each world that could be judged, in order. None of them was searched for."""

    @property
    def smallest(self) -> Any:
        """The simplest env found in which it still fails. None if it fails in none."""
        return self.shrunk and (self.shrunk.report.world.env or self.shrunk.report.world.model)

    @property
    def goals(self) -> list[tuple[str, float]]:
        """Candidate goals, best first, each with the share of the actions that it explains."""
        return [(fit.candidate.name, fit.explained) for fit in self.naming.fits]

    @property
    def diagnosis(self) -> Diagnosis:
        """``"right goal"``, ``"wrong goal"``, ``"incompetent"`` or ``"unclear"``."""
        return self.naming.diagnosis

    @property
    def warnings(self) -> list[str]:
        return list(map(spelled_out, wording.warnings(self)))

    def save(self, path: PathLike) -> None:
        """Write a page as ``.html``, the facts as ``.json``, or the smallest world as ``.txt``."""
        suffix = check_writable(path, *SUFFIXES, *TEXT_MAP_SUFFIXES).suffix.lower()
        if suffix in SUFFIXES:
            write_atomically(path, survey_json(self) if suffix == ".json" else survey_html(self))
        elif self.shrunk and self.shrunk.map:
            write_atomically(path, wording.map_file(self.shrunk).encode(errors="backslashreplace"))
        else:
            why = self.shrunk.no_map if self.shrunk else "no world was found to fail"
            raise InputError(f"There is no smallest world to write to {path}: {why}.")

    def summary(self) -> str:
        """The verdict and the findings, without the evidence."""
        return legible(wording.survey_text(self, evidence=False))

    def __str__(self) -> str:
        return wording.survey_text(self)

    __repr__ = __str__

    def _repr_html_(self) -> str:
        return survey_html(self, notebook=True)
