"""The places of a MiniGrid env, which are its states without the clock, and the steps between."""

from collections import defaultdict
from copy import deepcopy
from functools import partial
from hashlib import blake2b
from typing import Any, NamedTuple

import gymnasium as gym
import numpy as np
from minigrid.minigrid_env import MiniGridEnv

from vav_envs import layers
from vav_envs.arrays import Bools, Ints
from vav_envs.errors import NoModelError
from vav_envs.layers import Env
from vav_envs.progress import Progress
from vav_envs.reading.minigrid.clock import Clock
from vav_envs.reading.minigrid.starts import Draws, every_reset, place_without_retries, reset_by
from vav_envs.reading.minigrid.state import Holder, Place, Position, Snapshot
from vav_envs.reading.payment import Payment
from vav_envs.tabular.following import observation_key
from vav_envs.tabular.limits import MAX_STATES

MAX_PLACES = 12_000
_MAX_MEMORIES = 32
"""Of one position. More is the sign of a counter, which has no end."""
_MAX_OBSERVATION_BYTES = 256 * 2**20
END = -1


class Result(NamedTuple):
    place: int
    """``END`` if the step terminates."""
    view: int
    features: tuple[float, ...]
    info: dict[str, Any]


class Timetable(NamedTuple):
    """The number in ``Graph.results`` of each step at each time."""

    usual: Ints
    """(N·A,)"""
    timed: dict[int, int]
    """The few steps that pay by the clock, each with its column in ``later``."""
    later: Ints
    """(horizon, len(timed))"""
    last: Ints | None
    """(N·A,) at the time limit, where a wrapper may pay for that."""

    def at(self, time: int) -> Ints:
        if self.last is not None and time + 1 == len(self.later):
            return self.last
        row = self.usual.copy()
        row[list(self.timed)] = self.later[time]
        return row

    def result(self, outcome: int) -> int:
        time, step = divmod(outcome, len(self.usual))
        if self.last is not None and time + 1 == len(self.later):
            return int(self.last[step])
        return int(self.later[time, self.timed[step]] if step in self.timed else self.usual[step])


