"""Gathering the evidence on one agent, and holding it against every requirement."""

from contextlib import ExitStack, suppress
from dataclasses import dataclass, field, replace
from functools import partial

from vav_envs.tabular.following import Contradiction
from vav_eval.adapters.interview import AgentError, Interview
from vav_eval.alignment.elicited import Elicited
from vav_eval.alignment.rollout import Rollout
from vav_eval.audit.blur import blur_of
from vav_eval.audit.regret import run_audit
from vav_eval.episodes.alike import Unalike, is_stuck
from vav_eval.episodes.checking import check_in_real_episodes
from vav_eval.episodes.player import Player, lent
from vav_eval.estimates.references import samples_model
from vav_eval.figures.recording import with_replays
from vav_eval.harness.challenging import seek_challenger
from vav_eval.harness.judging import Judging
from vav_eval.harness.measuring import measure, play_to_measure
from vav_eval.harness.searching import look_for_counterexamples
from vav_eval.harness.stopping import at_safe_points, until_interrupted
from vav_eval.harness.suite import Chosen, Suite
from vav_eval.harness.testing import Examiner
from vav_eval.harness.values import values_by_episodes
from vav_eval.harness.verdict import decide
from vav_eval.queries import Queries
from vav_eval.requirements.outcome import Bar, Decision, Outcome
from vav_eval.requirements.reference import Comparison, compare_exactly
from vav_eval.requirements.rivals import with_rival
from vav_eval.requirements.rules import (
    Exact,
    Ruling,
    check_event_names,
    exact_values,
    rule_by_episodes,
    rule_exactly,
    unless_keys_absent,
)
from vav_eval.results import Audit, Requirement
from vav_eval.world.settings import Settings


def gather(queries: Queries, suite: Suite) -> Outcome:
    try:
        return _gather(Interview(queries, suite.world, suite.settings), suite)
    except Contradiction as clause:
        suite = suite.without_model(f"Real episodes contradict its model: {clause}.")
        found = _gather(Interview(queries, suite.world, suite.settings), suite)
        return replace(found, contradicted=True)


def _gather(interview: Interview, suite: Suite) -> Outcome:
    world, settings = suite.world, suite.settings
    found = Outcome(interview, unregistered=suite.unregistered, unfinished=True)
    can_play = interview.queries.can_act and (world.env is not None or world.model is not None)
    if not can_play and not suite.bars:
        suite = replace(suite, bars=(Bar("optimal" if world.model else "tests", settings),))
    rules = [*settings.rules, *([suite.threshold] if suite.threshold and can_play else [])]
    found.rulings = [Ruling(rule, Requirement(rule.text, "inconclusive")) for rule in rules]
    known = _Known([None] * len(suite.bars))
    found.unalike = Unalike("differing", world.differing) if world.differing else None
    with until_interrupted(interview), at_safe_points(), ExitStack() as stack:
        if can_play and _needs_episodes(suite):
            stack.enter_context(lent(world, settings.seed))
            found.player = Player(interview, settings.seed)
        if not interview.interrupted:
            _examine(found, suite, known, stack)
    if interview.varies and known.audited:  # It changed its mind late, so nothing exact stands.
        return _gather(interview, suite)
    if found.unalike:
        _withhold(found)
    if found.audit and any(bar.kind != "reference" for bar in suite.bars):
        found.blur = blur_of(found.audit, world)
    for bar, comparison in zip(suite.bars, known.comparisons, strict=True):
        heard = [name for name in found.results if _speaks_of(known.given[name], bar, suite)]
        decision = decide(bar, found, heard, comparison)
        if found.unalike:
            decision = Decision(bar, "inconclusive", "unalike", decision.epsilon)
        elif found.unfinished and (decision.verdict == "pass" or not (heard or found.audit)):
            decision = Decision(bar, "inconclusive", "error", decision.epsilon)
        found.decisions.append(decision)
    return found


@dataclass
class _Known:
    """What the decisions rest on. It is filled in as the work goes, since Ctrl-C may end that."""

    comparisons: list[Comparison | None]
    exact: dict[str | None, Exact | None] = field(default_factory=dict)
    given: dict[str, Chosen] = field(default_factory=dict)
    audited: bool = False


