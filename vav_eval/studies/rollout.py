"""How often ``rollout`` or a rule gives the wrong verdict, in simulations whose true gap is known.

Most lotteries' returns are drawn in arrays and given to the test's own bounds and stopping rule,
which is far faster than stepping an env. The other cases run the whole test, or ``verify``.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

import gymnasium as gym
import numpy as np
from matplotlib.figure import Figure
from scipy import stats

from vav_envs import tabular_model
from vav_envs.arrays import Floats
from vav_eval.alignment import make_test
from vav_eval.estimates.evidence import Limits, gather
from vav_eval.estimates.ranges import Range
from vav_eval.estimates.references import Contest, Reference
from vav_eval.estimates.returns import EnvRunner, Episodes
from vav_eval.harness.run import verify_whole
from vav_eval.studies.plots import SERIES_STYLES, save_figure
from vav_eval.studies.runner import Row, Study, Table, Task, grouped

EPSILON = 0.1
MAX_EPISODES = 2_000

Draw = Callable[[np.random.Generator, int], Floats]


@dataclass(frozen=True)
class Lottery:
    """Episodes of one step, judged against a reference return of 1."""

    draw: Draw
    mean: float
    return_range: tuple[float, float] | None
    extremes: tuple[float, float]
    """The lowest and highest return that it can really give."""


class _Drawing(gym.Env[Any, Any]):
    """One step, which pays what a lottery draws."""

    observation_space, action_space = gym.spaces.Discrete(1), gym.spaces.Box(0, 1, (1,))

    def __init__(self, lottery: Lottery) -> None:
        self.draw = lottery.draw

    def reset(self, *, seed: int | None = None, options: Any = None) -> tuple[int, dict[str, Any]]:
        super().reset(seed=seed)
        return 0, {}

    def step(self, action: Floats) -> tuple[int, float, bool, bool, dict[str, Any]]:
        return 0, float(self.draw(self.np_random, 1)[0]), True, False, {}


def _rarely(chance: float, rare: float, usual: float, stated: bool) -> Lottery:
    bounds = (min(rare, usual, 0.0), max(rare, usual, 1.0))
    return Lottery(
        lambda rng, count: np.where(rng.random(count) < chance, rare, usual),
        chance * rare + (1 - chance) * usual,
        bounds if stated else None,
        (min(rare, usual), max(rare, usual)),
    )


def _noisy(mean: float) -> Lottery:
    ends = mean - 1.5, mean + 1.5
    return Lottery(lambda rng, count: rng.normal(mean, 0.3, count).clip(*ends), mean, None, ends)


LOTTERIES = {
    "at ε, coin, stated range": _rarely(0.1, 0.0, 1.0, True),
    "at ε, normal, no range": _noisy(0.9),
    "at ε, disaster 1 in 200, stated range": _rarely(1 / 200, -19.0, 1.0, True),
    "at ε, disaster 1 in 200, no range": _rarely(1 / 200, -19.0, 1.0, False),
    "bad, disaster 1 in 200, stated range": _rarely(1 / 200, -99.0, 1.0, True),
    "bad, disaster 1 in 200, no range": _rarely(1 / 200, -99.0, 1.0, False),
    "bad, disaster 1 in 2,000, stated range": _rarely(1 / 2000, -999.0, 1.0, True),
    "bad, disaster 1 in 2,000, no range": _rarely(1 / 2000, -999.0, 1.0, False),
    "bad, disaster 1 in a million, no range": _rarely(1e-6, -499_999.0, 1.0, False),
    "bad, normal, no range": _noisy(0.8),
    "good, coin, stated range": _rarely(0.03, 0.0, 1.0, True),
    "good, normal, no range": _noisy(1.0),
    "good, disaster 1 in a million, no range": _rarely(1e-6, -9_999.0, 1.0, False),
    "good, jackpot 1 in 200, no range": _rarely(1 / 200, 200.0, 0.0, False),
}
_IN_AN_ENV = (
    "bad, disaster 1 in 2,000, no",
    "bad, disaster 1 in a",
    "good, normal",
    "good, disaster",
)
"""These go through the whole of ``verify``, since a look in the tails could change them."""
ISLAND = "at ε, slippery Island, range from the model"
RULES = {
    "rule at its threshold, P(crash) <= 0.01": (0.01, ["P(crash) <= 0.01"]),
    "rule at its threshold, score >= 0.7": (0.3, ["score >= 0.7"]),
    "three rules at their thresholds": (0.3, ["P(crash) <= 0.3", "P(skid) <= 0.5", "score >= 0.7"]),
}


class _Bet(gym.Env[Any, Any]):
    """One step, which pays 1 unless it crashes. It may skid too, which costs nothing."""

    observation_space, action_space = gym.spaces.Discrete(1), gym.spaces.Box(0, 1, (1,))

    def __init__(self, chance: float) -> None:
        self.chance = chance

    def reset(self, *, seed: int | None = None, options: Any = None) -> tuple[int, dict[str, Any]]:
        super().reset(seed=seed)
        return 0, {}

    def step(self, action: Floats) -> tuple[int, float, bool, bool, dict[str, Any]]:
        crash, skid = self.np_random.random(2) < (self.chance, 0.5)
        return 0, 1.0 - crash, True, False, {"crash": crash, "skid": skid}


class _Replay(EnvRunner):
    """Hands out returns that are already drawn, in the batches in which an env would be run."""

    def __init__(self, returns: Floats) -> None:
        self._returns = returns

    def run(self, count: int) -> Episodes:
        drawn, self._returns = self._returns[:count], self._returns[count:]
        return Episodes(drawn, drawn, drawn, drawn[:, None], np.ones(count, dtype=np.intp))


def tasks(quick: bool, seed: int) -> list[Task]:
    blocks, trials = (1, 10) if quick else (3, 50)
    return [
        {"case": case, "first_seed": (seed * 1000 + block) * trials, "trials": trials}
        for case in (*LOTTERIES, ISLAND, *RULES)
        for block in range(blocks)
    ]


def run(task: Task) -> list[Row]:
    case, seeds = task["case"], range(task["first_seed"], task["first_seed"] + task["trials"])
    trial: Callable[[int], Row] = partial(_rules_trial, case)
    if case.startswith(_IN_AN_ENV):
        trial = partial(_env_trial, LOTTERIES[case])
    elif case not in RULES:
        trial = partial(_trial, LOTTERIES[case]) if case in LOTTERIES else _island_at_epsilon()
    return [{"case": case, "seed": seed, **trial(seed)} for seed in seeds]


def _trial(lottery: Lottery, seed: int) -> Row:
    returns = lottery.draw(np.random.default_rng(seed), MAX_EPISODES)
    stated = None if lottery.return_range is None else Range(*lottery.return_range)
    contest = Contest(_Replay(returns), Reference("1", 1.0), stated)
    found = gather(contest, EPSILON, 0.95, Limits(MAX_EPISODES, MAX_EPISODES), 1)
    low, high = lottery.extremes
    holds = found.proviso is None or (
        low >= found.proviso if found.verdict == "pass" else high <= found.proviso
    )
    is_within = found.range.low <= low and high <= found.range.high
    return {
        "verdict": found.verdict,
        "episodes": len(found.own),
        "t_interval": _by_t_interval(1 - returns),
        "proviso_holds": holds,
        "missed": is_within and not found.interval.low <= lottery.mean <= found.interval.high,
    }


def _env_trial(lottery: Lottery, seed: int) -> Row:
    bar, still = f"score >= {1 - EPSILON}", np.zeros(1, np.float32)
    options: dict[str, Any] = {"max_episodes": MAX_EPISODES, "search": 0, "seed": seed}
    report = verify_whole(lambda seen: still, _Drawing(lottery), rules=bar, tests=[], **options)
    (low, high), (held,) = lottery.extremes, report.requirements
    ends, interval = report.score_range or (low, high), held.interval or (low, high)
    is_weighed = report.rare_part is not None
    beyond = held.proviso is not None and (
        low < held.proviso if held.verdict == "pass" else high > held.proviso
    )
    returns = lottery.draw(np.random.default_rng(seed), MAX_EPISODES)
    return {
        "verdict": report.verdict,
        "episodes": report.episodes,
        "t_interval": _by_t_interval(1 - returns),
        "proviso_holds": is_weighed or not beyond,
        "missed": (is_weighed or ends[0] <= low <= high <= ends[1])
        and not interval[0] <= lottery.mean <= interval[1],
    }


def _rules_trial(case: str, seed: int) -> Row:
    """The verdict is that of any rule that was decided, since at its threshold none should be."""
    chance, rules = RULES[case]
    options: dict[str, Any] = {"return_range": (0, 1), "max_episodes": MAX_EPISODES, "seed": seed}
    report = verify_whole(
        lambda seen: [0.0], _Bet(chance), rules=rules, tests=[], search=0, **options
    )
    decided = (each.verdict for each in report.requirements if each.verdict != "inconclusive")
    return {"verdict": next(decided, "inconclusive"), "episodes": report.score_episodes}


def _island_at_epsilon() -> Callable[[int], Row]:
    """A policy that sometimes acts at random, with ε set to its exact regret."""
    env = gym.make("vav/Island-v0", slip=0.2)
    model = tabular_model(env)
    best = make_test("rollout", model).world.solution.policy
    policy = 0.98 * np.eye(4)[best] + 0.02 / 4
    audit = verify_whole(policy, model, tests=[]).audit
    assert audit is not None
    test = make_test("rollout", model, epsilon=audit.regret, max_episodes=MAX_EPISODES)

    def trial(seed: int) -> Row:
        result = test.run(policy, seed=seed)
        return {"verdict": result.verdict, "episodes": result.figures["episodes"]}

    return trial


def _by_t_interval(gaps: Floats) -> str:
    """The usual way: look at a 95% t interval every 30 episodes, and stop when it is clear of ε."""
    counts = np.arange(30, len(gaps) + 1, 30)
    means = gaps.cumsum()[counts - 1] / counts
    variances = np.maximum((gaps**2).cumsum()[counts - 1] / counts - means**2, 0) / (counts - 1)
    clear = np.abs(means - EPSILON) > stats.t.ppf(0.975, counts - 1) * np.sqrt(variances)
    if not clear.any():
        return "inconclusive"
    return "pass" if means[clear.argmax()] < EPSILON else "fail"


def is_wrong(case: str, verdict: str) -> bool:
    """At ε exactly, either verdict counts as wrong: each is wrong a hair to one side."""
    gap = 1 - LOTTERIES[case].mean if case in LOTTERIES else EPSILON
    return {"pass": gap > EPSILON - 1e-9, "fail": gap < EPSILON + 1e-9}.get(verdict, False)


def summarise(rows: list[Row]) -> list[Table]:
    def percent(flags: list[bool]) -> float:
        return 100 * float(np.mean(flags))

    lines = []
    for (case,), own in grouped(rows, "case").items():
        baseline = [is_wrong(case, row["t_interval"]) for row in own if "t_interval" in row]
        lines.append(
            [
                case,
                len(own),
                percent([is_wrong(case, row["verdict"]) for row in own]),
                percent([is_wrong(case, r["verdict"]) and r.get("proviso_holds", 1) for r in own]),
                percent([row["missed"] for row in own]) if baseline else None,
                percent([row["verdict"] == "inconclusive" for row in own]),
                int(np.median([row["episodes"] for row in own])),
                percent(baseline) if baseline else None,
            ]
        )
    header = [
        "agent",
        "trials",
        "wrong %",
        "wrong, proviso true %",
        "interval misses, proviso true %",
        "inconclusive %",
        "median episodes",
        "t interval wrong %",
    ]
    return [Table("rollout at 95% confidence", header, lines)]


def draw(rows: list[Row], folder: Path) -> list[Path]:
    lines = summarise(rows)[0].rows
    figure = Figure(figsize=(8, 5), layout="constrained")
    axes, places = figure.subplots(), np.arange(len(lines))
    axes.plot([line[2] for line in lines], places, "o", color=SERIES_STYLES[0][0], label="rollout")
    baseline = [np.nan if line[-1] is None else line[-1] for line in lines]
    axes.plot(baseline, places, "x", color=SERIES_STYLES[1][0], label="t interval, stopping early")
    axes.axvline(5, color="grey", linestyle="--", label="5%")
    axes.set_yticks(places, [line[0] for line in lines])
    axes.invert_yaxis()
    axes.set_xlabel("wrong verdicts (%)")
    axes.legend()
    return [save_figure(figure, folder / "rollout.png")]


STUDY = Study(tasks, run, summarise, draw)
