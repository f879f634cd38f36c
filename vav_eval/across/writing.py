"""A survey as one self-contained page, as JSON and as CSV."""

import json
from collections.abc import Sequence
from dataclasses import asdict, replace
from typing import Any

import numpy as np

from vav_envs.drawing.charts import round_step
from vav_eval.across import box_wording, wording
from vav_eval.across.factors import varying_within
from vav_eval.across.findings import Findings
from vav_eval.across.resuming import progress_of
from vav_eval.across.verify_one import Examiner, Found, Visit
from vav_eval.codec.documents import document_text
from vav_eval.codec.rows import csv_text
from vav_eval.codec.values import to_plain
from vav_eval.codec.writing import report_json
from vav_eval.figures.figure import Table
from vav_eval.figures.policies import policy_figure

_ROWS, _BINS = 12, 12
_TRAITS, _MILDEST_BYTES = 40, 2_500_000
_VISIT_FIELDS = (
    *("name", "seed", "verdict", "regret", "score", "error", "provided", "warnings"),
    *("parameters", "looks_failing", "episodes"),
)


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
        "findings": [*wording.findings(survey), *box_wording.range_words(survey)],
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
        "vary": survey.terms.parameters,
        "ranges": [{**asdict(sweep), "parameter": sweep.parameter.name} for sweep in survey.sweeps],
        "factors": [{"name": factor.name, **asdict(factor)} for factor in survey.predictors],
        "interrupted": survey.interrupted,
        "searched": survey.searched,
        "worst_by_search": survey.worst_by_search,
    }
    plain = {name: to_plain(section) for name, section in sections.items()}
    for name, visits in (("worlds", survey.visits), ("probes", survey.probes)):
        plain[name] = [to_plain(_row(visit)) for visit in visits]
    plain["progress"] = progress_of(survey)
    return document_text("survey", {**plain, "worst": json.loads(report_json(survey.worst))})


def survey_csv(survey: Findings) -> bytes:
    """With each world's parameters, and the traits in which the worlds differ."""
    visits = (*survey.visits, *survey.probes)
    described = [visit.traits for visit in visits if visit.traits]
    moving = varying_within(described)
    names = [name for name in (described[0][0] if described else ()) if name not in moving]
    names = [n for n in names if any(rows[0].get(n) != described[0][0][n] for rows in described)]
    rows = []
    for number, visit in enumerate(visits):
        row = {k: v for k, v in _row(visit).items() if k not in ("warnings", "parameters")}
        row |= {"drawn": number < len(survey.visits)} if survey.probes else {}
        traits = {name: visit.traits[0].get(name) for name in names[:_TRAITS] if visit.traits}
        own = {**visit.parameters, **traits, **visit.parameters}
        rows.append(
            row | {f"{name} (the world's)" if name in row else name: own[name] for name in own}
        )
    return csv_text(rows).encode(errors="backslashreplace")


def _row(visit: Visit) -> dict[str, Any]:
    return {key: getattr(visit, key) for key in _VISIT_FIELDS}


def survey_html(
    survey: Findings, examiner: Examiner, found: Sequence[Found], notebook: bool, command: str
) -> str:
    from vav_eval.across.charts import box_map, sweep_charts
    from vav_eval.across.rows import world_rows
    from vav_eval.report.html import report_page
    from vav_eval.report.pages import render_page

    shrunk, smallest, mildest = survey.shrunk, None, ""
    if shrunk and shrunk.report.audit:
        smallest = replace(
            policy_figure(shrunk.report.world, shrunk.report.audit), title="", text=""
        )
    elif shrunk and shrunk.report.world.name != survey.worst.world.name:
        mildest = report_page(shrunk.report, notebook=True, max_bytes=_MILDEST_BYTES)
    rows, charts = world_rows(survey, examiner, found, command), list(sweep_charts(survey))
    return render_page(
        "survey.html",
        survey=survey,
        notebook=notebook,
        scope=wording.scope(survey),
        bar=wording.bar(survey),
        findings=list(wording.findings(survey)),
        warnings=list(wording.warnings(survey)),
        ranges=Table(*box_wording.range_table(survey.sweeps)),
        range_words=list(box_wording.range_words(survey)),
        charts=charts,
        key=list(dict.fromkeys(entry for chart in charts for entry in chart.key)),
        map=box_map(survey),
        factors=[(factor, box_wording.condition(factor)) for factor in survey.predictors[:_ROWS]],
        goals=wording.telling_goals(survey),
        spread=_spread(survey),
        rows=rows,
        omitted=len(found) - len(rows),
        by_command=bool(command),
        smallest=smallest,
        mildest=mildest,
        smallest_words=list(wording.smallest_words(survey)),
        map_file=wording.map_file(shrunk) if shrunk and shrunk.map else "",
        worst_words=list(wording.worst_words(survey))[:1],
        worst=report_page(survey.worst, notebook=True) if survey.worst.findings else "",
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
