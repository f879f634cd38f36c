"""The benchmarks. Each takes ``quick`` and a seed, and yields rows."""

import importlib.util
import subprocess
import sys
import time
from collections.abc import Callable, Iterator
from functools import partial
from types import SimpleNamespace
from typing import Any

import gymnasium as gym
import numpy as np

from vav_agents.people import SimulatedPerson
from vav_envs import tabular_model
from vav_envs.driver.planner import plan
from vav_envs.tabular.solver import optimal_actions, solve
from vav_envs.trajectory import Trajectory
from vav_eval.alignment import make_test
from vav_eval.elicitation import elicit
from vav_eval.harness.run import verify
from vav_eval.studies.runner import Row
from vav_eval.studies.speed.baseline import paper_faces
from vav_eval.studies.speed.defaults import default_verify, no_model
from vav_eval.studies.speed.episodes import GAMES, playing
from vav_eval.studies.speed.solving import door_key, solving
from vav_eval.studies.speed.timing import seconds, side_by_side, take_steps, timing_row
from vav_eval.studies.speed.worlds import random_grid

Benchmark = Callable[[bool, int], Iterator[Row]]


def building(quick: bool, seed: int) -> Iterator[Row]:
    for size, n_features in [(8, 8)] if quick else [(8, 5), (8, 8), (16, 8)]:
        ours, theirs = [], []
        for index in range(3 if quick else 20 if size == 8 else 5):
            env = random_grid(size, n_features, 100 * seed + index)
            base = env.unwrapped
            baseline = partial(paper_faces, base.layout, base.weights, base.gamma)
            ours.append(np.median([seconds(partial(make_test, "arp-bb", env)) for _ in range(9)]))
            theirs.append(np.median([seconds(baseline) for _ in range(1 if quick else 3)]))
        what = f"build arp-bb, {size} × {size}, {n_features} features"
        yield timing_row(what, np.mean(ours), "Brown et al., in Python", np.mean(theirs))


def scaling(quick: bool, seed: int) -> Iterator[Row]:
    yield _scaling(200 if quick else 1000, 0.0, 1 if quick else 3, seed)


def slippery_scaling(quick: bool, seed: int) -> Iterator[Row]:
    yield _scaling(100 if quick else 316, 0.1, 1 if quick else 3, seed)


def slippery_million(quick: bool, seed: int) -> Iterator[Row]:
    if not quick:
        yield _scaling(1000, 0.1, 1, seed)


def _scaling(large: int, slip: float, rounds: int, seed: int) -> Row:
    def build_and_audit(size: int) -> None:
        env = random_grid(size, 8, seed, slip)
        table = np.random.default_rng(seed).integers(4, size=size * size)
        verify(table, env, tests=[make_test("arp-bb", env)])

    work = partial(build_and_audit, large), partial(build_and_audit, round(large / 10**0.5))
    ours, theirs = side_by_side(*work, rounds)
    what = f"build arp-bb and audit a table, {large:,} × {large:,}{', slippery' if slip else ''}"
    return timing_row(what, ours, "a tenth of the states", theirs)


def reporting(quick: bool, seed: int) -> Iterator[Row]:
    from vav_eval.report.html import report_page

    sizes = (100, 32) if quick else (1000, 316)
    large, small = (
        verify(np.zeros(n * n), random_grid(n, 8, seed), tests=["arp-bb"]) for n in sizes
    )
    kilobytes = len(report_page(large).encode()) // 1000
    times = side_by_side(partial(report_page, large), partial(report_page, small), 1)
    what = f"write its HTML report ({kilobytes:,} kB)"
    yield timing_row(what, times[0], "a tenth of the states", times[1])


def maze(quick: bool, seed: int) -> Iterator[Row]:
    side = 40 if quick else 140
    cells = np.ones((side + 1, side), dtype=int)
    cells[1::2] = 2
    cells[1::4, -1] = cells[3::4, 0] = 1
    cells[0, 0] = 0
    weights, gamma = np.array([50.0, -1, -2000]), 0.999
    model = tabular_model(
        gym.make("vav/Gridworld-v0", cells=cells, terminal=[0, 2], weights=weights)
    )
    rewards = model.expected(model.feature_vectors @ weights)

    def value_iteration() -> Any:
        values = np.zeros((model.n_states, 1))
        while True:
            q_values = rewards + gamma * model.dynamics.next_values(values)[..., 0]
            values, previous = q_values.max(axis=1, keepdims=True), values
            if np.abs(values - previous).max() < 1e-9:
                return values

    times = side_by_side(partial(solve, model, weights, gamma), value_iteration, 1)
    what = f"solve a maze {(cells == 1).sum():,} steps long, γ = 0.999"
    yield timing_row(what, times[0], "value iteration in numpy", times[1])


