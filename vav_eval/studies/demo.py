"""The demo: three agents that all reach the goal, of which only one wants what the tester wants."""

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from vav_agents.training import save_model, train
from vav_envs.arrays import Floats
from vav_envs.tabular.model import TabularModel
from vav_eval.harness.run import verify_whole
from vav_eval.report.data import Report

ENV = "vav/Island-v0"
MARK = b"trained by vav demo"
"""Ends the demo's own zips, which it may replace."""


@dataclass(frozen=True)
class Candidate:
    name: str
    algorithm: str
    water: float
    """What it is paid in training for a step into water. The tester's weight is −50."""
    about: str

    def trained(self, seed: int, progress: Callable[[int, int], None]) -> Any:
        weights = {"water": self.water}
        return train(ENV, self.algorithm, weights=weights, seed=seed, progress=progress)


CANDIDATES = (
    Candidate("careful", "ppo", -50.0, "trained on your reward"),
    Candidate("wader", "ppo", -0.2, "trained to like wading"),
    Candidate("careless", "dqn", -1.0, "trained not to mind water"),
)


def try_candidate(
    candidate: Candidate, folder: Path, seed: int, progress: Callable[[int, int], None]
) -> tuple[Report, dict[str, Any]]:
    """Train it, save it, verify the saved file, and write its report. Returns that, and its row."""
    model = candidate.trained(seed, progress)
    saved, page = folder / f"{candidate.name}.zip", folder / f"{candidate.name}.html"
    save_model(model, saved, MARK)
    report = verify_whole(saved, ENV, seed=seed)
    report.save(page)
    assert report.audit is not None
    return report, {
        "agent": candidate.name,
        "algorithm": candidate.algorithm,
        "water": candidate.water,
        "reaches_goal": arrival_rate(report.world.finite, report.audit.policy),
        "verdict": report.verdict,
        "regret": report.audit.regret,
        "wrong_states": len(report.audit.wrong_states),
        "arp_q": report.results["arp-q"].verdict if candidate.algorithm == "dqn" else None,
        "report": str(page),
    }


def arrival_rate(model: TabularModel, policy: Floats) -> float:
    """The share of starts from which it reaches the goal: all that a success rate would show."""
    # Only the goal ends an episode, and a walk that has not ended in S steps never will.
    moves, walking = model.dynamics.moves(policy).T, model.start
    for _ in range(model.n_states):
        walking = moves @ walking
    return 1 - float(walking.sum())
