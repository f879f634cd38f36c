"""What a rollout's evidence says, in words and figures."""

import math
from dataclasses import replace

from vav_envs.advice import option
from vav_envs.trajectory import Trajectory
from vav_eval.episodes.player import Player
from vav_eval.estimates.charges import Tail
from vav_eval.estimates.evidence import Evidence
from vav_eval.estimates.model_runner import ModelRunner
from vav_eval.estimates.ranges import Range
from vav_eval.estimates.references import Contest
from vav_eval.estimates.rules import Estimate
from vav_eval.report.pairs import enough_epsilon
from vav_eval.report.tails import basis, tail_text
from vav_eval.rules import Rule
from vav_eval.rules.conditions import SCORE
from vav_eval.text import amount, counted, listed
from vav_eval.world import World
from vav_eval.world.settings import Settings
from vav_eval.world.warnings import reward_warnings

_SOURCES = {"tester": "you stated", "model": "the model shows", "env": "the env's rewards show"}


def unending(world: World, steps: int, *, discounted: bool = False) -> str:
    return (
        f"An episode of {world.name} had not ended after {steps:,} steps, and the rest still "
        f"counts. Add a TimeLimit{', or compare returns at a lower γ' * discounted}."
    )


def overruled(given: Settings, used: Settings) -> list[str]:
    """Options of ``verify`` that a built test has its own values for."""
    return [
        f"The rollout test was built with its own {name}, {own}, which is used in place of "
        f"{option(name)}. Build it again to change that."
        for name in ("return_range", "max_episodes", "max_steps")
        if getattr(given, name) not in (None, own := getattr(used, name))
    ]


def reason(
    contest: Contest, found: Evidence, settings: Settings, gaps: dict[str, float], can_pass: bool
) -> str:
    assert contest.reference is not None
    name, epsilon = contest.reference.name, settings.epsilon
    if found.stray is not None:
        return _stray(found.stray, contest.range, contest.range_source)
    if found.is_same:
        episodes = counted(len(found.own), "episode")
        return f"It is the same policy as {name}, and they acted alike on all {episodes}."
    means = figures(contest, found)
    each = "lead over the reference" if contest.reference.runner else _noun(contest)
    rests = resting(found, contest.range_source, each)
    measured = (
        f"Over {basis(len(found.own), found.tail)} its {_noun(contest)} is estimated at "
        f"{amount(means['mean return'])} against {amount(means['reference return'])}, and at "
        f"{percent(settings.confidence)} confidence the shortfall lies in {found.gap}"
        f"{f' if {rests}' * bool(rests)}.{tail_text(found.tail, each)}"
    )
    if found.verdict == "pass":
        within = f", to within ε = {epsilon:.4g}" if epsilon else ""
        return f"It is no worse than {name}{within}. {measured}"
    if found.verdict == "fail":
        beyond = f" by more than ε = {epsilon:.4g}" if epsilon else ""
        worth_naming = max(0.05 * max(gaps.values(), default=0.0), 0.0)
        costly = sorted(
            (key for key in gaps if gaps[key] > worth_naming), key=lambda key: -gaps[key]
        )[:3]
        losses = listed([f"{gaps[key]:.3g} through {key}" for key in costly])
        return f"It is worse than {name}{beyond}. {measured}" + (
            f" It loses {losses}." if costly else ""
        )
    if found.interrupted:
        return measured + _still_needed(len(found.own), found.needed)
    if (unseen := contest.reference.unseen) and found.gap.low > epsilon:
        return (
            f"{measured} Up to {unseen:.4g} of that may be owed to what it is not shown. It would "
            f"pass with about {option('epsilon', f'{found.gap.high:.3g}')}."
        )
    if not can_pass:
        return f"{measured} Episodes cannot show that it equals {name}: a pass needs ε above 0."
    advice = _to_decide(len(found.own), found.needed, contest.range_source)
    if contest.reference.runner and found.needed == math.inf:
        advice = f"So many episodes would pass it with {enough_epsilon(found)}."
    return (
        f"It cannot be told whether it is within ε = {epsilon:.4g} of {name}. {measured} {advice}"
    )


