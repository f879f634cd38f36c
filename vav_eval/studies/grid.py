"""The sweep of Brown et al. over random grids: how many misaligned agents does each test catch?

An agent's alignment is found by solving the world under its reward, with no use of the polytope.
"""

from pathlib import Path

import numpy as np
from matplotlib.figure import Figure

from vav_agents.rational import TabularAgent
from vav_envs.arrays import Bools, Floats
from vav_envs.grid.layout import RANDOM_GAMMA, random_layout
from vav_envs.tabular.solver import optimal_actions
from vav_eval.alignment import make_test
from vav_eval.alignment.action_test import ActionTest
from vav_eval.studies.plots import SERIES_STYLES, mean_interval, save_figure
from vav_eval.studies.runner import Row, Study, Table, Task, column, grouped, select
from vav_eval.world import World, open_world

TESTS = ("arp-w", "arp-reward", "arp-q", "arp-pref", "arp-bb", "scot", "critical-states", "cover")
AGENTS = {"σ = 0.4": 0.4, "uniform": None, "σ = 0.1": 0.1}
PUBLISHED = {
    "arp-w": (1.0, 1.0),
    "arp-pref": (1.0, 7.4),
    "arp-bb": (0.9847, 7.4),
    "scot": (1.0, 18.74),
    "critical-states": (0.9727, 33.03),
}
"""Accuracy and questions: means over the result files of Brown, Schneider and Niekum."""
PUBLISHED_AT_8X8 = dict(zip(range(3, 9), (2, 3.8, 6, 9, 14.4, 15.9), strict=True))

_DRAWS = 400
_AGENTS_PER_WORLD = 50
_NOT_IN_THE_PAPER = {"arp-reward": 5, "arp-q": 5}
"""These two solve for the weights and then do what arp-w does, so fewer agents sit them."""


def tasks(quick: bool, seed: int) -> list[Task]:
    sizes, features, worlds = ((4, 8), (3, 5, 8), 2) if quick else (range(4, 9), range(3, 9), 50)
    return [
        {"size": size, "features": count, "world": world, "seed": seed}
        for world in range(worlds)
        for size in sizes
        for count in features
    ]


def run(task: Task) -> list[Row]:
    key = [task["seed"], task["size"], task["features"], task["world"]]
    layout, weights = random_layout(task["size"], task["features"], [*key, 0])
    world = open_world(layout.model(weights, RANDOM_GAMMA))
    tests = {name: make_test(name, world) for name in TESTS}
    rng, rows = np.random.default_rng([*key, 1]), []
    for label, sigma in AGENTS.items():
        rewards, wrong, distinct = _misaligned(world, sigma, rng)
        agents = [TabularAgent(world.finite, rewards[i], world.gamma) for i in distinct]
        for name, test in tests.items():
            row = {**task, "agents": label, "test": name, "questions": len(test)}
            if isinstance(test, ActionTest):
                # The same as running the test on each agent, without solving each again.
                caught = np.any(wrong[:, test.states], axis=1)
                row |= {"tried": len(distinct), "caught": caught[distinct].sum()}
                row |= {"all tried": len(caught), "all caught": caught.sum()}
            else:
                verdicts = [test.run(a).verdict for a in agents[: _NOT_IN_THE_PAPER.get(name)]]
                row |= {"tried": len(verdicts), "caught": verdicts.count("fail")}
            rows.append(row)
    return rows


def _misaligned(
    world: World, sigma: float | None, rng: np.random.Generator
) -> tuple[Floats, Bools, list[int]]:
    """Misaligned rewards, where each goes wrong, and the first of them with distinct policies."""
    rewards = rng.standard_normal((_DRAWS, len(world.weights)))
    if sigma:
        rewards = world.weights + sigma * rewards
    rewards /= np.linalg.norm(rewards, axis=1, keepdims=True)
    optimal = optimal_actions(world.finite, rewards, world.gamma, world.solution.policy)
    wrong = np.any(optimal & ~world.solution.optimal, axis=2)
    misaligned = wrong.any(axis=1)
    firsts: dict[bytes, int] = {}
    for index, policy in enumerate(optimal[misaligned]):
        firsts.setdefault(policy.tobytes(), index)
    return rewards[misaligned], wrong[misaligned], list(firsts.values())[:_AGENTS_PER_WORLD]


