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
renderer = mujoco.Renderer(model, 8, 8)
renderer.render()
try:
    from OpenGL import GL
    print(GL.glGetString(GL.GL_RENDERER), flush=True)
finally:
    os._exit(0)
"""
_SOFTWARE = "llvmpipe", "softpipe", "swiftshader", "software"
_TRIAL_SECONDS = 60


@contextmanager
def own_mujoco_viewer(base: Env) -> Iterator[None]:
    """Meanwhile a borrowed MuJoCo env draws with a viewer of ours. Any other is left alone."""
    kinds = {name: ancestry(value) for name, value in vars(base).items()}
    with ExitStack() as stack:
        for name in (name for name, kind in kinds.items() if "mujoco.MjData" in kind):
            backend = _backend()
            stack.enter_context(environment(MUJOCO_GL=backend))
            if any(word in str(_renderer(backend)).lower() for word in _SOFTWARE):
                _simplify(vars(base)[name].model, stack)
        for name in (name for name, kind in kinds.items() if "gymnasium.MujocoRenderer" in kind):
            theirs = vars(base)[name]
            ours = vars(base)[name] = copy.copy(theirs)
            ours.viewer, ours._viewers = None, {}
            stack.callback(_hand_back, ours, theirs)
        yield


def _simplify(model: Any, stack: ExitStack) -> None:
    """With no GPU, fine shadows, meshes and multisampling take nine tenths of a frame's time."""
    # Either a reflection or a shadow shows how high a body is, and a reflection is the cheaper.
    shadow = 0 if model.mat_reflectance.any() else 1024
    limits = {"offsamples": 0, "shadowsize": shadow, "numslices": 12, "numstacks": 6}
    for name, most in limits.items():
        own = getattr(model.vis.quality, name)
        stack.callback(setattr, model.vis.quality, name, own)
        setattr(model.vis.quality, name, min(own, most))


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
    for backend in choices:
        if _renderer(backend) is not None:
            return backend
    raise NoFrames(
        f"MuJoCo cannot draw with MUJOCO_GL={chosen}"
        if chosen
        else "MuJoCo finds no OpenGL to draw with (install EGL or OSMesa)"
    )


@cache
def _renderer(backend: str) -> bytes | None:
    """The name of what draws, or None if nothing does. It is tried in a process that may crash."""
    command, settings = [sys.executable, "-P", "-c", _TRIAL], {**os.environ, "MUJOCO_GL": backend}
    try:
        trial = subprocess.run(command, env=settings, capture_output=True, timeout=_TRIAL_SECONDS)
    except (OSError, subprocess.TimeoutExpired):
        return None
    return None if trial.returncode else trial.stdout
