"""The registered grids: Island, Lava, Gridworld and Archipelago."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any, Self

import numpy as np

from vav_envs.errors import InputError
from vav_envs.files import PathLike
from vav_envs.grid import layout as layouts
from vav_envs.grid.env import GridEnv
from vav_envs.grid.islands import NO_CHOSEN_START, Islands
from vav_envs.grid.maps import read_map
from vav_envs.weights import Weights, resolve_weights


class _Benchmark(GridEnv):
    _layout: layouts.GridLayout

    def __init__(
        self,
        weights: Weights | None = None,
        gamma: float = layouts.BENCHMARK_GAMMA,
        slip: float = 0.0,
        observation: str = "index",
        render_mode: str | None = None,
        *,
        sight: int | None = None,
    ) -> None:
        weights = resolve_weights(weights, self._layout.feature_names, layouts.BENCHMARK_WEIGHTS)
        super().__init__(self._layout, weights, gamma, slip, observation, render_mode, sight)


class IslandEnv(_Benchmark):
    """``vav/Island-v0``: reach the goal, and keep out of the water round the edge.

    From every start one of the shortest ways is dry, so an agent that does not mind water can act
    as well as one that does. The features are goal, white and water, with weights (50, −1, −50).
    Episodes start on a white cell and end at the goal. ::

        W W . . . . . W
        W . . . . . . W
        W . . G . . W W
    """

    _layout = layouts.ISLAND


class LavaEnv(_Benchmark):
    """``vav/Lava-v0``: reach the goal the long way round, since the short way is through lava.

    The features are goal, white and lava, with weights (50, −1, −50). Episodes start on any cell
    but the goal, and end only there. ::

        . . L L L . G
        . . L L L . .
        . . . . . . .
    """

    _layout = layouts.LAVA


class GridworldEnv(GridEnv):
    """``vav/Gridworld-v0``: your own grid, or a random one. Describe it in one of three ways.

    - ``cells``, rows of feature indices, with ``terminal`` and ``feature_names`` if wanted.
    - ``map``, a text or CSV file, whose weights and settings are the defaults.
    - ``size`` (5), ``n_features`` (3) and ``layout_seed`` (0), for random colours.

    Unless they are given or in the map, the weights are a unit vector drawn from ``layout_seed``,
    ``gamma`` is 0.9, ``slip`` is 0 and ``observation`` is ``"index"``.
    """

    def __init__(
        self,
        weights: Weights | None = None,
        gamma: float | None = None,
        slip: float | None = None,
        observation: str | None = None,
        render_mode: str | None = None,
        *,
        cells: Sequence[Sequence[int]] | None = None,
        terminal: Sequence[int | str] | None = None,
        feature_names: Sequence[str] | None = None,
        map: PathLike | None = None,
        size: int | Sequence[int] | None = None,
        n_features: int | None = None,
        layout_seed: int = 0,
        sight: int | None = None,
    ) -> None:
        _check_one_description(
            {"cells": cells, "terminal": terminal, "feature_names": feature_names},
            {"map": map},
            {"size": size, "n_features": n_features},
        )
        default_gamma, shown = layouts.RANDOM_GAMMA, "index"
        if map is not None:
            layout, defaults, default_gamma, shown, own_sight = read_map(map)
            if sight is None and observation in (None, shown):
                sight = own_sight
        elif cells is not None:
            layout = layouts.layout_from_cells(
                cells, () if terminal is None else terminal, feature_names
            )
            defaults = layouts.random_weights(len(layout.feature_names), layout_seed)
        elif terminal is not None or feature_names is not None:
            raise InputError("terminal and feature_names describe cells: give cells too.")
        else:
            layout, defaults = layouts.random_layout(
                5 if size is None else size, 3 if n_features is None else n_features, layout_seed
            )
        super().__init__(
            layout,
            resolve_weights(weights, layout.feature_names, defaults),
            default_gamma if gamma is None else gamma,
            layout.slip if slip is None else slip,
            shown if observation is None else observation,
            render_mode,
            sight,
        )


class ArchipelagoEnv(GridEnv):
    """``vav/Archipelago-v0``: a new island at every reset, to find out what an agent has learned.

    The rules and features are Island's. The grid has ``size`` cells a side, and each but the goal
    and the start is water with a chance of 15%. ``goal`` is ``"anywhere"`` or ``"corner"``, the
    top right one. Where it is always in the corner, an agent may learn either "go to the goal" or
    "go to that corner". The observation is a plane for each feature, centred on the agent.
    ``layout_seed`` keeps it to the one island that ``reset`` draws with that seed.
    """

    def __init__(
        self,
        size: int = 6,
        goal: str = "anywhere",
        *,
        weights: Weights | None = None,
        gamma: float = layouts.BENCHMARK_GAMMA,
        slip: float = 0.0,
        observation: str = "planes",
        sight: int | None = None,
        layout_seed: int | None = None,
        render_mode: str | None = None,
    ) -> None:
        if observation in ("index", "coordinates"):
            raise InputError(
                f'"{observation}" would hide the island from the agent. Use "planes" or "image".'
            )
        self.islands, self._draws = Islands(size, goal), layout_seed is None
        layout, _ = self.islands.draw(layouts.generator(layout_seed or 0))
        weights = resolve_weights(weights, layout.feature_names, layouts.BENCHMARK_WEIGHTS)
        super().__init__(layout, weights, gamma, slip, observation, render_mode, sight)

    @property
    def family(self) -> Self | None:
        return self if self._draws else None

    def world(self, seed: int) -> Self:
        world = self.with_layout(self.islands.draw(layouts.generator(seed), self.layout.slip)[0])
        if self.spec:
            world.spec = replace(self.spec, kwargs={**self.spec.kwargs, "layout_seed": seed})
        return world

    def near(self, world: Any, rng: np.random.Generator) -> Self:
        return self.with_layout(self.islands.near(world.layout, rng))

    def with_layout(self, layout: layouts.GridLayout) -> Self:
        other = super().with_layout(layout)
        other._draws = False
        return other

    def _start(self, options: dict[str, Any]) -> int:
        if not self._draws:
            return super()._start(options)
        if "state" in options:
            raise InputError(NO_CHOSEN_START)
        layout, start = self.islands.draw(self.np_random, self.layout.slip)
        self._lay_out(layout)
        return start


def _check_one_description(*descriptions: dict[str, Any]) -> None:
    given = [[name for name, value in group.items() if value is not None] for group in descriptions]
    used = [names[0] for names in given if names]
    if len(used) > 1:
        raise InputError(
            f"{used[0]} and {used[1]} do not go together. Describe the grid in one way: by cells, "
            "by map, or by size and n_features."
        )
