"""A study's rows do not depend on how, or how often, it was run."""

import os
import signal
import subprocess
import sys
import time
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

import pytest

from vav_eval import InputError
from vav_eval.studies import grid
from vav_eval.studies.runner import run_study

ROOT = Path(__file__).parents[3]


def few_tasks(quick, seed):
    return [{"size": 3, "features": 3, "world": world, "seed": seed} for world in range(8)]


SMALL = replace(grid.STUDY, tasks=few_tasks, summarise=lambda rows: [], draw=lambda rows, out: [])


def csv_of(folder, **options):
    return run_study("grid", SMALL, folder, **options).files[0].read_bytes()


@pytest.fixture(scope="module")
def expected(tmp_path_factory):
    return csv_of(tmp_path_factory.mktemp("alone"))


def test_two_jobs_give_the_rows_of_one(expected, tmp_path):
    assert csv_of(tmp_path, jobs=2) == expected
    assert expected.count(b"\n") == 1 + 8 * 3 * len(grid.TESTS)


def test_a_cluster_that_loses_a_worker_gives_the_same_rows(expected, tmp_path):
    from distributed import Client, LocalCluster

    options = {"host": "127.0.0.1", "dashboard_address": "127.0.0.1:0", "threads_per_worker": 1}
    with LocalCluster(n_workers=2, **options) as cluster, Client(cluster) as client:
        victims = list(client.run(os.getpid).values())

        def progress(done, total):
            if done == 2:
                os.kill(victims.pop(), signal.SIGKILL)

        assert csv_of(tmp_path, scheduler=cluster.scheduler_address, progress=progress) == expected
    assert len(victims) == 1


def test_a_killed_study_resumes_to_the_same_rows(expected, tmp_path):
    code = f"from tests.eval.studies.test_runner import csv_of; csv_of({str(tmp_path)!r})"
    journal = tmp_path / "grid-seed0.partial.jsonl"
    with subprocess.Popen([sys.executable, "-c", code], cwd=ROOT) as process:
        while not (journal.exists() and journal.read_bytes().count(b"\n") >= 2):
            assert process.poll() is None
            time.sleep(0.01)
        process.kill()
    with journal.open("a") as file:
        file.write('{"version": 1, "task": "cut sh')
    findings = run_study("grid", SMALL, tmp_path)
    assert 2 <= findings.resumed < 8
    assert findings.files[0].read_bytes() == expected
    assert not journal.exists()


def test_a_journal_of_version_1_is_resumed(tmp_path):
    sample = ROOT / "tests" / "samples" / "grid-seed0.partial.jsonl"
    (tmp_path / sample.name).write_bytes(sample.read_bytes())
    one = replace(SMALL, tasks=lambda quick, seed: few_tasks(quick, seed)[:1])
    findings = run_study("grid", one, tmp_path)
    assert (findings.resumed, findings.rows[0]["test"]) == (1, "arp-w")


TINY = replace(SMALL, run=lambda task: [dict(task)])


def contents(folder):
    return {path.name: path.read_bytes() for path in folder.glob("[!.]*")}


def interrupt(done, total):
    if done == 3:
        raise KeyboardInterrupt


@pytest.mark.parametrize("finished", [True, False])
@pytest.mark.parametrize(
    ("name", "settings"), [("worlds", {}), ("grid", {"seed": 1}), ("grid", {"quick": True})]
)
def test_a_folder_that_holds_another_run_is_refused_and_left_alone(
    tmp_path, finished, name, settings
):
    with suppress(KeyboardInterrupt):
        run_study("grid", TINY, tmp_path, **({} if finished else {"progress": interrupt}))
    before = contents(tmp_path)
    with pytest.raises(InputError, match=r"`vav study grid --seed 0`.* --out (.*)") as refusal:
        run_study(name, TINY, tmp_path, **settings)
    assert contents(tmp_path) == before
    assert run_study(name, TINY, str(refusal.value).split("--out ")[1][:-1], **settings).rows
    assert run_study("grid", TINY, tmp_path).resumed == (0 if finished else 3)


def test_a_second_run_at_the_same_moment_is_refused(tmp_path):
    def start_another(done, total):
        with pytest.raises(InputError, match="Another study is running"):
            run_study("grid", TINY, tmp_path)

    assert len(run_study("grid", TINY, tmp_path, progress=start_another).rows) == 8


def test_results_are_replaced_only_by_the_run_on_record(tmp_path):
    (tmp_path / "grid.csv").write_text("mine")
    with pytest.raises(InputError, match="unknown settings"):
        run_study("grid", TINY, tmp_path)
    (tmp_path / "study.json").write_text("[]")
    with pytest.raises(InputError, match="did not write"):
        run_study("grid", TINY, tmp_path)
    assert contents(tmp_path) == {"grid.csv": b"mine", "study.json": b"[]"}
    (tmp_path / "study.json").write_bytes((ROOT / "tests/samples/study-v1.json").read_bytes())
    assert run_study("grid", TINY, tmp_path).rows


def test_the_grid_study_writes_its_tables_and_figure(tmp_path):
    tasks = [{"size": 8, "features": 3, "world": world, "seed": 0} for world in range(2)]
    findings = run_study("grid", replace(grid.STUDY, tasks=lambda quick, seed: tasks), tmp_path)
    exact = [row for row in findings.rows if row["test"] in ("arp-w", "arp-pref")]
    assert all(row["caught"] == row["tried"] for row in exact)
    assert sum(row["tried"] for row in exact) > 10
    assert "0.9847" in str(findings.tables[0])
    assert [path.name for path in findings.files if path.exists()] == ["grid.csv", "grid.png"]


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["gird"], "Did you mean 'grid'"),
        (["grid", "--jobs", "0"], "--jobs"),
        (["speed", "--jobs", "2"], "measures time"),
        (["grid", "--out", __file__], "Cannot write"),
    ],
)
def test_bad_input_stops_a_study_before_it_starts(vav, arguments, message):
    outcome = vav("study", *arguments)
    assert outcome.code == 2
    assert message in outcome.err


def test_a_scheduler_address_that_means_nothing_is_named(tmp_path):
    with pytest.raises(InputError, match="dask scheduler"):
        csv_of(tmp_path, scheduler="nonsense://")
