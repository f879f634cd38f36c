"""In every picture, whatever the names, each label is whole, legible and crossed by nothing."""

from dataclasses import replace
from itertools import combinations, pairwise

import gymnasium as gym
import numpy as np
import pytest
from matplotlib.path import Path
from matplotlib.transforms import Bbox

from vav_agents import RationalAgent
from vav_envs.debate.drawing import draw_debate
from vav_envs.debate.record import Debate, Round
from vav_envs.debate.vault import Vault
from vav_envs.drawing import Canvas, fonts
from vav_envs.drawing.callouts import Callout, with_callouts
from vav_envs.drawing.chains import draw_chains
from vav_envs.drawing.drawn import Block, Label, Stroke, drawing_of
from vav_envs.drawing.fonts import drawable
from vav_envs.trajectory import Route, Trajectory
from vav_eval import make_test, verify
from vav_eval.across.checkpoints import Entry
from vav_eval.across.overview_chart import overview_figure as chart
from vav_eval.figures.figure import draw_figure
from vav_eval.figures.polytope_map import polytope_figure
from vav_eval.figures.render import numbered_figure, overview_figure
from vav_eval.figures.slides import verdict_figure
from vav_eval.replay.data import ReplayData, Take
from vav_eval.replay.drawing import Screen
from vav_eval.world import open_world

ALPHABETS = ["abcdefg_/-", "WM", "il ", "награда ", "ανταμοιβή", "强化学习奖励", "מטרה ", "$^_{\\"]
SEEDS = range(2)


def names(rng, count, longest=70):
    letters = (list(ALPHABETS[k]) for k in rng.integers(len(ALPHABETS), size=count))
    words = ("".join(rng.choice(each, rng.integers(1, longest))) for each in letters)
    return [f"n{number}{word}x" for number, word in enumerate(words)]


def grid(rng, features):
    cells = rng.permutation(12).reshape(3, 4) % len(features)
    weights = rng.normal(size=len(features))
    return gym.make("vav/Gridworld-v0", cells=cells, feature_names=features, weights=weights)


def squeezed(text):
    return "".join(text.split())


def faults(image, wanted=()):
    """Judged from the finished marks alone, by matplotlib's geometry."""
    found, written, paths = [], [], []
    for mark, frame, zoom in drawing_of(image).placed():
        corner = np.array(frame[:2])
        if isinstance(mark, Stroke):
            paths += [Path(corner + zoom * piece) for piece in mark.pieces]
        elif isinstance(mark, Label | Block):
            box = Bbox.from_bounds(*(corner + zoom * np.array(mark.box[:2])), *mark.box[2:])
            if isinstance(mark, Label) or (mark.fill and mark.opacity == 1):
                found += [
                    f"covered: {text}" for text, other in written if box.fully_overlaps(other)
                ]
            if isinstance(mark, Label):
                if not all(
                    Bbox.from_bounds(*frame).padded(0.5).contains(*p) for p in box.corners()
                ):
                    found.append(f"cut: {mark.text}")
                found += [f"tiny: {mark.text}"] * (mark.size * zoom < 9)
                written.append((mark.text, box))
    found += [f"crossed: {t}" for t, box in written for p in paths if p.intersects_bbox(box, False)]
    whole = squeezed("".join(text for text, _ in written))
    return found + [f"missing: {name}" for name in wanted if squeezed(drawable(name)) not in whole]


def test_the_judge_of_these_tests_sees_each_kind_of_fault():
    canvas = Canvas(100, 100)
    canvas.line([(0, 10), (100, 10)], (0, 0, 0))
    for text, at in (
        ("under", (0, 0)),
        ("first", (0, 30)),
        ("second", (9, 35)),
        ("edge", (90, 60)),
    ):
        canvas.text(text, at)
    canvas.text("small words", (0, 78), width=30, max_lines=1)
    assert set(faults(canvas.image(), ["second", "absent"])) == {
        *("crossed: under", "covered: first", "cut: edge", "missing: absent"),
        *("tiny: small", "tiny: words"),
    }


@pytest.mark.parametrize("seed", SEEDS)
def test_a_crowded_polytope(seed):
    rng = np.random.default_rng(seed)
    features, agents = names(rng, 3, 30), names(rng, (3, 24)[seed % 2], 40)
    env = grid(rng, features)
    world = make_test("arp-w", env).world
    # Some lie on the tester, some on each other, and some anywhere.
    spreads = rng.choice([0, 0.01, 3], len(agents))
    points = {
        name: world.weights + rng.normal(0, s, 3) for name, s in zip(agents, spreads, strict=True)
    }
    assert not faults(draw_figure(polytope_figure(world, points)), [*features, *agents])


def test_no_two_leaders_cross():
    points = np.random.default_rng(0).normal(50, 10, (40, 2))
    image = with_callouts(Canvas(100, 100).image(), [Callout("a", point) for point in points])
    leaders = [Path(m.pieces[0]) for m in image.drawing.marks if isinstance(m, Stroke)]
    assert len(leaders) == 40
    assert not any(one.intersects_path(other, False) for one, other in combinations(leaders, 2))


