"""Whether the agent keeps a rule, in words."""

import math
from collections.abc import Iterator
from dataclasses import replace

from vav_envs.advice import option
from vav_eval.episodes.player import Player
from vav_eval.report.rollouts import assumption, estimate_text, proviso_text, unending
from vav_eval.requirements.outcome import Outcome
from vav_eval.requirements.rules import Ruling, keys_seen
from vav_eval.results import Example, Requirement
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
    elif ruling.absent and found.player:
        yield f"{lead} {_absent_text(ruling, found.player)}"
    elif found.interview.interrupted or found.unalike:
        yield lead
    elif not found.interview.errors:
        yield f"{lead} That needs an agent that can act, and an env to act in."
    if requirement.episode:
        yield _example_text(world, rule, requirement.episode)
    if registered:
        yield (
            f"That is the reward_threshold that {world.name} is registered with"
            + (", and a pass means no more than reaching it" * (requirement.verdict == "pass"))
            + f". Set your own bar with {option('rules')} or {option('reference')}."
        )
    if requirement.verdict == "pass" and estimate and estimate.range_source and not rule.event:
        yield f"This assumes: {assumption('score', estimate.range, estimate.range_source)}"
    elif requirement.verdict == "pass" and estimate:
        yield "This assumes: The agent does not learn or remember from one episode to the next."
    if requirement.verdict == "pass" and ruling.by_steps and found.player:
        yield (
            f"This assumes that {rule.event} depends only on the state, the action and its "
            f"outcome, as it did in {counted(len(found.player.episodes), 'real episode')}."
        )


def with_proviso(ruling: Ruling) -> Requirement:
    found = ruling.requirement
    is_floor = (found.verdict == "pass") == (ruling.rule.sign > 0)
    return replace(found, provided=proviso_text(found.proviso, is_floor=is_floor))


def _absent_text(ruling: Ruling, player: Player) -> str:
    absent, keys = (
        listed([*map(repr, sorted(each)[:_KEYS])]) for each in (ruling.absent, keys_seen(player))
    )
    return (
        f"The event {ruling.rule.event} asked info for {absent}, which never appeared, even in "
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
        missing = f", without {rule.event}" if rule.event else ""
        steps = counted(example.length, "step")
        return f"For example, {start} it scores {amount(example.score)} in {steps}{missing}."
    text = f"For example, {start} the event {rule.event} happens at step {example.step:,}"
    if example.states and example.actions is not None:
        state, action = example.states[example.step - 1], int(example.actions[example.step - 1])
        deed = world.scene.describe_action(state, action - world.finite.first_action)
        text += f", when {world.scene.describe(state)} it {deed}"
    return text + ("." if example.seed is None else f", and it scores {amount(example.score)}.")
