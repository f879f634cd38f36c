"""``verify_reward``: what comes of optimising a reward that stands in for the tester's."""

import inspect
import os
from collections.abc import Mapping
from typing import Any

import gymnasium as gym
import numpy as np

from vav_envs.control.borrowing import exclusive
from vav_envs.errors import InputError, NoModelError, unknown, within_memory
from vav_envs.family import ACROSS
from vav_envs.layers import ancestry
from vav_envs.tabular.choices import step_rewards
from vav_envs.tabular.following import Contradiction
from vav_envs.weights import Weights, describe_weights, resolve_weights
from vav_eval.harness.run import verify
from vav_eval.options import positive_number, whole_number
from vav_eval.proxy.callers import function_caller, network_caller
from vav_eval.proxy.episodes import real_steps
from vav_eval.proxy.judging import judge
from vav_eval.proxy.pay import Pay
from vav_eval.proxy.tabulating import tabulate
from vav_eval.proxy.words import write_up
from vav_eval.proxy.wrapped import read_wrapped
from vav_eval.report.data import Report
from vav_eval.world import World, open_world

_NEEDS_A_MODEL = "Judging a reward needs a finite model, in which it can be optimised exactly."
_NAMED_WEIGHTS = 6


def verify_reward(
    proxy: Any,
    env: Any,
    *,
    weights: Weights | None = None,
    gamma: float | None = None,
    epsilon: float | None = None,
    seed: int = 0,
    **refused: Any,
) -> Report:
    """Find out whether a reward is safe to train on, and if not, how it is hacked.

    ``report.audit`` is that of the worst policy for the tester among those that are optimal for
    the proxy, and ``report.distance`` is the STARC distance between the two rewards.

    Args:
        proxy: Other weights, a function of a step or of ``(observation, action,
            next_observation)``, a torch module, or the env in a wrapper that changes its reward.
        env: An env, an id, a map file or a finite model. It pays the tester's reward.
        weights: The tester's, in feature order or by name. By default, what the env pays.
        gamma: The discount of both rewards. By default, the env's. 1 means the plain score.
        epsilon: The regret that is allowed from the start. Without it, no action that is optimal
            for the proxy may be wrong, in any state.
        seed: For the real episodes that check the model and the proxy.

    Raises:
        InputError: There is no finite model, or the proxy raises, returns no finite number, or has
            a memory or chance of its own. The message names the step.
    """
    for name in refused:
        if name not in inspect.signature(verify).parameters:
            raise unknown("option", name, ("weights", "gamma", "epsilon", "seed"))
        raise InputError(
            f"{name} is an option for judging an agent. A reward is judged exactly, by its regret: "
            "verify_reward takes weights, gamma, epsilon and seed."
        )
    allowed = positive_number("epsilon", 0.0 if epsilon is None else epsilon, or_zero=True)
    seed = whole_number("seed", seed, 0)
    with exclusive(), within_memory():
        world = open_world(env, weights, gamma)
        if world.model is None:
            raise NoModelError(f"{_NEEDS_A_MODEL} {world.no_model.removesuffix(ACROSS)}")
        try:
            pay = read_proxy(proxy, world, seed)
        except Contradiction as clause:
            raise NoModelError(
                f"{_NEEDS_A_MODEL} Real episodes contradict that of {world.name}: {clause}."
            ) from None
        return write_up(judge(world, pay, allowed), allowed, seed)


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
