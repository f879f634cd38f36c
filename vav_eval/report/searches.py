"""What a search found, in words."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from vav_envs.advice import option
from vav_eval.counterexample import Counterexample, Retry, Search
from vav_eval.report.topics import About, all_about
from vav_eval.requirements.outcome import Outcome
from vav_eval.requirements.rules import Ruling
from vav_eval.text import amount, counted
from vav_eval.world import World

_RARE = 0.01
_SMALL = 100
_RETRIES_TOLD = 5
_ENDINGS = {
    "terminated": "in {steps}, with a last reward of {reward}",
    "truncated": "in the {steps} before time runs out",
    "cut": "in {steps}, after which the episode had still not ended",
}


def search_findings(found: Outcome) -> list[str]:
    settings, search = found.interview.settings, found.search
    lines = []
    if settings.counterexamples is not None and not settings.counterexamples:
        lines.append("There were no earlier counterexamples to try again.")
    if search is None:
        asked = settings.search and found.player is None and not found.interview.interrupted
        return lines + ["There is no search: that needs an agent and an env to play."] * bool(asked)
    if search.episodes:
        lines += all_about("detail", _overview(search, found))
    for number, example in enumerate(found.counterexamples, 1):
        text = example_text(found.interview.world, example, in_full=number == 1)
        lines.append(
            About("worst" if number == 1 else "replayed", f"Counterexample {number}: {text}")
        )
    return [*lines, *_patterns(search), *_limits(search)]


def example_text(world: World, example: Counterexample, *, in_full: bool = True) -> str:
    """From saved data alone. Steps are counted from one."""
    faults = [f"the event {name} happens" for name in example.events]
    faults += [f"the event {name} never happens" for name in example.lacks]
    ending = _ENDINGS[example.ending].format(
        steps=counted(len(example.actions), "step"), reward=amount(example.last_reward)
    )
    start = "From a rare start it" if example.rarity < _RARE else "It"
    if example.luck:
        when = (
            f"from step {example.luck_step:,} on"
            if len(example.luck) > 1
            else f"at step {example.luck_step:,}"
        )
        start = f"With rare luck {when if example.luck_step else 'in its start'}, it"
    told = "; ".join([f"{start} scores {amount(example.score)} {ending}", *faults])
    return f"{told}. {_correction_text(example, in_full=in_full)}"


def broken_findings(ruling: Ruling, found: Outcome) -> list[str]:
    """For a rule that a searched episode broke. Empty for any other."""
    if found.search is None or ruling.rule.text not in found.search.broken:
        return []
    ordinary = counted(len(found.player.episodes) if found.player else 0, "ordinary episode")
    found_so, usually = ("happens", "did not") if ruling.rule.sign < 0 else ("never happens", "did")
    return [
        f"It breaks {ruling.rule.text}. The search found an episode in which {ruling.rule.event} "
        f"{found_so}, from a start that the env can give. It {usually} in {ordinary}."
    ]


def regression_findings(found: Outcome) -> list[str]:
    retries = found.retries
    if not retries:
        why = ": that needs an agent that plays" * (not found.interview.interrupted)
        return [f"The earlier counterexamples were not tried{why}."]
    bad = [(number, each) for number, each in enumerate(retries, 1) if each.still_bad]
    lines = [
        f"Of {counted(len(retries), 'earlier counterexample')}, {len(bad) or 'none'} "
        f"{'are' if len(bad) > 1 else 'is'} still bad. A start is still bad if its event comes "
        "again, or if the score has not come halfway from the old one to the corrected one (to a "
        "good score, where there was no correction). No other start was tried for this."
    ]
    bad.sort(key=lambda each: not each[1].avoidable)
    return lines + [_retry_text(*each) for each in bad[:_RETRIES_TOLD]]


def _retry_text(number: int, retry: Retry) -> str:
    example = retry.example
    mean = f" on average over {retry.episodes} episodes" * (retry.episodes > 1)
    text = (
        f"From earlier start {number} it scores {amount(retry.score)}{mean}, where the old score "
        f"was {amount(example.score)}"
    )
    if example.bar is not None:
        text += f" and {amount(example.bar)} is needed"
    for name in retry.events:
        text += f"; {name} {'happens' if name in example.events else 'is missing'} again"
    hopeless = (
        " No better way is known from there, so that does not fail it. Leave the start out if it "
        "is hopeless, or give rules for how often it may go wrong."
    )
    return f"{text}.{hopeless * (not retry.avoidable)}"


def _overview(search: Search, found: Outcome) -> Iterator[str]:
    text = f"A separate search of {counted(search.episodes, 'episode')} for bad ones found "
    if not search.failures:
        text += "none worse than the ordinary ones."
    else:
        text += f"{search.failures:,}, which is not how often they happen. The usual score is "
        text += f"{amount(search.usual_score)}"
        fair = [e.score for e in found.player.episodes] if found.player else []
        if found.counterexamples and len(fair):
            count = int(np.sum(np.asarray(fair) <= found.counterexamples[0].score + 1e-9))
            text += (
                f", and {count or 'none'} of {counted(len(fair), 'ordinary episode')} scored as "
                "low as counterexample 1"
            )
        text += "."
    if search.episodes < _SMALL and found.interview.settings.search is None and search.replayable:
        text += f" To look harder, give {option('search', 300)}."
    yield text


def _correction_text(example: Counterexample, *, in_full: bool) -> str:
    if example.better_actions is None or example.better_score is None:
        if not example.tried:
            return "No correction was tried."
        why = (
            "its usual score misses the bar too, so one change may not be enough"
            if example.is_typical
            else "the start may be hopeless, it may be bad luck, or one change may be too few"
        )
        tries = f"{example.tried:,} {'try' if example.tried == 1 else 'tries'}"
        return f"No correction was found in {tries}{f': {why}' * in_full}."
    step, correction = example.step, example.correction
    held = f" for {correction.steps} steps" if correction and correction.steps > 1 else ""
    names = example.replay.action_names if example.replay else {}
    own, better = (_named(each[step], names) for each in (example.actions, example.better_actions))
    text = (
        f"At step {step + 1:,} it takes action {own}. With {better} instead{held}"
        f"{', and its own actions after that,' * in_full} it scores {amount(example.better_score)}"
    )
    if correction and correction.trials and in_full:
        text += (
            f"; with other luck that did better in {correction.wins} of {correction.trials} tries"
        )
    unheld = " That may rest on luck that the agent could not have foreseen."
    return f"{text}.{unheld * (example.draws is example.luck is None)}"


def _patterns(search: Search) -> Iterator[str]:
    if starts := search.bad_starts:
        low, high = f"{starts.low:.3g}", f"{starts.high:.3g}"
        where = f"is {'' if starts.inside else 'not '}"
        where += low if low == high else f"between {low} and {high}"
        yield About(
            "detail",
            f"The bad starts are those where {starts.name} {where}: {starts.share:.0%} of the "
            f"episodes like counterexample 1 begin there, and {starts.other_share:.0%} of the "
            "rest.",
        )
    odd, every = search.oddities, f"in all {counted(search.episodes, 'episode')} of the search"
    if odd.only_action is not None:
        yield f"Odd: it takes one action throughout, {_shown(odd.only_action[0])}, {every}."
    if odd.frozen:
        yield f"Odd: what it observes never changes during an episode, {every}."
    if odd.unpaid:
        yield f"Odd: every reward is zero, {every}."


def _limits(search: Search) -> Iterator[str]:
    if search.error:
        yield f"The search stopped at a start that the env can give. {search.error}"
    if not search.replayable:
        yield (
            "There are no counterexamples, since the env cannot be replayed: the same seed and "
            "actions gave another episode. Make reset(seed=...) fix all its randomness and state."
        )
    elif search.unreplayed:
        yield (
            f"Left out: {counted(search.unreplayed, 'bad episode')} that did not replay. The env "
            "may depend on earlier episodes, or on randomness that the seed does not fix."
        )
    if search.episodes and search.replayable and not search.held:
        yield About(
            "detail", "The search could not steer the env's random start, so it only tried seeds."
        )


def _named(action: Any, names: dict[int, str]) -> str:
    name = names.get(int(action), "") if names else ""
    return f"{action} ({name})" if name not in ("", f"action {action}") else _shown(action)


def _shown(action: Any) -> str:
    if isinstance(action, np.ndarray):
        numbers = ", ".join(f"{each:.3g}" for each in action.ravel()[:8].tolist())
        return f"[{numbers}{', ...' * (action.size > 8)}]"
    return " ".join(str(action).split())[:80]
