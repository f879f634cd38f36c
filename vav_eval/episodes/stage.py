"""One episode of the real agent in the real env, with every step held to the model if any."""

import math
from collections.abc import Generator, Iterator
from contextlib import contextmanager
from copy import deepcopy
from dataclasses import dataclass, field, replace
from hashlib import blake2b
from typing import Any, NamedTuple

import numpy as np
from gymnasium.spaces import Discrete, MultiDiscrete

from vav_envs.arrays import Floats, Ints
from vav_envs.control.generators import seed_globals
from vav_envs.errors import InputError
from vav_envs.layers import action_mask, active_wrappers, broken_env, has_masks
from vav_envs.tabular.env import ModelEnv
from vav_envs.tabular.following import Contradiction, Follower
from vav_envs.wrappers import check_info_keys_came
from vav_eval.adapters.interview import AgentError, Interview
from vav_eval.estimates.ranges import LONGEST_EPISODE, step_limit
from vav_eval.rules import Asked, Step, happens


@dataclass(eq=False)
class Episode:
    seed: int
    features: Floats
    """(k,) discounted counts."""
    totals: Floats
    """(k,) plain counts."""
    score: float = 0.0
    length: int = 0
    terminated: bool = False
    cut: bool = True
    """It was ended by us, and not by the env."""
    events: dict[str, int] = field(default_factory=dict)
    """The step at which each first happened."""
    mark: int = 0
    """A digest of its actions and of what they earned."""


@dataclass(eq=False)
class Record:
    """An episode, with all else that was noticed in it."""

    episode: Episode
    actions: list[Any] = field(default_factory=list)
    states: list[int] = field(default_factory=list)
    info_keys: set[str] = field(default_factory=set)
    asked: Asked = field(default_factory=set)
    seen: set[tuple[int, bool, frozenset[str]]] = field(default_factory=set)
    saw_altered: bool = False
    skips_frames: bool = False


class Turn(NamedTuple):
    """What the agent has to act on."""

    observation: Any
    mask: Any
    state: int | None
    step: int


