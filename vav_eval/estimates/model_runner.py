"""Episodes drawn from a finite model, without the luck of starts and outcomes."""

from functools import cached_property

import numpy as np

from vav_envs.arrays import Floats, Ints
from vav_envs.control.generators import seed_globals
from vav_eval.adapters.interview import Interview
from vav_eval.episodes.lengths import longest_episode
from vav_eval.episodes.player import SEED_STREAM
from vav_eval.estimates.ranges import Range, loss_range
from vav_eval.estimates.returns import Episodes
from vav_eval.queries import Situations


class ModelRunner:
    """Samples the finite model, which has no time limit.

    An episode counts as V* less the discounted sum of V*(s) − Q*(s, a) over its steps. That has
    the mean of the return, without the luck of starts and outcomes. Returns and features are
    given relative to the optimum, ``offset``, so that a small loss is not rounded away.
    """

    def __init__(self, interview: Interview, seed: int, *, asks_each_step: bool) -> None:
        """Unless it ``asks_each_step``, it asks about each state once, and runs in batches."""
        self.questions = 0
        self.asks_each_step = asks_each_step
        self.first_batch, self.growth = (4, 0.25) if asks_each_step else (64, 1.0)
        self._interview = interview
        self._rng = np.random.default_rng([seed, SEED_STREAM])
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
            return Episodes.joined([self._alone() for _ in range(count)])
        return self._together(count)

    def _alone(self) -> Episodes:
        seed = int(self._rng.integers(2**31))
        if self._interview.world.env is not None:
            seed_globals(seed)
        self._interview.begin_episode(seed)
        return self._together(1)

    def _together(self, count: int) -> Episodes:
        model, solution = self._model, self._solution
        returns, lengths = np.zeros(count), np.zeros(count, dtype=np.intp)
        features = np.zeros((count, len(solution.weights)))
        running, discount = np.arange(count), 1.0
        states = self._starts.searchsorted(self._rng.random(count) * self._starts[-1], "right")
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
        model, interview, state = self._model, self._interview, int(states[0])
        masks = None if model.action_masks is None else model.action_masks[states]
        self.questions += 1
        (action,), chances = interview.act(
            Situations([model.observation(state)], states, masks), step
        )
        interview.varies |= interview.is_unexpected(state, action, chances, 0)
        if interview.is_forbidden(state, action):
            interview.forbidden = state
        return np.array([action - model.first_action])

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
