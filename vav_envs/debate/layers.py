"""The places at which a predictor can be cut."""

import sys
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from vav_envs.debate.predictor import Predictor
from vav_envs.errors import InputError, unknown

GIVEN = "given"
_MOST_TRIED = 4


def layers_of(predictor: Predictor, layer: str | None = None) -> dict[str, Predictor]:
    """By name, the cuts that are worth trying; or only the one that is named.

    They are the predictor's ``layers``. Without those, two halves that are ``nn.Sequential`` are
    also cut after their activations, and any others only where they are.
    """
    if not isinstance(predictor, Predictor):
        raise InputError("Give your own predictor as Predictor(encoder, head).")
    if not isinstance(predictor.layers, Mapping) or not all(
        isinstance(cut, Predictor) for cut in predictor.layers.values()
    ):
        raise InputError("A predictor's layers must be a dict from names to Predictors.")
    if predictor.layers:
        cuts = dict(predictor.layers)
        tried = list(cuts)
    else:
        cuts, own = _sequential_cuts(predictor)
        tried = [*evenly(list(cuts)), own]
    if layer is not None and layer not in cuts:
        raise unknown_layer(layer, list(cuts))
    return {name: cuts[name] for name in (tried if layer is None else [layer])}


def evenly(names: Sequence[str]) -> list[str]:
    """A few of a deep network's layers, from the first to the last."""
    places = np.linspace(0, len(names) - 1, min(len(names), _MOST_TRIED))
    return [names[round(place)] for place in places]


def is_activation(module: Any) -> bool:
    kind = type(module)
    return kind.__module__ == "torch.nn.modules.activation" and "Attention" not in kind.__name__


def unknown_layer(name: object, known: Sequence[str]) -> InputError:
    error = unknown("layer", name, known)
    return error if len(known) <= 16 else InputError(f"{error} It has: {', '.join(known)}.")


def _sequential_cuts(predictor: Predictor) -> tuple[dict[str, Predictor], str]:
    """All cuts, and the name of the predictor's own."""
    torch: Any = sys.modules.get("torch")
    halves: Any = (predictor.encoder, predictor.head)
    # A subclass may have a forward of its own, which a new cut would lose.
    if torch is None or any(type(half) is not torch.nn.Sequential for half in halves):
        return {GIVEN: predictor}, GIVEN
    whole, own = torch.nn.Sequential(*halves[0], *halves[1]), len(halves[0])
    names = [GIVEN, *(f"{type(part).__name__.lower()}{place}" for place, part in enumerate(whole))]
    return {
        names[cut]: predictor if cut == own else Predictor(whole[:cut], whole[cut:])
        for cut in range(len(whole) + 1)
        if cut == own or (0 < cut < len(whole) and _is_dense_output(whole, cut))
    }, names[own]


def _is_dense_output(whole: Any, cut: int) -> bool:
    """After a dense layer's activation, and before another dense layer."""
    dense = [type(part).__name__ == "Linear" for part in whole]
    return is_activation(whole[cut - 1]) and any(dense[:cut]) and any(dense[cut:])
