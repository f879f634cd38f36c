"""Episodes of the real agent in the real env, alone or in step, with all that is noted of each."""

import math
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import AbstractContextManager, nullcontext
from copy import copy
from dataclasses import replace
from itertools import chain
from typing import Any

import numpy as np
from gymnasium import spaces

from vav_envs.arrays import Floats
from vav_envs.control import atari
from vav_envs.control.actions import allows
from vav_envs.control.episode import copied, in_step
from vav_envs.control.generators import global_states, own_states, reseed, seed_globals
from vav_envs.control.origin import numbers_in, summed
from vav_envs.control.starts import Start
from vav_envs.control.state import State
from vav_envs.control.taps import tapped
from vav_envs.errors import InputError
from vav_envs.layers import action_mask, active_wrappers, has_masks
from vav_envs.reading.parts import Parts
from vav_envs.tabular.env import ModelEnv
from vav_envs.tabular.following import Follower
from vav_envs.wrappers import check_info_keys_came
from vav_eval.adapters.interview import Interview
from vav_eval.episodes.events import EventWatch
from vav_eval.episodes.record import Episode, Fault, Live, Noticed, Plan, mark_of
from vav_eval.queries import Mind, Situations

_NUMBERS = 512
_GROWING = ("actions", "rewards", "events", "numbers")
_NO_EVENTS = frozenset[str]()


