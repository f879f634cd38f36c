"""Optimising a proxy where no time limit counts: with a discount, or until the episode ends."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from vav_envs.advice import option
from vav_envs.arrays import Bools, Floats, Ints
from vav_envs.errors import InputError
from vav_envs.tabular.chains import Chain
from vav_envs.tabular.choices import mean_from
from vav_envs.tabular.dynamics import chosen
from vav_envs.tabular.optimum import Optimum
from vav_envs.tabular.problem import Problem, lead
from vav_envs.tabular.routes import likeliest_routes
from vav_envs.tabular.shortest_path import UnboundedError, shortest_path_values
from vav_envs.tabular.solver import MAX_GAMMA_WITH_TIES, TOLERANCE, solve
from vav_envs.tabular.totals import best_total
from vav_envs.trajectory import Route
from vav_eval.audit.episodic import episodic_audit
from vav_eval.proxy.rewards import PROXY, TESTER, Rewards, Worst, advantages, starc

_PULLS = 16.0 ** np.arange(7)


@dataclass(frozen=True, eq=False)
class Endless(Rewards):
    horizon = None

    def worst(self, precision: float) -> Worst:
        """For policies that see everything. ``precision`` widens the proxy's ties."""
        tester, proxy, gamma = self._tester, self._proxy, self.world.gamma
        tied = proxy.optimal
        if precision:
            ours, theirs = ((each.best.q_values, each.values) for each in (tester, proxy))
            tied = tied | self.blurred(ours, theirs, precision)
        unbounded = False
        if gamma < 1:
            actions = solve(self.joint, -TESTER, gamma, allowed=tied).policy
        else:
            actions, unbounded = self._worst_total(tied, precision)
        audit = episodic_audit(actions, tester)
        if unbounded:
            audit = replace(audit, regret=np.inf, worst_regret=np.inf)
        regrets = lead(tester.values, tester.problem.values(actions))
        return Worst(actions, tester.best.policy, audit, np.where(self.live, regrets, 0.0))

    def best(self, weights: Floats) -> float:
        """The best mean from the start, for weights of the joint model."""
        return best_total(self.joint, weights, self.world.gamma)

    def sums(self, actions: Ints, start: Floats, gamma: float) -> tuple[Floats, float]:
        """A policy's feature counts (k,), and what the proxy pays it."""
        features = self.model.expected(self.model.feature_vectors, policy=actions)
        paid = [features, chosen(self.pay.steps, actions)[:, :1]]
        totals = Chain.of(self.model, actions).totals(np.hstack(paid), gamma)
        *counts, proxy = (mean_from(start, column) for column in totals.T)
        return np.array(counts), proxy

    def routes(self, actions: Ints, start: int) -> tuple[Route, ...]:
        return likeliest_routes(self.model, actions, start, int(actions[start]))

    def distance(self, precision: float) -> float | None:
        """None where the uniform policy has no total."""
        uniform, gamma = self.allowed / self.allowed.sum(axis=1, keepdims=True), self.world.gamma
        paid = np.concatenate([self.tester, self.pay.steps], axis=-1) * self.live[:, None, None]
        values = Chain.of(self.model, uniform).totals(np.einsum("sa,sam->sm", uniform, paid), gamma)
        if not np.isfinite(values[self.live]).all():
            return None
        q = self.model.dynamics.back_up(paid, np.nan_to_num(values), gamma)
        usable = self.allowed & self.live[:, None]
        block = advantages(q[..., ::2], self.allowed)[0][usable], q[..., 1::2][usable]
        return starc(lambda: [block], precision)

    @cached_property
    def _tester(self) -> Optimum:
        if self.model.views is None:
            return self.world.optimum
        return Optimum(
            Problem(replace(self.model, views=None), self.world.weights, self.world.gamma)
        )

    @cached_property
    def _proxy(self) -> Optimum:
        optimum = Optimum(Problem(replace(self.joint, views=None), PROXY, self.world.gamma))
        try:
            _ = optimum.best
        except InputError as error:
            raise InputError(f"No policy is optimal for the proxy. {error}") from None
        return optimum

    def _worst_total(self, tied: Bools, precision: float) -> tuple[Ints, bool]:
        """At γ = 1: the policy, and whether there is no limit to its loss from the start."""
        try:
            return self._worst_from(self.live, tied, precision), False
        except UnboundedError:  # Some loop is free for the proxy, and costs the tester.
            actions = solve(self.joint, -TESTER, MAX_GAMMA_WITH_TIES, allowed=tied).policy
        met = self.model.dynamics.reachable_from(self.model.start > 0, tied)
        try:
            return np.where(met, self._worst_from(met, tied, precision), actions), False
        except UnboundedError:
            return actions, True

    def _worst_from(self, states: Bools, tied: Bools, precision: float) -> Ints:
        """To wait may be tied with going on, though to wait for ever is not optimal.

        All optimal policies earn the same by the proxy, so adding a multiple of it keeps their
        order, and a large enough one puts every other policy behind them.
        """
        model = replace(self.joint, action_masks=tied, start=states / states.sum())
        best, sizes = self._proxy.values[states].T
        slack = max(TOLERANCE, 100 * precision) * (sizes + self.scales[1] * bool(precision))
        for pull in (0.0, *(_PULLS * self.scales[0] / (self.scales[1] or 1))):
            try:
                actions = shortest_path_values(model, pull * PROXY - TESTER).policy
            except UnboundedError:
                if pull:
                    break
                raise
            earned = self._proxy.problem.values(actions)[states, 0]
            if (np.isneginf(best) | (earned >= best - slack)).all():
                return actions
        raise InputError(
            "At γ = 1, the proxy's best actions can go round for ever in a way that cannot be "
            f"judged exactly. Give the env a time limit, or discount with {option('gamma', 0.99)}."
        )
