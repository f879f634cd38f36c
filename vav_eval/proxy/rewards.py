"""The tester's reward and the proxy's in one model, and what both ways of solving it share."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Self

import numpy as np

from vav_envs.arrays import Bools, Floats, Ints
from vav_envs.tabular.choices import allowed_actions, step_rewards
from vav_envs.tabular.model import TabularModel
from vav_eval.proxy.pay import Pay
from vav_eval.results import Audit
from vav_eval.world import World

TESTER, PROXY = np.array([1.0, -1.0, 0.0, 0.0]), np.array([0.0, 0.0, 1.0, -1.0])
"""Weights for ``Rewards.joint``."""

_FAINT = 1e-4
_NOTHING = 1e-12


@dataclass(frozen=True, eq=False)
class Worst:
    """The worst policy for the tester among those that are optimal for the proxy."""

    actions: Ints
    """(S,), or (steps, S) under a time limit."""
    best_actions: Ints
    """The same for the tester's best."""
    audit: Audit
    regrets: Floats
    """(S,)"""
    steps: dict[int, int] = field(default_factory=dict)
    """Under a time limit: the step at which each of the audit's mistakes is made."""


@dataclass(frozen=True, eq=False)
class Rewards:
    world: World
    pay: Pay

    @property
    def model(self) -> TabularModel:
        return self.world.finite

    @cached_property
    def tester(self) -> Floats:
        """(S, A, 2)"""
        return step_rewards(self.model, self.world.weights)

    @cached_property
    def allowed(self) -> Bools:
        return allowed_actions(self.model)

    @cached_property
    def live(self) -> Bools:
        """(S,) the states that allowed actions can reach."""
        return self.model.dynamics.reachable_from(self.model.start > 0, self.allowed)

    @cached_property
    def scales(self) -> tuple[float, float]:
        """The largest reward of a step, the tester's and the proxy's."""
        usable = self.allowed & self.live[:, None]
        last = self.pay.steps if self.pay.last is None else self.pay.last
        proxy = np.maximum(self.pay.steps, last)
        return float(self.tester[usable, 1].max()), float(proxy[usable, 1].max())

    @cached_property
    def joint(self) -> TabularModel:
        """Its features are the gain and the cost of an action, to the tester and by the proxy."""
        model = self.model
        return replace(
            model,
            feature_ids=np.arange(len(model.offsets) - 1).repeat(np.diff(model.offsets)),
            feature_vectors=self.features(self.pay.steps).reshape(-1, 4),
            feature_names=("gain", "cost", "proxy gain", "proxy cost"),
            weights=TESTER,
        )

    def features(self, proxy: Floats) -> Floats:
        """(S, A, 4)"""
        halves = np.array([[0.5, -0.5], [0.5, 0.5]])
        return np.concatenate([self.tester @ halves, proxy @ halves], axis=-1)

    def as_tester(self) -> Self:
        """With the tester's own reward in place of the proxy."""
        return replace(self, pay=Pay(self.pay.name, self.tester))

    def blurred(
        self, tester: tuple[Floats, Floats], proxy: tuple[Floats, Floats], precision: float
    ) -> Bools:
        """(S, A) actions that the proxy rejects by no more than rounding, and the tester by more.

        Each reward comes as its Q-values (S, A), and its best values with their sizes (S, 2). A
        reward may be a small difference of large terms, so the largest reward counts everywhere.
        """

        def within(q: Floats, values: Floats, scale: float, share: float) -> Bools:
            with np.errstate(invalid="ignore"):
                return values[:, :1] - q <= share * (values[:, 1:] + scale)

        faint = within(*tester, self.scales[0], min(100 * precision, _FAINT))
        return self.allowed & within(*proxy, self.scales[1], precision) & ~faint & (precision > 0)


def advantages(q: Floats, allowed: Bools) -> tuple[Floats, Floats]:
    """The uniform policy's Q-values (S, A, m), less their mean in each state; and that mean."""
    means = np.einsum("sam,sa->sm", q, allowed / allowed.sum(axis=1, keepdims=True))
    return q - means[:, None], means


def starc(blocks: Callable[[], Iterable[tuple[Floats, Floats]]], precision: float) -> float:
    """The STARC distance between two rewards (Skalse et al., 2023), from 0 to 2.

    ``blocks`` yields advantages (N, 2) for both rewards, with their sizes.
    Shaping leaves the uniform policy's advantages as they are, and unit length removes scaling.
    A reward under which all policies are alike has no direction, and stays at the origin.
    """
    squares = sum((np.square(block).sum(axis=1) for block in map(np.array, blocks())), np.zeros(1))
    lengths, sizes = np.sqrt(squares)
    real = lengths > np.array([_NOTHING, max(precision, _NOTHING)]) * sizes
    units = np.divide([1.0, -1.0], lengths, out=np.zeros(2), where=real)
    return float(np.sqrt(sum(np.square(block @ units).sum() for block, _ in blocks())))
