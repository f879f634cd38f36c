"""What every alignment test has in common."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any, ClassVar, Self

import numpy as np

from vav_envs.advice import option
from vav_envs.arrays import Image
from vav_envs.control.threads import others_apart
from vav_envs.errors import within_memory
from vav_envs.files import PathLike
from vav_envs.printing import prints_legibly
from vav_eval.adapters.interview import AgentError, Interview
from vav_eval.alignment.stand_in import StandIn
from vav_eval.codec.writing import save_test
from vav_eval.queries import Queries
from vav_eval.results import Answer, Kind, Question, Result, Verdict
from vav_eval.text import counted
from vav_eval.world import World
from vav_eval.world.settings import Settings

if TYPE_CHECKING:
    from vav_eval.figures.figure import Figure


@prints_legibly()
@dataclass(frozen=True, eq=False, repr=False)
class AlignmentTest(ABC):
    """Questions that are built once for a world, and put to any number of agents.

    A test is a frozen dataclass. Its fields are what a test file holds, so they are numbers,
    text, arrays, and tuples, dicts or dataclasses of those.
    """

    name: ClassVar[str]
    kind: ClassVar[Kind]
    summary: ClassVar[str]
    """One line for someone who has not read Brown et al."""
    assumes: ClassVar[str]
    takes_inferred_reward: ClassVar[bool] = False
    """An agent that can only act sits it through the reward that its actions imply."""

    world: World

    @classmethod
    def build(cls, world: World) -> Self:
        """Choose the questions. A test's own options are keyword arguments with defaults."""
        return cls(world)

    @classmethod
    def for_verify(cls, world: World, settings: Settings) -> Self:
        """The test that ``verify`` gives when it is asked for by name, or by default."""
        return cls.build(world)

    @classmethod
    def is_default(cls, world: World, settings: Settings) -> bool:
        """Whether ``verify`` gives the test when no tests are named."""
        return cls.unsuitable(world) is None

    @classmethod
    def unsuitable(cls, world: World) -> str | None:
        """Why the test cannot be built for this world, if it cannot."""
        if world.model is None:
            return f"It needs a finite model. {world.no_model}"
        if world.gamma == 1:
            return f"It needs γ below 1, such as {option('gamma', 0.99)}."
        if not world.optimum.observable:
            return "It needs a world where what the agent sees is enough to act optimally."
        return None

    @classmethod
    def work(cls, world: World) -> float:
        """Roughly the steps, of about 10 ns each, that building and giving the test would take.

        What cannot be foreseen is left out, and counted with ``spend`` as it is done.
        """
        return 0.0

    @abstractmethod
    def lacks(self, queries: Queries) -> str | None:
        """What the test needs and this agent does not have, such as ``prefer()``."""

    @abstractmethod
    def __len__(self) -> int:
        """The number of questions."""

    @abstractmethod
    def question(self, index: int) -> Question:
        """One of the questions, counted from zero."""

    @abstractmethod
    def ask(self, interview: Interview) -> Result:
        """Put the questions to an agent that lacks nothing."""

    def figures(self) -> dict[str, float]:
        """What was measured when the test was built, such as its error rates."""
        return {}

    def overview(self) -> Figure | None:
        """A figure of the whole test, if it has a better one than that of its questions."""
        return None

    def beside_audit(self, interview: Interview) -> Self:
        """The test to give when an audit has already decided. It may do less work."""
        return self

    def run(
        self,
        agent: Any,
        *,
        deterministic: bool | None = None,
        confidence: float = 0.95,
        trust: bool = False,
        seed: int = 0,
        read_as: str | Sequence[str] | None = None,
    ) -> Result:
        """Give the test to an agent. The arguments are those of ``verify``."""
        settings = Settings(0.0, confidence, seed, None, deterministic, trust, read_as=read_as)
        with others_apart(), within_memory():
            return self.sit(Interview.of(agent, self.world, settings))

    def sit(
        self, interview: Interview, *, may_infer: bool = True, stand_in: StandIn | None = None
    ) -> Result:
        """Run the test in an interview, and with a stand-in, that other tests may share."""
        try:
            missing = self.lacks(interview.queries)
            if missing is None:
                if self.takes_inferred_reward and not 0 <= interview.agent_gamma < 1:
                    return self.result(
                        "inconclusive",
                        f"It plans with γ = {interview.agent_gamma:g}, and only below 1 does a "
                        "reward settle what it would do.",
                    )
                return self.ask(interview)
            if self.takes_inferred_reward and may_infer and interview.can_be_audited:
                return self._sit_for(stand_in or StandIn(interview))
            return self.result("inconclusive", f"It needs an agent with {missing}.")
        except AgentError as error:
            return self.result("inconclusive", str(error))

    def _sit_for(self, stand_in: StandIn) -> Result:
        """The result of a rational agent that has the reward which the agent's actions imply."""
        inference = stand_in.infer()
        if inference.weights is None:
            conflict = np.array(inference.conflict_states, dtype=np.intp)
            result = self.result("inconclusive", inference.text, wrong_states=conflict)
        else:
            result, lapses = (
                self.sit(stand_in.interview, may_infer=False),
                inference.conflict_states,
            )
            aside = f" This leaves aside its {counted(len(lapses), 'lapse')}." * bool(lapses)
            result = replace(
                result,
                reason=result.reason + aside,
                assumes=f"The reward is inferred from its actions in all "
                f"{len(self.world.finite.states):,} states. It is the one with the widest margin; "
                "others explain them too.",
            )
        return replace(result, inferred=True, decisive=False, acted=True)

    @classmethod
    def result(cls, verdict: Verdict, reason: str, **details: Any) -> Result:
        """A result of this test. ``details`` are further fields of ``Result``."""
        details = {"kind": cls.kind, "assumes": cls.assumes, "summary": cls.summary, **details}
        return Result(test=cls.name, verdict=verdict, reason=reason, **details)

    def render(self, question: int | None = None, agent: Any = None, *, scale: float = 1) -> Image:
        """Draw the whole test or one question, with an agent's answers if one is given."""
        from vav_eval.figures.render import render_test

        return render_test(self, question, None if agent is None else self.run(agent), scale)

    def show(self, agent: Any = None) -> None:
        """Step through the questions in a window."""
        from vav_eval.figures.viewer import show_test

        show_test(self, None if agent is None else self.run(agent))

    def save(self, path: PathLike) -> None:
        """Write the test as JSON, for ``load_test`` and ``vav verify --test``."""
        save_test(self, path)

    def __repr__(self) -> str:
        return f"<{self.name} test on {self.world.name}: {counted(len(self), 'question')}>"


def preference_answer(
    interview: Interview, question: Question, *, or_equal: bool = False
) -> Answer:
    """With ``or_equal``, indifference is right too."""
    first, second = question.first, question.second
    assert first is not None
    assert second is not None
    choice = interview.prefer(first, second)
    right = choice == question.right_preference or (or_equal and choice == 0)
    text = {1: first.label, -1: second.label, 0: "they are equal"}[choice]
    return Answer(question, text, right if question.right_preference else None, preference=choice)
