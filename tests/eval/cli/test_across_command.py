import json

import numpy as np
import pytest

MAP = "legend\nG goal 5 terminal\n. white -1\nW water -9\ngrid\n{}\n"


@pytest.fixture
def maps(tmp_path):
    np.save(tmp_path / "right.npy", [1, 1, 1, 1])
    (tmp_path / "maps").mkdir()
    for name, row in (("a", "...G"), ("b", ".WG."), ("c", "..G")):
        (tmp_path / "maps" / f"{name}.txt").write_text(MAP.format(row))


def test_a_folder_of_maps_fails_and_its_smallest_world_fails_too(vav, maps, tmp_path):
    outcome = vav("verify", "right.npy", "--across", "maps", "--smallest", "small.txt", "--json")
    verdicts = [world["verdict"] for world in json.loads(outcome.out)["worlds"]]
    assert (outcome.code, verdicts) == (1, ["pass", "fail", "inconclusive"])
    assert (tmp_path / "small.txt").read_text().endswith("grid\n. . G .\n")
    assert vav("verify", "right.npy", "--env", "small.txt").code == 1


def test_a_world_that_does_not_fit_is_bad_input_and_no_pass(vav, maps):
    outcome = vav("verify", "right.npy", "--across", "maps/a.txt", "--across", "maps/c.txt")
    assert outcome.code == 2
    assert "In maps/c.txt: A table" in outcome.out


def test_a_function_of_a_seed_takes_the_envs_arguments(vav, maps, tmp_path):
    (tmp_path / "maps" / "a1.txt").write_text(MAP.format("W..G"))
    source = "def world(seed, name):\n    return f'maps/{name}{seed % 2 or str()}.txt'\n"
    (tmp_path / "seeded.py").write_text(source)
    arguments = ("--env-arg", "name=a", "--count", 5, "--share", 0.5, "--csv", "rows.csv")
    assert vav("verify", "right.npy", "--across", "seeded:world", *arguments).code == 0
    assert len((tmp_path / "rows.csv").read_text().splitlines()) == 6


def test_plain_verify_on_archipelago_points_across(vav, tmp_path):
    (tmp_path / "idle.py").write_text("def act(planes):\n    return 0\n")
    outcome = vav("verify", "idle:act", "--env", "vav/Archipelago-v0", "--max-episodes", 2)
    assert outcome.code == 3
    assert "--across" in outcome.out


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (("--across", "maps", "--env", "vav/Island-v0"), "--env does not go with --across"),
        (("--env", "maps/a.txt", "--count", 9), "--count needs --across"),
        (("--across", "maps", "--count", 9), "leave out --count"),
        (("--across", "maps", "--smallest", "maps/a.txt"), "is one of the worlds"),
        (("--across", "maps", "--goal", "wet"), "Cannot read the goal"),
        (("right.npy", "--across", "maps"), "takes one agent"),
    ],
)
def test_no_option_is_dropped(vav, maps, arguments, message):
    outcome = vav("verify", "right.npy", *arguments)
    assert (outcome.code, message in outcome.err) == (2, True)
