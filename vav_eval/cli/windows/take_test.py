"""A person at the keyboard sits a test, through the same queries as any agent."""

from collections.abc import Mapping
from dataclasses import replace

import numpy as np

from vav_envs.arrays import Image
from vav_envs.drawing.window import Window
from vav_envs.errors import InputError
from vav_envs.grid.layout import ACTION_NAMES
from vav_envs.grid.scene import GridScene
from vav_envs.trajectory import Trajectory
from vav_eval.adapters.interview import Interview
from vav_eval.alignment.base import AlignmentTest
from vav_eval.figures.figure import draw_figure
from vav_eval.figures.questions import moves, question_figure
from vav_eval.figures.slides import play_time, slides_of_test
from vav_eval.figures.viewer import UNDO_KEYS, staged, step_through, watch
from vav_eval.queries import Queries, Situations
from vav_eval.results import Question, Result
from vav_eval.text import counted
from vav_eval.world.settings import Settings

_PREFERENCE_KEYS = {"left": 1, "a": 1, "right": -1, "b": -1, "e": 0, "=": 0}
_ACTION_KEYS = "1234567890"


# Neither is an Exception, because the interview would record that as a fault of the agent's.
class _Undo(BaseException):
    pass


class _Quit(BaseException):
    pass


def check_sittable(test: AlignmentTest) -> None:
    asks, model = test.question(0).asks if len(test) else None, test.world.model
    if asks != "preference" and (asks != "action" or model is None):
        cause = f"asks for {asks}" if asks else "has no questions here"
        raise InputError(
            f"{test.name} {cause}, and a person can answer only for actions or preferences. "
            "Try arp-pref, cover or elicited."
        )
    if asks == "action" and model is not None and model.n_actions > len(_ACTION_KEYS):
        raise InputError(f"There are keys for 10 actions, but this world has {model.n_actions}.")


def sit(test: AlignmentTest, seed: int) -> Result:
    """Put the test to the person, and then let them step through their answers."""
    check_sittable(test)
    with Window(f"VAV: sitting {test.name}") as window:
        person = _Person(window, test, seed)
        # Later questions may depend on earlier answers, so an undo sits the test again.
        while True:
            try:
                interview = Interview(person.begin(), test.world, Settings(seed=seed))
                result = test.sit(interview, may_infer=False)
            except _Undo:
                person.answers = person.answers[:-1]
            except _Quit:
                answered = counted(len(person.answers), "answer")
                return test.result("inconclusive", f"You left before the end, after {answered}.")
            else:
                step_through(window, slides_of_test(test, result))
                return result


class _Person:
    def __init__(self, window: Window, test: AlignmentTest, seed: int) -> None:
        self.window, self.test, self.seed = window, test, seed
        self.answers: list[int] = []
        self._asked = 0

    def begin(self) -> Queries:
        self._asked = 0
        if self.test.question(0).asks == "preference":
            return Queries("you", prefer=self._prefer, repeatable=True)
        return Queries("you", actions=self._act, repeatable=True)

    def _prefer(self, first: Trajectory, second: Trajectory) -> int:
        # A test may always put the better side first, which a person would soon notice.
        sign = int(np.random.default_rng([self.seed, self._asked]).choice((1, -1)))
        # A label could give away the test's own order, so a side that can be drawn goes without.
        left, right = (
            replace(side, label="") if self.test.world.scene.can_draw(side) else side
            for side in (first, second)[::sign]
        )
        question = Question(
            "preference",
            "Which do you prefer?",
            first=left,
            second=right,
            gamble_world=self.test.question(0).gamble_world,
        )
        keys = "← or A     → or B     E equal     R replay"
        return sign * self._ask(question, _PREFERENCE_KEYS, keys)

    def _act(self, situations: Situations) -> list[int]:
        model = self.test.world.finite
        if isinstance(self.test.world.scene, GridScene):
            choices, keys = {name: i for i, name in enumerate(ACTION_NAMES)}, "← ↑ → ↓ answer"
        else:
            choices = {key: i for i, key in enumerate(_ACTION_KEYS[: model.n_actions])}
            keys = "    ".join(f"{key} {model.action_names[i]}" for key, i in choices.items())
        assert situations.states is not None
        questions = (
            Question("action", f"What would you do at {model.describe_state(state)}?", state)
            for state in situations.states.tolist()
        )
        return [model.first_action + self._ask(each, choices, keys) for each in questions]

    def _ask(self, question: Question, choices: Mapping[str, int], keys: str) -> int:
        if self._asked == len(self.answers):
            self.answers.append(self._choice(question, choices, keys))
        self._asked += 1
        return self.answers[self._asked - 1]

    def _choice(self, question: Question, choices: Mapping[str, int], keys: str) -> int:
        world, number = self.test.world, self._asked + 1
        title = f"Question {number}" + f" of {len(self.test)}" * (number <= len(self.test))

        def draw(progress: float) -> Image:
            figure = question_figure(world, question, title=title, progress=progress, reveal=False)
            return staged(draw_figure(figure), f"{keys}     U undo     Q quit")

        seconds = moves(world, question) * play_time(world.horizon)
        key = watch(self.window, draw, seconds, (*choices, *UNDO_KEYS))
        if key not in choices:
            raise _Undo if key in UNDO_KEYS else _Quit
        return choices[key]
