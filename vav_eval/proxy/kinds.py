"""From whatever a user gives as a proxy to what it pays."""

import os
from collections.abc import Mapping
from typing import Any

import gymnasium as gym
import numpy as np

from vav_envs.errors import InputError
from vav_envs.layers import ancestry
from vav_envs.tabular.choices import step_rewards
from vav_envs.weights import describe_weights, resolve_weights
from vav_eval.proxy.callers import function_caller
from vav_eval.proxy.episodes import real_steps
from vav_eval.proxy.networks import network_caller
from vav_eval.proxy.pay import Pay
from vav_eval.proxy.tabulating import tabulate
from vav_eval.proxy.wrapped import read_wrapped
from vav_eval.world import World

_NAMED_WEIGHTS = 6


def read_proxy(proxy: Any, world: World, seed: int) -> Pay:
    """Real episodes check the world's model on the way."""
    if "torch.Module" in ancestry(proxy):
        return tabulate(network_caller(proxy, world), world, seed)
    if isinstance(proxy, gym.Env):
        pay = read_wrapped(proxy, world, seed)
    elif isinstance(proxy, Mapping | list | tuple | np.ndarray):
        pay = _of_weights(proxy, world)
    elif callable(proxy) and not isinstance(proxy, type):
        return tabulate(function_caller(proxy), world, seed)
    else:
        raise InputError(
            "The proxy must be weights, a function, a torch module or a wrapped env, not "
            f"{type(proxy).__name__}. {_advice(proxy)}".rstrip()
        )
    for _ in real_steps(world, pay.steps[..., 0], seed):
        pass
    return pay


def _of_weights(given: Any, world: World) -> Pay:
    """Weights by name change those that the env pays, as ``RewardWeights`` does."""
    names, paid = world.feature_names, world.reading.payment.weights
    weights = resolve_weights(given, names, world.weights if paid is None else paid)
    more = ", …" * (len(names) > _NAMED_WEIGHTS)
    shown = describe_weights(weights[:_NAMED_WEIGHTS], names[:_NAMED_WEIGHTS])
    return Pay(f"the proxy ({shown}{more})", step_rewards(world.finite, weights))


def _advice(proxy: Any) -> str:
    if isinstance(proxy, type):
        return f"Call it to make one: {proxy.__name__}(...)."
    if hasattr(proxy, "predict"):
        return "To judge an agent, use verify."
    if isinstance(proxy, str | os.PathLike):
        return "The proxy comes first, and the env second."
    return ""
