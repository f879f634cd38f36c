"""A function that ignores its seed, or spends it on ``reset`` alone."""

from collections.abc import Sequence
from contextlib import suppress
from typing import Any

import numpy as np

from vav_envs.control.borrowing import borrowed, exclusive
from vav_envs.control.contents import contents, digest
from vav_envs.control.episode import at_random, moments
from vav_envs.control.starts import Start
from vav_envs.errors import InputError
from vav_envs.layers import Env, is_recorder, layers
from vav_envs.tabular.following import observation_key
from vav_eval.across.sources import Site

ONE_WORLD = (
    "The worlds differ, though no difference was seen. If the seed is ignored, or only given to "
    "reset, this is one world and not many."
)
_UNSETTLED = (
    "The worlds are independent draws. The function gave two different ones for the same seed, so "
    "none can be made again, and with several jobs some may be repeats."
)

_STEPS = 20
_SETTINGS = (int, float, str, np.generic, np.ndarray, list, tuple, dict, set)
_OF_THE_SEED = ("_np_random_seed", "_saved_kwargs")


def check_more_than_reset(sites: Sequence[Site]) -> None:
    """Every episode is reset anew, so nothing that such a function drew would be left."""
    seeds, looks = set(), set()
    for site in sites:
        try:
            with exclusive():
                env = site.make()
                seed = vars(env.unwrapped).get("_np_random_seed")
                if seed is None or seed >= 2**64:  # The system seeded it, if anything did.
                    return
                seeds.add(seed)
                looks.add(_look(env))
        except (Exception, SystemExit):  # It is no env, or a broken one, as its visit will say.
            return
        if len(looks) > 1:
            return
    if len(seeds) > 1:
        raise InputError(
            "The function seems only to call reset(seed=...), which fixes no layout: once reset "
            "again, all its worlds are the same. Give the env itself, and each seed's layout is a "
            "world. If they do differ, leave that call out."
        )


def doubts_about_seeds(sites: Sequence[Site]) -> tuple[str, ...]:
    """What a pass has to assume of the function, where there are no models to compare."""
    with suppress(Exception), exclusive():  # The user's code may raise anything.
        first = _look(sites[0].make())
        if _look(sites[0].make()) != first:
            return (_UNSETTLED,)
        if len(sites) > 1 and all(_look(site.make()) == first for site in sites[1:]):
            return (ONE_WORLD,)
    return ()


def _look(env: Env, *, disturb: bool = True) -> tuple[Any, ...]:
    """What it holds, shows and pays, from one seed and one list of actions."""
    with borrowed(env, disturb=disturb):
        seen = [
            (observation_key(now.observation), repr(now.rewards[-1:]))
            for now in moments(env, at_random(env), Start(0), _STEPS)
        ]
        held = [
            repr(value) if np.isscalar(value) else digest(contents(value)).checksum
            for layer in layers(env)
            for name, value in vars(layer).items()
            if isinstance(value, _SETTINGS) and name not in _OF_THE_SEED and not is_recorder(layer)
        ]
    return (*seen, *held)
