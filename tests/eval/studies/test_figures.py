import csv
from collections import Counter

import PIL.Image


def test_the_study_draws_both_worlds_with_the_papers_numbers_of_questions(vav):
    outcome = vav("study", "figures", "--out", "panels")
    assert outcome.code == 0
    with open("panels/figures.csv", encoding="utf-8-sig") as file:
        asked = Counter((row["world"], row["test"]) for row in csv.DictReader(file))
    for world, critical in (("island", 14), ("lava", 13)):
        assert asked[world, "arp-pref"] == asked[world, "arp-bb"] == 2
        assert asked[world, "critical-states"] == critical
        with PIL.Image.open(f"panels/{world}.png") as picture:
            assert picture.width > 1500
