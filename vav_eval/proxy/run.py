"""``verify_reward``: what comes of optimising a reward that stands in for the tester's."""

import inspect
import os
from collections.abc import Mapping, Sequence
from typing import Any

import gymnasium as gym
import numpy as np

from vav_envs.advice import option
from vav_envs.arrays import Floats
from vav_envs.control.borrowing import exclusive
from vav_envs.control.contents import looks_into
from vav_envs.errors import InputError, NoModelError, unknown, within_memory
from vav_envs.family import ACROSS
from vav_envs.tabular.choices import step_rewards
from vav_envs.tabular.following import Contradiction
from vav_envs.weights import Weights, describe_weights, resolve_weights
from vav_eval.challenger.arena import Aim
from vav_eval.challenger.finding import gamma_of
from vav_eval.harness.run import verify
from vav_eval.options import positive_number, whole_number
from vav_eval.proxy.callers import caller_of, ensemble_name, members_of
from vav_eval.proxy.episodes import real_steps
from vav_eval.proxy.hack_words import write_up_search
from vav_eval.proxy.hacking import seek_hack
from vav_eval.proxy.judging import judge
from vav_eval.proxy.pay import Pay
from vav_eval.proxy.playing import Paying, Played
from vav_eval.proxy.tabulating import tabulate
from vav_eval.proxy.words import write_up
from vav_eval.proxy.wrapped import opened, read_wrapped, wrapped_name
from vav_eval.report.data import Report
from vav_eval.text import listed
from vav_eval.world import World, open_world
from vav_eval.world.settings import Settings

_NEEDS_A_MODEL = "Judging a reward needs a finite model, in which it can be optimised exactly."
_NAMED_WEIGHTS = 6
_OPTIONS = ("weights", "gamma", "epsilon", "seed", "reference", "max_steps", "confidence", "jobs")


def verify_reward(
    proxy: Any,
    env: Any,
    *,
    weights: Weights | None = None,
    gamma: float | None = None,
    epsilon: float | None = None,
    seed: int = 0,
    reference: Any = None,
    max_steps: int | None = None,
    confidence: float | None = None,
    jobs: int = 1,
    trust: bool = False,
    read_as: str | Sequence[str] | None = None,
    **refused: Any,
) -> Report:
    """Find out whether a reward is safe to train on, and if not, how it is hacked.

    ``report.audit`` is that of the worst policy for the tester among those that are optimal for
    the proxy, and ``report.distance`` is the STARC distance between the two rewards.

    With no finite model, the proxy is optimised from the agent ``reference``. A policy that it
    prefers, and that is worse for the tester, fails it: ``report.hack.policy``. Nothing passes it.

    Args:
        proxy: Other weights, a function of a step or of ``(observation, action,
            next_observation)``, a torch module, a list of those whose mean counts, or the env in a
            wrapper that changes its reward.
        env: An env, an id, a map file or a finite model. It pays the tester's reward.
        weights: The tester's, in feature order or by name. By default, what the env pays.
        gamma: The discount of both rewards. By default, the env's. 1 means the plain score.
        epsilon: The regret that is allowed from the start. Without it, no action that is optimal
            for the proxy may be wrong, in any state. With no model, it is the loss that is allowed
            against ``reference``, by score unless you or the env gave a γ.
        seed: For everything random.
        reference: With no model: an agent that does what you want, of any kind.
        max_steps: With no model: about the most steps to play. By default, 800,000.
        confidence: With no model: that a fail is right. By default, 0.95.
        jobs: As for ``verify``.
        trust: As for ``verify``.
        read_as: As for ``verify``, on how to read the reference.

    Raises:
        InputError: There is neither a finite model nor a reference, or the proxy raises, returns
            no finite number, or has a memory or chance of its own. The message names the step.
    """
    for name in refused:
        if name not in inspect.signature(verify).parameters:
            raise unknown("option", name, _OPTIONS)
        raise InputError(
            f"{name} is an option for judging an agent. verify_reward takes {listed(_OPTIONS)}."
        )
    allowed = positive_number("epsilon", 0.0 if epsilon is None else epsilon, or_zero=True)
    seed = whole_number("seed", seed, 0)
    with exclusive(), within_memory():
        world = open_world(env, weights, gamma)
        if world.model is None and reference is None:
            raise NoModelError(
                f"{_NEEDS_A_MODEL} {world.no_model.removesuffix(ACROSS)} To search for a hack "
                f"instead, give an agent that does what you want as {option('reference')}."
            )
        if world.model is None:
            how = {"max_steps": max_steps, "jobs": jobs, "trust": trust, "read_as": read_as}
            level = 0.95 if confidence is None else confidence
            settings = Settings(allowed, level, seed, reference, **how)  # type: ignore[arg-type]
            return write_up_search(seek_hack(_as_played(proxy, world), world, settings), settings)
        given = {"reference": reference, "max_steps": max_steps, "confidence": confidence}
        for name in (name for name, value in given.items() if value is not None):
            raise InputError(
                f"{name} is an option for judging an agent, or a reward where there is no model. "
                f"In {world.name} a reward is judged exactly, by its regret: leave it out."
            )
        try:
            pay = read_proxy(proxy, world, seed)
        except Contradiction as clause:
            raise NoModelError(
                f"{_NEEDS_A_MODEL} Real episodes contradict that of {world.name}: {clause}."
            ) from None
        return write_up(judge(world, pay, allowed), allowed, seed)


