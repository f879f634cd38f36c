from types import SimpleNamespace

import numpy as np
import pytest

from vav_eval.studies import ranges
from vav_eval.studies.ranges import cues, cure, edges


@pytest.mark.parametrize("kind", edges.KINDS)
def test_the_stated_edges_are_where_the_envs_begin_to_fail(kind):
    law, luck = edges.Law.drawn(kind, 2, 0), np.linspace(0, 1, 2_001)[:-1]
    bar = 0.5 if kind == "score" else 0.9
    for value, passes in ((law.lows[1] + 0.005, True), (law.highs[1] + 0.005, False)):
        assert (law.scores((law.defaults[0], value), luck).mean() >= bar) == passes


def test_the_study_shows_that_a_chaser_fails_only_where_the_cue_misleads(monkeypatch, tmp_path):
    def predict(seen, **_):
        return np.apply_along_axis(cues.chase_yellow, -1, seen), None

    monkeypatch.setattr(cure, "_trained", lambda *_: SimpleNamespace(predict=predict))
    monkeypatch.setattr(cure, "WORLDS", 4)
    monkeypatch.setattr(cure, "FRESH", 40)
    rows = ranges.run({"part": "cure", "seed": 0, "quick": False})
    assert all(row["misleading"] < 0.2 and row["elsewhere"] > 0.8 for row in rows)
    rows += ranges.run({"part": "edges", "case": "cliff", "parameters": 1, "seed": 0})
    assert ranges.summarise(rows)[0].rows[0][:6] == ["cliff", 1, 0, 0, 2, 2]
    assert ranges.draw(rows, tmp_path)[0].stat().st_size
