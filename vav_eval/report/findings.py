"""From what was found to the report."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from vav_envs.advice import option
from vav_eval.audit.mistakes import worded
from vav_eval.estimates.evidence import Limits
from vav_eval.report.bars import audit_findings, decision_findings, requirement_of
from vav_eval.report.challengers import challenge_findings
from vav_eval.report.data import Report
from vav_eval.report.doubts import doubts, unheeded_failures
from vav_eval.report.episodes import episodes_text
from vav_eval.report.rules import ruling_findings, worded_requirement
from vav_eval.report.searches import broken_findings, regression_findings, search_findings
from vav_eval.report.tails import tails_findings
from vav_eval.report.topics import About, all_about, topics_of
from vav_eval.report.unalike import likeness_findings
from vav_eval.report.values import values_findings, with_words
from vav_eval.requirements.outcome import Outcome
from vav_eval.requirements.regression import regression
from vav_eval.results import Requirement, Topic
from vav_eval.text import counted
from vav_eval.world.planning import has_planner
from vav_eval.world.warnings import reward_warnings


def write_up(found: Outcome) -> Report:
    interview = found.interview
    world, settings = interview.world, interview.settings
    found = replace(found, audit=found.audit and worded(world, found.audit))
    cited: list[str] = []
    # Each requirement's words stay together, and those that decide the verdict go first.
    parts = [
        (requirement_of(decision, found), list(decision_findings(decision, found, cited)))
        for decision in found.decisions
    ]
    for ruling in found.rulings:
        registered = ruling.rule not in settings.rules
        words = [*all_about("why", broken_findings(ruling, found))] or ruling_findings(
            ruling, found, registered=registered
        )
        parts.append((worded_requirement(ruling, registered=registered), list(words)))
    for each in regression(settings, found.retries):
        parts.append((each, [*all_about("why", regression_findings(found))]))
    if found.breaks_masks:
        state = found.forbidden
        place = interview.forbidden_at if state is None else world.scene.describe(state)
        said = About("why", f"It takes an action that the env's masks forbid, {place}.")
        parts.insert(0, (Requirement("no action is a forbidden one", "fail"), [said]))
    ordered = sorted(parts, key=lambda part: part[0].verdict != found.verdict)
    findings = [*all_about("why", interview.errors[:1]), *likeness_findings(found)]
    findings += [*(line for _, lines in ordered for line in lines)]
    if not (interview.errors or found.unalike) or found.verdict == "fail":
        findings += _context(found)
    if found.player:
        findings += tails_findings(found.player.weighed, is_told=found.heeds_tails)
    if found.challenge and found.challenge.epsilon is None and not found.unalike:
        findings += all_about("challenger", challenge_findings(found))
    values = with_words(found.values) if found.values else None
    findings += [*all_about("values", values_findings(values)), *search_findings(found)]
    own = world.warnings if found.is_discounted else reward_warnings(world, world.reading.payment)
    warnings = [
        *unheeded_failures(found, cited),
        *interview.queries.warnings,
        *own,
        *doubts(found),
        *(warning for result in found.results.values() for warning in result.warnings),
    ]
    played = found.player.episodes if found.player else []
    return Report(
        verdict=found.verdict,
        agent=interview.queries.name,
        world=world,
        findings=tuple(map(str, findings)),
        topics=topics_of(findings),
        results=found.results,
        warnings=list(dict.fromkeys(warnings)),
        audit=found.audit,
        inference=found.inference,
        values=values,
        cautions=interview.queries.warnings,
        epsilon=float(next((d.epsilon for d in found.decisions), settings.epsilon)),
        confidence=float(settings.confidence),
        seed=int(settings.seed),
        self_reported=found.verdict == "pass" and any(d.self_reported for d in found.decisions),
        error=next(iter(interview.errors), None),
        cited=tuple(cited),
        requirements=tuple(requirement for requirement, _ in parts),
        score=found.score,
        score_episodes=found.score_episodes,
        score_interval=found.score_interval,
        scores=np.array([e.score for e in played if not e.cut]),
        parts=found.parts,
        counterexamples=found.counterexamples,
        search=found.search,
        challenger=found.challenge.challenger if found.challenge and not found.unalike else None,
        score_range=found.score_range,
        rare_part=found.rare_part,
        read_as=interview.queries.read_as,
    )


def assumptions(found: Outcome) -> Iterator[str]:
    """What a pass takes for granted about the world."""
    world = found.interview.world
    if world.model is not None:
        yield from world.model.assumes
    if found.blur and found.blur.width > found.interview.settings.epsilon:
        yield (
            f"A difference in return below {found.blur.width:.2g} does not matter. Beside rewards "
            "this large, it is taken for rounding."
        )


def _unspent(found: Outcome) -> Iterator[str]:
    """Why it played less than the tester allowed."""
    settings, player = found.interview.settings, found.player
    if (
        not (player and (settings.max_episodes or settings.max_steps))
        or found.interview.interrupted
    ):
        return
    limits, played = Limits.of(settings), len(player.episodes)
    steps = player.steps + sum(each.steps for each in player.beside.values())
    if not found.score_episodes and found.audit:
        yield f"The audit is exact, so it needed no more than {counted(played, 'real episode')}."
    elif played < limits.episodes and steps * (played + 1) < limits.steps * played:
        why = (
            "more could not decide" if found.verdict == "inconclusive" else "the verdict was clear"
        )
        yield f"It stopped after {counted(played, 'episode')}, short of your limit, since {why}."


def _context(found: Outcome) -> Iterator[str]:
    """What goes for all the requirements."""
    interview, audit = found.interview, found.audit
    world, grounds = interview.world, {decision.ground for decision in found.decisions}
    for name, (chance, episodes) in found.chances.items():
        basis = f"over {counted(episodes, 'episode')}" if episodes else "exactly"
        yield f"The chance of {name}, which no rule limits, is {chance:.4g}, {basis}."
    yield from _unspent(found)
    if found.unregistered:
        yield f"The env's registered reward_threshold does not apply, since {found.unregistered}."
    unbarred = any(d.bar.kind == "tests" and d.verdict == "inconclusive" for d in found.decisions)
    if unbarred and found.player:
        if found.player.episodes:
            yield About("episodes", episodes_text(found.player.episodes))
        yield About(
            "why",
            f"For a verdict, set a bar: a rule such as 'score >= NUMBER' with {option('rules')}, "
            f"or a return or another agent with {option('reference')}.",
        )
        if not has_planner(world):
            seeks = f"With {option('epsilon')}, VAV seeks a policy that beats it by more than that."
            yield About("why", seeks)
    if audit and not audit.varies and all(d.bar.kind == "reference" for d in found.decisions):
        first, *others = audit_findings(found, audit, None)
        beyond = f"Beyond what was required: {first[0].lower()}{first[1:]}"
        yield from (About("values", beyond), *others)
    unaudited: Topic = "why" if found.verdict == "inconclusive" else "detail"
    if interview.varies:
        yield (
            "Its answers vary, so the audit cannot pass it. Give the agent a method "
            "action_probabilities(), and the audit will use that."
        )
    elif found.contradicted or (world.model is None and "tests" in grounds):
        lacks = f"There is no audit (an exact check of every state). {world.no_model}"
        yield lacks if found.contradicted else About(unaudited, lacks)
    elif world.model is not None and interview.queries.has_memory:
        lacks = "There is no audit: a policy with memory has no single action for each state."
        yield About(unaudited, lacks)
    elif not audit and interview.can_be_audited and not interview.interrupted:
        yield About(unaudited, "The audit was turned off.")
    if found.verdict == "pass":
        yield from (About("assumption", f"This assumes: {each}") for each in assumptions(found))
    if found.verdict != "pass" or grounds == {"nothing to test"}:
        return
    if audit and found.player and (played := found.player.episodes) and world.env is not None:
        steps = counted(sum(episode.length for episode in played), "step")
        yield (
            f"This was worked out on a model of the env, and {steps} in the real env agreed. A "
            "rarer difference, in the agent or the env, could be missed."
        )
    if not any(d.test and found.results[d.test].kind == "sufficient" for d in found.decisions):
        yield About("detail", "The pass holds in this world only: this env, with this reward.")