class Stage:
    """It keeps nothing of an episode, so one is the same wherever and whenever it is played."""

    def __init__(self, interview: Interview, faults: Sequence[Fault] | None = None) -> None:
        """A search gives the ``faults`` that it seeks. Its episodes are not held to the model."""
        world, settings, queries = interview.world, interview.settings, interview.queries
        self.interview, self.world, self.faults = interview, world, faults or ()
        self.env = world.env or ModelEnv(world.finite)
        names = list(settings.events) if faults is None else [name for name, _ in faults]
        self._events = EventWatch(world, settings, names) or None
        self._follower = Follower(world.model) if world.model and faults is None else None
        model_masks = world.env is None and world.finite.action_masks is not None
        self._has_masks = model_masks or has_masks(self.env)
        payment = world.reading.payment
        self._only_reward = world.env is not None and payment.source == "reward"
        self._parts = payment if world.model is None and isinstance(payment, Parts) else None
        self._may_be_altered = self._only_reward or bool(self._parts and payment.has_remainder)
        wrapped = bool(active_wrappers(self.env))
        self._hears_frames = wrapped and bool(
            self._events or (self._may_be_altered and faults is None)
        )
        self._has_lives = queries.has_memory and atari.lives_layer(self.env) is not None
        self._frames: list[Any] = []
        self.watches = queries.has_memory or not (queries.repeatable or queries.batched)
        """An agent may remember without saying so, and then it has to see what a script does."""

    def play(
        self,
        episodes: Iterable[Episode],
        lanes: Sequence[State | None] = (None,),
        each_round: Callable[[], None] | None = None,
    ) -> Iterator[Episode]:
        """Each as it ends. Raises ``Contradiction`` at a step that the model does not allow."""

        def policy(running: list[Episode]) -> Sequence[Any]:
            if each_round:
                each_round()
            return self._actions(running) if scripted else self._ask(running)

        needs = (self._events, self._follower, self._has_masks, self._has_lives)
        only_pay, frames = self._only_reward and not any(needs), self._frames
        is_observed, scripted = self._hears_frames or not only_pay, False
        row = self._parts.row if self._parts and not (any(needs) or self._hears_frames) else None
        with self.listening():
            for episode in in_step(self.env, policy, episodes, lanes):
                plan = episode.plan
                if episode.live.observed < 0:
                    scripted |= bool(plan.turn or plan.detour or plan.alter or not plan.with_agent)
                    self._begin(episode)
                    is_traced = bool(plan.traced) or plan.fresh is not None
                    episode.watched = is_observed or is_traced or plan.watch is not None
                elif row:
                    episode.live.features.append(row(episode.rewards[-1], episode.info))
                elif only_pay and len(frames) == 1 and frames[0][0] is episode.rewards[-1]:
                    frames.clear()  # The wrappers have handed the reward on.
                elif is_observed:
                    self._observe(episode)
                if plan.traced or plan.fresh is not None:
                    self._trace(episode)
                if plan.watch:
                    plan.watch(episode)
                if episode.over:
                    yield episode if episode.live.is_trunk else self._end(episode)

    def listening(self) -> AbstractContextManager[None]:
        """To the base env's steps. A lane has to be captured meanwhile, to be heard too."""
        base = self.env.unwrapped
        return tapped(base, "step", self._listen) if self._hears_frames else nullcontext()

    def episode(self, plan: Plan, trunk: Episode | None = None) -> Episode:
        """One that has yet to be played. It goes on from a ``trunk``, if there is one."""
        seed = plan.start.seed
        assert seed is not None
        live = Live(Mind(seed + plan.repeat))
        if trunk is None:
            return Episode(plan.start, plan.longest, plan=plan, live=live)
        live.features, live.branch = list(trunk.live.features), trunk.live.branch
        lists = {name: copy(getattr(trunk, name)) for name in _GROWING}
        seen, noticed = list(trunk.seen), Noticed()
        return replace(
            trunk, longest=plan.longest, plan=plan, live=live, seen=seen, noticed=noticed, **lists
        )

    def trunk(self, plan: Plan, lane: State) -> Episode | None:
        """The plan up to its turn, with the state there. None if the episode ends before that."""
        prefix = Plan(plan.start, plan.turn, plan.script, with_agent=False, traced=plan.traced)
        episode = self.episode(prefix)
        episode.live.is_trunk = True
        (episode,) = self.play([episode], [lane])
        if not episode.cut:
            return None
        episode.live.branch = lane.source.capture()
        return replace(episode, observation=copied(episode.observation), over=False)

    def _listen(self, step: Callable[[Any], Any], action: Any) -> Any:
        result = step(action)
        self._frames.append((result[1], dict(result[-1]) if self._events else None))
        return result

    def _begin(self, episode: Episode) -> None:
        live, plan = episode.live, episode.plan
        live.observed = episode.length
        self._frames.clear()
        if plan.with_agent:
            self.interview.begin_episode(live.mind.seed)
        if self._follower:
            live.follower = copy(self._follower)
            live.follower.begin(episode.observation)
            self._follower = live.follower  # It has learned the starts.
        if self._events:
            self._events.begin(episode)
        if self._has_masks:
            live.mask = self._mask()
        if live.branch is None:
            episode.opening = mark_of(episode.observation)
            base = summed(episode.begun.base_observation) if plan.traced else None
            episode.begun = replace(episode.begun, base_observation=base)
            episode.first = _numbers(episode.observation) if plan.traced else episode.first

    def _observe(self, episode: Episode) -> None:
        live, world, frames = episode.live, self.world, self._frames
        if live.observed == len(episode.rewards):  # A forbidden action ended it, with no step.
            return
        live.observed += 1
        noticed = episode.noticed
        reward, events = episode.rewards[-1], _NO_EVENTS
        if self._events or live.follower or not self._only_reward:
            info = episode.info
            features = info["features"] if world.env is None else world.step_features(reward, info)
            live.features.append(features)
            if self._events:
                events = self._events.step(episode, features, frames)
            if follower := live.follower:
                model, ends = follower.model, (episode.terminated, episode.truncated)
                noticed.states.append(follower.states[0])
                action = episode.actions[-1] - model.first_action
                fit = follower.step(action, episode.observation, features, *ends)
                outcome = fit[0], episode.length == model.time_limit
                noticed.outcomes.add((*outcome, events))
                for name, number in episode.numbers[-1].items() if episode.numbers else ():
                    noticed.note((*outcome, name), number)
        if frames:
            if self._may_be_altered and not (len(frames) == 1 and frames[0][0] is reward):
                paid = sum(each if type(each) is float else np.sum(each) for each, _ in frames)
                noticed.altered |= not math.isclose(paid, np.sum(reward), rel_tol=1e-6)
            frames.clear()
        if self._has_masks and not episode.over:
            live.mask = self._mask()
        if self._has_lives and atari.NEW_LIFE in episode.info and episode.plan.with_agent:
            live.mind.memory.clear()
            self.interview.begin_episode()

    def _trace(self, episode: Episode) -> None:
        plan, length, seen = episode.plan, episode.length, episode.seen
        if len(seen) == length < plan.traced:
            seen.append(mark_of(episode.observation))
            if plan.like is not None and plan.like[length : length + 1] != seen[-1:]:
                episode.over = True
        if seen and not episode.moved:
            episode.moved = mark_of(episode.observation) != seen[0]
        if plan.fresh is not None and length == plan.turn and not episode.over:
            seed_globals(plan.fresh)
            reseed(self.env, plan.fresh)
            if episode.begun.holding:
                episode.begun.holding.luck.leave_to_chance()
            self.interview.reseed(plan.fresh)
            episode.live.mind.reseed(plan.fresh)
            episode.live.generators = self._generators(episode)

    def _end(self, episode: Episode) -> Episode:
        world, live, count = self.world, episode.live, episode.length
        if not episode.cut:
            check_info_keys_came(self.env)
        rows = live.features
        if self._parts:  # Twice as quick as an array of rows.
            steps = np.fromiter(chain(*rows), np.float64).reshape(-1, len(world.weights))
        else:
            steps = np.array(rows) if rows else _as_features(world, episode.rewards)
        episode.rewards, episode.totals = steps @ world.weights, steps.sum(axis=0)
        episode.features = world.gamma ** np.arange(count) @ steps
        if not np.isfinite(episode.totals).all():
            raise InputError(f"{world.name} paid a reward that is NaN or infinite. Fix the env.")
        episode.score = math.fsum(episode.rewards.tolist())
        if isinstance(self.world.action_space, spaces.Box) and count:
            episode.actions = np.array(episode.actions)
        episode.mark = mark_of(episode.totals, episode.features, episode.actions)
        episode.faults = frozenset(f for f in self.faults if (f[0] in episode.events) == f[1])
        episode.drew = live.generators is not None and live.generators != self._generators(episode)
        episode.last = _numbers(episode.observation) if episode.plan.traced else episode.last
        episode.start = Start(episode.seed, episode.begun.draws)
        if holding := episode.begun.holding:
            holding.release()
            episode.begun, episode.drawn = (
                replace(episode.begun, holding=None),
                holding.luck.drawn(),
            )
            episode.start = Start(episode.seed, luck=tuple(holding.luck.changes.items()))
        episode.observation = episode.info = episode.lane = episode.plan = episode.live = None
        return episode

    def _actions(self, running: list[Episode]) -> list[Any]:
        actions = [self._forced(episode) for episode in running]
        asked = [
            index
            for index, (episode, forced) in enumerate(zip(running, actions, strict=True))
            if episode.plan.with_agent and (self.watches or not forced)
        ]
        answers = self._ask([running[index] for index in asked]) if asked else ()
        for index, answer in zip(asked, answers, strict=True):
            actions[index] = actions[index] or [self._altered(running[index], answer)]
        return [each[0] for each in actions]

    def _altered(self, episode: Episode, action: Any) -> Any:
        if episode.plan.alter is None:
            return action
        other, mask = episode.plan.alter(episode.observation, action), episode.live.mask
        if mask is None or allows(self.world.action_space, mask, other):
            return other
        # It has led the agent to where that breaks the masks, so the episode is cut.
        episode.over = not allows(self.world.action_space, mask, action) and any(np.hstack(mask))
        return action

    def _forced(self, episode: Episode) -> list[Any]:
        """The script's action, or the detour's while it lasts and the masks allow it, or none."""
        plan, step = episode.plan, episode.length
        if step < plan.turn:
            return [copied(plan.script[step])]
        detour = plan.detour
        if detour is None or not step - detour.step == episode.held < detour.steps:
            return []
        if not allows(self.world.action_space, episode.live.mask, detour.action):
            return []
        episode.held += 1
        return [copied(detour.action)]

    def _ask(self, running: list[Episode]) -> Sequence[Any]:
        interview, follows = self.interview, self._follower is not None
        masked = self._has_masks and interview.queries.needs_masks
        situations = Situations(
            [episode.observation for episode in running],
            np.array([each.live.follower.states[0] for each in running]) if follows else None,
            np.array([episode.live.mask for episode in running]) if masked else None,
            [episode.live.mind for episode in running],
        )
        actions, chances = interview.act(situations, running[0].length + 1)
        for row, episode in enumerate(running) if follows or self._has_masks else ():
            noticed = episode.noticed
            if follows:
                state, action = episode.live.follower.states[0], actions[row]
                noticed.varies |= interview.is_unexpected(state, action, chances, row)
                if interview.is_forbidden(state, action):
                    # The env may raise, and the model does not know what follows.
                    noticed.forbidden_state, episode.over = state, True
            elif not (noticed.forbidden_step or episode.plan.turn or episode.plan.detour):
                mask = episode.live.mask
                # An agent has to do something, even where nothing is allowed.
                if (
                    not allows(self.world.action_space, mask, actions[row])
                    and np.hstack(mask).any()
                ):
                    noticed.forbidden_step = episode.length + 1
        return actions

    def _mask(self) -> Any:
        if isinstance(self.env, ModelEnv):
            return self.env.model.action_masks[self.env.state]  # type: ignore[index]
        return copied(action_mask(self.env))

    def _generators(self, episode: Episode) -> Any:
        """In a lane, the global generators are its own only if the env is known to use them."""
        shared = global_states()
        used = (
            shared if episode.lane is None else [shared[i] for i in episode.lane.source.drawn_from]
        )
        return own_states(self.env), used


def _as_features(world: Any, rewards: list[Any]) -> Floats:
    """(n, k), where the reward is the only feature."""
    if all(issubclass(kind, float | int) for kind in set(map(type, rewards))):
        return np.array(rewards, np.float64).reshape(-1, len(world.weights))
    return np.array([world.step_features(reward, {}) for reward in rewards])


def _numbers(observation: Any) -> Floats:
    numbers = numbers_in(observation)
    return numbers[:: len(numbers) // _NUMBERS + 1].copy()
