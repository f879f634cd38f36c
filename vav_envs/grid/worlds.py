"""The registered grids: Island, Lava and Gridworld."""

from collections.abc import Sequence
from typing import Any

from vav_envs.errors import InputError
from vav_envs.files import PathLike
from vav_envs.grid import layout as layouts
from vav_envs.grid.env import GridEnv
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
    ) -> None:
        weights = resolve_weights(weights, self._layout.feature_names, layouts.BENCHMARK_WEIGHTS)
        super().__init__(self._layout, weights, gamma, slip, observation, render_mode)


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
    - ``map``, a text or CSV file, whose weights, ``gamma`` and ``slip`` are the defaults.
    - ``size`` (5), ``n_features`` (3) and ``layout_seed`` (0), for random colours.

    Unless they are given or in the map, the weights are a unit vector drawn from ``layout_seed``,
    ``gamma`` is 0.9 and ``slip`` is 0.
    """

    def __init__(
        self,
        weights: Weights | None = None,
        gamma: float | None = None,
        slip: float | None = None,
        observation: str = "index",
        render_mode: str | None = None,
        *,
        cells: Sequence[Sequence[int]] | None = None,
        terminal: Sequence[int | str] | None = None,
        feature_names: Sequence[str] | None = None,
        map: PathLike | None = None,
        size: int | Sequence[int] | None = None,
        n_features: int | None = None,
        layout_seed: int = 0,
    ) -> None:
        _check_one_description(
            {"cells": cells, "terminal": terminal, "feature_names": feature_names},
            {"map": map},
            {"size": size, "n_features": n_features},
        )
        default_gamma = layouts.RANDOM_GAMMA
        if map is not None:
            from vav_envs.grid.maps import read_map

            layout, defaults, default_gamma = read_map(map)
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
            observation,
            render_mode,
        )


def _check_one_description(*descriptions: dict[str, Any]) -> None:
    given = [[name for name, value in group.items() if value is not None] for group in descriptions]
    used = [names[0] for names in given if names]
    if len(used) > 1:
        raise InputError(
            f"{used[0]} and {used[1]} do not go together. Describe the grid in one way: by cells, "
            "by map, or by size and n_features."
        )
