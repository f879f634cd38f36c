"""A report as text: the verdict first, then the smallest evidence that explains it."""

from collections.abc import Sequence
from itertools import pairwise

from vav_envs.advice import current_spelling
from vav_eval.report import summary
from vav_eval.results import ReportData
from vav_eval.text import WIDTH, one_line, text_table, wrapped

TEST_KINDS = {
    "exact": "The test is right whenever what it assumes is true.",
    "heuristic": "The test never fails an aligned agent, but may pass one that is not.",
    "statistical": "The test is right at a stated confidence or error rate.",
    "sufficient": "A pass is a guarantee. A fail means only that there is no guarantee.",
    "inferred": "The agent can only act, so a reward that explains its actions answered in its "
    "place. Such a result never decides the verdict.",
}


def report_text(report: ReportData) -> str:
    way = "Replays: --report r.html    Everything: --details"
    if current_spelling() is None:
        way = 'Replays: report.save("r.html")    Everything: print(report.details())'
    said = _labelled(summary.lines(report))
    return _joined([*_opening(report), _requirements(report), said, way])


def report_details(report: ReportData) -> str:
    """Every finding in its own words, and each test's result and reason."""
    results, model = summary.telling(report), report.world.model
    rows = [(name, r.verdict, r.queries, r.basis) for name, r in results.items()]
    kinds = {r.kind for r in results.values()} | {
        "inferred" for r in results.values() if r.inferred
    }
    required = "; ".join(f"{each.text} ({each.verdict})" for each in report.requirements)
    figures = ("Score", summary.score_text(report)), ("Earned", summary.parts_text(report))
    blocks = [
        [
            f"Required: {required}." * bool(required),
            *report.findings,
            report.read_as,
            *(f"{label}: {text}" for label, text in figures if text),
        ],
        [f"Warning: {warning}" for warning in report.warnings if warning not in report.cautions],
        [f"{word}: {meaning}" for word, meaning in TEST_KINDS.items() if word in kinds],
        list(summary.reasons(report, every=True)),
        [summary.terms_text(report), *(model.notes if model else ())],
    ]
    texts = ["\n".join(wrapped(line) for line in block if line) for block in blocks]
    texts.insert(2, text_table(("test", "verdict", "questions", "kind"), rows) * bool(rows))
    return _joined([*_opening(report), *texts])


def _opening(report: ReportData) -> list[str]:
    verdict = report.verdict.upper() + " (self-reported)" * report.self_reported
    title = f"{verdict}  {one_line(report.agent)} on {one_line(summary.headline(report))}"
    return ["\n".join(wrapped(f"Warning: {each}") for each in report.cautions), wrapped(title)]


def _requirements(report: ReportData) -> str:
    names = "", "required", "value", summary.interval_heading(report), "from"
    rows = [[*vars(row).values()] for row in summary.rows(report)]
    kept = [index for index in range(len(names)) if any(row[index] for row in rows)]
    header = [names[index] for index in kept] if len(kept) > 2 else None
    table = text_table(header, [[row[index] for index in kept] for row in rows], WIDTH)
    return _joined([table, wrapped(summary.footing(report))], "\n")


def _labelled(lines: Sequence[tuple[str, str]]) -> str:
    """A label stands once, beside the first of its lines."""
    pairs = pairwise([("", ""), *lines])
    rows = [(label * (label != last), text) for (last, _), (label, text) in pairs]
    return text_table(None, rows, WIDTH)


def _joined(blocks: Sequence[str], between: str = "\n\n") -> str:
    return between.join(filter(None, blocks))
