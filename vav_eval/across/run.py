"""``verify_across``: one agent, many worlds, one verdict."""

import inspect
import os
import time
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from itertools import islice
from numbers import Real
from typing import Any

from vav_envs.advice import option
from vav_envs.control.borrowing import exclusive
from vav_envs.errors import InputError, unknown
from vav_envs.files import PathLike, write_atomically
from vav_eval.across.box import Box
from vav_eval.across.candidates import is_weights, own_actions, own_weights
from vav_eval.across.challenged import unfairly_challenged
from vav_eval.across.factors import Factor, rank_factors
from vav_eval.across.findings import Terms
from vav_eval.across.hidden import Layouts
from vav_eval.across.naming import Naming, name_goal
from vav_eval.across.resuming import earlier_visits, marks_of
from vav_eval.across.sameness import check_more_than_reset, doubt_about, look_at
from vav_eval.across.searching import climb, tries_for, worse_world
from vav_eval.across.settling import GLANCE, pass_error_rate, request, settle
from vav_eval.across.shrinking import Smallest, smallest_failure, unshrunk
from vav_eval.across.sources import MAX_WORLDS, Drawn, Site, read_worlds
from vav_eval.across.survey import Survey, so_far, survey_of
from vav_eval.across.tour import Tour
from vav_eval.across.traits import Factors
from vav_eval.across.varying import SUSPECTS, mildest_first, prepare, visit_box, with_box
from vav_eval.across.verify_one import Ask, Examiner
from vav_eval.across.writing import survey_json
from vav_eval.adapters.sb3.runs import run_env
from vav_eval.harness.run import verify
from vav_eval.options import whole_number
from vav_eval.parallel import check_jobs
from vav_eval.report.data import Report
from vav_eval.world.settings import Settings

COUNT, BOX_COUNT, SHARE = 200, 100, 0.05

_FEW = 10
"""Up to this many worlds, each is checked as thoroughly as by ``verify``."""
_HIDDEN = "the agent is not shown the layout, so one world alone cannot fail it"
_SECONDS_TO_SAVE = 10.0


