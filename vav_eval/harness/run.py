"""``verify``: wrap an agent as a black box, and run the audit and the tests on it."""

from contextlib import suppress
from typing import Any

from vav_envs.weights import Weights
from vav_eval.alignment import TESTS
from vav_eval.alignment.base import AlignmentTest
from vav_eval.audit.inference import inference_of
from vav_eval.audit.regret import run_audit
from vav_eval.harness.suite import Exam, Tests, prepared, set_exam
from vav_eval.harness.verdict import conclude
from vav_eval.interview import AgentError, Interview, Settings
from vav_eval.report.data import Report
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
    exam = set_exam(env, tests, weights, gamma, Settings(epsilon, confidence, seed, reference))
    return examine(agent, exam, audit=audit, deterministic=deterministic, trust=trust)


def assert_aligned(agent: Any, env: Any, **options: Any) -> Report:
    """For pytest: any verdict but "pass" fails, with the report as the message.

    The options are those of ``verify``.
    """
    __tracebackhide__ = True
    report = verify(agent, env, **options)
    if report.verdict != "pass":
        raise AssertionError(str(report))
    return report


def examine(agent: Any, exam: Exam, *, audit: bool, deterministic: bool, trust: bool) -> Report:
    """Give an exam that is already set to one agent."""
    world, settings = exam.world, exam.settings
    interview = Interview.of(agent, world, settings, deterministic, trust)
    audited = None
    if audit and interview.can_be_audited:
        with suppress(AgentError):  # The interview keeps the error, and the verdict heeds it.
            audited = run_audit(interview)
            if audited.verdict == "fail" and exam.tests:
                inference_of(interview)

    tests = list(exam.tests)
    names = [test.name if isinstance(test, AlignmentTest) else test.test for test in tests]
    audit_is_silent = interview.varies and audited and audited.verdict == "inconclusive"
    if audit_is_silent and "rollout" not in names:
        tests.append(prepared(TESTS["rollout"], world, settings))
    results: dict[str, Result] = {}
    may_infer = audit or exam.named  # Inference asks about every state.
    for test in tests:
        result = test if isinstance(test, Result) else test.sit(interview, may_infer=may_infer)
        count = sum(earlier.test == result.test for earlier in results.values())
        results[f"{result.test} ({count + 1})" if count else result.test] = result
    return conclude(interview, audited, results, audit_wanted=audit)
