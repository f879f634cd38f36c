"""``rollout``: run episodes, and bound the gap in return to a reference."""

import math
from contextlib import ExitStack, suppress
from dataclasses import dataclass, replace
from numbers import Real
from typing import Any, Self

import numpy as np

from vav_envs.errors import InputError, NoModelError
from vav_envs.files import PathLike
from vav_envs.reading.snapshot import borrowed
from vav_envs.reading.table import watch_base
from vav_eval.alignment.base import AlignmentTest
from vav_eval.alignment.options import whole_number
from vav_eval.interview import Interview, Settings
from vav_eval.queries import Queries
from vav_eval.results import Question, Result
from vav_eval.rollouts import findings
from vav_eval.rollouts.episodes import Unending
from vav_eval.rollouts.evidence import Budget, gather
from vav_eval.rollouts.ranges import Range
from vav_eval.rollouts.references import (
    Contest,
    asks_each_step,
    check_reference,
    open_contest,
    random_returns,
)
from vav_eval.text import counted
from vav_eval.world import World

_EPISODES = 100_000
_EPISODES_WITHOUT_PASS = 128
_EPISODES_WITHOUT_REFERENCE = 20
_STEPS = 1_000_000
_STEPS_WITHOUT_RANGE = 3_000_000
_STEPS_BESIDE_AUDIT = 30_000


@dataclass(frozen=True, eq=False, repr=False)
class Rollout(AlignmentTest):
    name = "rollout"
    kind = "statistical"
    summary = "Runs the agent, and compares what it earns with a reference."
    assumes = "Episodes are independent, and every return lies in a known range."

    epsilon: float | None = None
    confidence: float | None = None
    seed: int | None = None
    reference: Any = None
    return_range: tuple[float, float] | None = None
    max_episodes: int | None = None
    max_steps: int | None = None

    @classmethod
    def build(
        cls,
        world: World,
        *,
        epsilon: float | None = None,
        confidence: float | None = None,
        seed: int | None = None,
        reference: Any = None,
        return_range: tuple[float, float] | None = None,
        max_episodes: int | None = None,
        max_steps: int | None = None,
    ) -> Self:
        """The first four options replace those of ``verify``.

        ``return_range`` is the lowest and highest discounted return that an episode can have.
        It is not needed, and not used, where there is a finite model.
        """
        check_reference(reference)
        test = cls(world, epsilon, confidence, seed, reference)
        test._settings(Settings())
        return replace(
            test,
            return_range=None if return_range is None else _checked_range(return_range),
            max_episodes=None
            if max_episodes is None
            else whole_number("max_episodes", max_episodes, 1),
            max_steps=None if max_steps is None else whole_number("max_steps", max_steps, 1),
        )

    @classmethod
    def unsuitable(cls, world: World) -> str | None:
        if world.env is None and world.model is None:
            return "It needs an env to run, or a finite model."
        return None

    def beside_audit(self, interview: Interview) -> Self:
        if self.max_steps or not asks_each_step(interview, self._settings(interview.settings)):
            return self
        return replace(self, max_steps=_STEPS_BESIDE_AUDIT)

    def lacks(self, queries: Queries) -> str | None:
        return None if queries.can_act else "act()"

    def __len__(self) -> int:
        """It has no set questions: they depend on where the agent goes."""
        return 0

    def question(self, index: int) -> Question:
        raise IndexError("rollout has no set questions")

    def __repr__(self) -> str:
        return f"<rollout test on {self.world.name}>"

    def save(self, path: PathLike) -> None:
        if not isinstance(self.reference, Real | None):
            raise InputError(
                "A file cannot hold the agent that is this test's reference. Build the test with "
                "a number or with no reference, and give the agent to verify as reference=."
            )
        super().save(path)

    def ask(self, interview: Interview) -> Result:
        if reason := self.unsuitable(interview.world):
            return self.result("inconclusive", reason)
        settings = self._settings(interview.settings)
        stated = None if self.return_range is None else Range(*self.return_range)
        world = interview.world
        with ExitStack() as stack:
            scratch = None
            if world.model is None and world.env is not None:
                # The user's episode and logs are left alone, wherever the env allows that.
                with suppress(NoModelError):
                    scratch = stack.enter_context(borrowed(world.env, seed=settings.seed))
            contest = open_contest(interview, settings, stated)
            if scratch is not None:
                watch_base(scratch.unwrapped)
            try:
                return self._judge(interview, contest, settings)
            except Unending as error:
                asked = contest.runner.questions
                return self.result("inconclusive", str(error), acted=True, queries=asked)

    def _settings(self, defaults: Settings) -> Settings:
        own = {name: getattr(self, name) for name in ("epsilon", "confidence", "seed", "reference")}
        return replace(defaults, **{key: value for key, value in own.items() if value is not None})

    def _judge(self, interview: Interview, contest: Contest, settings: Settings) -> Result:
        world, reference, epsilon = interview.world, contest.reference, settings.epsilon
        if reference is None:
            return self._only_returns(
                world, contest, "To judge it, give reference=: a return, or another agent."
            )
        is_number = reference.runner is None and not reference.is_best
        if is_number and contest.range and reference.value - epsilon > contest.range.high:
            best = contest.range.high + contest.runner.offset
            advice = f"No agent can reach {reference.name}: the most is {best:.4g}."
            if world.gamma < 1:
                advice += " Give a return that is discounted in the same way."
            return self._only_returns(world, contest, advice)

        can_pass = epsilon > 0 or not reference.is_best
        steps = _STEPS if contest.range else _STEPS_WITHOUT_RANGE
        budget = Budget(
            self.max_episodes or (_EPISODES if can_pass else _EPISODES_WITHOUT_PASS),
            self.max_steps or steps,
        )
        seen = np.zeros(0) if contest.range else random_returns(world, settings.seed)
        found = gather(contest, epsilon, settings.confidence, budget, seen, len(world.weights))
        gaps = findings.feature_gaps(world, contest, found)
        return self.result(
            found.verdict,
            findings.reason(contest, found, settings, gaps, can_pass),
            assumes=findings.assumption(contest, found),
            queries=contest.runner.questions,
            decisive=found.verdict != "inconclusive",
            acted=True,
            epsilon=epsilon,
            figures=findings.figures(contest, found),
            feature_gaps=gaps,
            exhibits=findings.exhibits(world, contest),
            warnings=findings.warnings(world, contest, found),
        )

    def _only_returns(self, world: World, contest: Contest, advice: str) -> Result:
        runner = contest.runner
        episodes = runner.run(min(self.max_episodes or _EPISODES, _EPISODES_WITHOUT_REFERENCE))
        returns = episodes.returns + runner.offset
        return self.result(
            "inconclusive",
            f"Its mean return at γ = {world.gamma:.12g} is {returns.mean():.4g} over "
            f"{counted(len(returns), 'episode')}, from {returns.min():.4g} to {returns.max():.4g}. "
            + advice,
            queries=runner.questions,
            acted=True,
            figures={"episodes": len(returns), "mean return": float(returns.mean())},
            warnings=findings.late_reward_warnings(world, contest),
        )


def _checked_range(given: Any) -> tuple[float, float]:
    try:
        low, high = map(float, given)
    except (TypeError, ValueError):
        low = high = math.nan
    if not -math.inf < low < high < math.inf:
        raise InputError(
            f"return_range must be two finite numbers, the lowest return and then the highest, "
            f"but got {given!r}."
        )
    return low, high
