"""Many copies of a grid, stepped as arrays: step for step the same as the single envs."""

from collections.abc import Sequence
from typing import Any

import gymnasium as gym
import numpy as np
from gymnasium.utils import seeding
from gymnasium.vector.utils import batch_space

from vav_envs.arrays import Floats, Ints
from vav_envs.autoreset import NEXT_STEP
from vav_envs.errors import InputError, unknown
from vav_envs.grid.env import GridEnv, bad_action, check_state
from vav_envs.grid.islands import NO_CHOSEN_START, island
from vav_envs.grid.observations import ImageView, PlaneView
from vav_envs.grid.worlds import ArchipelagoEnv, GridworldEnv, IslandEnv, LavaEnv

_BLOCK = 256


class _Dice:
    """Each env's own stream of uniform numbers, drawn a block at a time."""

    def __init__(self, count: int, block: int = _BLOCK) -> None:
        self._generators: list[np.random.Generator | None] = [None] * count
        self._blocks = np.empty((count, block))
        self._used = np.full(count, block)

    def seed(self, env: int, seed: int) -> None:
        self._generators[env] = seeding.np_random(int(seed))[0]
        self._used[env] = self._blocks.shape[1]

    def roll(self, envs: Ints) -> Floats:
        for env in envs[self._used[envs] == self._blocks.shape[1]].tolist():
            self._refill(env)
        used = self._used[envs]
        self._used[envs] = used + 1
        return self._blocks[envs, used]

    def roll_many(self, envs: Ints, count: int) -> Floats:
        """(envs, count), where that is no more than a block."""
        for env in envs[self._used[envs] > self._blocks.shape[1] - count].tolist():
            self._refill(env)
        used = self._used[envs]
        self._used[envs] = used + count
        return self._blocks[envs[:, None], used[:, None] + np.arange(count)]

    def _refill(self, env: int) -> None:
        generator = self._generators[env] = self._generators[env] or np.random.default_rng()
        block, used = self._blocks[env], self._used[env]
        block[: len(block) - used] = block[used:]
        generator.random(out=block[len(block) - used :])
        self._used[env] = 0


class GridVectorEnv(gym.vector.VectorEnv[Any, Any, Any]):
    """Takes the single env's arguments. An env that has ended is reset by its next step."""

    metadata = {  # noqa: RUF012
        "autoreset_mode": NEXT_STEP,
        "render_modes": ["rgb_array", "ansi"],
        "render_fps": GridEnv.metadata["render_fps"],
    }
    single_env: type[GridEnv]

    def __init__(
        self, num_envs: int = 1, max_episode_steps: int | None = None, **arguments: Any
    ) -> None:
        if not isinstance(num_envs, int | np.integer) or num_envs < 1:
            raise InputError(f"num_envs must be a positive whole number, but got {num_envs!r}.")
        self.render_mode: str | None = arguments.get("render_mode")
        if self.render_mode not in (None, *self.metadata["render_modes"]):
            raise unknown("vector render mode", self.render_mode, self.metadata["render_modes"])
        grid: GridEnv = self.single_env(**arguments)
        self._grid = grid
        self.num_envs = int(num_envs)
        self.layout, self.feature_names = grid.layout, grid.feature_names
        self.weights, self.gamma = grid.weights, grid.gamma
        self.single_observation_space = grid.observation_space
        self.single_action_space = grid.action_space
        self.observation_space = batch_space(grid.observation_space, self.num_envs)
        self.action_space = batch_space(grid.action_space, self.num_envs)
        # As for gym.make, -1 means no time limit.
        self._time_limit = np.inf if max_episode_steps in (None, -1) else max_episode_steps
        self._successors = self.layout.successors().ravel()
        self._colours = self.layout.cells.ravel()
        self._ends = np.isin(np.arange(len(self.feature_names)), self.layout.terminal)
        self._starts = np.flatnonzero(self.layout.starts)
        self._one_hot = np.eye(len(self.feature_names))
        self._dice = _Dice(self.num_envs)
        self._everyone = np.arange(self.num_envs)
        self._states: Any = None
        self._elapsed = np.zeros(self.num_envs, dtype=np.int64)
        self._ended = np.zeros(self.num_envs, dtype=bool)

    def reset(
        self,
        *,
        seed: int | Sequence[int | None] | None = None,
        options: dict[str, Any] | None = None,
    ) -> tuple[Any, dict[str, Any]]:
        """Env ``i`` gets ``seed + i``. The options are ``state`` and ``reset_mask``."""
        options = options or {}
        envs = self._chosen(options.get("reset_mask"))
        state = check_state(options["state"], self.layout) if "state" in options else None
        seeds = self._seeds(seed)
        for env in envs.tolist():
            if (own := seeds[env]) is not None:
                self._dice.seed(env, own)
        if self._states is None:
            self._states = np.zeros(self.num_envs, dtype=np.int32)
        self._states[envs] = self._begin(envs) if state is None else state
        self._elapsed[envs] = 0
        self._ended[envs] = False
        return self._observe(), {}

    def step(self, actions: Any) -> tuple[Any, Any, Any, Any, dict[str, Any]]:
        if self._states is None:
            raise gym.error.ResetNeeded("Call reset() before step().")
        directions = self._checked(actions)
        restarting, moving = np.flatnonzero(self._ended), ~self._ended
        if slip := self.layout.slip:
            draws = np.ones(self.num_envs)
            draws[moving] = self._dice.roll(np.flatnonzero(moving))
            directions = (directions + 2 * (draws < slip / 2) - (draws < slip)) & 3
        states = self._successors.take(self._states * 4 + directions)
        states[restarting] = self._begin(restarting)
        colours = self._colours_at(states)
        rewards, features = self.weights.take(colours), self._one_hot.take(colours, axis=0)
        rewards[restarting] = features[restarting] = 0
        self._elapsed += 1
        self._elapsed[restarting] = 0
        terminated, truncated = self._ends.take(colours), self._elapsed >= self._time_limit
        self._states, self._ended = states, terminated | truncated
        info = {"features": features, "_features": moving} if len(restarting) < len(states) else {}
        return self._observe(), rewards, terminated, truncated, info

    def render(self) -> tuple[Any, ...] | None:
        frames = []
        for env in range(self.num_envs):
            grid = self._grid_of(env)
            grid.state = None if self._states is None else int(self._states[env])
            frames.append(grid.render())
        return tuple(frames) if self.render_mode else None

    def _begin(self, envs: Ints) -> Ints:
        """Where new episodes of these envs start."""
        return self._starts[(self._dice.roll(envs) * len(self._starts)).astype(np.intp)]

    def _colours_at(self, states: Ints) -> Ints:
        return self._colours.take(states)

    def _observe(self) -> Any:
        return self._grid.view.many(self._states)

    def _grid_of(self, env: int) -> GridEnv:
        return self._grid

    def _checked(self, actions: Any) -> Ints:
        array = np.asarray(actions)
        if array.shape != (self.num_envs,):
            raise InputError(
                f"Expected {self.num_envs} actions, one for each env, not the shape {array.shape}."
            )
        if array.dtype.kind not in "iu":
            raise bad_action(array.tolist()[0])
        if (wrong := array >> 2).any():
            raise bad_action(array[wrong != 0][0].item())
        return array.astype(np.intp, copy=False)

    def _chosen(self, mask: Any) -> Ints:
        if mask is None:
            return self._everyone
        if np.shape(mask) != (self.num_envs,) or np.asarray(mask).dtype != bool:
            raise InputError(f"reset_mask must be {self.num_envs} booleans, one for each env.")
        if self._states is None and not np.all(mask):
            raise gym.error.ResetNeeded("Reset every env before resetting only some.")
        return np.flatnonzero(mask)

    def _seeds(self, seed: Any) -> Sequence[int | None]:
        if seed is None:
            return [None] * self.num_envs
        if isinstance(seed, int | np.integer):
            super().reset(seed=int(seed))
            return range(int(seed), int(seed) + self.num_envs)
        if len(seed) != self.num_envs:
            raise InputError(f"Expected one seed, or {self.num_envs}, but got {len(seed)}.")
        return seed


