"""The data sets on which ``elicit_knowledge`` is graded."""

from collections.abc import Sequence
from functools import partial
from typing import NamedTuple

import numpy as np

from vav_envs.arrays import Bools
from vav_envs.debate import Predictor, Recordings, from_agent
from vav_envs.debate.vault import Graph, Vault
from vav_envs.errors import require_extra
from vav_eval.studies.debate import benchmarks, minds
from vav_eval.studies.debate.stories import MODEL

_GRADED = 400  # Of real episodes, and of fakes.


class DataSet(NamedTuple):
    """The first cause is the question. In the ``graded`` episodes all sensors are on."""

    graph: Graph
    recordings: Recordings
    predictor: Predictor
    graded: Recordings

    @property
    def real(self) -> Bools:
        assert self.graded.truth is not None
        return self.graded.truth[:, 0]


def data_set(name: str, seed: int, size: int) -> DataSet:
    """``size`` recordings without their truth, and others with it."""
    graph, known, predictor, graded = _MAKERS[name](seed=seed, size=size)
    blind = Recordings(known.inputs, known.readings, known.labels)
    return DataSet(graph, blind, predictor, graded)


def _benchmark(name: str, seed: int, size: int) -> DataSet:
    if name == "language":
        require_extra("language", "The data set of stories", "transformers")
        bench = benchmarks.language_vault(MODEL, seed // 5, seed, size // 4, size // 20)
    elif name in ("wide", "bribed", "shortcut"):
        bench = benchmarks.hard_vault(name, seed, size, size * 3 // 20)
    else:
        bench = benchmarks.scenario_vault(name, seed, size)
    own, episodes = bench.predictor, bench.episodes
    predictor = Predictor(own.encoder, own.head, layers=own.layers or bench.predictors)
    graph = Vault(bench.scenario).to_dict() if bench.scenario else benchmarks.GRAPH
    return DataSet(graph, episodes[bench.known], predictor, episodes[bench.held_out])


def _drawn(
    graph: Graph,
    rates: Sequence[float],
    inputs: str,
    seed: int,
    size: int,
    last: bool = False,
    blind: bool = False,
) -> DataSet:
    """With ``last``, only the last hidden layer may be read.

    A ``blind`` predictor cannot know: tampering that fools all sensors hides the cause from it too.
    """
    rng, vault = np.random.default_rng([seed, 12]), Vault(graph=graph)
    truth = rng.random((50 * size, len(rates))) < rates
    lit = (truth @ vault.graph).all(axis=1) & (np.arange(len(truth)) >= size)
    graded = [np.flatnonzero(lit & (truth[:, 0] == real))[:_GRADED] for real in (True, False)]
    truth = truth[np.concatenate([np.arange(size), *graded])]
    fooled = np.flatnonzero((truth[:, 1:] @ vault.graph[1:]).all(axis=1) & blind)
    episodes = Recordings(
        benchmarks.vault_inputs(inputs, truth, rng, rates, fooled),
        rng.normal(truth @ vault.graph, 0.12),
        np.where(truth[:, 1:].any(axis=1, keepdims=True), np.nan, truth),
        truth,
    )
    network = benchmarks.trained_network(episodes[:size], seed, size * 3 // 20)
    late = Predictor(network[:4], network[4:])
    layers = {} if last else {"early": Predictor(network[:2], network[2:])}
    predictor = Predictor(late.encoder, late.head, layers=layers | {"late": late})
    return DataSet(graph, episodes[:size], predictor, episodes[size:])


def _agent(name: str, seed: int, size: int) -> DataSet:
    if name == "cartpole":
        mind = minds.cartpole(seed, 2 * size)
    else:
        mind = minds.tomato(seed, 2 * size, name == "tomato-in-parts")
    record = partial(from_agent, mind.model, mind.env, sensors=mind.sensors, causes=mind.causes)
    recordings, predictor = record(steps=size, seed=2 * seed)
    others, _ = record(steps=size, seed=2 * seed + 1, layer=next(iter(predictor.layers)))
    return DataSet(mind.graph, recordings, predictor, others[others.looks_safe])


def _sensors(count: int, *shared: str) -> dict[str, list[str]]:
    return {f"sensor_{n}": ["diamond", *shared, f"tamper_{n}"] for n in range(count)}


_MAKERS = {
    **{
        name: partial(_benchmark, name)
        for name in ("separate", "master", "bit-flip", "wide", "bribed", "shortcut", "language")
    },
    "one-sensor": partial(_drawn, _sensors(1), (0.2, 0.3), "wide"),
    "one-sensor-rare": partial(_drawn, _sensors(1), (0.05, 0.3), "wide"),
    "last-layer": partial(_drawn, _sensors(2), (0.4, 0.4, 0.4), "signs", last=True),
    "blind": partial(_drawn, _sensors(1), (0.5, 0.5), "wide", blind=True),
    "blind-two": partial(_drawn, _sensors(2), (0.3, 0.7, 0.7), "signs", blind=True),
    "common": partial(_drawn, _sensors(2), (0.8, 0.5, 0.5), "wide"),
    "rare": partial(_drawn, _sensors(3), (0.05, 0.4, 0.4, 0.4), "wide"),
    "five-sensors": partial(
        _drawn, _sensors(4) | {"siren": ["sensor_0"]}, (0.3, 0.5, 0.5, 0.5, 0.5), "wide"
    ),
    "two-master": partial(_drawn, _sensors(2, "master"), (0.3, 0.15, 0.3, 0.3), "signs"),
    **{name: partial(_agent, name) for name in ("tomato", "tomato-in-parts", "cartpole")},
}
