"""The one loop that plays episodes, and the record that it keeps of each.

The loop yields an episode after its reset and after each step. Whoever iterates is its observer:
they see the env as that moment left it, and may end the episode by setting ``over``.
"""

from collections.abc import Callable, Iterable, Iterator, Sequence
from copy import deepcopy
from dataclasses import dataclass, field
from typing import Any, Literal, Protocol, TypeVar

import numpy as np
from gymnasium import spaces

from vav_envs.control.starts import Begun, Start, begin
from vav_envs.errors import InputError
from vav_envs.layers import Env, action_mask, broken_env

_NUMBERS = (int, float, np.generic)
Ending = Literal["terminated", "truncated", "cut"]
"""An episode is cut where we ended it, and not the env."""


class EnvError(InputError):
    """The env's ``reset`` or ``step`` raised, or answered in the wrong form."""


class Lane(Protocol):
    """One of several states of an env, each with an episode of its own."""

    def enter(self) -> None: ...


@dataclass(eq=False)
class Episode:
    start: Start
    longest: int
    """The steps after which it is cut."""
    actions: Any = field(default_factory=list)
    rewards: Any = field(default_factory=list)
    """As the env paid them."""
    observation: Any = None
    info: Any = None
    """The latest, which the env may change at its next step."""
    terminated: bool = False
    truncated: bool = False
    over: bool = False
    begun: Begun = field(default_factory=Begun)
    lane: Any = None
    watched: bool = True
    """Otherwise the loop yields it only after its reset and at its end."""

    @property
    def length(self) -> int:
        return len(self.rewards)

    @property
    def cut(self) -> bool:
        return not (self.terminated or self.truncated)

    @property
    def ending(self) -> Ending:
        return "terminated" if self.terminated else "truncated" if self.truncated else "cut"

    def begin(self, env: Env) -> None:
        self.observation, self.info, self.begun = begin(env, self.start)


E = TypeVar("E", bound=Episode)
Policy = Callable[[Episode], Any]


def in_step(
    env: Env,
    policy: Callable[[list[E]], Sequence[Any]],
    episodes: Iterable[E],
    lanes: Sequence[Lane | None] = (None,),
) -> Iterator[E]:
    """Play as many at once as there are lanes. ``policy`` gives an action for each that runs."""
    waiting, free, running = iter(episodes), list(reversed(lanes)), list[E]()
    while True:
        while free and (episode := next(waiting, None)) is not None:
            if (lane := free.pop()) is not None:
                lane.enter()
            episode.lane = lane
            try:
                episode.begin(env)
            except (Exception, SystemExit) as error:
                _blame(env, error)
            episode.over = episode.length >= episode.longest
            yield episode
            (free.append(lane) if episode.over else running.append(episode))
        if not running:
            return
        for episode, action in zip(running, policy(running), strict=True):
            if (lane := episode.lane) is not None:
                lane.enter()
            if not episode.over:
                episode.actions.append(action if type(action) is int else copied(action))
                held = episode.begun.holding
                try:
                    result = env.step(action) if held is None else held.step(action)
                    episode.observation, reward, terminated, truncated, episode.info = result
                    if terminated or truncated:
                        episode.terminated, episode.truncated = bool(terminated), bool(truncated)
                        episode.over = True
                except (Exception, SystemExit) as error:
                    _blame(env, error)
                episode.rewards.append(reward if isinstance(reward, float) else copied(reward))
                if len(episode.rewards) >= episode.longest:
                    episode.over = True
            if episode.over or episode.watched:
                yield episode
                if episode.over:
                    free.append(lane)
        if free:
            running = [episode for episode in running if not episode.over]


def moments(env: Env, policy: Policy, start: Start, longest: int) -> Iterator[Episode]:
    """One episode, after its reset and after each step. A policy may end it, too."""
    length = -1
    for episode in in_step(env, lambda one: [policy(one[0])], [Episode(start, longest)]):
        if length < (length := episode.length):
            yield episode


def play(env: Env, policy: Policy, start: Start, longest: int) -> Episode:
    *_, episode = moments(env, policy, start, longest)
    return episode


def replayed(env: Env, start: Start, actions: Iterable[Any]) -> Iterator[Episode]:
    """The ``moments`` of known actions, as far as the env goes on."""
    script = list(actions)
    return moments(env, lambda now: copied(script[now.length]), start, len(script))


def at_random(env: Env, seed: int = 0) -> Policy:
    """Any action that the env's masks allow."""
    space = deepcopy(env.action_space)
    space.seed(seed)
    return lambda _: random_action(space, action_mask(env))


def random_steps(env: Env, count: int, seed: int = 0) -> Iterator[Episode]:
    """After each of so many random steps, in as many episodes as that takes."""
    policy, start = at_random(env, seed), Start(seed)
    while count > 0:
        for episode in moments(env, policy, start, count):
            if episode.length:
                yield episode
        count, start = count - episode.length, Start(None)


def random_action(space: spaces.Space[Any], mask: Any = None) -> Any:
    if mask is None or not isinstance(space, spaces.Discrete | spaces.MultiDiscrete):
        return space.sample()
    allowed = np.hstack(mask).astype(np.int8).ravel()
    if isinstance(space, spaces.Discrete):
        return space.sample(allowed)
    return space.sample(tuple(np.split(allowed, space.nvec.cumsum()[:-1])))


def copied(value: Any) -> Any:
    """An env may change the action that it is given, and reuse the arrays that it returns."""
    if type(value) is np.ndarray:
        return value.copy()
    return value if isinstance(value, _NUMBERS) else deepcopy(value)


def _blame(env: Env, error: BaseException) -> None:
    if isinstance(error, InputError):
        raise error
    raise EnvError(str(broken_env(env, error))) from error