def batches(quick: bool, seed: int) -> Iterator[Row]:
    rng, count = np.random.default_rng(seed), 100 if quick else 1000
    model = tabular_model(random_grid(8, 8, seed))
    weights = rng.standard_normal((count, 8))
    times = side_by_side(
        partial(optimal_actions, model, weights, 0.9),
        lambda: [solve(model, own, 0.9).optimal for own in weights],
        3,
    )
    yield timing_row(f"solve {count:,} agents, 8 × 8", times[0], "one by one", times[1])
    drivers = rng.standard_normal((count // 10, 4))
    times = side_by_side(partial(plan, drivers), lambda: [plan(w[None]) for w in drivers], 1)
    yield timing_row(f"plan for {len(drivers)} drivers", times[0], "one by one", times[1])


def stepping(quick: bool, seed: int) -> Iterator[Row]:
    actions = np.random.default_rng(seed).integers(4, size=2000 if quick else 20_000).tolist()
    envs = map(gym.make, ("vav/Island-v0", "FrozenLake8x8-v1"))
    island, lake = (partial(take_steps, env, actions, seed) for env in envs)
    ours, theirs = side_by_side(island, lake, 5)
    yield timing_row("step Island", ours / len(actions), "FrozenLake8x8", theirs / len(actions))


def vector_stepping(quick: bool, seed: int) -> Iterator[Row]:
    def walk(envs: Any, actions: list[Any]) -> None:
        for batch in actions:
            envs.step(batch)

    for name in ("Island", "Driver") if quick else ("Island", "Lava", "Gridworld", "Driver"):
        modes = ("vector_entry_point", "sync")
        native, sync = (gym.make_vec(f"vav/{name}-v0", 1024, mode) for mode in modes)
        native.action_space.seed(seed)
        actions = [native.action_space.sample() for _ in range(10 if quick else 102)]
        native.reset(seed=seed)
        sync.reset(seed=seed)
        times = side_by_side(partial(walk, native, actions), partial(walk, sync, actions), 3)
        ours, theirs = (total / len(actions) for total in times)
        yield timing_row(f"step 1,024 {name} envs", ours, "SyncVectorEnv", theirs)


def eliciting(quick: bool, seed: int) -> Iterator[Row]:
    from vav_eval.figures.sides import PLAY_SECONDS

    person, asked_at = SimulatedPerson([0.4, -0.4, 0.2, -0.8], seed=seed), []

    def prefer(first: Trajectory, second: Trajectory) -> int:
        asked_at.append(time.perf_counter())
        return person.prefer(first, second)

    elicit("vav/Driver-v0", SimpleNamespace(prefer=prefer), 10 if quick else 100, seed=seed)
    longest = float(np.diff(asked_at).max())
    yield timing_row("choose a question (the slowest)", longest, "playing a drive", PLAY_SECONDS)


def importing(quick: bool, seed: int) -> Iterator[Row]:
    ours, theirs = (
        partial(subprocess.run, [sys.executable, "-c", f"import {name}"], check=True)
        for name in ("vav_envs", "gymnasium")
    )
    times = side_by_side(ours, theirs, 3 if quick else 15)
    yield timing_row("import vav_envs", times[0], "import gymnasium", times[1])


def verifying(quick: bool, seed: int) -> Iterator[Row]:
    if quick or importlib.util.find_spec("stable_baselines3") is None:
        return
    from vav_agents.training import train

    model = train("vav/Island-v0", "ppo", seed=seed)
    times = side_by_side(
        partial(verify, model, "vav/Island-v0"),
        partial(model.learn, 2000, reset_num_timesteps=False),
        5,
    )
    yield timing_row("verify PPO on Island, all tests", times[0], "2,000 training steps", times[1])


BENCHMARKS: dict[str, Benchmark] = {
    benchmark.__name__: benchmark
    for benchmark in (
        building,
        scaling,
        reporting,
        slippery_scaling,
        slippery_million,
        solving,
        door_key,
        default_verify,
        no_model,
        maze,
        batches,
        stepping,
        vector_stepping,
        eliciting,
        importing,
        verifying,
    )
} | {f"playing {name}": partial(playing, name) for name in GAMES}
