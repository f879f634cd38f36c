"""Giving a suite's tests to one agent, without work that cannot matter."""

from contextlib import suppress
from dataclasses import dataclass

from vav_envs.advice import option
from vav_eval.adapters.interview import AgentError
from vav_eval.alignment.base import AlignmentTest
from vav_eval.alignment.rollout import Rollout
from vav_eval.alignment.stand_in import StandIn
from vav_eval.episodes.player import Player
from vav_eval.harness.suite import Chosen, Suite
from vav_eval.polytope.work import Allowance, OutOfWorkError, is_bounded, solving_work, spend
from vav_eval.requirements.outcome import Outcome
from vav_eval.results import Result
from vav_eval.values.margins import inference_work
from vav_eval.world.settings import Settings

_FREE_WORK = 1.2e8
_SOLVES = 6
"""Beside an audit that has decided, the default tests get the work of so many solves as well."""


@dataclass
class Examiner:
    suite: Suite
    found: Outcome
    settings: Settings
    """The suite's, at the confidence that each requirement gets."""
    decided: bool
    """No test can add to the verdict, short of seeing the agent do worse."""

    def __post_init__(self) -> None:
        model, gamma = self.suite.world.model, self.suite.world.gamma
        self._stand_in = StandIn(self.found.interview)
        self._too_slow_to_infer = False
        self._allowance = Allowance(float("inf"))
        if self.decided and model is not None and not self.suite.named:
            self._allowance.left = _FREE_WORK + _SOLVES * solving_work(model, gamma)

    def infer(self) -> bool:
        """Infer the agent's reward, unless that is too much work."""
        if self.found.inference is None and not self._too_slow_to_infer:
            with suppress(OutOfWorkError), self._allowance.in_force():
                spend(inference_work(self.suite.world))
                self.found.inference = self._stand_in.infer()
            self._too_slow_to_infer = self.found.inference is None
        return self.found.inference is not None

    def value(self) -> None:
        """Once the tests have had their share of the work, and if a reward was inferred."""
        weights, found = self.suite.world.weights, self.found
        if found.inference and len(weights) > 1 and weights.any() and not found.interview.varies:
            with suppress(OutOfWorkError), self._allowance.in_force():
                found.values = self._stand_in.values()

    def give(self, test: Chosen, name: str | None = None) -> str:
        """Returns the name under which the result is kept. With that, it is given again."""
        count = sum(earlier.test == test.name for earlier in self.found.results.values())
        name = name or (f"{test.name} ({count + 1})" if count else test.name)
        try:
            with self._allowance.in_force():
                result = self._result(test, name)
        except OutOfWorkError:
            result = _skipped(test)
        except AgentError as error:
            result = test.result("inconclusive", str(error))
        self.found.results[name] = result
        return name

    def _result(self, test: Chosen, name: str) -> Result:
        suite, interview = self.suite, self.found.interview
        if reason := test.unsuitable(suite.world):
            return test.result("inconclusive", reason)
        may_infer = suite.audit or suite.named  # Inference asks about every state.
        ready = suite.built(test) if suite.named else _blank(test, suite)
        asks = ready.lacks(interview.queries) is None
        if not asks and test.takes_inferred_reward and may_infer and interview.can_be_audited:
            if not self.infer():
                return _skipped(test)
            asks = self._stand_in.infer().weights is not None
        if asks:
            if is_bounded():
                spend(test.work(suite.world))
            ready = suite.built(test)
            ready = ready.beside_audit(interview) if self.decided else ready
            if isinstance(ready, Rollout) and (player := self.found.player):
                return self._rollout(ready, player, name)
        return ready.sit(interview, may_infer=may_infer, stand_in=self._stand_in)

    def _rollout(self, test: Rollout, player: Player, name: str) -> Result:
        interview = self.found.interview
        settings = test.beside(interview, self.settings) if self.decided else self.settings
        if test.seed not in (None, settings.seed):
            own = player.beside.setdefault(name, Player(interview, test.settings(settings).seed))
            own.searched, own.weighed = player.searched, player.weighed
            return test.judge(own, settings)[0]
        result, estimate = test.judge(player, settings)
        if estimate:
            self.found.evidence[name] = estimate
        return result


def _blank(test: Chosen, suite: Suite) -> AlignmentTest:
    """One of our own tests without its questions, which is enough to say what an agent lacks."""
    if isinstance(test, AlignmentTest):
        return test
    blank = object.__new__(test)
    vars(blank)["world"] = suite.world
    return blank


def _skipped(test: Chosen) -> Result:
    return test.result(
        "inconclusive",
        "It was skipped, since it is slow in this world and the audit has decided. To have it, "
        f"name it with {option('tests')}.",
    )
