"""A report's replays: recording its episodes, and the words that go above each.

Their numbers are cheap, and are kept at once. Their frames wait until someone wants to look.
"""

from dataclasses import dataclass, replace
from typing import TypeVar

import numpy as np

from vav_envs.control.borrowing import borrowed
from vav_envs.control.starts import Start
from vav_envs.errors import NoModelError
from vav_envs.layers import Env
from vav_envs.printing import shown
from vav_envs.tabular.env import ModelEnv
from vav_eval.challenge import Challenger
from vav_eval.counterexample import Counterexample
from vav_eval.replay import Replay
from vav_eval.replay.charts import action_text
from vav_eval.replay.filming import EnvCamera
from vav_eval.replay.tracing import Script, trace
from vav_eval.results import Example, ReportData
from vav_eval.world import World

FILMS_BYTES = 3_000_000
"""For all the frames of one report. A file spells them in a third more."""
MAX_REPLAYS = 8
"""The most that a report films, and that its page plays."""

_Report = TypeVar("_Report", bound=ReportData)


def with_replays(world: World, examples: tuple[Counterexample, ...]) -> tuple[Counterexample, ...]:
    """Called while the env is still borrowed."""
    env = world.env or ModelEnv(world.finite)
    replays = [_recorded(world, env, _script(example)) for example in examples]
    if examples and not _can_be_left_alone(env):  # Saving a report must not move it on.
        budget = FILMS_BYTES // min(len(examples), MAX_REPLAYS)
        replays = [replay and replay.filmed(budget) for replay in replays]
    return tuple(replace(e, replay=replay) for e, replay in zip(examples, replays, strict=True))


def filmed(report: _Report) -> _Report:
    """With replays of the episodes that break its rules, and with the env's frames in all."""
    rules = list(report.requirements)
    for index, rule in enumerate(rules):
        if rule.episode and not rule.episode.replay:
            replay = _of_breach(report.world, rule.episode)
            rules[index] = replace(rule, episode=replace(rule.episode, replay=replay))
    shown = showings(replace(report, requirements=tuple(rules)))[:MAX_REPLAYS]
    films = {each.replay: each.replay.filmed(FILMS_BYTES // len(shown)) for each in shown}
    for index, rule in enumerate(rules):
        if rule.episode and rule.episode.replay in films:
            replay = films[rule.episode.replay]
            rules[index] = replace(rule, episode=replace(rule.episode, replay=replay))
    examples = tuple(
        replace(each, replay=films[each.replay]) if each.replay in films else each
        for each in report.counterexamples
    )
    report = replace(report, requirements=tuple(rules), counterexamples=examples)
    if (rival := _rival(report)) and rival.replay in films:
        rival = rival.with_replay(films[rival.replay])
        if report.hack:
            return replace(report, hack=replace(report.hack, policy=rival))
        return replace(report, challenger=rival)
    return report


def recorded(world: World, script: Script) -> Replay | None:
    """Called while the env is still borrowed."""
    assert world.env is not None
    replay = _recorded(world, world.env, script)
    return replay if _can_be_left_alone(world.env) else replay and replay.filmed()


def _rival(report: ReportData) -> Challenger | None:
    return report.hack.policy if report.hack else report.challenger


def _script(example: Counterexample) -> Script:
    actions, scores = [example.actions], [example.score]
    if example.better_actions is not None and example.better_score is not None:
        actions, scores = [*actions, example.better_actions], [*scores, example.better_score]
    return Script(example.beginning, (*actions,), (*scores,), example.step)


def _of_breach(world: World, example: Example) -> Replay | None:
    env, seed = world.env, example.seed
    if env is None or seed is None or example.actions is None or not _can_be_left_alone(env):
        return None
    turn = None if example.step is None else example.step - 1
    script = Script(Start(seed), ([*example.actions],), (example.score,), turn)
    with borrowed(env, disturb=True):
        return _recorded(world, env, script)


def _recorded(world: World, env: Env, script: Script) -> Replay | None:
    """None if the episodes do not happen again."""
    try:
        return trace(world, env, script).with_camera(EnvCamera(world, script))
    except (Exception, SystemExit):  # The user's code may raise anything, and the verdict stands.
        return None


def _can_be_left_alone(env: Env) -> bool:
    """All of its state can be copied, so its user will not notice an episode of ours."""
    try:
        with borrowed(env):
            return True
    except NoModelError:
        return False


@dataclass(frozen=True, eq=False)
class Showing:
    replay: Replay
    title: str
    text: str


def showings(report: ReportData) -> list[Showing]:
    """The counterexamples, worst first, and then the episodes that break rules. A challenger
    goes first where ε may rest on it."""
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
    if (rival := _rival(report)) and (replay := rival.replay):
        own, other = (shown(take.score) for take in replay.takes)
        title = (
            f"{replay.labels[1]}: it scores {other} where {replay.labels[0].lower()} scores {own}"
        )
        place = 0 if report.epsilon else min(len(found), MAX_REPLAYS - 1)
        found.insert(place, Showing(replay, title, rival.text))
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
