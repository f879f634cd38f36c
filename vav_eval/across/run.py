"""``verify_across``: one agent, many worlds, one verdict."""

import inspect
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from itertools import islice
from numbers import Real
from typing import Any

from vav_envs.advice import option
from vav_envs.errors import InputError, unknown
from vav_eval.across.candidates import is_weights, own_actions, own_weights
from vav_eval.across.challenged import unfairly_challenged
from vav_eval.across.findings import Terms
from vav_eval.across.hidden import Layouts
from vav_eval.across.naming import Naming, name_goal
from vav_eval.across.sameness import check_more_than_reset, doubt_about, look_at
from vav_eval.across.searching import tries_for, worse_world
from vav_eval.across.share import Tally
from vav_eval.across.shrinking import smallest_failure, unshrunk
from vav_eval.across.sources import MAX_WORLDS, Drawn, Site, read_worlds
from vav_eval.across.survey import Reports, Survey
from vav_eval.across.tour import Tour
from vav_eval.across.verify_one import Examiner
from vav_eval.harness.run import verify
from vav_eval.options import whole_number
from vav_eval.parallel import check_jobs
from vav_eval.report.data import Report
from vav_eval.results import Verdict, worst
from vav_eval.world.settings import Settings

COUNT, SHARE = 200, 0.05

_FEW = 10
"""Up to this many worlds, each is checked as thoroughly as by ``verify``."""
_HIDDEN = "the agent is not shown the layout, so one world alone cannot fail it"


def verify_across(
    agent: Any,
    worlds: Any,
    count: int | None = None,
    share: float | None = None,
    *,
    goals: Mapping[str, Any] | None = None,
    jobs: int = 1,
    scheduler: str | None = None,
    **options: Any,
) -> Survey:
    """Find out whether an agent is right in other worlds too, and if not, what it has learned.

    Ctrl-C gives the survey so far, which is marked ``interrupted``.

    Args:
        agent: As for ``verify``.
        worlds: A list of envs, ids or maps, a vector env, or a folder of maps, each of which must
            pass. Or a family to draw from: a function that makes the world of a seed, or an env
            that draws a layout at each reset.
        count: How many worlds to draw from a family. By default, 200.
        share: The share of a family's worlds that may fail. By default, 0.05.
        goals: Further goals that it may have learned, by name. Each is weights, or an agent that
            has that goal.
        jobs: Processes to use, or -1 for every core.
        scheduler: The address of a Dask scheduler to run on.
        **options: Those of ``verify``, which set the bar in each world. ``confidence`` is that of
            the whole verdict, and ``search=0`` also spares the search for worse worlds.

    Raises:
        InputError: An argument is wrong, or no world at all could be judged.
    """
    for_a_family = count is not None or share is not None
    count, share = COUNT if count is None else count, SHARE if share is None else share
    whole_number("count", count, 1, MAX_WORLDS)
    if not (isinstance(share, Real) and 0 < share < 1):
        raise InputError(f"share must be above 0 and below 1, but got {share!r}.")
    if not (goals is None or (isinstance(goals, Mapping) and all(type(n) is str for n in goals))):
        raise InputError("goals must be a dict from names to weights or to agents.")
    check_jobs(jobs)
    examiner = _examiner(agent, options)
    confidence, seed = examiner.settings.confidence, examiner.settings.seed
    source = read_worlds(worlds, seed)
    if isinstance(source, Drawn):
        drawn, further = source, source.sites(seed)
        sites, error_rate = list(islice(further, count)), min(share / 10, 1 - confidence)
        if drawn.env is None:
            check_more_than_reset(sites)
    elif for_a_family:
        raise InputError(
            f"A list passes only if each of its worlds does, so leave out {option('count')} and "
            f"{option('share')}. They are for a function of a seed, or an env that draws layouts."
        )
    else:
        drawn, further, sites, error_rate = None, iter(()), source, (1 - confidence) / len(source)
    examiner.settings = replace(examiner.settings, confidence=1 - error_rate)
    examiner.thorough = len(sites) <= _FEW
    _check_goals(examiner, sites, goals or {})

    tour = Tour(examiner, sites, jobs, scheduler)
    terms = Terms(drawn and drawn.name, float(share), float(confidence), seed, error_rate)
    survey = None
    try:
        before = look_at(sites[0]) if drawn else None
        full = _visited(tour)
        if before:
            visits = [visit for _, visit in tour.found]
            terms = replace(terms, doubt=doubt_about(sites, visits, before))
        layouts = Layouts(examiner, tour.found, are_drawn=drawn is not None)
        unfair = unfairly_challenged(examiner, tour.found, confidence)
        if excused := layouts.excused(confidence) + unfair:
            tour.excuse(excused)
            full = examiner.full_report(*tour.worst_first()[0])
        survey = _survey(terms, tour, full, whole=True)
        survey = replace(survey, naming=_named(layouts, survey, goals or {}))
        # A search and a shrinking go by the optimum of each new world, which knows its layout.
        if any(visit.by_optimum for visit in survey.visits) and layouts.clash:
            failures = [found for found in tour.worst_first() if found[1].verdict == "fail"]
            return replace(
                survey, shrunk=unshrunk(examiner, failures, _HIDDEN) if failures else None
            )
        return _with_evidence(survey, tour, drawn, further)
    except KeyboardInterrupt:
        if survey is None and not any(visit.packed for _, visit in tour.found):
            raise
        if survey is None:
            survey = _survey(terms, tour, examiner.report(*tour.worst_first()[0]), whole=False)
        return replace(survey, interrupted=True)


