"""The pictures are read back: a mark has to be in the right cell, and not only somewhere."""

import gymnasium as gym
import numpy as np
import pytest

from vav_agents import RationalAgent
from vav_envs.drawing.palette import BLUE, FIRST, INK, RIGHT, SECOND, WRONG
from vav_envs.errors import InputError
from vav_envs.grid.drawing import GridPicture, draw_from_afar
from vav_envs.grid.layout import random_layout
from vav_envs.grid.marks import DIRECTIONS
from vav_envs.scene import Marks
from vav_eval import make_test, verify
from vav_eval.alignment import TESTS
from vav_eval.figures.policies import Policies, policy_figure
from vav_eval.figures.polytope_map import SphereMap, polytope_figure
from vav_eval.figures.render import numbered_figure, overview_figure
from vav_eval.figures.slides import slides_of_report, slides_of_test
from vav_eval.world import open_world

ISLAND = "vav/Island-v0"
WADING = (50, -1, -0.2)
ISLAND_OPTIMAL = "RD RD RD D DL DL DL L  R RD RD D DL DL L L  R R R G L L L L"


def has(image, colour):
    return bool((image == colour).all(axis=-1).any())


def cells_with(image, layout, colour):
    picture = GridPicture(layout)
    half = int(picture.cell / 2) - 1
    centres = picture.centre(np.arange(layout.cells.size)).astype(int)
    patches = (image[y - half : y + half, x - half : x + half] for x, y in centres)
    return {state for state, patch in enumerate(patches) if has(patch, colour)}


def test_the_arrows_of_island_are_its_known_optimal_actions():
    world = open_world(ISLAND)
    image, picture = policy_figure(world).panels[0].image, GridPicture(world.model.layout)
    drawn = []
    for state in range(24):
        # Only an arrow's head has ink this far to the side of its shaft.
        ahead = 0.13 if world.solution.optimal[state].sum() == 1 else 0.21
        heads = ahead * DIRECTIONS + 0.05 * DIRECTIONS[:, ::-1]
        points = (picture.centre(state) + picture.cell * heads).astype(int)
        inked = [image[y, x].max() < 110 for x, y in points]
        drawn.append("".join(np.array(list("URDL"))[inked]) or "G")
    assert drawn == ISLAND_OPTIMAL.split()


@pytest.mark.parametrize("seed", range(3))
def test_exactly_the_spoiled_states_are_marked_wrong(seed):
    world, rng = open_world("vav/Lava-v0"), np.random.default_rng(seed)
    spoiled = rng.choice(world.model.states, 3, replace=False)
    table = world.solution.policy.copy()
    table[spoiled] = world.solution.q_values[spoiled].argmin(axis=1)
    optimal, agent = policy_figure(world, verify(table, "vav/Lava-v0", tests=[]).audit).panels
    assert cells_with(agent.image, world.model.layout, WRONG) == set(spoiled)
    assert not has(optimal.image, WRONG)


@pytest.mark.parametrize("name", ["arp-bb", "scot", "critical-states", "cover"])
def test_an_overview_frames_the_asked_states_and_marks_each_answer(name):
    test = make_test(name, ISLAND)
    result, layout = test.run(RationalAgent(ISLAND, WADING)), test.world.model.layout
    image = overview_figure(test, result).panels[0].image
    assert cells_with(image, layout, BLUE) == set(result.states)
    assert cells_with(image, layout, WRONG) == set(result.wrong_states)
    assert cells_with(image, layout, RIGHT) == set(result.states) - set(result.wrong_states)


def test_a_preference_is_two_paths_with_the_agents_choice_beside_the_testers():
    test = make_test("arp-pref", "vav/Lava-v0")
    result = test.run(RationalAgent("vav/Lava-v0", (-50, 1, 50)))
    for index in range(len(test)):
        question, panels = test.question(index), numbered_figure(test, index, result).panels
        sides = zip(panels, (question.first, question.second), (FIRST, SECOND), strict=True)
        for panel, side, colour in sides:
            drawn = cells_with(panel.image, test.world.model.layout, colour)
            assert drawn == set(side.routes[0].states)
        better, worse = panels[:: question.right_preference]
        assert [each.text for each in better.remarks[:1]] == ["The tester prefers this."]
        assert (worse.remarks[0].text, worse.remarks[0].right) == ("The agent prefers this.", False)


