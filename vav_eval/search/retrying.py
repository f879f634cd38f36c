"""Giving an agent the starts of earlier counterexamples."""

import math

import numpy as np

from vav_envs.control.actions import Actions
from vav_envs.control.starts import Start
from vav_envs.errors import InputError
from vav_eval.counterexample import Counterexample, Retry
from vav_eval.episodes.record import Episode, Fault
from vav_eval.search.trials import Trials
from vav_eval.text import amount

_EPISODES = 10
"""From each start, for an agent whose actions may vary."""


def faults_of(example: Counterexample) -> list[Fault]:
    return [*((name, True) for name in example.events), *((name, False) for name in example.lacks)]


def retry(trials: Trials, example: Counterexample) -> tuple[Retry, Episode]:
    """With the agent's worst episode from there."""
    start, faults = Start(example.seed, example.draws), set(faults_of(example))
    old = trials.replay(start, example.actions)
    example.check(trials.env, old.begun.base_observation)
    if not math.isclose(old.score, example.score, rel_tol=1e-4, abs_tol=1e-9):
        raise InputError(
            f"A counterexample's actions scored {amount(example.score)}, but here they score "
            f"{amount(old.score)}. Give the env, wrappers and weights that it was found with."
        )
    if unmet := faults - old.faults:
        raise InputError(
            f"A counterexample was found for the event {min(unmet)[0]!r}, but here its actions do "
            "not show that. Define the event as it was then."
        )
    repeats = 1 if trials.is_fixed else _EPISODES
    played = trials.run_all([trials.plan(start, repeat=count) for count in range(repeats)])
    if all(Actions.of(each.actions) == played[0].actions for each in played):
        played = played[:1]
    again = sorted({name for each in played for name, _ in each.faults & faults})
    score = float(np.mean([each.score for each in played]))
    return Retry(example, score, len(played), tuple(again)), min(played, key=lambda each: each.rank)
