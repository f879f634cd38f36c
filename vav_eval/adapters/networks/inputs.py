"""The ways in which a network may take observations, and some observations to try them on."""

from collections.abc import Callable, Iterator, Sequence
from copy import deepcopy
from dataclasses import dataclass
from typing import Any, Literal

import numpy as np
from gymnasium import Space, spaces

from vav_eval.adapters.networks.network import Batch, Network, Outputs, each_part, stacked
from vav_eval.read_as import ReadAs
from vav_eval.world import World

_PROBES, _EXTREMES = 19, 256
_BATCH_NUMBERS = 4_000_000


@dataclass(frozen=True, eq=False)
class Layout:
    words: str
    """As in "It is given observations ..."."""
    encode: Callable[[Sequence[Any]], Batch]
    batching: Literal["batch", "bare", "one row"]

    def ask(self, network: Network, observations: Sequence[Any], quiet: bool) -> Outputs:
        """Outputs with a row for each observation. One that has no such rows is left out."""
        size = 1
        if self.batching == "batch":
            size = max(1, _BATCH_NUMBERS // _size(observations[0]))
        runs = []
        for start in range(0, len(observations), size):
            batch = self.encode(some := observations[start : start + size])
            if self.batching == "bare":
                batch = each_part(lambda part: part[0, ...], batch)
            outputs = network.run(batch, quiet)
            if len(some) == 1:  # A network may or may not keep the axis of a batch of one.
                runs.append({name: part.squeeze()[None] for name, part in outputs.items()})
            else:
                rows = {n: part for n, part in outputs.items() if part.shape[:1] == (len(some),)}
                runs.append({n: p.reshape(len(p), *p[0].squeeze().shape) for n, p in rows.items()})
        if len(runs) == 1:
            return runs[0]
        names = [name for name in runs[0] if all(name in run for run in runs)]
        return {name: np.concatenate([run[name] for run in runs]) for name in names}


def layouts(network: Network, space: Space[Any] | None, read_as: ReadAs) -> Iterator[Layout]:
    """Those that differ for this space, the likelier first."""
    scale, scaled, parts = 1.0, "", _parts(space)
    if any(map(_is_image, parts)) and (read_as.get("pixels") or not network.takes_raw_pixels):
        meanings = {
            "pixels-255": "it takes them as they are, from 0 to 255",
            "pixels-1": "they are divided by 255 before it gets them",
        }
        if read_as.pick("pixels", "The observations hold pixels.", meanings) == "pixels-1":
            scale, scaled = 255.0, ", with pixels divided by 255"

    def with_pixels(part: np.ndarray) -> np.ndarray:
        return part / scale if scaled and part.dtype == np.uint8 and part.ndim > 2 else part

    def changed(change: Callable[[np.ndarray], np.ndarray]) -> Callable[[Sequence[Any]], Batch]:
        return lambda seen: each_part(lambda part: change(with_pixels(part)), stacked(seen))

    plain = "as the env shows them"
    forms = [(plain, changed(lambda part: part))]
    if not all(isinstance(part, spaces.Box) and _is_real(part) and part.shape for part in parts):
        forms.append((plain, changed(_as_reals)))
    if any(len(part.shape or ()) > 1 for part in parts):
        forms.append(("with channels first", changed(_channels_first)))
    is_box = isinstance(space, spaces.Box)
    # The parts of a Dict could be joined in any order, and each would fit.
    is_ordered = not (isinstance(space, spaces.Dict) and len(parts) > 1)
    if space is not None and space.is_np_flattenable and is_ordered and (is_box or not scaled):
        words = "one-hot" if isinstance(space, spaces.Discrete | spaces.MultiDiscrete) else "flat"
        words += ", with discrete parts one-hot" * isinstance(space, spaces.Tuple | spaces.Dict)
        if not (is_box and len(space.shape or ()) == 1):
            forms.append((words, lambda seen: stacked(seen, space) / scale))
    for batching in ("batch", "bare", "one row"):
        if batching == "batch" and network.begin_episode:
            continue
        for words, encode in forms:
            singly = ", one at a time" * (batching != "batch")
            yield Layout(words + scaled + singly, encode, batching)


def probes_of(world: World) -> list[Any]:
    """Those of the model's states, or else some from the space. The env is not touched."""
    rng = np.random.default_rng(0)
    if (model := world.model) is not None:
        states = np.resize(rng.permutation(model.states), _PROBES)
        return [model.observation(state) for state in states.tolist()]
    space = deepcopy(world.observation_space)
    assert space is not None
    if isinstance(space, spaces.Box) and _is_real(space):  # Some write 1e38 for no bound.
        drawn = rng.normal(size=(_PROBES, *space.shape))
        return list(drawn.clip(space.low, space.high).astype(space.dtype))
    space.seed(0)
    return [space.sample() for _ in range(_PROBES)]


def extremes(space: Space[Any] | None) -> list[Any]:
    """Observations far beyond the usual, which drive a bounded output to its bounds."""
    if not (isinstance(space, spaces.Box) and _is_real(space)) or len(space.shape) > 1:
        return []
    rng = np.random.default_rng(0)
    sizes = np.geomspace(1, 1e4, _EXTREMES)
    return [(size * rng.normal(size=space.shape)).astype(space.dtype) for size in sizes]


def _is_real(space: spaces.Box) -> bool:
    return np.dtype(space.dtype).kind == "f"


def _channels_first(part: np.ndarray) -> np.ndarray:
    moved = np.moveaxis(part, 3, 1) if part.ndim == 4 else part[:, None] if part.ndim == 3 else part
    return np.ascontiguousarray(moved, float)


def _as_reals(part: np.ndarray) -> np.ndarray:
    return (part[:, None] if part.ndim == 1 else part).astype(float)


def _parts(space: Space[Any] | None) -> list[Any]:
    if isinstance(space, spaces.Dict):
        return [part for inner in space.values() for part in _parts(inner)]
    return [] if space is None else [space]


def _is_image(space: Space[Any]) -> bool:
    is_bytes = isinstance(space, spaces.Box) and space.dtype == np.uint8
    return is_bytes and len(space.shape) > 1 and bool((space.high == 255).all())  # type: ignore[attr-defined, arg-type]


def _size(observation: Any) -> int:
    if isinstance(observation, dict | tuple):
        parts = observation.values() if isinstance(observation, dict) else observation
        return sum(map(_size, parts))
    return getattr(observation, "size", 1) or 1
