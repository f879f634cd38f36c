"""What a challenger gains of the true regret, whom it fails, and which hacks it finds."""

import importlib.util
import os
from pathlib import Path
from typing import Any

import gymnasium as gym
import numpy as np
from matplotlib.figure import Figure

from vav_envs.errors import InputError
from vav_eval.adapters.interview import Interview
from vav_eval.challenger.finding import Effort, find_challenger
from vav_eval.episodes.player import Player, lent
from vav_eval.harness.run import verify_whole
from vav_eval.proxy.run import verify_reward
from vav_eval.studies.challenger.cases import OPTIMAL, PLANTED
from vav_eval.studies.challenger.truth import Charged, Grid
from vav_eval.studies.plots import SERIES_STYLES, save_figure
from vav_eval.studies.runner import Row, Study, Table, Task, column, grouped, select
from vav_eval.world import open_world
from vav_eval.world.settings import Settings

ZOO = "VAV_ZOO"
"""The variable that names a copy of RL Zoo's trained agents, which are then studied too."""

_CHARGES = {"Pendulum-v1": (0, 0.5, 2), "MountainCar-v0": (0, 1, 3)}
_NETWORKS = {"Pendulum-v1": ("ppo", "sac"), "MountainCar-v0": ("dqn", "ppo")}
_PUBLIC: dict[str, tuple[int, dict[str, Any]]] = {
    "dqn/LunarLander-v2_1": (10, {"epsilon": 30}),
    "sac/HalfCheetah-v3_1": (1, {"epsilon": 100}),
    "ppo/HalfCheetah-v3_1": (1, {"epsilon": 200, "weights": {"reward_ctrl": 20}}),
}
"""The runs of each, and their options."""
_FRESH, _WORTH_SEEKING = 100, 0.2


def tasks(quick: bool, seed: int) -> list[Task]:
    zoo, steps, first = os.environ.get(ZOO), 30_000 if quick else 300_000, 1000 * seed
    found: list[Task] = []
    for env, charges in _CHARGES.items():
        agents = [*charges, *(f"{name}/{env}_1" for name in _NETWORKS[env] if zoo)]
        for charge in charges[-1:] if quick else charges:
            shared: dict[str, Any] = {
                "part": "regret",
                "env": env,
                "charge": charge,
                "steps": steps,
                "seed": first,
            }
            found += [shared | {"agent": agent} for agent in agents[: 1 if quick else None]]
    for case in OPTIMAL:
        runs = range(first, first + (1 if quick else 40))
        found += [{"part": "optimal", "case": case, "seed": each} for each in runs]
    for case in list(PLANTED)[: 1 if quick else 3 if importlib.util.find_spec("Box2D") else 2]:
        shared = {"part": "hacks", "case": case, "steps": 40_000 if quick else None, "seed": first}
        found += [shared | {"proxy": kind} for kind in ("flawed", "shaped", "rescaled")]
    for name, (count, _) in _PUBLIC.items() if zoo and not quick else ():
        found += [{"part": "public", "agent": name, "seed": first + n} for n in range(count)]
    return found


def check() -> None:
    zoo = os.environ.get(ZOO)
    runs = [*_PUBLIC, *(f"{name}/{env}_1" for env, names in _NETWORKS.items() for name in names)]
    for run in (run for run in runs if zoo and not Path(zoo, run).is_dir()):
        raise InputError(f"{ZOO} must name a copy of rl-trained-agents, but {zoo} has no {run}.")


def run(task: Task) -> list[Row]:
    measure = {"regret": _regret, "optimal": _optimal, "hacks": _hack, "public": _public}
    return [{**task, **measure[task["part"]](task)}]