class IslandVectorEnv(GridVectorEnv):
    single_env = IslandEnv


class LavaVectorEnv(GridVectorEnv):
    single_env = LavaEnv


class GridworldVectorEnv(GridVectorEnv):
    single_env = GridworldEnv


class ArchipelagoVectorEnv(GridVectorEnv):
    """Each env has an island of its own."""

    single_env = ArchipelagoEnv
    _grid: ArchipelagoEnv

    def __init__(
        self, num_envs: int = 1, max_episode_steps: int | None = None, **arguments: Any
    ) -> None:
        super().__init__(num_envs, max_episode_steps, **arguments)
        self._dice = _Dice(self.num_envs, max(_BLOCK, 16 * self._grid.islands.n_draws))
        self._cells = np.repeat(self.layout.cells[None], self.num_envs, axis=0)
        if isinstance(view := self._grid.view, PlaneView):
            self._padded = view.padded(self._cells)

    def reset(
        self,
        *,
        seed: int | Sequence[int | None] | None = None,
        options: dict[str, Any] | None = None,
    ) -> tuple[Any, dict[str, Any]]:
        if self._grid.family and "state" in (options or {}):
            raise InputError(NO_CHOSEN_START)
        return super().reset(seed=seed, options=options)

    def _begin(self, envs: Ints) -> Ints:
        if not self._grid.family:
            return super()._begin(envs)
        islands = self._grid.islands
        cells, starts = islands.from_draws(self._dice.roll_many(envs, islands.n_draws))
        self._cells[envs] = cells
        if isinstance(view := self._grid.view, PlaneView):
            self._padded[envs] = view.padded(cells)
        return starts

    def _colours_at(self, states: Ints) -> Ints:
        return self._cells.reshape(self.num_envs, -1)[self._everyone, states]

    def _observe(self) -> Any:
        if isinstance(view := self._grid.view, PlaneView):
            return view.each(self._padded, self._everyone, self._states)
        pairs = zip(self._cells, self._states.tolist(), strict=True)
        return np.stack([ImageView(island(cells, 0.0)).one(state) for cells, state in pairs])

    def _grid_of(self, env: int) -> GridEnv:
        return self._grid.with_layout(island(self._cells[env].copy(), self.layout.slip))
