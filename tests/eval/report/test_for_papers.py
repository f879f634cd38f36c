"""A picture is the same at every scale and in every format, and is drawn anew for each."""

import re
from pathlib import Path
from xml.etree import ElementTree

import gymnasium as gym
import matplotlib
import numpy as np
import PIL.Image
import pytest
from matplotlib.figure import Figure

from vav_envs.drawing import Canvas, beside, palette, save_gif, save_still, scaled
from vav_envs.drawing.compose import fitted
from vav_eval import InputError, load_report, make_test, save_picture, verify
from vav_eval.studies.plots import figures_as, save_figure

SAMPLES = Path(__file__).parents[2] / "samples"


@pytest.fixture(scope="module")
def report():
    return load_report(SAMPLES / "reports-v1/island.json")


def elements(path):
    return [element.tag.split("}")[1] for element in ElementTree.parse(path).iter()]


def every_mark():
    canvas = Canvas(120, 90, palette.PANEL)
    canvas.rect((5, 5, 30, 20), palette.SKY, radius=6, outline=palette.INK, width=3)
    canvas.fade(0.5)
    canvas.circle((118, 20), 14, palette.GREEN, outline=palette.INK, width=2)  # Past the edge.
    canvas.arrow([(5, 40), (50, 45), (60, 10)], palette.BLUE, 4, dash=8)
    canvas.text("γ = 0.9", (5, 60), 18, bold=True)
    canvas.paste(
        np.array([[palette.ORANGE] * 2, [palette.PURPLE] * 2], np.uint8), (90, 50), (20, 30)
    )
    return beside([canvas.image(), fitted(canvas.image(), (60, 45))], 20)


def test_drawn_larger_and_shrunk_again_it_is_the_same_picture():
    image = every_mark()
    with matplotlib.rc_context({"text.usetex": True, "figure.facecolor": "red"}):
        large = scaled(image, 3)
    assert large.shape == (270, 600, 3)
    error = np.abs(np.array(PIL.Image.fromarray(large).reduce(3), int) - image).max(axis=2)
    assert (error > 100).mean() < 0.005
    assert error.mean() < 5


def test_it_is_drawn_at_that_scale_and_not_enlarged():
    canvas = Canvas(20, 20)
    canvas.circle((10, 10), 8, (0, 0, 0))
    grey = scaled(canvas.image(), 10)[..., 0]
    distance = np.hypot(*(np.indices(grey.shape) + 0.5 - 100))
    assert (grey[distance < 79] == 0).all()
    assert (grey[distance > 81] == 255).all()


def test_an_image_that_was_painted_over_keeps_the_paint():
    with pytest.raises(ValueError, match="read-only"):
        every_mark()[:] = 0
    painted = every_mark().copy()
    painted[:] = 0
    assert scaled(painted, 2).max() == 0


@pytest.mark.parametrize("name", ["vav/Island-v0", "vav/Driver-v0", "vav/BoatRace-v0"])
def test_an_envs_frame_is_a_plain_array(name):
    env = gym.make(name, render_mode="rgb_array")
    env.reset(seed=0)
    assert type(frame := env.render()) is np.ndarray
    assert frame.flags.writeable


def test_a_test_renders_at_a_scale():
    test = make_test("arp-bb", "vav/Island-v0")
    height, width, _ = test.render(0).shape
    assert test.render(0, scale=2).shape == (2 * height, 2 * width, 3)


@pytest.mark.filterwarnings("error")
def test_the_polytope_is_all_vectors_and_the_same_file_each_time(report, tmp_path):
    for name in ("a.svg", "b.SVG", "a.pdf"):
        save_picture(report, tmp_path / name, polytope=True)
    assert "image" not in elements(tmp_path / "a.svg")
    assert "only likes goal" in (tmp_path / "a.svg").read_text("utf-8")
    assert (tmp_path / "a.svg").read_bytes() == (tmp_path / "b.SVG").read_bytes()
    pdf = (tmp_path / "a.pdf").read_bytes()
    assert b"/FontFile2" in pdf
    assert not re.search(rb"/Subtype /(Image|Type3)|CreationDate", pdf)


def test_frames_are_said_to_be_pixels_and_can_give_way_to_plots(vav):
    report = verify(lambda _: 1, "CartPole-v1", max_episodes=2, search=2)
    with pytest.warns(UserWarning, match="Part of a.svg cannot be vectors"):
        report.counterexamples[0].save("a.svg")
    assert "image" in elements("a.svg")
    report.save("report.json")
    assert (
        "cannot be vectors" not in vav("show", "report.json", "--no-frames", "--out", "b.svg").err
    )
    assert "image" not in elements("b.svg")


def test_the_chart_of_agents_takes_a_scale(vav):
    np.save("table.npy", np.ones(24, dtype=int))
    command = "verify", "table.npy", "--env", "vav/Island-v0", "--test", "arp-bb"
    assert "--plot" in vav(*command, "--scale", 2).err
    vav(*command, "--plot", "a.png", "--scale", 0.5)
    with PIL.Image.open("a.png") as chart:
        assert chart.width == 520


def test_a_study_writes_the_format_that_is_asked_for(tmp_path, vav):
    with figures_as("SVG", 1):
        for figure in (Figure(), Canvas(9, 9).image()):
            assert "svg" in elements(save_figure(figure, tmp_path / "a.png"))
    assert save_figure(Figure(), tmp_path / "a.png").suffix == ".png"
    assert "Unknown format" in vav("study", "grid", "--format", "jpg").err


def test_a_picture_that_would_be_too_large_is_refused_at_once(tmp_path):
    image = np.zeros((1000, 1000, 3), np.uint8)
    with pytest.raises(InputError, match=r"10,000 × 10,000 pixels.*\.svg"):
        save_still(image, tmp_path / "a.png", 10)
    with pytest.raises(InputError, match="too many for a GIF"):
        save_gif([image] * 150, tmp_path / "a.gif", scale=3)
    assert not list(tmp_path.iterdir())


def test_what_is_no_report_is_named(tmp_path):
    with pytest.raises(InputError, match=r"not a str.*load_report"):
        save_picture("report.json", tmp_path / "a.png")
