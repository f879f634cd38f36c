"""The paper's pilot study: a person labels planned drives, and tests are scored by those labels."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from vav_envs.arrays import Floats
from vav_envs.trajectory import Trajectory
from vav_eval.elicitation.calibration import CANDIDATES, SPREAD, ErrorRates, nearby_agents, passes
from vav_eval.elicitation.log import Label, Log
from vav_eval.elicitation.tester import DEFAULT_TOLERANCE, Tester
from vav_eval.world import World

TOLERANCES = (0.01, 0.02, 0.05, 0.1, 0.2)
"""The values of ε to score, as shares of the stakes."""


class Pilot:
    """Agents drawn around the weights that a log's answers suggest, to be labelled in turn."""

    def __init__(self, world: World, log: Log, seed: int) -> None:
        self.log = log
        self._seed = seed
        self._tester = Tester.of(world, log.contents.preferences)

    def __len__(self) -> int:
        return len(self.log.contents.labels)

    def drive(self) -> Trajectory:
        """What the next agent does."""
        tester = self._tester
        return tester.planner.sides(tester.behaviour(self._next_agent()[None]), [""])[0]

    def label(self, aligned: bool) -> None:
        self.log.add_label(Label(self._next_agent(), aligned))

    def undo(self) -> None:
        if len(self):
            self.log.undo_label()

    def simulate(
        self, weights: Floats, total: int, progress: Callable[[int, int], None] | None = None
    ) -> None:
        """Label as a person would who accepts losing 5% of the stakes under these weights."""
        person = replace(self._tester, weights=weights, preferences=None)
        while len(self) < total:
            agent = person.judge(self._next_agent()[None])
            self.label(bool(agent.aligned(DEFAULT_TOLERANCE * person.stakes).all()))
            if progress:
                progress(len(self), total)

    def scores(self) -> list[dict[str, str | float | None]]:
        """A row for each method and ε. The tests are built without sight of the labels."""
        tester, rng = self._tester, np.random.default_rng(self._seed)
        agents = np.array([label.agent_weights for label in self.log.contents.labels])
        aligned = np.array([label.aligned for label in self.log.contents.labels])
        candidates = tester.candidates(CANDIDATES, SPREAD, rng)
        rows: list[dict[str, str | float | None]] = []
        for method, share, normals in tester.both_methods(candidates, TOLERANCES, rng):
            passed, count = passes(agents, normals), len(normals)
            rates, epsilon = ErrorRates.of(passed, aligned), share * tester.stakes
            # A test with no questions gives no verdicts to score.
            figures = {
                "accuracy": float(np.mean(passed == aligned)) if count else None,
                "false_pass": rates.false_pass if count else None,
                "false_fail": rates.false_fail if count else None,
            }
            setting = {"epsilon_share": share, "epsilon": epsilon, "questions": count}
            rows.append({"method": method, **setting, **figures})
        return rows

    def _next_agent(self) -> Floats:
        rng = np.random.default_rng([self._seed, len(self), 1])
        return nearby_agents(self._tester.weights, 1, SPREAD, rng)[0]
