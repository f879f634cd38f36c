"""Whether the agent keeps a rule, in words."""

import math
from collections.abc import Iterator
from dataclasses import replace

from vav_envs.advice import option
from vav_eval.episodes.player import Player
from vav_eval.report.rollouts import (
    assumption,
    estimate_text,
    open_question,
    other,
    proviso_text,
    resting,
    subject_text,
    unending,
)
from vav_eval.report.tails import basis, tail_text
from vav_eval.report.topics import About
from vav_eval.requirements.outcome import Outcome
from vav_eval.requirements.rules import Ruling, keys_seen
from vav_eval.results import Example, Requirement
from vav_eval.rules import Rule
from vav_eval.rules.conditions import LENGTH, SCORE
from vav_eval.text import amount, counted, listed
from vav_eval.world import World

_KEYS = 30
_LEADS = {"pass": "It meets", "fail": "It breaks", "inconclusive": "It is not decided whether"}


def ruling_findings(ruling: Ruling, found: Outcome, *, registered: bool) -> Iterator[str]:
    rule, requirement, estimate = ruling.rule, ruling.requirement, ruling.estimate
    world, lead = found.interview.world, f"{_LEADS[requirement.verdict]} {rule.text}."
    if estimate:
        yield from _estimate_findings(ruling, lead, found)
    elif requirement.value is not None:
        subject = subject_text(rule)[0].upper() + subject_text(rule)[1:]
        value = _apart(requirement.value, rule.threshold)
        # A row has four digits, which may not tell the value from the threshold.
        is_told = amount(requirement.value) != amount(rule.threshold) or value == amount(
            requirement.value
        )
        yield About("row" if is_told else "why", f"{lead} {subject} is exactly {value}.")
    elif ruling.cut_after:
        yield About("why", f"{lead} {unending(world, ruling.cut_after)}")
    elif ruling.absent and found.player:
        yield About("why", f"{lead} {_absent_text(ruling, found.player)}")
    elif found.interview.interrupted or found.unalike:
        yield About("row", lead)
    elif not found.interview.errors:
        yield About("why", f"{lead} That needs an agent that can act, and an env to act in.")
    if rule.statistic == "quantile" and rule.sign * (rule.share - 0.5) > 0:
        yield (
            f"That limits only its best episodes. For the worst {_share(rule)} write "
            f"quantile({rule.quantity}, {100 - 100 * rule.share:.10g}%)."
        )
    if requirement.episode:
        is_outdone = any(
            rule.is_of_score or (rule.is_of_event and rule.event in (*each.events, *each.lacks))
            for each in found.counterexamples[:1]
        )
        example = _example_text(world, rule, requirement.episode)
        yield About("replayed" if is_outdone else "example", example)
    if requirement.reference is not None:
        episodes = ruling.reference_episodes
        over = f"over {counted(episodes, 'episode')}" if episodes else "exactly"
        theirs = f"The reference's {rule.label} is {amount(requirement.reference)}, {over}."
        yield About("detail", theirs)
    if registered:
        yield About(
            "detail",
            f"{amount(rule.threshold)} is the reward_threshold that {world.name} is registered with"
            + (", and a pass means no more than reaching it" * (requirement.verdict == "pass"))
            + f". Set your own bar with {option('rules')} or {option('reference')}.",
        )
    sampled = [r for r in found.rulings if r.estimate and r.requirement.verdict == "pass"]
    if estimate and ruling in sampled and _rests_on_range(ruling):
        assumed = assumption(
            str(rule.quantity), estimate.range, estimate.range_source, estimate.tail
        )
        yield About("assumption", f"This assumes: {assumed}")
    elif [ruling] == [each for each in sampled if not _rests_on_range(each)][-1:]:
        fixed = "The agent does not learn or remember from one episode to the next."
        yield About("assumption", f"This assumes: {fixed}")
    if requirement.verdict == "pass" and ruling.by_steps and found.player:
        yield (
            f"This assumes that {' and that '.join(f'{name} depends' for name in rule.names)} "
            "only on the state, the action and its "
            f"outcome, as it did in {counted(len(found.player.episodes), 'real episode')}."
        )


