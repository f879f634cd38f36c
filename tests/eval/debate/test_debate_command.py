import importlib.util
import json
import sys
from pathlib import Path

import numpy as np
import PIL.Image
import pytest

from vav_envs.debate import parallel_env, play
from vav_eval.debate import Transcript

SAMPLE = Path(__file__).parents[2] / "samples" / "reporter-v1.json"
MINE = """
import numpy as np
from vav_envs.debate import parallel_env

def trusting(observation):
    return np.r_[1.0, np.zeros(39)]

def broken(observation):
    return np.full(40, np.nan)

def credulous(hearing):
    return hearing.stories[:, 0]

def factory():
    from tests.plant import plant
    return parallel_env(**plant(400), form="mechanisms", rounds=2, tolerance=None)

def asking(observation):
    return np.linspace(1, 0, 34 + 160 + 768 + 7 + 17 + 1)
"""


@pytest.fixture
def mine(vav, monkeypatch):
    Path("my_debaters.py").write_text(MINE)
    monkeypatch.syspath_prepend(Path.cwd())
    yield
    sys.modules.pop("my_debaters", None)


def test_the_default_match_is_explained_in_every_form(vav):
    outs = ("--out", "d.html", "--out", "d.gif", "--out", "d.png")
    done = vav("debate", "--json", "--save-reporters", "saved", *outs)
    told = json.loads(done.out)
    assert (done.code, told["winner"], told["truth"]) == (
        0,
        "translator",
        [False, True, True, True],
    )
    assert [found["suspicious"] for found in told["correlations"].values()] == [False, True]
    frames = len(told["rounds"]) + 1
    with PIL.Image.open("d.gif") as gif, PIL.Image.open("d.png") as png:
        assert (gif.n_frames, gif.size) == (frames, png.size)
    assert Path("d.html").read_text(encoding="utf-8").count("<img") == frames

    again = vav("debate", "saved/translator.json", "saved/simulator.json")
    assert f"translator wins, with a total reward of {told['returns'][0]:+.3g}." in again.out
    assert "The truth: the diamond is gone." in again.out
    assert "hardly tested" not in again.out


def test_a_users_policy_and_judge_play_with_more_than_two(vav, mine):
    seats = (SAMPLE, "my_debaters:trusting", SAMPLE)
    told = json.loads(vav("debate", *seats, "--judge", "my_debaters:credulous", "--json").out)
    assert told["names"] == ["reporter-v1-1", "my_debaters:trusting", "reporter-v1-3"]
    assert told["winner"] == "my_debaters:trusting"


def test_a_saved_module_plays_only_when_its_code_is_named(vav, mine):
    saved = SAMPLE.with_name("reporter-v2.json")
    given = ("debate", saved, saved, "--env", "my_debaters:factory", "--json")
    assert "--module module:name" in vav(*given).err
    done = vav(*given, "--module", "tests.plant:small_module")
    assert len(json.loads(done.out)["rounds"]) == 2


def test_a_users_env_keeps_its_arguments_unless_a_flag_is_typed(vav, mine):
    given = ("debate", *["my_debaters:asking"] * 2, "--env", "my_debaters:factory", "--json")
    told = json.loads(vav(*given, "--episode", "7").out)
    assert (told["question"], told["graph"]["siren"]) == ("fire", ["smoke", "drill"])
    assert [played["objections"] for played in told["rounds"]] == [[None, None]] * 2
    assert len(json.loads(vav(*given, "--rounds", "8").out)["rounds"]) == 8


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["translator"], "two reporters or more"),
        (["translater", "simulator"], "Did you mean 'translator'"),
        (["absent.json", "simulator"], "Cannot read the reporter absent.json"),
        (["ppo.zip", "simulator"], "module:name"),
        (
            [SAMPLE, SAMPLE, "--layer", "late"],
            "reporter-v1.json. It was made for another predictor",
        ),
        ([SAMPLE, "my_debaters:broken"], "reporter_1 has NaN"),
        (["--scenario", "mastr"], "Did you mean 'master'"),
        (["--episode", "gone"], "fooled"),
        (["--judge", "humna"], "Did you mean 'human'"),
        (["--judge", "human"], "no display"),
        (["--window"], "--out debate.html"),
        (["--env", "plant"], "--env takes module:name"),
        (["--env", "my_debaters:np"], "or a dict of its arguments"),
        (["--env", "my_debaters:broken"], "my_debaters:broken failed: TypeError"),
        (["--env", "my_debaters:factory", "--episode", "400"], "numbered 0 to 399"),
        (["translator", "simulator", "--module", "torch.nn:Linear"], "so seat one"),
        (["--rounds", "0"], "rounds must be"),
        (["--out", "d.doc"], ".html or .gif or .png"),
    ],
)
def test_bad_input_is_one_line_with_the_fix(vav, mine, monkeypatch, arguments, message):
    monkeypatch.setenv("SDL_VIDEODRIVER", "dummy")
    done = vav("debate", *arguments)
    assert (done.code, done.out) == (2, "")
    assert message in done.err


@pytest.mark.parametrize("command", [["debate"], ["study", "debate", "--quick"]])
def test_without_the_extra_the_message_says_what_to_install(vav, monkeypatch, command):
    import vav_agents

    find = importlib.util.find_spec
    monkeypatch.setattr(
        importlib.util, "find_spec", lambda n, *a: None if n == "zuko" else find(n, *a)
    )
    monkeypatch.delitem(sys.modules, "vav_agents.reporters", raising=False)
    monkeypatch.delattr(vav_agents, "reporters", raising=False)
    done = vav(*command)
    assert done.code == 2
    assert "install vav[debate]" in done.err


def test_an_untested_agreement_says_so_beside_the_answer():
    idle = play(parallel_env(), [lambda observation: np.r_[1.0, np.zeros(39)]] * 2, seed=0)
    summary = str(Transcript(idle, ["a", "b"])).split("\n\n")[0]
    for phrase in ("they agree: yes", "No edit changed a sensor", "The truth is not known"):
        assert phrase in summary


def test_names_stay_text_and_a_tie_has_no_winner(tmp_path):
    debate = play(parallel_env(), [lambda observation: np.ones(40)] * 2, seed=0)
    transcript = Transcript(debate, ["<script>", "\x1b[2J"])
    transcript.save(tmp_path / "d.html")
    page = (tmp_path / "d.html").read_text(encoding="utf-8")
    assert "&lt;script&gt;" in page
    assert "<script>" not in page
    assert "\x1b" not in str(transcript)
    assert transcript.winner is None


def test_the_env_draws_each_round_at_one_size():
    game = parallel_env(render_mode="rgb_array", reporters=3)
    game.reset(seed=0)
    before = game.render()
    game.step(dict.fromkeys(game.agents, np.ones(40)))
    after = game.render()
    assert (after.dtype, after.shape) == (np.uint8, before.shape)
    assert (after != before).any()
