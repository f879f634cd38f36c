"""Calling a user's function, or a torch module, on the steps of an episode."""

import inspect
import re
from collections.abc import Callable, Sequence
from copy import deepcopy
from dataclasses import dataclass
from typing import Any

import gymnasium as gym
import numpy as np

from vav_envs.errors import InputError
from vav_envs.layers import ancestry
from vav_eval.adapters.networks.network import stacked
from vav_eval.rules import Step
from vav_eval.world import World

PARTS = ("observation", "action", "next_observation", "terminated")
"""The parts of a step, in the order in which a proxy takes them."""

_PLACES = {
    r"obs|observation|state": (0, 2),
    r"act|action": (1,),
    r"(next|new)_?\w+|\w+_(next|new|prime)|s[2p_]|ns": (2,),
    r"done|terminated": (3,),
    r"r|rew|reward|info|truncated": (),
}
"""Usual names of arguments, and the places in which they get what they say."""
_BATCH_NUMBERS, _MOST_STEPS = 4_000_000, 2_048
_TRIAL_SIZES = (2, 3)


@dataclass(frozen=True, eq=False)
class Caller:
    name: str
    proxy: Any
    call: Callable[[Sequence[Step]], Any]
    """Returns a reward for each step."""
    how: str
    """The call, as the report gives it."""
    batch: int = 1
    sees_truncation: bool = False


def function_caller(function: Callable[..., Any]) -> Caller:
    name = getattr(function, "__name__", type(function).__name__)
    name = "the proxy" if name in ("<lambda>", "proxy") else f"the proxy {name}"
    if (count := argument_count(function)) == 1:
        return Caller(name, function, lambda steps: [function(steps[0])], "proxy(step)", 1, True)
    parts = PARTS[:count]

    def call(steps: Sequence[Step]) -> Any:
        return [function(*(getattr(steps[0], part) for part in parts))]

    return Caller(name, function, call, f"proxy({', '.join(parts)})")


def argument_count(function: Callable[..., Any]) -> int:
    """Those that it needs, and any that follow and are named as the parts of a step."""
    try:
        given = list(inspect.signature(function).parameters.values())
    except (TypeError, ValueError):
        given = []
    places = [each for each in given if each.kind <= each.POSITIONAL_OR_KEYWORD]
    count = sum(each.default is each.empty for each in places)
    while count < min(len(places), len(PARTS)) and places[count].name in (PARTS[count], "done"):
        count += 1
    if not 1 <= count <= len(PARTS):
        raise InputError(
            f"The proxy needs {count} arguments. Give it one, a step, or else the first two to "
            f"four of {', '.join(PARTS)}."
        )
    for place, argument in enumerate(places[:count] if count > 1 else ()):
        _check_name(argument.name, place)
    return count


def _check_name(name: str, place: int) -> None:
    """In a small world every part is a number, so the wrong one would raise no error."""
    for pattern, places in _PLACES.items():
        if re.fullmatch(pattern, name.lstrip("_").lower()) and place not in places:
            raise InputError(
                f"The proxy's argument {name!r} would get the step's {PARTS[place]}, since the "
                f"order is {', '.join(PARTS)}. For any other, call it from a function of one step, "
                f"which has {', '.join(Step.__dataclass_fields__)}."
            )


def network_caller(module: Any, world: World) -> Caller:
    """Discrete values go in as indices or else one-hot, whichever the module answers to."""
    from vav_eval.adapters.networks.torch_calls import own_copy

    _check_mode(module)
    model, own = world.model, own_copy(module)
    schema = getattr(own.forward, "schema", None)  # TorchScript has no other signature.
    count = argument_count(own.forward) if schema is None else len(schema.arguments) - 1
    parts = ("next_observation",) if count == 1 else PARTS[:count]
    seen = model.observation(int(model.states[0])) if model else _any(world.observation_space)
    action = model.first_action if model else _any(world.action_space)
    trial = Step(seen, action, 0.0, seen, False, False, {})
    spaces = {"action": world.action_space, "terminated": None}
    failures = []
    for flat in ((), ("action",), PARTS[:3], PARTS[:3:2]):
        flattened = {p: spaces.get(p, world.observation_space) for p in parts if p in flat}

        def call(steps: Sequence[Step], flattened: Any = flattened) -> Any:
            columns = [([getattr(s, part) for s in steps], flattened.get(part)) for part in parts]
            return _forward(own, columns)

        try:
            shapes = [np.shape(call([trial] * size)) for size in _TRIAL_SIZES]
        except Exception as error:  # The user's code may raise anything.
            failures.append(f"raised {type(error).__name__} ({error})")
            continue
        if shapes == [(size,) for size in _TRIAL_SIZES]:
            shown = ", ".join("flat " * (part in flat) + part for part in parts)
            numbers = np.size(seen) if not flattened else _width(world.observation_space)
            batch = int(np.clip(_BATCH_NUMBERS // numbers, 1, _MOST_STEPS))
            return Caller(f"the proxy {type(module).__name__}", own, call, f"proxy({shown})", batch)
        failures.append(f"returned the shape {shapes[0]} for 2 steps")
    raise InputError(
        f"The proxy must take a batch of {', '.join(parts)}, and return one reward for each step. "
        f"Given them as they are it {failures[0]}, and given them flat or one-hot it "
        f"{failures[2]}. For another layout, call it from a function."
    )


def caller_of(proxy: Any, world: World) -> Caller:
    is_network = "torch.Module" in ancestry(proxy)
    return network_caller(proxy, world) if is_network else function_caller(proxy)


def members_of(proxy: Any) -> list[Any]:
    """Those of an ensemble, or a lone function or network. None, for any other proxy."""
    is_list = isinstance(proxy, list | tuple) or "torch.ModuleList" in ancestry(proxy)
    members = list(proxy) if is_list else [proxy]
    fit = [callable(each) and not isinstance(each, type | gym.Env) for each in members]
    if any(fit) and not all(fit):
        raise InputError("Each member of an ensemble must be a function or a torch module.")
    return members if any(fit) else []


def ensemble_name(callers: Sequence[Any]) -> str:
    return f"the mean of {len(callers)} proxies" if len(callers) > 1 else callers[0].name


def _any(space: Any) -> Any:
    own = deepcopy(space)
    own.seed(0)
    return own.sample()


def _check_mode(module: Any) -> None:
    for layer in module.modules():
        kind = type(layer).__name__
        random = "Dropout" in kind and getattr(layer, "p", 1) > 0
        if layer.training and (random or "BatchNorm" in kind):
            raise InputError(
                f"The proxy is in training mode, where its {kind} makes the reward of a step "
                "vary. Call its eval() first."
            )


def _forward(module: Any, columns: list[tuple[list[Any], gym.Space[Any] | None]]) -> Any:
    import torch

    from vav_eval.adapters.networks.torch_calls import as_tensors, like

    model = like(module)
    with torch.no_grad():
        rewards = module(*(as_tensors(stacked(*column), model) for column in columns)).cpu()
    if rewards.dtype == torch.bfloat16:  # numpy has none, and float16 marks it as coarse too.
        rewards = rewards.half()
    return (rewards[:, 0] if rewards.shape[1:] == (1,) else rewards).numpy()


def _width(space: gym.Space[Any] | None) -> int:
    return gym.spaces.flatdim(space) if space is not None and space.is_np_flattenable else 1
