"""Finding the step at which another action would have done better."""

from collections.abc import Iterator
from copy import deepcopy
from dataclasses import dataclass
from itertools import islice
from typing import Any

import numpy as np
from gymnasium import Space, spaces

from vav_envs.control.actions import Actions
from vav_eval.counterexample import Correction
from vav_eval.episodes.record import Detour, Episode
from vav_eval.search.confirming import Confirmer
from vav_eval.search.trials import Trials

_HOLDS = (4, 16, 1)
_ACTIONS = 6
"""The most that are tried at one step, for one length."""
_MAX_TRIED = 240
_ENOUGH, _WORTH_SHOWING = 0.75, 0.1
"""Shares of the way from the episode's score to the goal."""
_CONFIRMATIONS = 4
_CLEARLY = 1.1


@dataclass(frozen=True, eq=False)
class Corrected:
    step: int
    better: Episode
    correction: Correction


def correct(
    trials: Trials,
    bad: Episode,
    goal: float,
    steps: int,
    rng: np.random.Generator,
) -> tuple[Corrected | None, int]:
    """The best correction that holds, if any, and how many were tried.

    ``goal`` is a score that would be no failure. No correction is begun after ``steps`` steps.
    """
    gap, end = max(goal - bad.score, 0.0), trials.steps + steps
    least = _WORTH_SHOWING * gap
    confirmer: Confirmer | None = None
    hopeful: list[tuple[Detour, Episode]] = []
    tried = confirmations = 0

    def confirmed(detour: Detour, better: Episode) -> Corrected | None:
        nonlocal confirmer, confirmations
        confirmer, confirmations = confirmer or Confirmer(trials, bad, rng), confirmations + 1
        correction = confirmer.confirm(detour, better, least, end + steps)
        return None if correction is None else Corrected(detour.step, better, correction)

    def sharpened(found: Corrected) -> Corrected:
        """The same action a little later or longer, if that gains clearly more."""
        step, action, hold = found.step, found.better.actions[found.step], found.correction.steps
        near = [Detour(step, action, length) for length in (2 * hold, 3 * hold)]
        near += [Detour(step + count * hold, action, hold) for count in (1, 2)]
        near = [
            detour
            for detour in ([] if bad.faults else near)
            if Actions.of([action]) != bad.actions[detour.step : detour.step + 1]
            and detour.step < len(bad.actions)
        ]
        plans = [trials.plan(bad.start, bad.actions, detour) for detour in near]
        played = zip(near, trials.run_all(plans), strict=True)
        wanted = bad.score + _CLEARLY * (found.better.score - bad.score)
        best = max(played, key=lambda each: each[1].rank, default=None)
        return (best and best[1].rank > (0, wanted) and confirmed(*best)) or found

    for detour, better in _tried(trials, bad, end, rng):
        tried += 1
        gain = better.score - bad.score
        helps = better.faults < bad.faults if bad.faults else not better.faults and gain > least
        if not (helps and better.held):
            continue
        enough = not better.faults and gain >= _ENOUGH * gap
        if not enough or confirmations >= _CONFIRMATIONS // 2:
            hopeful.append((detour, better))
        elif found := confirmed(detour, better):
            return sharpened(found), tried
    hopeful.sort(key=lambda each: each[1].rank, reverse=True)
    for index, (detour, better) in enumerate(hopeful[: _CONFIRMATIONS - confirmations]):
        if (not index or trials.steps < end + steps) and (found := confirmed(detour, better)):
            return sharpened(found), tried
    return None, tried


def _tried(
    trials: Trials, bad: Episode, end: int, rng: np.random.Generator
) -> Iterator[tuple[Detour, Episode]]:
    space = trials.world.action_space or trials.env.action_space
    detours = islice(_detours(bad, space, rng), _MAX_TRIED)
    while trials.steps < end:
        affordable = (end - trials.steps) // bad.length + 1
        if not (some := list(islice(detours, min(trials.width, affordable)))):
            return
        plans = [trials.plan(bad.start, bad.actions, detour) for detour in some]
        yield from zip(some, trials.run_all(plans), strict=True)


def turning_point(bad: Episode) -> int:
    """Where an episode is seen to go wrong: at its first forbidden event, or its worst reward."""
    if steps := [bad.events[name] for name, happens in bad.faults if happens]:
        return min(steps)
    return len(bad.rewards) - 1 - int(np.argmin(bad.rewards[::-1]))


def _detours(bad: Episode, space: Space[Any], rng: np.random.Generator) -> Iterator[Detour]:
    """Going back from the end in ever longer strides, and then through the steps in between."""
    forbidden = any(happens for _, happens in bad.faults)
    last = turning_point(bad) if forbidden else len(bad.actions) - 1
    back = [2**power for power in range(2, last.bit_length())]
    coarse = [*(last - each for each in back), 0, last]
    between = np.linspace(0, last, 17).round().astype(int)[[8, 4, 12, 2, 6, 10, 14, 1, 3, 15]]
    fine = [last - 1, last - 2, *between.tolist()]
    space = deepcopy(space)
    space.seed(int(rng.integers(2**31)))
    made: set[tuple[int, int, str]] = set()
    for steps in (coarse, fine):
        steps = [step for step in dict.fromkeys(steps) if step >= 0]
        for hold in _HOLDS if last >= min(_HOLDS[:-1]) else (1, 4):
            for step in steps:
                for action in _alternatives(space, bad.actions[step], rng):
                    # It begins where it first differs from what the agent did.
                    packed = Actions.of([action])
                    own = enumerate(bad.actions[step : step + hold])
                    same = next((count for count, each in own if packed != [each]), hold)
                    key = step + same, hold - same, repr(packed.packed)
                    if same < hold and key not in made:
                        made.add(key)
                        yield Detour(step + same, action, hold - same)


def _alternatives(space: Space[Any], own: Any, rng: np.random.Generator) -> list[Any]:
    if isinstance(space, spaces.Discrete):
        chosen = rng.choice(int(space.n), min(int(space.n), _ACTIONS), replace=False)
        return sorted((int(space.start) + chosen).tolist())
    if not (isinstance(space, spaces.Box) and space.is_bounded()):
        return [space.sample() for _ in range(_ACTIONS)]
    # Each number goes to an end of its range, or to the middle, or stays as the agent had it.
    levels = np.array([space.low, space.high, space.low / 2 + space.high / 2, own], space.dtype)
    if levels[0].size == 1:
        return list(levels[:3])
    picks = rng.choice(4, (_ACTIONS - 1, *space.shape), p=(0.3, 0.3, 0.1, 0.3))
    return [levels[2], *np.take_along_axis(levels, picks, axis=0)]
