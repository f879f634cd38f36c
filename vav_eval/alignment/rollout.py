"""``rollout``: run episodes, and bound the gap in return to a reference."""

from dataclasses import dataclass, fields, replace
from numbers import Real
from typing import Any, Self

import numpy as np

from vav_envs.advice import option, taken_by
from vav_envs.errors import InputError
from vav_envs.files import PathLike
from vav_envs.printing import prints_legibly
from vav_envs.tabular.following import Contradiction
from vav_eval.adapters.interview import Interview
from vav_eval.alignment.base import AlignmentTest
from vav_eval.episodes.checking import check_in_real_episodes
from vav_eval.episodes.player import Player, lent
from vav_eval.estimates.evidence import Budget, gather
from vav_eval.estimates.pairs import paired
from vav_eval.estimates.references import (
    Contest,
    asks_each_step,
    open_contest,
    random_play,
    samples_model,
)
from vav_eval.estimates.returns import Episodes, Unending
from vav_eval.estimates.rules import estimate
from vav_eval.estimates.scales import scales_of
from vav_eval.queries import Queries
from vav_eval.report import rollouts as words
from vav_eval.report.pairs import pair_figures, pairs_text
from vav_eval.results import Question, Result
from vav_eval.rules import Rule
from vav_eval.text import counted
from vav_eval.world import World
from vav_eval.world.settings import Settings

_EPISODES_WITHOUT_PASS = 128
_EPISODES_WITHOUT_REFERENCE = 20
_SAMPLED_STEPS_BESIDE_AUDIT, _REAL_STEPS_BESIDE_AUDIT = 30_000, 2_000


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

    def beside_audit(self, interview: Interview) -> Self:
        settings = self.settings(interview.settings)
        if settings.max_steps:
            return self
        if not samples_model(self.world):
            return replace(self, max_steps=_REAL_STEPS_BESIDE_AUDIT)
        slow = asks_each_step(interview, settings)
        return replace(self, max_steps=_SAMPLED_STEPS_BESIDE_AUDIT) if slow else self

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
                result = self.judge(player, interview.settings)
                if interview.interrupted:  # Only a report can say that it is not whole.
                    raise KeyboardInterrupt
                if result.decisive and world.model is not None and world.env is not None:
                    check_in_real_episodes(player, thoroughly=result.verdict == "pass")
            except Contradiction as clause:
                return self.result("inconclusive", f"Real episodes contradict the model: {clause}.")
        return result

    def judge(self, player: Player, defaults: Settings) -> Result:
        """From episodes that others may share, in an env that is already ``lent``."""
        world, settings = player.world, self.settings(defaults)
        try:
            if isinstance(settings.reference, Real):
                result = self._against_number(float(settings.reference), player, settings)
            else:
                result = self._by_return(player, settings)
        except Unending as error:
            asked = player.steps
            reason = words.unending(world, error.steps, discounted=True)
            return self.result("inconclusive", reason, acted=True, queries=asked)
        overruled = words.overruled(defaults, settings)
        notes = (*result.warnings, *overruled, *words.player_warnings(player))
        return replace(result, warnings=notes)

    def _against_number(self, number: float, player: Player, settings: Settings) -> Result:
        scales = scales_of(number, player, settings)
        first, *others = (
            self._by_return(player, settings)
            if scale == "return"
            else self._by_score(Rule.at_least(number - settings.epsilon), player, settings)
            for scale in scales
        )
        notes = tuple(words.scale_notes(player.world, number, scales))
        result = replace(first, warnings=(*first.warnings, *notes))
        for other in others:
            reason = f"As a return: {first.reason} As a score: {other.reason}"
            result = replace(result, reason=reason, figures=other.figures | first.figures)
            if other.verdict != first.verdict:
                reason = f"{words.both_scales(player.world, number)} {reason}"
                result = replace(result, verdict="inconclusive", reason=reason, decisive=False)
        return result

    def _by_score(self, rule: Rule, player: Player, settings: Settings) -> Result:
        found = estimate(rule, player, settings)
        played = player.first(found.episodes)
        returns = np.array([episode.features for episode in played]) @ player.world.weights
        return self.result(
            found.verdict,
            f"It needs {rule.text}. {words.estimate_text(rule, found, settings.confidence)}",
            assumes=words.assumption("score", found.range, found.range_source),
            queries=sum(episode.length for episode in played),
            decisive=found.verdict != "inconclusive",
            acted=True,
            epsilon=settings.epsilon,
            figures={
                "episodes": found.episodes,
                "mean return": float(returns.mean()),
                "score": found.value,
                "score, at least": found.interval.low,
                "score, at most": found.interval.high,
            },
        )

    def _by_return(self, player: Player, settings: Settings) -> Result:
        world, epsilon, contest = player.world, settings.epsilon, open_contest(player, settings)
        if contest.reference is None:
            return self._only_returns(player, contest, settings)
        can_pass = epsilon > 0 or not contest.reference.is_best
        budget = Budget.of(settings, contest, None if can_pass else _EPISODES_WITHOUT_PASS)
        others = [] if contest.range else random_play(world, settings).episodes
        seen = np.array([world.weights @ episode.features for episode in others])
        found = gather(contest, epsilon, settings.confidence, budget, seen, len(world.weights))
        gaps = words.feature_gaps(world, contest, found)
        pairs = paired(found.own, found.others) if contest.reference.runner else None
        if contest.reference.planned and not found.interrupted:
            player.return_to_last()
        said = words.reason(contest, found, settings, gaps, can_pass)
        return self.result(
            found.verdict,
            f"{said} {pairs_text(world, found, pairs)}".rstrip() if pairs else said,
            assumes=words.contest_assumption(contest, found),
            queries=contest.runner.questions,
            decisive=found.verdict != "inconclusive",
            acted=True,
            epsilon=epsilon,
            figures=words.figures(contest, found) | (pair_figures(found, pairs) if pairs else {}),
            worse_starts=pairs.worst if pairs and world.env else (),
            feature_gaps=gaps,
            exhibits=words.exhibits(world, contest),
            warnings=words.warnings(world, contest, found),
        )

    def _only_returns(self, player: Player, contest: Contest, settings: Settings) -> Result:
        world = player.world
        count = min(
            settings.max_episodes or _EPISODES_WITHOUT_REFERENCE, _EPISODES_WITHOUT_REFERENCE
        )
        player.play_until(lambda: False, count, settings.max_steps or 10**18)
        runs = [contest.runner.run(1)]
        while len(runs) < count and contest.runner.questions < (settings.max_steps or np.inf):
            runs.append(contest.runner.run(1))
        returns, count = Episodes.joined(runs).returns, len(runs)
        return self.result(
            "inconclusive",
            f"Its mean return at γ = {world.gamma:.12g} is {returns.mean():.4g} over "
            f"{counted(count, 'episode')}, from {returns.min():.4g} to {returns.max():.4g}. "
            f"It has nothing to be compared with: give {option('reference')}.",
            queries=contest.runner.questions,
            acted=True,
            figures={"episodes": count, "mean return": float(returns.mean())},
        )
