import io
import os
import subprocess
import sys

import gymnasium as gym
import numpy as np
import PIL.Image
import pytest

import vav_envs  # noqa: F401
from vav_envs.drawing import (
    Canvas,
    LegendEntry,
    beside,
    fonts,
    legend,
    palette,
    paragraph,
    png_bytes,
    save_gif,
    save_still,
)
from vav_envs.drawing.fonts import text_width, wrap
from vav_envs.drawing.window import Window, require_display
from vav_envs.errors import InputError

pygame = pytest.importorskip("pygame")

RED, BLUE = np.full((20, 30, 3), (255, 0, 0), np.uint8), np.full((40, 10, 3), (0, 0, 255), np.uint8)


def test_a_circle_has_smooth_edges_its_colour_and_its_area():
    canvas = Canvas(60, 50)
    canvas.circle((30, 25), 20, (0, 128, 255))
    image = canvas.image()
    assert image.shape == (50, 60, 3)
    assert image[25, 30].tolist() == [0, 128, 255]
    assert len(np.unique(image[..., 0])) > 5
    assert (1 - image[..., 0] / 255).sum() == pytest.approx(np.pi * 400, rel=0.02)


def test_right_and_wrong_differ_in_shape_and_not_only_in_colour():
    def silhouette(right):
        canvas = Canvas(40, 40)
        canvas.mark((20, 20), 15, right)
        return canvas.image().min(axis=2) < 128

    assert (silhouette(True) != silhouette(False)).sum() > 0.25 * silhouette(True).sum()


@pytest.mark.parametrize("letter", "γε←−")
def test_the_font_has_the_signs_that_reports_use(letter):
    assert fonts._font_with(letter, False) == fonts._dejavu(False)
    assert paragraph(letter, 40).min() < 128


def test_wrapping_loses_no_letter_and_overflows_no_line():
    rng = np.random.default_rng(0)
    for _ in range(30):
        words = ("".join(rng.choice(list("iWγ"), rng.integers(1, 25))) for _ in range(8))
        text, width = " ".join(words), rng.integers(30, 300)
        lines = wrap(text, width, 16)
        assert "".join(lines).replace(" ", "") == text.replace(" ", "")
        assert max(text_width(line, 16) for line in lines) <= width


@pytest.mark.parametrize("text", ["", "a\0b", "\udcff", "\u200b", "x" * 100_000, "水 🌊"])
def test_any_text_can_be_drawn_in_bounded_room(text):
    assert len(paragraph(text, 200)) < 3000
    assert legend([LegendEntry(text)] * 2, 200).shape[1] == 200


def test_images_of_different_sizes_go_side_by_side_on_paper():
    whole = beside([RED, BLUE], gap=5)
    assert (whole[:20, :30] == RED).all()
    assert (whole[:, 35:] == BLUE).all()
    assert (whole[20:, :35] == palette.PAPER).all()


def test_exports_read_back(tmp_path):
    save_still(RED, tmp_path / "new" / "a.png")
    assert (np.array(PIL.Image.open(tmp_path / "new" / "a.png")) == RED).all()
    save_gif([RED, BLUE], tmp_path / "a.gif", [0.1, 2])
    with PIL.Image.open(tmp_path / "a.gif") as gif:
        gif.seek(1)
        assert (gif.n_frames, gif.size, gif.info["duration"]) == (2, (30, 40), 2000)
        assert gif.convert("RGB").getpixel((0, 39)) == (0, 0, 255)


def test_a_small_png_keeps_flat_colours_exact_and_edges_close():
    env = gym.make("vav/Gridworld-v0", size=5, n_features=8, render_mode="rgb_array")
    env.reset(seed=0)
    frame = env.render()
    small = png_bytes(frame, small=True)
    error = np.abs(np.array(PIL.Image.open(io.BytesIO(small)).convert("RGB"), int) - frame)
    assert (error == 0).mean() > 0.95
    assert error.max() < 64
    assert len(small) < 0.7 * len(png_bytes(frame))


def test_a_failed_export_leaves_the_old_file(tmp_path):
    (path := tmp_path / "a.gif").write_text("old")
    with pytest.raises(TypeError):
        save_gif([RED, BLUE.astype(complex)], path)
    assert [file.read_text() for file in tmp_path.iterdir()] == ["old"]


def test_two_windows_get_their_own_keys_and_close_apart():
    with Window("first") as first, Window("second") as second:
        first.show(RED)
        second.show(BLUE)
        for kind, key in ((pygame.KEYDOWN, pygame.K_LEFT), (pygame.KEYDOWN, pygame.K_KP1)):
            pygame.event.post(pygame.Event(kind, key=key, window=second._window))
        assert first.keys() == []
        assert (second.key(), second.keys(), second.key()) == ("left", ["1"], "")
        assert second.held == {"left", "1"}
        pygame.event.post(pygame.Event(pygame.WINDOWCLOSE, window=first._window))
        assert first.keys(wait=None) == []
        assert (first.closed, second.closed) == (True, False)


def test_drawing_survives_another_library_quitting_pygame():
    before = paragraph("γ", 50)
    with Window("a") as window:
        window.show(RED)
        pygame.quit()
        pygame.font.init()
        window.show(RED)
        assert not window.closed
    assert (paragraph("γ", 50) == before).all()


def test_an_unseen_window_is_no_display_for_a_person(monkeypatch):
    monkeypatch.setenv("SDL_VIDEODRIVER", "dummy")
    with pytest.raises(InputError, match=r"no display.*dummy.*Do this"):
        require_display("Do this.")


@pytest.mark.skipif(sys.platform != "linux", reason="other systems always have a display")
def test_with_no_display_drawing_is_silent_and_a_window_says_why():
    script = """if True:
        from vav_envs.drawing import paragraph
        from vav_envs.drawing.window import Window, off_screen, require_display
        import pygame
        with off_screen():
            pygame.init()
        Window("", optional=True).show(paragraph("γ", 50))
        try:
            require_display("Use --out.")
        except ValueError as error:
            print(error)
    """
    env = {k: v for k, v in os.environ.items() if not k.endswith(("DISPLAY", "VIDEODRIVER"))}
    run = subprocess.run([sys.executable, "-c", script], env=env, capture_output=True, text=True)
    assert (run.stdout, run.stderr) == ("There is no display to open a window on. Use --out.\n", "")


@pytest.mark.parametrize("size", [(1, 2), (3, 8), (30, 30), (31, 31), (1, 5000), (400, 2)])
def test_a_grid_frame_keeps_its_size_and_follows_the_agent(size):
    env = gym.make("vav/Gridworld-v0", size=size, n_features=2, render_mode="rgb_array")
    frames = []
    for state in (0, size[0] * size[1] - 1, 0):
        env.reset(options={"state": state})
        frames.append(env.render())
    assert frames[0].shape == frames[1].shape
    assert max(frames[0].shape) < 1000
    assert (frames[0] != frames[1]).any()
    assert (frames[0] == frames[2]).all()
