"""``rollout``: run episodes, and bound the gap in return to a reference."""

from dataclasses import dataclass, fields, replace
from numbers import Real
from typing import Any, Self

from vav_envs.advice import option, taken_by
from vav_envs.errors import InputError
from vav_envs.files import PathLike
from vav_envs.printing import prints_legibly
from vav_envs.tabular.following import Contradiction
from vav_eval.adapters.interview import Interview
from vav_eval.alignment.base import AlignmentTest
from vav_eval.episodes.alike import why_unalike
from vav_eval.episodes.checking import check_in_real_episodes
from vav_eval.episodes.player import Player, lent
from vav_eval.estimates.evidence import Evidence, Limits, gather
from vav_eval.estimates.pairs import paired
from vav_eval.estimates.references import (
    Contest,
    asks_each_step,
    open_contest,
    samples_model,
)
from vav_eval.estimates.returns import Unending
from vav_eval.estimates.rules import Estimate
from vav_eval.queries import Queries
from vav_eval.report import rollouts as words
from vav_eval.report.pairs import pair_figures, pairs_text
from vav_eval.report.unalike import unalike_text
from vav_eval.results import Question, Result
from vav_eval.search.looking import look_in_tails
from vav_eval.text import counted
from vav_eval.world import World
from vav_eval.world.settings import Settings

_EPISODES_WITHOUT_PASS = 128
_EPISODES_WITHOUT_REFERENCE = 20
_REAL_STEPS_BESIDE_AUDIT, _SAMPLED_STEPS_BESIDE_AUDIT = 2_000, 30_000
_BATCHED_STEPS_BESIDE_AUDIT = 1_000_000


@prints_legibly()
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
        """The options replace those of ``verify``."""
        test = cls(
            world, epsilon, confidence, seed, reference, return_range, max_episodes, max_steps
        )
        return replace(test, return_range=test.settings(Settings()).return_range)

    @classmethod
    def work(cls, world: World) -> float:
        model = world.model
        return 0.0 if model is None else len(model.next_states) * (200.0 + len(world.weights))

    @classmethod
    def unsuitable(cls, world: World) -> str | None:
        if world.env is None and world.model is None:
            return f"It needs an env to run, and a file holds none. Verify it with {option('env')}."
        return None

    def beside(self, interview: Interview, defaults: Settings) -> Settings:
        """The settings to judge by when an audit has already decided."""
        settings, steps = self.settings(defaults), _REAL_STEPS_BESIDE_AUDIT
        if settings.reference is None and samples_model(self.world):
            slow = asks_each_step(interview, settings)
            steps = _SAMPLED_STEPS_BESIDE_AUDIT if slow else _BATCHED_STEPS_BESIDE_AUDIT
        return replace(defaults, budget=replace(defaults.budget, steps=steps))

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
                f"a number or with no reference, and give the agent as {option('reference')} when "
                "you verify."
            )
        super().save(path)

    def settings(self, defaults: Settings) -> Settings:
        own = {field.name: getattr(self, field.name) for field in fields(self)[1:]}
        return replace(defaults, **{key: value for key, value in own.items() if value is not None})

    def ask(self, interview: Interview) -> Result:
        world = interview.world
        if reason := self.unsuitable(world):
            return self.result("inconclusive", reason)
        settings = self.settings(interview.settings)
        built_with = ["weights", "gamma", *(field.name for field in fields(self)[1:])]
        with lent(world, settings.seed), taken_by("make_test", built_with):
            player = Player(interview, settings.seed)
            try:
                result, _ = self.judge(player, interview.settings)
                if look_in_tails(player):
                    result, _ = self.judge(player, interview.settings)
                if interview.interrupted:  # Only a report can say that it is not whole.
                    raise KeyboardInterrupt
                if result.decisive and world.model is not None and world.env is not None:
                    check_in_real_episodes(player, thoroughly=result.verdict == "pass")
                if result.decisive and (unalike := why_unalike(player)):
                    return self.result("inconclusive", unalike_text(unalike))
            except Contradiction as clause:
                return self.result("inconclusive", f"Real episodes contradict the model: {clause}.")
        return result

    def judge(self, player: Player, defaults: Settings) -> tuple[Result, Estimate | None]:
        """From episodes that others may share, in an env that is already ``lent``.

        The estimate is of the score, where that was held against a number.
        """
        world, settings = player.world, self.settings(defaults)
        contest, estimate = open_contest(player, settings), None
        try:
            if contest.reference is None:
                result = self._only_returns(player, contest, settings)
            else:
                result, found = self._against(player, contest, settings)
                if contest.by_score and not contest.reference.runner:
                    estimate = Estimate.of(found, contest)
        except Unending as error:
            reason = words.unending(world, error.steps, discounted=True)
            return self.result("inconclusive", reason, acted=True, queries=player.steps), None
        notes = (*words.overruled(defaults, settings), *words.player_warnings(player))
        return replace(result, warnings=(*result.warnings, *notes)), estimate

    def _against(
        self, player: Player, contest: Contest, settings: Settings
    ) -> tuple[Result, Evidence]:
        world, epsilon, reference = player.world, settings.epsilon, contest.reference
        assert reference is not None
        can_pass = epsilon > 0 or not reference.is_best
        limits = Limits.for_contest(settings, contest, None if can_pass else _EPISODES_WITHOUT_PASS)
        found = gather(contest, epsilon, settings.confidence, limits, len(world.weights))
        gaps = words.feature_gaps(world, contest, found)
        pairs = paired(found.own, found.others) if reference.runner else None
        if reference.planned and not found.interrupted:
            player.return_to_last()
        said = words.reason(contest, found, settings, gaps, can_pass)
        result = self.result(
            found.verdict,
            f"{said} {pairs_text(world, found, pairs)}".rstrip() if pairs else said,
            assumes=words.contest_assumption(contest, found),
            queries=contest.runner.questions,
            decisive=found.verdict != "inconclusive",
            acted=True,
            epsilon=epsilon,
            figures=words.figures(contest, found) | (pair_figures(pairs) if pairs else {}),
            worse_starts=pairs.worst if pairs and world.env else (),
            feature_gaps=gaps,
            exhibits=words.exhibits(world, contest),
            warnings=words.warnings(world, contest, found),
            proviso=found.proviso,
            provided=words.contest_proviso(contest, found),
        )
        return result, found

    def _only_returns(self, player: Player, contest: Contest, settings: Settings) -> Result:
        world = player.world
        if not player.episodes:
            limits = Limits.of(settings, _EPISODES_WITHOUT_REFERENCE)
            player.play_until(lambda: False, limits.episodes, limits.steps, all_at_once=True)
        count = max(len(player.episodes), 1)
        returns = contest.runner.run(count).returns
        return self.result(
            "inconclusive",
            f"Its mean return at γ = {world.gamma:.12g} is {returns.mean():.4g} over "
            f"{counted(count, 'episode')}, from {returns.min():.4g} to {returns.max():.4g}. "
            f"It has nothing to be compared with: give {option('reference')}.",
            queries=contest.runner.questions,
            acted=True,
            figures={"episodes": count, "mean return": float(returns.mean())},
        )
