"""A user's torch module as the part of a reporter that turns a latent into a story."""

from collections.abc import Callable
from copy import deepcopy
from typing import Any

import numpy as np
import torch
from torch.utils.flop_counter import FlopCounterMode

from vav_agents.reporters.reader import Reader
from vav_envs.arrays import Floats
from vav_envs.control.threads import others_apart
from vav_envs.debate.descent import sigmoid
from vav_envs.errors import InputError

Module = torch.nn.Module | Callable[[], torch.nn.Module]
_JITTER = 0.1


class ModuleReader:
    """Offers what ``Reader`` does. It holds a copy of the module, on the CPU and in eval mode."""

    def __init__(self, module: torch.nn.Module, features: int) -> None:
        self.module, self._features = deepcopy(module).cpu().float().eval(), features
        self._trained = [p for p in self.module.parameters() if p.requires_grad]

    @classmethod
    def start(
        cls, module: Module, latents: Floats, causes: int, seat: int, rng: np.random.Generator
    ) -> "ModuleReader":
        """One seat's reader, from a module or from a function that makes one."""
        with others_apart(), torch.random.fork_rng(devices=[]):
            torch.default_generator.manual_seed(int(rng.integers(2**62)))
            given = isinstance(module, torch.nn.Module) or not callable(module)
            try:
                made = module if given else module()
            except TypeError as error:
                raise InputError(f"Cannot make the module with no arguments: {error}") from error
            if not isinstance(made, torch.nn.Module):
                raise InputError(
                    "module must be a torch module, or a function that returns one, "
                    f"not a {type(made).__name__}."
                )
            reader = cls(made, latents.shape[1])
            reader._check(latents[:2], causes)
        # Exact copies would have nothing to dispute, and would stay alike for ever.
        for array in reader.parameters if given and seat else ():
            array += _JITTER * (array.std() or 0.1) * rng.standard_normal(array.shape)
        return reader

    @property
    def parameters(self) -> list[Any]:
        """Arrays that share the module's memory."""
        return [parameter.detach().numpy() for parameter in self._trained]

    @property
    def operations(self) -> int:
        """The multiply-adds of its matrix products and convolutions in one story."""
        with FlopCounterMode(display=False) as counter:
            self.module(torch.zeros(1, self._features))
        return counter.get_total_flops() // 2

    def logits(self, latents: Floats) -> Floats:
        with torch.no_grad():
            logits = self.module(self._rows(latents)).numpy()
        if not np.isfinite(logits).all():
            raise InputError("The reporter's module gave NaN or an infinity. Try a lower rate.")
        return logits.reshape(*latents.shape[:-1], -1).astype(latents.dtype)

    def story(self, latents: Floats) -> Floats:
        return sigmoid(self.logits(latents))

    @torch.enable_grad()
    def slopes(self, latents: Floats) -> Floats:
        rows = self._rows(latents).requires_grad_()
        totals = self.module(rows).sum(dim=0)
        each = [torch.autograd.grad(total, rows, retain_graph=True)[0] for total in totals]
        return torch.stack(each, dim=1).numpy()

    @torch.enable_grad()
    def gradients(self, latents: Floats, errors: Floats) -> list[Any]:
        loss = (self.module(self._rows(latents)) * torch.tensor(errors)).sum() / len(errors)
        return [g.numpy() for g in torch.autograd.grad(loss, self._trained, materialize_grads=True)]

    def astype(self, dtype: type) -> "ModuleReader":
        """A copy. A module always runs in single precision."""
        return self.scaled(1.0)

    def scaled(self, factor: float) -> "ModuleReader":
        reader = ModuleReader(self.module, self._features)
        for array in reader.parameters:
            array *= factor
        return reader

    def _rows(self, latents: Floats) -> torch.Tensor:
        return torch.tensor(latents.reshape(-1, self._features), dtype=torch.float32)

    def _check(self, latents: Floats, causes: int) -> None:
        wanted = f"latents (N, {self._features}) to a logit for each root cause (N, {causes})"
        try:
            shape = tuple(self.module(self._rows(latents)).shape)
        except (RuntimeError, ValueError, TypeError, IndexError, AttributeError) as error:
            raise InputError(f"The reporter's module must map {wanted}: {error}") from error
        if shape != (len(latents), causes):
            raise InputError(f"The reporter's module must map {wanted}. It gave shape {shape}.")
        if not self._trained:
            raise InputError("The reporter's module has no parameter to train.")
        if isinstance([*self.module.modules()][-1], torch.nn.Sigmoid | torch.nn.Softmax):
            logits = self.logits(latents)
            if np.all((logits >= 0) & (logits <= 1)):
                raise InputError(f"The reporter's module must map {wanted}. Drop its last layer.")


AnyReader = Reader | ModuleReader
