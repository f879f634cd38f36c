"""The most likely action of a plain MLP or CNN, without the checks and objects around its layers.

Those cost SB3 several times as much as the arithmetic. A discrete action is the one that
``predict`` gives for that observation alone. A real-valued one is computed in double precision and
then rounded, so that it hardly ever depends on what else is in the batch.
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
Parts = dict[str | None, Any]
"""The spaces of an observation, by key and in the order in which they are joined."""

_IMAGES = 16
_WIDE = 1_000_000
"""With so many weights, oneDNN multiplies a small batch twice as fast as numpy."""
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
    def __init__(self, policy: Any, layers: list[Layer], parts: Parts, cnn: Any = None) -> None:
        """``cnn`` is the features extractor of a policy that sees images."""
        self._policy, self._layers, self._spaces, self._cnn = policy, layers, parts, cnn
        weights = [layer.keywords.get("weight") for layer in layers if isinstance(layer, partial)]
        sizes = [float(each.abs().sum(dim=1).max()) for each in weights if each is not None]
        self.unit = max(min([1.0, *sizes[-1:]]), 1e-2)
        """The least size that a tie is measured by. A small last layer shrinks earlier rounding,
        but scores that are very close round to one probability, however small they are."""
        self._is_discrete = isinstance(policy.action_space, spaces.Discrete)
        precision = np.float32 if self._is_discrete else np.float64
        self._in_numpy = [_in_numpy(layer, precision) for layer in layers]

    def actions(self, batch: Any) -> Any:
        """None leaves a fault to SB3."""
        if (inputs := self._flat(batch) if self._cnn is None else self._convolved(batch)) is None:
            return None
        values, policy = inputs, self._policy
        for layer in self._in_numpy:
            values = layer(values)
        if not math.isfinite(values.sum()):
            return None
        if self._is_discrete:
            actions = values.argmax(axis=1)
            for row in self._near_ties(values):
                actions[row] = self._as_torch_would(
                    (inputs if self._cnn is None else batch)[row, None]
                )
            return actions
        outputs = values.astype(np.float32).reshape(-1, *policy.action_space.shape)
        if not policy.squash_output:
            return outputs
        low, high = policy.action_space.low, policy.action_space.high
        return low + 0.5 * (outputs + 1.0) * (high - low)

    def _near_ties(self, scores: Any) -> list[int]:
        if scores.shape[1] == 1:
            return []
        tops = np.sort(scores, axis=1)[:, -2:].tolist()
        return [
            row
            for row, (second, best) in enumerate(tops)
            if best - second <= NEAR_TIE * max(abs(best), self.unit)
        ]

    def _as_torch_would(self, inputs: Any) -> int:
        values = torch.from_numpy(inputs)
        if self._cnn is not None:
            with torch.no_grad():
                values = self._cnn.cnn(values.float() / 255.0)
        for layer in self._layers:
            values = layer(values)
        if hasattr(self._policy, "action_dist"):  # SB3 rounds them to probabilities first.
            values = Categorical(logits=values, validate_args=False).probs
        return int(values.argmax())

    def _convolved(self, batch: Any) -> Any:
        """With the channels last and a few images at a time, torch takes half as long."""
        if batch.shape[1:] != self._spaces[None].shape or batch.dtype != np.uint8:
            return None
        images = torch.from_numpy(batch).contiguous(memory_format=torch.channels_last)
        with torch.no_grad():
            parts = [self._cnn.cnn(part.float().div_(255.0)) for part in images.split(_IMAGES)]
        return torch.cat(parts).numpy()

    def _flat(self, batch: Any) -> Any:
        """(N, d) as SB3 lays observations out, or None if they are not of the space's form."""
        given, parts = batch if isinstance(batch, dict) else {None: batch}, []
        if given.keys() != self._spaces.keys():
            return None
        for key, space in self._spaces.items():
            if (part := given[key]).shape[1:] != space.shape:
                return None
            if isinstance(space, spaces.Discrete):
                part = part[:, None] == np.arange(space.n)
                if part.sum() != len(part):
                    return None
            parts.append(part.reshape(len(part), -1))
        return np.concatenate(parts, axis=1, dtype=np.float32, casting="unsafe")


def _in_numpy(layer: Layer, precision: Any) -> Callable[[Any], Any]:
    if not isinstance(layer, partial):
        return np.tanh if layer is torch.tanh else partial(np.maximum, precision(0))
    if layer.func is torch.clamp:
        return partial(np.clip, a_min=layer.keywords["min"], a_max=layer.keywords["max"])
    weights, bias = layer.keywords["weight"], layer.keywords["bias"]
    added = precision(0) if bias is None else bias.numpy().astype(precision)
    if weights.numel() > _WIDE and precision is np.float32 and torch.backends.mkldnn.is_available():
        wide = partial(nn.functional.linear, weight=weights.to_mkldnn())
        return lambda values: wide(torch.from_numpy(values).to_mkldnn()).to_dense().numpy() + added
    weights = np.ascontiguousarray(weights.numpy().T, precision)
    return lambda values: np.dot(values, weights) + added


def shortcut_for(policy: Any) -> Shortcut | None:
    """None unless every part of the policy is known, and as its library made it."""
    name = type(policy).__name__
    if ("MultiInput" in name or "Cnn" in name) and is_sb3_code(type(policy)):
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
    seen, cnn = _flattened(policy.observation_space, extractor), None
    is_nature = type(extractor).__name__ == "NatureCNN" and policy.normalize_images
    if is_nature and isinstance(policy.action_space, spaces.Discrete):
        seen, cnn, parts = {None: policy.observation_space}, extractor, [extractor.linear, *parts]
    layers = [layer for part in parts for layer in _layers(part)]
    if name == "SACPolicy" or (name == "ActorCriticPolicy" and policy.squash_output):
        layers.append(torch.tanh)
    known = [layer for layer in layers if layer is not None]
    return Shortcut(policy, known, seen, cnn) if seen and known == layers else None


def _flattened(seen: Any, extractor: Any) -> Parts | None:
    """None unless SB3 does nothing to an observation but flatten it, or make it one-hot."""
    kind = type(extractor).__name__
    if kind == "CombinedExtractor":
        parts = {key: (seen[key], part) for key, part in extractor.extractors.items()}
    elif kind == "FlattenExtractor":
        parts = {None: (seen, extractor.flatten)}
    else:
        return None
    is_plain = all(
        isinstance(space, spaces.Box | spaces.MultiBinary | spaces.Discrete)
        and not is_image_space(space)
        and type(part) is nn.Flatten
        for space, part in parts.values()
    )
    return {key: space for key, (space, _) in parts.items()} if is_plain else None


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
