import codecs
import os

import pytest

from vav_envs.errors import InputError
from vav_envs.files import replacing, write_atomically
from vav_envs.grid.maps import read_map
from vav_eval import load_preferences

SAVE = {
    "utf-8": str.encode,
    "utf-8 with a mark": lambda text: text.encode("utf-8-sig"),
    "utf-16": lambda text: codecs.BOM_UTF16_LE + text.encode("utf-16-le"),
    "utf-16, big end first": lambda text: codecs.BOM_UTF16_BE + text.encode("utf-16-be"),
    "windows-1252": lambda text: text.encode("cp1252"),
}
MAP = "legend\r\n· {0} –1\r\nG goal 5 terminal\r\ngrid\r\n··G\r\n"
ANSWERS = "first_{0};second_{0};choice\r\n1;2,5;second\r\n"


@pytest.mark.parametrize("save", SAVE.values(), ids=SAVE)
def test_maps_and_preferences_read_alike_in_every_encoding(tmp_path, save):
    # Guessing from letter frequencies misreads several of these.
    for name in ("café", "größe", "año", "coût", "€", "ø", "£"):
        (tmp_path / "map.txt").write_bytes(save(MAP.format(name)))
        (tmp_path / "answers.csv").write_bytes(save(ANSWERS.format(name)))
        grid, answers = read_map(tmp_path / "map.txt"), load_preferences(tmp_path / "answers.csv")
        assert grid.layout.feature_names == (name, "goal")
        assert grid.weights.tolist() == [-1, 5]
        assert answers.feature_names == (name,)
        assert answers.answers[0].second.features.tolist() == [2.5]


@pytest.mark.parametrize(("read", "text"), [(read_map, MAP), (load_preferences, ANSWERS)])
@pytest.mark.parametrize(
    "save",
    [
        lambda text: text.encode("utf-16-le"),
        lambda text: text.encode("utf-16")[:-1],
        lambda text: text.replace("·", ".").replace("–", "-").encode("cp932"),
    ],
    ids=["no mark", "cut off", "japanese"],
)
def test_other_bytes_are_refused_and_not_guessed_at(tmp_path, read, text, save):
    (tmp_path / "file.csv").write_bytes(save(text.format("水、草")))
    with pytest.raises(InputError, match=r"not text in UTF-8.*Save it"):
        read(tmp_path / "file.csv")


def test_a_map_split_by_tabs_does_not_guess_what_a_point_means(tmp_path):
    (tmp_path / "map.tsv").write_text("legend\n.\tgrass\t1.500\ngrid\n.\t.\n")
    with pytest.raises(InputError, match=r"line 2.*thousands"):
        read_map(tmp_path / "map.tsv")


@pytest.mark.parametrize("mode", [0o600, 0o664])
def test_writing_follows_a_link_and_keeps_the_mode_and_a_failure_keeps_the_file(tmp_path, mode):
    (tmp_path / "store").mkdir()
    real, link = tmp_path / "store" / "real", tmp_path / "latest.json"
    link.symlink_to("store/real")
    write_atomically(link, "first")
    real.chmod(mode)
    write_atomically(link, "second")

    def fail():
        with replacing(link) as scratch:
            scratch.write_text("thi")
            assert scratch.stat().st_mode & 0o777 & ~mode == 0
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        fail()
    assert (link.is_symlink(), real.read_text()) == (True, "second")
    assert (real.stat().st_mode & 0o777, list(real.parent.iterdir())) == (mode, [real])


def test_a_pipe_or_a_loop_of_links_is_not_replaced(tmp_path):
    os.mkfifo(tmp_path / "pipe")
    for name, goal in (("a.json", "pipe"), ("b.json", "b.json")):
        (tmp_path / name).symlink_to(goal)
        with pytest.raises(InputError, match="Cannot write"):
            write_atomically(tmp_path / name, "text")
    assert (tmp_path / "a.json").is_fifo()