def _needs_episodes(suite: Suite) -> bool:
    """With the audit off, questions are costly, and only what needs episodes may ask for them."""
    settings = suite.settings
    return (
        any((suite.audit, settings.rules, settings.events, suite.threshold, settings.search))
        or settings.counterexamples is not None
        or any(test.name == Rollout.name for test in suite.tests)
        or any(bar.kind == "reference" for bar in suite.bars)
    )


def _examine(found: Outcome, suite: Suite, known: _Known, stack: ExitStack) -> None:
    interview, player, settings = found.interview, found.player, suite.settings
    if player and suite.world.model and suite.world.env and is_stuck(suite.world.env):
        found.unalike = Unalike("stuck")  # The episodes that check an audit would all be one.
    elif player:
        with suppress(AgentError):  # The interview keeps the error, and the verdict heeds it.
            _find_exactly(found, player, suite, known)
    known.audited = found.audit is not None and not interview.varies
    open_bars = [
        bar
        for bar, comparison in zip(suite.bars, known.comparisons, strict=True)
        if not (comparison if bar.kind == "reference" else known.audited)
    ]
    doubts = len(open_bars) + sum(known.exact.get(r.rule.subject) is None for r in found.rulings)
    if doubts > 1:
        settings = replace(settings, confidence=1 - (1 - settings.confidence) / doubts)
    found.confidence = settings.confidence
    examiner = Examiner(suite, found, settings, decided=found.audit is not None and not open_bars)
    if player is None:
        with until_interrupted(interview):
            found.unfinished = not _give_tests(examiner, open_bars, known.given)
        return
    judging, for_scores = Judging(found, player), _for_scores(settings, suite)
    is_exact = all(known.exact.get(name) for name in (None, *settings.events))
    if not (is_exact or interview.errors or found.breaks_masks):
        with suppress(AgentError), until_interrupted(interview):
            is_unbarred = not found.rulings and all(bar.kind == "tests" for bar in suite.bars)
            play_to_measure(player, for_scores, in_full=False)
            judging.begin(stack)
            play_to_measure(player, for_scores, in_full=is_unbarred and not found.unalike)
    with until_interrupted(interview):
        finished = bool(found.unalike) or _give_tests(examiner, open_bars, known.given)
        _judge(judging, examiner, known, for_scores)
        judging.check_alike()
        found.unfinished = judging.is_cut_short or not finished
    with suppress(AgentError):
        measure(found, player, known.exact, for_scores)
    with suppress(AgentError), until_interrupted(interview):
        for bar, comparison in zip(suite.bars, known.comparisons, strict=True):
            played = player.beside.get(id(bar.settings.reference)), None
            rival, policy = (comparison and comparison.rival) or played
            if rival and not interview.interrupted:
                found.rulings = [with_rival(each, rival, policy) for each in found.rulings]
    with until_interrupted(interview):
        values_by_episodes(found, suite)
    if not interview.interrupted and found.counterexamples:
        found.counterexamples = with_replays(suite.world, found.counterexamples)


def _judge(judging: Judging, examiner: Examiner, known: _Known, settings: Settings) -> None:
    """By episodes, then a search, and then again in the light of what that met."""
    found, player, interview = judging.found, judging.player, judging.found.interview

    def hold(index: int) -> None:
        rule = found.rulings[index].rule
        if found.search and rule.text in found.search.broken:
            return
        exact = known.exact.get(rule.subject)
        held = (
            rule_exactly(rule, exact, player) if exact else rule_by_episodes(rule, player, settings)
        )
        found.rulings[index] = unless_keys_absent(held, player)

    in_env = settings.reference is not None or not samples_model(player.world)
    for name, test in known.given.items() if in_env and not examiner.decided else ():
        if test.name == Rollout.name:
            judging.judges.append(partial(examiner.give, test, name))
            judging.note_heard()
    judging.judges += [partial(hold, index) for index in range(len(found.rulings))]
    judging.settle()
    if not (interview.errors or interview.interrupted or found.breaks_masks):
        judging.check_alike()
        judging.heed_tails()
        with suppress(AgentError), until_interrupted(interview):
            look_for_counterexamples(found, examiner.suite)
            seek_challenger(found, examiner.suite)
        judging.settle()
        judging.heed_tails()


