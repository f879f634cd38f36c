"""``vav study``"""

import importlib
from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from vav_envs.errors import unknown
from vav_eval.cli import options
from vav_eval.cli.output import print_note, print_result, progress_bar
from vav_eval.studies import STUDIES


def command(
    name: Annotated[
        str, Argument(help=f"One of {', '.join(STUDIES)}. vav list says what each measures.")
    ],
    quick: Annotated[bool, Option("--quick", help="A small run, under a minute.")] = False,
    seed: options.Seed = 0,
    out: Annotated[
        Path | None, Option(help="A folder for this run alone. Default: vav-results/NAME.")
    ] = None,
    jobs: options.Jobs = 1,
    scheduler: options.Scheduler = None,
    as_json: options.Json = False,
    kind: Annotated[str, Option("--format", help="Of the figures: png, svg or pdf.")] = "png",
    scale: options.Scale = 1,
) -> None:
    """Run an experiment, and write its rows as CSV and its figures.

    If it is interrupted, the same command goes on from where it stopped.

    Example: vav study grid --quick --jobs 2
    """
    if name not in STUDIES:
        raise unknown("study", name, STUDIES)
    from vav_eval.studies.plots import figures_as
    from vav_eval.studies.runner import run_study

    study = importlib.import_module(f"vav_eval.studies.{name.replace('-', '.')}").STUDY
    folder = out or Path("vav-results", f"{name}-quick" if quick else name)
    with figures_as(kind, scale), progress_bar(name) as progress:
        findings = run_study(
            name,
            study,
            folder,
            quick=quick,
            seed=seed,
            jobs=jobs,
            scheduler=scheduler,
            progress=progress,
        )
    if findings.resumed:
        print_note(f"Resumed: {findings.resumed} tasks were already done.")
    files = [str(path) for path in findings.files]
    if as_json:
        tables = {
            table.title: [dict(zip(table.header, row, strict=True)) for row in table.rows]
            for table in findings.tables
        }
        print_result(
            {"study": name, "quick": quick, "seed": seed, "tables": tables, "files": files}
        )
    else:
        print_result("\n\n".join([*map(str, findings.tables), f"Wrote {', '.join(files)}"]))
