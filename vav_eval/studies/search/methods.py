"""The ways of choosing starts that are compared, and one run of each."""

from collections.abc import Sequence

import numpy as np

from vav_envs.control.borrowing import borrowed
from vav_envs.control.holding import ready_to_hold
from vav_envs.control.starts import Start
from vav_eval.adapters.interview import Interview
from vav_eval.episodes.record import Detour, Episode
from vav_eval.episodes.weighed import Weighed
from vav_eval.search.correcting import correct
from vav_eval.search.finding import episodes
from vav_eval.search.keeping import probe
from vav_eval.search.proposals import Proposals
from vav_eval.search.tails import Tails
from vav_eval.search.trials import Trials
from vav_eval.studies.runner import Row, Task
from vav_eval.studies.search.cases import Case, case_of, label_of
from vav_eval.world import open_world
from vav_eval.world.settings import Settings

_CORRECTING_STEPS = 40_000
"""What a report with a full budget gives its worst counterexample."""
_ORDINARY, _RECHECKS, _LONGER = 10, 10, 15


class _Random(Proposals):
    def play(self, played: Sequence[Episode], most: int) -> tuple[list[Episode], bool]:
        return self._trials.run_all(
            [self._trials.plan(Start(self._seed())) for _ in range(most)]
        ), True


class _Fuzzer(Proposals):
    """Twenty ordinary starts, and from then on small changes to one of the ten worst."""

    def play(self, played: Sequence[Episode], most: int) -> tuple[list[Episode], bool]:
        rng, start = self._rng, Start(self._seed(), None if self._dimensions is None else ())
        if len(played) >= 20 and self._dimensions:
            parent = sorted(played, key=lambda each: each.score)[rng.integers(10)]
            draws = np.array(parent.start.draws)
            start = self._at(draws + rng.normal(0, 0.1, len(draws)))
        return [self._trials.run(start)], False


METHODS = {"random": _Random, "fuzzer": _Fuzzer, "search": Proposals}


def run(task: Task) -> list[Row]:
    case, rng = case_of(task["case"]), np.random.default_rng(task["seed"])
    world = open_world(case.make())
    assert world.env is not None
    with borrowed(world.env, disturb=True), ready_to_hold(world.env):
        trials = Trials(Interview.of(case.agent, world, Settings()))
        tails = Tails(trials, Weighed(), rng) if task["method"] == "search" else None
        proposals = METHODS[task["method"]](trials, probe(trials, rng)[0], tails, rng)
        times = _LONGER if task["method"] == "random" and case.is_cheap else 1
        played = [each for each, _ in episodes(proposals, [], times * task["episodes"])]
        failed = [index for index, trial in enumerate(played) if case.fails(trial)]
        row: Row = {
            "case": label_of(task["case"]),
            "method": task["method"],
            "seed": task["seed"],
            "episodes": len(played),
            "failures": len(failed),
            "in a run": sum(index < task["episodes"] for index in failed),
            "first": failed[0] + 1 if failed and failed[0] < task["episodes"] else None,
        }
        if task["method"] == "search":
            chosen = rng.permutation(failed)[: task["corrections"]].tolist()
            row |= _corrections(case, trials, [played[index] for index in chosen], rng)
    return [row]


def _corrections(case: Case, trials: Trials, bad: list[Episode], rng: np.random.Generator) -> Row:
    """Each one that is found is tried again, on draws that had no part in confirming it."""
    counts = {"given": len(bad), "corrected": 0, "rechecks": 0, "before": 0, "after": 0}
    seeds = rng.integers(2**31, size=_ORDINARY * bool(bad)).tolist()
    ordinary = [trials.run(Start(seed)).score for seed in seeds]
    for trial in bad:
        found, _ = correct(trials, trial, float(np.median(ordinary)), _CORRECTING_STEPS, rng)
        if found is None or case.fails(found.better):
            continue
        counts["corrected"] += 1
        own = Detour(found.step, trial.actions[found.step], 1)
        other = Detour(found.step, found.better.actions[found.step], found.correction.steps)
        for fresh in rng.integers(2**31, size=_RECHECKS).tolist():
            counts["rechecks"] += 1
            for name, detour in (("before", own), ("after", other)):
                counts[name] += case.fails(trials.run(trial.start, trial.actions, detour, fresh))
    return counts
