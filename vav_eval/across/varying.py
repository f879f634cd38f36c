"""A survey of a box: its sample, its corners, the range of each parameter, and the verdict."""

from collections.abc import Sequence
from dataclasses import replace
from typing import TypeVar

from vav_envs.advice import option
from vav_envs.control.borrowing import exclusive
from vav_envs.control.contents import contents, is_code, is_users_own, looks_into
from vav_envs.errors import InputError
from vav_eval.across.box import Box
from vav_eval.across.effects import check_effects
from vav_eval.across.findings import Findings, Terms
from vav_eval.across.glances import CLEAR
from vav_eval.across.ranges import Sweep, Sweeper, together
from vav_eval.across.sameness import look_at
from vav_eval.across.searching import climb, tries_for
from vav_eval.across.settling import GLANCE, request, settle
from vav_eval.across.sources import Site
from vav_eval.across.tour import Tour
from vav_eval.across.verify_one import Ask, Examiner, Found, Visit
from vav_eval.episodes.player import Player, lent
from vav_eval.estimates.references import seen_beside
from vav_eval.harness.suite import choose_suite
from vav_eval.requirements.rules import check_event_names

F = TypeVar("F", bound=Findings)

SUSPECTS = 12
"""The most worlds that are judged for looking to fail, beside the sample and the ranges."""
_FOR_THE_MAP = replace(GLANCE, glance=8)
"""Once the box plainly fails, its sample serves only the map and the factors."""


def prepare(examiner: Examiner, box: Box) -> None:
    """Before the work starts: settle the bar, load the agent, and refuse what would be empty."""
    settings, given = examiner.settings, box.variation.env
    with exclusive():
        world = examiner.open(Site(box.name, settings.seed, lambda: given))
        suite = choose_suite(world, examiner.tests, None, None, settings, examiner.audit)
        if suite.threshold:  # No world but this one is as it was registered.
            examiner.settings = replace(settings, rules=(suite.threshold,))
        elif not (settings.rules or settings.reference is not None or world.model):
            raise InputError(
                f"To vary {box.name}, say what must hold with {option('rules')}, such as "
                f"'score >= 200', or with {option('reference')}."
            )
        interview = examiner.interview(box.at({}), world)
        code = (each for each in contents(interview.queries, in_code=False) if is_code(each))
        own = [*filter(is_users_own, code)] if interview.queries.repeatable else interview.queries
        if looks_into((own, settings.events, examiner.factors), given):
            raise InputError(
                "The agent, an event or a factor looks into the env, and would not see its varied "
                "copies. Let each go by what it is given: put what an event needs into info."
            )
        with lent(world, settings.seed):
            check_event_names(player := Player(interview, settings.seed))
            box.at_random = tuple(seen_beside(player, settings, 1.0, at_random=True).tolist())
    if world.model is None:
        examiner.fit_all(world)
    if look_at(box.at({}).make) != look_at(box.at({}).make):
        raise InputError(
            f"{box.name} is another world each time that it is made with the same values. Draw "
            "what is random in reset, from self.np_random."
        )
    check_effects(examiner, box)


def visit_box(tour: Tour, box: Box, terms: Terms) -> list[Sweeper]:
    sweepers = [Sweeper(tour, box, each, terms.confidence) for each in box.parameters]
    requests = [each for sweeper in sweepers for each in sweeper.scan()]
    scanned = {site for site, _ in requests}
    requests += [(site, Ask(GLANCE.glance)) for site in box.corners() if site not in scanned]
    tour.visit(requests, "Scanning")
    is_lost = terms.everywhere and any(_plainly_fails(visit) for _, visit in _inside(tour, box))
    tour.visit(((site, _FOR_THE_MAP if is_lost else GLANCE) for site in tour.sites), "Looking at")
    tour.worst_first()
    together(tour, [side for sweeper in sweepers for side in sweeper.sides()])
    if tour.examiner.settings.search != 0 and not any(
        v.looks_failing for _, v in _inside(tour, box)
    ):
        climb(tour, box, tries_for(len(tour.sites)))
    _judge_suspects(tour, box, terms)
    if not terms.everywhere or not _doubts(tour, box, [each.result() for each in sweepers]):
        settle(tour, terms)
    return sweepers


def with_box(survey: F, tour: Tour, box: Box, sweepers: list[Sweeper]) -> F:
    """Unless the tester allows a share to fail, one world that fails is enough."""
    sweeps = tuple(each.result() for each in sweepers)
    verdict, is_doubted = survey.verdict, _doubts(tour, box, sweeps)
    if survey.terms.everywhere:
        fails = any(visit.verdict == "fail" for _, visit in _inside(tour, box))
        verdict = "fail" if fails else "inconclusive" if is_doubted else verdict
    return replace(survey, verdict=verdict, sweeps=sweeps, is_doubted=is_doubted)


def mildest_first(failures: list[Found], box: Box) -> list[Found]:
    return sorted(failures, key=lambda f: (not box.holds(f[0].values), box.distance(f[0].values)))


def _plainly_fails(visit: Visit) -> bool:
    return visit.looks_failing and visit.lead <= -CLEAR


def _inside(tour: Tour, box: Box) -> list[Found]:
    """A default may lie outside the box, and with it the other parameters' ranges."""
    return [each for each in (*tour.found, *tour.probed) if box.holds(each[0].values)]


def _doubts(tour: Tour, box: Box, sweeps: Sequence[Sweep]) -> bool:
    """Something that was seen beside the sample speaks against a pass."""
    probed = [visit for site, visit in tour.probed if box.holds(site.values)]
    within = [s for s in sweeps if box.holds(box.defaults | {s.parameter.name: s.parameter.low})]
    is_short = not all(sweep.is_whole for sweep in within)
    return is_short or any(visit.lead < 0 and not visit.is_rejected for visit in probed)


def _judge_suspects(tour: Tour, box: Box, terms: Terms) -> None:
    """What looks worst, the mildest that plainly looks to fail, and more until one does."""
    for done in range(0, SUSPECTS, 2):
        inside = _inside(tour, box)
        failed = [box.distance(site.values) for site, visit in inside if visit.verdict == "fail"]
        open_ = [each for each in inside if each[1].is_glanced and each[1].looks_failing]
        worst = sorted(open_, key=lambda each: each[1].badness, reverse=True)
        plain = mildest_first([each for each in open_ if _plainly_fails(each[1])], box)
        milder = [each for each in plain if box.distance(each[0].values) < min(failed, default=1e9)]
        if not worst or (failed and done):
            return
        chosen = list(dict.fromkeys([worst[0], *milder[:1], *([] if failed else worst[1:])]))[:2]
        tour.visit(request(tour, site, terms) for site, _ in chosen)
