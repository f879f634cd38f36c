"""Rules: exactly where there is an audit, and from real episodes elsewhere."""

import math
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from vav_envs.advice import option
from vav_envs.arrays import Floats
from vav_envs.control.contents import looks_into
from vav_envs.errors import InputError
from vav_envs.tabular.choices import allowed_actions
from vav_envs.tabular.totals import chance_of, mean_total, without_rounding
from vav_eval.episodes.player import Player
from vav_eval.estimates.references import random_play
from vav_eval.estimates.returns import Unending
from vav_eval.estimates.rules import Estimate, estimate
from vav_eval.requirements.events import marked, shortest_way
from vav_eval.results import Example, Requirement
from vav_eval.rules import ENDINGS, Rule
from vav_eval.world.settings import Settings

_EPISODES, _STEPS = 300, 30_000
"""The most that are played to bear out an event, to find a key of info, or to find an example."""


@dataclass(frozen=True, eq=False)
class Ruling:
    rule: Rule
    requirement: Requirement
    estimate: Estimate | None = None
    """None where the value is exact, or could not be measured."""
    by_steps: bool = False
    """It is exact if the event depends on nothing but the step."""
    cut_after: int = 0
    """The steps after which an episode had still not ended, where that prevented a verdict."""
    absent: tuple[str, ...] = ()
    """Keys that its event asked ``info`` for and that never came, where that prevented one."""


@dataclass(frozen=True, eq=False)
class Exact:
    value: float
    by_steps: bool = False
    way: Callable[[], Example | None] = lambda: None


def check_event_names(player: Player) -> None:
    """A key of ``info`` that never comes would pass every rule against it."""
    world, settings = player.world, player.interview.settings
    known = [*settings.events, *world.feature_names, *ENDINGS]
    missing = {name for name in settings.event_names if name not in known}
    if not missing:
        return
    keys = _model_keys(player)
    _play_until(player, lambda: missing <= keys | player.noticed.info_keys)
    keys |= player.noticed.info_keys
    if missing - keys:
        keys |= random_play(player, settings).noticed.info_keys
    if missing := missing - keys:
        choices = ", ".join(map(repr, dict.fromkeys([*known, *sorted(map(str, keys))[:30]])))
        raise InputError(
            f"Unknown event {min(missing)!r}: it is no feature of {world.name}, and it was never a "
            f"key of info, in {len(player.episodes):,} episodes or in random play. It could be "
            f"{choices}, or one that you define with {option('events')}."
        )


def keys_seen(player: Player) -> set[str]:
    """Of ``info``, in its real episodes and on any step of the model."""
    within = {key for event, key in player.noticed.asked if event is None}
    return player.noticed.info_keys | _model_keys(player) | within


def _model_keys(player: Player) -> set[str]:
    model = player.world.model
    return {str(key) for d in (model and model.details) or () if d for key in d.info}


def exactly(event: str | None, policy: Floats, player: Player) -> Exact | None:
    """An event's chance, or the score. None where the model cannot tell."""
    world = player.world
    if event is None:
        terms = world.finite, policy, world.weights
        return Exact(without_rounding(mean_total(*terms), 0.0, *terms))
    flags = marked(world, policy, event, player.interview.settings.events, player.noticed.asked)
    if flags is None:
        return None
    if flags.by_steps:
        if not flags.happens.any() and _may_watch_env(event, player):
            return None
        _play_until(player, lambda: player.noticed.skips_frames)
        if player.noticed.skips_frames:
            return None
    for outcome, late, events in player.noticed.outcomes:
        if (flags.at_limit if late else flags.happens)[outcome] != (event in events):
            return None
    chance = chance_of(world.finite, policy, flags.happens, flags.at_limit)
    return Exact(chance, flags.by_steps, lambda: shortest_way(world, policy, flags.happens))


def _may_watch_env(event: str, player: Player) -> bool:
    """The env stands still while the model's steps are tried, so such an event never comes there.
    One that comes on some step only looks up a constant, such as a map."""
    world, events = player.world, player.interview.settings.events
    if world.env is None or not looks_into(events.get(event), world.env):
        return False
    anywhere = marked(world, allowed_actions(world.finite).astype(np.float64), event, events, set())
    return anywhere is None or not (anywhere.happens.any() or anywhere.at_limit.any())


def rule_exactly(rule: Rule, exact: Exact, player: Player) -> Ruling:
    value, example = exact.value, None
    if math.isnan(value):
        return Ruling(rule, Requirement(rule.text, "inconclusive"), cut_after=player.longest)
    if not rule.holds(value):
        _play_until(player, lambda: _breach(rule, player) is not None)
        example = _breach(rule, player) or (exact.way() if rule.sign < 0 else None)
    found = Requirement(
        rule.text, "pass" if rule.holds(value) else "fail", value, (value, value), example
    )
    return Ruling(rule, found, by_steps=exact.by_steps)


def rule_by_episodes(rule: Rule, player: Player, settings: Settings) -> Ruling:
    try:
        found = estimate(rule, player, settings)
    except Unending as error:
        return Ruling(rule, Requirement(rule.text, "inconclusive"), cut_after=error.steps)
    interval = None if found.stray is not None else (found.interval.low, found.interval.high)
    example = _breach(rule, player) if found.verdict == "fail" else None
    held = Requirement(rule.text, found.verdict, found.value, interval, example, found.proviso)
    return Ruling(rule, held, found)


def unless_keys_absent(ruling: Ruling, player: Player) -> Ruling:
    """A misspelt key of ``info`` would look like an event that never happens, or always."""
    found, asked = ruling.requirement, player.noticed.asked
    absent = {key for name, key in asked if name and name == ruling.rule.event} - keys_seen(player)
    if not absent or not (found.verdict == "pass" or found.value in (0, 1)):
        return ruling
    if absent := absent - keys_seen(random_play(player, player.interview.settings)):
        return Ruling(
            ruling.rule, Requirement(found.text, "inconclusive"), absent=(*sorted(absent),)
        )
    return ruling


def _breach(rule: Rule, player: Player) -> Example | None:
    example = player.examples.get((rule.event, rule.sign < 0))
    return (
        None if example is None or (rule.event is None and rule.holds(example.score)) else example
    )


def _play_until(player: Player, done: Callable[[], bool]) -> None:
    settings = player.interview.settings
    episodes = min(settings.max_episodes or _EPISODES, _EPISODES)
    player.play_until(done, episodes, min(settings.max_steps or _STEPS, _STEPS))
