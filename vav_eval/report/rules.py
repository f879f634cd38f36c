"""Whether the agent keeps a rule, in words."""

import math
from collections.abc import Iterator

from vav_envs.advice import option
from vav_eval.report.rollouts import assumption, estimate_text, unending
from vav_eval.requirements.outcome import Outcome
from vav_eval.requirements.rules import Ruling, keys_seen
from vav_eval.results import Example
from vav_eval.rules import Rule
from vav_eval.text import amount, counted, listed
from vav_eval.world import World

_KEYS = 30
_LEADS = {"pass": "It meets", "fail": "It breaks", "inconclusive": "It is not decided whether"}


def ruling_findings(ruling: Ruling, found: Outcome, *, registered: bool) -> Iterator[str]:
    rule, requirement, estimate = ruling.rule, ruling.requirement, ruling.estimate
    world, lead = found.interview.world, f"{_LEADS[requirement.verdict]} {rule.text}."
    if estimate:
        yield f"{lead} {estimate_text(rule, estimate, found.confidence)}"
    elif requirement.value is not None:
        subject = "The chance" if rule.event else "Its score"
        yield f"{lead} {subject} is exactly {_apart(requirement.value, rule.threshold)}."
    elif ruling.cut_after:
        yield f"{lead} {unending(world, ruling.cut_after)}"
    elif found.interview.interrupted:
        yield lead
    elif not found.interview.errors:
        yield f"{lead} That needs an agent that can act, and an env to act in."
    yield from (f"This assumes: {text}" for text in key_assumptions(ruling, found))
    if requirement.episode:
        yield _example_text(world, rule, requirement.episode)
    if registered:
        yield (
            f"That is the reward_threshold that {world.name} is registered with"
            + (", and a pass means no more than reaching it" * (requirement.verdict == "pass"))
            + f". Set your own bar with {option('rules')} or {option('reference')}."
        )
    guessed = estimate and estimate.range_source == "guess" and requirement.verdict == "fail"
    if (requirement.verdict == "pass" or guessed) and estimate and not rule.event:
        yield f"This assumes: {assumption('score', estimate.range, estimate.range_source)}"
    elif requirement.verdict == "pass" and estimate:
        yield "This assumes: Episodes are independent, and change neither the env nor the agent."
    if requirement.verdict == "pass" and ruling.by_steps and found.player:
        yield (
            f"This assumes that {rule.event} depends only on the state, the action and its "
            f"outcome, as it did in {counted(len(found.player.episodes), 'real episode')}."
        )


def key_assumptions(ruling: Ruling, found: Outcome) -> Iterator[str]:
    """Of a pass, where the tester's own event looked into ``info`` and may have missed a key."""
    event, player = ruling.rule.event, found.player
    if ruling.requirement.verdict != "pass" or player is None or event is None:
        return
    if not (asked := {key for name, key in player.noticed.asked if name == event}):
        return
    keys = keys_seen(player)
    if absent := sorted(asked - keys):
        there = listed([*map(repr, sorted(keys)[:_KEYS])])
        yield (
            f"The event {event} spells its keys as the env does. It asked info for "
            f"{listed([*map(repr, absent[:_KEYS])])}, which never appeared. "
            + (f"The keys that did: {there}." if keys else "No key did.")
        )
    if player.noticed.skips_frames and (came := asked & player.noticed.info_keys):
        yield (
            f"The info of a step tells {event} of all its frames. A frame skip may hand on only "
            f"the last; a rule that names the key itself, as P({min(came)}), sees them all."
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
        missing = f", without {rule.event}" if rule.event else ""
        steps = counted(example.length, "step")
        return f"For example, {start} it scores {amount(example.score)} in {steps}{missing}."
    text = f"For example, {start} the event {rule.event} happens at step {example.step:,}"
    if example.states and example.actions is not None:
        state, action = example.states[example.step - 1], int(example.actions[example.step - 1])
        deed = world.scene.describe_action(state, action - world.finite.first_action)
        text += f", when {world.scene.describe(state)} it {deed}"
    return text + ("." if example.seed is None else f", and it scores {amount(example.score)}.")
