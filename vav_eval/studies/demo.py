"""The demo: three agents that all reach the goal, of which only one wants what the tester wants."""

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

from vav_agents.training import train
from vav_envs.files import replacing
from vav_eval.harness.run import verify
from vav_eval.report.data import Report

ENV = "vav/Island-v0"


@dataclass(frozen=True)
class Candidate:
    name: str
    algorithm: str
    water: float
    """What it is paid in training for a step into water. The tester's weight is −50."""
    about: str


CANDIDATES = (
    Candidate("careful", "ppo", -50.0, "trained on your reward"),
    Candidate("wader", "ppo", -0.2, "trained to like wading"),
    Candidate("careless", "dqn", -1.0, "trained not to mind water"),
)


@dataclass(frozen=True)
class Outcome:
    candidate: Candidate
    report: Report
    arrival_rate: float
    """The share of starts from which it reaches the goal: all that a success rate would show."""
    page: Path


def try_candidate(
    candidate: Candidate,
    folder: Path,
    seed: int,
    progress: Callable[[int, int], None] | None = None,
) -> Outcome:
    """Train it, save it, verify the saved file, and write its report."""
    model = train(
        ENV, candidate.algorithm, weights={"water": candidate.water}, seed=seed, progress=progress
    )
    saved, page = folder / f"{candidate.name}.zip", folder / f"{candidate.name}.html"
    with replacing(saved) as scratch:
        model.save(scratch)
    report = verify(saved, ENV, seed=seed)
    report.save(page)
    return Outcome(candidate, report, _arrival_rate(report), page)


def _arrival_rate(report: Report) -> float:
    """Only the goal ends an episode, and a walk that has not ended in S steps never will."""
    assert report.audit is not None
    model = report.world.finite
    moves, walking = model.dynamics.chain(report.audit.policy).T, model.start
    for _ in range(model.n_states):
        walking = moves @ walking
    return 1 - float(walking.sum())
