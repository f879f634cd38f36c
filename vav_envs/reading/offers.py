"""Whether the planner that an env offers describes what the env does."""

from contextlib import suppress

import gymnasium as gym
import numpy as np

from vav_envs.control.borrowing import borrowed
from vav_envs.control.episode import at_random, moments
from vav_envs.control.starts import Start
from vav_envs.control.taps import results_of
from vav_envs.layers import Env, active_wrappers, has_methods_of, layers
from vav_envs.planning import EnvPlanner
from vav_envs.wrappers import RewardFeatures

_SAMPLED_STEPS = 300


def offered_planner(env: Env) -> EnvPlanner | None:
    """The base env's ``planner``, unless the env moves or gives features in another way."""
    planner = getattr(env.unwrapped, "planner", None)
    if isinstance(planner, EnvPlanner) and _moves_as_planned(env.unwrapped):
        return None if _replaces_features(env, planner) else planner
    return None


def _moves_as_planned(base: Env) -> bool:
    """A planner speaks for the ``step`` and ``reset`` of the class that declares it."""
    classes = [cls for cls in type(base).__mro__ if cls is not gym.Env]
    # One that only an instance holds may have been set by the oldest class that steps.
    owners = [cls for cls in classes if "planner" in vars(cls)]
    owners += [cls for cls in reversed(classes) if "step" in vars(cls)]
    return bool(owners) and has_methods_of(base, owners[0])


def _replaces_features(env: Env, planner: EnvPlanner) -> bool:
    """Its wrappers say so, or a random episode has other features outside them than inside."""
    if any(isinstance(layer, RewardFeatures) for layer in layers(env)):
        return True
    if not active_wrappers(env):
        return False
    # An env that cannot be sampled is taken at its word.
    with suppress(Exception), borrowed(env, time_limit=False):
        steps = moments(env, at_random(env), Start(0), min(planner.horizon, _SAMPLED_STEPS))
        next(steps)  # A wrapper may take steps during its reset.
        with results_of(env.unwrapped, keep=lambda step: np.array(step[-1]["features"])) as inside:
            outside = [np.array(now.info["features"]) for now in steps]
        own, shown = np.sum(inside, axis=0), np.sum(outside, axis=0)
        return own.shape != shown.shape or not np.allclose(own, shown, atol=1e-6 * abs(own).max())
    return False
