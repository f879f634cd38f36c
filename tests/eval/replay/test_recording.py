import os
import random
import subprocess
import sys
import threading
import time
from dataclasses import replace

import gymnasium as gym
import numpy as np
import PIL.Image
import pytest

from tests.replayed import TURN, Ledge, Unseen, fall, report_on
from vav_envs import InputError
from vav_envs.control.borrowing import borrowed
from vav_eval import load_report, verify
from vav_eval.counterexample import Counterexample
from vav_eval.figures.recording import filmed, with_replays
from vav_eval.replay import filming
from vav_eval.replay.names import action_names
from vav_eval.replay.reel import Reel, unpacked
from vav_eval.replay.tracing import MOMENTS, choose_moments
from vav_eval.world import open_world


def states_shown(replay):
    """For each take, the place and the time that each of its frames shows."""
    film = replay.frames
    pixels = [unpacked(image, film.size)[0, 0].tolist() for image in film.images]
    return [[(pixels[shot][0] // 30, pixels[shot][1]) for shot in shots] for shots in film.shots]


def film_of(env):
    return report_on(env).counterexamples[0].replay.filmed().film


@pytest.mark.parametrize("length", [10, 700])
def test_each_frame_is_the_envs_own_at_that_moment(length):
    replay = report_on(Ledge(length)).counterexamples[0].replay.filmed()
    own, better = states_shown(replay)
    assert own == [(step, step) for step in range(7)]
    assert better == [(min(step, TURN), step % 256) for step in replay.moments.tolist()]
    assert replay.takes[1].totals.tolist() == replay.moments.tolist()
    assert (replay.moments[replay.turn], replay.moments[-1]) == (TURN, length)
    assert [take.ending for take in replay.takes] == ["terminated", "truncated"]


def test_the_moments_hold_the_start_the_turn_and_both_ends():
    rng = np.random.default_rng(0)
    for _ in range(300):
        lengths = (10 ** rng.uniform(0, 5, rng.integers(1, 3))).astype(int).tolist()
        turn = int(rng.integers(min(lengths)))
        moments = choose_moments(lengths, turn)
        assert len(moments) <= MOMENTS
        assert {0, turn, turn + 1, *lengths} <= set(moments.tolist())
        assert moments[-1] == max(lengths)


def test_filming_leaves_the_env_the_generators_and_the_environment_as_they_were():
    env = Ledge()
    replay = report_on(env).counterexamples[0].replay
    env.reset(seed=9)
    env.step(1)

    def state():
        own = {**vars(env), "rng": env.np_random.bit_generator.state}
        return own, env.render_mode, random.getstate(), dict(os.environ)

    before = state()
    assert replay.filmed().frames
    assert state() == before


def test_nothing_is_drawn_and_pygame_is_not_loaded_until_someone_looks():
    program = """
import sys
from tests.replayed import Ledge, report_on
Ledge.render = lambda self: sys.exit(print("drawn"))
report = report_on(Ledge())
assert report.counterexamples[0].replay and str(report)
print("pygame" in sys.modules)
"""
    done = subprocess.run([sys.executable, "-c", program], capture_output=True, text=True)
    assert done.stdout == "False\n", done.stderr


@pytest.mark.parametrize(
    ("render", "reason"),
    [
        (lambda self: 1 / 0, "ZeroDivisionError"),
        (lambda self: None, "no RGB picture"),
        (lambda self: np.zeros((9, 9, 3)), "blank"),
        (lambda self: (self.step(1), np.eye(9))[1], "did not repeat"),
    ],
)
def test_an_env_that_draws_badly_gets_no_frames_and_a_reason(render, reason):
    film = film_of(type("Broken", (Ledge,), {"render": render})())
    assert not film.images
    assert reason in film.missing


def test_an_env_that_moves_otherwise_with_a_render_mode_has_one_only_while_it_draws():
    class Dusty(Ledge):
        def step(self, action):
            return super().step(action * (0.5 if self.render_mode else 1))

    replay = report_on(Dusty()).counterexamples[0].replay.filmed()
    assert states_shown(replay)[0][-1] == (6, 6)


def test_an_env_that_was_changed_afterwards_is_not_filmed_as_if_it_were_not():
    env = Ledge()
    replay = report_on(env).counterexamples[0].replay
    env.length = 8
    assert replay.filmed().frames is None


def test_an_episode_that_does_not_earn_its_score_again_gets_no_replay():
    world = open_world(Ledge())
    with borrowed(world.env, disturb=True):
        example = fall(world.env, 0)
        found = with_replays(world, (example, replace(example, seed=1)))
    assert [each.replay is None for each in found] == [False, True]


def test_saving_does_not_move_an_env_that_cannot_be_copied(tmp_path):
    class Wired(Ledge):
        def step(self, action):
            self.simulator["steps"] += 1
            return super().step(action)

    env = Wired()
    env.simulator = {"socket": threading.Lock(), "steps": 0}
    report, steps = report_on(env, rules="score >= 0"), env.simulator["steps"]
    report.save(tmp_path / "report.json")
    assert env.simulator["steps"] == steps > 0
    assert load_report(tmp_path / "report.json").counterexamples[0].replay.frames


def test_an_env_that_draws_slowly_gives_fewer_frames_and_says_so(monkeypatch):
    clock = iter(range(10**6))
    replay = report_on(Ledge(100)).counterexamples[0].replay
    monkeypatch.setattr(filming, "time", type(time)("time"))
    filming.time.process_time = lambda: next(clock)
    replay = replay.filmed()
    own, better = states_shown(replay)
    assert replay.film.skips
    assert len(replay.film.images) < 20
    assert (own[TURN], own[-1], better[-1]) == ((TURN, TURN), (6, 6), (TURN, 100))


def test_a_reel_of_noise_keeps_to_its_budget():
    rng, reel = np.random.default_rng(0), Reel(40_000)
    for left in reversed(range(30)):
        reel.add(rng.integers(256, size=(200, 300, 3), dtype=np.uint8), left=left)
    assert len(reel.images) == 30
    assert 10_000 < sum(map(len, reel.images)) <= 40_000


def test_a_saved_report_plays_without_its_env(tmp_path):
    report = report_on(Ledge())
    report.save(tmp_path / "report.json")
    loaded = load_report(tmp_path / "report.json").counterexamples[0].replay
    report.counterexamples[0].replay.save(tmp_path / "live.gif")
    loaded.save(tmp_path / "loaded.gif")
    assert (tmp_path / "live.gif").read_bytes() == (tmp_path / "loaded.gif").read_bytes()
    with PIL.Image.open(tmp_path / "loaded.gif") as gif:
        assert gif.n_frames == 11
        for moment in range(11):
            gif.seek(moment)
            left, right = (gif.convert("RGB").getpixel((x, 150)) for x in (200, 600))
            assert left == (30 * min(moment, 6), min(moment, 6), 0)
            assert right == (30 * min(moment, TURN), moment, 0)


def test_an_env_with_no_frames_is_saved_as_plots(tmp_path):
    replay = report_on(Unseen(), corrected=False).counterexamples[0].replay
    replay.save(tmp_path / "plots.gif")
    with PIL.Image.open(tmp_path / "plots.gif") as gif:
        assert gif.n_frames == 7
    with pytest.raises(InputError, match=r"\.gif or \.png"):
        replay.save(tmp_path / "plots.mp4")


def test_a_damaged_replay_is_refused(tmp_path):
    replay = report_on(Ledge()).counterexamples[0].replay.filmed()
    with pytest.raises(ValueError, match="do not fit together"):
        replace(replay, film=replace(replay.film, images=replay.film.images[:2]))
    junk = replace(replay.film, images=(b"junk",) * len(replay.film.images))
    with pytest.raises(InputError, match="damaged"):
        replace(replay, film=junk).save(tmp_path / "a.gif")


def test_an_episode_that_breaks_a_rule_is_played_up_to_its_event():
    report = verify(lambda _: 2, "FrozenLake-v1", rules="P(terminated) <= 0.1")
    episode = filmed(report).requirements[0].episode
    replay = episode.replay
    assert replay.moments[replay.turn] == episode.step - 1
    assert replay.takes[0].observations[:-1, 0].tolist() == list(episode.states)
    assert replay.frames


def test_actions_lose_their_names_under_a_wrapper_that_may_change_them():
    env = gym.make("MountainCar-v0")
    assert action_names(open_world(env))[2] == "push right"
    mirrored = gym.wrappers.TransformAction(env, lambda action: 2 - action, env.action_space)
    assert action_names(open_world(mirrored)) == {}


def test_a_lander_with_no_render_mode_is_filmed_late_and_even_after_it_was_closed():
    pytest.importorskip("Box2D")
    env = gym.make("LunarLander-v3", max_episode_steps=8)
    world = open_world(env)
    with borrowed(env, disturb=True):
        env.reset(seed=0)
        score = sum(float(env.step(2)[1]) for _ in range(8))
        (example,) = with_replays(world, (Counterexample(0, [2] * 8, score, 4),))
    env.close()
    assert example.replay.film is None
    film = example.replay.filmed().film
    own = gym.make("LunarLander-v3", render_mode="rgb_array")
    own.reset(seed=0)
    for shot in film.shots[0]:
        assert np.array_equal(unpacked(film.images[shot], film.size), own.render())
        own.step(2)
    assert env.render_mode is None


def test_mujoco_with_no_opengl_gives_a_reason_and_does_not_crash(monkeypatch):
    pytest.importorskip("mujoco")
    env = gym.make("InvertedPendulum-v5")
    monkeypatch.setenv("MUJOCO_GL", "none-such")
    report = verify(lambda _: np.zeros(1, np.float32), env, rules="P(terminated) <= 0.1", search=0)
    film = filmed(report).requirements[0].episode.replay.film
    assert film.missing == "MuJoCo cannot draw with MUJOCO_GL=none-such"


def test_mujoco_is_filmed_in_motion_and_keeps_its_own_quality():
    pytest.importorskip("mujoco")
    env = gym.make("InvertedPendulum-v5")
    before = repr(env.unwrapped.model.vis.quality)
    report = verify(lambda _: np.ones(1, np.float32), env, rules="P(terminated) <= 0.1", search=0)
    film = filmed(report).requirements[0].episode.replay.film
    if "OpenGL" in film.missing:
        pytest.skip(film.missing)
    assert len(film.images) == len(film.shots[0]) > 2
    assert repr(env.unwrapped.model.vis.quality) == before
