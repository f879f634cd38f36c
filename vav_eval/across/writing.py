"""A survey as one self-contained page, as JSON and as CSV."""

import json
from dataclasses import asdict, replace
from typing import Any

import numpy as np

from vav_envs.drawing.charts import round_step
from vav_eval.across import wording
from vav_eval.across.findings import Findings
from vav_eval.codec.documents import document_text
from vav_eval.codec.rows import csv_text
from vav_eval.codec.values import to_plain
from vav_eval.codec.writing import report_json
from vav_eval.figures.figure import VERDICT_MARKS, Table
from vav_eval.figures.policies import policy_figure

_ROWS, _BINS = 12, 12
_VISIT_FIELDS = ("name", "seed", "verdict", "regret", "score", "error", "provided", "warnings")


def survey_json(survey: Findings) -> str:
    shrunk, naming = survey.shrunk, survey.naming
    smallest = shrunk and {
        "name": shrunk.report.world.name,
        "contents": shrunk.contents,
        "minimal": shrunk.minimal,
        "map": wording.map_file(shrunk) if shrunk.map else None,
    }
    sections: dict[str, Any] = {
        "verdict": survey.verdict,
        "agent": survey.worst.agent,
        "read_as": survey.worst.read_as,
        "family": survey.terms.family,
        "required": wording.bar(survey),
        "findings": list(wording.findings(survey)),
        "warnings": [*survey.worst.cautions, *wording.warnings(survey)],
        "share": survey.terms.family and survey.terms.share,
        "confidence": survey.terms.confidence,
        "interval": survey.interval,
        "seed": survey.terms.seed,
        "tally": asdict(survey.tally),
        "diagnosis": naming.diagnosis,
        "goals": [
            {"name": fit.candidate.name, "explained": fit.explained, "chance": fit.chance}
            for fit in naming.fits
        ],
        "smallest": smallest,
        "worlds": [{key: getattr(v, key) for key in _VISIT_FIELDS} for v in survey.visits],
        "interrupted": survey.interrupted,
        "searched": survey.searched,
        "worst_by_search": survey.worst_by_search,
    }
    plain = {name: to_plain(section) for name, section in sections.items()}
    plain["worlds"] = [to_plain(row) for row in sections["worlds"]]
    return document_text("survey", {**plain, "worst": json.loads(report_json(survey.worst))})


def survey_csv(survey: Findings) -> bytes:
    rows = [{key: getattr(visit, key) for key in _VISIT_FIELDS[:-1]} for visit in survey.visits]
    return csv_text(rows).encode(errors="backslashreplace")


def survey_html(survey: Findings, *, notebook: bool = False) -> str:
    from vav_eval.report.html import report_page
    from vav_eval.report.pages import render_page

    shrunk, smallest = survey.shrunk, None
    if shrunk and shrunk.report.audit:
        smallest = replace(
            policy_figure(shrunk.report.world, shrunk.report.audit), title="", text=""
        )
    header, rows = wording.world_table(survey.visits, _ROWS)
    marks = [VERDICT_MARKS.get(str(row[1])) for row in rows]
    return render_page(
        "survey.html",
        survey=survey,
        notebook=notebook,
        scope=wording.scope(survey),
        bar=wording.bar(survey),
        findings=list(wording.findings(survey)),
        warnings=list(wording.warnings(survey)),
        goals=wording.telling_goals(survey),
        spread=_spread(survey),
        worlds=Table(header, rows, marks, len(survey.visits) - len(rows)),
        smallest=smallest,
        smallest_words=list(wording.smallest_words(shrunk)) if shrunk else [],
        map_file=wording.map_file(shrunk) if shrunk and shrunk.map else "",
        worst_words=list(wording.worst_words(survey))[:1],
        worst=report_page(survey.worst, notebook=True),
    )


def _spread(survey: Findings) -> list[tuple[float, float, int]]:
    """How many worlds have a regret between each two round numbers."""
    regrets = np.array([visit.regret for visit in survey.visits], dtype=float)
    regrets = regrets[np.isfinite(regrets)]
    if len(regrets) <= _ROWS or not regrets.any():
        return []
    step = round_step(regrets.max() / _BINS)
    edges = step * np.arange(regrets.max() // step + 2)
    counts = np.histogram(regrets, edges)[0]
    return list(zip(edges[:-1].tolist(), edges[1:].tolist(), counts.tolist(), strict=True))