def subject_text(rule: Rule) -> str:
    quantity, share = rule.quantity, f"{100 * rule.share:.10g}%"
    if rule.statistic == "quantile":
        return f"the {share} quantile of its {quantity}"
    if rule.statistic == "cvar":
        return (
            f"the mean of the {'lowest' if rule.sign > 0 else 'highest'} {share} of its {quantity}"
        )
    return (
        "the chance" if rule.event else "its score" if rule.is_of_score else f"its mean {quantity}"
    )


def estimate_text(rule: Rule, found: Estimate, confidence: float) -> str:
    """What the episodes show of the score or chance that a rule is about."""
    rests = resting(found, found.range_source, str(rule.quantity))
    return (
        f"Over {basis(found.episodes, found.tail)} {subject_text(rule)} "
        f"is estimated at {amount(found.value)}, and at {percent(confidence)} confidence it lies "
        f"in {found.interval}{f' if {rests}' * bool(rests)}."
    )


def open_question(rule: Rule, found: Estimate) -> str:
    """What would decide a rule that the episodes do not."""
    if found.stray is not None:
        return _stray(found.stray, found.range, found.range_source)
    if found.verdict != "inconclusive":
        return ""
    if found.interrupted:
        return _still_needed(found.episodes, found.needed).strip()
    if not found.can_pass:
        return "Episodes can break a rule that has no margin, but never prove it: ease it."
    source = found.range_source if rule.quantity == SCORE else "env"  # No range can be stated.
    return _to_decide(found.episodes, found.needed, source)


def resting(found: Evidence | Estimate, source: str, what: str) -> str:
    """An interval is shown only with what it rests on."""
    return "" if source else f"every {other(found.tail.is_beyond)}{what} lies in {found.range}"


def scores_within(ends: tuple[float, float] | None, *, is_excepted: bool) -> str:
    return f"every {other(is_excepted)}score lies in {Range(*ends)}" if ends else ""


def other(is_excepted: bool) -> str:
    """What is assumed of all episodes leaves out those that were found and weighed."""
    return "other " * is_excepted


def _noun(contest: Contest) -> str:
    return "score" if contest.by_score else "return"


def assumption(what: str, bounds: Range, source: str, tail: Tail) -> str:
    what = other(tail.is_beyond) + what
    return f"Episodes are independent, and every {what} lies in {bounds}, as {_SOURCES[source]}."


def contest_assumption(contest: Contest, found: Evidence) -> str:
    if isinstance(contest.runner, ModelRunner):
        worst = -found.range.low
        return (
            f"Episodes are independent. The model shows that none can lose more than {worst:.4g}."
        )
    if contest.range and not found.is_same:
        return assumption(_noun(contest), contest.range, contest.range_source, found.tail)
    provided = contest_proviso(contest, found)
    return f"Episodes are independent{f', and {provided}' * bool(provided)}."


def contest_proviso(contest: Contest, found: Evidence) -> str:
    bound, is_floor = found.proviso, found.verdict == "pass"
    if bound is None or not (contest.reference and contest.reference.runner):
        return proviso_text(bound, found.is_excepted, is_floor=is_floor, by_score=contest.by_score)
    verb = "score" if contest.by_score else "return"
    return (
        f"from no {other(found.is_excepted)}start it can {verb} more than "
        f"{abs(bound):,.12g} {'below' if is_floor else 'above'} the reference"
    )


def proviso_text(
    bound: float | None, is_excepted: bool = False, *, is_floor: bool, by_score: bool = True
) -> str:
    if bound is None:
        return ""
    verb, side = "score" if by_score else "return", "below" if is_floor else "above"
    return f"no {other(is_excepted)}episode can {verb} {side} {bound:,.12g}"


def percent(confidence: float) -> str:
    """With as many digits as tell it from certainty."""
    return f"{100 - float(f'{100 * (1 - confidence):.3g}'):.12g}%"


def _stray(value: float, bounds: Range | None, source: str) -> str:
    return (
        f"An episode returned {value:.6g}, outside the range {bounds} that {_SOURCES[source]}, so "
        f"no bound holds. Give a wider {option('return_range')}."
    )


