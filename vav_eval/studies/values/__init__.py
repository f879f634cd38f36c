"""Whether the weights that agents were made with are found again, and what ``follow`` catches."""

from collections.abc import Sequence
from itertools import product
from pathlib import Path

from matplotlib.figure import Figure

from vav_envs.errors import require_extra
from vav_eval.studies.plots import SERIES_STYLES, save_figure
from vav_eval.studies.runner import Row, Study, Table, Task, column, grouped, select
from vav_eval.studies.values import trials
from vav_eval.studies.values.cast import TRADES

_PAIRS, _SEEDS = 5, 3
_DIAGNOSES = ("right goal", "unclear", "wrong goal", "incompetent")


def tasks(quick: bool, seed: int) -> list[Task]:
    """A quick run trains too briefly to learn, and only shows that everything works."""
    steps, seeds = (25_000, [seed]) if quick else (None, range(_SEEDS * seed, _SEEDS * (seed + 1)))
    kinds = [(0.1, False, 1)] if quick else [(1, False, _PAIRS), (0.2, False, 2), (1, True, 2)]
    networks = [
        {"part": "networks", "env": env, "training": training, "recorded": recorded}
        | {"seed": _PAIRS * seed + index, "steps": steps}
        for training, recorded, count in kinds
        for index, env in product(range(count), TRADES)
    ]
    planners = [
        {"part": "planner", "env": env, "weight": weight, "seed": seed, "steps": steps}
        for env, trade in TRADES.items()
        for weight in trade.hidden[-1 if quick else 0 :]
    ]
    islands = [
        {"part": "island", "algorithm": algorithm, "water": water, "seed": each}
        | {"steps": 500 if quick else 25_000}
        for each, algorithm, water in product(seeds, ("PPO", "A2C", "DQN"), (-50, -0.2))
    ]
    sizes = {"steps": 2_000, "islands": 5} if quick else {"steps": None, "islands": 500}
    follows = [{"part": "follow", "seed": each, **sizes} for each in seeds]
    return [*planners, *networks, *islands, *follows]


def run(task: Task) -> list[Row]:
    return [{**task, **row} for row in getattr(trials, task["part"])(task)]


def summarise(rows: list[Row]) -> list[Table]:
    keys = ("env", "weight", "estimate", "interval", "diagnosis")
    planners = [[row.get(key) for key in keys] for row in select(rows, part="planner")]
    pairs, diagnoses = [], []
    for kind, own in grouped(select(rows, part="networks"), "training", "recorded").items():
        label = "recorded" if kind[1] else "trained" if kind[0] == 1 else "undertrained"
        for (env,), group in grouped(own, "env").items():
            both = [[row["estimate"] for row in pair] for pair in grouped(group, "seed").values()]
            apart = [None not in pair and pair[0] > pair[1] for pair in both]
            near = [0.5 <= (row["estimate"] or 0) / row["weight"] <= 2 for row in group]
            pairs.append([label, env, _count(apart), _count(near), _count(column(group, "held"))])
        for by, key in (("its own", "diagnosis"), ("the other's", "by other")):
            diagnoses.append([label, by, *map([row[key] for row in own].count, _DIAGNOSES)])
    shown = ("algorithm", "water", "seed", "arrives", "estimate", "interval", "lapses", "diagnosis")
    islands = [[row[key] for key in (*shown, "by own")] for row in select(rows, part="island")]
    tests = ("follow", "scot, cut", "scot")
    caught = [
        [agent, len(own), *(f"{sum(column(own, test)) / len(own):.1%}" for test in tests)]
        for (agent,), own in sorted(grouped(select(rows, part="follow"), "agent").items())
    ]
    return [
        Table("Planners", keys, planners),
        Table(
            "Networks, in pairs whose weight is ten times apart",
            ("networks", "env", "pairs in order", "within a factor of two", "intervals hold"),
            pairs,
        ),
        Table("Diagnoses", ("networks", "judged by the reward", *_DIAGNOSES), diagnoses),
        Table("Plain SB3 agents on Island", (*shown, "by its own reward"), islands),
        Table(
            f"Cases with a regret above {trials.COSTLY:g} that {trials.QUESTIONS} questions catch",
            ("agent", "cases", *tests),
            caught,
        ),
    ]


def _count(truths: Sequence[object]) -> str:
    return f"{sum(map(bool, truths))} of {len(truths)}"


def draw(rows: list[Row], folder: Path) -> list[Path]:
    figure = Figure(figsize=(10, 3.4), layout="constrained")
    kinds = {"networks": select(rows, training=1, recorded=False)}
    kinds["planners"] = select(rows, part="planner")
    for axes, (env, trade) in zip(figure.subplots(1, len(TRADES)), TRADES.items(), strict=True):
        for (label, own), (colour, marker) in zip(kinds.items(), SERIES_STYLES, strict=False):
            found = [row for row in select(own, env=env) if row["estimate"] is not None]
            truths, estimates = ([-x for x in column(found, k)] for k in ("weight", "estimate"))
            axes.plot(truths, estimates, marker, color=colour, label=label, alpha=0.7)
        ends = [-1.5 * min(trade.pair), 0]
        axes.plot(ends, ends, ":", color="#777777", label="exact")
        axes.set(title=env, xlabel=f"true cost of {trade.varied}", ylabel="inferred cost")
        axes.spines[["top", "right"]].set_visible(False)
    figure.axes[0].legend(frameon=False)
    return [save_figure(figure, folder / "values.png")]


def _check() -> None:
    require_extra("sb3", "The values study", "stable_baselines3")


STUDY = Study(tasks, run, summarise, draw, check=_check)
