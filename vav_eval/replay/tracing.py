"""Playing known actions again, and keeping the numbers that a replay shows."""

import math
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from itertools import islice
from typing import Any

import gymnasium as gym
import numpy as np

from vav_envs.arrays import Ints
from vav_envs.control.episode import replayed
from vav_envs.control.starts import Start
from vav_envs.layers import Env
from vav_eval.replay.data import LABELS, Take
from vav_eval.replay.names import action_names, observation_names
from vav_eval.replay.replay import Replay
from vav_eval.world import World

MOMENTS = 150
_CLOSE = 12
"""Every step is kept this near to the turn, and to the end of the agent's episode."""
_PLOTTED = 12
_LONGEST_VECTOR = 512
"""An array with more numbers is taken for a picture, whose pixels are not worth plotting."""


class Departure(Exception):
    """The env did not do again what it did before."""


@dataclass(frozen=True, eq=False)
class Script:
    """How to make the episodes of one replay happen."""

    start: Start
    actions: tuple[Sequence[Any], ...]
    scores: tuple[float, ...]
    turn: int | None
    """An index into the actions."""
    labels: tuple[str, str] = LABELS


def trace(world: World, env: Env, script: Script) -> Replay:
    """``env`` is borrowed. Raises ``Departure`` unless each episode earns its score again."""
    moments = choose_moments([len(actions) for actions in script.actions], script.turn)
    kept, takes, seen, done = set(moments.tolist()), [], dict[str, float](), dict[str, float]()
    for index, actions in enumerate(script.actions):
        totals, observations, controls = [], [], []
        for moment, observation, total, ends in perform(world, env, script, index):  # noqa: B007
            if moment not in kept:
                continue
            totals.append(total)
            numbers = _numbers("observation", observation)
            seen = seen or numbers
            observations.append([numbers.get(name, math.nan) for name in seen])
            if moment < len(actions):
                numbers = _numbers("action", actions[moment])
                done = done or numbers
                controls.append([numbers.get(name, math.nan) for name in done])
        ending: Any = "terminated" if ends[0] else "truncated" if ends[1] else "cut"
        takes.append(Take(np.array(totals), np.array(observations), np.array(controls), ending))
    turn = None if script.turn is None else int(moments.searchsorted(script.turn))
    fps = env.metadata.get("render_fps")
    fps = float(fps) if isinstance(fps, int | float) and fps > 0 else 20.0
    known, names = observation_names(world), _action_names(world, takes)
    labels = tuple(known.get(name, name) for name in seen)
    return Replay(moments, tuple(takes), turn, labels, tuple(done), names, fps, None, script.labels)


def perform(
    world: World, env: Env, script: Script, index: int
) -> Iterator[tuple[int, Any, float, tuple[bool, bool]]]:
    """At each moment of one episode: its number, the observation, the total, and the endings."""
    total = size = 0.0
    actions = [*map(int, script.actions[index])] if _is_discrete(world) else script.actions[index]
    for now in replayed(env, script.start, actions):
        if now.length:
            reward, info = now.rewards[-1], now.info
            features = info["features"] if world.env is None else world.step_features(reward, info)
            paid = float(world.weights @ features)
            total, size = total + paid, size + abs(paid)
        yield now.length, now.observation, total, (now.terminated, now.truncated)
    if now.length < len(actions) or not abs(total - script.scores[index]) <= 1e-6 * size:
        raise Departure


def choose_moments(lengths: Sequence[int], turn: int | None) -> Ints:
    """At most ``MOMENTS``: closely where things happen, and thinly over the rest."""
    own, longest = lengths[0], max(lengths)
    if longest < MOMENTS:
        return np.arange(longest + 1)
    near = [*lengths, *range(own - _CLOSE, own)]
    near += [] if turn is None else range(turn - _CLOSE, turn + _CLOSE)
    close = np.unique(np.clip(near, 0, longest))
    left = MOMENTS - len(close)
    # The agent's own episode gets its share of the rest, and at least half.
    first = min(own + 1, max(left // 2, left * own // longest))
    # What the correction goes on to do matters most at first.
    later = own + (longest - own) * np.linspace(0, 1, left - first) ** 2
    return np.union1d(close, np.rint([*np.linspace(0, own, first), *later]).astype(int))


def _numbers(name: str, value: Any) -> dict[str, float]:
    return dict(islice(_leaves(name, value), _PLOTTED))


def _leaves(name: str, value: Any) -> Iterator[tuple[str, float]]:
    if isinstance(value, Mapping | tuple):
        for key, inner in value.items() if isinstance(value, Mapping) else enumerate(value):
            yield from _leaves(f"{name}[{key!r}]", inner)
        return
    with suppress(TypeError, ValueError):
        array = np.asarray(value)
        if array.dtype.kind in "biuf" and array.size <= _LONGEST_VECTOR:
            for place, number in np.ndenumerate(array):
                yield f"{name}{list(place) if array.size > 1 else ''}", float(number)


def _is_discrete(world: World) -> bool:
    return world.model is not None or isinstance(world.action_space, gym.spaces.Discrete)


def _action_names(world: World, takes: Sequence[Take]) -> dict[int, str]:
    if not _is_discrete(world):
        return {}
    taken = sorted({int(action) for take in takes for action in take.actions[:, 0]})
    known = action_names(world)
    return {action: known.get(action, f"action {action}")[:60] for action in taken}
