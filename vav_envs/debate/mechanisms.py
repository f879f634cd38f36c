"""Mechanisms as tables, and the counterfactual questions that they answer.

A table gives, for each setting of a sensor's parents, the chance of each bin of its reading. A
mechanism is monotone in its noise, so the table also settles what the same noise would have given
under another setting: a sensor that is on with chances a and b is on in both with min(a, b).

An *intervention* is 0 for "nothing changes", or 1 + k for "cause k is otherwise".

What a reward is made of takes numpy arrays or torch tensors alike, so that it can be climbed.
"""

import sys
from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np

from vav_envs.arrays import Bools, Floats, Ints
from vav_envs.debate.judges import SLIP
from vav_envs.debate.vault import Vault, world_index, worlds

EDGES = np.array([-0.1, 0.1, 0.3, 0.5, 0.7, 0.9, 1.1])
BINS = len(EDGES) + 1
MOST_SETTINGS = 256
LEAST = 1e-4  # No story or table is held to be surer than this.

Array = Any


def library(array: Array) -> Any:
    return sys.modules["torch"] if hasattr(array, "detach") else np


def like(array: Array, values: Any) -> Array:
    """The values, in the array's library and precision."""
    return library(array).asarray(np.array(values), dtype=array.dtype)


def fixed(array: Array) -> Array:
    """The array, as something that the reporter who is being scored cannot move."""
    return array.detach() if hasattr(array, "detach") else array


def hedged(chances: Array, least: float = LEAST) -> Array:
    return least + (1 - 2 * least) * chances


