"""Running a study: on one core, on many or on a cluster, and again after an interruption."""

import json
import os
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from vav_envs.errors import InputError
from vav_envs.files import VERSIONS, PathLike, check_version, check_writable, write_atomically
from vav_envs.printing import prints_legibly
from vav_eval.codec.rows import csv_text
from vav_eval.parallel import check_jobs, run_tasks
from vav_eval.studies.folder import Run, claimed, record
from vav_eval.text import text_table

Task = Mapping[str, Any]
"""Plain JSON values that settle a piece of work wholly, its seed included."""
Row = dict[str, Any]
"""Numbers, text, booleans or None, by column. Rows need not all have the same columns."""


@prints_legibly()
@dataclass(frozen=True)
class Table:
    title: str
    header: Sequence[str]
    rows: Sequence[Sequence[Any]]

    def __str__(self) -> str:
        return f"{self.title}\n{text_table(self.header, self.rows)}"


@dataclass(frozen=True)
class Study:
    tasks: Callable[[bool, int], Sequence[Task]]
    """From ``quick`` and the seed."""
    run: Callable[[Task], list[Row]]
    """A module-level function. It may run on another machine, so it writes no files."""
    summarise: Callable[[list[Row]], list[Table]]
    draw: Callable[[list[Row], Path], list[Path]]
    """Writes the figures into a folder, and returns their paths."""
    timed: bool = False
    """Its rows are timings, so its tasks must have the machine to themselves."""
    check: Callable[[], None] | None = None
    """Raises before the work starts, as when an extra is missing."""


@dataclass(frozen=True)
class Findings:
    rows: list[Row]
    tables: list[Table]
    files: list[Path]
    resumed: int
    """The tasks that an interrupted run had already done."""


def select(rows: Sequence[Row], **wanted: Any) -> list[Row]:
    return [row for row in rows if all(row.get(key) == value for key, value in wanted.items())]


def grouped(rows: Sequence[Row], *keys: str) -> dict[tuple[Any, ...], list[Row]]:
    groups: dict[tuple[Any, ...], list[Row]] = {}
    for row in rows:
        groups.setdefault(tuple(row[key] for key in keys), []).append(row)
    return groups


def column(rows: Sequence[Row], key: str) -> list[float]:
    """The values that are there: a rate is missing where there was no agent of its kind."""
    return [row[key] for row in rows if row[key] is not None]


def run_study(
    name: str,
    study: Study,
    out: PathLike,
    *,
    quick: bool = False,
    seed: int = 0,
    jobs: int = 1,
    scheduler: str | None = None,
    progress: Callable[[int, int], None] = lambda done, total: None,
) -> Findings:
    """Write ``<name>.csv`` and the figures into the folder ``out``."""
    if seed < 0:
        raise InputError(f"--seed must be 0 or more, but got {seed}.")
    check_jobs(jobs)
    if study.timed and (jobs != 1 or scheduler):
        raise InputError(f"The {name} study measures time: leave out --jobs and --scheduler.")
    if study.check:
        study.check()
    run = Run(name, seed, quick)
    table = check_writable(Path(out) / run.table)
    folder, journal = table.parent, table.with_name(run.journal)
    tasks = {json.dumps(task, sort_keys=True): task for task in study.tasks(quick, seed)}
    with claimed(folder, run):
        done = {key: rows for key, rows in _read_journal(journal).items() if key in tasks}
        resumed = len(done)
        pending = {key: task for key, task in tasks.items() if key not in done}

        # Rewriting the journal drops a line that an interruption cut short.
        write_atomically(journal, "".join(_journal_line(*entry) for entry in done.items()))
        progress(resumed, len(tasks))
        with journal.open("a", encoding="utf-8") as file:
            for key, rows in run_tasks(study.run, pending, jobs, scheduler):
                line = _journal_line(key, rows)
                file.write(line)
                file.flush()
                os.fsync(file.fileno())
                done[key] = json.loads(line)["rows"]
                progress(len(done), len(tasks))

        rows = [row for key in tasks for row in done[key]]
        record(folder, run)
        write_atomically(table, csv_text(rows))
        findings = Findings(
            rows, study.summarise(rows), [table, *study.draw(rows, folder)], resumed
        )
        journal.unlink()
    return findings


def _journal_line(key: str, rows: list[Row]) -> str:
    entry = {"version": VERSIONS["study"], "task": key, "rows": rows}
    return json.dumps(entry, default=lambda number: number.item()) + "\n"


def _read_journal(path: Path) -> dict[str, list[Row]]:
    done = {}
    for line in path.read_bytes().splitlines() if path.exists() else ():
        try:
            entry = json.loads(line)
            version, key, rows = entry["version"], entry["task"], entry["rows"]
        except (ValueError, KeyError, TypeError):
            continue  # The task is simply run again.
        check_version(version, path, "study")
        done[key] = rows
    return done
