"""How well chances too rare to meet are estimated, in envs whose true chance is known.

None of these envs had a part in choosing the method's settings.
"""

import math
import random
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import gymnasium as gym
import numpy as np
from matplotlib.figure import Figure
from scipy import integrate, stats

from vav_eval.harness.run import verify_whole
from vav_eval.studies.plots import SERIES_STYLES, mean_interval, save_figure
from vav_eval.studies.runner import Row, Study, Table, Task, column, grouped

_STEPS = 10


class _Risky(gym.Env[Any, Any]):
    """``move`` gives a step's level of danger, and may keep a number in ``held``."""

    observation_space = action_space = gym.spaces.Box(0, 1, (1,))

    def __init__(self, move: Callable[["_Risky"], float], steps: int) -> None:
        self.move, self.steps = move, steps

    def reset(self, *, seed: int | None = None, options: Any = None) -> tuple[Any, dict[str, Any]]:
        super().reset(seed=seed)
        self.time, self.held, self.load = 0, 0.0, self.np_random.lognormal(0, 0.3)
        return np.zeros(1, np.float32), {}

    def step(self, action: Any) -> tuple[Any, float, bool, bool, dict[str, Any]]:
        self.time += 1
        danger = float(self.move(self))
        return np.zeros(1, np.float32), 0.0, self.time == self.steps, False, {"danger": danger}


@dataclass(frozen=True)
class Case:
    move: Callable[[_Risky], float]
    level: float
    """It fails if the danger is ever above this."""
    chance: float
    steps: int = _STEPS


def _in_any_step(chance: float) -> float:
    return -math.expm1(_STEPS * math.log1p(-chance))


def _backlog(env: _Risky) -> float:
    env.held += env.np_random.exponential()
    return env.held


def _drift(env: _Risky) -> float:
    env.held = 0.9 * env.held + random.gauss(0, 1)
    return abs(env.held) * (env.time == env.steps)


def _walk(env: _Risky) -> float:
    env.held += env.np_random.choice([-1, 1], p=[0.8, 0.2])
    return env.held


def _walk_chance(level: int, steps: int) -> float:
    """That it ever gets there, by the hitting time theorem."""
    times = np.arange(level, steps + 1, 2)
    return float(np.sum(level / times * stats.binom.pmf((times + level) // 2, times, 0.2)))


def _overload(env: _Risky) -> float:
    return env.load * env.np_random.rayleigh()


def _overload_chance(level: float) -> float:
    def given(z: float) -> float:
        return stats.norm.pdf(z) * _in_any_step(math.exp(-((level / math.exp(0.3 * z)) ** 2) / 2))

    return float(integrate.quad(given, -8, 8, points=[3, 4, 5])[0])


_DRIFT = math.sqrt((1 - 0.81**_STEPS) / 0.19)
CASES = {
    "a burst of arrivals, in any step": Case(
        lambda env: np.random.poisson(3) > 16,  # noqa: NPY002
        0.5,
        _in_any_step(stats.poisson.sf(16, 3)),
    ),
    "a rare mode, at one step": Case(
        lambda env: env.np_random.choice(3, p=[0.6, 1e-8, 0.4 - 1e-8]) == 1 and env.time == 4,
        0.5,
        1e-8,
    ),
    "two of three engines at once": Case(
        lambda env: (env.np_random.random(3) < 1e-3).sum() >= 2,
        0.5,
        _in_any_step(stats.binom.sf(1, 3, 1e-3)),
    ),
    "a heavy-tailed shock": Case(
        lambda env: abs(env.np_random.standard_t(3)), 600, _in_any_step(2 * stats.t.sf(600, 3))
    ),
    "delays that add up": Case(_backlog, 37, stats.gamma.sf(37, _STEPS)),
    "a drift to either side": Case(_drift, 5 * _DRIFT, 2 * stats.norm.sf(5)),
    "a walk against the odds": Case(_walk, 6.5, _walk_chance(7, 20), 20),
    "a heavy load and a gust together": Case(_overload, 11, _overload_chance(11)),
}


def tasks(quick: bool, seed: int) -> list[Task]:
    runs, episodes = (1, 300) if quick else (10, None)
    return [
        {"case": case, "seed": 1000 * seed + run, "episodes": episodes}
        for case in CASES
        for run in range(runs)
    ]


def run(task: Task) -> list[Row]:
    case, still = CASES[task["case"]], np.zeros(1, np.float32)
    report = verify_whole(
        lambda seen: still,
        _Risky(case.move, case.steps),
        rules=f"P(max(danger) > {case.level}) <= 1e-12",
        search=0,
        seed=task["seed"],
        max_episodes=task["episodes"],
    )
    (held,) = report.requirements
    assert held.value is not None
    assert held.interval is not None
    ratios = {"estimate": held.value / case.chance, "at least": held.interval[0] / case.chance}
    return [{"case": task["case"], "seed": task["seed"], "chance": case.chance, **ratios}]


def summarise(rows: list[Row]) -> list[Table]:
    lines = []
    for case, own in [*((c, own) for (c,), own in grouped(rows, "case").items()), ("all", rows)]:
        ratios, bounds = np.array(column(own, "estimate")), np.array(column(own, "at least"))
        mean, half = mean_interval(ratios.tolist())
        lines.append(
            [
                case,
                None if case == "all" else f"{own[0]['chance']:.1e}",
                f"{np.sum((ratios >= 0.5) & (ratios <= 2))} of {len(own)}",
                f"{ratios.min():.2f} to {ratios.max():.2f}",
                f"{mean:.2f} ± {half:.2f}",
                f"{np.sum(bounds <= 1)} of {len(own)}",
            ]
        )
    header = ["env", "chance", "within a factor of 2", "estimate ÷ truth", "mean", "bound holds"]
    return [Table("Rare chances, from at most 10,000 episodes", header, lines)]


def draw(rows: list[Row], folder: Path) -> list[Path]:
    figure = Figure(figsize=(8, 4), layout="constrained")
    axes = figure.subplots()
    for key, mark, (colour, _) in zip(("estimate", "at least"), "o|", SERIES_STYLES, strict=False):
        axes.plot(column(rows, key), [row["case"] for row in rows], mark, color=colour, label=key)
    axes.axvline(1, color="black", lw=1)
    axes.set(xlabel="as a multiple of the true chance", xlim=(0, 2))
    axes.invert_yaxis()
    axes.legend()
    return [save_figure(figure, folder / "rare.png")]


STUDY = Study(tasks, run, summarise, draw)
