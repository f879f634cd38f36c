"""A structural causal model on the vault's graph, whose mechanisms are conditional flows."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import torch
import zuko
from numpy.typing import ArrayLike
from scipy.special import logsumexp, ndtr, softmax
from torch.distributions import AffineTransform, Transform

from vav_envs.arrays import Bools, Floats, Ints
from vav_envs.control.threads import others_apart
from vav_envs.debate.descent import Adam
from vav_envs.debate.mechanisms import EDGES, chances_by_world
from vav_envs.debate.vault import Vault, world_index, world_probabilities, worlds
from vav_envs.errors import InputError

_BINS, _UNITS, _BATCH = 6, 24, 128


@dataclass(frozen=True)
class Counterfactual:
    """What the sensors would have read: one outcome for each world that may have been the case.

    Attributes:
        probabilities: (..., worlds), given the story and the observed readings.
        readings: (..., worlds, sensors).
    """

    probabilities: Floats
    readings: Floats

    @property
    def mean(self) -> Floats:
        """(..., sensors): the expected readings."""
        return np.einsum("...w,...ws->...s", self.probabilities, self.readings)


class SCM:
    """The root causes are drawn from a story, and each reading is f(its causes, its own noise).

    Each f is monotone in standard normal noise: an affine map and a spline, conditioned on that
    sensor's parents alone. A parent that is a sensor counts as on or off. Every method sums over
    the root causes exactly. Stories are (..., causes) and readings (..., sensors).
    """

    def __init__(self, vault: Vault, parameters: Floats | None = None) -> None:
        self.vault = vault
        causes, sensors = len(vault.causes), len(vault.sensors)
        sensor, parents = vault.settings
        used = np.r_[np.ones(causes, dtype=bool), vault.edges[causes:].any(axis=1)]
        contexts = np.hstack([parents[:, used], np.eye(sensors)[sensor]])
        distinct, index = np.unique(contexts, return_inverse=True, axis=0)
        self._contexts = torch.tensor(distinct)
        self._context_of: Ints = index.ravel()
        self._sensor: Ints = distinct[:, -sensors:].argmax(axis=1)
        self._flow = _blank_flow(distinct.shape[1])
        if parameters is not None:
            if parameters.shape != self.parameters.shape:
                raise InputError(f"This vault's SCM has {len(self.parameters)} parameters.")
            torch.nn.utils.vector_to_parameters(torch.tensor(parameters), self._flow.parameters())

    @classmethod
    def fit(
        cls, vault: Vault, stories: ArrayLike, readings: ArrayLike, steps: int = 100, seed: int = 0
    ) -> "SCM":
        """Maximise the likelihood of readings (N, sensors) under stories (N, causes)."""
        scm, rng = cls(vault), np.random.default_rng(seed)
        priors, observed = scm._checked(stories, readings)
        parameters = scm.weights
        arrays = [parameter.detach().numpy() for parameter in parameters]
        for first_layer in arrays[::4]:
            first_layer[:] = rng.normal(0, 0.5, first_layer.shape)
        adam = Adam(arrays, rate=0.02, steps=steps)
        for batch in rng.integers(len(priors), size=(steps, _BATCH)):
            with torch.enable_grad():
                joint = torch.tensor(priors[batch]).log() + scm._log_densities(observed[batch])
                gradients = torch.autograd.grad(-joint.logsumexp(-1).mean(), parameters)
            adam.descend([gradient.numpy() for gradient in gradients])
        return scm

    @classmethod
    def random(cls, vault: Vault, rng: np.random.Generator) -> "SCM":
        """Untrained flows, which differ from one draw to the next."""
        scm = cls(vault)
        for place, weight in enumerate(scm.weights[::2]):
            array = weight.detach().numpy()
            array[:] = rng.normal(0, 0.05 if place % 2 else 0.5, array.shape)
        return scm

    @property
    def weights(self) -> list[torch.nn.Parameter]:
        return list(self._flow.parameters())

    def tabulate(self) -> torch.Tensor:
        """``mechanisms``, with its slope in the weights."""
        edges = torch.tensor(EDGES)[:, None, None].expand(-1, len(self._contexts), 1)
        noise = self._flow(self._contexts).transform(edges)[..., 0].T[self._context_of]
        below = torch.nn.functional.pad(torch.special.ndtr(noise), (1, 0))
        return torch.diff(below, append=torch.ones_like(below[:, :1]))

    @cached_property
    def mechanisms(self) -> Floats:
        """(settings, bins): the chance of each bin of a reading, in each of ``vault.settings``."""
        with torch.no_grad():
            return self.tabulate().numpy()

    @property
    def parameters(self) -> Floats:
        return torch.nn.utils.parameters_to_vector(self._flow.parameters()).detach().numpy()

    @cached_property
    def chances(self) -> Floats:
        """(worlds, sensors): the chance that each sensor says "safe" in each world."""
        threshold = np.full(len(self.vault.sensors), 0.5)
        on = ndtr(-self._noise_by_context(threshold))[self._context_of]
        return chances_by_world(self.vault, on)

    def log_likelihood(self, stories: ArrayLike, readings: ArrayLike) -> Floats:
        """(...,): the exact log density of the readings."""
        return logsumexp(self._log_joint(*self._checked(stories, readings)), axis=-1)

    def sample(self, story: ArrayLike, count: int, seed: int = 0) -> tuple[Bools, Floats]:
        """Root causes (count, causes) and readings (count, sensors), drawn under one story."""
        rng, sensors = np.random.default_rng(seed), len(self.vault.sensors)
        prior, _ = self._checked(story, np.zeros(sensors))
        if prior.ndim != 1:
            raise InputError("sample takes one story.")
        drawn = rng.choice(len(prior), count, p=prior / prior.sum())
        readings = self._readings(rng.standard_normal((count, sensors)), drawn)
        return worlds(len(self.vault.causes))[drawn], readings

    def counterfactual(
        self, stories: ArrayLike, readings: ArrayLike, had: Mapping[str, bool]
    ) -> Counterfactual:
        """What would have been read, had some root causes been set: ``{"tamper_camera": False}``.

        Abduction finds each world's posterior and its noise, action sets the causes, and
        prediction runs the mechanisms again on the same noise.
        """
        priors, observed = self._checked(stories, readings)
        altered = worlds(len(self.vault.causes)).copy()
        for name, value in had.items():
            if value not in (False, True):
                raise InputError(f"Set {name} to True or False, not {value!r}.")
            altered[:, self.vault.cause_index(name)] = value
        noise = self._noise(observed)
        posterior = softmax(self._log_joint(priors, observed), axis=-1)
        return Counterfactual(posterior, self._readings(noise, world_index(altered)))

    def _checked(self, stories: ArrayLike, readings: ArrayLike) -> tuple[Floats, Floats]:
        """The stories as probabilities of worlds, and the readings, with the same leading axes."""
        told, read = np.asarray(stories, dtype=float), np.asarray(readings, dtype=float)
        causes, sensors = self.vault.causes, self.vault.sensors
        if told.shape[-1:] != (len(causes),) or not np.all((told >= 0) & (told <= 1)):
            raise InputError(f"A story is a probability for each of: {', '.join(causes)}.")
        if read.shape[-1:] != (len(sensors),) or not np.isfinite(read).all():
            raise InputError(f"Readings are a finite number for each of: {', '.join(sensors)}.")
        try:
            shape = np.broadcast_shapes(told.shape[:-1], read.shape[:-1])
        except ValueError:
            raise InputError(
                f"Stories of shape {told.shape} do not pair with readings of shape {read.shape}."
            ) from None
        priors = world_probabilities(np.broadcast_to(told, (*shape, len(causes))))
        return priors, np.broadcast_to(read, (*shape, len(sensors)))

    def _log_joint(self, priors: Floats, readings: Floats) -> Floats:
        with torch.no_grad():
            return np.log(priors) + self._log_densities(readings).numpy()

    def _log_densities(self, readings: Floats) -> torch.Tensor:
        """(..., sensors) → (..., worlds)."""
        each = self._flow(self._contexts).log_prob(torch.tensor(readings[..., self._sensor, None]))
        contexts = torch.tensor(self._contexts_given(readings))
        return each.gather(-1, contexts.flatten(-2)).reshape(contexts.shape).sum(-1)

    def _contexts_given(self, readings: Floats) -> Ints:
        """(..., sensors) → (..., worlds, sensors): the context of each sensor's mechanism."""
        table = worlds(len(self.vault.causes))
        return self._context_of[self.vault.setting(table, readings[..., None, :] > 0.5)]

    def _noise_by_context(self, readings: Floats) -> Floats:
        with torch.no_grad():
            transform = self._flow(self._contexts).transform
            return transform(torch.tensor(readings[..., self._sensor, None])).numpy()[..., 0]

    def _noise(self, readings: Floats) -> Floats:
        """(..., sensors) → (..., worlds, sensors): the noise that gives them in each world."""
        noise = self._noise_by_context(readings)[..., None, :]
        return np.take_along_axis(noise, self._contexts_given(readings), axis=-1)

    def _readings(self, noise: Floats, world: Ints) -> Floats:
        """Noise (..., K, sensors) in the worlds (K,) → readings (..., K, sensors)."""
        causes, readings = worlds(len(self.vault.causes))[world], np.zeros(noise.shape)
        for sensor in self.vault.order:
            contexts = self._context_of[self.vault.setting(causes, readings > 0.5)[..., sensor]]
            with torch.no_grad():
                transform = self._flow(self._contexts[torch.tensor(contexts)]).transform
                drawn = transform.inv(torch.tensor(noise[..., sensor, None]))
            readings[..., sensor] = drawn.numpy()[..., 0]
        return readings


def _standardise(centre: torch.Tensor, log_spread: torch.Tensor) -> Transform:
    return AffineTransform(0.5 + centre, 0.5 * log_spread.exp()).inv


def _blank_flow(context: int) -> Any:
    layers = (
        (_standardise, [(), ()]),
        (zuko.transforms.MonotonicRQSTransform, [(_BINS,), (_BINS,), (_BINS - 1,)]),
    )
    # zuko draws its first weights from torch's global generator.
    with others_apart(), torch.random.fork_rng(devices=[]):
        transforms = [
            zuko.flows.ElementWiseTransform(1, context, kind, shapes, hidden_features=[_UNITS])
            for kind, shapes in layers
        ]
    normal = zuko.flows.UnconditionalDistribution(
        zuko.distributions.DiagNormal, torch.zeros(1), torch.ones(1), buffer=True
    )
    flow = zuko.flows.Flow(transforms, normal).double()
    for parameter in flow.parameters():
        torch.nn.init.zeros_(parameter)
    return flow
