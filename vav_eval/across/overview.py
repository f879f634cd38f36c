"""Several agents side by side: as a table, a chart, a CSV file and a page."""

import json
import math
import re
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from vav_envs import files
from vav_envs.drawing import save_still
from vav_envs.files import write_atomically
from vav_eval.across.checkpoints import Batch, Entry
from vav_eval.across.groups import League, counts_in_group, leagues_of
from vav_eval.across.overview_chart import overview_figure
from vav_eval.codec.rows import csv_text
from vav_eval.estimates.runs import Resampled
from vav_eval.figures.figure import VERDICT_MARKS, Figure, Table, draw_figure
from vav_eval.report.rollouts import percent
from vav_eval.report.summary import rows as required_rows
from vav_eval.report.summary import terms_text
from vav_eval.results import Requirement
from vav_eval.text import amount, counted, listed, text_table, wrapped

_ASSUMES, _ADVISES = "This assumes", "For a verdict"
_ENOUGH_RUNS = 10


def overview_text(batch: Batch) -> str:
    leagues = leagues_of(batch.entries)
    tables = [_table(batch.entries), *_group_tables(leagues)]
    notes = "\n".join([*_group_notes(batch.entries, leagues), *_notes(batch)])
    title = "\n".join([_headline(batch), *map(wrapped, _bars(batch.entries))])
    blocks = [title, *(text_table(*table) for table in tables), notes]
    return "\n\n".join(filter(None, blocks))


def folder_for(path: Path) -> Path:
    """Where the agents' own reports go, beside their overview."""
    return path.with_suffix("")


def save_overview(batch: Batch, path: Path) -> None:
    from vav_eval.report.html import opening, report_page
    from vav_eval.report.pages import render_page

    entries, links = batch.entries, list[str | None]()
    leagues, is_json = leagues_of(entries), path.suffix.lower() == ".json"
    for number, entry in enumerate(entries, 1):
        stem = re.sub(r"[^\w.-]+", "_", re.sub(r"\.(zip|npy|onnx|pth?|pt2|pkl)$", "", entry.label))[
            -80:
        ]
        own = folder_for(path) / f"{number}-{stem}{path.suffix}"
        links.append(f"{own.parent.name}/{own.name}" if entry.report else None)
        if entry.report and is_json:
            entry.report.save(own)
        elif entry.report:
            write_atomically(own, report_page(entry.report, overview=f"../{path.name}"))
    if is_json:
        agents = [{**_finite(e.row), "report": to} for e, to in zip(entries, links, strict=True)]
        content = {**files.header("overview"), "agents": agents, "untried": batch.untried}
        write_atomically(path, json.dumps(content | _group_fields(leagues), indent=2) + "\n")
        return
    marks = [VERDICT_MARKS.get(entry.verdict) for entry in entries]
    anchors = [link and f"agent-{number}" for number, link in enumerate(links, 1)]
    page = render_page(
        "overview.html",
        headline=_headline(batch),
        table=Table(*_table(entries), marks, links=anchors),
        bars=_bars(entries),
        agents=[
            (anchor, opening(entry.report, is_alone=True), link)
            for anchor, entry, link in zip(anchors, entries, links, strict=True)
            if entry.report
        ],
        groups=[Table(*table) for table in _group_tables(leagues)],
        group_notes=_group_notes(entries, leagues),
        charts=[Figure("", panels=[panel]) for panel in overview_figure(entries).panels],
        notes=_notes(batch),
    )
    write_atomically(path, page)


def save_plot(entries: Sequence[Entry], path: Path, scale: float = 1) -> None:
    save_still(draw_figure(overview_figure(entries), per_row=1), path, scale)


def save_csv(entries: Sequence[Entry], path: Path) -> None:
    text = csv_text([entry.row for entry in entries])
    write_atomically(path, text.encode(errors="backslashreplace"))


def _finite(row: dict[str, Any]) -> dict[str, Any]:
    """JSON has no NaN and no infinity."""
    return {k: None if isinstance(v, float) and not math.isfinite(v) else v for k, v in row.items()}


def _headline(batch: Batch) -> str:
    entries = batch.entries
    passed, envs = sum(entry.verdict == "pass" for entry in entries), {e.env for e in entries}
    where = f"on {min(envs)}" if len(envs) == 1 else f"in {len(envs)} envs"
    agents = counted(len(entries) + len(batch.untried), "agent")
    text = f"{passed} of {agents} {'passes' if passed == 1 else 'pass'} {where}"
    return text + f", with {len(batch.untried):,} not tried after Ctrl-C" * bool(batch.untried)


def _bars(entries: Sequence[Entry]) -> list[str]:
    """What was required, once for each env."""
    by_env: dict[str, dict[str, None]] = {}
    for entry in entries:
        for row in required_rows(entry.report) if entry.report else ():
            by_env.setdefault(entry.env, {})[row.text] = None
    return [
        f"Required{f' in {env}' * (len(by_env) > 1)}: {'; '.join(texts)}."
        for env, texts in by_env.items()
    ]


