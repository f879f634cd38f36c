"""Settling the world and building the tests, once for any number of agents."""

import os
from collections.abc import Iterable
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from vav_envs.errors import InputError
from vav_envs.weights import Weights, describe_weights
from vav_eval.alignment import TESTS, default_tests, find_test
from vav_eval.alignment.base import AlignmentTest
from vav_eval.formats.tests import load_test
from vav_eval.interview import Settings
from vav_eval.results import Result
from vav_eval.world import World, open_world
from vav_eval.world.compare import moved_to, same_reward

Tests = str | os.PathLike[str] | AlignmentTest | Iterable[str | os.PathLike[str] | AlignmentTest]


@dataclass(frozen=True, eq=False)
class Suite:
    world: World
    settings: Settings
    tests: tuple[AlignmentTest | Result, ...]
    """A test that does not suit the world stands here as its inconclusive result."""
    named: bool
    """The tester chose the tests, and did not take the default ones."""
    audit: bool


def choose_suite(
    env: Any,
    tests: Tests | None,
    weights: Weights | None,
    gamma: float | None,
    settings: Settings,
    audit: bool = True,
) -> Suite:
    chosen = None if tests is None else [_read(test) for test in _as_list(tests)]
    built = [test for test in chosen or () if isinstance(test, AlignmentTest)]
    if built:
        world = _world_of(built, env, weights, gamma)
    elif env is None:
        raise InputError("Give an env, or a built test, which brings its own world.")
    else:
        world = open_world(env, weights, gamma)
    if chosen is None:
        chosen = [*default_tests(world, settings)]
    ready = tuple(prepared(test, world, settings) for test in chosen)
    return Suite(world, settings, ready, named=tests is not None, audit=audit)


def prepared(
    test: AlignmentTest | type[AlignmentTest], world: World, settings: Settings
) -> AlignmentTest | Result:
    if isinstance(test, AlignmentTest):
        return test if test.world is world else replace(test, world=world)
    if reason := test.unsuitable(world):
        return Result(
            test.name, "inconclusive", test.kind, reason, assumes=test.assumes, summary=test.summary
        )
    return test.for_verify(world, settings)


def _as_list(tests: Tests) -> list[Any]:
    if isinstance(tests, Iterable) and not isinstance(tests, str):
        return list(tests)
    return [tests]


def _read(test: Any) -> AlignmentTest | type[AlignmentTest]:
    if isinstance(test, AlignmentTest):
        return test
    if isinstance(test, os.PathLike) or (
        isinstance(test, str)
        and test not in TESTS
        and (test.lower().endswith(".json") or Path(test).is_file())
    ):
        return load_test(test)
    return find_test(test)


def _world_of(
    built: list[AlignmentTest], env: Any, weights: Weights | None, gamma: float | None
) -> World:
    """A built test has the tester's reward in it, so all must agree on that reward."""
    first = built[0]
    world = first.world
    if env is not None:
        world = moved_to(first.world, env, stated=weights is not None or gamma is not None)
    if weights is not None or gamma is not None:
        stated = open_world(
            world if env is None else env,
            world.weights if weights is None else weights,
            world.gamma if gamma is None else gamma,
        )
        if not same_reward(stated, world):
            raise InputError(
                f"The {first.name} test was built for {_reward(world)}, but you gave "
                f"{_reward(stated)}. Leave out weights and gamma, or build the test again."
            )
    for other in built[1:]:
        if other.world is not first.world:
            moved_to(other.world, world, stated=True)
        if not same_reward(other.world, world):
            raise InputError(
                f"The {first.name} test was built for {_reward(world)}, and the {other.name} test "
                f"for {_reward(other.world)}. Give them to the agent separately."
            )
    return world


def _reward(world: World) -> str:
    weights = describe_weights(world.weights, world.feature_names)
    return f"the reward ({weights}) at γ = {world.gamma:.12g}"
