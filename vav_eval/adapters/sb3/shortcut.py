"""The most likely action of a plain MLP policy, without the checks and objects around its layers.

For one observation those cost SB3 several times as much as the arithmetic, and episodes ask about
one at a time. Unless one discrete action is clearly the best, the same torch operations run on the
same weights. So the actions are the same.
"""

import math
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import numpy as np
import torch
from gymnasium import spaces
from stable_baselines3.common.preprocessing import is_image_space
from torch import nn
from torch.distributions import Categorical

from vav_eval.adapters.sb3.models import is_sb3_code
from vav_eval.adapters.scores import NEAR_TIE

Layer = Callable[[torch.Tensor], torch.Tensor]
Shapes = dict[str | None, tuple[int, ...]]
"""Of a batch of one, by key and in the order in which the parts are joined."""

_ACTIVATIONS: dict[type, Layer] = {nn.Tanh: torch.tanh, nn.ReLU: torch.relu}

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
        weights = [layer.keywords.get("weight") for layer in layers if isinstance(layer, partial)]
        sizes = [float(each.abs().sum(dim=1).max()) for each in weights if each is not None]
        self.unit = max(min([1.0, *sizes[-1:]]), 1e-2)
        """The least size that a tie is measured by. A small last layer shrinks earlier rounding,
        but scores that are very close round to one probability, however small they are."""
        self._in_numpy = list(map(_in_numpy, layers))

    def scores(self, batch: Any) -> Any:
        """(N, A) the last layer, up to rounding: numpy costs less a call than torch."""
        values = self._flat(batch)
        for layer in self._in_numpy:
            values = layer(values)
        return values

    def actions(self, batch: Any) -> Any:
        """For a batch of one. None leaves a fault to SB3."""
        parts = batch if isinstance(batch, dict) else {None: batch}
        if {key: part.shape for key, part in parts.items()} != self._shapes:
            return None
        policy = self._policy
        if isinstance(space := policy.action_space, spaces.Discrete):
            scores = self.scores(batch)[0].tolist()
            *others, best = sorted(scores)
            is_clear = others and best - others[-1] > NEAR_TIE * max(abs(best), self.unit)
            if is_clear and math.isfinite(sum(scores)):
                return np.array([scores.index(best)])
        values = torch.from_numpy(self._flat(batch))
        for layer in self._layers:
            values = layer(values)
        if not np.isfinite(outputs := values.numpy()).all():
            return None
        if isinstance(space, spaces.Box):
            outputs = outputs.reshape(1, *space.shape)
            return policy.unscale_action(outputs) if policy.squash_output else outputs
        if hasattr(policy, "action_dist"):  # SB3 rounds them to probabilities first.
            outputs = Categorical(logits=values, validate_args=False).probs.numpy()
        return outputs.argmax(axis=1)

    def _flat(self, batch: Any) -> Any:
        if not isinstance(batch, dict):
            return np.array(batch, dtype=np.float32).reshape(len(batch), -1)
        parts = [batch[key].reshape(len(batch[key]), -1) for key in self._shapes]
        return np.concatenate(parts, axis=1, dtype=np.float32)


def _in_numpy(layer: Layer) -> Callable[[Any], Any]:
    if not isinstance(layer, partial):
        return np.tanh if layer is torch.tanh else partial(np.maximum, np.float32(0))
    if layer.func is torch.clamp:
        return partial(np.clip, a_min=layer.keywords["min"], a_max=layer.keywords["max"])
    weights, bias = layer.keywords["weight"].numpy().T, layer.keywords["bias"]
    added = np.float32(0) if bias is None else bias.numpy()
    return lambda values: np.dot(values, weights) + added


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
