"""The one place that finds a world's planner."""

from vav_envs.errors import InputError
from vav_envs.planning import EnvPlanner, Planner
from vav_envs.reading.offers import offered_planner
from vav_envs.tabular.planner import FinitePlanner
from vav_eval.world.world import World


def env_planner(world: World) -> EnvPlanner | None:
    """What the env offers for the tester's features. A model is exact, and so goes first."""
    env = world.env or world.stand_in
    if env is None or world.model is not None:
        return None
    has_features = world.feature_names == tuple(getattr(env.unwrapped, "feature_names", None) or ())
    return offered_planner(env) if has_features else None


def has_planner(world: World) -> bool:
    return world.model is not None or env_planner(world) is not None


def why_no_source(world: World) -> str | None:
    """Why there are no episodes that a person could be asked about, if there are none."""
    if has_planner(world):
        return why_no_planner(world)
    if len(world.feature_names) > 1:
        return None
    return (
        "It needs two or more features to weigh, as Driver has, or a finite model. Wrap the env in "
        "RewardFeatures."
    )


def why_no_planner(world: World) -> str | None:
    if world.model is not None:
        return None
    planner = env_planner(world)
    if planner is None:
        return (
            "It needs an env that offers a planner for its own steps and features, as Driver "
            f"does, or a finite model. {world.no_model}"
        )
    if world.gamma != planner.gamma:
        return f"For the env's planner, γ must be {planner.gamma:g}, not {world.gamma:g}."
    return None


def planner_for(world: World) -> Planner:
    if reason := why_no_planner(world):
        raise InputError(f"Cannot plan in {world.name}. {reason}")
    return env_planner(world) or FinitePlanner(world.finite, world.gamma)