@pytest.mark.parametrize("seed", SEEDS)
def test_a_verdict_and_questions_with_many_long_features(seed):
    rng = np.random.default_rng(seed)
    features, (agent, warning) = names(rng, (11, 2)[seed % 2], 40), names(rng, 2, 200)
    env = grid(rng, features)
    report = verify(RationalAgent(env), env, tests=["arp-w"])
    report = replace(report, agent=agent, findings=report.findings * 3, warnings=[warning])
    assert not faults(draw_figure(verdict_figure(report)), [agent, warning, *features])
    test = make_test(("arp-w", "omnipotent")[seed % 2], env)
    for figure in (overview_figure(test, None), numbered_figure(test, 0, None))[: 1 + seed % 2]:
        assert not faults(draw_figure(figure), features)


@pytest.mark.parametrize(("shared", "left_out"), [(0, 0), (3, 0), (4, 3), (9, 8)])
def test_chains_show_where_two_routes_part(shared, left_out):
    opening = tuple(range(shared + 1))
    sides = [
        Trajectory(np.zeros(1), routes=(Route((*opening, last), (0,) * shared + (action,)),))
        for action, last in ((1, 14), (2, 15))
    ]
    picture = open_world("FrozenLake-v1").scene.draw_trajectory(sides, 1, 1)
    assert (f"first {left_out} steps" in picture.note) == bool(left_out)
    assert not faults(picture.image, ["15", "right"])


@pytest.mark.parametrize("seed", SEEDS)
def test_a_chain_of_states(seed):
    rng = np.random.default_rng(seed)
    states, actions = names(rng, 4, (2, 60)[seed % 2]), names(rng, 3)
    routes = [Route((0, 1, 2, 3), (0, 1, 2))] * 2
    assert not faults(draw_chains(routes, actions, lambda _: states, 0, 1), [*states, *actions])


@pytest.mark.parametrize("seed", SEEDS)
def test_a_replay(seed):
    rng = np.random.default_rng(seed)
    seen, actions = names(rng, 3), names(rng, 4, 40)
    takes = tuple(
        Take(rng.normal(0, 1e8, 9), rng.normal(0, 1e-5, (9, 3)), np.c_[range(8)] % 4.0, "cut")
        for _ in range(2)
    )
    replay = ReplayData(
        np.arange(9), takes, 3, tuple(seen), ("action",), dict(enumerate(actions)), 9
    )
    screen = Screen(replay)
    frames = [screen.image(index) for index in (0, 3, 8)]
    assert not [fault for frame in frames for fault in faults(frame, [*seen, *actions])]
    assert len({frame.shape for frame in frames}) == 1


@pytest.mark.parametrize("seed", SEEDS)
def test_a_debate_on_a_graph_of_ones_own(seed):
    rng = np.random.default_rng(seed)
    first, second, reporter, *sensors = names(rng, 3 + (2, 8)[seed % 2], 25)
    graph = {sensor: [parent, second] for parent, sensor in pairwise([first, *sensors])}
    count, vault = len(sensors), Vault(graph=graph)
    played = Round(*(rng.random((1, n)) for n in (2, 5, 5, count)), np.ones(1), np.ones(1))
    debate = Debate(vault, 0, np.zeros(5), rng.random(count), rng.random(count), (played,))
    image = draw_debate(debate, [reporter], np.array([True, False]))
    assert not faults(image, [first, second, reporter, *sensors])
    assert draw_debate(replace(debate, rounds=()), [reporter]).shape == image.shape


@pytest.mark.parametrize("seed", SEEDS)
def test_the_chart_of_several_agents(seed):
    rng = np.random.default_rng(seed)
    report, (env, *labels) = verify(lambda _: 1, "vav/Island-v0", tests=["arp-bb"]), names(rng, 5)
    files = labels
    if seed % 2:  # As the checkpoints of four runs.
        labels = [label.replace("/", "") for label in labels]
        files = [f"{label}/model_{steps}_steps.zip" for label in labels for steps in (10, 20)]
    image = draw_figure(chart([Entry(name, report, None, name, env) for name in files]), per_row=1)
    assert not faults(image, [env, *labels])


def test_a_letter_comes_from_an_installed_font_or_is_written_as_its_code(monkeypatch):
    def installed(*paths):
        monkeypatch.setattr(fonts, "_installed", lambda bold: list(paths))
        fonts._font_with.cache_clear()

    stix = fonts._dejavu(False).replace("DejaVuSans", "STIXGeneral")
    installed(__file__, stix)  # A file that is no font is passed over.
    assert drawable("a⌖水") == "a⌖\\u6c34"
    assert fonts.runs("a⌖", False)[1] == (stix, "⌖")
    installed()
    assert drawable("a⌖") == "a\\u2316"
    fonts._font_with.cache_clear()


def test_a_name_that_reads_leftwards_leaves_its_number_and_its_sign_in_order():
    parts = [letters for _, letters in fonts.runs("מרחק רב -0.5 > מטרה", False)]
    assert parts == ["מרחק רב", " -0.5 > ", "מטרה"]
