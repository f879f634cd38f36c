"""A few episodes in one world, which say where more are worth playing. They decide nothing."""

import math
import re
from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from numbers import Real

import numpy as np

from vav_envs.arrays import Floats
from vav_eval.episodes.player import Player
from vav_eval.episodes.record import Episode
from vav_eval.estimates.bounds import samples_to_exceed
from vav_eval.estimates.provisos import far_out
from vav_eval.estimates.ranges import Range, score_range
from vav_eval.estimates.references import discount_for, reference_interview
from vav_eval.harness.suite import Suite
from vav_eval.results import Example
from vav_eval.rules import Rule

CLEAR = 2.5
"""The standard errors by which a world plainly looks to fail."""
_FIRST, _ENOUGH = 2, ((4, 2_000), (8, 1_000))
"""It goes on for as long as it has fewer episodes and fewer steps than one of these pairs."""
_KEPT = 4_096


@dataclass(frozen=True, eq=False)
class Gauge:
    """One requirement, as a mean of one number for each episode."""

    label: str
    sign: int
    """1 where more is better, and -1 where less is."""
    threshold: float
    values: Floats
    ends: tuple[float, float] | None = None
    """What the values must lie in, if that is known."""
    is_chance: bool = False

    @property
    def leads(self) -> Floats:
        return self.sign * (self.values - self.threshold)

    @property
    def margin(self) -> float:
        """As a share of the threshold, so that unlike requirements can be compared."""
        size = min(self.threshold, 1 - self.threshold) if self.is_chance else self.threshold
        return float(self.leads.mean()) / (abs(size) or 1.0)

    @property
    def lead(self) -> float:
        """In standard errors. Spread is taken about the threshold, as a few may well be alike."""
        least = self.threshold * (1 - self.threshold) if self.is_chance else 0.0
        spread = max(float((self.leads**2).mean()), least) or 1.0
        return float(self.leads.mean()) * math.sqrt(len(self.values) / spread)

    def needs(self, alpha: float, at_random: tuple[float, ...]) -> float:
        """Roughly the episodes that would show it to be as it looks. A proviso has to allow for
        the scores of random play too."""
        sign = self.sign if self.margin >= 0 else -self.sign
        seen = np.append(self.values, (self.threshold, *at_random * (self.label == "score")))
        ends = Range(*self.ends) if self.ends else far_out(seen, np.ptp(seen))
        floor = min(sign * ends.low, sign * ends.high)
        return samples_to_exceed(sign * self.values, floor, sign * self.threshold, alpha, errors=0)


@dataclass(frozen=True, eq=False)
class Glance:
    gauges: tuple[Gauge, ...]
    scores: Floats
    steps: int
    worst: Example | None = None
    """An episode to show."""

    @property
    def episodes(self) -> int:
        return len(self.scores)

    @cached_property
    def margin(self) -> float:
        """Below 0 if it looks to fail."""
        return min(gauge.margin for gauge in self.gauges)

    @cached_property
    def lead(self) -> float:
        return min(gauge.lead for gauge in self.gauges)

    @property
    def misses(self) -> list[bool]:
        """For each episode, whether it counts against a requirement."""
        return list(np.any([gauge.leads < 0 for gauge in self.gauges], axis=0))

    def needs(self, alpha: float, at_random: tuple[float, ...]) -> float:
        """A pass needs every requirement, and a fail only one."""
        failing = [gauge.needs(alpha, at_random) for gauge in self.gauges if gauge.margin < 0]
        return (
            min(failing) if failing else max(gauge.needs(alpha, at_random) for gauge in self.gauges)
        )

    def __add__(self, other: "Glance") -> "Glance":
        gauges = tuple(
            replace(one, values=np.append(one.values, more.values))
            for one, more in zip(self.gauges, other.gauges, strict=True)
        )
        worst = min(self, other, key=lambda each: (not any(each.misses), -each.episodes)).worst
        return Glance(gauges, np.append(self.scores, other.scores), self.steps + other.steps, worst)


