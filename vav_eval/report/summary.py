"""What a reader sees first, in the terminal and on the page. Nothing stands in it twice."""

import math
import re
from collections.abc import Iterator
from dataclasses import dataclass

from vav_envs.tabular.levels import ONLY_REWARD, reward_levels
from vav_envs.weights import describe_weights
from vav_eval.report.rollouts import percent, scores_within
from vav_eval.results import ReportData, Requirement, Result, Topic
from vav_eval.text import amount, counted, listed

_PARTS = 12
_LABELS: dict[Topic, str] = {
    "why": "Why",
    "example": "Example",
    "episodes": "Episodes",
    "values": "Values",
    "challenger": "Challenger",
    "worst": "Worst",
    "assumption": "Assumes",
}
_SAID_BY_THE_LABEL = re.compile(r"^(Counterexample 1:|This assumes:|For example,) (.)")


@dataclass(frozen=True)
class Row:
    """A requirement. One whose figures a sentence gives has none here."""

    verdict: str
    text: str
    value: str = ""
    interval: str = ""
    basis: str = ""


def headline(report: ReportData) -> str:
    """What follows the agent's name."""
    return report.world.name + f", provided that {report.provided}" * bool(report.provided)


def rows(report: ReportData) -> list[Row]:
    return [_row(each) for each in report.requirements]


def _row(held: Requirement) -> Row:
    text = held.text + " (the env's threshold)" * held.registered
    if not held.basis or held.value is None:
        return Row(held.verdict, text)
    value = amount(held.value)
    if held.reference is not None:
        value += f" (reference {amount(held.reference)})"
    low, high = held.interval or (-math.inf, math.inf)
    interval = ""
    if low < high and math.isfinite(high - low):
        interval = f"{amount(low)} to {amount(high)}"
    elif math.isfinite(low) != math.isfinite(high):
        interval = f"at least {amount(low)}" if math.isfinite(low) else f"at most {amount(high)}"
    return Row(held.verdict, text, value, interval, held.basis)


def interval_heading(report: ReportData) -> str:
    return f"{percent(report.confidence)} interval"


def footing(report: ReportData) -> str:
    """An interval is shown only with what it rests on."""
    shown = [each for each in report.requirements if _row(each).interval]
    clauses = [*dict.fromkeys(each.rests_on for each in shown if each.rests_on)]
    lead = "The intervals hold" if len(shown) > 1 else "The interval holds"
    return f"{lead} if {listed(clauses)}." if clauses else ""


def lines(report: ReportData) -> list[tuple[str, str]]:
    """Labels, and what they say."""
    told = [(report.topics.get(each), each) for each in report.findings]
    rest = "Note" if {"why", "row"} & {*report.topics.values()} else "Why"
    found = [
        (_LABELS[topic], _unlabelled(text)) if topic else (rest, text)
        for topic, text in told
        if topic is None or topic in _LABELS
    ]
    if report.verdict == "inconclusive":
        found += [("Why", note) for note in reasons(report, every=False)]
    has_score = any(r.value == report.score for r in report.requirements if "score" in r.text)
    found += [("Score", "" if has_score else score_text(report)), ("Earned", parts_text(report))]
    found += [("Read as", report.read_as), ("Reward", terms_text(report) * _has_terms(report))]
    found += [("Warning", each) for each in report.warnings if each not in report.cautions]
    order = ["Why", "Example", "Score", "Earned", "Episodes", "Values", "Challenger", "Worst"]
    found.sort(key=lambda line: order.index(line[0]) if line[0] in order else len(order))
    return [line for line in found if line[1]]


def _unlabelled(text: str) -> str:
    """A state keeps the name that its env gave it, letter for letter."""
    return _SAID_BY_THE_LABEL.sub(lambda match: match[2].upper(), text.removeprefix("Worst: "))


def was_put(result: Result) -> bool:
    """Whether the agent itself took the test."""
    return result.was_answered and not result.inferred


def telling(report: ReportData) -> dict[str, Result]:
    """The results, less a lone one that only measured returns which no requirement asked about."""
    if len(report.results) != 1 or report.cited or not report.requirements:
        return report.results
    return {name: result for name, result in report.results.items() if not result.only_measured}


