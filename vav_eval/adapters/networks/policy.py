"""The queries of a network, once it is known how to call it."""

from contextlib import suppress
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
from gymnasium import spaces

from vav_envs.errors import InputError
from vav_eval.adapters.networks.continuous import into_box
from vav_eval.adapters.networks.discrete import Scorer, is_draw
from vav_eval.adapters.networks.fitting import Fit, are_whole, widths
from vav_eval.adapters.networks.inputs import extremes
from vav_eval.adapters.networks.network import CHANCES
from vav_eval.adapters.scores import is_sampled
from vav_eval.queries import Asking, Queries, Situations
from vav_eval.world import World

_MOST_FORCED = 64
_UNSTEADY = (
    "The network's answer to one observation varies, even in evaluation mode, so it is judged as "
    "it acts. Any memory that it has runs on from one episode into the next: if it has one, give "
    "an object with act() and begin_episode()."
)


def policy_queries(fit: Fit, probes: list[Any], world: World, asking: Asking) -> Queries:
    space, tried, network = world.action_space, fit.tried[fit.output], fit.network
    network.reseed(asking.seed)
    if not fit.steady and asking.read_as.get("choice") == "argmax":
        raise InputError(
            f"{network.name} draws in a way that cannot be turned off from outside, so its most "
            "likely action is not known. Give a network that returns it, or its logits."
        )
    if isinstance(space, spaces.Box):
        queries = _acting(fit, probes, world, asking)
    elif tried[0].size != len(widths(space)) or not _are_actions(tried, asking):
        queries = Scorer(fit, world, asking).queries()
    elif _draws_its_action(fit, probes, space):
        queries = Scorer(fit, world, asking, of_draw=True).queries()
    else:
        queries = _acting(fit, probes, world, asking)
    several = len(fit.tried.keys() - {CHANCES}) > 1
    source = f" Its output {fit.output!r} is used." * several
    called = network.what[0].upper() + network.what[1:]
    return replace(
        queries,
        read_as=f"{queries.read_as}{source} {called} is given observations {fit.layout.words}.",
        warnings=() if fit.steady else (_UNSTEADY,),
    )


def _are_actions(tried: np.ndarray, asking: Asking) -> bool:
    """For one number a part. Zeros and ones may be chances too, which mean the same."""
    kind = asking.read_as.get("kind")
    return kind == "actions" or tried.dtype.kind != "f" or (kind is None and are_whole(tried))


def _draws_its_action(fit: Fit, probes: list[Any], space: Any) -> bool:
    """Whatever comes of its one draw is its action, so the chances of the draw are its policy."""
    if not (isinstance(space, spaces.Discrete) and fit.steady and CHANCES in fit.tried):
        return False
    if fit.tried[CHANCES].shape[1:] != (space.n,):
        return False
    for value in range(min(space.n, _MOST_FORCED)):
        outputs = fit.layout.ask(partial(fit.network.quiet, forced=value), probes[:2])
        if (outputs[fit.output] != space.start + value).any():
            return False
    return is_draw(fit.tried, fit.output, int(space.start))


def _acting(fit: Fit, probes: list[Any], world: World, asking: Asking) -> Queries:
    """The output is the action, or gives it by a change of scale."""
    network, read_as = fit.network, asking.read_as
    space: Any = world.action_space
    is_box, can_choose = isinstance(space, spaces.Box), network.samples and fit.steady
    topics = ["pixels", "output", *["kind"] * (read_as.get("kind") == "actions")]
    read_as.allow(f"the actions that {network.name} gives", "choice", *topics, *["range"] * is_box)
    if fit.steady and not network.samples and not asking.deterministic:
        raise InputError(
            f"{network.name} gives actions and draws nothing, so it has no sampled policy. Judge "
            "it as it is, or give a network that returns its logits or its distribution."
        )
    change, said = None, "actions"
    if is_box:
        trials = [fit.ask(probes), fit.tried[fit.output]]
        with suppress(Exception):  # It need not answer what no env would show, if there is such.
            trials.append(fit.ask(extremes(world.observation_space), quiet=True))
        outputs = np.concatenate(trials).astype(float)
        change, said = into_box(np.nan_to_num(outputs), space, read_as)
    quiet = can_choose and not is_sampled(asking)
    if can_choose:
        said += ": it takes the most likely one" if quiet else ": it draws them"

    def actions(situations: Situations) -> Any:
        values = fit.ask(situations.observations, quiet=quiet)
        if change is not None:
            return change(values)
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
        read_as=f"Read as {said}.",
    )