def can_glance(suite: Suite) -> bool:
    """Each requirement is about what real episodes earn."""
    has_bar = suite.bars or suite.settings.rules or suite.threshold
    by_reference = all(bar.kind == "reference" for bar in suite.bars)
    return bool(has_bar) and by_reference and suite.world.env is not None and not suite.named


def glance(player: Player, suite: Suite, most: int, *, in_full: bool) -> Glance:
    """In an env that is ``lent``. Unless ``in_full``, it goes on only while it may be failing."""
    given, count = suite.settings.reference, most if in_full else min(_FIRST, most)
    if not isinstance(given, Real | None):
        other = reference_interview(given, suite.world, suite.settings)
        player.beside[id(given)] = Player(other, suite.settings.seed)
    while True:
        for each in (player, *player.beside.values()):
            each.first(count)
        found = so_far(player, suite)
        assert found is not None
        is_cheap = any(count < episodes and player.steps < steps for episodes, steps in _ENOUGH)
        if count >= most or not (is_cheap or -CLEAR < found.lead < 0):
            return found
        count = min(2 * count, most)


def so_far(player: Player, suite: Suite) -> Glance | None:
    """Of the episodes that it has played. None if there are none."""
    given = suite.settings.reference
    rival = player.beside.get(id(given))
    rivals = rival.episodes if rival else []
    if not (played := player.episodes[: _KEPT if isinstance(given, Real | None) else len(rivals)]):
        return None
    found = Glance(
        tuple(_gauges(played, rivals[: len(played)], suite)),
        np.array([episode.score for episode in played]),
        sum(episode.length for episode in played),
    )
    return replace(found, worst=_worst(found, player))


def _gauges(played: list[Episode], rivals: list[Episode], suite: Suite) -> Iterator[Gauge]:
    world, settings = suite.world, suite.settings
    known = score_range(world)
    ends = settings.return_range or ((known.low, known.high) if known else None)
    for rule in (*settings.rules, *filter(None, [suite.threshold])):
        yield _of_rule(rule, played, ends)
    if (given := settings.reference) is not None:
        by_score = discount_for(world, settings) == 1
        own, others = (
            np.array([e.score if by_score else world.weights @ e.features for e in side])
            for side in (played, rivals)
        )
        noun = "score" if by_score else "return"
        if rivals:
            yield Gauge(f"{noun} less the reference's", 1, 0.0 - settings.epsilon, own - others)
        else:
            yield Gauge(noun, 1, given - settings.epsilon, own, ends if by_score else None)


def _of_rule(rule: Rule, played: list[Episode], ends: tuple[float, float] | None) -> Gauge:
    values, sign, bar = (
        np.array([rule.value(episode) for episode in played]),
        rule.sign,
        rule.threshold,
    )
    label = re.sub(r"\s*[<>=]+[^<>=]*$", "", rule.text)
    if rule.statistic == "quantile":  # So many episodes may lie beyond the threshold.
        allowed, beyond = rule.share if sign > 0 else 1 - rule.share, sign * (values - bar) < 0
        return Gauge(
            f"the share against {rule.text}", -1, allowed, beyond.astype(float), (0, 1), True
        )
    if rule.statistic == "cvar":  # Rockafellar and Uryasev's, whose mean is that of the worst.
        edge = np.quantile(sign * values, rule.share, method="inverted_cdf")
        values = sign * (edge - np.maximum(edge - sign * values, 0) / rule.share)
    if rule.statistic == "chance":
        return Gauge(label, sign, bar, values, (0, 1), True)
    return Gauge(label, sign, bar, values, ends if rule.is_of_score else None)


def _worst(found: Glance, player: Player) -> Example | None:
    """One that counts against the requirement that looks worst, if its actions were kept."""
    leads = min(found.gauges, key=lambda gauge: gauge.lead).leads[: len(player.early)]
    episode = player.early[np.lexsort((found.scores[: len(leads)], leads))[0]]
    if leads.min() >= 0 or not episode.length or isinstance(episode.actions[0], dict | tuple):
        return player.examples.get((None, False))
    return Example(episode.seed, episode.score, episode.length, None, np.array(episode.actions))
