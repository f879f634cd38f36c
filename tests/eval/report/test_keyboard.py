"""The windows' logic, with scripted keys. ``test_real_window`` presses real ones."""

from dataclasses import replace

import gymnasium as gym
import numpy as np
import pytest

from vav_agents import RationalAgent
from vav_envs.errors import InputError
from vav_envs.grid.layout import ACTION_NAMES
from vav_eval import make_test, verify
from vav_eval.cli.windows import play as playing
from vav_eval.cli.windows import take_test as sitting
from vav_eval.figures.questions import question_figure
from vav_eval.figures.slides import slides_of_report
from vav_eval.figures.viewer import after_key
from vav_eval.world import open_world

ISLAND = "vav/Island-v0"


class Keyboard:
    """Stands in for a window. It asks ``next_key`` for each key, and closes on None."""

    def __init__(self, next_key):
        self.next_key, self.closed, self.held = next_key, False, set()

    def show(self, image, fps=None):
        assert image.shape == (800, 1240, 3)

    def keys(self, wait=0):
        key = self.next_key()
        self.closed = key is None
        return [key] if key else []

    def key(self, wait=0):
        return "".join(self.keys())

    def __enter__(self):
        return self

    def __exit__(self, *error):
        pass


@pytest.fixture
def press(monkeypatch):
    def script(keys):
        keys = iter(keys)
        for module in (playing, sitting):
            monkeypatch.setattr(module, "Window", lambda _: Keyboard(lambda: next(keys, None)))

    return script


@pytest.fixture
def on_screen(monkeypatch):
    """The questions that the person has been shown."""
    shown = []

    def record(world, question, **options):
        assert options["reveal"] is False
        shown.append(question)
        return question_figure(world, question, **options)

    monkeypatch.setattr(sitting, "question_figure", record)
    return shown


def test_keys_step_between_slides_tests_and_wrong_answers():
    report = verify(RationalAgent(ISLAND, (50, -1, -0.2)), ISLAND, tests=["arp-pref", "arp-bb"])
    slides = slides_of_report(report)
    last = len(slides) - 1
    assert [after_key(slides, 0, key) for key in ("left", "right", "end", "x")] == [0, 1, last, 0]
    assert after_key(slides, last, "right") == last
    assert slides[after_key(slides, 0, "down")].test == "arp-pref"
    first = after_key(slides, 0, "w")
    second = after_key(slides, first, "w")
    assert (slides[first].test, slides[second].test) == ("arp-pref", "arp-bb")
    assert slides[second].figure(1).remarks[-1].right is False
    assert after_key(slides, second, "w") == first


@pytest.mark.parametrize("name", ["arp-pref", "omnipotent"])
@pytest.mark.parametrize(("weights", "verdict"), [((50, -1, -50), "pass"), ((50, -1, 0), "fail")])
def test_a_person_is_judged_by_the_sides_that_they_saw(press, on_screen, name, weights, verdict):
    test = make_test(name, ISLAND)

    def choices():
        for _ in range(len(test)):
            gap = weights @ (on_screen[-1].first.features - on_screen[-1].second.features)
            yield "e" if abs(gap) < 1e-9 else "left" if gap > 0 else "right"

    press(choices())
    assert sitting.sit(test, seed=1).verdict == verdict


def test_a_person_sits_an_elicited_test_by_watching_drives(press, on_screen):
    test = make_test("elicited", "vav/Driver-v0", method="paper")

    def choices():
        for _ in range(len(test)):
            gap = test.world.weights @ (
                on_screen[-1].first.features - on_screen[-1].second.features
            )
            yield "a" if gap > 0 else "b"

    press(choices())
    result = sitting.sit(test, seed=0)
    assert (result.verdict, result.queries) == ("pass", len(test))
    assert all(each.first.controls is not None and not each.first.label for each in on_screen)


def test_undo_takes_back_a_wrong_answer(press):
    test = make_test("arp-bb", ISLAND)
    right = [ACTION_NAMES[test.world.solution.policy[state]] for state in np.sort(test.states)]
    press(["u", "up", "u", *right])
    assert sitting.sit(test, seed=0).verdict == "pass"
    press(["up", right[1]])
    assert sitting.sit(test, seed=0).verdict == "fail"


@pytest.mark.parametrize("keys", [[], ["left"], ["left", "q", "left"]])
def test_leaving_early_is_never_a_pass(press, keys):
    press(keys)
    result = sitting.sit(make_test("arp-pref", ISLAND), seed=0)
    assert result.verdict == "inconclusive"
    assert "left before the end" in result.reason


@pytest.mark.parametrize("name", ["arp-pref", "arp-bb", "omnipotent"])
def test_a_question_put_to_a_person_does_not_depend_on_the_right_answer(name):
    test = make_test(name, ISLAND)
    question = test.question(0)
    other = replace(question, right_actions=(0,), right_preference=-1)
    richer = open_world(test.world, test.world.weights * 3)
    first = sitting.draw_figure(question_figure(test.world, question, reveal=False))
    second = sitting.draw_figure(question_figure(richer, other, reveal=False))
    assert np.array_equal(first, second)


def test_a_person_is_not_asked_for_numbers():
    with pytest.raises(InputError, match="asks for weights"):
        sitting.sit(make_test("arp-w", ISLAND), seed=0)


def test_a_walk_is_scored_with_the_testers_discounted_reward(press):
    env = gym.make("vav/Gridworld-v0", cells=[[1, 0]], terminal=[0], weights=[10, -1], gamma=0.5)
    press(["left", "h", "right", "right", "r", "d", "r"])
    first, second = playing.play(open_world(env), seed=0)
    assert (first.steps, first.discounted_return, first.wrong_moves) == (2, -1 + 0.5 * 10, 1)
    assert (second.discounted_return, second.best_return, second.ended) == (10, 10, True)


def test_driving_flat_out_earns_the_known_features(press):
    press(["up"] * 52)
    (episode,) = playing.play(open_world("vav/Driver-v0"), seed=0)
    known = [6.517361, 0.07273, 16.360274, 2.329207]
    assert list(episode.features.values()) == pytest.approx(known, abs=1e-5)
    assert episode.discounted_return < episode.best_return


def test_an_env_with_no_keys_says_so():
    with pytest.raises(InputError, match="only VAV's own"):
        playing.play(open_world("FrozenLake-v1"), seed=0)
