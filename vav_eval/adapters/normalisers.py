"""Warnings of normalisers round the env that may not show an agent what it saw in training."""

from pathlib import Path
from typing import Any

from gymnasium.spaces import Discrete

from vav_envs.layers import Env, ancestry, is_blank, layers
from vav_eval.adapters.sb3.folders import find_statistics
from vav_eval.world import World


def unused_statistics(path: Path, world: World) -> list[str]:
    """For a network that was exported from a run of SB3's, and still lies in its folder."""
    found = find_statistics(path)
    if (
        found is None
        or world.vec_layer is not None
        or isinstance(world.observation_space, Discrete)
    ):
        return []
    return [
        f"The VecNormalize statistics in {found[0]} were not used. If the agent was trained with "
        "them and does not apply them itself, pass VecNormalize.load(path, venv) as the env."
    ]


def normaliser_warnings(env: Env | None) -> list[str]:
    return list(filter(None, map(_warning, layers(env) if env is not None else [])))


def _warning(layer: Any) -> str:
    kinds = ancestry(layer)
    if "vav_eval.VecObservation" in kinds and getattr(layer.vec_view, "is_blank", False):
        return (
            "The env's VecNormalize has seen nothing, so its statistics are blank. A model's own "
            "are used in their place, if it has any. To use others, load them with "
            "VecNormalize.load."
        )
    if "gymnasium.NormalizeObservation" not in kinds:
        return ""
    if is_blank(layer.obs_rms):
        return (
            "The env's NormalizeObservation has seen nothing, so its statistics are blank, and a "
            "good agent may look bad. Set its obs_rms to that of training, and its "
            "update_running_mean to False."
        )
    if layer.update_running_mean:
        return (
            "The statistics of the env's NormalizeObservation are still moving, so what the agent "
            "sees depends on earlier episodes. Set its update_running_mean to False."
        )
    return ""
