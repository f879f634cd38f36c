"""Calling a torch module on batches of steps."""

from collections.abc import Sequence
from typing import Any

import gymnasium as gym
import numpy as np

from vav_envs.errors import InputError
from vav_eval.adapters.networks.network import stacked
from vav_eval.proxy.callers import PARTS, Caller, argument_count
from vav_eval.rules import Step
from vav_eval.world import World

_BATCH_NUMBERS, _MOST_STEPS = 4_000_000, 2_048
_TRIAL_SIZES = (2, 3)


def network_caller(module: Any, world: World) -> Caller:
    """Discrete values go in as indices or else one-hot, whichever the module answers to."""
    from vav_eval.adapters.networks.torch_calls import own_copy

    _check_mode(module)
    model, own = world.finite, own_copy(module)
    schema = getattr(own.forward, "schema", None)  # TorchScript has no other signature.
    count = argument_count(own.forward) if schema is None else len(schema.arguments) - 1
    parts = ("next_observation",) if count == 1 else PARTS[:count]
    seen = model.observation(int(model.states[0]))
    trial = Step(seen, model.first_action, 0.0, seen, False, False, {})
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
