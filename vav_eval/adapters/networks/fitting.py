"""Finding out by trial how a network takes observations, and which output is its policy."""

import pickle
import random
from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
from gymnasium import Space, spaces

from vav_envs.errors import InputError
from vav_eval.adapters.networks.inputs import Layout, layouts, probes_of
from vav_eval.adapters.networks.network import KEEP_MEMORY, Network, Outputs
from vav_eval.read_as import ReadAs
from vav_eval.text import listed
from vav_eval.world import World

_REPEATS = 3


class Misfit(InputError):
    """The network cannot be called with the env's observations, or gives nothing like actions."""


@dataclass(frozen=True, eq=False)
class Fit:
    network: Network
    layout: Layout
    output: str
    has_other_outputs: bool
    probes: list[Any]
    tried: np.ndarray
    """What that output was for the probes."""
    steady: bool
    """Draws that ``quiet`` replaces aside, the probes always got the same answers."""
    quiet: bool = False

    def ask(self, observations: Sequence[Any]) -> np.ndarray:
        return self.layout.ask(self.network, observations, self.quiet)[self.output]


def fit_network(network: Network, world: World, read_as: ReadAs) -> Fit:
    space, probes, raised, shapes = world.action_space, probes_of(world), dict[str, str](), ""
    for layout in layouts(network, world.observation_space, read_as):
        ask = partial(_afresh, network, layout)
        try:
            # With only one size, a batch of 16 numbers could pass for one observation.
            few, before = ask(probes[:2]), _global_state()
            runs = [ask(probes) for _ in range(_REPEATS)]
            tried = {name: part for name, part in runs[0].items() if name in few}
            network.is_noisy |= before != _global_state()
            steady = not network.is_noisy and all(_agree(tried, run, 0.0) for run in runs[1:])
            names = _fitting(tried, space)
            if names and layout.batching == "batch":
                alone = [ask([seen]) for seen in probes[:4]]
                rows = [{n: tried[n][k, None] for n in names} for k in range(len(alone))]
                if not (steady and all(map(_agree, rows, alone))):
                    continue  # Its answer about one observation may depend on the others.
        except Exception as error:  # The user's code may raise anything.
            cause = " ".join(f"{type(error).__name__}: {error}".split())[:240].rstrip(". ")
            raised.setdefault(layout.words, cause)
            continue
        if names:
            name = _chosen(names, tried, read_as)
            return Fit(network, layout, name, len(tried) > 1, probes, tried[name], steady)
        shapes = shapes or listed([str(part.shape[1:] or (1,)) for part in tried.values()])
    if network.is_recurrent and not network.begin_episode:
        raise Misfit(f"{network.name} is recurrent, and failed in trials. {KEEP_MEMORY}")
    if shapes:
        raise Misfit(
            f"For one observation {network.name} gives the shape {shapes}, which is neither an "
            f"action of {space} nor a number for each action. Give the env that it was trained "
            "on, or a function that turns its output into an action."
        )
    words, cause = next(iter(raised.items()), ("as the env shows them", "no array came out"))
    raise Misfit(
        f"{network.name} does not take the observations of {world.name}, which are "
        f"{world.observation_space!s:.120}. Given them {words}, {network.what} failed ({cause}); "
        "flat, one-hot or one at a time it fails too. Give the env with the wrappers of training, "
        "or a function that prepares an observation and calls the network."
    )


def _afresh(network: Network, layout: Layout, observations: Sequence[Any]) -> Outputs:
    if network.begin_episode:
        network.begin_episode()
    return layout.ask(network, observations, quiet=True)


def widths(space: Space[Any] | None) -> list[int]:
    """The number of choices in each part of a discrete action."""
    if isinstance(space, spaces.Discrete):
        return [int(space.n)]
    if isinstance(space, spaces.MultiBinary):
        return [2] * int(np.prod(space.shape))
    return space.nvec.ravel().tolist() if isinstance(space, spaces.MultiDiscrete) else []


def are_whole(values: np.ndarray) -> bool:
    return values.dtype.kind != "f" or bool((values == values.round()).all())


def _fitting(outputs: Outputs, space: Space[Any] | None) -> list[str]:
    """The outputs that may be its policy. A lone number is more likely the value of the state."""
    outputs = {n: p for n, p in outputs.items() if p.dtype.kind in "biuf"}
    if isinstance(space, spaces.Box):
        shape = tuple(n for n in space.shape if n != 1)
        return [name for name, p in outputs.items() if p.shape[1:] in (shape, (space.low.size,))]
    sizes = widths(space)
    rows = {name: part for name, part in outputs.items() if part.ndim <= 2}
    narrow = [name for name, part in rows.items() if part[0].size == len(sizes)]
    likely = [
        name
        for name, part in rows.items()
        if part[0].size == sum(sizes) or (name in narrow and are_whole(part))
    ]
    return likely or (narrow if set(sizes) == {2} else [])


def _chosen(names: list[str], outputs: Outputs, read_as: ReadAs) -> str:
    named = [name for name in names if name.lower() in ("action", "actions")]
    if read_as.get("output") is None and len(named or names) == 1:
        return (named or names)[0]
    places = {name: f"number {k} of {len(outputs)}" for k, name in enumerate(outputs, 1)}
    meanings = {
        f"output={name}": f"it is {places[name]}, which gave {_sample(outputs[name])}"
        for name in names
    }
    doubt = f"Of the network's outputs, {listed(names)} may be its policy."
    return read_as.pick("output", doubt, meanings).removeprefix("output=")


def _sample(values: np.ndarray) -> str:
    return ", ".join(f"{value:.3g}" for value in values.ravel()[:3].tolist()) + ", ..."


def _agree(first: Outputs, second: Outputs, tolerance: float = 1e-2) -> bool:
    """A batch rounds otherwise than one observation does, and the more so in half precision."""
    return all(
        name in second
        and part.shape == second[name].shape
        and np.allclose(part, second[name], 0, tolerance * _spread(part), equal_nan=True)
        for name, part in first.items()
    )


def _spread(part: np.ndarray) -> float:
    return float(np.abs(part[np.isfinite(part)].astype(float)).max(initial=1e-3))


def _global_state() -> object:
    return random.getstate(), pickle.dumps(np.random.get_state())  # noqa: NPY002