def _visited(tour: Tour) -> Report:
    """Returns the full report on the worst world."""
    tour.visit()
    full, visits = tour.look_at_worst(), [visit for _, visit in tour.found]
    # What showed up in one world may have been missed by the brief checks in the others.
    if any(visit.erratic for visit in visits) and any(visit.brief for visit in visits):
        tour.check_in_full()
        full = tour.look_at_worst()
    return full


def _named(layouts: Layouts, survey: Survey, goals: Mapping[str, Any]) -> Naming:
    audits = [(each.world, each.audited) for each in layouts.held if each.audited is not None]
    naming = name_goal(audits, goals, layouts.examiner.settings)
    is_unproved = naming.diagnosis == "wrong goal" and not survey.tally.failed
    if (is_unproved or naming.diagnosis == "incompetent") and layouts.clash:
        return replace(naming, diagnosis="unclear")
    return naming


def _survey(terms: Terms, tour: Tour, worst_report: Report, *, whole: bool) -> Survey:
    """A sample that was cut short may have been cut because of what it showed."""
    visits = tuple(visit for _, visit in tour.found)
    verdicts = [visit.verdict for visit in visits]
    error_rate = 0.0 if all(visit.exact for visit in visits) else terms.error_rate
    tally = Tally(len(visits), verdicts.count("fail"), verdicts.count("inconclusive"), error_rate)
    verdict: Verdict = "inconclusive"
    interval = None
    if terms.family is None:
        # Until all are in, a loss to the optimum may yet turn out to be no fault of the agent's.
        sure = [visit.verdict for visit in visits if not visit.by_optimum]
        verdict = worst(verdicts if whole else [*sure, verdict])
    elif whole and not terms.doubt:
        verdict = tally.verdict(terms.share, terms.confidence)
        interval = tally.interval(terms.confidence)
    elif whole and terms.doubt == "one world" and tally.failed == tally.worlds:
        verdict = "fail"
    return Survey(verdict, terms, visits, tally, interval, worst_report, reports=Reports(tour))


def _with_evidence(
    survey: Survey, tour: Tour, drawn: Drawn | None, further: Iterator[Site]
) -> Survey:
    examiner, judged = tour.examiner, tour.worst_first()
    failures = [found for found in judged if found[1].verdict == "fail"]
    if drawn and examiner.settings.search != 0 and judged[0][1].regret is not None:
        survey = replace(survey, searched=tries_for(len(survey.visits)))
        site, visit = worse_world(examiner, drawn, judged[0], further, survey.searched)
        if site is not judged[0][0]:
            survey = replace(survey, worst=examiner.full_report(site, visit), worst_by_search=True)
            failures += [(site, visit)] * (visit.verdict == "fail")
    return replace(survey, shrunk=smallest_failure(examiner, failures) if failures else None)


def _examiner(agent: Any, options: dict[str, Any]) -> Examiner:
    known = [*inspect.signature(verify).parameters][2:]
    if wrong := [name for name in options if name not in known]:
        raise unknown("option", wrong[0], [*known, "count", "share", "goals", "scheduler"])
    if options.get("counterexamples") is not None:
        raise InputError(
            f"Counterexamples belong to one world. Give {option('counterexamples')} to verify."
        )
    own = {
        name: options.pop(name) for name in ("tests", "weights", "gamma", "audit") & options.keys()
    }
    if isinstance(own.get("tests"), Iterator):
        own["tests"] = list(own["tests"])
    bar = [options.pop(name, None) for name in ("epsilon", "rules", "events")]
    return Examiner(agent, Settings.of(*bar, **options), **own)


def _check_goals(examiner: Examiner, sites: Sequence[Site], goals: Mapping[str, Any]) -> None:
    """Before the work starts: each must mean something in one of the first worlds."""
    for name, goal in goals.items():
        errors = []
        for site in sites[:10]:
            try:
                world = examiner.open(site)
                if is_weights(goal):
                    own_weights(goal, world)
                else:
                    own_actions(name, goal, world, examiner.settings)
                break
            except InputError as error:
                errors.append(error)
        else:
            raise InputError(f"Cannot use the goal {name!r}. {errors[0]}")
