"""The most likely action of a plain MLP policy, without the checks and objects around its layers.

For one observation those cost SB3 several times as much as the arithmetic, and episodes ask about
one at a time. The same torch operations run on the same weights, so the actions are the same.
"""

from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import numpy as np
import torch
from gymnasium import spaces
from stable_baselines3.common.preprocessing import is_image_space
from torch import nn

from vav_eval.adapters.sb3.models import is_sb3_code

Layer = Callable[[torch.Tensor], torch.Tensor]
Shapes = dict[str | None, tuple[int, ...]]
"""Of a batch of one, by key and in the order in which the parts are joined."""

_ACTIVATIONS: dict[type, Layer] = {nn.Tanh: torch.tanh, nn.ReLU: torch.relu}
_NEAR_TIE = 1e-4

# By class: the features extractor, and then the layers up to the action.
_PATHS = {
    "ActorCriticPolicy": ("pi_features_extractor", "mlp_extractor.policy_net", "action_net"),
    "ARSPolicy": ("features_extractor", "action_net"),
    "ARSLinearPolicy": ("features_extractor", "action_net"),
    "DQNPolicy": ("q_net.features_extractor", "q_net.q_net"),
    "SACPolicy": ("actor.features_extractor", "actor.latent_pi", "actor.mu"),
    "TD3Policy": ("actor.features_extractor", "actor.mu"),
}


class Shortcut:
    def __init__(self, policy: Any, layers: list[Layer], shapes: Shapes) -> None:
        self._policy, self._layers, self._shapes = policy, layers, shapes

    def outputs(self, batch: Any) -> Any:
        if isinstance(batch, dict):
            parts = [batch[key].reshape(len(batch[key]), -1) for key in self._shapes]
            batch = np.concatenate(parts, axis=1, dtype=np.float32)
        values = torch.from_numpy(np.array(batch, dtype=np.float32).reshape(len(batch), -1))
        for layer in self._layers:
            values = layer(values)
        return values.numpy()

    def actions(self, batch: Any) -> Any:
        """None leaves the answer to SB3: on a near tie, which it may round, and on a fault."""
        parts = batch if isinstance(batch, dict) else {None: batch}
        if {key: part.shape for key, part in parts.items()} != self._shapes:
            return None
        outputs, policy = self.outputs(batch), self._policy
        if not np.isfinite(outputs).all():
            return None
        if isinstance(space := policy.action_space, spaces.Box):
            outputs = outputs.reshape(1, *space.shape)
            return policy.unscale_action(outputs) if policy.squash_output else outputs
        *others, best = sorted(outputs[0].tolist())
        is_clear = others and best - others[-1] > _NEAR_TIE * max(abs(best), 1.0)
        return outputs.argmax(axis=1) if is_clear else None


def shortcut_for(policy: Any) -> Shortcut | None:
    """None unless every part of the policy is known, and as its library made it."""
    name = type(policy).__name__
    if name.startswith("MultiInput") and is_sb3_code(type(policy)):
        name = type(policy).__mro__[1].__name__
    if not (
        is_sb3_code(type(policy))
        and name in _PATHS
        and isinstance(policy.action_space, spaces.Box | spaces.Discrete)
        and policy.device.type == "cpu"
        and is_unaltered(policy)
    ):
        return None
    extractor, *parts = map(policy.get_submodule, _PATHS[name])
    layers = [layer for part in parts for layer in _layers(part)]
    if name == "SACPolicy" or (name == "ActorCriticPolicy" and policy.squash_output):
        layers.append(torch.tanh)
    known = [layer for layer in layers if layer is not None]
    shapes = _flattened(policy.observation_space, extractor)
    return Shortcut(policy, known, shapes) if shapes and known == layers else None


def _flattened(seen: Any, extractor: Any) -> Shapes | None:
    """None unless SB3 does nothing to an observation but flatten it."""
    kind = type(extractor).__name__
    if kind == "CombinedExtractor":
        parts = {key: (seen[key], part) for key, part in extractor.extractors.items()}
    elif kind == "FlattenExtractor":
        parts = {None: (seen, extractor.flatten)}
    else:
        return None
    is_plain = all(
        isinstance(space, spaces.Box | spaces.MultiBinary)
        and not is_image_space(space)
        and type(part) is nn.Flatten
        for space, part in parts.values()
    )
    return {key: (1, *space.shape) for key, (space, _) in parts.items()} if is_plain else None


def is_unaltered(policy: nn.Module) -> bool:
    return not any(map(_is_altered, policy.modules()))


def _is_altered(module: nn.Module) -> bool:
    """It is of the user's own class, or has a hook or a method of its own."""
    kind = type(module)
    is_known = is_sb3_code(kind) or kind.__module__.startswith("torch.nn.modules.")
    patched = any(callable(getattr(kind, name, None)) for name in vars(module))
    return not is_known or patched or bool(module._forward_hooks or module._forward_pre_hooks)


def _layers(module: Any) -> Iterator[Layer | None]:
    if type(module) is nn.Sequential:
        for part in module:
            yield from _layers(part)
    elif type(module) is nn.Linear and module.weight.dtype == torch.float32:
        bias = None if module.bias is None else module.bias.detach()
        yield partial(nn.functional.linear, weight=module.weight.detach(), bias=bias)
    elif type(module) is nn.Hardtanh:
        yield partial(torch.clamp, min=module.min_val, max=module.max_val)
    else:
        yield _ACTIVATIONS.get(type(module))
