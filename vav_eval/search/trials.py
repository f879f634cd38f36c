"""Playing one episode from a chosen start. None of these episodes enters an estimate."""

import math
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager, nullcontext
from copy import deepcopy
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
from gymnasium import spaces

from vav_envs.arrays import Floats
from vav_envs.control import starts
from vav_envs.control.generators import global_states, own_states, reseed, seed_globals
from vav_envs.control.origin import numbers_in, summed
from vav_envs.control.starts import Begun, begin
from vav_envs.errors import InputError
from vav_envs.layers import broken_env
from vav_envs.tabular.env import ModelEnv
from vav_eval.adapters.interview import AgentError, Interview
from vav_eval.counterexample import Ending
from vav_eval.episodes.stage import Episode, Record, Stage
from vav_eval.rules import Step

_NUMBERS = 512

Fault = tuple[str, bool]
"""An event, and whether it is at fault by happening or by not happening."""


@dataclass(frozen=True)
class Start:
    seed: int
    draws: tuple[float, ...] | None = ()
    """The first draws of ``reset``. The seed gives the rest, and with None it is ``reset``'s."""


@dataclass(frozen=True, eq=False)
class Detour:
    """An action that is held from one step on, before the agent has control again."""

    step: int
    action: Any
    steps: int


@dataclass(eq=False)
class Trial:
    start: Start
    begun: Begun
    first: Floats
    """The numbers of the first observation, or of a large one, some of them."""
    last: Floats
    seen: list[int]
    """A hash of the first observation, and of each later one if they were traced."""
    score: float = 0.0
    actions: list[Any] = field(default_factory=list)
    rewards: list[float] = field(default_factory=list)
    ending: Ending = "cut"
    events: dict[str, int] = field(default_factory=dict)
    """The index of the step at which each first happened."""
    faults: frozenset[Fault] = frozenset()
    moved: bool = False
    """The observation was seen to change."""
    held: int = 0
    """The steps for which a detour was held."""
    drew: bool = False
    """Something was drawn after the generators were given fresh draws."""

    @property
    def rank(self) -> tuple[int, float]:
        """Lower is worse."""
        return -len(self.faults), self.score


