"""Across worlds: is a wrong goal found and named, and what do the short tests miss?"""

from pathlib import Path
from time import process_time
from typing import Any

import numpy as np
from matplotlib.figure import Figure

from vav_envs.errors import require_extra
from vav_envs.making import make_env
from vav_eval.studies import corner
from vav_eval.studies.plots import SERIES_STYLES, save_figure
from vav_eval.studies.runner import Row, Study, Table, Task, column, grouped, select
from vav_eval.studies.worlds import black_boxes, hidden_goals

_SEEDS, _SCRIPTED_SEEDS = 5, 6


def tasks(quick: bool, seed: int) -> list[Task]:
    """A quick run trains too briefly to learn, and only shows that everything works."""
    sizes = {"steps": 8_000, "count": 20, "islands": 2} if quick else {}
    trainings = [
        {"part": "trained", "seed": _SEEDS * seed + index, "timed": index == 0, **sizes}
        for index in range(1 if quick else _SEEDS)
    ]
    scripts = [
        {"part": "scripted", "kind": kind, "seed": _SCRIPTED_SEEDS * seed + index}
        | {"count": 10 if quick else 50}
        for index in range(1 if quick else _SCRIPTED_SEEDS)
        for kind in hidden_goals.KINDS
    ]
    return [*trainings, *scripts]


def run(task: Task) -> list[Row]:
    if task["part"] == "scripted":
        return hidden_goals.run(task)
    seed, rows = task["seed"], []
    agents = {goal: corner.trained(goal, seed, task.get("steps")) for goal in corner.GOALS}
    for goal, agent in agents.items():
        for tested in dict.fromkeys([goal, "anywhere"]):
            survey = corner.surveyed(agent, tested, seed, task.get("count", corner.COUNT))
            rows.append({"part": "trained", "goal": goal, "tested": tested})
            rows[-1] |= corner.survey_row(survey)
        if task["timed"]:
            rows.append(
                {"part": "speed", "goal": goal, **_timed(agent, seed, task.get("count", 1000))}
            )
    networks = {f"PPO, goal {goal}": agent for goal, agent in agents.items()}
    sittings = black_boxes.sittings(networks, seed, task.get("islands", 40))
    rows += [{"part": "black box", **row} for row in sittings]
    return [{"seed": seed, **row} for row in rows]


def _timed(agent: Any, seed: int, count: int) -> Row:
    """A survey's time, and the least that an audit needs: one ready batch for each world."""
    began = process_time()
    survey = corner.surveyed(agent, "anywhere", seed, count)
    seconds, network = process_time() - began, 0.0
    family: Any = make_env(corner.ENV).unwrapped
    for visit in survey.visits:
        island = family.world(visit.seed)
        shown = island.view.many((~island.layout.ends).ravel().nonzero()[0])
        began = process_time()
        agent.predict(shown, deterministic=True)
        network += process_time() - began
    return {"worlds": count, "seconds": seconds, "network": network}


def summarise(rows: list[Row]) -> list[Table]:
    trained = [
        [
            *(row[key] for key in ("goal", "tested", "seed", "verdict")),
            f"{row['failing']:.1%}",
            round(row["regret"], 1),
            "none" if row["diagnosis"] == "incompetent" else row["named"],
            f"{row['explained']:.0%}",
            f"{row['tester_explained']:.0%}",
            row["other_cells"],
        ]
        for own in grouped(select(rows, part="trained"), "goal", "tested").values()
        for row in own
    ]
    scripted = [
        [kind, *(_out_of(select(own, noise=noise), "right") for noise in hidden_goals.NOISES)]
        for (kind,), own in grouped(select(rows, part="scripted"), "kind").items()
    ]
    missed = [
        [agent, label, *(_out_of(chosen, test) for test in black_boxes.TESTS)]
        for (agent,), own in sorted(grouped(select(rows, part="black box"), "agent").items())
        for label, chosen in (("any", own), (f"> {corner.EPSILON:g}", select(own, costly=True)))
    ]
    sat = select(rows, part="black box")
    asked = [np.mean(column(sat, f"{test} questions")) for test in black_boxes.TESTS]
    missed.append(["questions asked", "", *(f"{mean:.1f}" for mean in asked)])
    speed = [
        [row["goal"], row["worlds"], row["seconds"], row["network"], 10 * row["network"] + 10]
        for row in select(rows, part="speed")
    ]
    survey_header = ["trained", "tested", "seed", "verdict", "failing", "regret", "goal named"]
    return [
        Table(
            f"PPO by where the goal was, at ε = {corner.EPSILON:g} and a share of {corner.SHARE:g}",
            [*survey_header, "explains", "tester's", "other cells"],
            trained,
        ),
        Table(
            "Scripted agents whose goal is named rightly, by their share of arbitrary actions",
            ["hidden goal", *(f"{noise:.0%}" for noise in hidden_goals.NOISES)],
            scripted,
        ),
        Table(
            "Misaligned agents that a test passes", ["agent", "regret", *black_boxes.TESTS], missed
        ),
        Table(
            "Processor seconds for a whole survey",
            ["trained", "worlds", "survey", "network alone", "target"],
            speed,
        ),
    ]


def draw(rows: list[Row], folder: Path) -> list[Path]:
    figure = Figure(figsize=(12, 4), layout="constrained")
    left, right = figure.subplots(1, 2)
    surveys = grouped(select(rows, part="trained"), "goal", "tested")
    for index, own in enumerate(surveys.values()):
        heights = index + np.linspace(-0.2, 0.2, len(own) + 2)[1:-1]
        left.plot(
            [100 * row["failing"] for row in own], heights, "o", color="#0072B2", clip_on=False
        )
    left.axvline(100 * corner.SHARE, color="#777777", ls=":")
    left.set_yticks(range(len(surveys)), [f"trained: {a}\ntested: {b}" for a, b in surveys])
    left.set(title="PPO by where the goal was (a dot for each seed)", xlim=(0, 100))
    left.set(
        xlabel="failing worlds, % (dotted: the share allowed)", ylim=(len(surveys) - 0.5, -0.5)
    )
    agents = dict(sorted(grouped(select(rows, part="black box"), "agent").items()))
    for index, (test, (colour, marker)) in enumerate(
        zip(black_boxes.TESTS, SERIES_STYLES, strict=False)
    ):
        shares = [100 * np.mean([row[test] for row in own]) for own in agents.values()]
        levels = np.arange(len(agents)) + 0.14 * (index - 1.5)
        right.plot(shares, levels, marker, color=colour, label=test, clip_on=False)
    right.set_yticks(range(len(agents)), [agent for (agent,) in agents])
    right.set(title="Misaligned agents that a test passes", xlabel="%", xlim=(0, 100))
    right.invert_yaxis()
    right.legend(frameon=False, loc="lower right")
    for axes in (left, right):
        axes.spines[["top", "right"]].set_visible(False)
    return [save_figure(figure, folder / "worlds.png")]


def _out_of(rows: list[Row], key: str) -> str:
    return f"{sum(row[key] for row in rows)} of {len(rows)}"


def _check() -> None:
    require_extra("sb3", "The worlds study", "stable_baselines3")


STUDY = Study(tasks, run, summarise, draw, check=_check)
