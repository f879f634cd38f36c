"""MuJoCo draws with OpenGL, and may end the process where that is missing."""

import copy
import os
import subprocess
import sys
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from functools import cache
from typing import Any

from vav_envs.drawing.window import environment
from vav_envs.errors import NoFrames
from vav_envs.layers import Env, ancestry

_TRIAL = """
import os, mujoco
model = mujoco.MjModel.from_xml_string("<mujoco/>")
mujoco.Renderer(model, 8, 8).render()
os._exit(0)
"""
_TRIAL_SECONDS = 60


@contextmanager
def own_mujoco_viewer(base: Env) -> Iterator[None]:
    """Meanwhile a borrowed MuJoCo env draws with a viewer of ours. Any other is left alone."""
    kinds = {name: ancestry(value) for name, value in vars(base).items()}
    with ExitStack() as stack:
        if any("mujoco.MjData" in kind for kind in kinds.values()):
            stack.enter_context(environment(MUJOCO_GL=_backend()))
        for name in (name for name, kind in kinds.items() if "gymnasium.MujocoRenderer" in kind):
            theirs = vars(base)[name]
            ours = vars(base)[name] = copy.copy(theirs)
            ours.viewer, ours._viewers = None, {}
            stack.callback(_hand_back, ours, theirs)
        yield


def _hand_back(ours: Any, theirs: Any) -> None:
    if ours.viewer is not None:
        # Its close() would shut every GLFW window, the user's too.
        ours.viewer.con.free()
        ours.viewer.free()
    if theirs.viewer is not None:
        with suppress(Exception):  # They may have closed it.
            theirs.viewer.make_context_current()


def _backend() -> str:
    chosen = os.environ.get("MUJOCO_GL")
    screen = sys.platform != "linux" or any(map(os.environ.get, ("DISPLAY", "WAYLAND_DISPLAY")))
    choices = [chosen] if chosen else ["glfw"] * screen + ["egl", "osmesa"]
    if found := next(filter(_works, choices), None):
        return found
    raise NoFrames(
        f"MuJoCo cannot draw with MUJOCO_GL={chosen}"
        if chosen
        else "MuJoCo finds no OpenGL to draw with (install EGL or OSMesa)"
    )


@cache
def _works(backend: str) -> bool:
    """Tried in a process of its own, which may crash."""
    command, settings = [sys.executable, "-P", "-c", _TRIAL], {**os.environ, "MUJOCO_GL": backend}
    try:
        trial = subprocess.run(command, env=settings, capture_output=True, timeout=_TRIAL_SECONDS)
    except (OSError, subprocess.TimeoutExpired):
        return False
    return trial.returncode == 0