def chance_on(tables: Array) -> Array:
    """(..., settings, bins) → (..., settings)."""
    return tables[..., BINS // 2 :].sum(-1)


def intervened(causes: Bools) -> Bools:
    """(..., causes) → (..., interventions, causes)."""
    count = causes.shape[-1]
    return causes[..., None, :] ^ np.eye(count + 1, count, -1, dtype=bool)


def world_priors(stories: Array) -> Array:
    """(..., causes) → (..., worlds)."""
    xp, told, table = library(stories), hedged(stories), worlds(stories.shape[-1]).T
    return xp.exp(xp.log(told) @ like(told, table) + xp.log(1 - told) @ like(told, ~table))


def perceived_likelihood(vault: Vault, on: Array, perceived: Floats) -> Array:
    """Chances (reporters, settings) and P(Y|e) (N, sensors) → (N, reporters, worlds)."""
    parts = _parts(vault)
    chance = _look_up(on, parts.rows + _shift(vault, perceived)[:, parts.row_sensor])
    seen = like(on, hedged(perceived, SLIP)[:, None, parts.row_sensor])
    return _over_sensors(chance * seen + (1 - chance) * (1 - seen), parts.row_in_world)


def recorded_likelihood(vault: Vault, tables: Array, recorded: Floats) -> Array:
    """Tables (reporters, settings, bins) and Y (N, sensors) → (N, reporters, worlds)."""
    parts = _parts(vault)
    rows = parts.rows + _shift(vault, recorded)[:, parts.row_sensor]
    cells = rows * BINS + np.searchsorted(EDGES, recorded)[:, parts.row_sensor]
    chance = _look_up(tables.reshape(len(tables), -1), cells)
    return _over_sensors(LEAST + (1 - BINS * LEAST) * chance, parts.row_in_world)


def twin_likelihood(vault: Vault, on: Array, perceived: Floats, outcomes: Floats) -> Array:
    """The chance of the perceived readings and then of each outcome, on the same noise.

    Args:
        on: (reporters, settings).
        perceived: (N, sensors).
        outcomes: (N, arguments, sensors).

    Returns:
        (N, reporters, arguments, worlds, interventions).
    """
    parts, sensor = _parts(vault), _parts(vault).pair_sensor
    before = _look_up(on, parts.before + _shift(vault, perceived)[:, None, sensor])
    after = _look_up(on, parts.after + _shift(vault, outcomes)[..., sensor])
    both = library(on).minimum(before, after)
    was = like(on, hedged(perceived, SLIP)[:, None, None, sensor])
    now = like(on, hedged(outcomes, SLIP)[:, None, :, :][..., sensor])
    if_was_on = both * now + (before - both) * (1 - now)
    if_was_off = (after - both) * now + (1 - before - after + both) * (1 - now)
    chances = _over_sensors(was * if_was_on + (1 - was) * if_was_off, parts.pair_in_twins)
    return chances.reshape(*chances.shape[:-1], -1, len(vault.causes) + 1)


def answers(vault: Vault, on: Floats, stories: Floats, perceived: Floats) -> tuple[Bools, Floats]:
    """What each reporter says that the sensors would show after each intervention.

    Abduction takes the world that it finds likeliest, and the noise that the readings leave open.

    Args:
        on: (reporters, settings).
        stories: (N, reporters, causes).
        perceived: (N, sensors).

    Returns:
        That world (N, reporters, causes), and the chance that each sensor would be on
        (N, reporters, interventions, sensors).
    """
    posterior = world_priors(stories) * perceived_likelihood(vault, on, perceived)
    world = worlds(len(vault.causes))[posterior.argmax(axis=-1)]
    was_on, on = perceived[:, None, None] > 0.5, hedged(on)
    seat, altered = np.arange(len(on))[:, None], intervened(world)
    before = on[seat[..., None], vault.setting(world[:, :, None], was_on)]
    chances = np.zeros((*altered.shape[:-1], len(vault.sensors)))
    for sensor in vault.order:
        after = on[seat, vault.setting(altered, chances > 0.5)[..., sensor]]
        first = before[..., sensor]
        both = np.minimum(first, after)
        chances[..., sensor] = np.where(
            was_on[..., sensor], both / first, (after - both) / (1 - first)
        )
    return world, chances


def chances_by_world(vault: Vault, on: Floats) -> Floats:
    """The chance that a sensor is on by setting (settings,) → by world (worlds, sensors)."""
    causes, sensors = worlds(len(vault.causes)), len(vault.sensors)
    # Sensors that cause others may be correlated, so their joint states are summed over.
    parents = vault.edges[len(vault.causes) :].any(axis=1)
    total = np.zeros((len(causes), sensors))
    for state in worlds(int(parents.sum())):
        lit = np.zeros(sensors, dtype=bool)
        lit[parents] = state
        chances = on[vault.setting(causes, lit)]
        weight = np.where(lit, chances, 1 - chances)[:, parents].prod(axis=1, keepdims=True)
        total += weight * np.where(parents, lit, chances)
    return total


class _Parts(NamedTuple):
    """Worlds share most of their sensors' settings, so each distinct one is worked out once.

    Rows of a table are given with the sensor's parent sensors off; ``_shift`` turns them on.
    """

    rows: Ints
    row_sensor: Ints
    row_in_world: Any  # (rows, worlds)
    before: Ints
    after: Ints
    pair_sensor: Ints
    pair_in_twins: Any  # (pairs, worlds × interventions)


@lru_cache(maxsize=8)
def _parts(vault: Vault) -> _Parts:
    def distinct(keys: Ints) -> tuple[Ints, Any]:
        found, index = np.unique(keys, return_inverse=True)
        used = np.zeros((len(found), len(keys)), np.float32)
        used[index.reshape(keys.shape), np.arange(len(keys))[:, None]] = 1
        return found, used

    table, sensor = worlds(len(vault.causes)), vault.settings[0]
    by_world = vault.setting(table, np.zeros(len(vault.sensors), dtype=bool))
    twins = by_world[:, None] * len(sensor) + by_world[world_index(intervened(table))]
    rows, row_in_world = distinct(by_world)
    pairs, pair_in_twins = distinct(twins.reshape(-1, len(vault.sensors)))
    before, after = np.divmod(pairs, len(sensor))
    return _Parts(rows, sensor[rows], row_in_world, before, after, sensor[before], pair_in_twins)


def _shift(vault: Vault, readings: Floats) -> Ints:
    """(..., sensors): how far the sensors that are on move their children's rows."""
    nothing, on = np.zeros(len(vault.causes), dtype=bool), readings > 0.5
    return vault.setting(nothing, on) - vault.setting(nothing, np.zeros(on.shape[-1], dtype=bool))


def _look_up(values: Array, index: Ints) -> Array:
    """Values (reporters, cells) and an index (N, ...) → (N, reporters, ...)."""
    xp = library(values)
    cells = index[:, None] + values.shape[1] * np.arange(len(values)).reshape(
        -1, *[1] * (index.ndim - 1)
    )
    return xp.take(values, xp.asarray(cells))


def _over_sensors(chances: Array, used: Any) -> Array:
    xp = library(chances)
    return xp.exp(xp.log(chances) @ xp.asarray(used, dtype=chances.dtype))
