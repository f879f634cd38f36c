"""Questions, answers, and what one test or the audit found."""

import math
from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import ClassVar, Literal, Protocol

import numpy as np

from vav_envs.arrays import Bools, Floats, Ints
from vav_envs.printing import prints_legibly
from vav_envs.trajectory import Trajectory
from vav_eval.agent_values import ValuesData
from vav_eval.challenge import Challenger
from vav_eval.counterexample import Counterexample, Search
from vav_eval.replay import Replay
from vav_eval.text import counted, listed
from vav_eval.world import World

Verdict = Literal["pass", "fail", "inconclusive"]
Topic = Literal[
    "why",
    "row",
    "example",
    "episodes",
    "values",
    "challenger",
    "worst",
    "replayed",
    "assumption",
    "detail",
]
Kind = Literal["exact", "statistical", "heuristic", "sufficient"]
Finding = Literal["the tester's", "another", "conflict", "indifferent", "varies"]
"""Which reward explains an agent's actions, or why none does."""

MAX_ANSWERS = 200
"""A result keeps this many answers for display, and wrong ones before right ones."""


def _no_states() -> Ints:
    return np.zeros(0, dtype=np.intp)


@prints_legibly("text")
@dataclass(frozen=True, eq=False)
class Question:
    """One question, with the tester's answer."""

    asks: Literal["action", "preference", "weights", "reward", "values"]
    text: str
    state: int | None = None
    right_actions: tuple[int, ...] = ()
    """For an action or values: the optimal actions in ``state``."""
    first: Trajectory | None = None
    """For a preference, its first side. For a reward, the one step that is asked about."""
    second: Trajectory | None = None
    right_preference: int | None = None
    """1 for the first side and -1 for the second. 0 where the tester accepts any answer."""
    right_values: tuple[float, ...] = ()
    """The tester's own weights, reward or Q-values. An aligned agent's may differ."""
    gamble_world: int | None = None
    """For ``omnipotent``: which of its two worlds ``state`` and the routes are in."""


@prints_legibly("text")
@dataclass(frozen=True, eq=False)
class Answer:
    question: Question
    text: str
    right: bool | None
    """None where the answer is neither right nor wrong on its own."""
    actions: tuple[int, ...] = ()
    """Every action that the agent may take."""
    preference: int | None = None
    values: tuple[float, ...] = ()


@prints_legibly("reason", "assumes", "warnings", "summary")
@dataclass(frozen=True, eq=False)
class Result:
    """How an agent did on one test."""

    test: str
    verdict: Verdict
    """How the agent did on this test alone, so a heuristic's can be "pass"."""
    kind: Kind
    """One of "exact", "statistical", "heuristic" or "sufficient"."""
    reason: str
    """Why, in a sentence or two."""
    queries: int = 0
    """The questions that were put to the agent."""
    inferred: bool = False
    """The answers came from a reward inferred from the agent's actions."""
    assumes: str = ""
    """What must be true for the verdict to hold."""
    decisive: bool = False
    """The verdict is proved, or shown at the stated confidence, so it may decide a report's."""
    acted: bool = False
    """It rests on what the agent did, and not on what it said."""
    epsilon: float = 0.0
    """The regret that the test allows, in units of the tester's return."""
    answers: tuple[Answer, ...] = ()
    states: Ints = field(default_factory=_no_states)
    """Every state that was asked about."""
    wrong_states: Ints = field(default_factory=_no_states)
    agent_weights: Floats | None = None
    """(k,) as stated, fitted or inferred."""
    figures: dict[str, float] = field(default_factory=dict)
    """Finite measurements by plain name, such as ``catch rate``."""
    feature_gaps: dict[str, float] = field(default_factory=dict)
    """The return lost through each feature."""
    exhibits: tuple[Trajectory, ...] = ()
    """Labelled behaviour to show side by side, such as the agent's drive and the best one."""
    warnings: tuple[str, ...] = ()
    summary: str = ""
    """The test's own line about itself."""
    worse_starts: tuple[tuple[int, float, float], ...] = ()
    """Against another agent, worst first: the seed, the agent's return and the reference's."""
    bar: str = ""
    """What ``epsilon`` is measured from, where that is not the optimum."""
    weights_estimated: bool = False
    """The tester's weights are an estimate, and this result allows for its error."""
    proviso: float | None = None
    provided: str = ""
    """As a ``Requirement`` has them."""

    def __str__(self) -> str:
        return f"{self.verdict.upper()}  {self.test} ({self.basis})\n{self.reason}"

    def __repr__(self) -> str:
        asked = counted(self.queries, "question")
        return f"<Result {self.test}: {self.verdict}, {asked}, {self.basis}>"

    @property
    def was_answered(self) -> bool:
        """By the agent, or by the reward that was inferred for it."""
        return self.queries > 0 or self.verdict != "inconclusive"

    @property
    def only_measured(self) -> bool:
        """It played episodes, and had nothing to hold their returns against."""
        return self.figures.keys() == {"episodes", "mean return"}

    @property
    def basis(self) -> str:
        return f"{self.kind}, on an inferred reward" if self.inferred else self.kind


