"""From whatever a user gives as worlds to the places that a survey visits."""

import os
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import Any

import gymnasium as gym
import numpy as np

from vav_envs.errors import InputError
from vav_envs.family import editor_of, family_of, rewrapped
from vav_envs.layers import Env, env_name
from vav_envs.making import MAP_SUFFIXES, make_env
from vav_eval.across.layouts import layouts_of, near_layout
from vav_eval.world.opening import as_env, envs_in
from vav_eval.world.vector_env import FirstRow

MAX_WORLDS = 100_000

_SEED_STREAM = 0x776F726C


class Rejected(InputError):
    """The env cannot be made with some values of its parameters."""


@dataclass(frozen=True, eq=False)
class Site:
    """One world, which is made only when it is needed."""

    name: str
    seed: int
    make: Callable[[], Any]
    source: Any = None
    """What the user gave for it."""
    values: Mapping[str, float] = field(default_factory=dict)
    """Those of the parameters that vary."""


@dataclass(eq=False)
class Drawn:
    """Worlds without end, one for each seed."""

    name: str
    make: Callable[[int], Any]
    env: Env | None = None
    """The env that draws them, where it is no function that does."""

    def sites(self, seed: int) -> Iterator[Site]:
        """Independent draws, and not seeds 0, 1, 2, on which the agent may have been trained."""
        rng = np.random.default_rng([seed, _SEED_STREAM])
        while True:
            yield self.site(int(rng.integers(2**31)))

    def site(self, seed: int) -> Site:
        return Site(f"{self.name} with seed {seed}", seed, partial(self.make, seed), self.env)

    def near(self, site: Site, rng: np.random.Generator) -> Site:
        """A world that differs a little, or where none can be had, a fresh one."""
        name = f"a world of {self.name} that a search found"
        if self.env and (family := family_of(self.env)):
            base = family.near(site.make().unwrapped, rng)
            return Site(name, site.seed, partial(rewrapped, self.env, base))
        if self.env and (layout := near_layout(site.make(), rng)):
            return Site(name, int(rng.integers(2**31)), layout, self.env)
        return self.site(int(rng.integers(2**31)))


def read_worlds(worlds: Any, seed: int) -> Drawn | list[Site]:
    if isinstance(worlds, str | os.PathLike):
        is_folder = worlds not in gym.registry and os.path.isdir(worlds)
        worlds = maps_in(Path(worlds)) if is_folder else make_env(worlds)
    if hasattr(worlds, "num_envs") and not isinstance(worlds, gym.Env):
        worlds = _each_of(worlds)
    if isinstance(worlds, Mapping):
        return _listed(worlds.values(), seed, [str(name) for name in worlds])
    if isinstance(worlds, Iterable):
        return _listed(worlds, seed)
    if callable(worlds) and not isinstance(worlds, type):
        name = getattr(getattr(worlds, "func", worlds), "__name__", "<lambda>")
        return Drawn("your function" if name == "<lambda>" else name, partial(_called, worlds))
    return _drawn_by(as_env(worlds))


def maps_in(folder: Path) -> list[Path]:
    maps = sorted(path for path in folder.iterdir() if path.suffix.lower() in MAP_SUFFIXES)
    if not maps:
        raise InputError(f"The folder {folder} holds no map: no {', '.join(MAP_SUFFIXES)} file.")
    return maps


def _each_of(vector: Any) -> list[Env]:
    """As the vector env shows them to an agent."""
    first, envs = as_env(vector), envs_in(vector)
    if isinstance(vector, gym.vector.VectorEnv):
        if not isinstance(first, FirstRow):
            return envs
    elif len(envs) == vector.num_envs:
        from vav_eval.world.vec_env import as_gym_env

        return [as_gym_env(vector, env) for env in envs]
    raise InputError(
        f"Cannot take the envs out of the {type(vector).__name__} one by one. Give a list of "
        "Gymnasium envs that show the agent the same observations."
    )


def _listed(worlds: Iterable[Any], seed: int, names: list[str] | None = None) -> list[Site]:
    listed = [world for _, world in zip(range(MAX_WORLDS + 1), worlds, strict=False)]
    if not 0 < len(listed) <= MAX_WORLDS:
        raise InputError(
            f"Give from 1 to {MAX_WORLDS:,} worlds. For worlds without end, give a function that "
            "makes the world of a seed."
        )
    names = names or [_name(world) for world in listed]
    if len(set(names)) < len(names):
        names = [f"world {number} ({name})" for number, name in enumerate(names, 1)]
    return [Site(n, seed, partial(_same, w), w) for n, w in zip(names, listed, strict=True)]


def _drawn_by(env: Env) -> Drawn:
    name = env_name(env)
    if family_of(env):
        return Drawn(name, partial(_member, env), env)
    if editor_of(env):
        raise InputError(
            f"{name} has only one layout, which verify audits. For many worlds give a list, a "
            "function of a seed, or an env that draws a layout at each reset."
        )
    return Drawn(name, layouts_of(env), env)


def _member(env: Env, seed: int) -> Env:
    family = family_of(env)
    assert family is not None
    return rewrapped(env, family.world(seed))


def _called(function: Callable[[int], Any], seed: int) -> Any:
    try:
        return function(seed)
    except (Exception, SystemExit) as error:  # The user's code may raise anything.
        cause = f"{type(error).__name__}: {error}".rstrip(". :")
        raise InputError(f"Called with a seed, the function made no world ({cause}).") from error


def _same(world: Any) -> Any:
    return world


def _name(world: Any) -> str:
    if isinstance(world, str | os.PathLike):
        return str(world) if world in gym.registry else Path(world).name
    return env_name(world) if isinstance(world, gym.Env) else type(world).__name__
