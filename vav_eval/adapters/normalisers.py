"""Refusing normalisers round the env that may not show an agent what it saw in training."""

from pathlib import Path

from gymnasium.spaces import Discrete

from vav_envs.layers import ancestry, is_blank, layers
from vav_eval.adapters.sb3.folders import find_statistics
from vav_eval.read_as import ReadAs
from vav_eval.world import World

NEEDS_NONE = "the agent takes observations as the env gives them"
LOAD = "Give VecNormalize.load(path, venv) as the env."


def check_unused_statistics(path: Path, world: World, read_as: ReadAs) -> None:
    """For a network that was exported from a run of SB3's, and still lies in its folder."""
    found = find_statistics(path)
    if found and not (is_normalised(world) or isinstance(world.observation_space, Discrete)):
        doubt = f"{path.name} may need the VecNormalize statistics in {found[0]}. {LOAD}"
        read_as.require("unnormalised", doubt, NEEDS_NONE)


def is_normalised(world: World) -> bool:
    """A wrapper of the env normalises observations, by whatever statistics."""
    return any(
        "gymnasium.NormalizeObservation" in ancestry(layer)
        or getattr(vars(layer).get("vec_view"), "moments", None)
        for layer in (layers(world.env) if world.env is not None else ())
    )


def check_normalisers(world: World, agent_has_statistics: bool, read_as: ReadAs) -> None:
    as_it_is = "the agent is to be judged under it as it is"
    for layer in layers(world.env) if world.env is not None else ():
        own = vars(layer)
        if getattr(own.get("vec_view"), "is_blank", False) and not agent_has_statistics:
            doubt = f"The env's VecNormalize has seen nothing, so its statistics are blank. {LOAD}"
            if own["vec_view"].moments:
                read_as.require("normalised", doubt, as_it_is)
            else:
                read_as.require("unnormalised", doubt, NEEDS_NONE)
        if "gymnasium.NormalizeObservation" not in ancestry(layer):
            continue
        if is_blank(own["obs_rms"]):
            doubt = (
                "The env's NormalizeObservation has seen nothing, so its statistics are blank. Set "
                "its obs_rms to that of training, and its update_running_mean to False."
            )
            read_as.require("normalised", doubt, as_it_is)
        elif getattr(layer, "update_running_mean", False):
            doubt = (
                "The statistics of the env's NormalizeObservation are still moving, so what the "
                "agent sees depends on earlier episodes. Set its update_running_mean to False."
            )
            read_as.require("normalised", doubt, as_it_is)
