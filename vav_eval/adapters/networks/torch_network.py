"""A torch module as a ``Network``."""

import inspect
from collections.abc import Callable, Iterator, Mapping
from contextlib import suppress
from typing import Any

import numpy as np
import torch
from torch import nn
from torch.distributions import Categorical, Distribution, OneHotCategorical
from torch.overrides import TorchFunctionMode

from vav_envs.errors import InputError
from vav_eval.adapters.networks.network import KEEP_MEMORY, Batch, Network, Outputs
from vav_eval.adapters.networks.torch_calls import as_tensors, evaluating, like, own_draws
from vav_eval.adapters.plain import memory_reset


class TorchNetwork(Network):
    def __init__(self, module: Any, method: str, takes_tensors: bool) -> None:
        self._module, self._method, self._takes_tensors = module, method, takes_tensors
        self._parts, self._like = list(module.modules()), like(module)
        self._rng = np.random.default_rng(0)
        self.name = getattr(module, "original_name", type(module).__name__)
        self.takes_raw_pixels = method == "get_action_and_value"  # CleanRL's divide by themselves.
        self.what = f"its {method}()"
        self.is_pure = all(map(_is_torchs_own, self._parts))
        self.begin_episode = memory_reset(module)[0]
        arguments = _arguments(getattr(module, method))
        self.is_recurrent = any(map(_is_recurrent, self._parts))
        if (
            self.is_recurrent
            and not self.begin_episode
            and len({*arguments} - {"deterministic"}) > 1
        ):
            raise InputError(
                f"{self.name} is recurrent, and its {method}() takes {', '.join(arguments)}. "
                + KEEP_MEMORY
            )

    def reseed(self, seed: int) -> None:
        self._rng = np.random.default_rng([seed, 1])

    def run(self, batch: Batch, quiet: bool) -> Outputs:
        if self.is_pure:
            return self._call(batch)
        if not quiet:
            with own_draws(int(self._rng.integers(2**63)), self._like.device):
                return self._call(batch)
        with own_draws(0, self._like.device):
            before = torch.get_rng_state()
            with _MostLikely() as draws:
                outputs = self._call(batch)
            self.is_noisy |= not torch.equal(before, torch.get_rng_state())
        self.samples |= draws.seen
        return outputs

    def _call(self, batch: Batch) -> Outputs:
        call = self._module if self._method == "forward" else getattr(self._module, self._method)
        with evaluating(self._module, self._parts), torch.no_grad():
            answer = call(as_tensors(batch, self._like) if self._takes_tensors else batch)
            if self._method != "forward" and isinstance(answer, tuple):
                answer = answer[0]
            return dict(_named(answer, ""))


class _MostLikely(TorchFunctionMode):
    """Replaces the draws of categorical, Bernoulli and normal distributions by their modes."""

    seen = False

    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        name, kwargs = getattr(func, "__name__", ""), kwargs or {}
        if name == "multinomial" and (*args[1:], *kwargs.values())[:1] == (1,):
            mode = args[0].argmax(dim=-1, keepdim=True)
        elif name == "bernoulli" and len(args) == 1 and not kwargs:
            mode = (args[0] > 0.5).to(args[0].dtype)
        elif name == "normal" and args and torch.is_tensor(args[0]):
            mode = args[0].clone()
        elif name == "randn_like" or (name == "normal_" and len(args) == 1 and not kwargs):
            mode = args[0].zero_() if name == "normal_" else torch.zeros_like(args[0])
        else:
            return func(*args, **kwargs)
        self.seen = True
        return mode


def _named(answer: Any, name: str) -> Iterator[tuple[str, np.ndarray]]:
    """The arrays in what a module returns, each by its key or its place."""
    if isinstance(answer, Categorical | OneHotCategorical) and len(answer.batch_shape) < 2:
        answer = answer.logits
    elif isinstance(answer, Distribution):
        answer = answer.sample()
    if isinstance(answer, Mapping | tuple | list):
        places = getattr(answer, "_fields", range(len(answer)))
        parts = answer.items() if isinstance(answer, Mapping) else zip(places, answer, strict=True)
        for key, part in parts:
            yield from _named(part, f"{name}.{key}".lstrip("."))
    elif isinstance(answer, torch.Tensor | np.ndarray | np.generic | int | float):
        yield name or "0", _array(answer)


def _array(value: Any) -> np.ndarray:
    """A copy, since a module may reuse its buffer."""
    if torch.is_tensor(value):
        value = (value.float() if value.dtype == torch.bfloat16 else value).numpy(force=True)
        return value.astype(float if value.dtype.kind == "f" else value.dtype)
    return np.array(value)


def _arguments(method: Callable[..., Any]) -> list[str]:
    if (schema := getattr(method, "schema", None)) is not None:  # TorchScript has no signature.
        return [argument.name for argument in schema.arguments[1:]]
    with suppress(TypeError, ValueError):
        return list(inspect.signature(method).parameters)
    return []


def _is_recurrent(part: Any) -> bool:
    kinds = ("RNN", "LSTM", "GRU", "RNNCell", "LSTMCell", "GRUCell")
    scripted = getattr(part, "original_name", "") in kinds
    return scripted or isinstance(part, nn.RNNBase | nn.RNNCellBase)


def _is_torchs_own(part: nn.Module) -> bool:
    hooked = part._forward_hooks or part._forward_pre_hooks or "forward" in vars(part)
    return type(part).__module__.startswith("torch.nn.modules.") and not hooked
