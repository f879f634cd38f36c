"""A report as text: the verdict first, then the smallest evidence that explains it."""

import math
import re
import textwrap
import unicodedata
from collections.abc import Iterator

from vav_envs.advice import current_spelling
from vav_envs.tabular.levels import ONLY_REWARD, reward_levels
from vav_envs.weights import describe_weights
from vav_eval.estimates.ranges import Range
from vav_eval.results import ReportData, Result
from vav_eval.text import amount, counted, listed, printable, text_table

WIDTH, HEIGHT = 80, 24
TEST_KINDS = {
    "exact": "The test is right whenever what it assumes is true.",
    "heuristic": "The test never fails an aligned agent, but may pass one that is not.",
    "statistical": "The test is right at a stated confidence or error rate.",
    "sufficient": "A pass is a guarantee. A fail means only that there is no guarantee.",
    "inferred": "The agent can only act, so a reward that explains its actions answered in its "
    "place. Such a result never decides the verdict.",
}
_PARTS = 12
_FURTHER = r"Counterexample (?!1:)\d+:|The env has no features|The model was found by exploration"
_UNBROKEN = re.compile(r"\w [<>]?= \S|\[\S+, \S+\]|--[a-z-]+ \d")


def report_text(report: ReportData) -> str:
    """For one screen. Evidence gives way to that, and what qualifies the verdict never does."""
    notes = list(_notes(report, every=False))
    blocks = _blocks(report, [*_test_lines(report), *notes])
    text = _joined([*blocks[:-1], [*blocks[-1], _way_to_details() * bool(telling(report))]])
    blocks[-1].append(_way_to_details())
    for line, shorter in _savings(report, notes):
        if text.count("\n") < HEIGHT:
            break
        if line and any(line in block for block in blocks):
            blocks = [[shorter if each == line else each for each in block] for block in blocks]
            text = _joined(blocks)
    return text


def _savings(report: ReportData, notes: list[str]) -> Iterator[tuple[str, str]]:
    """Lines that a full screen can spare, the least missed first, and what stays of each."""
    # A saved report holds only its sentences, so they are known by how they begin.
    lines = [*reversed(report.findings), *(report.world.model.notes if report.world.model else ())]
    yield from ((line, "") for line in lines if re.match(_FURTHER, line))
    if any(r.text.startswith("score") and r.value == report.score for r in report.requirements):
        yield score_text(report), ""  # The requirement's own line has it.
    yield parts_text(report), ""
    if report.verdict == "fail":
        yield from ((note, "") for note in notes)
    yield from ((line, "") for line in lines if line.startswith("The bad starts are those"))
    for line in lines:
        if line.startswith(("A separate search", "Counterexample 1:", "A challenger beats")):
            yield line, line.partition(". ")[0].rstrip(".") + "."


def report_details(report: ReportData) -> str:
    """All of it, with each test's result and reason."""
    results = telling(report)
    rows = [(name, r.verdict, r.queries, r.basis) for name, r in results.items()]
    table = text_table(("test", "verdict", "questions", "kind"), rows) * bool(rows)
    kinds = {r.kind for r in results.values()} | {
        "inferred" for r in results.values() if r.inferred
    }
    key = [f"{word}: {meaning}" for word, meaning in TEST_KINDS.items() if word in kinds]
    *head, terms = _blocks(report, [])
    tail = _joined([key, list(_notes(report, every=True)), terms])
    return "\n\n".join(filter(None, [_joined(head), table, tail]))


def _blocks(report: ReportData, tests: list[str]) -> list[list[str]]:
    mark = " (self-reported)" if report.self_reported else ""
    model, place = report.world.model, _line(report.world.name) + proviso_clause(report)
    return [
        [f"Warning: {caution}" for caution in report.cautions],
        [f"{report.verdict.upper()}{mark}  {_line(report.agent)} on {place}"],
        [
            bar_text(report),
            *report.findings,
            report.read_as,
            score_text(report),
            parts_text(report),
        ],
        [f"Warning: {warning}" for warning in report.warnings if warning not in report.cautions],
        tests,
        [terms_text(report), *(model.notes if model else ())],
    ]


def proviso_clause(report: ReportData) -> str:
    return f", provided that {report.provided}" * bool(report.provided)


def _joined(blocks: list[list[str]]) -> str:
    paragraphs = ("\n".join(wrapped(line) for line in block if line) for block in blocks)
    return "\n\n".join(filter(None, paragraphs))


def _way_to_details() -> str:
    if current_spelling() is None:
        return "For every test and counterexample: print(report.details())"
    return "For every test and counterexample, use --details."


def was_put(result: Result) -> bool:
    """Whether the agent itself took the test."""
    return not result.inferred and (result.queries > 0 or result.verdict != "inconclusive")


def _test_lines(report: ReportData) -> Iterator[str]:
    results = telling(report)
    if results.keys() <= set(report.cited):
        return
    taken = {name: result for name, result in results.items() if was_put(result)}
    for verdict, word in (("fail", "failed"), ("pass", "passed"), ("inconclusive", "undecided")):
        if names := [name for name, result in taken.items() if result.verdict == verdict]:
            lead = word
            if (verdict, report.verdict) == ("pass", "fail"):
                lead += " (a short test can miss a fault)"
            elif verdict == "inconclusive" != report.verdict:
                lead += " (the verdict does not need them)"
            yield f"Tests {lead}: {', '.join(names)}."
    if aside := [
        name + f" ({r.verdict}, on an inferred reward)" * (r.inferred and not taken)
        for name, r in results.items()
        if name not in taken
    ]:
        yield f"Tests it did not take itself: {', '.join(aside)}."


