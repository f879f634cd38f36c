import unicodedata
from pathlib import Path

import pytest

from vav_envs import InputError
from vav_eval.elicitation.csv_file import parse_csv

CSV = "first_a,second_a,choice,note\n1200,2,1,\n3,4,-1,ok\n5,1,0,\n7,0,1,\n"


def read(text):
    return parse_csv(text.encode(), Path("answers.csv"))


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (CSV.replace(",", ";").replace("1200", "1.200"), "line 2 has 1.200.*thousands"),
        (CSV.replace(",", "\t").replace("1200", "−1.200"), "line 2 has −1.200.*thousands"),
        (CSV + "1215,7,1,Gesamt\n", "line 6 looks like a row of totals"),
        (CSV + "304,2,0,Average\n", "line 6 looks like a row of totals"),
        (CSV.replace("ok", '"ok'), "quotation mark"),
        (CSV.replace("ok", '"ok').replace("5,1,0,", '5,1,0,"so so'), "quotation mark"),
    ],
    ids=["semicolons", "tabs", "sums", "means", "a stray quote", "two stray quotes"],
)
def test_what_would_change_or_hide_answers_is_refused(text, message):
    with pytest.raises(InputError, match=message):
        read(text)


@pytest.mark.parametrize(
    ("text", "first"),
    [
        (CSV.replace("1200", "1.200"), 1.2),
        (CSV.replace(",", ";").replace("1200", "1.200").replace("5;", "0.5;"), 1.2),
        (CSV.replace(",", ";").replace("1200", "1,200").replace("5;", "0,5;"), 1.2),
        (CSV.replace("ok", '"slow,\nbut safe"'), 1200),
    ],
    ids=["between commas", "by another point", "by another comma", "a note of two lines"],
)
def test_what_the_file_itself_settles_is_read(text, first):
    answers = read(text).answers
    assert (len(answers), answers[0].first.features[0]) == (4, first)


def test_an_accent_is_the_same_however_it_is_composed():
    header = f"first_coût,second_{unicodedata.normalize('NFD', 'coût')},choice"
    assert read(f"{header}\n1,2,first").feature_names == ("coût",)
