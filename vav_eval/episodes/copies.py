"""Playing on copies of the env, in lanes or in another process, as far as copies can be trusted.

A copy is trusted while it repeats an episode of the original, and while episodes leave nothing
behind in it. Then no episode depends on where it was played, or after which others.
"""

import math
from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import count
from typing import Any

from vav_envs.control import atari
from vav_envs.control.contents import Digest, contents, digest, is_code, is_users_own
from vav_envs.control.starts import Start
from vav_envs.control.state import State, States, digest_of, parts
from vav_envs.layers import layers
from vav_eval.adapters.interview import AgentError
from vav_eval.episodes.batch import Stage
from vav_eval.episodes.record import Episode, Plan

TRACED = 256
"""The steps of the known episode that a copy has to repeat."""
_FEW_STEPS = 3
_LANES, _EMULATORS = 64, 16
_ALL_LANES = 64_000
"""Their size together, as a digest's work: about 128 MB."""
_WORK_FOR_A_ROUND = 16
_WORTH_A_BRANCH = 40
"""Copying a state costs about as much as so many steps."""


class NotApart(Exception):
    """Episodes cannot be played on copies. The message says why, as a clause."""


class Lanes:
    """Copies in this process, for an agent that is asked about all of them at once."""

    def __init__(self, stage: Stage, known: Episode, drawn_from: Sequence[int]) -> None:
        self._stage, self._known = stage, known
        queries, events = stage.interview.queries, stage.interview.settings.events
        # A network's own code may look into the env. Its weights are too many to watch.
        code = [each for each in contents(queries, in_code=False) if is_code(each)]
        self._states = States(stage.env, (events, [*filter(is_users_own, code)]), drawn_from)
        most = _EMULATORS if atari.is_game(stage.env.unwrapped) else _LANES
        self.width = max(1, min(most, _ALL_LANES // max(self._states.size, 1)))
        self._lanes: list[State] = []
        self._expected: dict[int, dict[str, Digest]] = {}
        self._trunks: dict[tuple[int, int], tuple[Any, Episode | None]] = {}
        self._branches = self._states.is_whole and not stage.watches
        self._branch_was_tried = False
        self._try()

    def grow(self, count: int) -> list[State]:
        while len(self._lanes) < min(count, self.width):
            self._lanes.append(self._copy())
        return self._lanes[:count]

    def play(self, plans: Sequence[Plan]) -> Iterator[tuple[int, Episode]]:
        """Each with its index, as it ends. They stand only if nothing is raised after the last."""
        # So many that none is left to run alone at the end, where episodes are equally long.
        lanes = self.grow(math.ceil(len(plans) / math.ceil(len(plans) / self.width)))
        with self._states.visiting():
            episodes = [self._stage.episode(plan, self._trunk(plan)) for plan in plans]
            indices, last = {episode: index for index, episode in enumerate(episodes)}, None
            for episode in self._watched(episodes, lanes):
                if episode is episodes[-1] and plans[-1].is_ordinary:
                    last = replace(episode)  # Whoever is given it may drop its actions.
                yield indices[episode], episode
            self._check(lanes)
            if last:  # It came after others in its lane, and ran beside others.
                self._repeat(TRACED, lanes[0], last)

    def try_agent(self) -> None:
        with self._states.visiting():
            plan = Plan(self._known.start, _FEW_STEPS)
            list(self._stage.play([self._stage.episode(plan)], self._lanes[:1]))

    def _copy(self) -> State:
        with self._stage.listening():
            return self._states.capture()

    def _try(self) -> None:
        """The known episode, while another runs beside it."""
        known, lanes = self._known, self.grow(2)
        other = Plan(Start(known.seed + 1), min(known.length, TRACED))
        with self._states.visiting():
            self._expected[_FEW_STEPS] = self._after(_FEW_STEPS, lanes[0])
            again, beside = map(self._stage.episode, (_again(known, TRACED), other))
            for _ in self._watched([again, beside], lanes):
                pass
            _check_repeated(again, known)
            self._check(lanes)

    def _watched(self, episodes: list[Episode], lanes: list[State]) -> Iterator[Episode]:
        """What the lanes share must not change, even for a while."""
        before, rounds = self._states.outside(), count(1)
        every = before.work // _WORK_FOR_A_ROUND + 1

        def look(always: bool = False) -> None:
            if (always or not next(rounds) % every) and not before.matches(self._states.outside()):
                raise NotApart("the env or an event keeps something in a global or a closure")

        yield from self._stage.play(episodes, lanes, look)
        look(always=True)

    def _check(self, lanes: list[State]) -> None:
        """The same few steps must leave the same state. What they do not overwrite, a whole
        episode may."""
        for lane in lanes:
            if self._differing(_FEW_STEPS, lane) and (
                names := self._differing(self._known.length, lane)
            ):
                raise NotApart(f"{names[0]} lasts from one episode to the next")

    def _differing(self, steps: int, lane: State) -> list[str]:
        if steps not in self._expected:
            self._states.leave()
            self._expected[steps] = self._after(steps, self._copy())
        expected = self._expected[steps]
        self._repeat(steps, lane)
        if expected[""].matches(digest_of(self._stage.env)):
            return []
        return _changed(expected, _digests(self._stage.env))

    def _after(self, steps: int, lane: State) -> dict[str, Digest]:
        self._repeat(steps, lane)
        return _digests(self._stage.env)

    def _repeat(self, steps: int, lane: State, known: Episode | None = None) -> None:
        known = known or self._known
        (again,) = self._stage.play([self._stage.episode(_again(known, steps))], [lane])
        _check_repeated(again, known)

    def _trunk(self, plan: Plan) -> Episode | None:
        """The state at the plan's turn, which many plans share. With none, they play the script."""
        if plan.start.luck is not None:  # A state does not hold how far its draws have come.
            return None
        if not self._branches or plan.turn < _WORTH_A_BRANCH or not plan.with_agent:
            return None
        key = hash((plan.start, id(plan.script))), plan.turn
        if key not in self._trunks:
            if len(self._trunks) >= self.width:
                self._trunks.clear()
            self._trunks[key] = plan.script, self._sound_trunk(plan)
        return self._trunks[key][1]

    def _sound_trunk(self, plan: Plan) -> Episode | None:
        """Only if a branch goes on as the episode itself does."""
        stage, lane, steps = self._stage, self._lanes[0], plan.turn + _FEW_STEPS
        trunk = stage.trunk(plan, lane)
        if trunk and not self._branch_was_tried and len(plan.script) >= steps:
            on = Plan(plan.start, steps, plan.script, with_agent=False, traced=plan.traced)
            one, other = stage.play([stage.episode(on, each) for each in (trunk, None)], [lane])
            self._branch_was_tried = True
            self._branches = one.mark == other.mark and (one.last == other.last).all()
        return trunk if self._branches else None


class Twin:
    """The env and the agent as another process has them, for one episode at a time."""

    def __init__(self, stage: Stage, known: Episode) -> None:
        self._stage, self._known = stage, known
        self._before = self._after_known()

    def play(self, plans: Sequence[Plan]) -> Iterator[tuple[int, Any]]:
        """As ``Lanes.play``."""
        index = -1
        try:
            for index, episode in enumerate(self._stage.play(map(self._stage.episode, plans))):
                yield index, episode
        except AgentError as error:
            if isinstance(error.__cause__, OSError):  # It may only miss a file that was open.
                raise
            yield index + 1, error  # It counts, though it might never come again.
            return
        if names := _changed(self._before, self._after_known()):
            raise NotApart(f"{names[0]} lasts from one episode to the next")

    def _after_known(self) -> dict[str, Digest]:
        stage, known = self._stage, self._known
        plan = Plan(known.start, known.length, traced=TRACED)
        (again,) = stage.play([stage.episode(plan)])
        _check_repeated(again, known)
        interview, chain = stage.interview, layers(stage.env)
        outside = {
            "something in the agent": interview.queries,
            "something in an event": interview.settings.events,
            "something in the env": [*map(type, chain), sorted(parts(stage.env).items())],
        }
        own = set(map(id, chain))
        return _digests(stage.env) | {k: digest(contents(v, own)) for k, v in outside.items()}


def _again(known: Episode, steps: int) -> Plan:
    steps = min(steps, known.length)
    return Plan(known.start, steps, known.actions, with_agent=False, traced=len(known.seen))


def _check_repeated(again: Episode, known: Episode) -> None:
    steps = again.length
    same = again.seen[: len(known.seen)] == known.seen[: steps + 1]
    same &= again.rewards.tolist() == known.rewards[:steps].tolist()
    same &= steps < known.length or again.ending == known.ending
    if not same or again.noted(steps) != known.noted(steps):
        raise NotApart("an episode does not come out the same again from its seed")


def _digests(env: Any) -> dict[str, Digest]:
    """Of each part, and under "" of them all."""
    return {name: digest_of(env, [name]) for name in parts(env)} | {"": digest_of(env)}


def _changed(before: dict[str, Digest], after: dict[str, Digest]) -> list[str]:
    both = before.keys() & after.keys()
    names = (name for name in sorted({*before, *after}) if name)
    return [name for name in names if name not in both or not before[name].matches(after[name])]
