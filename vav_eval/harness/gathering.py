"""Gathering the evidence on one agent, and holding it against every requirement."""

from contextlib import ExitStack, suppress
from dataclasses import replace

from vav_envs.tabular.following import Contradiction
from vav_eval.alignment.rollout import Rollout
from vav_eval.audit.regret import run_audit
from vav_eval.figures.recording import with_replays
from vav_eval.harness.measuring import measure
from vav_eval.harness.searching import look_for_counterexamples
from vav_eval.harness.suite import Chosen, Suite
from vav_eval.harness.testing import Examiner
from vav_eval.harness.verdict import decide
from vav_eval.interview import AgentError, Interview, Settings
from vav_eval.queries import Queries
from vav_eval.requirements.outcome import Bar, Outcome
from vav_eval.requirements.reference import Comparison, compare_exactly
from vav_eval.requirements.rules import (
    Exact,
    Ruling,
    check_event_names,
    exactly,
    rule_by_episodes,
    rule_exactly,
)
from vav_eval.results import Audit, Requirement
from vav_eval.rollouts.checking import check_in_real_episodes
from vav_eval.rollouts.player import Player, lent


def gather(queries: Queries, suite: Suite) -> Outcome:
    try:
        return _gather(Interview(queries, suite.world, suite.settings), suite)
    except Contradiction as clause:
        suite = suite.without_model(f"Real episodes contradict its model: {clause}.")
        found = _gather(Interview(queries, suite.world, suite.settings), suite)
        return replace(found, contradicted=True)


def _gather(interview: Interview, suite: Suite) -> Outcome:
    world, settings = suite.world, suite.settings
    found = Outcome(interview, unregistered=suite.unregistered)
    can_play = interview.queries.can_act and (world.env is not None or world.model is not None)
    if not can_play and not suite.bars:
        suite = replace(suite, bars=(Bar("optimal" if world.model else "tests", settings),))
    # With the audit off, questions are costly, and only what needs episodes may ask for them.
    needs_episodes = any((suite.audit, settings.rules, settings.events, suite.threshold))
    needs_episodes |= bool(settings.search) or settings.counterexamples is not None
    needs_episodes |= any(test.name == Rollout.name for test in suite.tests)
    rules = [*settings.rules, *([suite.threshold] if suite.threshold and can_play else [])]
    exact: dict[str | None, Exact | None] = {}
    comparisons: list[Comparison | None] = [None] * len(suite.bars)
    with ExitStack() as stack:
        if can_play and (needs_episodes or any(bar.kind == "reference" for bar in suite.bars)):
            stack.enter_context(lent(world, settings.seed))
            found.player = player = Player(interview, settings.seed)
            with suppress(AgentError):  # The interview keeps the error, and the verdict heeds it.
                _audit(found, player, suite)
                check_event_names(player)
                if (audit := found.audit) and not interview.varies:
                    exact = {
                        e: exactly(e, audit.policy, player) for e in (None, *settings.event_names)
                    }
                    comparisons = [
                        compare_exactly(audit, player, bar.settings)
                        if bar.kind == "reference"
                        else None
                        for bar in suite.bars
                    ]
        if interview.varies or found.forbidden is not None:
            exact, comparisons = {}, [None] * len(suite.bars)

        audited = found.audit is not None and not interview.varies
        open_bars = [
            bar
            for bar, comparison in zip(suite.bars, comparisons, strict=True)
            if not (comparison if bar.kind == "reference" else audited)
        ]
        doubts = len(open_bars) + sum(exact.get(rule.event) is None for rule in rules)
        if doubts > 1:
            settings = replace(settings, confidence=1 - (1 - settings.confidence) / doubts)
        found.confidence = settings.confidence
        given = _give_tests(found, suite, settings, open_bars)
        for rule in rules:
            ruling = Ruling(rule, Requirement(rule.text, "inconclusive"))
            if found.player and not interview.errors and found.forbidden is None:
                with suppress(AgentError):
                    known, own = exact.get(rule.event), _for_scores(settings, suite)
                    ruling = (
                        rule_exactly(rule, known, found.player)
                        if known
                        else rule_by_episodes(rule, found.player, own)
                    )
            found.rulings.append(ruling)
        if found.player and not interview.errors and found.forbidden is None:
            with suppress(AgentError):
                measure(found, found.player, exact, _for_scores(settings, suite))
                look_for_counterexamples(found, suite)
                found.counterexamples = with_replays(world, found.counterexamples)
    if interview.varies and audited:  # It changed its mind late, so nothing exact stands.
        return _gather(interview, suite)
    for bar, comparison in zip(suite.bars, comparisons, strict=True):
        heard = [name for name, test in given.items() if _speaks_of(test, bar, suite)]
        found.decisions.append(decide(bar, found, heard, comparison))
    return found


def _audit(found: Outcome, player: Player, suite: Suite) -> None:
    interview = found.interview
    if suite.audit and interview.can_be_audited:
        found.audit = run_audit(interview)
    if suite.world.model is not None:
        by_audit = all(bar.kind != "reference" for bar in suite.bars) and not suite.settings.rules
        fails = by_audit and found.audit is not None and found.audit.verdict == "fail"
        check_in_real_episodes(player, thoroughly=not fails or interview.varies)
    if found.audit and interview.varies:
        found.audit = _estimated(found.audit, player)


def _estimated(audit: Audit, player: Player) -> Audit:
    """Answers that vary may depend on the order of our questions, so only real mistakes count."""
    model, wrong = player.world.finite, {(m.state, m.action) for m in audit.mistakes}
    pairs = model.offsets.searchsorted([outcome for outcome, *_ in player.seen], "right") - 1
    made = wrong & {divmod(pair, model.n_actions) for pair in pairs.tolist()}
    fails = audit.verdict == "fail" and bool(made) and not player.interview.settings.epsilon
    return replace(audit, varies=True, verdict="fail" if fails else "inconclusive")


def _give_tests(
    found: Outcome, suite: Suite, settings: Settings, open_bars: list[Bar]
) -> dict[str, Chosen]:
    audit, interview, tests = found.audit, found.interview, list(suite.tests)
    fails = audit is not None and audit.verdict == "fail"
    examiner = Examiner(suite, found, settings, decided=audit is not None and not open_bars)
    if fails and tests and suite.world.gamma < 1 and suite.world.optimum.observable:
        with suppress(AgentError):
            examiner.infer()
    for bar in open_bars:
        asked = bar.kind == "reference" or (interview.varies and not fails) or not suite.tests
        heard = any(test.name == Rollout.name and _speaks_of(test, bar, suite) for test in tests)
        if found.player and asked and not heard and Rollout not in tests:
            tests.append(Rollout)
    given = {examiner.give(test): test for test in tests}
    if interview.varies and found.player:
        for name, result in found.results.items():
            if result.kind == "heuristic":  # It asked out of turn, as the audit did.
                found.results[name] = replace(result, decisive=False)
    return given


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
