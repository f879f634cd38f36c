"""An env's own pictures of its states, for worlds that are not our grids."""

import warnings
from collections.abc import Sequence
from typing import Any

import numpy as np
import PIL.Image
from gymnasium.utils.env_checker import data_equivalence
from scipy.sparse import csgraph

from vav_envs.arrays import Image, Ints
from vav_envs.drawing.window import off_screen
from vav_envs.grid.env import GridEnv
from vav_envs.reading.snapshot import borrowed
from vav_envs.tabular.model import TabularModel
from vav_eval.world import World

_SIZE = (400, 320)


def own_frames(world: World, states: Sequence[int] | Ints) -> list[Image]:
    """A frame for each state, or none at all if the env cannot be put in them and drawn."""
    if world.env is None or world.model is None:
        return []
    if "rgb_array" not in world.env.metadata.get("render_modes", ()):
        return []
    try:
        with warnings.catch_warnings(action="ignore"), off_screen(), borrowed(world.env) as env:
            env.unwrapped.render_mode = "rgb_array"
            return [_frame(env, world.model, int(state)) for state in states]
    except Exception:
        # This is the user's drawing code, and the tables say all that the frames would.
        return []


def _frame(env: Any, model: TabularModel, state: int) -> Image:
    observation, _ = env.reset(seed=0)
    base = env.unwrapped
    if hasattr(base, "P") and hasattr(base, "s"):
        base.s = state
    else:
        if isinstance(base, GridEnv):
            observation, _ = env.reset(options={"state": state})
        else:
            for action in _actions_to(model, state):
                observation, *_ = env.step(action + model.first_action)
        if not data_equivalence(np.asarray(observation), np.asarray(model.observation(state))):
            raise LookupError("The env is not in the state that was meant.")
    frame = PIL.Image.fromarray(np.asarray(base.render(), dtype=np.uint8)).convert("RGB")
    zoom = min(_SIZE[0] / frame.width, _SIZE[1] / frame.height)
    method = PIL.Image.Resampling.NEAREST if zoom > 1 else PIL.Image.Resampling.LANCZOS
    return np.array(frame.resize((round(zoom * frame.width), round(zoom * frame.height)), method))


def _actions_to(model: TabularModel, state: int) -> list[int]:
    """The shortest way from the start of a deterministic world."""
    successors, start = model.dynamics.successors, int(model.start.argmax())
    if successors is None:
        raise LookupError("A random world cannot be replayed.")
    graph = model.dynamics.chain(np.ones(successors.shape, dtype=bool))
    _, parents = csgraph.breadth_first_order(graph, start)
    actions = []
    while state != start:
        actions.append(successors[parents[state]].tolist().index(state))
        state = parents[state]
    return actions[::-1]
