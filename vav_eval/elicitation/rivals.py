"""Where nothing can plan, an agent is held against the best of some others and of random play.

All play from the same seeds. For each sample of the tester's weights, the Bayesian bootstrap draws
a mean of the paired differences in return. It counts one more episode, which went as badly for the
verdict as its proviso allows, so a few alike episodes prove nothing.
"""

import math
from dataclasses import dataclass
from typing import Self

import numpy as np

from vav_envs.arrays import Floats
from vav_envs.errors import InputError
from vav_eval.adapters.interview import AgentError, Interview
from vav_eval.elicitation.recordings import Probe
from vav_eval.elicitation.sources import Played, check_ended, recorded, unplayable
from vav_eval.episodes.alike import why_unalike
from vav_eval.episodes.lengths import longest_episode, step_limit
from vav_eval.episodes.player import Player, lent
from vav_eval.estimates.provisos import SPANS
from vav_eval.estimates.returns import Unending
from vav_eval.results import Verdict
from vav_eval.world import World

EPISODES = 1_000
_DRAWS, _BLOCKS = 2000, 20
_CHOOSING_SHARE = 0.2
_NEARLY_ALL = 0.95


@dataclass(frozen=True, eq=False)
class Rivals:
    """All that a test needs of them, so that a file can do without the agents."""

    names: tuple[str, ...]
    """Random play is the last."""
    features: Floats
    """(j, n, k): of each one's episode from each seed."""
    seed: int
    step_limit: int | None
    probes: tuple[Probe, ...]
    """Empty where the env does not repeat an episode from its seed."""

    def __post_init__(self) -> None:
        if self.features.ndim != 3 or len(self.features) != len(self.names):
            raise ValueError("its agents and their episodes do not fit together")

    @classmethod
    def of(cls, source: Played, episodes: int) -> Self:
        world, features, probes = source.world, [], list[Probe]()
        with lent(world, source.seed):
            for player in (players := source.players()):
                try:
                    features.append(features_of(player, source.seed, episodes))
                except (AgentError, Unending) as error:
                    raise unplayable(player, error) from error
                recording = recorded(player, source.seed + len(probes))[0].recording
                assert recording is not None
                probes.append(Probe.of(world, recording))
            repeats = all(
                np.array_equal(Probe.of(world, p.recording).steps, p.steps) for p in probes
            )
        names = tuple(player.queries.name for player in players)
        return cls(names, np.array(features), source.seed, step_limit(world), (*probes,) * repeats)

    @property
    def episodes(self) -> int:
        return self.features.shape[1]

    def returns(self, weights: Floats) -> Floats:
        """(j, ...): the mean of each, under (k, ...) weights."""
        return self.features.mean(axis=1) @ weights

    def outdo_random_play(self, samples: Floats) -> bool:
        """Under nearly all (s, k) weights, one leads random play by more than its episodes differ.

        A lead that is merely sure is not enough: doing nothing often has one.
        """
        returns = self.features @ samples.T
        leads, spread = returns[:-1] - returns[-1], returns[-1].std(axis=0)
        surely = leads.mean(axis=1) - 3 * leads.std(axis=1) / math.sqrt(self.episodes)
        clear = (leads.mean(axis=1) > spread) & (surely > 0)
        return bool(clear.any(axis=0).mean() >= _NEARLY_ALL)

    def played_in(self, world: World) -> bool:
        """As far as can be seen, the env is the one in which they earned these returns."""
        with lent(world, self.seed):
            try:
                alike = all(probe.recurs_in(world) for probe in self.probes)
            except InputError:
                return False
        return alike and step_limit(world) == self.step_limit


def features_of(interview: Interview, seed: int, count: int) -> Floats:
    """(count, k)"""
    return np.array(
        [episode.features for episode in having_played(interview, seed, count).episodes]
    )


def having_played(interview: Interview, seed: int, count: int, steps: float = math.inf) -> Player:
    """So many episodes, or fewer after so many steps, in an env that is ``lent``."""
    player = Player(interview, seed)
    player.longest = longest_episode(interview.world)

    def check_last() -> bool:
        check_ended(interview.world, player.episodes[-1:])
        return False

    player.play_until(check_last, count, steps)
    check_last()
    if why_unalike(player):
        raise InputError(
            f"The episodes of {interview.world.name} depend on earlier ones, or their seed is "
            "stuck, so they cannot compare agents. Make each depend on reset(seed=...) alone."
        )
    return player


@dataclass(frozen=True, eq=False)
class Shortfall:
    """Equally likely values of how far an agent's mean return is below the best rival's."""

    least: Floats
    most: Floats
    reach: float = 0.0
    """No return is taken to differ from a rival's by more, under the mean of the weights."""

    @classmethod
    def of(
        cls, own: Floats, others: Floats, samples: Floats, span: float, rng: np.random.Generator
    ) -> Self:
        """From (n, k) and (j, n, k) features, and (s, k) weights. An unknown ``span`` is 0."""
        gaps, seen = others[:, : len(own)] - own, np.vstack([own, *others])
        # The rival that looks best was also lucky, so a fail rests on other episodes than chose it.
        choosing = int(_CHOOSING_SHARE * len(own))
        least, most = [], []

        def reach(weights: Floats) -> Floats:
            return np.maximum(np.ptp(seen @ weights.T, axis=0) * (1 if span else 1 + SPANS), span)

        for weights in np.split(np.resize(samples, (_DRAWS, samples.shape[1])), _BLOCKS):
            extreme = reach(weights)
            best = (gaps[:, :choosing].sum(axis=1) @ weights.T).argmax(axis=0)
            least.append(
                drawn_means(gaps[:, choosing:], weights, -extreme, rng)[best, range(len(best))]
            )
            most.append(drawn_means(gaps, weights, extreme, rng).max(axis=0))
        return cls(np.concatenate(least), np.concatenate(most), float(reach(samples.mean(axis=0))))

    def interval(self, confidence: float) -> tuple[float, float]:
        """Each end holds at that confidence."""
        rank = math.ceil(confidence * (len(self.most) + 1)) - 1
        ends = (np.append(np.sort(draws), np.inf)[rank] for draws in (-self.least, self.most))
        return -float(next(ends)), float(next(ends))

    def verdict(self, epsilon: float, confidence: float) -> Verdict:
        low, high = self.interval(confidence)
        return "pass" if high <= epsilon else "fail" if low > epsilon else "inconclusive"


def drawn_means(
    features: Floats, weights: Floats, unseen: Floats, rng: np.random.Generator
) -> Floats:
    """(j, d): a mean return for each of (d, k) weights, from (j, n, k) features and one more."""
    shares = rng.dirichlet(np.ones(features.shape[1] + 1), len(weights))
    return (shares[:, 1:] @ features * weights).sum(axis=2) + unseen * shares[:, 0]
