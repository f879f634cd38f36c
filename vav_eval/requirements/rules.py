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
from vav_eval.requirements.events import Marked, marked, shortest_way
from vav_eval.requirements.unfolding import unfold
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
    reference_episodes: int = 0
    """Those behind the reference agent's value. 0 where that is exact."""


@dataclass(frozen=True, eq=False)
class Exact:
    value: float
    by_steps: bool = False
    way: Callable[[int], Example | None] = lambda _: None
    """From a rule's sign, an episode in the model that goes against it."""


def check_event_names(player: Player) -> None:
    """A key of ``info`` that never comes would pass every rule against it."""
    world, settings = player.world, player.interview.settings
    known = [*settings.events, *world.feature_names, *ENDINGS]
    missing = {name for rule in settings.rules for name in rule.names} - {*known}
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


def exactly(rule: Rule, policy: Floats, player: Player) -> Exact | None:
    """The value that a rule is about. None where the model cannot tell, or not affordably."""
    world = player.world
    if rule.is_of_score:
        terms = world.finite, policy, world.weights
        return Exact(without_rounding(mean_total(*terms), 0.0, *terms))
    marks = {}
    for name in rule.names:
        if (found := _borne_out(name, policy, player)) is None:
            return None
        marks[name] = found
    by_steps = any(each.by_steps for each in marks.values())
    if rule.is_of_event:
        happens, at_limit = marks[rule.names[0]].happens
        chance = chance_of(world.finite, policy, happens, at_limit)
        return Exact(
            chance,
            by_steps,
            lambda sign: shortest_way(world, policy, happens) if sign < 0 else None,
        )
    if (walk := unfold(rule, world, policy, marks)) is None or (value := walk.value()) is None:
        return None
    return Exact(value, by_steps, walk.way)


def exact_values(policy: Floats, player: Player) -> dict[str | None, Exact | None]:
    """Of the score, of each rule by its ``subject``, and of the chance of each of ``events``."""
    settings = player.interview.settings
    rules = Rule.at_least(0), *settings.rules, *map(Rule.never, settings.events)
    by_subject = {rule.subject: rule for rule in rules}
    return {subject: exactly(rule, policy, player) for subject, rule in by_subject.items()}


def _borne_out(name: str, policy: Floats, player: Player) -> Marked | None:
    """What the model gives for a name, unless real episodes gave something else."""
    noticed = player.noticed
    found = marked(player.world, policy, name, player.interview.settings.events, noticed.asked)
    if found is None:
        return None
    if found.by_steps:
        if _may_watch_env(name, found, player):
            return None
        _play_until(player, lambda: noticed.skips_frames)
        if noticed.skips_frames:
            return None
    if any(found.happens[late][k] != (name in events) for k, late, events in noticed.outcomes):
        return None
    pairs = [
        (found.numbers[late][k], x) for (k, late, of), x in noticed.numbers.items() if of == name
    ]
    modelled, real = np.array(pairs, np.float64).reshape(-1, 2).T
    return found if np.allclose(modelled, real, 1e-6, 0, equal_nan=True) else None


def _may_watch_env(name: str, found: Marked, player: Player) -> bool:
    """The env stands still while the model's steps are tried, so such an event never changes there.
    One that does only looks up a constant, such as a map."""
    world, events = player.world, player.interview.settings.events

    def varies(each: Marked | None) -> bool:
        numbers = np.concatenate(each.numbers) if each else np.zeros(0)
        return len(np.unique(numbers[~np.isnan(numbers)])) > 1

    if varies(found) or world.env is None or not looks_into(events.get(name), world.env):
        return False
    anywhere = allowed_actions(world.finite).astype(np.float64)
    return not varies(marked(world, anywhere, name, events, set()))


def rule_exactly(rule: Rule, exact: Exact, player: Player) -> Ruling:
    value, example = exact.value, None
    if math.isnan(value):
        return Ruling(rule, Requirement(rule.text, "inconclusive"), cut_after=player.longest)
    if not rule.holds(value):
        _play_until(player, lambda: _breach(rule, player) is not None)
        example = _breach(rule, player) or exact.way(rule.sign)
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
    names, may_be_why = ruling.rule.names, found.value in (0, 1) or not ruling.rule.is_of_event
    absent = {key for name, key in asked if name in names} - keys_seen(player)
    if not absent or not (found.verdict == "pass" or may_be_why):
        return ruling
    if absent := absent - keys_seen(random_play(player, player.interview.settings)):
        return Ruling(
            ruling.rule, Requirement(found.text, "inconclusive"), absent=(*sorted(absent),)
        )
    return ruling


def _breach(rule: Rule, player: Player) -> Example | None:
    example = player.examples.get((rule.quantity or rule.event, rule.sign < 0))
    return None if example and example.value is not None and rule.holds(example.value) else example


def _play_until(player: Player, done: Callable[[], bool]) -> None:
    settings = player.interview.settings
    episodes = min(settings.max_episodes or _EPISODES, _EPISODES)
    player.play_until(done, episodes, min(settings.max_steps or _STEPS, _STEPS))
