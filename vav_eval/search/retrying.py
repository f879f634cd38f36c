"""Giving an agent the starts of earlier counterexamples."""

import math
from dataclasses import replace

import numpy as np

from vav_envs.control.actions import Actions
from vav_envs.errors import InputError
from vav_eval.adapters.interview import AgentError
from vav_eval.counterexample import Counterexample, Retry
from vav_eval.episodes.record import Episode
from vav_eval.search.correcting import correct
from vav_eval.search.trials import Trials
from vav_eval.text import amount

_EPISODES = 10
"""From each start, for an agent whose actions may vary."""
_CORRECTING = 20_000
"""The steps in which to look for a better way from one start."""


def retry(trials: Trials, example: Counterexample) -> tuple[Retry, Episode]:
    """With the agent's worst episode from there."""
    start, faults = example.beginning, set(example.faults)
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
    found = Retry(example, score, len(played), tuple(again))
    worst = min(played, key=lambda each: each.rank)
    if found.still_bad:
        avoidable = _was_corrected(trials, found, worst) or _is_corrected(trials, found, worst)
        found = replace(found, avoidable=avoidable)
    return found, worst


def _was_corrected(trials: Trials, found: Retry, episode: Episode) -> bool:
    """Where luck has a part, the old correction speaks only of the mistake that it corrected."""
    example, upto = found.example, found.example.step + 1
    if example.better_actions is None:
        return False
    by_luck = example.correction is not None and example.correction.trials > 0
    if by_luck and Actions.of(episode.actions[:upto]) != example.actions[:upto]:
        return False
    return _mends(trials.replay(episode.start, example.better_actions), found)


def _is_corrected(trials: Trials, found: Retry, episode: Episode) -> bool:
    example = found.example
    goal = episode.score if example.bar is None else 2 * example.bar - example.score
    try:
        better, _ = correct(trials, episode, goal, _CORRECTING, np.random.default_rng(example.seed))
    # Off its own path, the agent or the env may raise. A space of the user's may give no samples.
    except (AgentError, InputError, NotImplementedError):
        return False
    return better is not None and _mends(better.better, found)


def _mends(better: Episode, found: Retry) -> bool:
    bar, left = found.example.bar, {name for name, _ in better.faults}
    gains = bar is not None and found.score < min(bar, better.score)
    return gains or not left.issuperset(found.events)
