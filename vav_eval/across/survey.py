"""What ``verify_across`` returns."""

import os
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np

from vav_envs.errors import InputError
from vav_envs.files import PathLike, check_writable, write_atomically
from vav_envs.layers import Env
from vav_envs.making import MAP_SUFFIXES
from vav_envs.objective import Objective
from vav_envs.printing import legible, prints_legibly, spelled_out
from vav_envs.reading.payment import as_declared
from vav_envs.reading.reading import Reading
from vav_envs.retraining import split
from vav_eval.across import wording
from vav_eval.across.findings import Findings, Terms
from vav_eval.across.naming import Diagnosis
from vav_eval.across.retraining import training_env
from vav_eval.across.share import Tally
from vav_eval.across.sources import Drawn, Site
from vav_eval.across.tour import Tour
from vav_eval.across.verify_one import Found
from vav_eval.across.writing import survey_html, survey_json
from vav_eval.report.data import SUFFIXES, Report
from vav_eval.results import Requirement, Verdict, worst
from vav_eval.world import World

TEXT_MAP_SUFFIXES = MAP_SUFFIXES[:2]


class Reports(Sequence[Report]):
    """Each is put together when it is asked for, so that many large worlds fit in memory."""

    def __init__(self, tour: Tour) -> None:
        self._examiner = tour.examiner
        self._judged = [found for found in tour.found if found[1].is_judged]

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
    _tour: Any = None
    _source: Any = None

    @property
    def ranges(self) -> dict[str, tuple[float, float] | None]:
        """For each parameter of ``vary``, with the others at their defaults: two values that were
        shown to pass, between which none looks to fail. None where no value was shown to pass."""
        found = {sweep.parameter.name: sweep.passes for sweep in self.sweeps}
        return {each.name: found.get(each.name) for each in self.terms.parameters}

    @property
    def factors(self) -> list[tuple[str, float]]:
        """What predicts failure beyond chance, best first. Each has its correlation with
        failure, which is 0 for a guess and 1 if it is always right."""
        return [(factor.name, factor.correlation) for factor in self.predictors]

    @property
    def held_out(self) -> dict[str, Any]:
        """The failing worlds that ``training_env`` leaves out, by name, for ``verify_across``."""
        return {f"{site.name} ({site.seed})": site.make() for site in split(self._failing)[1]}

    def world(self, index: int) -> Any:
        """The env of one of ``visits``, or counting on, of ``probes``."""
        return self._found[index][0].make()

    def training_env(self, mix: float = 0.5) -> Env:
        """A new env, which starts this share of its episodes in failing worlds and others like
        them. The rest are as usual. A quarter of the failing worlds are ``held_out``."""
        own = self._tour.examiner.factors
        return training_env(self._source, self._failing, mix, self.predictors, own)

    @property
    def _found(self) -> list[Found]:
        return [*self._tour.found, *self._tour.probed][: len(self.visits) + len(self.probes)]

    @property
    def _failing(self) -> list[Site]:
        return [site for site, visit in self._found if visit.looks_failing]

    @property
    def smallest(self) -> Any:
        """The simplest env found in which it fails, or the mildest. None if it fails in none."""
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

    def save(self, path: PathLike, *, command: str = "") -> None:
        """Write a page as ``.html``, the facts as ``.json``, or the smallest world as ``.txt``.

        For each world a page gives a call of ``verify``, or else the ``command`` with ``--world``.
        """
        suffix = check_writable(path, *SUFFIXES, *TEXT_MAP_SUFFIXES).suffix.lower()
        if suffix in SUFFIXES:
            write_atomically(path, survey_json(self) if suffix == ".json" else self._page(command))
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
        return self._page("", notebook=True)

    def _page(self, command: str, notebook: bool = False) -> str:
        return survey_html(self, self._tour.examiner, self._found, notebook, command)


def survey_of(
    terms: Terms, tour: Tour, source: Drawn | list[Site], worst_report: Report, *, whole: bool
) -> Survey:
    """A sample that was cut short may have been cut because of what it showed."""
    visits = tuple(visit for _, visit in tour.found)
    verdicts = [visit.verdict for visit in visits]
    tally = Tally(
        len(visits),
        verdicts.count("fail"),
        verdicts.count("inconclusive"),
        0.0 if all(visit.exact for visit in visits) else terms.error_rate,
        terms.pass_error_rate * any(v.is_glanced or v.ask.only_passes for v in tour.log.values()),
    )
    verdict: Verdict = "inconclusive"
    interval = None
    if terms.family is None:
        # Until all are in, a loss to the optimum may yet turn out to be no fault of the agent's.
        sure = [visit.verdict for visit in visits if not visit.by_optimum]
        verdict = worst(verdicts if whole else [*sure, verdict])
    elif whole and not terms.doubt:
        verdict = tally.verdict(terms.share, terms.confidence)
        interval = tally.interval(terms.confidence)
    elif whole and terms.doubt == "one world":
        verdict = "fail" if {v.verdict for v in visits if not v.is_glanced} == {"fail"} else verdict
    rules = tuple(rule.text for rule in tour.examiner.settings.rules)
    return Survey(
        verdict,
        replace(terms, rules=rules),
        visits,
        tally,
        interval,
        worst_report,
        probes=tuple(visit for _, visit in tour.probed) if terms.parameters else (),
        resumed=tour.resumed,
        reports=Reports(tour),
        _tour=tour,
        _source=source,
    )


def so_far(
    terms: Terms,
    tour: Tour,
    source: Drawn | list[Site],
    survey: Survey | None,
    *,
    quickly: bool = False,
) -> Survey:
    """An interrupted survey. Unless a report is at hand, its worst one is blank."""
    if survey is None:
        report = _blank_report(tour)
        with suppress(InputError):  # No world has been judged.
            if not quickly and (ready := [each for each in tour.worst_first() if each[1].packed]):
                report = tour.examiner.report(*ready[0])
        survey = survey_of(terms, tour, source, report, whole=False)
    return replace(survey, interrupted=True, log=tour.earlier | tour.log)


def _blank_report(tour: Tour) -> Report:
    agent, settings = tour.examiner.agent, tour.examiner.settings
    is_path = isinstance(agent, str | os.PathLike)
    name = Path(agent).name if is_path else getattr(agent, "__name__", type(agent).__name__)
    reading = Reading(as_declared(None), no_model="It has not been read.")
    world = World(tour.sites[0].name, reading, Objective(np.ones(1), 1.0), None, None)
    rules = tuple(Requirement(rule.text, "inconclusive") for rule in settings.rules)
    return Report("inconclusive", name, world, (), {}, [], requirements=rules, interrupted=True)
