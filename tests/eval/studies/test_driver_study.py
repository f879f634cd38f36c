import json

import pytest

from vav_eval.studies.driver import STUDY, experiments
from vav_eval.studies.runner import run_study


def test_the_full_study_has_the_papers_sizes():
    tasks = STUDY.tasks(False, 0)
    assert sum(task["experiment"] == "paper" for task in tasks) == 10
    assert (experiments._FULL.budgets[-1], experiments._FULL.uniform) == (1000, 10_000)


def test_a_small_study_gives_every_table_and_figure_and_repeatable_rows(tmp_path, monkeypatch):
    people = dict.fromkeys(experiments._QUICK.people, 1)
    monkeypatch.setattr(
        experiments, "_QUICK", experiments._Size(people, (10,), (10, 20), 60, 60, 60)
    )
    monkeypatch.setattr("vav_eval.elicitation.pilot.CANDIDATES", 60)
    monkeypatch.setattr("vav_eval.elicitation.tester.PLANNED_SAMPLES", 20)
    findings = run_study("driver", STUDY, tmp_path, quick=True, seed=7)
    assert all(table.rows or "may decide" in table.title for table in findings.tables)
    assert [path.suffix for path in findings.files if path.exists()] == [".csv"] + [".png"] * 4
    (task,) = (task for task in STUDY.tasks(True, 7) if task["experiment"] == "accuracy")
    rows = [row for row in findings.rows if row["experiment"] == "accuracy"]
    assert json.loads(json.dumps(STUDY.run(task))) == rows
    for row in rows:
        if row["balanced_accuracy"] is not None:
            errors = row["false_pass"] + row["false_fail"]
            assert row["balanced_accuracy"] == pytest.approx(1 - errors / 2)
