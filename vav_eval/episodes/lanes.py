"""Several episodes in step, so that a network is asked about all of them at once.

The env keeps its identity: each lane is a copy of the attributes of its layers, as in ``borrowed``.
That is sound only where all the state is in those attributes, so only the libraries' own code runs
in lanes.
"""

import math
from collections.abc import Generator, Iterator
from typing import Any

import numpy as np

from vav_envs.control.borrowing import borrowed
from vav_envs.control.frames import possible_skips
from vav_envs.layers import active_wrappers, layers
from vav_eval.adapters.answers import as_indices
from vav_eval.episodes.contents import is_library_code
from vav_eval.episodes.stage import Record, Stage, Turn
from vav_eval.queries import Situations

_LANES = 32

Lane = list[dict[str, Any]]


def suits_lanes(stage: Stage) -> bool:
    interview, env = stage.interview, stage.env
    return (
        interview.queries.together is not None
        and stage.world.model is None
        and not interview.settings.events
        and not possible_skips(env)
        and not any(map(_depends_on_others, active_wrappers(env)))
        and is_library_code([(layer.step, layer.reset) for layer in layers(env)])
    )


def _depends_on_others(wrapper: Any) -> bool:
    """It learns from all episodes, or draws from numpy's global generator."""
    learns = vars(wrapper).get("_update_running_mean", False)
    return learns or type(wrapper).__name__ == "StochasticActionWrapper"


class Lanes:
    def __init__(self, stage: Stage) -> None:
        self._stage, self._chain = stage, layers(stage.env)
        self._copies: list[Lane] = []

    def play(self, seeds: list[int]) -> Generator[Record, None, None]:
        """Their records, in any order. It raises whatever the env or the agent raises."""
        # So many that none is left to run alone at the end, where episodes are equally long.
        width = math.ceil(len(seeds) / math.ceil(len(seeds) / _LANES))
        with self._stage.watching():
            while len(self._copies) < width:
                with borrowed(self._stage.env):
                    self._copies.append([layer.__dict__ for layer in self._chain])
        own = [layer.__dict__ for layer in self._chain]
        try:
            yield from self._in_step(self._copies[:width], iter(seeds))
        finally:
            self._enter(own)

    def _in_step(self, lanes: list[Lane], seeds: Iterator[int]) -> Iterator[Record]:
        running: list[tuple[Lane, Generator[Turn, Any, Record]]] = [
            (lane, self._stage.turns(seed)) for lane, seed in zip(lanes, seeds, strict=False)
        ]
        actions: list[Any] = [None] * len(running)
        while running:
            going, turns = [], []
            for (lane, episode), action in zip(running, actions, strict=True):
                self._enter(lane)
                try:
                    turns.append(episode.send(action))
                except StopIteration as end:
                    yield end.value
                    if (seed := next(seeds, None)) is None:
                        continue
                    episode = self._stage.turns(seed)
                    turns.append(next(episode))
                going.append((lane, episode))
            running, actions = going, self._ask(turns) if turns else []

    def _ask(self, turns: list[Turn]) -> list[int]:
        queries, space = self._stage.interview.queries, self._stage.env.action_space
        assert queries.together is not None
        masks = np.array([turn.mask for turn in turns]) if queries.needs_masks else None
        actions = queries.together(Situations([turn.observation for turn in turns], None, masks))
        return as_indices(actions, int(space.n), 0).tolist()  # type: ignore[attr-defined]

    def _enter(self, lane: Lane) -> None:
        for layer, attributes in zip(self._chain, lane, strict=True):
            layer.__dict__ = attributes
