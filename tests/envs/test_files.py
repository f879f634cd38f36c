import codecs

import pytest

from vav_envs.errors import InputError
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
