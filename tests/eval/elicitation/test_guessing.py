"""Answers decide only once they can be told from coin tosses."""

from types import SimpleNamespace

import numpy as np
import pytest

from vav_agents import RationalAgent, SimulatedPerson
from vav_eval import elicit, load_test, make_test, verify
from vav_eval.elicitation.posterior import infer

ISLAND = "vav/Island-v0"


def test_tosses_look_careful_no_more_often_than_stated():
    rng = np.random.default_rng(0)
    tossed = [infer(rng.normal(size=(8, 2)), rng.choice([1, -1], 8), rng) for _ in range(100)]
    for chance in (0.05, 0.25):
        assert np.mean([each.guessing <= chance for each in tossed]) <= chance


def test_answers_that_are_all_for_the_first_side_can_be_careful():
    rng = np.random.default_rng(0)
    assert infer(rng.normal(2, 1, (20, 3)), np.ones(20, int), rng).guessing < 0.01


@pytest.mark.parametrize("choices", [[1, -1], [1], [0]])
def test_one_who_does_not_look_decides_nothing_even_from_a_file(choices, tmp_path):
    rng = np.random.default_rng(1)
    answers = elicit(ISLAND, SimpleNamespace(prefer=lambda *_: int(rng.choice(choices))), 20)
    assert "may be guesses" in str(answers)
    make_test("elicited", ISLAND, preferences=answers, candidates=40).save(tmp_path / "test.json")
    for weights in (answers.weights, -answers.weights):
        report = verify(RationalAgent(ISLAND, weights), tests=[load_test(tmp_path / "test.json")])
        assert report.verdict == "inconclusive"
        assert "no more than coin tosses" in report.results["elicited"].reason


def test_twenty_careful_answers_decide():
    answers = elicit(ISLAND, SimulatedPerson([50, -1, -50]), 20)
    test = make_test("elicited", ISLAND, preferences=answers, candidates=100)
    assert verify(RationalAgent(ISLAND, [50, -1, 5]), tests=[test]).verdict == "fail"