def _table(entries: Sequence[Entry]) -> tuple[tuple[str, ...], list[list[Any]]]:
    """Only the columns that hold anything."""
    several_envs = len({entry.env for entry in entries}) > 1
    groups = {entry.group for entry in entries}
    shows_groups = len(groups) > 1 and any(each.group not in each.label for each in entries)
    level = next((percent(entry.report.confidence) for entry in entries if entry.report), "")
    rows, measured = [], dict.fromkeys(label for entry in entries for label in entry.rules)
    for entry in entries:
        row, report = entry.row, entry.report
        results, required = (report.results, report.requirements) if report else ({}, ())
        marks = [mark for mark in ("self-reported", "interrupted") if row[mark]]
        marks += ["with a proviso"] * bool(report and report.provided)
        ends = [amount(row[k]) for k in ("score low", "score high") if row[k] is not None]
        unmet = [
            each.text + " (undecided)" * (each.verdict != entry.verdict)
            for each in required
            if each.verdict != "pass"
        ]
        rows.append(
            {
                "agent": entry.label,
                "group": entry.group if shows_groups else None,
                "env": entry.env if several_envs else None,
                "verdict": entry.verdict + "".join(f" ({mark})" for mark in marks),
                "score": row["score"],
                f"{level} interval": ends and (" to ".join(ends) if row["episodes"] else "exact"),
                "episodes": row["episodes"] or None,
                **{key: row.get(f"episodes {key}") for key in ("alike", "worse", "better")},
                **{label: _rule_cell(entry.rules.get(label)) for label in measured},
                "regret": row["regret"],
                "wrong states": row["wrong states"],
                "unmet": "; ".join(unmet),
                "fails": ", ".join(name for name, r in results.items() if r.verdict == "fail"),
            }
        )
    cells = [{key: "" if x in (None, []) else x for key, x in row.items()} for row in rows]
    header = tuple(key for key in rows[0] if any(row[key] != "" for row in cells))
    return header, [[row[key] for key in header] for row in cells]


def _rule_cell(found: Requirement | None) -> float | str | None:
    if found is None or found.value is None or found.reference is None:
        return found.value if found else None
    return f"{amount(found.value)} (reference {amount(found.reference)})"


def _group_tables(leagues: Sequence[League]) -> list[tuple[tuple[str, ...], list[list[Any]]]]:
    def cells(found: Resampled) -> list[Any]:
        ends = [amount(end) for end in found[1:] if end is not None]
        return [found.value, " to ".join(ends) or "none from one run"]

    tables: list[tuple[tuple[str, ...], list[list[Any]]]] = []
    for league in leagues:
        interval = f"{percent(league.confidence)} interval"
        where = f" on {listed(league.envs)}" * (len(leagues) > 1)
        mean = "interquartile mean" + ", scaled" * (len(league.envs) > 1)
        rows = [[g.name, g.size, *cells(g.iqm)] for g in league.groups]
        tables.append(((f"group{where}", "runs", mean, interval), rows))
        if rows := [[*pair, *cells(found)] for pair, found in league.chances.items()]:
            tables.append((("a run of", "beats one of", "with chance", interval), rows))
    return tables


def _group_fields(leagues: Sequence[League]) -> dict[str, Any]:
    return {
        "groups": [
            {"group": g.name, "envs": league.envs, "runs": g.size} | g.iqm._asdict()
            for league in leagues
            for g in league.groups
        ],
        "improvements": [
            {"group": ours, "over": theirs, "envs": league.envs} | found._asdict()
            for league in leagues
            for (ours, theirs), found in league.chances.items()
        ],
    }


def _group_notes(entries: Sequence[Entry], leagues: Sequence[League]) -> list[str]:
    if not leagues:
        return []
    notes = ["A group's intervals come from drawing its runs again, and are no verdict."]
    sizes = [group.size for league in leagues for group in league.groups]
    if min(sizes) < _ENOUGH_RUNS:
        notes.append(f"With fewer than {_ENOUGH_RUNS} runs in a group they are too narrow.")
    if any(len(league.envs) > 1 for league in leagues):
        notes.append("Scaled scores go from 0 for an env's worst run to 1 for its best.")
    if missing := [e.label for e in entries if e.group and not counts_in_group(e)]:
        notes.append(f"They leave out {listed(missing)}, for want of a finite score.")
    return [" ".join(notes)]


def _notes(batch: Batch) -> list[str]:
    """Errors, warnings and what passes assume, each said once for all the agents it concerns."""
    entries = batch.entries
    concerned: dict[tuple[str, str], list[str]] = {}
    for entry in entries:
        notes = [("Error", entry.error)] if entry.error else []
        if report := entry.report:
            assumed = report.findings if report.verdict == "pass" else ()
            notes += [
                ("The pass assumes", line.removeprefix(_ASSUMES).removeprefix(":").strip())
                for line in assumed
                if line.startswith(_ASSUMES)
            ]
            notes += [("Provided that", report.provided + ".")] * bool(report.provided)
            notes += [("Advice", line) for line in report.findings if line.startswith(_ADVISES)]
            notes += [("Warning", text) for text in report.warnings]
            notes.append(("", terms_text(report)))
        for note in dict.fromkeys(notes):
            concerned.setdefault(note, []).append(entry.label)
    terms = [note for note in concerned if not note[0]]
    lines = [
        f"{kind} ({'all' if len(names) == len(entries) else listed(names)}): {text}"
        for (kind, text), names in sorted(concerned.items(), key=lambda item: item[0][0])
        if kind
    ]
    lines += [
        note[1] if len(terms) == 1 else f"{listed(concerned[note])}: {note[1]}" for note in terms
    ]
    rows = [entry.row for entry in entries]
    if any("episodes alike" in row for row in rows):
        lines.append("Alike, worse and better count episodes with the reference's own seeds.")
    if any(row["episodes"] and row["score low"] is not None for row in rows):
        lines.append("An interval rests on a range of scores, which the agent's own report gives.")
    return lines + [f"The agents are {batch.pattern}"] * bool(batch.pattern)