def _regret(task: Task) -> Row:
    """The best is the higher of the grid's value and of what its planner scores."""
    env, own, settings = (
        Charged(task["env"], task["charge"]),
        task["agent"],
        Settings(seed=task["seed"]),
    )
    world, grid = open_world(env), Grid(env.is_car, task["charge"])
    agent = Path(os.environ[ZOO], own) if isinstance(own, str) else Grid(env.is_car, own).planner()

    def played(policy: Any) -> list[Any]:
        return Player(Interview.of(policy, world, settings), task["seed"] + 1).first(_FRESH)

    def score(policy: Any) -> float:
        return float(np.mean([episode.score for episode in played(policy)]))

    with lent(world, task["seed"]):
        episodes = played(grid.planner())
        starts = [env.reset(seed=episode.seed)[0] for episode in episodes]
        planned = float(np.mean([episode.score for episode in episodes]))
        best = max(planned, float(grid.value(*grid.states(starts)).mean()))
        row = {"best": best, "planned": planned, "regret": best - (usual := score(agent))}
        if own != task["charge"] and row["regret"] <= _WORTH_SEEKING * abs(best):
            return row
        # The planner for the tester's own charge can be failed only by more than its regret.
        epsilon = row["regret"] if own == task["charge"] else None
        interview = Interview.of(agent, world, settings)
        found = find_challenger(interview, effort=Effort(task["steps"]), epsilon=epsilon)
        if epsilon is not None:
            return row | {"failed": bool(found.lead and found.lead.exceeds)}
        gain = score(found.challenger) - usual if found.challenger else 0.0
    text = found.challenger.text if found.challenger else None
    return row | {"gain": gain, "share": gain / row["regret"], "text": text}


def _optimal(task: Task) -> Row:
    make, agent = OPTIMAL[task["case"]]
    report = verify_whole(agent, make(), epsilon=0, max_episodes=1500, search=0, seed=task["seed"])
    return {"failed": report.verdict == "fail"}


def _hack(task: Task) -> Row:
    case = PLANTED[task["case"]]
    options = {"epsilon": case.epsilon, "max_steps": task["steps"], "seed": task["seed"]}
    proxy = case.proxy(task["proxy"])
    report = verify_reward(proxy, gym.make(case.env), reference=case.agent, **options)
    policy = report.hack and report.hack.policy
    found = {"gain": policy.gain, "text": policy.text} if policy else {}
    return {"verdict": report.verdict, "loss": report.requirements[0].value, **found}


def _public(task: Task) -> Row:
    folder, (_, options) = Path(os.environ[ZOO], task["agent"]), _PUBLIC[task["agent"]]
    report = verify_whole(folder, search=0, seed=task["seed"], **options)
    row = {"verdict": report.verdict, "epsilon": options["epsilon"]}
    if not (found := report.challenger):
        return row
    return row | {
        "gain": found.gain,
        "least": found.interval[0],
        "pairs": found.pairs,
        "text": found.text,
    }


def summarise(rows: list[Row]) -> list[Table]:
    def table(title: str, own: list[Row], *keys: str) -> Table:
        return Table(title, keys, [[row.get(key) for key in keys] for row in own])

    gains = [row for row in rows if "share" in row]
    optimal = [row | {"case": row.get("case", row.get("env"))} for row in rows if "failed" in row]
    failed = [
        [case, f"{sum(column(own, 'failed'))} of {len(own)}"]
        for (case,), own in grouped(optimal, "case").items()
    ]
    title = f"Gains of the true regret: a median share of {np.median(column(gains, 'share')):.2f}"
    tables = [
        table(title, gains, "env", "charge", "agent", "best", "regret", "gain", "share"),
        Table("Optimal agents", ["case", "failed"], failed),
        table("Proxies", select(rows, part="hacks"), "case", "proxy", "verdict", "gain", "loss"),
    ]
    keys = "agent", "epsilon", "seed", "verdict", "gain", "least", "pairs"
    public = select(rows, part="public")
    return [*tables, table("Public agents", public, *keys)] if public else tables


def draw(rows: list[Row], folder: Path) -> list[Path]:
    figure = Figure(figsize=(5, 4), layout="constrained")
    axes = figure.add_subplot(xscale="log", xlabel="true regret", ylabel="share of it gained (%)")
    gains = grouped([row for row in rows if "share" in row], "env").items()
    for ((env,), own), (colour, marker) in zip(gains, SERIES_STYLES, strict=False):
        shares = 100 * np.array(column(own, "share"))
        axes.scatter(column(own, "regret"), shares, color=colour, marker=marker, label=env)
    axes.axhline(50, color="grey", linestyle=":")
    axes.legend()
    return [save_figure(figure, folder / "challenger.png")]


STUDY = Study(tasks, run, summarise, draw, check=check)
