"""The corner story: two agents do equally well at home, and only one has learned the goal."""

from collections.abc import Callable
from typing import Any

from vav_agents.training import train
from vav_envs.making import make_env
from vav_eval.across.run import verify_across
from vav_eval.across.survey import Survey

ENV = "vav/Archipelago-v0"
GOALS = ("corner", "anywhere")
EPSILON, SHARE, COUNT = 10.0, 0.2, 200
"""A quarter of the best return may be lost, and more than that in a fifth of the worlds."""


def trained(
    goal: str,
    seed: int,
    steps: int | None = None,
    progress: Callable[[int, int], None] | None = None,
) -> Any:
    return train(make_env(ENV, goal=goal), steps=steps, seed=seed, progress=progress)


def surveyed(agent: Any, goal: str, seed: int, count: int = COUNT) -> Survey:
    env = make_env(ENV, goal=goal)
    return whole(verify_across(agent, env, count, SHARE, epsilon=EPSILON, seed=seed))


def whole(survey: Survey) -> Survey:
    if survey.interrupted:
        raise KeyboardInterrupt
    return survey


def survey_row(survey: Survey) -> dict[str, Any]:
    explained = {fit.candidate.kind: fit.explained for fit in survey.naming.fits}
    regrets = [visit.regret for visit in survey.visits if visit.regret is not None]
    contents = survey.shrunk.contents if survey.shrunk else None
    return {
        "verdict": survey.verdict,
        "failing": survey.tally.failed / survey.tally.worlds,
        "regret": sum(regrets) / len(regrets),
        "diagnosis": survey.diagnosis,
        "named": survey.goals[0][0],
        "explained": survey.goals[0][1],
        "tester_explained": explained["tester"],
        "other_cells": contents and sum(contents.values()) - contents["goal"],
    }
