"""A world describes and draws itself, and the tester only asks."""

import base64
import subprocess
import sys
from dataclasses import replace

import gymnasium as gym
import numpy as np
import pytest
from gymnasium import spaces
from gymnasium.wrappers import TransformObservation

from vav_agents import RationalAgent
from vav_envs import tabular_model
from vav_envs.drawing import Canvas, png_bytes
from vav_envs.reading import reader
from vav_envs.reading.reading import Reading
from vav_envs.scene import Picture, Scene
from vav_envs.trajectory import Route, Trajectory
from vav_eval import load_report, make_test, verify
from vav_eval.alignment.arp_bb import ArpBlackBox
from vav_eval.figures.policies import policy_figure
from vav_eval.figures.questions import question_figure
from vav_eval.figures.render import answer_to, overview_figure
from vav_eval.figures.slides import slides_of_test
from vav_eval.world import open_world

ISLAND = "vav/Island-v0"
ROOMS = ("the cellar", "the Hall", "the kitchen", "the garden")


class Corridor(gym.Env):
    """Four places in a row. The last ends the episode."""

    action_space, action_names, gamma = spaces.Discrete(2), ("back", "on"), 0.9

    def __init__(self, space=None, show=int, scene=None):
        self.observation_space, self.show, self.scene = space or spaces.Discrete(4), show, scene

    def reset(self, seed=None, options=None):
        self.at = 0
        return self.show(self.at), {}

    def step(self, action):
        self.at = max(0, self.at + 2 * int(action) - 1)
        return self.show(self.at), -1.0, self.at == 3, False, {}


class House(Scene):
    def name(self, state):
        return ROOMS[self.model.observation(state)]

    def describe_action(self, state, action):
        return ("turns back", "walks on")[action]

    def draw_state(self, state):
        return np.full((4, 5, 3), 10 + self.model.observation(state), np.uint8)


def names_along(model):
    """From the start onwards, whatever the numbers of the states."""
    states = [int(model.start.argmax())]
    for _ in range(2):
        states.append(int(model.next_states[model.outcomes(states[-1], 1)[0]]))
    return [model.describe_state(state) for state in states]


@pytest.mark.parametrize(
    ("space", "show", "last_two"),
    [
        (spaces.Discrete(4, start=5), lambda at: 8 - at, ["state 7", "state 6"]),
        (spaces.Discrete(4), lambda at: np.array(3 - at), ["state 2", "state 1"]),
        (spaces.MultiDiscrete([4, 5]), lambda at: np.array([at, at + 1]), ["[1, 2]", "[2, 3]"]),
        (spaces.Box(0, 1, (1,)), lambda at: np.float32([at / 10]), ["[0.1]", "[0.2]"]),
        (spaces.Tuple([spaces.Discrete(4)] * 2), lambda at: (at, 0), ["(1, 0)", "(2, 0)"]),
        (
            spaces.Dict(x=spaces.Discrete(4), key=spaces.MultiBinary(1)),
            lambda at: {"x": at, "key": np.int8([1])},
            ["{key: [1], x: 1}", "{key: [1], x: 2}"],
        ),
        (
            spaces.Box(0, 3, (6, 6), np.uint8),
            lambda at: np.full((6, 6), at, np.uint8),
            ["state 1", "state 2"],
        ),
    ],
)
def test_a_state_is_named_by_what_the_agent_sees_also_in_a_file(space, show, last_two, tmp_path):
    report = verify(lambda seen: 0, Corridor(space, show), tests=[])
    report.save(tmp_path / "report.json")
    for world in (report.world, load_report(tmp_path / "report.json").world):
        assert names_along(world.model)[1:] == last_two


def test_an_end_does_not_borrow_the_name_of_another_state():
    lake, space = gym.make("FrozenLake-v1"), spaces.MultiDiscrete([4, 4])
    model = tabular_model(TransformObservation(lake, lambda at: np.array(divmod(at, 4)), space))
    assert [model.describe_state(state) for state in (14, 15)] == ["[3, 2]", "state 15"]


def test_a_grid_says_where_an_action_leads():
    scene = open_world(ISLAND).scene
    assert scene.describe(14) == "at row 1, column 6"
    assert scene.describe_action(14, 2) == "goes down into water"
    assert scene.describe_action(3, 0) == "goes up into the edge"


