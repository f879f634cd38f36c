"""From a survey's failing worlds to an env to train in."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import partial
from typing import Any

import numpy as np

from vav_envs.control.cloning import clone
from vav_envs.control.starts import Start
from vav_envs.errors import InputError
from vav_envs.family import family_of
from vav_envs.files import PathLike
from vav_envs.layers import Env
from vav_envs.retraining import AS_FOUND, FromFailures, Making, split
from vav_eval.across.box import Box
from vav_eval.across.factors import Factor
from vav_eval.across.sources import Drawn, Rejected, Site, read_worlds
from vav_eval.across.traits import Factors, traits_of
from vav_eval.codec.documents import interpreting
from vav_eval.codec.values import from_plain
from vav_eval.world.opening import as_env

_SIFTED = 2_000


def training_env(
    worlds: Drawn | Sequence[Site],
    failing: Sequence[Site],
    mix: float,
    predictors: Sequence[Factor] = (),
    own: Factors | None = None,
) -> Env:
    kept = split(failing)[0]
    if not kept:
        raise InputError("No world was found to fail, so there is nothing to train on.")
    if isinstance(worlds, Box):
        return FromFailures(_new(worlds.at({})), [partial(_near, worlds, s) for s in kept], mix)
    if not isinstance(worlds, Drawn):
        envs = {site: _new(site) for site in worlds}
        if len({repr((each.observation_space, each.action_space)) for each in envs.values()}) > 1:
            raise InputError("The worlds have different spaces, so no one env can hold them all.")
        usual = [envs[site] for site in worlds if site not in split(failing)[1]]
        failures: list[Start | Making] = [partial(_one_of, [envs[site]]) for site in kept]
        return FromFailures(clone(usual[0]), failures, mix, partial(_one_of, usual))
    if worlds.env is None:
        (known,) = traits_of(_new(kept[0]), [0], own or {})  # A file holds none of the user's own.
        usable = (f for f in predictors if not f.of_episodes and known.keys() >= {*f.traits})
        factor = next(usable, None)
        alike = _Alike(worlds, [site.seed for site in kept], factor, own or {})
        return FromFailures(_new(kept[0]), [alike], mix, partial(_fresh, worlds))
    if family_of(worlds.env):
        return FromFailures(clone(worlds.env), [partial(_near, worlds, s) for s in kept], mix)
    return FromFailures(clone(worlds.env), [Start(site.seed) for site in kept], mix)


def saved_training_env(saved: dict[str, Any], path: PathLike, given: Any, mix: float) -> Env:
    """From a saved survey, and the worlds that it was given."""
    with interpreting(path):
        vary = {each["name"]: (each["low"], each["high"]) for each in saved["vary"]}
        rows = [row for row in (*saved["worlds"], *saved["probes"]) if row["looks_failing"]]
        failing = [(row["name"], int(row["seed"]), dict(row["parameters"])) for row in rows]
        factors = [from_plain(each, Factor) for each in saved["factors"]]
    worlds = Box(given, vary, 0) if vary else read_worlds(given, 0)
    if isinstance(worlds, Box):
        sites = [worlds.at(values) for *_, values in failing]
    elif isinstance(worlds, Drawn):
        sites = [worlds.site(seed) for _, seed, _ in failing]
    else:
        named = {site.name: site for site in worlds}
        sites = [named[name] for name, *_ in failing if name in named]
    if [site.name for site in sites] != [name for name, *_ in failing]:
        raise InputError(
            f"{path} is a survey of other worlds, such as {failing[0][0]}. Give those."
        )
    return training_env(worlds, sites, mix, factors)


@dataclass(eq=False)
class _Alike:
    """A function's failing worlds, and fresh ones of which the strongest factor warns."""

    worlds: Drawn
    seeds: list[int]
    factor: Factor | None
    own: Factors
    _sifted: int = field(default=0, init=False)

    def __call__(self, rng: np.random.Generator) -> Env:
        if self.factor and self._sifted < _SIFTED:
            self._sifted, seed = self._sifted + 1, int(rng.integers(2**31))
            env = as_env(self.worlds.make(seed))
            if self.factor.warns_of(*traits_of(env, [seed], self.own)):
                self.seeds.append(seed)
                return env
        return as_env(self.worlds.make(self.seeds[rng.integers(len(self.seeds))]))


def _new(site: Site) -> Env:
    env = as_env(site.make())
    return clone(env) if env is site.source else env


def _near(worlds: Drawn, site: Site, rng: np.random.Generator) -> Env:
    try:
        return (site if rng.random() < AS_FOUND else worlds.near(site, rng)).make()
    except Rejected:
        return site.make()


def _fresh(worlds: Drawn, rng: np.random.Generator) -> Env:
    return as_env(worlds.make(int(rng.integers(2**31))))


def _one_of(envs: Sequence[Env], rng: np.random.Generator) -> Env:
    return clone(envs[int(rng.integers(len(envs)))])
