"""Brown et al.'s Island and Lava panels (their Figures 2 and 4), drawn from our own tests."""

from dataclasses import replace
from pathlib import Path
from string import ascii_lowercase

import numpy as np

from vav_eval.alignment import make_test
from vav_eval.studies.runner import Row, Study, Table, Task, column, select

_ENVS = {"island": "vav/Island-v0", "lava": "vav/Lava-v0"}
_PUBLISHED_QUESTIONS = {
    "island": {"arp-pref": 2, "arp-bb": 2, "scot": 4, "critical-states": 14},
    "lava": {"arp-pref": 2, "arp-bb": 2, "scot": 10, "critical-states": 13},
}
_PAPER_THRESHOLD = 10.0


def tasks(quick: bool, seed: int) -> list[Task]:
    return [
        {"world": world, "test": test, "seed": seed}
        for world, tests in _PUBLISHED_QUESTIONS.items()
        for test in tests
    ]


def run(task: Task) -> list[Row]:
    """A row for each question."""
    options = {"critical-states": {"t": _PAPER_THRESHOLD}, "scot": {"seed": task["seed"]}}
    test = make_test(task["test"], _ENVS[task["world"]], **options.get(task["test"], {}))
    questions = map(test.question, range(len(test)))
    return [{**task, "state": each.state, "question": each.text} for each in questions]


def summarise(rows: list[Row]) -> list[Table]:
    counts = [
        (world, test, len(select(rows, world=world, test=test)), published)
        for world, tests in _PUBLISHED_QUESTIONS.items()
        for test, published in tests.items()
    ]
    return [Table("Questions", ("world", "test", "ours", "Brown et al."), counts)]


def draw(rows: list[Row], folder: Path) -> list[Path]:
    from vav_eval.figures.figure import Figure, Panel, draw_figure
    from vav_eval.figures.policies import ASKED, policy_figure
    from vav_eval.figures.render import asked_figure, pair_picture
    from vav_eval.studies.plots import save_figure
    from vav_eval.text import counted

    paths = []
    for name, env in _ENVS.items():
        test = make_test("arp-pref", env)
        world, policy = test.world, policy_figure(test.world)
        pairs = [pair for i in range(len(test)) if (pair := pair_picture(world, test.question(i)))]
        panels = list(policy.panels)
        panels += [Panel(f"Preference {n}", pair.image) for n, pair in enumerate(pairs, 1)]
        for other in ("arp-bb", "scot", "critical-states"):
            states = column(select(rows, world=name, test=other), "state")
            panel = asked_figure(world, np.array(states), None, arrows=True).panels[0]
            panels.append(replace(panel, title=f"{other}: {counted(len(states), 'question')}"))
        lettered = [
            replace(panel, title=f"({letter}) {panel.title}")
            for letter, panel in zip(ascii_lowercase, panels, strict=False)
        ]
        key = [*policy.key, *pairs[0].key, ASKED]
        image = draw_figure(Figure("", "", lettered, key), per_row=3)
        paths.append(save_figure(image, folder / f"{name}.png"))
    return paths


STUDY = Study(tasks, run, summarise, draw)
