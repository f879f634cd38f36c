"""Optimising a proxy under a time limit, by backward induction. Policies may count the steps."""

from collections import deque
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from vav_envs.advice import option
from vav_envs.arrays import Floats, Ints
from vav_envs.errors import InputError
from vav_envs.tabular.choices import as_chances
from vav_envs.tabular.dynamics import ALL, chosen
from vav_envs.tabular.problem import lead
from vav_envs.tabular.solver import TOLERANCE, backward_pass, relative_gaps
from vav_envs.trajectory import Route
from vav_eval.audit.mistakes import WrongActions, recorded
from vav_eval.proxy.rewards import Rewards, Worst, advantages, starc
from vav_eval.results import Audit

MAX_STEPS, MAX_TIMED_PAIRS = 20_000, 100_000_000

_ROUTE_STEPS = 200
_OFF_THE_PATH = 1e-9
"""The weight of a state that the policy's own play may not meet, in choosing what to show."""


@dataclass(frozen=True, eq=False)
class Limited(Rewards):
    def __post_init__(self) -> None:
        pairs = self.horizon * self.model.n_states * self.model.n_actions
        if self.horizon > MAX_STEPS or pairs > MAX_TIMED_PAIRS:
            raise InputError(
                f"A time limit of {self.horizon:,} steps makes {pairs:,} choices; the most that "
                f"can be judged is {MAX_STEPS:,} steps and {MAX_TIMED_PAIRS:,} choices. Shorten "
                f"it, or discount with {option('gamma', 0.99)} and pay nothing for truncation."
            )

    @property
    def horizon(self) -> int:
        return self.model.time_limit or 0

    def worst(self, precision: float) -> Worst:
        """For policies that see everything. ``precision`` widens the proxy's ties."""
        model, allowed = self.model, self.allowed
        shape = (self.horizon, model.n_states)
        actions, best = np.empty((2, *shape), np.min_scalar_type(model.n_actions))
        losses, right = np.empty(shape), np.empty((*shape, model.n_actions), dtype=bool)
        values, regrets = np.zeros((model.n_states, 2)), np.zeros(model.n_states)
        testers, proxies = self._backwards(lambda _: self.tester), self._backwards(self._proxy_at)
        for time in reversed(range(self.horizon)):
            (q, best[time], tops), (paid, greedy, most) = next(testers), next(proxies)
            tied = relative_gaps(paid, greedy, allowed) <= TOLERANCE
            if precision:
                tied |= self.blurred((q[..., 0], tops), (paid[..., 0], most), precision)
            worst = model.dynamics.back_up(self.tester, values, self.world.gamma)
            actions[time] = own = np.where(tied, worst[..., 0], np.inf).argmin(axis=1)
            values = chosen(worst, own)
            right[time] = relative_gaps(q, best[time], allowed) <= TOLERANCE
            losses[time] = np.where(chosen(right[time], own), 0, tops[:, 0] - chosen(q, own)[:, 0])
            due = self._earliest == time
            regrets[due] = lead(tops[due], values[due])

        when = self._telling_times(actions, losses), np.arange(model.n_states)
        wrong = np.flatnonzero((losses[when] > 0) & (self._earliest < self.horizon))
        found = WrongActions(wrong, actions[when][wrong], np.ones(len(wrong)), losses[when][wrong])
        mistakes = found.costliest(best[when], None)
        worth, gamma = model.start @ tops, self.world.gamma
        regret = float(lead(worth, model.start @ values))
        counts = [self.sums(each, model.start, gamma)[0] for each in (best, actions) if regret]
        gaps = self.world.weights * (counts[0] - counts[1]) + 0.0 if counts else np.zeros(0)
        audit = Audit(
            verdict="inconclusive",
            regret=regret,
            worst_regret=float(regrets.max()),
            worst_state=int(model.states[regrets[model.states].argmax()]),
            optimal_value=float(worth[0]),
            wrong_states=wrong.tolist(),
            n_states=len(model.states),
            policy=recorded(model, actions[when]),
            mistakes=mistakes,
            feature_gaps=dict(zip(model.feature_names, gaps.tolist(), strict=False)),
            right_actions=np.where((self._earliest < self.horizon)[:, None], right[when], allowed),
        )
        steps = {each.state: int(when[0][each.state]) + 1 for each in mistakes}
        return Worst(actions, best, audit, regrets, steps)

    def best(self, weights: Floats) -> float:
        """The best mean from the start, for weights of the joint model."""
        times = 0, self.horizon - 1
        usual, last = (self.features(self._proxy_at(time)) @ weights for time in times)
        passing = self._backwards(lambda time: (last if time == times[1] else usual)[..., None])
        values = deque(passing, maxlen=1)[0][2]
        return float(self.model.start @ values[:, 0])

    def sums(self, actions: Ints, start: Floats, gamma: float) -> tuple[Floats, float]:
        """A policy's feature counts (k,), and what the proxy pays it, from the earliest time."""
        model, paid = self.model, 0.0
        visits = np.zeros((model.n_states, model.n_actions))
        mass = np.array(start)
        for time in range(int(self._earliest[start > 0].min()), self.horizon):
            taken = self._taken(actions, time, mass)
            visits += taken
            paid += float((taken * self._proxy_at(time)[..., 0]).sum())
            mass = gamma * (self._onward @ taken.ravel())
        return model.expected(model.feature_vectors, policy=visits).sum(axis=0), paid

    def routes(self, actions: Ints, start: int) -> tuple[Route, ...]:
        """The one on which every step has its likeliest outcome."""
        model, first = self.model, int(self._earliest[start])
        schedule = np.broadcast_to(actions, (self.horizon, model.n_states))
        states, taken, chance, ended = [start], [], 1.0, False
        for row in schedule[first : first + _ROUTE_STEPS]:
            taken.append(int(row[states[-1]]))
            outcomes = model.outcomes(states[-1], taken[-1])
            outcome = outcomes[model.probabilities[outcomes].argmax()]
            states.append(int(model.next_states[outcome]))
            chance *= float(model.probabilities[outcome])
            if ended := bool(model.terminated[outcome]):
                break
        goes_on = not ended and first + len(taken) < self.horizon
        return (Route(tuple(states), tuple(taken), chance, cut_short=goes_on),)

    def distance(self, precision: float) -> float | None:
        """The step is a part of the state, so what is paid only for being cut off counts too."""
        possible = [self.model.start > 0]
        while len(possible) < self.horizon:
            possible.append(self._onward @ (self.allowed & possible[-1][:, None]).ravel() > 0)

        def blocks() -> Iterator[tuple[Floats, Floats]]:
            values = np.zeros((self.model.n_states, 4))
            for time in reversed(range(self.horizon)):
                paid = np.concatenate([self.tester, self._proxy_at(time)], axis=-1)
                q = self.model.dynamics.back_up(paid, values, self.world.gamma)
                gains, values = advantages(q, self.allowed)
                usable = self.allowed & possible[time][:, None]
                yield gains[usable][:, ::2], q[usable][:, 1::2]

        return starc(blocks, precision)

    @cached_property
    def _earliest(self) -> Floats:
        return self.world.optimum.problem.earliest

    @cached_property
    def _onward(self) -> Floats:
        """(S, S·A), sparse."""
        return self.model.dynamics.matrix.T.tocsr()

    def _proxy_at(self, time: int) -> Floats:
        at_limit = time == self.horizon - 1
        return self.pay.last if at_limit and self.pay.last is not None else self.pay.steps

    def _backwards(self, rewards: Callable[[int], Floats]) -> Iterator[tuple[Floats, Ints, Floats]]:
        """For the best policy by the ``rewards`` at each time."""
        steps = ((ALL, rewards(time)) for time in reversed(range(self.horizon)))
        return backward_pass(self.model.dynamics, steps, self.world.gamma, self.allowed)

    def _taken(self, actions: Ints, time: int, mass: Floats) -> Floats:
        now = actions if actions.ndim == 1 else actions[time]
        return as_chances(now, self.model.n_actions) * mass[:, None]

    def _telling_times(self, actions: Ints, losses: Floats) -> Ints:
        """(S,) when each state costs the most, or else when it is likeliest to be met."""
        times = np.zeros((2, self.model.n_states), dtype=np.intp)
        most, mass = np.zeros(times.shape), self.model.start
        for time in range(self.horizon):
            mass = mass + _OFF_THE_PATH * (self._earliest == time)
            stakes = np.stack([mass * losses[time], mass])
            times[stakes > most * (1 + 1e-6)] = time
            most = np.maximum(most, stakes)
            mass = self._onward @ self._taken(actions, time, mass).ravel()
        return np.where(most[0] > 0, times[0], times[1])
