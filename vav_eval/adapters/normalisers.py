"""Warnings of normalisers round the env that may not show an agent what it saw in training."""

from typing import Any

from vav_envs.layers import Env, ancestry, is_blank, layers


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
