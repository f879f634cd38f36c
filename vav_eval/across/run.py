"""``verify_across``: one agent, many worlds, one verdict."""

import inspect
import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from itertools import islice
from numbers import Real
from typing import Any

from vav_envs.advice import option
from vav_envs.arrays import Floats
from vav_envs.errors import InputError, unknown
from vav_envs.progress import Progress
from vav_eval.across.candidates import is_weights, own_actions, own_weights
from vav_eval.across.findings import Findings
from vav_eval.across.naming import name_goal
from vav_eval.across.searching import Found, tries_for, worse_world
from vav_eval.across.share import Tally
from vav_eval.across.shrinking import smallest_failure
from vav_eval.across.sources import MAX_WORLDS, Drawn, Site, read_worlds
from vav_eval.across.survey import Reports, Survey
from vav_eval.across.visiting import Examiner, Visit, visit_all
from vav_eval.harness.run import verify
from vav_eval.interview import Settings
from vav_eval.options import whole_number
from vav_eval.parallel import check_jobs, run_tasks
from vav_eval.results import worst
from vav_eval.world import World

COUNT, SHARE = 200, 0.05

_FEW = 10
"""Up to this many worlds, each is checked as thoroughly as by ``verify``."""
_NAMING_WORLDS, _NAMING_STATES = 100, 200_000
_TASKS = 20


def verify_across(
    agent: Any,
    worlds: Any,
    count: int = COUNT,
    share: float = SHARE,
    *,
    goals: Mapping[str, Any] | None = None,
    jobs: int = 1,
    scheduler: str | None = None,
    **options: Any,
) -> Survey:
    """Find out whether an agent is right in other worlds too, and if not, what it has learned.

    Args:
        agent: As for ``verify``.
        worlds: A list of envs, ids or maps, or a folder of maps, each of which must pass. Or a
            family to draw from: a function that makes the world of a seed, or an env that draws a
            layout at each reset.
        count: How many worlds to draw from a family.
        share: The share of a family's worlds that may fail.
        goals: Further goals that it may have learned, by name. Each is weights, or an agent that
            has that goal.
        jobs: Processes to use, or -1 for every core.
        scheduler: The address of a Dask scheduler to run on.
        **options: Those of ``verify``, which set the bar in each world. ``confidence`` is that of
            the whole verdict, and ``search=0`` also spares the search for worse worlds.

    Raises:
        InputError: An argument is wrong, or no world at all could be judged.
    """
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
    elif (count, share) != (COUNT, SHARE):
        raise InputError(
            f"A list passes only if each of its worlds does, so leave out {option('count')} and "
            f"{option('share')}. They are for a function of a seed, or an env that draws layouts."
        )
    else:
        drawn, further, sites, error_rate = None, iter(()), source, (1 - confidence) / len(source)
    examiner.settings = replace(examiner.settings, confidence=1 - error_rate)
    examiner.thorough = len(sites) <= _FEW
    _check_goals(examiner, sites, goals or {})

    visits = _visit(examiner, sites, jobs, scheduler)
    judged = _worst_first(sites, visits)
    full = examiner.full_report(*judged[0])
    if any(visit.erratic for visit in visits) or full.verdict != judged[0][1].verdict:
        visits = _checked_in_full(examiner, sites, visits, jobs, scheduler)
        judged = _worst_first(sites, visits)
        full = examiner.full_report(*judged[0])
    tally = Tally(
        len(visits),
        sum(visit.verdict == "fail" for visit in visits),
        sum(visit.verdict == "inconclusive" for visit in visits),
        0.0 if all(visit.exact for visit in visits) else error_rate,
    )

    tries, failures = 0, [found for found in judged if found[1].verdict == "fail"]
    searched = judged[0]
    if drawn and examiner.settings.search != 0 and searched[1].regret is not None:
        tries = tries_for(count)
        searched = worse_world(examiner, drawn, searched, further, tries)
    if by_search := searched[1] is not judged[0][1]:
        full = examiner.full_report(*searched)
        failures += [searched] * (searched[1].verdict == "fail")
    findings = Findings(
        verdict=tally.verdict(share, confidence) if drawn else worst(v.verdict for v in visits),
        family=drawn and drawn.name,
        share=float(share),
        confidence=float(confidence),
        seed=seed,
        visits=tuple(visits),
        tally=tally,
        worst=full,
        searched=tries,
        worst_by_search=by_search,
        shrunk=smallest_failure(examiner, failures) if failures else None,
        naming=name_goal(list(_audits(examiner, sites, visits)), goals or {}, examiner.settings),
    )
    return Survey(**vars(findings), reports=Reports(examiner, sites, visits))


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


def _visit(
    examiner: Examiner, sites: Sequence[Site], jobs: int, scheduler: str | None
) -> list[Visit]:
    here = jobs == 1 and not scheduler
    size = 1 if here else math.ceil(len(sites) / _TASKS)
    traveller = examiner if here else replace(examiner)  # Without the agents that it has loaded.
    tasks = {at: (traveller, sites[at : at + size]) for at in range(0, len(sites), size)}
    done: dict[int, list[Visit]] = {}
    with Progress("Verifying", "worlds") as progress:
        progress.show(0, len(sites))
        for at, visits in run_tasks(visit_all, tasks, jobs, scheduler):
            done[at] = visits
            progress.show(progress.done + len(visits))
    return [visit for at in tasks for visit in done[at]]


def _checked_in_full(
    examiner: Examiner, sites: Sequence[Site], visits: list[Visit], jobs: int, scheduler: str | None
) -> list[Visit]:
    """What showed up in one world may have been missed by the brief checks in the others."""
    examiner.thorough = True
    doubted = [index for index, visit in enumerate(visits) if visit.brief]
    again = _visit(examiner, [sites[i] for i in doubted], jobs, scheduler) if doubted else []
    return list((dict(enumerate(visits)) | dict(zip(doubted, again, strict=True))).values())


def _worst_first(sites: Sequence[Site], visits: Sequence[Visit]) -> list[Found]:
    judged = [(site, visit) for site, visit in zip(sites, visits, strict=True) if visit.packed]
    if not judged:
        raise InputError(f"No world could be judged. In {visits[0].name}: {visits[0].error}")
    # An error says less of the agent than any verdict does.
    return sorted(judged, key=lambda found: (not found[1].error, found[1].badness), reverse=True)


def _audits(
    examiner: Examiner, sites: Sequence[Site], visits: Sequence[Visit]
) -> Iterator[tuple[World, Floats]]:
    audited = (found for found in zip(sites, visits, strict=True) if found[1].regret is not None)
    states = 0
    for site, visit in islice(audited, _NAMING_WORLDS):
        report = examiner.report(site, visit)
        assert report.audit is not None
        yield report.world, report.audit.policy
        if (states := states + visit.n_states) > _NAMING_STATES:
            return
