"""Optimising a proxy under a time limit, by backward induction. Policies may count the steps."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from vav_envs.advice import option
from vav_envs.arrays import Bools, Floats, Ints
from vav_envs.errors import InputError
from vav_envs.tabular.choices import ActionValues, as_chances
from vav_envs.tabular.dynamics import chosen
from vav_envs.tabular.limited import earliest_times
from vav_envs.tabular.problem import lead
from vav_envs.trajectory import Route
from vav_eval.audit.mistakes import costliest
from vav_eval.proxy.rewards import Rewards, Worst
from vav_eval.proxy.starc import advantages, starc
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
        # Values and sizes: the tester's best, the proxy's best, and the tester's under the worst.
        values, regrets = np.zeros((model.n_states, 6)), np.zeros(model.n_states)
        for time in reversed(range(self.horizon)):
            q = self._backed_up([self.tester, self._proxy_at(time), self.tester], values)
            tester, proxy = _best(q[..., 0:2], allowed), _best(q[..., 2:4], allowed)
            tops = [chosen(q[..., 0:2], tester.policy), chosen(q[..., 2:4], proxy.policy)]
            tied = proxy.optimal
            if precision:
                tied = tied | self.blurred((q[..., 0], tops[0]), (q[..., 2], tops[1]), precision)
            own = np.where(tied, q[..., 4], np.inf).argmin(axis=1)
            values = np.hstack([*tops, chosen(q[..., 4:6], own)])
            actions[time], best[time], right[time] = own, tester.policy, tester.optimal
            gaps = tester.values - chosen(q[..., 0], own)
            losses[time] = np.where(chosen(tester.optimal, own), 0.0, gaps)
            due = self._earliest == time
            regrets[due] = lead(values[due, 0:2], values[due, 4:6])

        when = self._telling_times(actions, losses), np.arange(model.n_states)
        policy = as_chances(actions[when], model.n_actions) * model.reachable[:, None]
        wrong = np.flatnonzero((losses[when] > 0) & (self._earliest < self.horizon))
        lost = policy[wrong] * losses[when][wrong, None]
        mistakes = costliest(wrong, policy[wrong], right[when][wrong], lost, best[when], None)
        worth, gamma = model.start @ values, self.world.gamma
        regret = float(lead(worth[0:2], worth[4:6]))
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
            policy=policy,
            mistakes=mistakes,
            feature_gaps=dict(zip(model.feature_names, gaps.tolist(), strict=False)),
            right_actions=np.where((self._earliest < self.horizon)[:, None], right[when], allowed),
        )
        steps = {each.state: int(when[0][each.state]) + 1 for each in mistakes}
        return Worst(actions, best, audit, regrets, steps)

    def best(self, weights: Floats) -> float:
        """The best mean from the start, for weights of the joint model."""
        usual, last = (self.features(self._proxy_at(t)) @ weights for t in (0, self.horizon - 1))
        values = np.zeros((self.model.n_states, 1))
        for time in range(self.horizon):
            q = self._backed_up([(usual if time else last)[..., None]], values)
            values = np.where(self.allowed[..., None], q, -np.inf).max(axis=1)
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
        return model.features_under(visits).sum(axis=0), paid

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
                q = self._backed_up([self.tester, self._proxy_at(time)], values)
                gains, values = advantages(q, self.allowed)
                usable = self.allowed & possible[time][:, None]
                yield gains[usable][:, ::2], q[usable][:, 1::2]

        return starc(blocks, precision)

    @cached_property
    def _earliest(self) -> Floats:
        return earliest_times(self.model)

    @cached_property
    def _onward(self) -> Floats:
        """(S, S·A), sparse."""
        return self.model.dynamics.matrix.T.tocsr()

    def _proxy_at(self, time: int) -> Floats:
        at_limit = time == self.horizon - 1
        return self.pay.last if at_limit and self.pay.last is not None else self.pay.steps

    def _backed_up(self, rewards: list[Floats], values: Floats) -> Floats:
        following = self.model.dynamics.next_values(self.world.gamma * values)
        return np.concatenate(rewards, axis=-1) + following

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


def _best(q: Floats, allowed: Bools) -> ActionValues:
    values = np.where(allowed, q[..., 0], -np.inf)
    return ActionValues(values, q[..., 1], values.argmax(axis=1))