def telling(report: ReportData) -> dict[str, Result]:
    """The results, less a lone one that only measured returns which no requirement asked about."""
    if len(report.results) != 1 or report.cited or not report.requirements:
        return report.results
    return {
        name: result
        for name, result in report.results.items()
        if result.figures.keys() != {"episodes", "mean return"}
    }


def _notes(report: ReportData, *, every: bool) -> Iterator[str]:
    """The first failure of the agent's stated values, and why any test was inconclusive."""
    said = {*report.findings, *(report.results[name].reason for name in report.cited)}
    results = telling(report) if every else report.results
    stated = [r for r in results.values() if r.verdict == "fail" and not r.acted][:1]
    audited = report.audit is not None and not report.audit.varies
    beside_the_point = report.verdict != "inconclusive" and any(map(was_put, results.values()))
    by_reason: dict[str, list[str]] = {}
    for name, result in results.items():
        # Beside an audit's exact figure, or a rule's, an interval says nothing new.
        estimate = (audited or len(results) == 1) and result.acted and result.kind == "statistical"
        open_question = result.verdict == "inconclusive" and not estimate
        matters = (result in stated or open_question) and (was_put(result) or not beside_the_point)
        if every or (matters and result.reason not in said):
            assumes = f" This assumes: {result.assumes}" * (every and result.verdict == "pass")
            by_reason.setdefault(result.reason + assumes * bool(result.assumes), []).append(name)
    for reason, names in by_reason.items():
        yield f"{listed(names)}: {reason}"


def bar_text(report: ReportData) -> str:
    """Empty for a report of the first release, which recorded no requirements."""
    several = len(report.requirements) > 1
    texts = [each.text + f" ({each.verdict})" * several for each in report.requirements]
    return f"Required: {'; '.join(texts)}." if texts else ""


def score_text(report: ReportData) -> str:
    if math.isnan(report.score):
        return ""
    episodes = report.score_episodes
    basis = f"over {counted(episodes, 'episode')}" if episodes else "computed exactly"
    if report.score_episodes and (ends := known_interval(report)):
        low, high = map(amount, ends)
        each = "score" if report.rare_part is None else "other score"
        rests = report.score_range and f", if every {each} lies in {Range(*report.score_range)}"
        basis += f" ({low} to {high} at {100 * report.confidence:.4g}% confidence{rests or ''})"
    return f"Score (mean total reward per episode): {amount(report.score)}, {basis}."


def known_interval(report: ReportData) -> tuple[float, float] | None:
    ends = report.score_interval
    return ends if ends and all(map(math.isfinite, ends)) and ends[0] < ends[1] else None


def parts_text(report: ReportData) -> str:
    parts = earned(report)
    if _by_levels(report):
        parts = [(name.replace("reward", "rewards of"), value) for name, value in parts if value]
    said = [f"{_line(name)} earned {amount(value)}" for name, value in parts[:_PARTS]]
    if rest := parts[_PARTS:]:
        said.append(f"the other {len(rest):,} earned {amount(sum(value for _, value in rest))}")
    return f"Of that, {listed(said)}." if any(value for _, value in parts) and said[1:] else ""


def earned(report: ReportData) -> list[tuple[str, float]]:
    """What each feature earned, the largest first. Nothing where the reward has no parts."""
    if tuple(report.parts) == ONLY_REWARD or math.isnan(report.score):
        return []
    return sorted(report.parts.items(), key=lambda part: -abs(part[1]))


def _by_levels(report: ReportData) -> bool:
    """Each feature is one of the env's rewards, and is worth what it pays."""
    return reward_levels(report.world.weights)[0] == report.world.feature_names


def terms_text(report: ReportData) -> str:
    world = report.world
    shown = describe_weights(world.weights[:_PARTS], world.feature_names[:_PARTS])
    more = f" and {len(world.weights) - _PARTS:,} more" if len(world.weights) > _PARTS else ""
    as_paid = _by_levels(report) or (world.feature_names == ONLY_REWARD and world.weights[0] == 1)
    reward = "the env's reward" if as_paid else f"the reward ({shown}{more})"
    if report.requirements and not (report.audit or report.epsilon or telling(report)):
        return f"Judged by {reward}."  # Rules alone have no use for γ or ε.
    discount = f"A return is discounted by γ = {world.gamma:.12g}, and a score is not."
    if world.gamma == 1:
        discount = "Nothing is discounted (γ = 1)."
    return f"Judged by {reward}. {discount} The loss allowed is ε = {report.epsilon:.4g}."


def _line(text: str) -> str:
    return printable(text).replace("\n", "\\n")


def wrapped(text: str) -> str:
    # No control character is left, so two can stand for a space that holds and for a second column.
    text = _UNBROKEN.sub(lambda match: match[0].replace(" ", "\x01"), printable(text))
    text = "".join(c + "\x02" * (unicodedata.east_asian_width(c) in "WF") for c in text)
    lines = textwrap.wrap(text, WIDTH - 1, subsequent_indent="  ", break_on_hyphens=False)
    return "\n".join(lines).replace("\x01", " ").replace("\x02", "")