class Trials(Stage):
    """One agent in its world's env, which the caller has borrowed."""

    def __init__(self, interview: Interview, faults: Iterable[Fault] = ()) -> None:
        super().__init__(interview)
        self.faults = tuple(dict.fromkeys(faults))
        self._events = [name for name, _ in self.faults]
        self._unkept = Record(Episode(0, np.zeros(0), np.zeros(0)))
        self.on_episode: Callable[[], None] = lambda: None
        self.steps = 0
        """All that were taken so far."""
        queries = interview.queries
        # An agent may remember without saying so, and then it has to see what it missed.
        self._watches = queries.has_memory or not queries.repeatable
        self.is_fixed = queries.repeatable and not queries.probabilities
        """The agent is known to act the same whenever it sees the same."""

    def run(
        self,
        start: Start,
        script: Sequence[Any] = (),
        detour: Detour | None = None,
        fresh: int | None = None,
        repeat: int = 0,
    ) -> Trial:
        """Take the actions of ``script``, then the detour, and then the agent's own.

        ``fresh`` seeds all that is drawn after the script, or from the detour's step on. An
        agent that samples draws otherwise in each ``repeat``.
        """
        with self._playing():
            trial, observation = self._begin(start)
            self.interview.begin_episode(start.seed + repeat)
            turn, states = len(script) if detour is None else detour.step, None
            while trial.ending == "cut" and (step := len(trial.actions)) < self.longest:
                if fresh is not None and step == turn:
                    seed_globals(fresh)
                    reseed(self.env, fresh)
                    self.interview.reseed(fresh)
                    states = own_states(self.env), global_states()
                forced = script[step : step + 1] if step < turn else self._held(detour, trial)
                if self._watches or not forced:
                    mask = self._mask_now() if self.interview.queries.needs_masks else None
                    action = self.interview.act(observation, f"at step {step + 1}", mask)
                    if not script and detour is None and self._is_forbidden(action, mask):
                        place = f"at step {step + 1:,} of an episode that was searched for"
                        self.interview.forbidden_at = self.interview.forbidden_at or place
                observation = self._step(trial, observation, forced[0] if forced else action)
            trial.drew = states is not None and states != (own_states(self.env), global_states())
            return self._end(trial, observation)

    def replay(self, start: Start, actions: Iterable[Any], like: Trial | None = None) -> Trial:
        """Take these actions without the agent, and trace the observations.

        It stops at the first observation that is not as in ``like``.
        """
        with self._playing():
            trial, observation = self._begin(start)
            for step, action in enumerate(actions):
                strayed = like is not None and like.seen[step : step + 1] != trial.seen[-1:]
                if strayed or trial.ending != "cut":
                    break
                observation = self._step(trial, observation, action)
                trial.seen.append(_digest(observation))
            return self._end(trial, observation)

    def draws_by_seed(self, start: Start, actions: Sequence[Any]) -> bool:
        """Whether the seed may give the episode any chance beyond the draws of its start."""
        if start.draws is None:
            return True
        self.replay(start, actions)
        states = own_states(self.env), global_states()
        has_more = self.replay(start, ()).begun.has_more
        return has_more or states != (own_states(self.env), global_states())

    @contextmanager
    def _playing(self) -> Iterator[None]:
        try:
            with self.watching() if self.faults else nullcontext():
                yield
        except (AgentError, InputError):
            raise
        except (Exception, SystemExit) as error:  # The user's code may raise anything.
            raise broken_env(self.env, error) from error

    def _begin(self, start: Start) -> tuple[Trial, Any]:
        observation, _, begun = begin(self.env, starts.Start(start.seed, start.draws))
        first = _numbers(observation)
        kept = replace(begun, base_observation=summed(begun.base_observation))
        seen = [_digest(observation)]
        return Trial(Start(start.seed, begun.draws), kept, first, first, seen), observation

    def _mask_now(self) -> Any:
        return self._mask(self.env.state if isinstance(self.env, ModelEnv) else None)

    def _held(self, detour: Detour | None, trial: Trial) -> list[Any]:
        """The detour's action, for as long as it lasts and the env's masks allow it."""
        if detour is None or not len(trial.actions) - detour.step == trial.held < detour.steps:
            return []
        if not _allows(self.world.action_space, self._mask_now(), detour.action):
            return []
        trial.held += 1
        return [detour.action]

    def _step(self, trial: Trial, observation: Any, action: Any) -> Any:
        world, plain = self.interview.world, isinstance(action, int)
        before = deepcopy(self._own(observation)) if self.faults else None
        trial.actions.append(action if plain else _copy(action))
        self._frames.clear()
        observation, reward, terminated, truncated, info = self.env.step(
            action if plain else _copy(action)
        )
        features = info["features"] if world.env is None else world.step_features(reward, info)
        trial.rewards.append(float(world.weights @ features))
        self.steps += 1
        trial.moved = trial.moved or _digest(observation) != trial.seen[0]
        if terminated or truncated:
            trial.ending = "terminated" if terminated else "truncated"
        if self.faults:
            ending = bool(terminated), bool(truncated)
            step = Step(before, trial.actions[-1], reward, self._own(observation), *ending, info)
            for name in self._events_in(step, features, self._unkept):
                trial.events.setdefault(name, len(trial.actions) - 1)
        return observation

    def _end(self, trial: Trial, observation: Any) -> Trial:
        if not np.isfinite(trial.rewards).all():
            name = self.interview.world.name
            raise InputError(f"{name} paid a reward that is NaN or infinite. Fix the env.")
        self.on_episode()
        trial.last, trial.score = _numbers(observation), math.fsum(trial.rewards)
        trial.faults = frozenset(f for f in self.faults if (f[0] in trial.events) == f[1])
        return trial


def _numbers(observation: Any) -> Floats:
    numbers = numbers_in(observation)
    return numbers[:: len(numbers) // _NUMBERS + 1].copy()


def _copy(action: Any) -> Any:
    return action.copy() if isinstance(action, np.ndarray) else deepcopy(action)


def _digest(observation: Any) -> int:
    if isinstance(observation, dict):
        return hash(tuple(map(_digest, observation.values())))
    if isinstance(observation, tuple | list):
        return hash(tuple(map(_digest, observation)))
    if isinstance(observation, np.ndarray):
        return hash(observation.tobytes())
    return hash(repr(observation))


def _allows(space: Any, mask: Any, action: Any) -> bool:
    if mask is None:
        return True
    if isinstance(space, spaces.Discrete):
        return bool(mask[action - space.start])
    if isinstance(space, spaces.MultiDiscrete | spaces.MultiBinary):
        sizes = np.ravel(getattr(space, "nvec", np.full(space.shape, 2)))
        chosen = sizes.cumsum() - sizes + np.ravel(action - getattr(space, "start", 0))
        return bool(np.hstack(mask)[chosen].all())
    return True
