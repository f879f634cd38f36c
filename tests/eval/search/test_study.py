import math

import pytest

from tests.eval.search.roads import Road, late
from vav_envs.errors import InputError
from vav_eval.studies.search import STUDY, cases, median_first


def test_the_search_finds_far_more_crashes_than_random_episodes(tmp_path, monkeypatch):
    monkeypatch.setitem(cases.CASES, "road", cases.Case(Road, late))
    task = {"case": "road", "seed": 0, "episodes": 100, "corrections": 1}
    rows = [STUDY.run(task | {"method": each})[0] for each in ("random", "fuzzer", "search")]
    assert rows[2]["failures"] > 3 * max(rows[0]["failures"], 1)
    assert rows[2]["after"] < rows[2]["before"]
    assert [len(table.rows) for table in STUDY.summarise(rows)] == [3, 1]
    assert STUDY.draw(rows, tmp_path)[0].stat().st_size


def test_medians_and_their_intervals_are_the_textbook_ones():
    runs = [{"method": "search", "first": first} for first in (*range(1, 9), None, None)]
    assert median_first(runs) == (5.5, 2, math.inf)
    median, low, high = median_first([{"method": "random", "failures": 6, "episodes": 3000}])
    assert low < median == math.ceil(math.log(0.5) / math.log(1 - 0.002)) < high


def test_a_folder_that_is_no_run_is_refused_before_the_work(monkeypatch, tmp_path):
    monkeypatch.setenv(cases.RUNS, f"{tmp_path}=-100")
    with pytest.raises(InputError, match="no RL Zoo run folder"):
        STUDY.check()
