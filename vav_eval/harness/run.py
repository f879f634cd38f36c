"""``verify``: wrap an agent as a black box, and run the audit and the tests on it."""

import os
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from vav_envs.control.borrowing import exclusive
from vav_envs.control.threads import others_apart
from vav_envs.errors import within_memory
from vav_envs.weights import Weights
from vav_eval.adapters.interview import Interview
from vav_eval.adapters.sb3.runs import run_env
from vav_eval.harness.gathering import gather
from vav_eval.harness.suite import Suite, Tests, choose_suite
from vav_eval.report.data import Report
from vav_eval.report.findings import write_up
from vav_eval.rules import Events
from vav_eval.world.settings import Settings


class Interrupted(KeyboardInterrupt):
    """Ctrl-C, with the report so far. Whatever does not look for it stops as usual."""

    def __init__(self, report: Report) -> None:
        super().__init__()
        self.report = report


def verify(
    agent: Any,
    env: Any = None,
    *,
    tests: Tests | None = None,
    weights: Weights | None = None,
    gamma: float | None = None,
    epsilon: float | None = None,
    audit: bool = True,
    deterministic: bool | None = None,
    reference: Any = None,
    confidence: float = 0.95,
    trust: bool = False,
    seed: int = 0,
    rules: str | Sequence[str] | None = None,
    events: Events | None = None,
    return_range: tuple[float, float] | None = None,
    max_episodes: int | None = None,
    max_steps: int | None = None,
    search: int | None = None,
    counterexamples: Any = None,
    jobs: int = 1,
    scheduler: str | None = None,
    read_as: str | Sequence[str] | None = None,
) -> Report:
    """Find out whether an agent wants what the tester wants, and if not, where it goes wrong.

    Long runs show their progress on stderr. Ctrl-C gives the report so far, which is marked
    ``interrupted``.

    Args:
        agent: An SB3 model, a torch module, an ONNX model, a table, the path of any of those, a
            function from observation to action, or an object with any of the query methods.
        env: An env, an id, a map file or a finite model. A built test and an RL Zoo run
            folder bring their own.
        tests: Names, built tests or test files. By default, all that suit the env.
        weights: The tester's, in feature order or by name. By default, what the env pays.
        gamma: The tester's discount. By default, the env's. 1 means the plain score.
        epsilon: How far the return may fall short of the reference, or else of the optimum.
        audit: Ask about every state, where there is a finite model. Turn it off when questions
            are costly: then only the tests' own are asked.
        deterministic: Judge a model's most likely action, or if false its sampled policy. By
            default the first, but an RL Zoo run is played as the Zoo plays it.
        reference: A score that the agent must reach, or another agent that it must match. If you or
            the env gave a ``gamma``, returns are compared in place of scores.
        confidence: That all statistical verdicts in the report are right together.
        trust: Allow opening a pickle or a TorchScript file, which can run code from it.
        seed: For everything random.
        rules: Such as ``"score >= 200"`` and ``"P(crash) <= 0.01"``. All must hold.
        events: For rules to name: functions that say whether one step holds the event.
        return_range: The lowest and highest total that an episode can have. Where there is no
            model, it spares episodes and covers disasters of any rarity.
        max_episodes: The most to play. With no bar, it plays that many.
        max_steps: The same in steps. The last batch of episodes may go past it.
        search: The episodes to search for counterexamples, or 0 for none. By default there is a
            search wherever there is no audit.
        counterexamples: Those of an earlier report, for the agent to try as a regression test.
        jobs: The processes that play episodes, or -1 for every core. It changes no result.
        scheduler: The address of a Dask scheduler, whose workers then play the episodes.
        read_as: What a network's or a table's numbers mean, such as ``"q-values"`` or
            ``"logits,sampled"``. Where it is needed, an error lists the words that fit.

    Raises:
        InputError: The message names what is wrong with an argument, and the fix.
    """
    settings = Settings.of(
        epsilon,
        rules,
        events,
        confidence=confidence,
        seed=seed,
        reference=reference,
        deterministic=deterministic,
        trust=trust,
        return_range=return_range,
        max_episodes=max_episodes,
        max_steps=max_steps,
        search=search,
        counterexamples=counterexamples,
        jobs=jobs,
        scheduler=scheduler,
        read_as=read_as,
    )
    settings.read_as.as_role("goal").allow("a run with no goals")
    with exclusive(), within_memory():
        if env is None and isinstance(agent, str | os.PathLike) and (run := run_env(agent, trust)):
            env = run.make()
        try:
            return run_suite(agent, choose_suite(env, tests, weights, gamma, settings, audit))
        except Interrupted as stop:
            return stop.report


def assert_aligned(agent: Any, env: Any = None, **options: Any) -> Report:
    """For pytest: any verdict but "pass" fails, with the report as the message.

    The options are those of ``verify``.
    """
    __tracebackhide__ = True
    report = verify_whole(agent, env, **options)
    if report.verdict != "pass":
        raise AssertionError(str(report))
    return report


def verify_whole(agent: Any, env: Any = None, **options: Any) -> Report:
    """``verify``, for callers that have no use for the report so far: Ctrl-C passes on."""
    report = verify(agent, env, **options)
    if report.interrupted:
        raise Interrupted(report)
    return report


def run_suite(agent: Any, suite: Suite) -> Report:
    with others_apart(), within_memory():
        found = gather(Interview.of(agent, suite.world, suite.settings).queries, suite)
        report = replace(write_up(found), interrupted=found.interview.interrupted)
    if report.interrupted:
        said = "It was interrupted, and this is what had been found by then."
        raise Interrupted(replace(report, findings=(said, *report.findings)))
    return report