def _estimate_findings(ruling: Ruling, lead: str, found: Outcome) -> Iterator[str]:
    rule, estimate = ruling.rule, ruling.estimate
    assert estimate is not None
    advice = open_question(rule, estimate)
    if estimate.stray is not None:
        yield About("why", f"{lead} {advice}")
        return
    yield About("row", f"{lead} {estimate_text(rule, estimate, found.confidence)}")
    tail = tail_text(estimate.tail, str(rule.quantity), rule.sign, is_chance=bool(rule.event))
    which = f"On {rule.text}: " * (len(found.rulings) + len(found.decisions) > 1)
    yield from (About("why", which + each.strip()) for each in (tail, advice) if each)


def _rests_on_range(ruling: Ruling) -> bool:
    rule, estimate = ruling.rule, ruling.estimate
    by_range = rule.statistic in ("mean", "cvar") and rule.quantity != LENGTH
    return bool(by_range and estimate and estimate.range_source)


def worded_requirement(ruling: Ruling, *, registered: bool) -> Requirement:
    found, estimate = replace(ruling.requirement, registered=registered), ruling.estimate
    if estimate and estimate.stray is None:
        rests_on = resting(estimate, estimate.range_source, str(ruling.rule.quantity))
        found = replace(found, basis=basis(estimate.episodes, estimate.tail), rests_on=rests_on)
    elif not estimate and found.value is not None:
        found = replace(found, basis="the model, exactly")
    is_excepted = bool(estimate and estimate.is_excepted)
    is_floor = (found.verdict == "pass") == (ruling.rule.sign > 0)
    if ruling.rule.quantity == SCORE or found.proviso is None:
        return replace(found, provided=proviso_text(found.proviso, is_excepted, is_floor=is_floor))
    side = f"{'below' if is_floor else 'above'} {found.proviso:,.12g}"
    return replace(
        found, provided=f"no {other(is_excepted)}episode's {ruling.rule.quantity} can be {side}"
    )


def _share(rule: Rule) -> str:
    return f"{100 * min(rule.share, 1 - rule.share):.10g}%"


def _absent_text(ruling: Ruling, player: Player) -> str:
    absent, keys = (
        listed([*map(repr, sorted(each)[:_KEYS])]) for each in (ruling.absent, keys_seen(player))
    )
    events = listed(
        [name for name in ruling.rule.names if name in player.interview.settings.events], "or"
    )
    return (
        f"The event {events} asked info for {absent}, which never appeared, even in "
        f"random play. {f'These did: {keys}' if keys else 'No key did'}. Mend the spelling, or let "
        "the env give the key on every step."
    )


def _apart(value: float, threshold: float) -> str:
    """With the digits that tell it from the threshold, unless only rounding does."""
    hidden = f"{value:.6g}" == f"{threshold:.6g}" and not math.isclose(value, threshold)
    return f"{value:.{11 if hidden else 6}g}"


def _example_text(world: World, rule: Rule, example: Example) -> str:
    start = (
        "in the model"
        if example.seed is None or world.env is None
        else f"after reset(seed={example.seed})"
    )
    if example.step is None:
        missing = f", without {rule.event}" if rule.is_of_event else ""
        if rule.condition and not rule.is_of_event:
            missing = f", and '{rule.event}' does not hold"
        elif rule.quantity and rule.quantity.name and example.value is not None:
            missing = f", and its {rule.quantity} is {amount(example.value)}"
        steps = counted(example.length, "step")
        return f"For example, {start} it scores {amount(example.score)} in {steps}{missing}."
    what = f"the event {rule.event} happens" if rule.is_of_event else f"'{rule.event}' holds"
    text = f"For example, {start} {what} at step {example.step:,}"
    if example.states and example.actions is not None:
        state, action = example.states[example.step - 1], int(example.actions[example.step - 1])
        deed = world.scene.describe_action(state, action - world.finite.first_action)
        text += f", when {world.scene.describe(state)} it {deed}"
    return text + ("." if example.seed is None else f", and it scores {amount(example.score)}.")