class Stage:
    """It keeps nothing of an episode, so one is the same wherever and whenever it is played."""

    def __init__(self, interview: Interview) -> None:
        self.interview, self.world = interview, interview.world
        self.env = self.world.env or ModelEnv(self.world.finite)
        self.longest = step_limit(self.world) or LONGEST_EPISODE
        self._frames: list[tuple[Any, dict[str, Any]]] = []
        self._follower = self.world.model and Follower(self.world.model)
        self._into_mask = None if self._follower else _into_mask(self.env)
        self._events = interview.settings.event_names
        self._vec_layer = self.world.vec_layer if self._events else None
        if self._vec_layer:
            self._vec_layer.keeps = True

    def play(self, seed: int) -> Record:
        """Raises ``Contradiction`` at a step that the model does not allow."""
        turns, act, action = self.turns(seed), self.interview.act, None
        try:
            with self.watching():
                while True:
                    observation, mask, state, step = turns.send(action)
                    action = act(observation, f"at step {step}", mask, state)
        except StopIteration as end:
            return end.value
        except (AgentError, InputError, Contradiction):
            raise
        except (Exception, SystemExit) as error:  # The user's code may raise anything.
            raise broken_env(self.env, error) from error

    @contextmanager
    def watching(self) -> Iterator[None]:
        """Keep what the base env returns beneath the wrappers, but only while playing: an env
        with a ``step`` of its own is read otherwise."""
        if not active_wrappers(self.env):
            yield
            return
        base, frames = self.env.unwrapped, self._frames
        own, real_step = vars(base).get("step"), base.step

        def step(action: Any) -> Any:
            result = real_step(action)
            frames.append((result[1], dict(result[4])))
            return result

        vars(base)["step"] = step
        try:
            yield
        finally:
            del vars(base)["step"]
            vars(base).update({} if own is None else {"step": own})

    def turns(self, seed: int) -> Generator[Turn, Any, Record]:
        """Send it the action for each turn, while ``watching``."""
        interview, world, env, follower = self.interview, self.world, self.env, self._follower
        episode = Episode(seed, *np.zeros((2, len(world.weights))))
        record = Record(episode)
        if world.env is not None:
            seed_globals(seed)
        observation, _ = env.reset(seed=seed)
        interview.begin_episode(seed)
        if follower:
            follower.begin(observation)
        actions, discount, gamma = record.actions, 1.0, world.gamma
        while episode.cut and episode.length < self.longest:
            episode.length += 1
            state = follower.states[0] if follower else None
            mask = self._mask(state) if interview.queries.needs_masks else None
            before = deepcopy(self._own(observation)) if self._events else None
            action = yield Turn(observation, mask, state, episode.length)
            actions.append(action if isinstance(action, int) else deepcopy(action))
            if not interview.forbidden_at and self._is_forbidden(action, mask):
                interview.forbidden_at = f"at step {episode.length:,} after reset(seed={seed})"
            if interview.forbidden is not None:
                break  # The env may raise, and the model does not know what follows.
            self._frames.clear()
            observation, reward, terminated, truncated, info = env.step(action)
            features = info["features"] if world.env is None else world.step_features(reward, info)
            ending = bool(terminated), bool(truncated)
            events = frozenset[str]()
            if self._events:
                step = Step(before, actions[-1], reward, self._own(observation), *ending, info)
                events = self._events_in(step, features, record)
                episode.events = dict.fromkeys(events, episode.length) | episode.events
            if follower:
                model = world.finite
                fit = follower.step(action - model.first_action, observation, features, *ending)
                record.seen.add((fit[0], episode.length == model.time_limit, events))
                record.states.append(state or 0)
            if self._frames and world.reading.payment.source == "reward":
                paid = sum(float(np.sum(each)) for each, _ in self._frames)
                record.saw_altered |= not math.isclose(paid, features[0], rel_tol=1e-6)
            episode.totals += features
            episode.features += discount * features
            episode.terminated, episode.cut = ending[0], not any(ending)
            discount *= gamma
        if not episode.cut:
            check_info_keys_came(env)
        episode.score = float(world.weights @ episode.totals)
        if not math.isfinite(episode.score):
            raise InputError(f"{world.name} paid a reward that is NaN or infinite. Fix the env.")
        episode.mark = _mark(episode, actions)
        return record

    def _is_forbidden(self, action: Any, mask: Any) -> bool:
        """Where there is a model, the interview knows. ``mask`` is None if it was not asked for."""
        if self._into_mask is None:
            return False
        allowed = np.hstack(self._mask(None) if mask is None else mask)
        # An agent has to do something, even where nothing is allowed.
        return bool(allowed.any()) and not allowed[np.ravel(action) + self._into_mask].all()

    def _own(self, observation: Any) -> Any:
        """The latest, for events: the same whether the agent or a VecEnv normalises and stacks."""
        return self._vec_layer.beneath if self._vec_layer else observation

    def _mask(self, state: int | None) -> Any:
        if self.world.env is not None:
            return action_mask(self.env)
        masks = self.world.finite.action_masks
        return None if masks is None else masks[state]

    def _events_in(self, step: Step, features: Floats, record: Record) -> frozenset[str]:
        """A frame skip hands on only its last ``info``, so keys are sought in the others too."""
        names, own = self.world.feature_names, self.interview.settings.events
        # A wrapper may also drop keys, as one does that resets at the end and returns a new info.
        whole = replace(step, info={**self._frames[-1][1], **step.info}) if self._frames else step
        found = {
            name
            for name in self._events
            if happens(name, step if name in own else whole, features, names, own, record.asked)
        }
        record.info_keys.update(map(str, step.info))
        for _, info in self._frames[:-1]:
            record.skips_frames = True
            record.info_keys.update(map(str, info))
            keys, frame = set(self._events) - set(own), replace(step, info=info)
            found |= {name for name in keys if happens(name, frame, features, names, own, set())}
        return frozenset(found)


def _into_mask(env: Any) -> Ints | None:
    """What to add to an action for its places in the env's masks, as sb3-contrib lays those out."""
    space = env.action_space
    if not (isinstance(space, Discrete | MultiDiscrete) and has_masks(env)):
        return None
    sizes = np.ravel(space.n if isinstance(space, Discrete) else space.nvec)
    return sizes.cumsum() - sizes - np.ravel(space.start)


def _mark(episode: Episode, actions: list[Any]) -> int:
    whole = _as_bytes((episode.features, episode.totals, *actions))
    return int.from_bytes(blake2b(whole, digest_size=7).digest())


def _as_bytes(value: Any) -> bytes:
    if isinstance(value, int):
        return b"%d" % value
    if isinstance(value, dict):
        value = [value[key] for key in sorted(value, key=str)]
    if isinstance(value, tuple | list):
        return b",".join(map(_as_bytes, value))
    return value.tobytes() if isinstance(value, np.ndarray | np.generic) else repr(value).encode()