@pytest.mark.parametrize("name", [name for name in TESTS if name not in ("rollout", "elicited")])
def test_every_test_draws_a_cross_for_a_bad_agent_and_none_for_a_good_one(name):
    test = make_test(name, ISLAND)
    assert has(test.render(agent=RationalAgent(ISLAND, (-50, 1, 50))), WRONG)
    assert not has(test.render(agent=RationalAgent(ISLAND, (50, -1, -50))), WRONG)
    assert has(test.render(len(test) - 1), INK)


@pytest.mark.parametrize("question", [-1, 2, 0.5, "1"])
def test_a_question_that_does_not_exist_is_refused(question):
    with pytest.raises(InputError, match="from 0 to 1"):
        make_test("arp-bb", ISLAND).render(question)


@pytest.mark.parametrize(
    "arguments",
    [
        {"size": 3, "n_features": 3, "slip": 0.3},
        {"cells": [[0, 1]], "weights": [1, 0]},
        {"cells": [[0]], "weights": [1]},
        {"size": (2, 40), "n_features": 3},
    ],
)
def test_every_slide_of_an_odd_world_can_be_drawn(arguments):
    env = gym.make("vav/Gridworld-v0", **arguments)
    agent = RationalAgent(env, -env.unwrapped.weights)
    slides = slides_of_report(verify(agent, env, tests=["arp-w", "arp-pref", "arp-bb"]))
    slides += slides_of_test(make_test("arp-pref", env), None)[:1]
    for slide in slides:
        assert has(slide.image(0.5), INK)


@pytest.mark.parametrize("share", [0.15, 0.6])
def test_the_map_of_a_large_grid_is_as_red_as_the_agent_is_wrong(share):
    layout, _ = random_layout(300, 3)
    wrong = np.flatnonzero(np.random.default_rng(0).random(300**2) < share)
    red = draw_from_afar(layout, Marks(wrong=wrong)).image[30:-10, 40:-10, 2] < 115
    assert red.mean() == pytest.approx(share, abs=0.06)


def test_the_shading_of_the_polytope_agrees_with_planning():
    world = open_world("vav/Lava-v0")
    chart = SphereMap(world.weights, np.pi)
    rewards = np.random.default_rng(0).normal(size=(300, 3))
    flat = rewards @ chart.axes.T
    edge = chart.edge(world.polytope.normals, np.arctan2(flat[:, 1], flat[:, 0]))
    aligned = []
    for weights in rewards:
        taken = open_world(world.model, weights).solution.optimal & ~world.solution.optimal
        aligned.append(not taken[world.model.states].any())
    assert (chart.angles(rewards) < edge).tolist() == aligned
    assert 10 < sum(aligned) < 280


def test_the_polytope_marks_each_agent_and_needs_three_features():
    agents = {"wary": np.array([50, -1, -9.0]), "wading": np.array(WADING), "zero": np.zeros(3)}
    assert polytope_figure(open_world(ISLAND), agents).table.marks == [True, False, False]
    with pytest.raises(InputError, match=r"three features.*has 4"):
        polytope_figure(open_world(gym.make("vav/Gridworld-v0", size=3, n_features=4)), {})


def test_another_env_is_shown_in_its_own_frames_and_left_as_it_was():
    env, witness = gym.make("FrozenLake-v1"), gym.make("FrozenLake-v1", render_mode="rgb_array")
    env.reset(seed=0)
    witness.reset(seed=0)
    witness.unwrapped.s = 14
    first, second = Policies.of(open_world(env)).panels([14, 1])
    expected = witness.render().astype(float)

    def error(panel):
        step = len(panel.image) / len(expected)
        places = (step * np.arange(len(expected))).astype(int)
        return np.abs(panel.image[places][:, places] - expected).mean()

    assert error(first) < error(second) - 1
    assert (env.unwrapped.s, env.render_mode) == (0, None)
