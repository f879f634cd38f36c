"""Whether the worlds of a family are independent draws: one for each seed, and not all one."""

from collections.abc import Callable, Sequence
from contextlib import suppress
from typing import Any, Literal

from vav_envs.control.borrowing import borrowed, exclusive
from vav_envs.errors import InputError
from vav_eval.across.layouts import episode_of
from vav_eval.across.sources import Site
from vav_eval.across.verify_one import Visit
from vav_eval.world.differences import settings_of
from vav_eval.world.opening import as_env

Doubt = Literal["one world", "unsettled"]
Look = tuple[Any, Any]
"""What a world shows and pays in one episode, and its settings."""


def check_more_than_reset(sites: Sequence[Site]) -> None:
    """Every episode is reset anew, so nothing that such a function drew would be left."""
    seeds: set[Any] = {None}
    with suppress(Exception), exclusive():  # It is no env, or a broken one, as its visit will say.
        seeds = {vars(site.make().unwrapped).get("_np_random_seed") for site in sites[:2]}
    are_given = all(seed is not None and seed < 2**64 for seed in seeds)  # Not by the system.
    if are_given and len(seeds) > 1 and _are_one(sites, slice(2)):
        raise InputError(
            "The function seems only to call reset(seed=...), which fixes no layout: once reset "
            "again, all its worlds are the same. Give the env itself, and each seed's layout is a "
            "world. If they do differ, leave that call out."
        )


def doubt_about(sites: Sequence[Site], visits: Sequence[Visit], before: Look) -> Doubt | None:
    """``before`` is the look of the first site, from before any was visited."""
    prints = {visit.fingerprint for visit in visits if visit.is_judged}
    told = slice(2 if None in prints else 1)  # A model says better what a world holds.
    if any(look_at(sites[0].make)[told] != before[told] for _ in range(2)):
        return "unsettled"
    return "one world" if len(prints) == 1 and len(sites) > 1 and _are_one(sites, told) else None


def look_at(make: Callable[[], Any]) -> Look:
    with suppress(Exception), exclusive():  # It is no env, or a broken one, as its visit will say.
        env = as_env(make())
        with borrowed(env, disturb=True):
            settings = settings_of(env)
            return episode_of(env), {n: m for n, m in settings.items() if "layout_start" not in n}
    return None, None


def _are_one(sites: Sequence[Site], told: slice) -> bool:
    first = look_at(sites[0].make)[told]
    return all(look_at(site.make)[told] == first for site in sites[1:])