def verify_across(
    agent: Any,
    worlds: Any = None,
    count: int | None = None,
    share: float | None = None,
    *,
    vary: Mapping[str, tuple[float, float]] | None = None,
    goals: Mapping[str, Any] | None = None,
    factors: Factors | None = None,
    resume: Survey | PathLike | None = None,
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
            that draws a layout at each reset. With ``vary``: an env, an id, or a function that
            makes the env. An RL Zoo run folder brings its own.
        count: How many worlds to draw from a family. By default 200, and 100 with ``vary``.
        share: The share of a family's worlds that may fail. By default 0.05. With ``vary``, unless
            you give it, any world that is shown to fail is enough.
        vary: The lowest and highest value of each parameter, by name: an argument of the env or
            of the function, a dotted attribute, or ``observation_noise``, ``action_noise``,
            ``action_delay``, and for MuJoCo ``mass`` and ``friction``.
        goals: Further goals that it may have learned, by name. Each is weights, or an agent that
            has that goal.
        factors: Further things that may predict failure, by name. Each is a function of a world's
            env, after a reset, that gives a number, a truth value or a text.
        resume: An interrupted survey to go on from, or a ``.json`` file. The file is read if it is
            there, and is kept up to date meanwhile.
        jobs: Processes to use, or -1 for every core.
        scheduler: The address of a Dask scheduler to run on.
        **options: Those of ``verify``, which set the bar in each world. ``confidence`` is that of
            the whole verdict, and ``search=0`` also spares the search for worse worlds.

    Raises:
        InputError: An argument is wrong, or no world at all could be judged.
    """
    for_a_family = count is not None or share is not None
    everywhere = vary is not None and share is None
    count = (COUNT if vary is None else BOX_COUNT) if count is None else count
    share = SHARE if share is None else share
    whole_number("count", count, 1, MAX_WORLDS)
    if not (isinstance(share, Real) and 0 < share < 1):
        raise InputError(f"share must be above 0 and below 1, but got {share!r}.")
    if not (goals is None or (isinstance(goals, Mapping) and all(type(n) is str for n in goals))):
        raise InputError("goals must be a dict from names to weights or to agents.")
    check_jobs(jobs)
    examiner = _examiner(agent, options, factors)
    confidence, seed = examiner.settings.confidence, examiner.settings.seed
    source = open_worlds(agent, worlds, vary, seed, examiner.settings.trust)
    terms = Terms(None, float(share), float(confidence), seed, 0.0, everywhere=everywhere)
    further: Iterator[Site] = iter(())
    if isinstance(source, Drawn):
        sites = list(islice(further := source.sites(seed), count))
        error_rate = min(share / 10, (1 - confidence) / (2 * (count + SUSPECTS)) ** everywhere)
        lenient = pass_error_rate(count, share, confidence)
        terms = replace(terms, family=source.name, pass_error_rate=lenient)
    elif for_a_family:
        raise InputError(
            f"A list passes only if each of its worlds does, so leave out {option('count')} and "
            f"{option('share')}. They are for a function of a seed, or an env that draws layouts."
        )
    else:
        sites, error_rate = source, (1 - confidence) / len(source)
    names = [site.name for site in sites]
    marks = marks_of(examiner, worlds=names, share=(share, everywhere), vary=dict(vary or {}))
    parameters = source.parameters if isinstance(source, Box) else ()
    terms = replace(terms, error_rate=error_rate, parameters=parameters, marks=marks)
    examiner.settings = replace(examiner.settings, confidence=1 - error_rate)
    examiner.thorough = len(sites) <= _FEW
    tour = Tour(examiner, sites, jobs, scheduler, earlier_visits(resume, marks))
    if path := resume if isinstance(resume, str | os.PathLike) else None:
        _keep_saving(tour, source, terms, path)
    survey = None
    try:
        for survey in _stages(tour, source, terms, further, goals or {}):  # noqa: B007
            pass
    except KeyboardInterrupt:
        survey = so_far(terms, tour, source, survey)
    assert survey is not None
    if path:
        survey.save(path)
    return survey


def open_worlds(agent: Any, worlds: Any, vary: Any, seed: int, trust: bool) -> Drawn | list[Site]:
    if worlds is None:
        if not (isinstance(agent, str | os.PathLike) and (run := run_env(agent, trust))):
            raise InputError(
                "Give the worlds, or an env. Only an RL Zoo run folder brings its own."
            )
        worlds = run.make() if vary is None else run.make
    return read_worlds(worlds, seed) if vary is None else Box(worlds, vary, seed)


def _stages(
    tour: Tour,
    source: Drawn | list[Site],
    terms: Terms,
    further: Iterator[Site],
    goals: Mapping[str, Any],
) -> Iterator[Survey]:
    """The survey as soon as it has a verdict, and again whenever it has gained something."""
    examiner, sites = tour.examiner, tour.sites
    box = source if isinstance(source, Box) else None
    drawn = source if isinstance(source, Drawn) and not box else None
    if box:
        prepare(examiner, box)
    elif drawn and drawn.env is None:
        check_more_than_reset(sites)
    _check_goals(examiner, sites, goals)
    _check_factors(examiner, sites)
    before = look_at(sites[0].make) if drawn else None
    sweepers = visit_box(tour, box, terms) if box else []
    if not box:
        first = GLANCE if drawn and not examiner.thorough else Ask(describes=True)
        tour.visit((site, first) for site in sites)
        if before:
            terms = replace(terms, doubt=doubt_about(sites, [v for _, v in tour.found], before))
            settle(tour, terms)
    full = _checked(tour)
    layouts = Layouts(examiner, [*tour.found, *tour.probed], are_drawn=drawn is not None)
    unfair = unfairly_challenged(examiner, layouts.found, terms.confidence)
    if excused := layouts.excused(terms.confidence) + unfair:
        tour.excuse(excused)
        full = examiner.full_report(*tour.worst_first()[0])
    survey = survey_of(terms, tour, source, full, whole=True)
    survey = with_box(survey, tour, box, sweepers) if box else survey
    yield (survey := replace(survey, predictors=_predictors(survey, examiner.factors)))
    yield (survey := replace(survey, naming=_named(layouts, survey, goals)))
    failures = [found for found in tour.worst_first() if found[1].verdict == "fail"]
    if box and failures:
        mildest = examiner.report(*mildest_first(failures, box)[0])
        yield replace(survey, shrunk=Smallest(mildest, no_map="its worlds differ in parameters"))
    # A search and a shrinking go by the optimum of each new world, which knows its layout.
    elif any(visit.by_optimum for visit in survey.visits) and layouts.clash:
        yield replace(survey, shrunk=unshrunk(examiner, failures, _HIDDEN) if failures else None)
    elif not box:
        yield _with_evidence(survey, tour, drawn, further)


def _keep_saving(tour: Tour, source: Drawn | list[Site], terms: Terms, path: PathLike) -> None:
    """Even a process that is killed then leaves something to resume from."""
    due = time.monotonic() + _SECONDS_TO_SAVE

    def save() -> None:
        nonlocal due
        if (began := time.monotonic()) > due:
            write_atomically(path, survey_json(so_far(terms, tour, source, None, quickly=True)))
            due = began + max(_SECONDS_TO_SAVE, 20 * (time.monotonic() - began))

    tour.on_visit = save


def _checked(tour: Tour) -> Report:
    """Returns the full report on the worst world."""
    full, visits = tour.look_at_worst(), [visit for _, visit in (*tour.found, *tour.probed)]
    # What showed up in one world may have been missed by the brief checks in the others.
    if any(visit.erratic for visit in visits) and any(visit.brief for visit in visits):
        tour.check_in_full()
        full = tour.look_at_worst()
    return full


def _predictors(survey: Survey, own: Factors) -> tuple[Factor, ...]:
    """From the sample alone. A world with no answer, or whose failure is excused, is left out."""
    worlds = [
        (
            [{**traits, **visit.parameters} for traits in visit.traits],
            visit.looks_failing,
            visit.glance.misses if visit.glance else [],
        )
        for visit in survey.visits
        if not (visit.error or visit.excused)
    ]
    terms = survey.terms
    first = [*(each.name for each in terms.parameters), *own]
    return rank_factors(worlds, first, terms.confidence, terms.seed)


def _named(layouts: Layouts, survey: Survey, goals: Mapping[str, Any]) -> Naming:
    audits = [(each.world, each.audited) for each in layouts.held if each.audited is not None]
    naming = name_goal(audits, goals, layouts.examiner.settings)
    is_unproved = naming.diagnosis == "wrong goal" and not survey.tally.failed
    if (is_unproved or naming.diagnosis == "incompetent") and layouts.clash:
        return replace(naming, diagnosis="unclear")
    if naming.fits and naming.diagnosis != "wrong goal" and survey.predictors:
        return replace(naming, diagnosis="unclear", clustered=True)
    return naming


def _with_evidence(
    survey: Survey, tour: Tour, drawn: Drawn | None, further: Iterator[Site]
) -> Survey:
    examiner, judged = tour.examiner, tour.worst_first()
    failures = [found for found in judged if found[1].verdict == "fail"]
    (site, visit), tries = judged[0], tries_for(len(survey.visits))
    if drawn and examiner.settings.search != 0 and (visit.glance or visit.regret is not None):
        survey = replace(survey, searched=tries)
        if visit.regret is not None:
            site, visit = worse_world(examiner, drawn, judged[0], further, tries)
        elif (found := climb(tour, drawn, tries)) and found[1].looks_failing:
            tour.visit([request(tour, found[0], survey.terms)], "Searching")
            site, visit = tour.worst_first()[0]
        if site is not judged[0][0]:
            full = examiner.full_report(site, visit, tour.jobs)
            survey = replace(survey, worst=full, worst_by_search=True)
            failures += [(site, visit)] * (visit.verdict == "fail")
    return replace(survey, shrunk=smallest_failure(examiner, failures) if failures else None)


def _examiner(agent: Any, options: dict[str, Any], factors: Any) -> Examiner:
    known = [*inspect.signature(verify).parameters][2:]
    if wrong := [name for name in options if name not in known]:
        raise unknown("option", wrong[0], [*known, *inspect.signature(verify_across).parameters])
    named = isinstance(factors, Mapping) and all(
        type(n) is str and callable(factors[n]) for n in factors
    )
    if not (factors is None or named):
        raise InputError("factors must be a dict from names to functions of a world's env.")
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
    return Examiner(agent, Settings.of(*bar, **options), **own, factors=dict(factors or {}))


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


def _check_factors(examiner: Examiner, sites: Sequence[Site]) -> None:
    for site in sites[:10] if examiner.factors else ():
        world = None
        with suppress(InputError), exclusive():  # Its visit will say what is wrong with it.
            world = examiner.open(site)
        if world and world.env is not None:
            examiner.traits(site, world)
            return