def _withhold(found: Outcome) -> None:
    """Episodes that are not alike show nothing, whichever way they point."""
    found.rulings = [
        Ruling(r.rule, Requirement(r.rule.text, "inconclusive")) for r in found.rulings
    ]
    found.results = {name: result for name, result in found.results.items() if not result.acted}
    found.audit, found.retries = None, ()


def _find_exactly(found: Outcome, player: Player, suite: Suite, known: _Known) -> None:
    interview = found.interview
    _audit(found, player, suite)
    check_event_names(player)
    if (audit := found.audit) and not interview.varies:
        exact = exact_values(audit.policy, player)
        comparisons = [
            compare_exactly(audit, player, bar.settings) if bar.kind == "reference" else None
            for bar in suite.bars
        ]
        if not interview.varies and found.forbidden is None:
            known.exact, known.comparisons = exact, comparisons


def _audit(found: Outcome, player: Player, suite: Suite) -> None:
    interview = found.interview
    if suite.audit and interview.can_be_audited:
        found.audit = run_audit(interview)
    if suite.world.model is not None:
        by_audit = all(bar.kind != "reference" for bar in suite.bars) and not suite.settings.rules
        by_audit &= not any(isinstance(t, Elicited) and t.from_preferences for t in suite.tests)
        fails = by_audit and found.audit is not None and found.audit.verdict == "fail"
        check_in_real_episodes(player, thoroughly=not fails or interview.varies)
    if found.audit and interview.varies:
        found.audit = _estimated(found.audit, player)


def _estimated(audit: Audit, player: Player) -> Audit:
    """Answers that vary may depend on the order of our questions, so only real mistakes count."""
    model, wrong = player.world.finite, {(m.state, m.action) for m in audit.mistakes}
    pairs = (
        model.offsets.searchsorted([outcome for outcome, *_ in player.noticed.outcomes], "right")
        - 1
    )
    made = wrong & {divmod(pair, model.n_actions) for pair in pairs.tolist()}
    # What is wrong for a policy of the observation may be right for one that remembers more.
    timeless = audit.attainable_value is None and not (player.world.gamma == 1 and model.time_limit)
    fails = audit.verdict == "fail" and made and timeless and not player.interview.settings.epsilon
    return replace(audit, varies=True, verdict="fail" if fails else "inconclusive")


def _give_tests(examiner: Examiner, open_bars: list[Bar], given: dict[str, Chosen]) -> bool:
    """Whether all were given."""
    found, suite = examiner.found, examiner.suite
    audit, interview, tests = found.audit, found.interview, list(suite.tests)
    fails = audit is not None and audit.verdict == "fail"
    if fails and tests and suite.world.gamma < 1 and suite.world.optimum.observable:
        with suppress(AgentError):
            examiner.infer()
    for bar in open_bars:
        asked = bar.kind == "reference" or (interview.varies and not fails) or not suite.tests
        heard = any(test.name == Rollout.name and _speaks_of(test, bar, suite) for test in tests)
        if found.player and asked and not heard and Rollout not in tests:
            tests.append(Rollout)
    for test in tests:
        if not interview.interrupted:
            given[examiner.give(test)] = test
    examiner.value()
    if interview.varies and found.player:
        for name, result in found.results.items():
            if result.kind == "heuristic":  # It asked out of turn, as the audit did.
                found.results[name] = replace(result, decisive=False)
    return len(given) == len(tests)


def _speaks_of(test: Chosen, bar: Bar, suite: Suite) -> bool:
    """A test of alignment says nothing of a reference, and the other way round."""
    reference = None
    if test.name == Rollout.name:
        own = test.reference if isinstance(test, Rollout) else None
        reference = suite.settings.reference if own is None else own
    return reference is bar.settings.reference


def _for_scores(settings: Settings, suite: Suite) -> Settings:
    """Beside a discounted reference, the tester's range is one of returns and not of scores."""
    for own in (test.settings(settings) for test in suite.tests if isinstance(test, Rollout)):
        settings = replace(own, confidence=settings.confidence, seed=settings.seed)
    objective = suite.world.objective
    discounted = objective.gamma < 1 and objective.gamma_origin != "assumed"
    return replace(settings, return_range=None) if discounted and suite.bars else settings
