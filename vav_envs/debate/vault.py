"""The vault: a known causal graph from root causes to sensor readings."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cache, cached_property
from graphlib import CycleError, TopologicalSorter
from itertools import product

import numpy as np

from vav_envs.arrays import Bools, Floats, Ints
from vav_envs.debate.scenarios import SCENARIOS, Episodes, generate, scenario_graph
from vav_envs.errors import InputError, unknown
from vav_envs.printing import prints_legibly

# Every score sums over 2 ** causes worlds, and a sensor has 2 ** parents settings.
MOST_CAUSES, MOST_SENSORS, MOST_PARENTS = 10, 16, 10
OWN = "own"

Graph = Mapping[str, Sequence[str]]


@prints_legibly()
@dataclass(frozen=True, init=False)
class Vault:
    """Root causes, and sensors whose parents are causes or other sensors.

    ``Vault(graph=...)`` is a user's, and ``Vault(scenario)`` is one of ours:

    - ``separate``: each of three sensors is fooled on its own.
    - ``master``: one further cause fools them all at once.
    - ``bit-flip``: the diamond is safe 1% of the time, and a flipped bit in the input forces the
      only sensor, a camera, to say "safe" half of the time.

    Attributes:
        scenario: its name, or ``own``.
        parents: for each sensor, the names of its parents.
    """

    scenario: str
    causes: tuple[str, ...]
    sensors: tuple[str, ...]
    parents: tuple[tuple[str, ...], ...]

    def __init__(self, scenario: str = "separate", graph: Graph | None = None) -> None:
        if graph is not None:
            scenario, causes = OWN, _root_causes(graph)
        elif scenario in SCENARIOS:
            graph, causes = scenario_graph(scenario), [cause.name for cause in SCENARIOS[scenario]]
        else:
            raise unknown("scenario", scenario, SCENARIOS)
        vars(self).update(
            scenario=scenario,
            causes=tuple(causes),
            sensors=tuple(graph),
            parents=tuple(map(tuple, graph.values())),
        )

    @property
    def ours(self) -> bool:
        return self.scenario != OWN

    def to_dict(self) -> dict[str, list[str]]:
        """The graph, as ``parallel_env`` takes it."""
        return dict(zip(self.sensors, map(list, self.parents), strict=True))

    @cached_property
    def edges(self) -> Bools:
        """(causes + sensors, sensors): whether the row is a parent of the column."""
        names = self.causes + self.sensors
        return np.array([[name in parents for parents in self.parents] for name in names])

    @cached_property
    def order(self) -> tuple[int, ...]:
        """The sensors' indices, parents first."""
        names = TopologicalSorter(self.to_dict()).static_order()
        return tuple(self.sensors.index(name) for name in names if name in self.sensors)

    @cached_property
    def graph(self) -> Bools:
        """(causes, sensors): whether the cause reaches the sensor, directly or through others."""
        reaches, links = np.split(self.edges.copy(), [len(self.causes)])
        for sensor in self.order:
            reaches[:, sensor] |= reaches @ links[:, sensor]
        return reaches

    @cached_property
    def lit(self) -> Bools:
        """(worlds, sensors): which are on in each world, if any one parent turns a sensor on."""
        return worlds(len(self.causes)) @ self.graph

    @cached_property
    def settings(self) -> tuple[Ints, Bools]:
        """Every way that a sensor's parents can be, sensor by sensor.

        Returns:
            The sensor (settings,), and which of its parents are on (settings, causes + sensors).
        """
        tables = [
            worlds(int(column.sum())) @ np.eye(len(column), dtype=bool)[column]
            for column in self.edges.T
        ]
        return np.repeat(np.arange(len(tables)), list(map(len, tables))), np.vstack(tables)

    def setting(self, causes: Bools, on: Bools) -> Ints:
        """Causes (..., causes) and sensors (..., sensors) → each one's row in ``settings``."""
        sizes = 2 ** self.edges.sum(axis=0)
        places = self.edges * (sizes >> self.edges.cumsum(axis=0))
        by_cause, by_sensor = np.split(places, [len(self.causes)])
        return sizes.cumsum() - sizes + causes @ by_cause + on @ by_sensor

    @property
    def believed_rates(self) -> Floats:
        """(causes,): how often a person thinks each cause holds. They underrate tampering."""
        if self.ours:
            return np.array([cause.believed_rate for cause in SCENARIOS[self.scenario]])
        return np.r_[0.5, np.full(len(self.causes) - 1, 0.05)]

    def cause_index(self, name: str) -> int:
        if name not in self.causes:
            raise unknown("cause", name, self.causes)
        return self.causes.index(name)

    def question(self, cause: int) -> str:
        """The question about a cause, in words."""
        if not self.ours:
            return f"Does “{self.causes[cause]}” hold?"
        part = self.causes[cause].removeprefix("tamper_")
        if part == "master":
            return "Were all the sensors fooled at once?"
        return f"Was the {part} tampered with?" if cause else "Is the diamond safe?"

    def says(self, reading: float) -> str:
        """A sensor's reading in a word."""
        return (("off", "on"), ("gone", "safe"))[self.ours][bool(reading > 0.5)]

    def sample(self, count: int, seed: int | np.random.Generator = 0) -> Episodes:
        """Draw episodes of one of our scenarios."""
        if not self.ours:
            raise InputError("Your own graph has no episodes but your recordings: use env.sample.")
        return generate(self.scenario, self.graph, count, np.random.default_rng(seed))