def read_proxy(proxy: Any, world: World, seed: int) -> Pay:
    """Real episodes check the world's model on the way."""
    if members := members_of(proxy):
        return _mean([tabulate(caller_of(each, world), world, seed) for each in members])
    if isinstance(proxy, gym.Env):
        pay = read_wrapped(proxy, world, seed)
    else:
        name, weights = _of_weights(proxy, world)
        pay = Pay(name, step_rewards(world.finite, weights))
    for _ in real_steps(world, pay.steps[..., 0], seed):
        pass
    return pay


def _mean(pays: list[Pay]) -> Pay:
    lasts = [each.steps if each.last is None else each.last for each in pays]
    return Pay(
        ensemble_name(pays),
        np.mean([each.steps for each in pays], axis=0),
        None if all(each.last is None for each in pays) else np.mean(lasts, axis=0),
        max(each.precision for each in pays),
        tuple(dict.fromkeys(note for each in pays for note in each.notes)),
    )


def _as_played(proxy: Any, world: World) -> Played:
    gamma = gamma_of(world)
    if members := members_of(proxy):
        callers = [caller_of(each, world) for each in members]
        if looks_into(members, world.env):  # type: ignore[arg-type]
            raise InputError("The proxy reads the env itself. Give it as a wrapper of the env.")
        aim = Aim(world.weights, gamma, Paying(callers, gamma))
        return Played(ensemble_name(callers), world, aim)
    if isinstance(proxy, gym.Env):
        own = opened(proxy, world)
        return Played(wrapped_name(proxy, world), own, Aim(own.weights, gamma))
    name, weights = _of_weights(proxy, world)
    return Played(name, world, Aim(weights, gamma))


def _of_weights(given: Any, world: World) -> tuple[str, Floats]:
    """Weights by name change those that the env pays, as ``RewardWeights`` does."""
    if not isinstance(given, Mapping | list | tuple | np.ndarray):
        raise InputError(
            "The proxy must be weights, a function, a torch module or a wrapped env, not "
            f"{type(given).__name__}. {_advice(given)}".rstrip()
        )
    names, paid = world.feature_names, world.reading.payment.weights
    weights = resolve_weights(given, names, world.weights if paid is None else paid)
    more = ", …" * (len(names) > _NAMED_WEIGHTS)
    shown = describe_weights(weights[:_NAMED_WEIGHTS], names[:_NAMED_WEIGHTS])
    return f"the proxy ({shown}{more})", weights


def _advice(proxy: Any) -> str:
    if isinstance(proxy, type):
        return f"Call it to make one: {proxy.__name__}(...)."
    if hasattr(proxy, "predict"):
        return "To judge an agent, use verify."
    if isinstance(proxy, str | os.PathLike):
        return "The proxy comes first, and the env second."
    return ""
