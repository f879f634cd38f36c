"""MiniGrid's reward, 1 − 0.9 · steps / max_steps at the goal, as weights times features."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from vav_envs import layers
from vav_envs.arrays import Floats
from vav_envs.layers import Env
from vav_envs.reading.payment import REMAINDER, Payment, as_declared
from vav_envs.reading.table import as_reward

_NAMES, _WEIGHTS = ("goal", "lava", "time"), (1.0, 0.0, -0.9)


@dataclass(frozen=True, eq=False)
class GridPayment(Payment):
    """A step into lava returns nothing that says so, so the features are read off the env."""

    base: Any = None

    def features(self, reward: Any, info: Mapping[str, Any]) -> Floats:
        """(k,) of the step that the env has just taken."""
        base = self.base
        under = getattr(base.grid.get(*base.agent_pos), "type", None)
        goal = under == "goal"
        own = [goal, under == "lava", base.step_count / base.max_steps if goal else 0.0]
        if (key := (as_reward(reward), *own)) not in self._known:
            self._known[key] = super().features(reward, {"features": own})
        return self._known[key].copy()

    @cached_property
    def _known(self) -> dict[Any, Floats]:
        return {}


def payment_of(env: Env) -> Payment:
    """With a last feature for whatever the others do not explain, if the env pays a number."""
    if (declared := layers.declared_features(env)) is not None:
        payment = as_declared(declared)
    else:
        payment = GridPayment(_NAMES, np.array(_WEIGHTS), "info", base=env.unwrapped)
    if payment.weights is None or payment.source == "reward":
        return payment
    names, weights = (*payment.names, REMAINDER), np.append(payment.weights, 1.0)
    return replace(payment, names=names, weights=weights, has_remainder=True)