def reasons(report: ReportData, *, every: bool) -> Iterator[str]:
    """The first failure of the agent's stated values, and why any test was inconclusive."""
    said = {*report.findings, *(report.results[name].reason for name in report.cited)}
    results = telling(report) if every else report.results
    stated = [r for r in results.values() if r.verdict == "fail" and not r.acted][:1]
    audited = report.audit is not None and not report.audit.varies
    by_reason: dict[str, list[str]] = {}
    for name, result in results.items():
        # Beside an audit's exact figure, or a rule's, an interval says nothing new.
        estimate = (audited or len(results) == 1) and result.acted and result.kind == "statistical"
        open_question = result.verdict == "inconclusive" and not estimate
        matters = result in stated or open_question
        if every or (matters and result.reason not in said):
            assumes = f" This assumes: {result.assumes}" * (every and result.verdict == "pass")
            by_reason.setdefault(result.reason + assumes * bool(result.assumes), []).append(name)
    for reason, names in by_reason.items():
        yield f"{listed(names)}: {reason}"


def score_text(report: ReportData) -> str:
    if math.isnan(report.score):
        return ""
    episodes = report.score_episodes
    basis = f"over {counted(episodes, 'episode')}" if episodes else "computed exactly"
    if report.score_episodes and (ends := known_interval(report)):
        low, high = map(amount, ends)
        rests = scores_within(report.score_range, is_excepted=report.rare_part is not None)
        rests = f", if {rests}" * bool(rests)
        basis += f" ({low} to {high} at {percent(report.confidence)} confidence{rests})"
    return f"{amount(report.score)}, {basis}."


def known_interval(report: ReportData) -> tuple[float, float] | None:
    ends = report.score_interval
    return ends if ends and all(map(math.isfinite, ends)) and ends[0] < ends[1] else None


def parts_text(report: ReportData) -> str:
    parts = earned(report)
    if _by_levels(report):
        parts = [(name.replace("reward", "rewards of"), value) for name, value in parts if value]
    said = [f"{amount(value)} from {name}" for name, value in parts[:_PARTS]]
    if rest := parts[_PARTS:]:
        said.append(f"{amount(sum(value for _, value in rest))} from the other {len(rest):,}")
    return f"{listed(said)}." if any(value for _, value in parts) and said[1:] else ""


def earned(report: ReportData) -> list[tuple[str, float]]:
    """What each feature earned, the largest first. Nothing where the reward has no parts."""
    if tuple(report.parts) == ONLY_REWARD or math.isnan(report.score):
        return []
    return sorted(report.parts.items(), key=lambda part: -abs(part[1]))


def _by_levels(report: ReportData) -> bool:
    """Each feature is one of the env's rewards, and is worth what it pays."""
    return reward_levels(report.world.weights)[0] == report.world.feature_names


def _is_as_paid(report: ReportData) -> bool:
    world = report.world
    return _by_levels(report) or (world.feature_names == ONLY_REWARD and world.weights[0] == 1)


def _has_terms(report: ReportData) -> bool:
    """Whether the reward or the discount is any news."""
    judged = (each for each in report.requirements if each.value is not None and not each.basis)
    is_discounted = report.world.gamma < 1 and any(judged)
    return is_discounted or not (_by_levels(report) or (report.world.weights == 1).all())


def terms_text(report: ReportData) -> str:
    world = report.world
    shown = describe_weights(world.weights[:_PARTS], world.feature_names[:_PARTS])
    more = f" and {len(world.weights) - _PARTS:,} more" if len(world.weights) > _PARTS else ""
    reward = "the env's reward" if _is_as_paid(report) else f"the reward ({shown}{more})"
    is_by_score = world.model is None and world.objective.gamma_origin == "assumed"
    has_returns = not is_by_score and (report.audit or report.epsilon or telling(report))
    if report.requirements and not has_returns:
        return f"Judged by {reward}."  # Rules and scores have no use for γ.
    discount = f"A return is discounted by γ = {world.gamma:.12g}, and a score is not."
    if world.gamma == 1:
        discount = "Nothing is discounted (γ = 1)."
    return f"Judged by {reward}. {discount} The loss allowed is ε = {report.epsilon:.4g}."