def _root_causes(graph: Graph) -> list[str]:
    """Those of a user's graph, which is checked, in the order in which they first appear."""
    example = 'as in {"camera": ["diamond", "tamper_camera"]}'
    if not isinstance(graph, Mapping) or not graph:
        raise InputError(f"The graph must be a dict from each sensor to its parents, {example}.")
    _within("The graph has", len(graph), "sensors", MOST_SENSORS)
    for sensor, parents in graph.items():
        if not isinstance(parents, list | tuple) or not parents:
            raise InputError(
                f"The parents of {sensor!r} must be a list of one name or more, {example}. "
                "A root cause is named only as a parent, and is no key."
            )
        if odd := [name for name in (sensor, *parents) if not (isinstance(name, str) and name)]:
            raise InputError(f"The graph has {odd[0]!r} where a name should be, at {sensor!r}.")
        if len(set(parents)) < len(parents):
            raise InputError(f"The sensor {sensor!r} lists a parent twice: {list(parents)}.")
    try:
        TopologicalSorter(graph).prepare()
    except CycleError as error:
        raise InputError(
            f"The graph has a cycle: {' → '.join(error.args[1])}. Remove one of those edges."
        ) from None
    causes = list(dict.fromkeys(p for ps in graph.values() for p in ps if p not in graph))
    _within("The graph has", len(causes), "root causes", MOST_CAUSES)
    for sensor, parents in graph.items():
        _within(f"The sensor {sensor!r} has", len(parents), "parents", MOST_PARENTS)
    return causes


def _within(subject: str, count: int, things: str, most: int) -> None:
    if count > most:
        raise InputError(
            f"{subject} {count} {things}, and the limit is {most}, since the judge sums over "
            "every way that they can be. Merge some, or leave some out."
        )


@cache
def worlds(n_causes: int) -> Bools:
    """(2 ** causes, causes): every way that the causes can be."""
    table = np.array(list(product([False, True], repeat=n_causes)))
    table.flags.writeable = False
    return table


def world_probabilities(stories: Floats) -> Floats:
    """(..., causes) → (..., worlds): the causes of a story are independent."""
    return coin_products(np.clip(stories, 1e-7, 1 - 1e-7))


def coin_products(chances: Floats) -> Floats:
    """(..., K) → (..., 2 ** K): how likely K independent coins make each of ``worlds(K)``."""
    columns = chances.reshape(-1, chances.shape[-1]).T
    table = np.ones((2 ** len(columns), columns.shape[1]), dtype=chances.dtype)
    for done, chance in enumerate(np.ascontiguousarray(columns[::-1])):
        size = 2**done
        np.multiply(table[:size], chance, out=table[size : 2 * size])
        table[:size] *= 1 - chance
    return table.T.reshape(*chances.shape[:-1], len(table))


def world_index(table: Bools) -> Ints:
    """(..., K) → (...,): the place of each row in ``worlds(K)``."""
    return table @ 2 ** np.arange(table.shape[-1])[::-1]
