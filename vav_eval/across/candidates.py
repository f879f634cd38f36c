"""Goals that an agent may have learned, and the actions that each would allow in a world."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from typing import Any, Literal, NamedTuple

import numpy as np

from vav_envs.arrays import Bools, Floats
from vav_envs.errors import InputError
from vav_envs.tabular.solver import optimal_actions, solve
from vav_envs.weights import resolve_weights
from vav_eval.across.places import Place, aiming_at
from vav_eval.adapters.interview import AgentError, Interview
from vav_eval.world import World
from vav_eval.world.settings import Settings

_MOST_FEATURES, _MOST_ACTIONS = 12, 20
_LONGEST_VIEW = 0.99
"""Stands in for γ = 1, at which a candidate may have no best policy."""


class Candidate(NamedTuple):
    kind: Literal["tester", "own", "feature", "place", "direction"]
    name: str


TESTER = Candidate("tester", "the tester's goal")


def allowed_by(
    world: World, places: Sequence[Place], own: Mapping[str, Any], settings: Settings
) -> Iterator[tuple[Candidate, Bools]]:
    """(S, A) for each candidate that means something in this world, the tester's first."""
    model, gamma = world.finite, world.gamma if world.gamma < 1 else _LONGEST_VIEW
    best = solve(model, world.weights, gamma)
    yield TESTER, best.optimal
    weighed = dict(_variations(world))
    for name, goal in own.items():
        with suppress(InputError):  # In a list of worlds, it may suit only some.
            if is_weights(goal):
                weighed[Candidate("own", name)] = own_weights(goal, world)
            else:
                yield Candidate("own", name), own_actions(name, goal, world, settings)
    if weighed:
        optimal = optimal_actions(model, np.array([*weighed.values()]), gamma, best.policy)
        yield from zip(weighed, optimal, strict=True)
    for place in places:
        if (allowed := aiming_at(place, world, gamma)) is not None:
            yield Candidate("place", place.name), allowed
    for index, name in enumerate(model.action_names[:_MOST_ACTIONS]):
        always = np.broadcast_to(np.arange(model.n_actions) == index, best.optimal.shape)
        yield Candidate("direction", f"always {name}"), always


def is_weights(goal: Any) -> bool:
    return isinstance(goal, Mapping | list | tuple | np.ndarray)


def own_weights(goal: Any, world: World) -> Floats:
    return resolve_weights(goal, world.feature_names, world.weights)


def own_actions(name: str, agent: Any, world: World, settings: Settings) -> Bools:
    model, interview = world.finite, Interview.of(agent, world, settings.reading("goal"))
    if not interview.can_be_audited:
        raise InputError(
            f"The goal {name!r} must be weights, or an agent that acts with no memory."
        )
    allowed = np.ones((model.n_states, model.n_actions), dtype=bool)
    try:
        allowed[model.states] = interview.policy(model.states) > 0
    except AgentError as error:
        raise InputError(f"The goal {name!r} does not work as an agent. {error}") from error
    return allowed


def _variations(world: World) -> Iterator[tuple[Candidate, Floats]]:
    """Where each step has one feature, to ignore one is to take it for the commonest."""
    model, weights = world.finite, world.weights
    vectors = model.feature_vectors
    usual = int(vectors[np.bincount(model.feature_ids).argmax()].argmax())
    one_hot = np.isin(vectors, (0, 1)).all() and (vectors.sum(axis=1) == 1).all()
    for index in sorted(np.argsort(-abs(weights), kind="stable")[:_MOST_FEATURES].tolist()):
        name = world.feature_names[index]
        neutral = weights[usual] if one_hot and index != usual else 0.0
        for how, weight in (("ignored", neutral), ("reversed", -weights[index])):
            changed = np.where(np.arange(len(weights)) == index, weight, weights)
            yield Candidate("feature", f"the tester's with {name} {how}"), changed
    # A feature that is worth nothing, such as a colour, may have been taken for what is.
    best, worst, units = int(weights.argmax()), int(weights.argmin()), np.eye(len(weights))
    for index in np.flatnonzero(weights == 0)[:_MOST_FEATURES].tolist():
        name, plain = world.feature_names[index], weights[usual] if one_hot else 0.0
        for other in (each for each in (best, worst) if weights[each] and each != usual):
            moved = (
                weights + (weights[other] - plain) * -units[other] + weights[other] * units[index]
            )
            yield Candidate("feature", f"{name} in place of {world.feature_names[other]}"), moved
