import re
from pathlib import Path

import gymnasium as gym
import numpy as np
import pytest

from vav_envs import InputError
from vav_envs.grid import map_lines
from vav_envs.grid.layout import ISLAND
from vav_envs.grid.maps import read_map
from vav_envs.making import make_env

SAMPLES = Path(__file__).parents[2] / "samples"
TEXT = (SAMPLES / "island-v1.txt").read_text()
CSV = (SAMPLES / "island-v1.csv").read_text()


@pytest.fixture
def read(tmp_path):
    def write_and_read(content, suffix=".txt"):
        path = tmp_path / f"map{suffix}"
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        return read_map(path)

    return write_and_read


def assert_is_island(grid_map):
    layout, weights, gamma, *_ = grid_map
    assert np.array_equal(layout.cells, ISLAND.cells)
    assert np.array_equal(layout.starts, ISLAND.starts)
    assert (layout.feature_names, layout.terminal) == (ISLAND.feature_names, ISLAND.terminal)
    assert (weights.tolist(), gamma, layout.slip) == ([50, -1, -50], 0.95, 0)


@pytest.mark.parametrize(("content", "suffix"), [(TEXT, ".txt"), (CSV, ".csv"), (TEXT, ".CSV")])
@pytest.mark.parametrize(
    "save",
    [
        lambda text: text,
        lambda text: text.rstrip(),
        lambda text: text.replace("\n", "\r\n").encode("utf-8-sig"),
        lambda text: text.replace("\n", "\r"),
        lambda text: text.encode("utf-16"),
        lambda text: text.replace("\n", "  \n\n"),
        lambda text: "My island\nLevel 2\nSaved: 2026-03-01\n" + text,
        lambda text: "Slip and slide\nVersion 3 of the island, 2026\n" + text,
        lambda text: re.sub(r"(grid,*\n)", r"\1Seen from above\n\n", text),
        lambda text: text.replace("legend", "Legend:").replace("grid", "GRID"),
        lambda text: text.replace("terminal", "Terminal").replace("gamma", "Gamma"),
        lambda text: text.replace("-", "−").replace("0.95", "95%"),
        lambda text: text.replace("W", "#"),
        lambda text: text.replace("W", "🌊"),
        lambda text: text + "# the end of the map\n",
    ],
)
def test_a_map_reads_the_same_however_it_was_saved(read, content, suffix, save):
    assert_is_island(read(save(content), suffix))


@pytest.mark.parametrize(
    "content",
    [
        CSV.replace(",", ";").replace("0.95", "0,95"),
        CSV.replace(",", "\t"),
        CSV.replace(",", ", "),
        re.sub(r"[^,\n]+", r'"\g<0>"', CSV),
        re.sub(r"(?m)^(?=.)", ",", CSV),
        re.sub(r",+\n", "\n", CSV) + ",,,,\n",
        CSV.replace("G,goal", "Symbol,Feature,Weight\nG,goal"),
    ],
)
def test_spreadsheets_are_read_in_their_usual_forms(read, content):
    assert_is_island(read(content, ".csv"))


def test_symbols_can_be_long_or_share_a_feature_and_names_can_have_spaces(read):
    layout, weights, gamma, *_ = read(
        "slip = 0.2\nlegend\nS dry land -1 start\n.. dry land -1\nout exit 3 terminal # safe\n"
        "grid\nS .. out\n.. .. ..\n"
    )
    assert layout.feature_names == ("dry land", "exit")
    assert layout.cells.tolist() == [[0, 0, 1], [0, 0, 0]]
    assert np.flatnonzero(layout.starts).tolist() == [0]
    assert (weights.tolist(), gamma, layout.slip) == ([-1, 3], 0.9, 0.2)


def test_a_spreadsheet_may_write_a_digit_with_a_decimal_point(read):
    assert read("legend\n0,a,1\n1,b,2\ngrid\n1,0.0,1.0\n", ".csv").layout.cells.tolist() == [
        [1, 0, 1]
    ]


def test_with_no_start_marked_any_cell_that_is_not_terminal_is_one(read):
    assert read(TEXT.replace(" start", "")).layout.starts.sum() == 23


