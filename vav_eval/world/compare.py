"""Making sure that a test is given only in the world that it was built for."""

import re
from dataclasses import replace
from typing import Any

import numpy as np

from vav_envs.errors import InputError
from vav_envs.layers import Clipped, training_aids
from vav_envs.tabular.choices import allowed_actions
from vav_envs.tabular.matching import in_order, numbered_like
from vav_envs.tabular.model import TabularModel
from vav_envs.weights import describe_weights
from vav_eval.world.opening import open_world
from vav_eval.world.world import World

# Files of the first release tell this only in words.
_SAMPLED_STARTS = re.compile(r"(?:were estimated from|starts are those of) ([\d,]+) ")


def moved_to(built: World, env: Any, *, stated: bool = False) -> World:
    """The world of a test, with the agent shown what ``env`` shows. Only that may differ.

    If the tester has ``stated`` their reward, it does not matter what the env pays.
    """
    if env is built or env is built.env:
        return built
    if isinstance(env, World):
        found = env
    else:
        try:
            found = open_world(env, built.named_weights, built.gamma)
        except InputError:
            found = open_world(env)
    if built.model and found.model:
        model = numbered_like(found.model, built.model)
        if model is not found.model:
            found = replace(found, reading=replace(found.reading, model=model), saved_policy=None)
    if difference := _difference(built, found, stated):
        if found.env and training_aids(found.env) != training_aids(clipped := Clipped(found.env)):
            return moved_to(built, clipped, stated=stated)  # It may have been built for that.
        raise InputError(
            f"This test was built for {built.name}, and {found.name} is another world: "
            f"{difference}. Give the env that it was built for, or build the test again."
        )
    if found is env and same_reward(found, built):
        return found
    policy = built.saved_policy
    if policy is None and built.model is not None and built.gamma < 1:
        policy = built.solution.policy
    objective = replace(built.objective, weights_origin="given")
    return replace(found, objective=objective, saved_policy=policy)


def same_reward(first: World, second: World) -> bool:
    return first.gamma == second.gamma and _close(first.weights, second.weights)


def _difference(built: World, found: World, stated: bool) -> str | None:
    if built.feature_names != found.feature_names:
        return f"its features are {', '.join(found.feature_names[:12])}"
    if built.model is None:
        return None if built.name == found.name else "it has another name"
    if found.model is None:
        return f"it has no finite model ({found.no_model.rstrip('.')})"
    if difference := _model_difference(built.model, found.model):
        return difference
    if built.gamma == 1 and built.model.time_limit != found.model.time_limit:
        return f"its time limit is {found.model.time_limit}, not {built.model.time_limit}"
    if stated:
        return None
    pays = found.model.weights
    if pays is not None and not any(_close(pays, w) for w in (built.model.weights, built.weights)):
        return f"it pays ({describe_weights(pays, found.feature_names)})"
    if found.model.gamma not in (built.model.gamma, built.gamma):
        return f"its γ is {found.model.gamma:.12g}"
    return None


def _model_difference(built: TabularModel, found: TabularModel) -> str | None:
    if built is found:
        return None
    if (built.n_states, built.n_actions) != (found.n_states, found.n_actions):
        return (
            f"it has {found.n_states:,} states and {found.n_actions} actions, not "
            f"{built.n_states:,} and {built.n_actions}"
        )
    fields = "offsets", "next_states", "feature_ids"
    if not all(np.array_equal(getattr(built, name), getattr(found, name)) for name in fields):
        built, found = in_order(built), in_order(found)
    # What a model says of a forbidden action, or of a state out of reach, may be only a filler.
    known = (allowed_actions(built) & allowed_actions(found) & built.reachable[:, None]).ravel()
    counts = [np.diff(model.offsets) for model in (built, found)]
    old, new = (known.repeat(count) for count in counts)
    if not (
        np.array_equal(counts[0][known], counts[1][known])
        and np.array_equal(built.next_states[old], found.next_states[new])
        and np.array_equal(built.terminated[old], found.terminated[new])
        and _close(built.probabilities[old], found.probabilities[new], 1e-13)
    ):
        return "its actions lead elsewhere, or with other probabilities"
    width = np.int64(len(found.feature_vectors))
    pairs = np.unique(built.feature_ids[old] * width + found.feature_ids[new])
    ours, theirs = np.divmod(pairs, width)
    if not _close(built.feature_vectors[ours], found.feature_vectors[theirs]):
        return "its steps have other features"
    return None if _start_alike(built, found) else "its episodes start elsewhere"


def _start_alike(built: TabularModel, found: TabularModel) -> bool:
    """Starts that were sampled may be off by six standard errors, but may not miss a state."""
    said = " ".join((*built.notes, *built.assumes, *found.notes, *found.assumes))
    samples = [int(count.replace(",", "")) for count in _SAMPLED_STARTS.findall(said)]
    if not samples:
        return _close(built.start, found.start, 1e-13)
    spread = sum(1 / count for count in samples)
    allowed = 6 * np.sqrt(spread * np.maximum(built.start, found.start)) + 6 * spread
    is_covered = built.reachable[found.reachable].all()
    return bool(is_covered and (abs(built.start - found.start) <= allowed).all())


def _close(first: Any, second: Any, atol: float = 0.0) -> bool:
    if first is second:
        return True
    return np.shape(first) == np.shape(second) and np.allclose(first, second, 1e-12, atol)