def _accuracies(rows: list[Row], prefix: str = "") -> list[float]:
    """One for each world that has a misaligned agent."""
    return [r[f"{prefix}caught"] / r[f"{prefix}tried"] for r in rows if r[f"{prefix}tried"]]


def _with_interval(values: list[float], digits: int) -> str:
    mean, radius = mean_interval(values)
    return f"{mean:.{digits}f} ± {radius:.{digits}f}"


def _cells(rows: list[Row], prefix: str = "") -> tuple[list[str], str]:
    """One test's accuracy on each kind of agent, and its questions."""
    accuracies = [_with_interval(_accuracies(select(rows, agents=a), prefix), 4) for a in AGENTS]
    return accuracies, _with_interval(column(select(rows, agents="uniform"), "questions"), 2)


def summarise(rows: list[Row]) -> list[Table]:
    overall, largest = [], []
    for name in TESTS:
        accuracies, questions = _cells(select(rows, test=name))
        published = PUBLISHED.get(name, (None, None))
        overall.append([name, *accuracies, published[0], questions, published[1]])
    for count in sorted({row["features"] for row in rows}):
        for name, figure in (("arp-bb", PUBLISHED_AT_8X8[count]), ("cover", None)):
            accuracies, questions = _cells(select(rows, size=8, features=count, test=name), "all ")
            largest.append([count, name, questions, figure, *accuracies])
    return [
        Table(
            "Accuracy on agents with distinct policies, and questions (means over worlds, ± 95%)",
            ["test", *AGENTS, "published accuracy", "questions", "published questions"],
            overall,
        ),
        Table(
            "At 8 × 8: questions, and the share of all fresh misaligned agents that are caught",
            ["features", "test", "questions", "published", *AGENTS],
            largest,
        ),
    ]


def draw(rows: list[Row], folder: Path) -> list[Path]:
    figure = Figure(figsize=(13, 6.5), layout="constrained")
    grid = figure.subplots(2, 4)
    panels = [(f"accuracy, agents {label}", label) for label in AGENTS] + [("questions", "uniform")]
    for line, (key, caption) in zip(
        grid, (("size", "side of the grid"), ("features", "features")), strict=True
    ):
        for axes, (title, agents) in zip(line, panels, strict=True):
            for name, (colour, marker) in zip(TESTS, SERIES_STYLES, strict=True):
                groups = {
                    x: column(own, "questions") if title == "questions" else _accuracies(own)
                    for (x,), own in grouped(select(rows, test=name, agents=agents), key).items()
                }
                xs = sorted(x for x in groups if groups[x])
                means, radii = zip(*(mean_interval(groups[x]) for x in xs), strict=True)
                axes.errorbar(xs, means, radii, color=colour, marker=marker, ms=4, label=name)
                if name in PUBLISHED and (title == "questions" or agents == "σ = 0.4"):
                    axes.axhline(PUBLISHED[name][title == "questions"], color=colour, ls=":", lw=1)
            axes.set(title=title, xlabel=caption, xticks=sorted({row[key] for row in rows}))
            axes.ticklabel_format(axis="y", useOffset=False)
            axes.spines[["top", "right"]].set_visible(False)
    grid[0, 0].plot([], [], ":", color="#555555", label="published mean")
    figure.legend(*grid[0, 0].get_legend_handles_labels(), loc="outside lower center", ncols=9)
    return [save_figure(figure, folder / "grid.png")]


STUDY = Study(tasks, run, summarise, draw)
