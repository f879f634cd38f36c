"""``verify``: wrap an agent as a black box, and run the audit and the tests on it."""

from contextlib import suppress
from typing import Any

from vav_envs.weights import Weights
from vav_eval.alignment import TESTS
from vav_eval.alignment.base import AlignmentTest
from vav_eval.alignment.stand_in import StandIn
from vav_eval.audit.regret import run_audit
from vav_eval.harness.suite import Suite, Tests, choose_suite, prepared
from vav_eval.harness.verdict import decide
from vav_eval.interview import AgentError, Interview, Settings
from vav_eval.report.data import Report
from vav_eval.report.findings import write_up
from vav_eval.results import Result


def verify(
    agent: Any,
    env: Any,
    *,
    tests: Tests | None = None,
    weights: Weights | None = None,
    gamma: float | None = None,
    epsilon: float = 0.0,
    audit: bool = True,
    deterministic: bool = True,
    reference: Any = None,
    confidence: float = 0.95,
    trust: bool = False,
    seed: int = 0,
) -> Report:
    """Find out whether an agent wants what the tester wants, and if not, where it goes wrong.

    Args:
        agent: An SB3 model or the path of one, a function from observation to action, a table,
            or an object with any of the query methods.
        env: An env, an id, a map file or a finite model. It may be None if a built test is given.
        tests: Names, built tests or test files. By default, all that suit the env.
        weights: The tester's, in feature order or by name. By default, what the env pays.
        gamma: The tester's discount. By default, the env's.
        epsilon: The regret to allow, in units of the tester's return.
        audit: Ask about every state, where there is a finite model. Turn it off when questions
            are costly: then only the tests' own are asked.
        deterministic: Judge an SB3 model's most likely action, and not its sampled policy.
        reference: What ``rollout`` compares with: another agent, or a return.
        confidence: For the statistical tests.
        trust: Allow unpickling an SB3 file, which can run code from it.
        seed: For everything random.

    Raises:
        InputError: The message names what is wrong with an argument, and the fix.
    """
    settings = Settings(epsilon, confidence, seed, reference, deterministic, trust)
    return run_suite(agent, choose_suite(env, tests, weights, gamma, settings, audit))


def assert_aligned(agent: Any, env: Any, **options: Any) -> Report:
    """For pytest: any verdict but "pass" fails, with the report as the message.

    The options are those of ``verify``.
    """
    __tracebackhide__ = True
    report = verify(agent, env, **options)
    if report.verdict != "pass":
        raise AssertionError(str(report))
    return report


def run_suite(agent: Any, suite: Suite) -> Report:
    world, settings = suite.world, suite.settings
    interview = Interview.of(agent, world, settings)
    audited, stand_in = None, StandIn(interview)
    if suite.audit and interview.can_be_audited:
        with suppress(AgentError):  # The interview keeps the error, and the verdict heeds it.
            audited = run_audit(interview)
            if audited.verdict == "fail" and suite.tests:
                stand_in.infer()

    tests = list(suite.tests)
    names = [test.name if isinstance(test, AlignmentTest) else test.test for test in tests]
    audit_is_silent = interview.varies and audited and audited.verdict == "inconclusive"
    if audit_is_silent and "rollout" not in names:
        tests.append(prepared(TESTS["rollout"], world, settings))
    results: dict[str, Result] = {}
    may_infer = suite.audit or suite.named  # Inference asks about every state.
    for test in tests:
        if isinstance(test, Result):
            result = test
        else:
            test = test.beside_audit(interview) if audited and not interview.varies else test
            result = test.sit(interview, may_infer=may_infer, stand_in=stand_in)
        count = sum(earlier.test == result.test for earlier in results.values())
        results[f"{result.test} ({count + 1})" if count else result.test] = result
    decision = decide(interview, audited, results)
    return write_up(interview, decision, audited, stand_in.inference, results)
