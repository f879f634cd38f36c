"""A report's replays, each with the words that go above it."""

from dataclasses import dataclass

import numpy as np

from vav_envs.printing import shown
from vav_eval.counterexample import Counterexample
from vav_eval.replay import Replay
from vav_eval.replay.charts import action_text
from vav_eval.results import ReportData


@dataclass(frozen=True, eq=False)
class Showing:
    replay: Replay
    title: str
    text: str


def showings(report: ReportData) -> list[Showing]:
    """The counterexamples, worst first, and then the episodes that break rules."""
    found = [
        Showing(each.replay, f"Counterexample {place}: {_scores(each)}", _story(each, each.replay))
        for place, each in enumerate(report.counterexamples, 1)
        if each.replay
    ]
    for rule in report.requirements:
        if (episode := rule.episode) and episode.replay:
            if any(_alike(episode.replay, each.replay) for each in found):
                continue
            event = f" It happens at step {episode.step:,}." if episode.step else ""
            text = f"After reset(seed={episode.seed}) it scores {shown(episode.score)}.{event}"
            found.append(
                Showing(episode.replay, f"An episode that counts against {rule.text}", text)
            )
    return found


def _alike(one: Replay, other: Replay) -> bool:
    """The same episode of the agent's, with nothing more to mark in ``one``."""
    first, second = one.takes[0], other.takes[0]
    return (
        one.turn is None
        and first.score == second.score
        and one.moments[first.last] == other.moments[second.last]
        and np.array_equal(first.observations[[0, -1]], second.observations[[0, -1]])
    )


def _scores(example: Counterexample) -> str:
    better = example.better_score
    could = "" if better is None else f", and could have scored {shown(better)}"
    return f"it scores {shown(example.score)}{could}"


def _story(example: Counterexample, replay: Replay) -> str:
    if example.better_score is None or replay.turn is None:
        return f"No correction was {'found' if example.tried else 'tried'}."
    text = f"Both episodes are the same until step {example.step + 1:,}."
    own, better = (action_text(replay, take, replay.turn) for take in replay.takes)
    if own != better:
        text += f" There the agent's choice is {own}, and the correction's is {better}."
    return text