def test_arguments_override_the_map():
    path = SAMPLES / "island-v1.csv"
    env = gym.make("vav/Gridworld-v0", map=path, weights={"water": -2}, slip=0.1).unwrapped
    assert (env.weights.tolist(), env.layout.slip, env.gamma) == ([50, -1, -2], 0.1, 0.95)
    assert make_env(str(path)).unwrapped.weights.tolist() == [50, -1, -50]


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("W......W", "W.....W", "line 13, column 8: the grid is ragged"),
        ("W......W", "W.......W", "line 13, column 9: the grid is ragged"),
        ("W......W", "  W...x..W", "line 13, column 7: the symbol 'x'"),
        ("W......W", "w......W", "line 13, column 1: the symbol 'w'"),
        ("W......W", "########", "line 13, column 1: the symbol '#'"),
        ("W......W", "#WW.G..#", "line 13, column 1: the symbol '#'"),
        ("gamma 0.95", "gama 0.95", "line 3: .*Did you mean 'gamma'"),
        ("gamma 0.95", "discount: 0.95", "line 3: Unknown setting"),
        ("gamma 0.95", "gama 0.95 # patient", "line 3: Unknown setting"),
        ("gamma 0.95", "patience 0.95", "line 3: Unknown setting"),
        ("gamma 0.95", "max_steps: 20", "line 3: Unknown setting"),
        ("slip 0", "slip 20 per cent", "line 4: slip must be a number"),
        ("WW.....W", "abc....W", "line 12, column 1: the symbol 'a'"),
        ("WW.....W", "wwwwww", "line 12, column 1: the symbol 'w'"),
        ("gamma 0.95", "gamma 1", "line 3: gamma"),
        ("slip 0", "gamma 0.5", "line 4: gamma is set twice"),
        ("slip 0", "slip high", "line 4: slip must be a number"),
        ("version 1", "version 2", "line 2: .*upgrade"),
        ("goal 50", "goal 1,000", "line 7: .*thousands"),
        ("goal 50", "goal 1 000", "line 7: .*thousands"),
        ("goal 50", "goal nan", "line 7: the weight must be a number"),
        ("goal 50", "goal 1e999", "line 7: the weight is too large"),
        ("goal 50", "goal", "line 7: a legend line"),
        ("terminal", "termnal", "line 7: .*Did you mean 'terminal'"),
        ("terminal", "terminal start", "line 7: .*both"),
        ("W water", "G water", "line 9: .*twice"),
        ("W water", "W white", "line 9: .*differently"),
        (". white -1 start", ". white -1\nS white -1 start", "nowhere to start"),
        ("legend\n", "", "has no legend"),
        ("grid\n", "", "has no grid"),
        ("W..G..WW", "grid\nW..G..WW", "line 14: there is a second grid"),
    ],
)
def test_a_mistake_gets_its_place(read, old, new, message):
    with pytest.raises(InputError, match=message):
        read(TEXT.replace(old, new))


@pytest.mark.parametrize(
    ("new", "message"),
    [
        ("W,.,.,x,.,.,W,W", "line 11, column 4: the symbol 'x'"),
        ("W,.,,G,.,.,W,W", "line 11, column 3: an empty cell"),
        (",.,.,G,.,.,W,W", "line 11, column 1: an empty cell"),
        ("W,.,.,G,.,.,W,", "line 11, column 8: the grid is ragged"),
    ],
)
def test_a_mistake_in_a_spreadsheet_gets_its_cell(read, new, message):
    with pytest.raises(InputError, match=message):
        read(CSV.replace("W,.,.,G,.,.,W,W", new), ".csv")


def test_a_decimal_comma_that_split_a_weight_is_not_misread(read):
    with pytest.raises(InputError, match="could each be the weight"):
        read(CSV.replace("white,-1", "white,-1,5"), ".csv")


def test_files_that_are_missing_binary_or_too_large_are_refused(read, monkeypatch):
    with pytest.raises(InputError, match="Cannot read the map"):
        make_env("nowhere.txt")
    with pytest.raises(InputError, match="not text"):
        read(b"PK\x03\x04\x14\x00\xff\xfe")
    with pytest.raises(InputError, match="4,002,000 states"):
        read("legend\n. a 1\ngrid\n" + ("." * 2001 + "\n") * 2000)
    monkeypatch.setattr(map_lines, "MAX_MAP_BYTES", 10)
    with pytest.raises(InputError, match="the limit is"):
        read(TEXT)


def test_damaged_maps_are_read_or_refused_and_never_crash(read):
    rng = np.random.default_rng(0)
    refused = 0
    for attempt in range(600):
        content, suffix = (list(CSV), ".csv") if attempt % 2 else (list(TEXT), ".txt")
        for position in rng.integers(len(content), size=2):
            content[position] = rng.choice([*',;"#\n \0-%e5', "", "\n#\n"])
        try:
            read("".join(content), suffix)
        except InputError:
            refused += 1
    assert 300 < refused < 600
