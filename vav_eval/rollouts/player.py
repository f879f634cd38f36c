"""The real agent in the real env. Where there is a model, every step is held against it."""

import math
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from copy import deepcopy
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from vav_envs.arrays import Floats
from vav_envs.errors import InputError
from vav_envs.layers import action_mask, active_wrappers, broken_env
from vav_envs.reading.snapshot import borrowed, seed_globals
from vav_envs.tabular.env import ModelEnv
from vav_envs.tabular.following import Contradiction, Follower
from vav_eval.interview import AgentError, Interview
from vav_eval.results import Example
from vav_eval.rollouts.ranges import LONGEST_EPISODE, longest_episode, step_limit
from vav_eval.rules import Step, happens
from vav_eval.world import World

SEED_STREAM = 0x726F6C6C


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


def lent(world: World, seed: int) -> AbstractContextManager[object]:
    """The user's episode and logs are left alone meanwhile, as far as the env can be copied."""
    return nullcontext() if world.env is None else borrowed(world.env, seed=seed, disturb=True)


class Player:
    """Each episode is played once, for all that ask. The same seed gives the same starts."""

    def __init__(self, interview: Interview, seed: int) -> None:
        self.interview, self.world = interview, interview.world
        self.episodes: list[Episode] = []
        self.longest = step_limit(self.world) or LONGEST_EPISODE
        self.examples: dict[tuple[str | None, bool], Example] = {}
        """The shortest with and without each event. Under None, the best and the worst."""
        self.info_keys: set[str] = set()
        self.seen: set[tuple[int, bool, frozenset[str]]] = set()
        """The model's outcomes that came, whether at the time limit, and with which events."""
        self.saw_altered = False
        """The wrappers paid another reward than the base env."""
        self.skips_frames = False
        self._env = self.world.env or ModelEnv(self.world.finite)
        self._frames: list[tuple[Any, dict[str, Any]]] = []
        self._follower = self.world.model and Follower(self.world.model)
        self._seeds = np.random.default_rng([seed, SEED_STREAM])
        self._events = interview.settings.event_names

    def first(self, count: int) -> list[Episode]:
        while len(self.episodes) < count:
            self.play()
        return self.episodes[:count]

    def play(self) -> Episode:
        """One more episode. Raises ``Contradiction`` at a step that the model does not allow."""
        episode = Episode(int(self._seeds.integers(2**31)), *np.zeros((2, len(self.world.weights))))
        try:
            with self._watching():
                actions, states = self._play(episode)
        except (AgentError, InputError, Contradiction):
            raise
        except (Exception, SystemExit) as error:  # The user's code may raise anything.
            raise broken_env(self._env, error) from error
        if not math.isfinite(episode.score):
            raise InputError(
                f"{self.world.name} paid a reward that is NaN or infinite. Fix the env."
            )
        if episode.cut:  # There is no score to be had, so only the return still counts.
            self.longest = min(self.longest, longest_episode(self.world))
        self.episodes.append(episode)
        self._keep(episode, actions, states)
        return episode

    @contextmanager
    def _watching(self) -> Iterator[None]:
        """Keep what the base env returns beneath the wrappers, but only while playing: an env
        with a ``step`` of its own is read otherwise."""
        if not active_wrappers(self._env):
            yield
            return
        base = self._env.unwrapped
        own, real_step = vars(base).get("step"), base.step

        def step(action: Any) -> Any:
            result = real_step(action)
            self._frames.append((result[1], dict(result[4])))
            return result

        vars(base)["step"] = step
        try:
            yield
        finally:
            del vars(base)["step"]
            vars(base).update({} if own is None else {"step": own})

    def _play(self, episode: Episode) -> tuple[list[Any], list[int]]:
        interview, world, env, follower = self.interview, self.world, self._env, self._follower
        if world.env is not None:
            seed_globals(episode.seed)
        observation, _ = env.reset(seed=episode.seed)
        interview.begin_episode()
        if follower:
            follower.begin(observation)
        actions, states, discount, totals = [], [], 1.0, episode.totals
        while episode.cut and episode.length < self.longest:
            episode.length += 1
            state = follower.states[0] if follower else None
            mask = self._mask(state) if interview.queries.needs_masks else None
            before = deepcopy(observation) if self._events else None
            action = interview.act(observation, f"at step {episode.length}", mask, state)
            actions.append(action if isinstance(action, int) else deepcopy(action))
            if interview.forbidden is not None:
                break  # The env may raise, and the model does not know what follows.
            self._frames.clear()
            observation, reward, terminated, truncated, info = env.step(action)
            features = info["features"] if world.env is None else world.step_features(reward, info)
            ending = bool(terminated), bool(truncated)
            events = frozenset[str]()
            if self._events:
                step = Step(before, actions[-1], reward, observation, *ending, info)
                events = self._events_in(step, features)
                episode.events = dict.fromkeys(events, episode.length) | episode.events
            if follower:
                model = world.finite
                fit = follower.step(action - model.first_action, observation, features, *ending)
                self.seen.add((fit[0], episode.length == model.time_limit, events))
                states.append(state or 0)
            if self._frames and world.reading.payment.source == "reward":
                paid = sum(float(np.sum(each)) for each, _ in self._frames)
                self.saw_altered |= not math.isclose(paid, features[0], rel_tol=1e-6)
            totals += features
            episode.features += discount * features
            episode.terminated, episode.cut = ending[0], not any(ending)
            discount *= world.gamma
        episode.score = float(world.weights @ totals)
        return actions, states

    def _mask(self, state: int | None) -> Any:
        if self.world.env is not None:
            return action_mask(self._env, {})
        masks = self.world.finite.action_masks
        return None if masks is None else masks[state]

    def _events_in(self, step: Step, features: Floats) -> frozenset[str]:
        """A frame skip hands on only its last ``info``, so keys are sought in the others too."""
        names, own = self.world.feature_names, self.interview.settings.events
        found = {name for name in self._events if happens(name, step, features, names, own)}
        self.info_keys.update(map(str, step.info))
        for _, info in self._frames[:-1]:
            self.skips_frames = True
            self.info_keys.update(map(str, info))
            keys, frame = set(self._events) - set(own), replace(step, info=info)
            found |= {name for name in keys if happens(name, frame, features, names, own)}
        return frozenset(found)

    def _keep(self, episode: Episode, actions: list[Any], states: list[int]) -> None:
        keys: list[tuple[str | None, bool]] = [(None, False), (None, True)]
        keys += [(n, n in episode.events) for n in self._events]
        for name, side in keys:
            kept = self.examples.get((name, side))
            if kept is None:
                better = True
            elif name is None:
                better = episode.score > kept.score if side else episode.score < kept.score
            else:
                better = episode.length < kept.length
            if better:
                step = None if name is None else episode.events.get(name)
                rows = None if isinstance(actions[0], dict | tuple) else np.array(actions)
                self.examples[name, side] = Example(
                    episode.seed, episode.score, episode.length, step, rows, tuple(states)
                )
