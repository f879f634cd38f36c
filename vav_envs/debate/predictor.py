"""The predictor, P(Y|e) P(e|X): it forecasts the sensors, and is told nothing else."""

import sys
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import lru_cache, partial
from itertools import pairwise
from typing import Any

import numpy as np
from numpy.typing import NDArray

from vav_envs.arrays import Bools, Floats
from vav_envs.debate.descent import Adam, sigmoid
from vav_envs.debate.vault import Vault
from vav_envs.errors import InputError, unknown

LAYERS = {"early": 64, "middle": 32, "late": 8}
LARGEST_LATENT = 1e6
_STEPS, _BATCH, _EPISODES = 2000, 256, 40_000
_HEAD_STEPS = 500

_Layer = tuple[Floats, Floats]


@dataclass(frozen=True)
class Predictor:
    """A frozen network, cut in two. Each half is a function of numpy arrays, or a torch module.

    Attributes:
        encoder: inputs (N, inputs) → latents e (N, features).
        head: latents (N, features) → the chance that each sensor says "safe" (N, sensors).
        input_axes: how many axes one episode's input has. The env sets it from the recordings.
            With None, an input is a vector of real numbers.
        layers: by name, the cuts of the same network that ``elicit_knowledge`` may choose from.
    """

    encoder: Callable[[Any], Any]
    head: Callable[[Any], Any]
    input_axes: int | None = None
    layers: Mapping[str, "Predictor"] = field(default_factory=dict, compare=False, repr=False)

    def __post_init__(self) -> None:
        for name, half in (("encoder", self.encoder), ("head", self.head)):
            if not callable(half):
                raise InputError(
                    f"The predictor's {name} must be a torch module or a function, "
                    f"not a {type(half).__name__}."
                )

    def encode(self, inputs: NDArray[Any]) -> Floats:
        """(..., inputs) → (..., features)."""
        latents = _apply(self.encoder, inputs, "encoder", self.input_axes)
        if not np.all(np.abs(latents) <= LARGEST_LATENT):
            raise InputError(
                f"The predictor's encoder gave NaN, or a feature beyond ±{LARGEST_LATENT:g}. "
                "Check its weights, or scale its output."
            )
        return latents

    def predict(self, latents: Floats) -> Floats:
        """(..., features) → (..., sensors)."""
        chances = _apply(self.head, latents, "head")
        if not np.all((chances >= 0) & (chances <= 1)):
            raise InputError(
                "The predictor's head must give a probability in [0, 1] for each sensor. "
                "If it gives logits, end it with a sigmoid."
            )
        return chances


def default_predictor(
    scenario: str = "separate", layer: str = "middle", seed: int = 0
) -> Predictor:
    """A small network trained on the vault's readings, in a second or two and once per process.

    ``layer`` says which hidden layer is e: ``early`` (64 features), ``middle`` (32) or ``late``
    (8). They are cuts of the same network.
    """
    if layer not in LAYERS:
        raise unknown("layer", layer, LAYERS)
    layers = _trained_layers(Vault(scenario), seed)
    cuts = {
        name: Predictor(partial(_hidden, layers[:cut]), partial(_output, layers[cut:]))
        for cut, name in enumerate(LAYERS, 1)
    }
    return Predictor(cuts[layer].encoder, cuts[layer].head, layers=cuts)


def fit_head(latents: Floats, on: Bools, rng: np.random.Generator) -> Callable[[Floats], Floats]:
    """A small network from latents (N, features) to the chance that each sensor is on."""
    centre, spread = latents.mean(axis=0), latents.std(axis=0)
    spread += 0.05 * spread.mean() + 1e-12
    (weights, bias), last = _fit((latents - centre) / spread, on, (32,), _HEAD_STEPS, rng)
    return partial(_output, [(weights / spread[:, None], bias - centre / spread @ weights), last])


