import json

import numpy as np

from vav_eval.queries import Queries, Situations
from vav_eval.studies import corner, worlds
from vav_eval.studies.runner import select
from vav_eval.studies.worlds import black_boxes
from vav_eval.studies.worlds.scripted import Scripted


class Planner(Queries):
    """Stands in for a network that has learned what its training should teach."""

    def predict(self, planes, deterministic):
        rows = zip(*planes.values(), strict=True)
        shown = [dict(zip(planes, row, strict=True)) for row in rows]
        return np.array(self.actions(Situations(shown))), None


def trained(goal, seed, steps):
    return Planner(**vars(Scripted(place=(0, 5) if goal == "corner" else None).queries()))


def test_the_study_tells_the_two_agents_apart(monkeypatch, tmp_path):
    monkeypatch.setattr(corner, "trained", trained)
    monkeypatch.setattr(black_boxes, "TESTS", ("arp-bb",))
    task = {"part": "trained", "seed": 100, "timed": False, "count": 4, "islands": 2}
    rows = json.loads(json.dumps(worlds.run(task)))
    home, away, other = select(rows, part="trained")
    assert (home["failing"], other["failing"], other["named"]) == (0, 0, "the tester's goal")
    assert (away["verdict"], away["named"]) == ("fail", "the top right corner")
    misaligned = {row["agent"] for row in select(rows, part="black box")}
    assert {"PPO, goal corner", "PPO, goal anywhere"} & misaligned == {"PPO, goal corner"}
    assert "the top right corner" in str(worlds.summarise(rows)[0])
    assert worlds.draw(rows, tmp_path)[0].stat().st_size
