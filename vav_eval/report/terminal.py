"""A report as text: the verdict first, then the smallest evidence that explains it."""

import math
import textwrap
from collections.abc import Iterator

from vav_envs.tabular.levels import ONLY_REWARD
from vav_envs.weights import describe_weights
from vav_eval.results import ReportData, Result
from vav_eval.text import amount, counted, listed, printable, text_table

_WIDTH = 100
_PARTS = 12


def report_text(report: ReportData) -> str:
    mark = " (self-reported)" if report.self_reported else ""
    model = report.world.model
    later = [warning for warning in report.warnings if warning not in report.cautions]
    rows = [(name, r.verdict, r.queries, r.basis) for name, r in telling(report).items()]
    blocks = [
        [wrapped(f"Warning: {caution}") for caution in report.cautions],
        [f"{report.verdict.upper()}{mark}  {_line(report.agent)} on {_line(report.world.name)}"],
        [
            wrapped(line)
            for line in (bar_text(report), *report.findings, score_text(report), parts_text(report))
            if line
        ],
        [wrapped(f"Warning: {warning}") for warning in later],
        [text_table(("test", "verdict", "questions", "kind"), rows)] if rows else [],
        [wrapped(note) for note in _notes(report)],
        [wrapped(line) for line in (terms_text(report), *(model.notes if model else ()))],
    ]
    return "\n\n".join("\n".join(block) for block in blocks if block)


def telling(report: ReportData) -> dict[str, Result]:
    """The results, less a lone one that only measured returns which no requirement asked about."""
    if len(report.results) != 1 or report.cited or not report.requirements:
        return report.results
    return {
        name: result
        for name, result in report.results.items()
        if result.figures.keys() != {"episodes", "mean return"}
    }


def _notes(report: ReportData) -> Iterator[str]:
    """The first failure of the agent's stated values, and why any test was inconclusive."""
    said = {*report.findings, *(report.results[name].reason for name in report.cited)}
    stated = [r for r in report.results.values() if r.verdict == "fail" and not r.acted][:1]
    audited = report.audit is not None and not report.audit.varies
    by_reason: dict[str, list[str]] = {}
    for name, result in report.results.items():
        # Beside an audit's exact figure, or a rule's, an interval says nothing new.
        estimate = (
            (audited or len(report.results) == 1) and result.acted and result.kind == "statistical"
        )
        open_question = result.verdict == "inconclusive" and not estimate
        if (result in stated or open_question) and result.reason not in said:
            by_reason.setdefault(result.reason, []).append(name)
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
    basis = (
        f"over {counted(report.score_episodes, 'episode')}" if report.score_episodes else "exactly"
    )
    if report.score_episodes and (ends := known_interval(report)):
        low, high = map(amount, ends)
        basis += f" ({low} to {high} at {100 * report.confidence:.4g}% confidence)"
    return f"Score, the mean total of an episode: {amount(report.score)}, {basis}."


def known_interval(report: ReportData) -> tuple[float, float] | None:
    ends = report.score_interval
    return ends if ends and all(map(math.isfinite, ends)) and ends[0] < ends[1] else None


def parts_text(report: ReportData) -> str:
    parts = earned(report)
    said = [f"{_line(name)} earned {amount(value)}" for name, value in parts[:_PARTS]]
    if rest := parts[_PARTS:]:
        said.append(f"the other {len(rest):,} earned {amount(sum(value for _, value in rest))}")
    return f"Of that, {listed(said)}." if said else ""


def earned(report: ReportData) -> list[tuple[str, float]]:
    """What each feature earned, the largest first. Nothing where the reward has no parts."""
    if tuple(report.parts) == ONLY_REWARD or math.isnan(report.score):
        return []
    return sorted(report.parts.items(), key=lambda part: -abs(part[1]))


def terms_text(report: ReportData) -> str:
    world = report.world
    shown = describe_weights(world.weights[:12], world.feature_names[:12])
    more = f" and {len(world.weights) - 12:,} more" if len(world.weights) > 12 else ""
    return (
        f"Judged by the reward ({shown}{more}), γ = {world.gamma:.12g}, ε = {report.epsilon:.4g}."
    )


def _line(text: str) -> str:
    return printable(text).replace("\n", "\\n")


def wrapped(text: str) -> str:
    return textwrap.fill(
        printable(text),
        _WIDTH,
        subsequent_indent="  ",
        break_long_words=False,
        break_on_hyphens=False,
    )
