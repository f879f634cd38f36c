import shutil
from pathlib import Path

import numpy as np
import pytest

from vav_envs.errors import InputError
from vav_eval.elicitation import load_preferences
from vav_eval.elicitation.log import Header, Intake, Log, parse_log
from vav_eval.elicitation.preferences import Preference
from vav_eval.elicitation.session import Session
from vav_eval.world import open_world

SAMPLES = Path(__file__).parents[2] / "samples"


def session(path=None, method="information-gain", env="vav/Island-v0"):
    world = open_world(env)
    return Session(
        world, Log(Header(env=world.name, features=world.feature_names), path), method, 0
    )


def handed_out(asking, count):
    pairs = {f"q{len(asking) + number}": pair for number, pair in enumerate(asking.batch(count))}
    asking.log.add_questions(pairs)
    return list(pairs)


def hand_in(log, person, choices, time=0):
    sides = next(iter(log.contents.questions.values()))
    return log.add_answers(
        [Preference(*sides, choice, person, key, time=time) for key, choice in choices.items()]
    )


@pytest.mark.parametrize("method", ["information-gain", "medoids", "random"])
def test_no_question_is_asked_twice_even_the_other_way_round(method):
    asking = session(method=method)
    for _ in range(2):
        hand_in(asking.log, "a", dict.fromkeys(handed_out(asking, 15), 1))
    rows = asking.log.contents.preferences.differences
    assert len(np.unique(np.vstack([rows, -rows]).round(6) + 0.0, axis=0)) == 60


def test_a_person_counts_once_for_each_question_with_their_latest_answer(tmp_path):
    asking = session(tmp_path / "log.jsonl")
    with asking.log as log:
        one, two, three = handed_out(asking, 3)
        assert hand_in(log, "a", {one: 1, two: 0}) == Intake(2, 0, 0)
        assert hand_in(log, "b", {one: -1}) == Intake(1, 0, 0)
        assert asking.posterior.choices.tolist() == [1, 0, -1]
        assert hand_in(log, "a", {one: 1, two: -1, three: 1}, time=5) == Intake(1, 1, 1)
        assert hand_in(log, "a", {one: 1, two: 0}) == Intake(0, 2, 0)
        asking.undo()
        assert asking.posterior.choices.tolist() == [1, -1, -1, 1]
    read = [(a.person, a.question, a.choice) for a in load_preferences(log.path).answers]
    assert read == [("a", one, 1), ("a", two, -1), ("b", one, -1), ("a", three, 1)]


def test_a_file_of_answers_is_taken_whole_or_not_at_all(tmp_path):
    path = tmp_path / "log.jsonl"
    asking = session(path)
    with asking.log as log:
        choices = dict.fromkeys(handed_out(asking, 4), 1)
        before = path.read_bytes()
        for person, more in (("a", {"other": 1}), ("a", {min(choices): 2}), ("", {})):
            with pytest.raises(InputError, match="do not fit"):
                hand_in(log, person, choices | more)
        assert (path.read_bytes(), log.contents.answers) == (before, [])
        hand_in(log, "a", choices)
    whole = path.read_bytes()
    cuts = range(len(before), len(whole) + 1)
    assert {len(parse_log(whole[:cut], path).answers) for cut in cuts} == {0, 4}


def test_a_log_of_version_1_says_so_until_it_holds_what_version_1_cannot(tmp_path):
    path = Path(shutil.copy(SAMPLES / "preferences-v1.jsonl", tmp_path))
    old = parse_log(path.read_bytes(), path)
    with Log(Header(env=old.header.env, features=old.header.features), path) as log:
        log.add_answer(answer := old.answers[0])
        assert parse_log(path.read_bytes(), path).header.version == 1
        log.add_questions({"q": (answer.first, answer.second)})
        hand_in(log, "a", {"q": -1})
    new = parse_log(path.read_bytes(), path)
    assert (new.header.version, new.preferences.choices.tolist()) == (3, [1, -1, 0, 1, -1])


def test_the_sample_log_of_version_2_opens():
    answers = load_preferences(SAMPLES / "preferences-v2.jsonl").answers
    given = [(answer.person, answer.choice) for answer in answers]
    assert given == [("", 1), ("rater 1", 1), ("rater 1", 0), ("rater 2", -1)]
    assert answers[1].question == answers[3].question != answers[2].question
