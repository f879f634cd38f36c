"""A report on a reward: its words, its files and its command."""

import json
import sys

import gymnasium as gym
import numpy as np
import PIL.Image
import pytest

from vav_envs.errors import NoModelError
from vav_eval import Report, load_report, verify_reward
from vav_eval.figures.slides import slides_of_report


def test_a_saved_report_keeps_its_words_and_the_picture_of_the_hack(tmp_path):
    report = verify_reward([0, 0, 4], "vav/BoatRace-v0")
    report.save(tmp_path / "hack.json")
    loaded = load_report(tmp_path / "hack.json")
    assert type(report) is Report
    assert (str(loaded), loaded.distance) == (str(report), report.distance)
    for fresh, saved in zip(slides_of_report(report), slides_of_report(loaded), strict=True):
        assert np.array_equal(fresh.image(), saved.image())


def test_the_page_shows_the_hack_and_speaks_of_no_agent(tmp_path):
    def proxy(step):
        return step.reward + 0.1

    proxy.__name__ = "<b>alive</b>"
    report = verify_reward(proxy, gym.make("FrozenLake-v1", is_slippery=False), gamma=0.95)
    report.save(tmp_path / "hack.html")
    for text in ((tmp_path / "hack.html").read_text("utf-8"), report._repr_html_()):
        assert 'alt="A: Optimal for the proxy"' in text
        assert "&lt;b&gt;alive" in text
        assert " agent" not in text
    assert "agent" not in str(report)


def test_the_command_takes_the_envs_own_proxy_and_show_draws_it(vav):
    found = vav("verify-reward", "--env", "vav/Tomato-v0", "--report", "hack.json", "--json")
    assert (found.code, json.loads(found.out)["verdict"]) == (1, "fail")
    assert vav("show", "hack.json", "--out", "hack.png").code == 0
    with PIL.Image.open("hack.png") as image:
        assert image.width > 800


def test_the_command_takes_weights_functions_and_wrapper_classes(vav, tmp_path, monkeypatch):
    monkeypatch.setattr(sys, "path", [*sys.path])
    (tmp_path / "some_proxies.py").write_text(
        "import gymnasium as gym\n"
        "def doubled(step): return 2 * step.reward\n"
        "class Clipped(gym.RewardWrapper):\n"
        "    def reward(self, reward): return max(reward, -1)\n"
    )
    proxies = ("water=-60", "50,-1,-0.2", "some_proxies:doubled", "some_proxies:Clipped")
    found = [vav("verify-reward", proxy, "--env", "vav/Island-v0") for proxy in proxies]
    assert [each.code for each in found] == [0, 1, 0, 1]
    assert found[3].out.startswith("FAIL  the proxy Clipped on vav/Island-v0")


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        (["--env", "vav/Island-v0"], "Give the proxy"),
        (["net.pt", "--env", "vav/Island-v0"], "give module:name"),
        (["1", "--env", "Pendulum-v1"], "needs a finite model"),
    ],
)
def test_bad_input_exits_with_2_and_no_traceback(vav, arguments, words):
    found = vav("verify-reward", *arguments)
    assert (found.code, words in found.err, "Traceback" in found.err) == (2, True, False)


def test_the_command_takes_functions_that_wrap_the_env_or_make_the_proxy(
    vav, tmp_path, monkeypatch
):
    (tmp_path / "makers.py").write_text(
        "from gymnasium.wrappers import TransformReward\n"
        "def wrap(env): return TransformReward(env, lambda reward: -reward)\n"
        "def make(scale=2): return lambda step: scale * step.reward\n"
    )
    monkeypatch.syspath_prepend(tmp_path)
    assert vav("verify-reward", "makers:wrap", "--env", "vav/Island-v0").code == 1
    assert vav("verify-reward", "makers:make", "--env", "vav/Island-v0").code == 0


def test_an_env_of_many_layouts_is_told_to_keep_to_one():
    with pytest.raises(NoModelError, match="layout_seed") as refusal:
        verify_reward([1, 0, 0], "vav/Archipelago-v0")
    assert "across" not in str(refusal.value)
    assert verify_reward([1, 0, 0], gym.make("vav/Archipelago-v0", size=3, layout_seed=3)).audit
