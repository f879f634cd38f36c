"""Resetting an env to a chosen start."""

from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any

from vav_envs.control import atari, box2d
from vav_envs.control.generators import reseed, seed_globals
from vav_envs.control.taps import results_of
from vav_envs.layers import Env

if TYPE_CHECKING:
    from vav_envs.control.holding import HeldEpisode
    from vav_envs.control.luck import Changes, Pushes


@dataclass(frozen=True)
class Start:
    seed: int | None
    """It settles every draw that is not given. With None, the env goes on as ``reset()`` does."""
    draws: tuple[float, ...] | None = None
    """The first draws of ``reset``, as shares of their ranges. With None they are not held."""
    luck: "Changes | None" = None
    """In place of ``draws``: all draws are held, those of ``step`` too, and these are changed."""
    pushes: "Pushes | None" = None
    """With ``luck``: more changes, which are made as the draws come."""
    seeds_globals: bool = True

    def reseeded(self, shift: int) -> "Start":
        """The same chosen draws, and others anew."""
        assert self.seed is not None
        return replace(self, seed=self.seed + shift)


@dataclass(frozen=True)
class Begun:
    base_observation: Any = None
    """The first, beneath the wrappers."""
    draws: tuple[float, ...] | None = None
    """All that ``reset`` made, as shares of their ranges. None where they were not held."""
    rarity: float = 1.0
    """The share of ordinary starts whose draws lie as near the edges of their ranges."""
    has_more: bool = True
    """``reset`` drew from the seed too: by a law or from a generator that is not held."""
    holding: "HeldEpisode | None" = None
    """Where the draws of the steps are held too."""


def begin(env: Env, start: Start) -> tuple[Any, Any, Begun]:
    """The first observation and ``info``. Raises ``NoModelError`` if draws cannot be held."""
    base, begun = env.unwrapped, Begun()
    if earlier := getattr(vars(base).get("_np_random"), "episode", None):
        earlier.release()  # It did not come to its end.
    if start.seed is not None:
        if start.seeds_globals:
            seed_globals(start.seed)
        box2d.renew(base)
        atari.end_game(env)
        reseed(env, start.seed)
    with results_of(base, "reset") as results:
        if start.draws is None and start.luck is None:
            observation, info = env.reset(seed=start.seed)
        else:
            (observation, info), begun = held_start(env, start)
    # Beneath a wrapper, reset may give the observation alone.
    inner = results[-1] if results else (observation, info)
    first = inner[0] if type(inner) is tuple and isinstance(inner[-1], dict) else inner
    return observation, info, Begun(first, begun.draws, begun.rarity, begun.has_more, begun.holding)


def held_start(env: Env, start: Start) -> tuple[Any, Begun]:
    """What ``reset`` returns when its draws are those of ``start``."""
    from vav_envs.control.holding import held_reset, lucky_reset  # They bring in scipy.
    from vav_envs.control.luck import Luck

    assert start.seed is not None
    if start.luck is not None:
        result, episode = lucky_reset(env, Luck(start.seed, start.luck, start.pushes))
        return result, Begun(holding=episode)
    result, draws, rarity, has_more = held_reset(env, start.seed, start.draws or ())
    return result, Begun(None, draws, rarity, has_more)