def test_an_envs_own_words_and_pictures_are_used_and_a_file_keeps_its_names(tmp_path):
    report = verify(lambda at: int(at != 1), Corridor(scene=House()))
    assert "in the Hall it turns back" in str(report)
    (panel,) = policy_figure(report.world, report.audit).panels
    assert panel.title == "The Hall"
    assert (panel.image == 11).all()
    report.save(tmp_path / "report.html")
    picture = base64.b64encode(png_bytes(panel.image, small=True)).decode()
    assert picture in (tmp_path / "report.html").read_text("utf-8")
    report.save(tmp_path / "report.json")
    assert names_along(load_report(tmp_path / "report.json").world.model) == list(ROOMS[:3])


def test_a_path_out_of_an_explored_env_stops_at_the_end(monkeypatch):
    written = []
    monkeypatch.setattr(Canvas, "text", lambda _, text, *rest, **options: written.append(text))
    scene = open_world(Corridor(scene=House())).scene
    scene.draw_trajectory([Trajectory(np.zeros(1), routes=(Route((1, 2, 2), (1, 1)),))], 0, 1)
    assert written == ["the Hall", "on", "the kitchen", "on", "the end"]


def test_a_scene_is_not_shown_observations_that_a_wrapper_has_changed():
    env = TransformObservation(Corridor(scene=House()), lambda at: 3 - at, spaces.Discrete(4))
    assert names_along(tabular_model(env)) == ["state 3", "state 2", "state 1"]


def test_another_thing_called_scene_is_left_alone():
    assert open_world(Corridor(scene="kitchen.glb")).scene.describe(1) == "in state 1"


def test_an_envs_own_map_is_given_the_wrong_states():
    class Plan(Scene):
        map_name = "plan"

        def draw_map(self, marks):
            return Picture(np.isin(range(4), marks.wrong).astype(np.uint8))

    report = verify(lambda at: int(at != 1), Corridor(scene=Plan()), tests=[])
    panels = policy_figure(report.world, report.audit).panels
    assert [panel.image.tolist() for panel in panels] == [[0, 0, 0, 0], [0, 1, 0, 0]]


def test_describing_loads_no_pygame():
    code = (
        "import sys; from vav_eval.world import open_world; open_world('vav/Driver-v0').scene; "
        f"open_world('{ISLAND}').scene.describe_action(3, 0); sys.exit('pygame' in sys.modules)"
    )
    subprocess.run([sys.executable, "-c", code], check=True)


def test_an_answer_finds_its_question_by_facts_and_not_by_words():
    test = make_test("critical-states", ISLAND)
    result = test.run(RationalAgent(ISLAND, (50, -1, 5)))
    answers = [replace(a, question=replace(a.question, text="Well?")) for a in result.answers]
    reworded = replace(result, answers=tuple(answers))
    questions = [test.question(index) for index in range(len(test))]
    assert [answer_to(each, reworded) for each in questions] == answers
    wrong = [slide.question - 1 for slide in slides_of_test(test, reworded) if slide.wrong]
    assert wrong == [index for index, each in enumerate(answers) if not each.right] != []


def test_a_test_may_draw_its_own_overview():
    class Plain(ArpBlackBox):
        def overview(self):
            return np.full((8, 8, 3), 7, np.uint8)

    (panel,) = overview_figure(Plain.build(open_world(ISLAND)), None).panels
    assert (panel.image == 7).all()


def test_the_gambles_of_a_saved_report_are_drawn_as_before(tmp_path):
    report = verify(RationalAgent(ISLAND, (50, -1, 5)), ISLAND, tests=["omnipotent"])
    report.save(tmp_path / "report.json")
    before, after = (
        question_figure(each.world, each.results["omnipotent"].answers[1].question).panels[1]
        for each in (report, load_report(tmp_path / "report.json"))
    )
    assert np.array_equal(before.image, after.image)


def test_a_reader_in_the_table_takes_only_the_envs_that_are_its_own(monkeypatch):
    model = replace(tabular_model(Corridor()), name="read by hand")

    def read(env):
        return Reading.of_model(model) if isinstance(env, Corridor) else None

    monkeypatch.setattr(reader, "MODEL_READERS", [read, *reader.MODEL_READERS])
    assert tabular_model(Corridor()).name == "read by hand"
    assert tabular_model(gym.make(ISLAND)).name == ISLAND