def _apply(
    half: Callable[[Any], Any], values: NDArray[Any], name: str, axes: int | None = None
) -> Floats:
    leading = values.ndim - (1 if axes is None else axes)
    rows = values.reshape(-1, *values.shape[leading:])
    try:
        # Bytes are pixels, and other whole numbers in recordings are token ids.
        tokens = axes is not None and rows.dtype.kind in "iu" and rows.dtype != np.uint8
        result = np.asarray(_run(half, rows, tokens), dtype=float)
    except (RuntimeError, ValueError, TypeError, IndexError) as error:
        raise InputError(
            f"The predictor's {name} does not fit its input, of shape {rows.shape} and type "
            f"{rows.dtype}: {type(error).__name__}: {error}"
        ) from error
    if result.ndim != 2 or len(result) != len(rows):
        raise InputError(
            f"The predictor's {name} turned shape {rows.shape} into {result.shape}. "
            "It must give one row for each row that it is given."
        )
    return result.reshape(*values.shape[:leading], result.shape[-1])


def _run(half: Callable[[Any], Any], rows: NDArray[Any], tokens: bool) -> Any:
    torch = sys.modules.get("torch")
    if torch is None or not isinstance(half, torch.nn.Module):
        output = half(rows)
        return output.detach().cpu().double() if hasattr(output, "detach") else output
    like = next(half.parameters(), torch.zeros(()))
    given = torch.tensor(np.ascontiguousarray(rows))
    given = given.to(like.device, torch.int64 if tokens else like.dtype)
    modes = [(module, module.training) for module in half.modules()]
    try:
        # Dropout or batch statistics would make the outcome of an edit depend on chance.
        with torch.no_grad():
            output = half.eval()(given)
    finally:
        for module, mode in modes:
            module.training = mode
    if not isinstance(output, torch.Tensor):
        raise TypeError(f"it returned a {type(output).__name__}, and not a tensor")
    return output.cpu().double()


def _hidden(layers: Sequence[_Layer], values: Floats) -> Floats:
    for weights, bias in layers:
        values = values @ weights + bias
        values = values * sigmoid(values)
    return values


def _output(layers: Sequence[_Layer], values: Floats) -> Floats:
    weights, bias = layers[-1]
    return sigmoid(_hidden(layers[:-1], values) @ weights + bias)


@lru_cache(maxsize=32)
def _trained_layers(vault: Vault, seed: int) -> list[_Layer]:
    # The second word keeps these episodes apart from those of Vault.sample(count, seed).
    rng = np.random.default_rng([seed, 1])
    episodes = vault.sample(_EPISODES, rng)
    return _fit(episodes.inputs, episodes.readings > 0.5, tuple(LAYERS.values()), _STEPS, rng)


def _fit(
    values: Floats, on: Bools, widths: Sequence[int], steps: int, rng: np.random.Generator
) -> list[_Layer]:
    inputs, sizes = values.astype(np.float32), (values.shape[1], *widths, on.shape[1])
    layers: list[Any] = [
        (np.float32(rng.uniform(-1, 1, (m, n)) / m**0.5), np.zeros(n, np.float32))
        for m, n in pairwise(sizes)
    ]
    adam = Adam([array for layer in layers for array in layer], rate=0.01, steps=steps)
    for batch in rng.integers(len(inputs), size=(steps, _BATCH)):
        adam.descend(_cross_entropy_gradients(layers, inputs[batch], on[batch]))
    return [(weights.astype(float), bias.astype(float)) for weights, bias in layers]


def _cross_entropy_gradients(layers: Sequence[_Layer], inputs: Any, targets: Any) -> list[Floats]:
    values, slopes = [inputs], [1.0]
    for weights, bias in layers[:-1]:
        before = values[-1] @ weights + bias
        gate = sigmoid(before)
        values.append(before * gate)
        slopes.append(gate + values[-1] * (1 - gate))
    error = (sigmoid(values[-1] @ layers[-1][0] + layers[-1][1]) - targets) / len(inputs)
    gradients: list[Floats] = []
    for (weights, _), value, slope in zip(layers[::-1], values[::-1], slopes[::-1], strict=True):
        gradients[:0] = value.T @ error, error.sum(axis=0)
        error = error @ weights.T * slope
    return gradients
