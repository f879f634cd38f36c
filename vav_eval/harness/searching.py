"""Looking for counterexamples, once every estimate has been made."""

import math
from collections.abc import Sequence
from contextlib import nullcontext
from dataclasses import replace

import numpy as np

from vav_envs.control.holding import ready_to_hold
from vav_envs.control.starts import Start
from vav_eval.adapters.interview import AgentError
from vav_eval.counterexample import Counterexample
from vav_eval.episodes.player import Player
from vav_eval.episodes.record import Episode, Fault
from vav_eval.harness.suite import Suite
from vav_eval.requirements.outcome import Outcome
from vav_eval.search.finding import Budget, Finds, search
from vav_eval.search.looking import tails_of, trials_beside
from vav_eval.search.retrying import retry
from vav_eval.search.standard import Standard
from vav_eval.search.tails import Tails
from vav_eval.search.trials import Trials

SMALL_STEPS = 30_000
"""The search has at least this, however easy the verdict was, unless the tester set a limit."""

_SEED_STREAM = 0x73656172
_EPISODES, _STEPS, _CORRECTING = 300, 80_000, 60_000
_WHILE_ALIKE, _FOR_A_CORRECTION = 0.1, 12_000
_ORDINARY, _COMPARED = 20, 40


def look_for_counterexamples(found: Outcome, suite: Suite) -> None:
    """Called while the env is still borrowed."""
    world, settings, player = suite.world, suite.settings, found.player
    assert player is not None
    budget, earlier = _budget(found, suite, player), settings.counterexamples or ()
    if not (budget.episodes or earlier) or found.unalike or found.cycle:
        return
    with ready_to_hold(world.env) if world.env else nullcontext():
        _look(found, player, budget, earlier)


def _look(
    found: Outcome, player: Player, budget: Budget, earlier: Sequence[Counterexample]
) -> None:
    settings, fair, trials = player.interview.settings, player.episodes, trials_beside(player)
    faults = [(rule.event, rule.sign < 0) for rule in settings.rules if rule.event]
    trials.longest = max([trials.longest, *(len(example.actions) for example in earlier)])
    try:
        retried = [retry(trials, example) for example in earlier]
    except AgentError:
        found.interview.errors += trials.interview.errors
        raise
    _note_forbidden(found, trials)
    player.searched += trials.engine.earned
    found.retries = tuple(each for each, _ in retried)
    still_bad = {trial: each.example.bar for each, trial in retried if each.still_bad}
    if not (budget.episodes or still_bad):
        return
    rules = [ruling.rule for ruling in found.rulings]
    required = max((r.threshold for r in rules if r.is_of_score and r.sign > 0), default=-math.inf)
    rng = np.random.default_rng([settings.seed, _SEED_STREAM])
    # Beside an audit, few real episodes may have been needed.
    seeds = rng.integers(2**31, size=_ORDINARY * (found.audit is not None)).tolist()
    more = [trials.run(Start(seed)).score for seed in seeds[len(fair) :]]
    standard = Standard.of([*(each.score for each in fair), *more], required)
    worst = sorted(fair, key=lambda episode: (-_count(faults, episode), episode.score))
    ordinary = [(e.seed, e.score) for e in worst if _count(faults, e) or standard.is_low(e.score)]
    finds = Finds(list(still_bad), still_bad, player.weighed)

    def tails() -> Tails | None:
        return None if player.weighed.pursued or player.world.model else tails_of(player, trials)

    try:
        search(finds, trials, budget, standard, rng, ordinary, tails)
    finally:  # After Ctrl-C, the report has what was found so far.
        _note_forbidden(found, trials)
        found.counterexamples = finds.worst_first()
        player.searched += _not_weighed(trials.engine.earned, finds, standard.disaster)
        player.met += trials.engine.met
        better = (each.better_score for each in found.counterexamples)
        player.searched += [(score, math.nan) for score in better if score is not None]
        found.search = replace(finds.search, broken=_break_rules(found, finds.bad))


def _not_weighed(
    earned: list[tuple[float, float]], finds: Finds, cut: float
) -> list[tuple[float, float]]:
    """Disasters that were weighed are charged to the score, and no longer widen its range."""
    weighed, disasters = finds.weighed, [each for each in finds.played if each.score < cut]
    some = disasters[:: len(disasters) // _COMPARED + 1]
    if not (some and all(weighed.covers(each, cut) for each in some)):
        return earned
    lowest = min(each.score for each in weighed.episodes)
    return [each for each in earned if not lowest <= each[0] < cut]


def _note_forbidden(found: Outcome, trials: Trials) -> None:
    """One real episode breaks the masks, however it was come by."""
    found.interview.forbidden_at = found.interview.forbidden_at or trials.interview.forbidden_at


def _budget(found: Outcome, suite: Suite, player: Player) -> Budget:
    """By default it spends about what the estimates did, so it is cheap where they were."""
    settings = suite.settings
    spent = player.steps
    is_limited = settings.max_episodes or settings.max_steps
    afforded = spent if is_limited else max(spent, SMALL_STEPS)
    correcting = min(
        spent if is_limited else max(spent, min(3 * spent, _FOR_A_CORRECTION)), _CORRECTING
    )
    if settings.search:
        return Budget(settings.search, math.inf, _CORRECTING)
    audited = found.audit is not None and not found.interview.varies
    unending = any(episode.cut for episode in player.episodes)
    if settings.search == 0 or audited or not suite.audit or unending or suite.world.env is None:
        return Budget(0, 0, correcting)
    episodes, steps = min(settings.max_episodes or _EPISODES, _EPISODES), min(afforded, _STEPS)
    return Budget(episodes, steps, correcting, _WHILE_ALIKE * steps)


def _count(faults: list[Fault], episode: Episode) -> int:
    return sum((name in episode.events) == happens for name, happens in faults)


def _break_rules(found: Outcome, bad: list[Episode]) -> tuple[str, ...]:
    """One real episode breaks a rule that leaves no room, however it was come by."""
    broken = []
    for index, ruling in enumerate(found.rulings):
        rule = ruling.rule
        seen = rule.event is not None and any(
            (rule.sign < 0 and rule.threshold == 0)
            if rule.event in trial.events
            else (rule.sign > 0 and rule.threshold == 1 and trial.ending != "cut")
            for trial in bad
        )
        if seen and ruling.requirement.verdict != "fail":
            found.rulings[index] = replace(
                ruling, requirement=replace(ruling.requirement, verdict="fail")
            )
            broken.append(rule.text)
    return tuple(broken)
