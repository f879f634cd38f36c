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
from torch import nn

from vav_eval.adapters.sb3.models import is_sb3_code

Layer = Callable[[torch.Tensor], torch.Tensor]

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
    def __init__(self, policy: Any, layers: list[Layer]) -> None:
        self._policy, self._layers = policy, layers
        self._shape = (1, *policy.observation_space.shape)

    def outputs(self, batch: Any) -> Any:
        values = torch.from_numpy(np.array(batch, dtype=np.float32))
        for layer in self._layers:
            values = layer(values)
        return values.numpy()

    def actions(self, batch: Any) -> Any:
        """None leaves the answer to SB3: on a near tie, which it may round, and on a fault."""
        if batch.shape != self._shape:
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
    name, seen = type(policy).__name__, policy.observation_space
    if not (
        is_sb3_code(type(policy))
        and name in _PATHS
        and isinstance(seen, spaces.Box)
        and len(seen.shape) == 1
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
    is_plain = type(extractor).__name__ == "FlattenExtractor" and known == layers
    return Shortcut(policy, known) if is_plain else None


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