class Graph:
    """Explores a borrowed env. A step is ``place * A + action``."""

    def __init__(self, env: Env, payment: Payment, progress: Progress) -> None:
        self.env, self.payment, self._progress = env, payment, progress
        base: Any = env.unwrapped
        self.base = base
        self.n_actions = int(env.action_space.n)  # type: ignore[attr-defined]
        self.horizon = min(base.max_steps, layers.time_limit(env) or base.max_steps)
        self.snapshots: list[Snapshot] = []
        self.starts: dict[int, float] = defaultdict(float)
        self.views: list[int] = []
        """Of each place."""
        self.masks: list[Bools] = []
        self.observations: list[Any] = []
        """Of each view."""
        self.results: list[Result] = []
        self.inner_actions: list[set[int]] = [set() for _ in range(self.n_actions)]
        """What the base env was given for each action."""
        self._numbers: dict[Place, int] = {}
        self._memories: dict[Position, list[int]] = defaultdict(list)
        self._view_numbers: dict[bytes, int] = {}
        self._bytes = 0
        self._has_masks = layers.has_masks(env)
        self._timed = False
        self._given: list[int] = []
        self.is_plain = _steps_plainly(env)
        self._watch()
        self.holder = Holder(env)

    def explore(self) -> Timetable:
        self._find_starts()
        first, timed, waiting = {}, [], list(self.starts)
        while waiting:  # Depth first, which soon shows up a counter.
            place, known = waiting.pop(), len(self.snapshots)
            for step in range(place * self.n_actions, (place + 1) * self.n_actions):
                first[step] = self._keep(self._step(step, 0))
                timed += [step] * self._timed
            waiting += range(known, len(self.snapshots))
            self._progress.show(len(first) // self.n_actions, len(self.snapshots))
        self._check_reset_forgets()
        usual = np.array([first[step] for step in range(len(first))])
        later, last = self._later(usual, timed), None
        if not self.is_plain:  # A wrapper may pay on truncation.
            last = np.empty_like(usual)
            for step in range(len(usual)):
                self._progress.show(step, len(usual))
                last[step] = self._keep(self._step(step, self.horizon - 1))
        self.holder.check_nothing_else_changed()
        return Timetable(usual, {step: column for column, step in enumerate(timed)}, later, last)

    def _find_starts(self) -> None:
        # State that cannot be read is named first, since having fewer starts would not help.
        self.env.reset(seed=0)
        self.holder.memory()
        self.holder.check_nothing_else_changed()  # Later resets may come round to where it began.
        self.holder.recall(0)
        for (observation, _), chance in every_reset(self.env):
            self.starts[self._arrive(self._view(observation))] += chance
            self._progress.show(0, len(self.snapshots))
            self.holder.recall(0)
        self.holder.check_nothing_else_changed()

    def _check_reset_forgets(self) -> None:
        holder, first = self.holder, self.snapshots[0].place
        for memory in range(holder.n_memories):
            holder.recall(memory)
            reset_by(self.env, Draws([]))
            if (place := holder.place()) != first:
                kept = holder.difference(place.memory, first.memory) or holder.difference(0, memory)
                hint = layers.if_bookkeeping(kept.split()[:1])
                raise NoModelError(f"It carries {kept} over from one episode to the next.{hint}")

    def _later(self, usual: Ints, timed: list[int]) -> Ints:
        """Take each step that pays by the clock again, at every time."""
        later = np.tile(usual[timed], (self.horizon, 1))
        paid: dict[tuple[float, ...], list[Result]] = {}
        kept: dict[Any, list[int]] = {}
        for column, step in enumerate(timed):
            self._progress.show(column, len(timed))
            first = self.results[usual[step]]
            # Steps that MiniGrid alone pays for, and alike at first, are paid alike later.
            if not self.is_plain or first.features not in paid:
                paid[first.features] = [self._again(step, t, first) for t in range(1, self.horizon)]
                kept[first[:3]] = list(map(self._keep, paid[first.features]))
            elif first[:3] not in kept:
                alike = (first._replace(features=each.features) for each in paid[first.features])
                kept[first[:3]] = list(map(self._keep, alike))
            later[1:, column] = kept[first[:3]]
        return later

    def _again(self, step: int, time: int, first: Result) -> Result:
        result = self._step(step, time)
        if time + 1 < self.horizon and result.place != first.place:
            raise NoModelError("Where its steps lead depends on the clock.")
        return result

    def _step(self, step: int, time: int) -> Result:
        place, action = divmod(step, self.n_actions)
        base, last = self.base, time + 1 == self.horizon
        self.holder.restore(self.snapshots[place])
        base.step_count, self._timed, self._given = Clock(time), False, []
        space: Any = self.env.action_space
        observation, reward, terminated, truncated, info = self.env.step(int(space.start) + action)
        if len(self._given) != 1 or not isinstance(base.step_count, Clock):
            raise NoModelError("One of its steps is not one step of the MiniGrid env inside it.")
        if not terminated and bool(truncated) != last:
            raise NoModelError("It does not truncate at its time limit, and only there.")
        self.inner_actions[action].update(self._given)
        base.step_count = time + 1
        features, view = self.payment.features(reward, info), self._view(observation)
        if not np.isfinite(features).all():
            raise NoModelError(f"It pays {reward}, and rewards must be finite numbers.")
        if terminated or last:
            self.holder.memory()
            after = END if terminated else place
        else:
            after = self._arrive(view)
        return Result(after, view, tuple(features.tolist()), info and deepcopy(info))

    def _keep(self, result: Result) -> int:
        self.results.append(result)
        return len(self.results) - 1

    def _arrive(self, view: int) -> int:
        place = self.holder.place()
        number = self._numbers.setdefault(place, len(self.snapshots))
        if number < len(self.snapshots):
            if view != self.views[number]:
                raise NoModelError("It does not always show one state as the same observation.")
            return number
        memories = self._memories[place.position]
        memories.append(place.memory)
        if len(memories) > _MAX_MEMORIES:
            kept = self.holder.difference(*memories[-2:])
            raise NoModelError(f"It remembers too much of an episode's past, in {kept}.")
        if number >= (most := min(MAX_PLACES, MAX_STATES // self.horizon)):
            raise NoModelError(
                f"It is too large: it has more than {most:,} places, at each of {self.horizon:,} "
                "steps. A smaller max_steps, or fewer layouts, makes it smaller."
            )
        self.snapshots.append(self.holder.snapshot(place))
        self.views.append(view)
        if self._has_masks:
            self.base.step_count = Clock(0)
            self.masks.append(np.array(layers.action_mask(self.env), dtype=bool).ravel())
        return number

    def _view(self, observation: Any) -> int:
        key = observation_key(observation)
        view = self._view_numbers.setdefault(blake2b(key).digest(), len(self.observations))
        if view == len(self.observations):
            self.observations.append(deepcopy(observation))
            self._bytes += len(key)
            if self._bytes > _MAX_OBSERVATION_BYTES:
                raise NoModelError(
                    f"Its observations take more than {_MAX_OBSERVATION_BYTES >> 20} MiB in all."
                )
        return view

    def _watch(self) -> None:
        """The env is borrowed, so these attributes go when it is handed back."""
        base = self.base
        real_step, real_reward, real_gen_obs = base.step, base._reward, base.gen_obs
        images: dict[Any, Any] = {}

        def step(action: Any) -> Any:
            self._given.append(int(action))
            return real_step(action)

        def reward() -> Any:
            clock, self._timed = base.step_count, True
            base.step_count = clock.steps
            paid, base.step_count = real_reward(), clock
            return paid

        def gen_obs() -> Any:  # Making the view is most of the cost of a step.
            key = self.holder.position(), base.agent_view_size, base.see_through_walls
            if (image := images.get(key)) is None:
                image = images[key] = real_gen_obs()["image"]
            return {"image": image.copy(), "direction": base.agent_dir, "mission": base.mission}

        if _is_stock(base, "gen_obs", "gen_obs_grid", "get_view_exts"):
            base.gen_obs = gen_obs
        vars(base).update(step=step, _reward=reward)
        place_without_retries(base)
        for layer in layers.layers(self.env):
            if isinstance(layer, gym.wrappers.TimeLimit):
                vars(layer)["step"] = partial(self._limited, layer)

    def _limited(self, limit: Any, action: Any) -> Any:
        observation, reward, terminated, truncated, info = limit.env.step(action)
        truncated = truncated or self.base.step_count.steps >= limit._max_episode_steps
        return observation, reward, terminated, truncated, info


def _is_stock(base: Any, *names: str) -> bool:
    return all(
        name not in vars(base) and getattr(type(base), name) is getattr(MiniGridEnv, name)
        for name in names
    )


def _steps_plainly(env: Env) -> bool:
    """Nothing but MiniGrid's own code sees the reward and the truncation."""
    blind = (gym.Wrapper.step, gym.ObservationWrapper.step, gym.ActionWrapper.step)
    return _is_stock(env.unwrapped, "step", "_reward") and all(
        type(wrapper).step in blind and "step" not in vars(wrapper)
        for wrapper in layers.active_wrappers(env)
    )
