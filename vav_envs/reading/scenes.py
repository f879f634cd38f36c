"""Choosing a world's scene, and getting an env's own pictures of its states."""

import warnings
from dataclasses import replace
from functools import partial
from typing import Any

import gymnasium as gym
import numpy as np
from scipy.sparse import csgraph

from vav_envs.arrays import Image
from vav_envs.control.borrowing import borrowed
from vav_envs.control.episode import replayed
from vav_envs.control.starts import Start
from vav_envs.grid.env import GridEnv
from vav_envs.grid.layout import GridLayout
from vav_envs.grid.scene import GridScene
from vav_envs.layers import Env, active_wrappers, keeps_actions
from vav_envs.reading.minigrid.scene import BoardScene
from vav_envs.scene import Scene
from vav_envs.tabular.following import observation_key
from vav_envs.tabular.model import TabularModel


def scene_of(env: Env | None, model: TabularModel | None) -> Scene:
    """The env's own, or else its grid's, or else the one that suits any env."""
    scene = _own_scene(env, model)
    if model is None:
        return scene or Scene()
    if scene is None and model.board is not None:
        scene = BoardScene(model.board)
    elif scene is None:
        scene = GridScene(model.layout) if isinstance(model.layout, GridLayout) else Scene()
    return scene.of(model, None if env is None else partial(_own_frame, env, model))


def with_own_names(env: Env, model: TabularModel) -> TabularModel:
    """The model keeps the names that the env's scene gives, so that a file keeps them too."""
    scene = _own_scene(env, model)
    if scene is None or type(scene).name is Scene.name:
        return model
    name, states = scene.of(model).name, model.states
    if model.observations is None:  # Then it is known what the agent sees at an end, too.
        states = np.union1d(states, model.next_states[model.reachable_outcomes])
    return replace(model, state_names={state: str(name(state)) for state in states.tolist()})


def _own_scene(env: Env | None, model: TabularModel | None) -> Scene | None:
    if env is None or not isinstance(scene := getattr(env.unwrapped, "scene", None), Scene):
        return None
    # A scene reads a model in the base env's own observations and actions.
    kept = env.observation_space == env.unwrapped.observation_space and all(
        keeps_actions(wrapper) and not isinstance(wrapper, gym.ObservationWrapper)
        for wrapper in active_wrappers(env)
    )
    return scene if kept or model is None else None


def _own_frame(env: Env, model: TabularModel, state: int) -> Image | None:
    """None if the env cannot be put in the state and drawn."""
    from vav_envs.drawing.window import off_screen

    if "rgb_array" not in env.metadata.get("render_modes", ()):
        return None
    try:
        with warnings.catch_warnings(action="ignore"), off_screen(), borrowed(env):
            env.unwrapped.render_mode = "rgb_array"
            return _frame(env, model, state)
    except Exception:
        # This is the user's drawing code, and the tables say all that the frames would.
        return None


def _frame(env: Any, model: TabularModel, state: int) -> Image:
    base, seen = env.unwrapped, env.reset(seed=0)[0]
    if hasattr(base, "P") and hasattr(base, "s"):
        base.s = _place(model, state, base.observation_space.n)
    else:
        if isinstance(base, GridEnv):
            seen, _ = env.reset(options={"state": _place(model, state, base.layout.cells.size)})
        else:
            way = [action + model.first_action for action in _actions_to(model, state)]
            seen = [*replayed(env, Start(0), way)][-1].observation
        if observation_key(seen) != observation_key(model.observation(state)):
            raise LookupError("The env is not in the state that was meant.")
    return np.asarray(base.render(), dtype=np.uint8)


def _place(model: TabularModel, state: int, count: int) -> int:
    """States beyond the env's own differ from one of those only in what is hidden."""
    if state < count:
        return state
    (place,) = np.flatnonzero(model.views[:count] == model.views[state])  # type: ignore[index]
    return int(place)


def _actions_to(model: TabularModel, state: int) -> list[int]:
    """The shortest way from the start of a deterministic world."""
    successors, start = model.dynamics.successors, int(model.start.argmax())
    if successors is None:
        raise LookupError("A random world cannot be replayed.")
    successors = np.where(model.dynamics.ends, -1, successors)
    graph = model.dynamics.moves(np.ones(successors.shape, dtype=bool))
    _, parents = csgraph.breadth_first_order(graph, start)
    actions = []
    while state != start:
        actions.append(successors[parents[state]].tolist().index(state))
        state = parents[state]
    return actions[::-1]