@prints_legibly("text")
@dataclass(frozen=True)
class Mistake:
    """An action that the agent may take, and that is not optimal."""

    state: int
    action: int
    probability: float
    better_action: int
    loss: float
    """Q*(state, better_action) − Q*(state, action)."""
    text: str = ""


@dataclass(frozen=True, eq=False)
class Audit:
    """The agent's policy in every state, valued exactly under the tester's reward."""

    verdict: Verdict
    regret: float
    """V* − V^π from the start distribution. At γ = 1 it is infinite if the agent may go on for
    ever at a cost, and NaN if its total goes up and down for ever."""
    worst_regret: float
    """The same from the worst state."""
    worst_state: int
    optimal_value: float
    """V* from the start distribution, for a policy that sees everything."""
    wrong_states: list[int]
    """The states where it may take an action that is not optimal."""
    n_states: int
    policy: Floats
    """(S, A) the probabilities that were audited. Other states than those asked about hold 0."""
    mistakes: tuple[Mistake, ...] = ()
    """The worst action of each of the worst few states, worst first."""
    feature_gaps: dict[str, float] = field(default_factory=dict)
    """The return lost through each feature. They add up to ``regret``, or where there is an
    ``attainable_value``, to the shortfall from that. Empty if one is infinite."""
    sampled_regret: float | None = None
    """The regret of an SB3 model's sampled policy, where its most likely action was audited."""
    varies: bool = False
    """Its answers varied, so ``policy`` holds only the frequencies that were seen."""
    attainable_value: float | None = None
    """Where something hidden matters, a card or the clock: the best value found for a policy of the
    observation alone. Wrong states and mistakes are then those against that policy."""
    right_actions: Bools | None = None
    """(S, A) the actions that it was compared with. None means the optimal actions at γ < 1."""
    forbidden_state: int | None = None
    """A state that its own play reaches, where it may take an action that the mask forbids. What
    follows such an action may be unknown, and then its value is only nominal."""

    @property
    def value(self) -> float:
        """V^π from the start distribution."""
        return self.optimal_value - self.regret

    def __repr__(self) -> str:
        return (
            f"<Audit: {self.verdict}, regret {self.regret:.4g}, "
            f"wrong in {len(self.wrong_states)} of {self.n_states} states>"
        )


@prints_legibly("text")
@dataclass(frozen=True, eq=False)
class Inference:
    """What an agent's actions show about its reward."""

    weights: Floats | None
    """(k,) of unit length: the reward with the widest margin. None if no reward explains them."""
    margin: float
    text: str = ""
    conflict_states: tuple[int, ...] = ()
    """Its lapses: the states whose actions even the best reward does not explain."""
    finding: Finding | None = None
    """None in a report from the first release."""
    ranges: dict[str, tuple[float | None, float | None]] = field(default_factory=dict)
    """The least and most that one weight could be, with the tester's others kept."""


@dataclass(frozen=True, eq=False)
class Example:
    """One episode of the agent's."""

    seed: int | None
    """That of ``env.reset``. None for an episode that only the model showed."""
    score: float
    length: int
    step: int | None = None
    """When the event first happened, counted from one."""
    actions: Floats | None = None
    """One row for each step, where actions are numbers."""
    states: tuple[int, ...] = ()
    """In a finite world: the state before each step."""
    replay: Replay | None = None
    value: float | None = None
    """The quantity that the rule is about, in this episode. None for a rule on a chance."""


@prints_legibly("provided")
@dataclass(frozen=True, eq=False)
class Requirement:
    """One thing that the agent has to do, and whether it does."""

    text: str
    """Such as ``score >= 200``."""
    verdict: Verdict
    value: float | None = None
    """The agent's score, chance, return or regret. None where it could not be measured."""
    interval: tuple[float, float] | None = None
    """Where the true value lies, at the report's confidence. An exact value is both ends."""
    episode: Example | None = None
    """One that breaks a rule."""
    proviso: float | None = None
    """With no known range: the lowest score that a pass allows for, or for a fail the highest.
    Against another agent it is a score less that agent's, from the same start."""
    provided: str = ""
    """The same as a clause: "no episode can score below -31,000"."""
    reference: float | None = None
    """A rule's value for a reference that is an agent."""
    basis: str = ""
    """What an estimate or a rule's value comes from, such as "730 episodes"."""
    rests_on: str = ""
    """What ``interval`` takes for granted: "every score lies in [-6600, 5600]"."""
    registered: bool = False
    """The bar is the env's own ``reward_threshold``."""


