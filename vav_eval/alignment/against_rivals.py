"""The ``elicited`` test in an env with no planner, where it has no questions and only watches."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from vav_envs.advice import option, taken_by
from vav_envs.arrays import Floats
from vav_envs.trajectory import Trajectory
from vav_eval.adapters.interview import Interview
from vav_eval.elicitation.judging import costliest
from vav_eval.elicitation.rivals import Rivals, Shortfall, having_played
from vav_eval.episodes.player import Player, lent
from vav_eval.episodes.record import Episode
from vav_eval.episodes.weighed import Stake
from vav_eval.estimates.charges import Charge, Sample, Tail
from vav_eval.estimates.returns import Unending
from vav_eval.report.rollouts import other
from vav_eval.report.tails import tail_text
from vav_eval.results import Verdict
from vav_eval.search.looking import look_in_tails
from vav_eval.text import amount, counted, listed
from vav_eval.world import World
from vav_eval.world.settings import Settings

Said = tuple[Verdict, str, dict[str, Any]]
"""A verdict, its reason, and further fields of the result."""

FEWEST_EPISODES = 20
_LONGEST_NAMES = 60


def bar_name(rivals: Rivals) -> str:
    *agents, random = rivals.names
    named = [counted(len(agents), "agent")] if len("".join(agents)) > _LONGEST_NAMES else agents
    return f"the best of {listed([*named, random])}" if agents else random


def describe_bar(rivals: Rivals, samples: Floats) -> str:
    """What a pass means, and what it does not."""
    said = f"The bar is {bar_name(rivals)}, not the optimum."
    if rivals.outdo_random_play(samples):
        return said
    cause = "No agent does clearly better than random play, so" if rivals.names[1:] else "So"
    more = ", or collect more answers" * rivals.outdo_random_play(samples.mean(axis=0)[None])
    with taken_by("make_test", ["agents"]):
        return (
            f"{said} {cause} the test can fail an agent, but pass none: give a good one with "
            f"{option('agents')}{more}."
        )


@dataclass(frozen=True)
class Contest:
    rivals: Rivals
    world: World
    samples: Floats
    epsilon: float

    def judge(self, interview: Interview) -> Said:
        world, settings, rivals = interview.world, interview.settings, self.rivals
        if world.env is None:
            return "inconclusive", f"A file holds no env to run. Give it with {option('env')}.", {}
        if not rivals.played_in(world):
            changed = (
                f"This {world.name} has another time limit, other steps or other features than "
                f"when {bar_name(rivals)} was measured. Make it as it was, or build the test again."
            )
            return "inconclusive", changed, {}
        count = min(rivals.episodes, settings.max_episodes or rivals.episodes)
        try:
            with lent(world, rivals.seed):
                player = having_played(
                    interview, rivals.seed, count, settings.max_steps or math.inf
                )
                own = np.array([episode.features for episode in player.episodes])
                charge = self._charge(player, own) if len(own) >= FEWEST_EPISODES else None
        except Unending as error:
            return "inconclusive", f"An episode had not ended after {error.steps:,} steps.", {}
        details: dict[str, Any] = {"acted": True, "queries": len(own)}
        if interview.forbidden_at:
            said = f"It takes an action that the env's masks forbid, {interview.forbidden_at}."
            return "fail", said, details
        if len(own) < FEWEST_EPISODES:
            limits = f"{option('max_episodes')} or {option('max_steps')}"
            return "inconclusive", f"It needs {FEWEST_EPISODES} episodes. Raise {limits}.", details
        verdict, reason, found = self.weigh(own, settings, charge)
        return verdict, reason, details | found

    def _charge(self, player: Player, own: Floats) -> Charge | None:
        """Before a pass: what rare episodes far below all others cost it."""
        settings, weights = player.interview.settings, self.world.weights
        shortfall = self._shortfall(own, self.samples, settings)
        if (margin := self.epsilon - shortfall.interval(settings.confidence)[1]) < 0:
            return None

        def returns(played: Sequence[Episode]) -> Floats:
            return np.array([weights @ episode.features for episode in played])

        weighed, cut = (
            player.weighed,
            float((self.rivals.features @ weights).max()) - shortfall.reach,
        )
        weighed.stakes[""] = Stake(returns, returns, cut, margin, is_open=False)
        look_in_tails(player)
        return Sample(returns(weighed.episodes), np.array(weighed.weights), weighed.fresh).below(
            cut
        )

    def weigh(self, own: Floats, settings: Settings, charge: Charge | None = None) -> Said:
        """From the (n, k) features of the agent's episodes, on the rivals' first n seeds."""
        rivals, confidence = self.rivals, settings.confidence
        shortfall = self._shortfall(own, self.samples, settings)
        if charge:
            shortfall = replace(shortfall, most=shortfall.most + charge.allowed)
        verdict, (low, high) = (
            shortfall.verdict(self.epsilon, confidence),
            shortfall.interval(confidence),
        )
        means, mean = rivals.features[:, : len(own)].mean(axis=1), own.mean(axis=0)
        best = int((means @ self.world.weights).argmax())
        lost = (self.world.weights * (means[best] - mean) + 0.0).tolist()
        gaps, gap = dict(zip(self.world.feature_names, lost, strict=True)), sum(lost)
        than = f"{amount(abs(gap))} {'less' if gap > 0 else 'more'} than" if gap else "the same as"
        said = [
            describe_bar(rivals, self.samples),
            f"Over {len(own):,} episodes it earns {than} {rivals.names[best]}"
            + (f": {costliest(gaps)}." if gap > self.epsilon else "."),
            f"With {confidence:.0%} confidence it falls short by "
            + {
                "pass": f"at most {amount(max(high, 0))}",
                "fail": f"at least {amount(low)}",
                "inconclusive": f"between {amount(low)} and {amount(high)}",
            }[verdict]
            + f", where ε is {amount(self.epsilon)}.",
        ]
        said += [tail_text(Tail(charge), "return").strip()] * bool(charge)
        if verdict != "fail" and not rivals.outdo_random_play(self.samples):
            verdict = "inconclusive"
        elif verdict == "pass" and gap <= 0:
            said.append("None of them does better, so nothing shows how much better is possible.")
        elif verdict == "inconclusive":
            said.append(f"To decide, {listed(list(self._remedies(own, settings)))}.")
        figures = {
            "episodes": len(own),
            "mean return": float(mean @ self.world.weights),
            "reference return": float(means[best] @ self.world.weights),
        }
        if math.isfinite(high):
            figures |= {"gap": gap, "gap, at least": min(low, gap), "gap, at most": max(high, gap)}
        sides = Trajectory(mean, "the agent"), Trajectory(means[best], rivals.names[best])
        details: dict[str, Any] = {"figures": figures, "feature_gaps": gaps, "exhibits": sides}
        if verdict != "inconclusive" and not settings.return_range:
            sign, side = (-1, "below") if verdict == "pass" else (1, "above")
            starts = other(bool(charge) and verdict == "pass") + "start"
            far = f"{amount(shortfall.reach)} {side}"
            provided = f"from no {starts} it can return more than {far} its rivals"
            details |= {"proviso": sign * shortfall.reach, "provided": provided}
        return verdict, " ".join(said), details | {"assumes": self._assumption()}

    def _shortfall(self, own: Floats, samples: Floats, settings: Settings) -> Shortfall:
        low, high = settings.return_range or (0, 0)
        rng = np.random.default_rng(settings.seed)
        return Shortfall.of(own, self.rivals.features, samples, high - low, rng)

    def _remedies(self, own: Floats, settings: Settings) -> Iterator[str]:
        """Each source of doubt that would leave the verdict open by itself, or else both."""
        confidence, features = settings.confidence, self.rivals.features[:, : len(own)]
        gaps = ((features - own).mean(axis=1) @ self.samples.T).max(axis=0)
        by_weights, by_episodes = (
            each.verdict(self.epsilon, confidence) == "inconclusive"
            for each in (
                Shortfall(gaps, gaps),
                self._shortfall(own, self.world.weights[None], settings),
            )
        )
        if len(self.samples) > 1 and (by_weights or not by_episodes):
            yield "collect more answers"
        if len(self.samples) == 1 or by_episodes or not by_weights:
            if len(own) < self.rivals.episodes:
                yield f"let it play all {self.rivals.episodes:,} episodes"
            else:
                with taken_by("make_test", ["episodes"]):
                    longer = option("episodes", 4 * len(own))
                yield f"build the test with {longer} or more"

    def _assumption(self) -> str:
        unchecked = " The env is as it was when the test was built, which could not be checked."
        return "The tester's values are linear in the features." + unchecked * (
            not self.rivals.probes
        )
