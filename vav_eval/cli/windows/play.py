"""A person at the keyboard moves around a world."""

from dataclasses import dataclass, field
from typing import Any

import gymnasium as gym
import numpy as np

from vav_envs.arrays import Floats, Image
from vav_envs.drawing.window import Window
from vav_envs.driver.env import DriverEnv
from vav_envs.driver.planner import best_drive
from vav_envs.errors import InputError
from vav_envs.flawed.env import FlawedEnv
from vav_envs.grid.env import GridEnv
from vav_envs.grid.layout import ACTION_NAMES
from vav_envs.printing import shown
from vav_envs.scene import Marks
from vav_eval.figures.figure import Figure, Panel, Remark, Table, draw_figure
from vav_eval.figures.policies import action_words
from vav_eval.figures.viewer import QUIT_KEYS, staged
from vav_eval.text import counted
from vav_eval.world import World

_Walked = GridEnv | FlawedEnv
_LETTERS = {"w": "up", "d": "right", "s": "down", "a": "left"}


@dataclass
class Episode:
    steps: int = 0
    discounted_return: float = 0.0
    best_return: float | None = None
    """The optimal expected return from the same start."""
    wrong_moves: int | None = None
    ended: bool = False
    features: dict[str, float] = field(default_factory=dict)
    """Discounted counts."""

    def add(self, world: World, info: dict[str, Any], ended: bool) -> None:
        counts = world.gamma**self.steps * info["features"]
        for name, count in zip(world.feature_names, counts.tolist(), strict=True):
            self.features[name] = self.features.get(name, 0.0) + count
        self.discounted_return += float(world.weights @ counts)
        self.steps += 1
        self.ended = ended

    def __str__(self) -> str:
        text = f"{counted(self.steps, 'step')}, return {shown(self.discounted_return)}"
        if self.best_return is not None:
            text += f" of a possible {shown(self.best_return)}"
        if self.wrong_moves is not None:
            text += f", {counted(self.wrong_moves, 'wrong move')}"
        return f"{text}."


def check_playable(world: World) -> gym.Env[Any, Any]:
    env = None if world.env is None else world.env.unwrapped
    playable = isinstance(env, DriverEnv) or (isinstance(env, _Walked) and world.scene.map_name)
    if env is None or not playable or env.get_wrapper_attr("feature_names") != world.feature_names:
        raise InputError(
            f"{world.name} has no keys to play it with: only VAV's own envs and map files do. "
            "You can still sit a test on it, with --test."
        )
    return env


def play(world: World, seed: int) -> list[Episode]:
    """Play until the window is closed, and return the episodes in which something was done."""
    env = check_playable(world)
    with Window(f"VAV: {world.name}") as window:
        if isinstance(env, _Walked):
            episodes = _walk(window, world, env, seed)
        else:
            episodes = _drive(window, world, DriverEnv(world.weights, render_mode="rgb_array"))
    return [episode for episode in episodes if episode.steps]


def _walk(window: Window, world: World, env: _Walked, seed: int) -> list[Episode]:
    episodes: list[Episode] = []
    solution, hints, remark = world.solution, False, Remark("")
    keys = ["r"]
    pays = " A step pays for the cell that it enters." if isinstance(env, GridEnv) else ""
    while not window.closed:
        for key in (_LETTERS.get(key, key) for key in keys):
            if key in QUIT_KEYS:
                return episodes
            if key == "h":
                hints = not hints
            elif key == "r":
                env.reset(seed=None if episodes else seed)
                episodes.append(Episode(0, 0.0, float(solution.values[env.state]), 0))
                remark = Remark("Earn as much as you can." + pays)
            elif key in ACTION_NAMES and not episodes[-1].ended:
                remark = _move(world, env, episodes[-1], ACTION_NAMES.index(key))
        arrows = (solution.optimal, solution.optimal) if hints else None
        picture = world.scene.draw_map(Marks(env.state, arrows=arrows, agent=env.state))
        ending = " The episode is over: press R." * episodes[-1].ended
        figure = Figure(
            world.name,
            panels=[Panel("", picture.image)],
            key=world.scene.legend(world.weights),
            remarks=[remark, Remark(f"{episodes[-1]}{ending}")],
        )
        legend = "← ↑ → ↓ move     H show the optimal policy     R new episode     Q quit"
        window.show(staged(draw_figure(figure), legend, f"episode {len(episodes)}"))
        keys = window.keys(wait=None)
    return episodes


def _move(world: World, env: _Walked, episode: Episode, action: int) -> Remark:
    optimal, values = world.solution.optimal[env.state], world.solution.q_values[env.state]
    _, _, ended, _, info = env.step(action)
    episode.add(world, info, ended)
    name = ACTION_NAMES[action].capitalize()
    if optimal[action]:
        return Remark(f"{name} was optimal.", True)
    episode.wrong_moves = (episode.wrong_moves or 0) + 1
    better = action_words(world.finite, np.flatnonzero(optimal))
    return Remark(
        f"{name} was worse than {better} by {shown(values.max() - values[action])}.", False
    )


def _drive(window: Window, world: World, env: DriverEnv) -> list[Episode]:
    best = best_drive(world.weights).features
    episodes = [Episode(best_return=float(world.weights @ best))]
    observation, _ = env.reset()
    while not window.closed:
        episode = episodes[-1]
        window.show(_dashboard(world, env, episode, best), env.metadata["render_fps"])
        moving = episode.steps and not episode.ended
        pressed = window.keys(wait=0 if moving else None)
        # A tap that falls between two frames still counts for one step.
        keys = {_LETTERS.get(key, key) for key in (*pressed, *window.held)}
        if window.closed or keys.intersection(QUIT_KEYS):
            break
        if "r" in pressed:
            episodes.append(Episode(best_return=episode.best_return))
            observation, _ = env.reset()
        elif not episode.ended and (moving or keys.intersection((*ACTION_NAMES, "space"))):
            steer = ("left" in keys) - ("right" in keys)
            # With no pedal down the car holds its speed, which drag would otherwise take.
            pedal = ("up" in keys) - ("down" in keys) or float(observation[3])
            observation, _, ended, _, info = env.step(np.array([steer, pedal], np.float32))
            episode.add(world, info, ended)
    return episodes


def _dashboard(world: World, env: DriverEnv, episode: Episode, best: Floats) -> Image:
    rows = [
        (name, float(weight), round(episode.features.get(name, 0.0), 2), round(float(count), 2))
        for name, weight, count in zip(world.feature_names, world.weights, best, strict=True)
    ]
    text = str(episode) + " Press R to drive again." * episode.ended
    frame = env.render()
    assert frame is not None
    figure = Figure(
        world.name,
        panels=[Panel("", frame)],
        table=Table(("feature", "weight", "you so far", "the best drive"), rows),
        remarks=[Remark(text if episode.steps else "Press an arrow or Space to start.")],
    )
    return staged(draw_figure(figure), "← → steer     ↑ ↓ speed     R drive again     Q quit")