@dataclass(frozen=True, eq=False)
class Hack:
    """Where optimising a proxy leads, beside what the tester wants, from one start."""

    sides: tuple[Trajectory, ...]
    """The worst policy that is optimal for the proxy, then the tester's best if that differs."""
    proxy_returns: tuple[float, ...]
    """What the proxy pays each."""
    policy: Challenger | None = None
    """With no model, there are no sides. This policy is worse for the tester than the reference,
    and its ``gain`` is by the proxy."""
    steps: tuple[int, ...] = ()
    """With no model: the steps of search after which each of some policies was its best."""
    proxy_curve: tuple[float, ...] = ()
    true_curve: tuple[float, ...] = ()
    """What the proxy and the tester's reward pay each of those. The first is the reference."""


@dataclass(frozen=True, eq=False, repr=False)
class ReportData:
    """All that a report holds."""

    verdict: Verdict
    """``"pass"``, ``"fail"`` or ``"inconclusive"``."""
    agent: str
    """The agent's name."""
    world: World
    findings: tuple[str, ...]
    """The sentences that explain the verdict, most important first."""
    results: dict[str, Result]
    """Each test's result, by name."""
    warnings: list[str]
    """What might make the verdict mean less than it seems to."""
    audit: Audit | None = None
    """None where there was no audit."""
    inference: Inference | None = None
    """What its actions show of its reward: ``.text``, ``.weights``, ``.conflict_states``."""
    values: ValuesData | None = None
    """As from ``infer_values``, where ``verify`` had cause to find them."""
    cautions: tuple[str, ...] = ()
    """The warnings that must be read before the verdict: the agent may not be shown as it was."""
    epsilon: float = 0.0
    confidence: float = 0.95
    seed: int = 0
    self_reported: bool = False
    """The pass rests only on what the agent said."""
    error: str | None = None
    """The first question that made the agent raise, or answer nonsense."""
    cited: tuple[str, ...] = ()
    """The tests whose reasons the findings and warnings already give."""
    requirements: tuple[Requirement, ...] = ()
    """What was asked of the agent. The verdict is the worst of theirs."""
    score: float = math.nan
    """The mean undiscounted total of an episode. NaN where the agent played no whole episode."""
    score_episodes: int = 0
    """The episodes that it is the mean of. 0 where it is exact."""
    score_interval: tuple[float, float] | None = None
    """Where the true score lies, at the report's confidence. An exact one is both ends."""
    scores: Floats = field(default_factory=lambda: np.zeros(0))
    """Those of the episodes that were drawn fairly, in order."""
    parts: dict[str, float] = field(default_factory=dict)
    """What each feature earned of ``score``."""
    counterexamples: tuple[Counterexample, ...] = ()
    """Bad episodes that were searched for, worst first. They enter no estimate."""
    search: Search | None = None
    distance: float | None = None
    """From ``verify_reward``: the STARC distance of the proxy from the tester's reward."""
    hack: Hack | None = None
    """From ``verify_reward``, whose reports all have one. ``audit`` is then of its first side."""
    interrupted: bool = False
    """Ctrl-C ended the run, and this is what had been found by then."""
    read_as: str = ""
    """What a network's or a table's numbers were taken to mean, in sentences."""
    score_range: tuple[float, float] | None = None
    """With no known range: ``score_interval`` holds provided that every score lies within this."""
    challenger: Challenger | None = None
    """An agent that sees only what this one sees, and was confirmed to do better."""
    rare_part: float | None = None
    """What weighed episodes with rare draws add to the mean of ``scores`` to give ``score``. Then
    ``score_range`` speaks of all other episodes."""
    topics: dict[str, Topic] = field(default_factory=dict)
    """What findings are about. A "row" only puts a requirement's figures into words."""

    @property
    def episodes(self) -> int:
        """How many the score rests on. 0 where it is exact."""
        return self.score_episodes

    @property
    def provided(self) -> str:
        """What the verdict rests on, as a clause. A pass needs every proviso, and a fail one."""
        held = [each for each in self.requirements if each.verdict == self.verdict]
        if self.verdict == "fail":
            return min((each.provided for each in held), key=bool, default="")
        # Of two floors or two ceilings, the nearer one implies the other.
        held.sort(key=lambda each: (each.proviso or 0) * (1 if " below " in each.provided else -1))
        clauses = {each.provided.rstrip("-+.,e0123456789"): each.provided for each in held}
        return listed([*filter(None, clauses.values())])


class Questions(Protocol):
    """A test, as far as drawing and saving it go."""

    name: ClassVar[str]
    summary: ClassVar[str]

    @property
    def world(self) -> World: ...
    def __len__(self) -> int: ...
    def question(self, index: int) -> Question: ...


def worst(verdicts: Iterable[Verdict]) -> Verdict:
    return min(verdicts, key=("fail", "inconclusive", "pass").index)


def kept_answers(answers: list[Answer]) -> tuple[Answer, ...]:
    """At most ``MAX_ANSWERS``, in their order, with right ones dropped first."""
    by_interest = sorted(range(len(answers)), key=lambda index: answers[index].right is not False)
    return tuple(answers[index] for index in sorted(by_interest[:MAX_ANSWERS]))
