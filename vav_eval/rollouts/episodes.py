"""Running an agent for whole episodes, in the env or in its finite model."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from vav_envs.arrays import Floats, Ints
from vav_envs.errors import InputError
from vav_envs.layers import action_mask, active_wrappers, broken_env
from vav_envs.reading.table import as_reward, is_altered
from vav_eval.interview import AgentError, Interview
from vav_eval.rollouts.ranges import Range, longest_episode, loss_range

_SEED_STREAM = 0x726F6C6C
_NEGLIGIBLE_REST = 1e-4


class Unending(Exception):
    """An episode had to be cut while the rest of it still counted. The message says what to do."""


@dataclass(frozen=True)
class Episodes:
    """N episodes. One that was cut short has a return only between ``low`` and ``high``."""

    returns: Floats
    low: Floats
    high: Floats
    features: Floats
    """(N, k) discounted feature counts."""
    lengths: Ints

    @classmethod
    def joined(cls, parts: Sequence[Episodes]) -> Episodes:
        return cls(*map(np.concatenate, zip(*(vars(part).values() for part in parts), strict=True)))

    def __len__(self) -> int:
        return len(self.returns)


class EnvRunner:
    """Steps the env. Runners with the same seed meet the same starts, as far as the env allows."""

    first_batch = 4
    growth = 0.125
    offset = 0.0

    def __init__(self, interview: Interview, seed: int, tail: Range | None = None) -> None:
        """``tail`` is what may follow a time limit, when comparing with an unlimited horizon."""
        world = interview.world
        assert world.env is not None
        self.questions = 0
        self.was_cut = False
        """An episode was ended by us, and not by the env."""
        self.saw_altered = False
        """The wrappers paid another reward than a base env that ``watch_base`` watches."""
        self._base = world.env.unwrapped if active_wrappers(world.env) else None
        self._has_tail = tail is not None
        self._interview, self._env, self._tail = interview, world.env, tail or Range(0.0, 0.0)
        self._seeds = np.random.default_rng([seed, _SEED_STREAM])
        self._longest = longest_episode(world)

    def run(self, count: int) -> Episodes:
        features, lengths, ended = map(
            np.array, zip(*(self._guarded_episode() for _ in range(count)), strict=True)
        )
        world = self._interview.world
        returns = features @ world.weights
        if not np.isfinite(returns).all():
            raise InputError(f"{world.name} paid a reward that is NaN or infinite. Fix the env.")
        rest = np.where(ended, 0.0, world.gamma**lengths)
        low, high = returns + rest * self._tail.low, returns + rest * self._tail.high
        return Episodes(returns, low, high, features, lengths)

    def _guarded_episode(self) -> tuple[Floats, int, bool]:
        try:
            return self._episode()
        except (AgentError, InputError, Unending):
            raise
        except Exception as error:  # The user's code may raise anything.
            raise broken_env(self._env, error) from error

    def _episode(self) -> tuple[Floats, int, bool]:
        interview, env = self._interview, self._env
        world = interview.world
        observation, info = env.reset(seed=int(self._seeds.integers(2**31)))
        interview.begin_episode()
        features, discount = np.zeros(len(world.weights)), 1.0
        for step in range(1, self._longest + 1):
            self.questions += 1
            mask = action_mask(env, info) if interview.queries.needs_masks else None
            action = interview.act(observation, f"at step {step}", mask)
            observation, reward, terminated, truncated, info = env.step(action)
            features += discount * world.step_features(reward, info)
            if self._base is not None and is_altered(self._base, as_reward(reward)):
                self.saw_altered = True
            if terminated or truncated:
                return features, step, bool(terminated)
            discount *= world.gamma
        if discount > _NEGLIGIBLE_REST and not self._has_tail:
            raise Unending(
                f"An episode had not ended after {self._longest:,} steps, and at γ = "
                f"{world.gamma:.12g} the rest still counts. Add a TimeLimit, or lower gamma."
            )
        self.was_cut = True
        return features, self._longest, False


class ModelRunner:
    """Samples the finite model, which has no time limit.

    An episode counts as V* less the discounted sum of V*(s) − Q*(s, a) over its steps. That has
    the mean of the return, without the luck of starts and outcomes. Returns and features are
    given relative to the optimum, ``offset``, so that a small loss is not rounded away.
    """

    was_cut = saw_altered = False

    def __init__(self, interview: Interview, seed: int, *, asks_each_step: bool) -> None:
        """Unless it ``asks_each_step``, it asks about each state once, and runs in batches."""
        self.questions = 0
        self.asks_each_step = asks_each_step
        self.first_batch, self.growth = (4, 0.25) if asks_each_step else (64, 1.0)
        self._interview = interview
        self._rng = np.random.default_rng([seed, _SEED_STREAM])
        self._solution = solution = interview.world.solution
        self._model = model = solution.model
        self.offset = solution.start_value
        self._losses = np.where(solution.optimal, 0.0, solution.values[:, None] - solution.q_values)
        self._longest = longest_episode(interview.world)
        self._starts = model.start.cumsum()
        self._is_known = np.zeros(model.n_states, dtype=bool)
        self._thresholds = np.zeros(self._losses.shape)

    @cached_property
    def range(self) -> Range:
        return loss_range(self._model, self._losses, self._solution.gamma)

    def run(self, count: int) -> Episodes:
        if self.asks_each_step:
            return Episodes.joined([self._together(1) for _ in range(count)])
        return self._together(count)

    def _together(self, count: int) -> Episodes:
        model, solution = self._model, self._solution
        returns, lengths = np.zeros(count), np.zeros(count, dtype=np.intp)
        features = np.zeros((count, len(solution.weights)))
        running, discount = np.arange(count), 1.0
        states = self._starts.searchsorted(self._rng.random(count) * self._starts[-1], "right")
        self._interview.begin_episode()
        for step in range(1, self._longest + 1):
            actions = self._ask(states, step) if self.asks_each_step else self._draw(states)
            losses = self._losses[states, actions]
            if losses.any():
                lossy = np.flatnonzero(losses)
                at, counts = states[lossy], solution.successor_features
                gaps = counts[at, actions[lossy]] - counts[at, solution.policy[at]]
                features[running[lossy]] += discount * gaps
                returns[running] -= discount * losses
            lengths[running] = step
            outcomes = self._outcomes(states * model.n_actions + actions)
            goes_on = ~model.terminated[outcomes]
            running, states = running[goes_on], model.next_states[outcomes[goes_on]].astype(np.intp)
            discount *= solution.gamma
            if not len(running):
                break
        low = returns.copy()
        low[running] += discount * self.range.low
        return Episodes(returns, low, returns, features, lengths)

    def _ask(self, states: Ints, step: int) -> Ints:
        model, state = self._model, int(states[0])
        mask = None if model.action_masks is None else model.action_masks[state]
        where = f"at {model.describe_state(state)}, at step {step}"
        self.questions += 1
        return np.array(
            [self._interview.act(model.observation(state), where, mask) - model.first_action]
        )

    def _draw(self, states: Ints) -> Ints:
        if not self._is_known[states].all():
            new = np.unique(states[~self._is_known[states]])
            sums = self._interview.policy(new).cumsum(axis=1)
            self._thresholds[new] = sums / sums[:, -1:]
            self._is_known[new] = True
            self.questions += len(new)
        return (self._rng.random((len(states), 1)) < self._thresholds[states]).argmax(axis=1)

    def _outcomes(self, pairs: Ints) -> Ints:
        offsets = self._model.offsets
        if len(self._model.next_states) == len(offsets) - 1:
            return pairs
        firsts, ends = offsets[pairs], offsets[pairs + 1]
        draws = self._cumulative[firsts] + self._rng.random(len(pairs))
        return np.minimum(self._cumulative.searchsorted(draws, "right"), ends) - 1

    @cached_property
    def _cumulative(self) -> Floats:
        return np.concatenate([[0.0], self._model.probabilities.cumsum()])


Runner = EnvRunner | ModelRunner
