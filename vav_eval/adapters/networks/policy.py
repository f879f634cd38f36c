"""The queries of a network, once it is known how to call it."""

from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace
from typing import Any

import numpy as np
from gymnasium import spaces

from vav_envs.arrays import Floats
from vav_envs.errors import InputError
from vav_eval.adapters.networks.discrete import Scorer
from vav_eval.adapters.networks.fitting import Fit, are_whole, widths
from vav_eval.adapters.networks.inputs import extremes
from vav_eval.adapters.networks.network import KEEP_MEMORY
from vav_eval.adapters.scores import is_sampled
from vav_eval.queries import Asking, Queries, Situations
from vav_eval.read_as import ReadAs
from vav_eval.world import World

_RANGES = {
    "clipped": "are the action, and are clipped to its bounds",
    "scaled": "run from -1 to 1, and are stretched to the action's bounds",
    "squashed": "go through tanh, and are then stretched to the action's bounds",
}
_ROUNDING, _REACHED = 1e-6, 0.01


def policy_queries(fit: Fit, world: World, asking: Asking) -> Queries:
    space, network, kind = world.action_space, fit.network, asking.read_as.get("kind")
    network.reseed(asking.seed)
    may_remember = not network.is_noisy or (network.is_recurrent and not network.begin_episode)
    if not fit.steady and may_remember:
        doubt = f"The answer of {network.name} to one observation varies. {KEEP_MEMORY}"
        asking.read_as.require("sampled", doubt, "it has none, and draws at random")
    if not fit.steady and asking.read_as.get("choice") == "argmax":
        raise InputError(
            f"{network.name} draws in a way that cannot be turned off from outside, so its most "
            "likely action is not known. Give a network that returns it, or its logits."
        )
    if can_choose := network.samples and fit.steady:
        fit = replace(fit, quiet=not is_sampled(asking))
    # Zeros and ones may be chances too, which mean the same as actions.
    are_actions = fit.tried[0].size == len(widths(space)) and (
        kind == "actions" or fit.tried.dtype.kind != "f" or (kind is None and are_whole(fit.tried))
    )
    if are_actions or isinstance(space, spaces.Box):
        queries = _acting(fit, world, asking)
    else:
        queries = Scorer(fit, world, asking).queries()
    draws = " Its draws take their most likely values." if fit.quiet else " It draws at random."
    source = f" Its output {fit.output!r} is used." * fit.has_other_outputs
    given = f"{network.what[0].upper()}{network.what[1:]} is given observations {fit.layout.words}."
    return replace(
        queries,
        read_as=f"{queries.read_as}{draws * (can_choose or not fit.steady)}{source} {given}",
        begin_episode=network.begin_episode,
    )


def _acting(fit: Fit, world: World, asking: Asking) -> Queries:
    """The output is the action, or gives it by a change of scale."""
    network, read_as = fit.network, asking.read_as
    space: Any = world.action_space
    is_box = isinstance(space, spaces.Box)
    topics = ["choice", "pixels", "output", *["kind"] * (read_as.get("kind") == "actions")]
    read_as.allow(f"the actions that {network.name} gives", *topics, *["range"] * is_box)
    if fit.steady and not network.samples and not asking.deterministic:
        raise InputError(
            f"{network.name} gives actions and draws nothing, so it has no sampled policy. Judge "
            "it as it is, or give a network that returns its logits or its distribution."
        )
    word = _range_word(fit, space, world, read_as) if is_box else None
    into_box = _into_box(space, word, read_as) if is_box else None

    def actions(situations: Situations) -> Any:
        values = fit.ask(situations.observations)
        if into_box:
            return into_box(values)
        if isinstance(space, spaces.Discrete):
            return values
        if not are_whole(values):
            raise ValueError(f"the action {values[0].tolist()} is not of whole numbers")
        return values.reshape(-1, *space.shape).astype(space.dtype)

    return Queries(
        network.name,
        actions=actions,
        reseed=None if network.is_pure else network.reseed,
        repeatable=network.is_pure and fit.steady,
        read_as=f"Read as outputs that {_RANGES[word]}." if word else "Read as actions.",
    )


def _range_word(fit: Fit, space: spaces.Box, world: World, read_as: ReadAs) -> str | None:
    """How outputs become actions. None where they can only be the actions themselves."""
    trials = [fit.tried, fit.ask(fit.probes)]
    with suppress(Exception):  # It need not answer what no env would show, if there is such.
        trials.append(replace(fit, quiet=True).ask(extremes(world.observation_space)))
    outputs = np.nan_to_num(np.concatenate(trials).astype(float)).reshape(-1, *space.shape)
    low, high = space.low.astype(float), space.high.astype(float)
    is_free = not (np.isfinite(low).any() or np.isfinite(high).any())
    if not read_as.get("range") and (is_free or _bounds_itself(outputs, low, high)):
        return None
    words = list(_RANGES) if space.is_bounded() else ["clipped"]
    if (low == -1).all() and (high == 1).all() and read_as.get("range") != "scaled":
        words.remove("scaled")
    doubt = (
        f"In trials the network's outputs ran from {outputs.min():.3g} to {outputs.max():.3g}, "
        f"and actions run from {low.min():.3g} to {high.max():.3g}."
    )
    return read_as.pick("range", doubt, {word: f"they {_RANGES[word]}" for word in words})


def _bounds_itself(outputs: Floats, low: Floats, high: Floats) -> bool:
    """Every dimension reaches both its bounds and passes neither, so nothing is left to do."""
    if not np.isfinite(high - low).all():
        return False
    gaps = np.array([outputs.min(axis=0) - low, high - outputs.max(axis=0)])
    gaps /= np.maximum(high - low, _ROUNDING)
    return bool(((gaps >= -_ROUNDING) & (gaps < _REACHED)).all())


def _into_box(space: spaces.Box, word: str | None, read_as: ReadAs) -> Callable[[Floats], Floats]:
    low, high = space.low.astype(float), space.high.astype(float)

    def change(values: Floats) -> Floats:
        values = values.astype(float).reshape(-1, *space.shape)
        if not np.isfinite(values).all():
            raise ValueError("its output holds NaN or an infinity")
        if word in ("scaled", "squashed"):
            unit = np.tanh(values) if word == "squashed" else values
            values = low + (unit + 1) / 2 * (high - low)
        actions = values.clip(low, high)
        if word is None and not np.allclose(actions, values, _ROUNDING, _ROUNDING):
            raise ValueError(f"its output is out of bounds; see {read_as.spelled('clipped')}")
        return actions

    return change
