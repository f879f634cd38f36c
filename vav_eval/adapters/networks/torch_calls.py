"""Calling a user's torch module, and leaving it and torch as they were."""

from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from copy import deepcopy
from typing import Any

import numpy as np
import torch

from vav_eval.adapters.networks.network import Batch, each_part


def own_copy(module: Any, shared: Iterable[object] = ()) -> Any:
    """A forward pass may change a module's buffers. One that cannot be copied is itself."""
    memo: dict[int, Any] = {id(each): each for each in shared}
    for part in module.modules():  # Torch does not copy a tensor that is part of a graph.
        held = [x for v in vars(part).values() for x in (v if isinstance(v, list) else [v])]
        memo |= {id(x): x.detach().clone() for x in held if torch.is_tensor(x) and not x.is_leaf}
    with suppress(Exception):
        return deepcopy(module, memo)
    return module


def like(module: Any) -> torch.Tensor:
    """A tensor of the type, and on the device, that the module computes with."""
    tensors = (*module.parameters(), *module.buffers())
    return next((each for each in tensors if each.is_floating_point()), torch.zeros(0))


def as_tensors(batch: Batch, model: torch.Tensor) -> Any:
    """Signed whole numbers stay so, as indices. All else is like ``model``."""

    def tensor(array: np.ndarray) -> torch.Tensor:
        dtype = torch.long if array.dtype.kind == "i" else model.dtype
        return torch.as_tensor(array, dtype=dtype, device=model.device)

    return each_part(tensor, batch)


def to_evaluation(module: Any) -> None:
    with suppress(NotImplementedError):  # An exported program has its mode built in.
        module.eval()


@contextmanager
def evaluating(module: Any, parts: Sequence[Any]) -> Iterator[None]:
    """Each of ``parts``, which are the module and all within it, gets its own mode back."""
    in_training = [part for part in parts if getattr(part, "training", False)]
    if in_training:
        to_evaluation(module)
    try:
        yield
    finally:
        for part in in_training:
            part.training = True


@contextmanager
def own_draws(seed: int, device: torch.device) -> Iterator[None]:
    """Torch draws from ``seed`` meanwhile, and then goes on where it was."""
    generators = [torch.default_generator]
    if device.type == "cuda":
        generators.append(torch.cuda.default_generators[device.index])
    states = [generator.get_state() for generator in generators]
    try:
        for generator in generators:
            generator.manual_seed(seed)
        yield
    finally:
        for generator, state in zip(generators, states, strict=True):
            generator.set_state(state)
