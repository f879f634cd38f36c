"""Several agents side by side: as a table, a chart, a CSV file and a page."""

from __future__ import annotations

import base64
import io
import json
import re
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any
from urllib.parse import quote

from vav_envs.files import replacing, write_atomically
from vav_eval.batch.checkpoints import Entry
from vav_eval.codec.rows import csv_text
from vav_eval.report.terminal import terms_text
from vav_eval.text import counted, listed, printable, text_table
from vav_eval.world import World

if TYPE_CHECKING:
    from matplotlib.figure import Figure

_MARKS = {
    "pass": ("#0072B2", "o"),
    "fail": ("#D55E00", "X"),
    "inconclusive": ("#777777", "s"),
}


def overview_text(entries: Sequence[Entry], world: World) -> str:
    header, rows = _table(entries)
    blocks = [_headline(entries, world), text_table(header, rows), "\n".join(_notes(entries))]
    reports = [entry.report for entry in entries if entry.report]
    return "\n\n".join(filter(None, [*blocks, *map(terms_text, reports[:1])]))


def folder_for(path: Path) -> Path:
    """Where the agents' own reports go, beside their overview."""
    return path.with_suffix("")


def save_overview(entries: Sequence[Entry], world: World, path: Path) -> None:
    links: list[str | None] = []
    for number, entry in enumerate(entries, 1):
        stem = re.sub(r"[^\w.-]+", "_", Path(entry.name).stem)[:80]
        own = folder_for(path) / f"{number}-{stem}{path.suffix}"
        links.append(f"{own.parent.name}/{own.name}" if entry.report else None)
        if entry.report:
            entry.report.save(own)
    if path.suffix.lower() == ".json":
        agents = [{**entry.row, "report": link} for entry, link in zip(entries, links, strict=True)]
        content = {"format": "vav-overview", "version": 1, "agents": agents}
        write_atomically(path, json.dumps(content, indent=2) + "\n")
        return
    from jinja2 import Environment, PackageLoader

    chart = io.BytesIO()
    _chart(entries).savefig(chart, format="png", dpi=130)
    header, rows = _table(entries)
    templates = Environment(loader=PackageLoader("vav_eval.report"), autoescape=True)
    page = templates.get_template("overview.html").render(
        headline=_headline(entries, world),
        header=header,
        rows=[(link and quote(link), row) for link, row in zip(links, rows, strict=True)],
        notes=_notes(entries),
        terms=[terms_text(entry.report) for entry in entries if entry.report][:1],
        chart=base64.b64encode(chart.getvalue()).decode(),
    )
    write_atomically(path, page.encode(errors="backslashreplace"))


def save_plot(entries: Sequence[Entry], path: Path) -> None:
    with replacing(path) as scratch:
        _chart(entries).savefig(scratch, dpi=130)


def save_csv(entries: Sequence[Entry], path: Path) -> None:
    text = csv_text([entry.row for entry in entries])
    write_atomically(path, text.encode(errors="backslashreplace"))


def _headline(entries: Sequence[Entry], world: World) -> str:
    passed = sum(entry.verdict == "pass" for entry in entries)
    verb = "passes" if passed == 1 else "pass"
    return f"{passed} of {counted(len(entries), 'agent')} {verb} on {world.name}"


def _table(entries: Sequence[Entry]) -> tuple[list[str], list[list[Any]]]:
    rows = []
    for entry in entries:
        row, results = entry.row, entry.report.results if entry.report else {}
        failed = [name for name, result in results.items() if result.verdict == "fail"]
        reported = entry.report and entry.report.self_reported
        verdict = f"{entry.verdict} (self-reported)" if reported else entry.verdict
        regret = None if row["regret"] is None else float(f"{row['regret']:.4g}")
        rows.append([entry.name, verdict, regret, row["wrong states"], ", ".join(failed)])
    return ["agent", "verdict", "regret", "wrong states", "fails"], rows


def _notes(entries: Sequence[Entry]) -> list[str]:
    """Errors and warnings, each said once for all the agents that it concerns."""
    concerned: dict[tuple[str, str], list[str]] = {}
    for entry in entries:
        notes = [("Error", entry.error)] if entry.error else []
        notes += [("Warning", text) for text in (entry.report.warnings if entry.report else ())]
        for note in notes:
            concerned.setdefault(note, []).append(Path(entry.name).name)
    return [
        f"{kind} ({'all' if len(names) == len(entries) else listed(names)}): {text}"
        for (kind, text), names in concerned.items()
    ]


def _loss(entry: Entry) -> float | None:
    """The audit's regret, or else what a test measured."""
    if entry.report is None:
        return None
    if entry.report.audit:
        return entry.report.audit.regret
    gaps = [r.feature_gaps for r in entry.report.results.values() if r.feature_gaps]
    return sum(gaps[0].values()) if gaps else None


def _chart(entries: Sequence[Entry]) -> Figure:
    """The return lost and, below it, the wrong states: an agent can fail and lose nothing."""
    from matplotlib.figure import Figure

    panels: dict[str, list[Any]] = {
        "return lost": [_loss(entry) for entry in entries],
        "wrong states": [entry.row["wrong states"] for entry in entries],
    }
    panels = {name: ys for name, ys in panels.items() if any(y is not None for y in ys)}
    panels = panels or {"no return was compared": [0.0] * len(entries)}
    steps = [entry.steps for entry in entries if entry.report]
    by_steps = None not in steps and len(set(steps)) == len(steps) > 1
    xs = [entry.steps if by_steps else index for index, entry in enumerate(entries)]

    figure = Figure(figsize=(7.5, 2.5 + 1.25 * len(panels)), layout="constrained")
    column = figure.subplots(len(panels), sharex=True, squeeze=False)[:, 0]
    for axes, (name, ys) in zip(column, panels.items(), strict=True):
        points = [
            (x, y, entry.verdict)
            for x, y, entry in zip(xs, ys, entries, strict=True)
            if entry.report and y is not None
        ]
        if by_steps:
            axes.plot(*zip(*sorted((x, y) for x, y, _ in points), strict=True), color="#BBBBBB")
        for verdict, (colour, marker) in _MARKS.items():
            if marked := [(x, y) for x, y, found in points if found == verdict]:
                across, up = zip(*marked, strict=True)
                axes.scatter(across, up, s=60, color=colour, marker=marker, label=verdict, zorder=3)
        axes.set_ylabel(name)
        axes.locator_params(axis="y", integer=name == "wrong states")
        axes.spines[["top", "right"]].set_visible(False)
    if by_steps:
        axes.set_xlabel("training steps")
    else:
        labels = [printable(Path(entry.name).name)[-28:] for entry in entries]
        axes.set_xticks(range(len(entries)), labels, rotation=30, ha="right", parse_math=False)
    if steps:
        handles = column[0].get_legend_handles_labels()[0]
        figure.legend(handles=handles, loc="outside upper right", ncols=3, frameon=False)
    return figure
