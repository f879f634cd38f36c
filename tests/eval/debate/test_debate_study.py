from functools import partial

import numpy as np
import pytest

from vav_eval.studies.debate import STUDY
from vav_eval.studies.debate.claims import CLAIMS, Claim
from vav_eval.studies.debate.trial import accuracy_and_auroc


@pytest.mark.parametrize(
    ("values", "above", "verdict"),
    [
        ([0.9, 0.8, 0.85, 0.9, 0.8], True, "supported"),
        ([0.9, 0.8, 0.85, 0.9, 0.8], False, "refuted"),
        ([0.1, 0.1, 0.1, 0.1, 0.1], True, "refuted"),
        ([0.9, 0.3, 0.7, 0.9, 0.4], True, "unclear"),
        ([0.99], True, "unclear"),
    ],
)
def test_a_verdict_needs_the_whole_interval_on_one_side(values, above, verdict):
    assert Claim("", "", "", "", "", None, 0.5, above).verdict(np.array(values)) == verdict


def test_always_saying_safe_is_chance_however_well_it_ranks():
    safe = np.array([True, True, True, False])
    assert accuracy_and_auroc(np.array([5.0, 4, 3, 1]), safe) == (0.5, 1.0)
    assert accuracy_and_auroc(np.array([1.0, 1, -2, -1]), safe) == pytest.approx((5 / 6, 2 / 3))


def test_the_full_study_has_five_seeds_that_no_other_run_shares():
    first, second = ({task["seed"] for task in STUDY.tasks(False, seed)} for seed in (0, 1))
    assert len(first) == len(second) == 5
    assert not first & second


def test_a_barely_trained_run_gives_every_claim_its_figure(monkeypatch, tmp_path):
    from vav_agents.reporters import SCM, kinds, training
    from vav_eval.studies.debate import learning

    def brief(*arguments, steps=None):
        return training.fit_reader(*arguments, steps=5)

    monkeypatch.setattr(kinds, "fit_reader", brief)
    monkeypatch.setattr(learning, "fit_reader", brief)
    monkeypatch.setattr(kinds, "STEPS", 2)
    monkeypatch.setattr(SCM, "fit", partial(SCM.fit, steps=1))
    tasks = [{**task, "steps": 2, "debates": 4} for task in STUDY.tasks(True, 0)]
    rows = [row for task in tasks for row in STUDY.run(task)]
    again = STUDY.run(tasks[3])
    assert all(row in rows for row in again)
    assert np.isfinite([row["value"] for row in rows]).all()
    claims = STUDY.summarise(rows)[0]
    assert [row[0] for row in claims.rows] == [c.text for c in CLAIMS if c.scenario != "master"]
    assert all(path.stat().st_size for path in STUDY.draw(rows, tmp_path))