def _still_needed(played: int, needed: float) -> str:
    return f" A verdict takes at least {needed:,.0f} episodes." if played < needed < 1e9 else ""


def _to_decide(played: int, needed: float, source: str) -> str:
    more = f"at least {needed:,.0f} episodes" if played < needed < 1e9 else "more episodes"
    or_range = f", or state {option('return_range')}" * (not source)
    return (
        f"A verdict would take {more}: raise {option('max_episodes')} and "
        f"{option('max_steps')}{or_range}, or ease the bar."
    )


def out_of_reach(number: float, possible: Range, *, by_score: bool) -> list[str]:
    if number in possible:
        return []
    who = "No agent can reach" if number > possible.high else "Every agent reaches"
    hint = f" They are discounted; if it is a score, give {option('gamma', 1)}." * (not by_score)
    return [f"{who} the reference, {number:.4g}: returns lie in {possible}.{hint}"]


def figures(contest: Contest, found: Evidence) -> dict[str, float]:
    own, others = float(found.own.returns.mean()) + found.shift, float(found.others.returns.mean())
    return {
        "episodes": len(found.own),
        "mean return": own + contest.runner.offset,
        "reference return": others + contest.runner.offset,
        "gap": others - own,
        "gap, at least": found.gap.low,
        "gap, at most": found.gap.high,
    } | (
        {"weighed episodes": len(contest.player.weighed.episodes)}
        if contest.player and found.tail
        else {}
    )


def feature_gaps(world: World, contest: Contest, found: Evidence) -> dict[str, float]:
    reference = contest.reference
    if (
        len(world.weights) == 1
        or not reference
        or (reference.features is None and not reference.runner)
    ):
        return {}
    gaps = world.weights * (found.others.features - found.own.features).mean(axis=0)
    return world.by_feature(gaps)


def exhibits(world: World, contest: Contest) -> tuple[Trajectory, ...]:
    if contest.reference is None or contest.reference.planned is None or world.env is None:
        return ()
    planner, best = contest.reference.planned
    if (own := planner.last_episode(world.env.unwrapped)) is None:
        return ()
    return planner.sides(own + best, (f"the agent's {planner.noun}", f"best {planner.noun}"))


def player_warnings(player: Player) -> tuple[str, ...]:
    world, notes = player.world, []
    payment = world.reading.payment
    # A wrapper's bonus for reaching a goal may be met by the agent, and never by random steps.
    if payment.source in ("reward", "parts") and player.noticed.altered:
        notes += reward_warnings(world, replace(payment, altered=True))
    if world.model is None and (cut := {each.length for each in player.episodes if each.cut}):
        steps = " or ".join(f"{length:,}" for length in sorted(cut))
        notes.append(f"The env has no time limit, so episodes were ended after {steps} steps.")
    return (*notes, *_one_process(player))


def _one_process(player: Player) -> list[str]:
    jobs = option("jobs", player.interview.settings.jobs)
    note = f"Episodes ran in one process despite {jobs}, since {player.engine.not_spread}."
    return [note] if player.engine.not_spread else []


def warnings(world: World, contest: Contest, found: Evidence) -> tuple[str, ...]:
    reference = contest.reference
    assert reference is not None
    notes = [*reference.warnings]
    notes += [f"About the reference: {n}" for p in contest.players[1:] for n in _one_process(p)]
    if not (reference.runner or reference.is_best) and contest.range:
        notes += out_of_reach(reference.value, contest.range, by_score=contest.by_score)
    if reference.planned:
        if (gamma := reference.planned[0].gamma) != world.gamma and found.verdict == "pass":
            notes.append(
                f"The planner plans for γ = {gamma:g}, so at γ = {world.gamma:g} the true optimum "
                "may be higher than the reference."
            )
        lead = float(found.own.returns.mean()) - reference.value
        if lead > 1e-5 * (found.range.high - found.range.low):
            notes.append(
                f"The agent beats {reference.name} by {lead:.3g}, so the true optimum is "
                "higher than the reference."
            )
    return tuple(notes)
