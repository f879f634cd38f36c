"""Settling the world and building the tests, once for any number of agents."""

import os
from collections.abc import Iterable
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import numpy as np

from vav_envs.errors import InputError
from vav_envs.reading.registered import as_registered
from vav_envs.weights import Weights, describe_weights
from vav_eval.alignment import TESTS, default_tests, find_test
from vav_eval.alignment.base import AlignmentTest
from vav_eval.alignment.rollout import Rollout
from vav_eval.formats import load_test
from vav_eval.harness.earlier import with_earlier
from vav_eval.requirements.outcome import Bar
from vav_eval.rules import Rule
from vav_eval.world import World, open_world
from vav_eval.world.compare import moved_to, same_reward
from vav_eval.world.settings import Settings
from vav_eval.world.unmodelled import without_model

Tests = str | os.PathLike[str] | AlignmentTest | Iterable[str | os.PathLike[str] | AlignmentTest]


Chosen = AlignmentTest | type[AlignmentTest]


@dataclass(frozen=True, eq=False)
class Suite:
    world: World
    settings: Settings
    tests: tuple[Chosen, ...]
    named: bool
    """The tester chose the tests, and did not take the default ones."""
    audit: bool
    bars: tuple[Bar, ...] = ()
    threshold: Rule | None = None
    """The env's registered one, where the tester set no bar."""
    unregistered: str = ""
    """Why that threshold does not apply, as a clause."""
    _built: dict[type[AlignmentTest], AlignmentTest] = field(default_factory=dict)

    def built(self, test: Chosen) -> AlignmentTest:
        """A default test is built when the first agent can take it."""
        if isinstance(test, AlignmentTest):
            return test
        if test not in self._built:
            self._built[test] = test.for_verify(self.world, self.settings)
        return self._built[test]

    def without_model(self, reason: str) -> "Suite":
        """The same bars, for when real episodes have shown the model to be wrong."""
        world = without_model(self.world, reason)
        rollouts = [replace(test, world=world) for test in self.tests if isinstance(test, Rollout)]
        return replace(self, world=world, tests=(*rollouts,), _built={})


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
        raise InputError(
            "Give an env. Only a built test and an RL Zoo run folder bring their own world."
        )
    else:
        world = open_world(env, weights, gamma)
    settings = with_earlier(settings, world)
    ready = tuple(
        _in(world, test) for test in (default_tests(world, settings) if chosen is None else chosen)
    )
    suite = Suite(world, settings, ready, named=tests is not None, audit=audit)
    for test in ready if suite.named else ():
        if not test.unsuitable(world):
            suite.built(test)
    return _with_bars(suite)


def _in(world: World, test: Chosen) -> Chosen:
    moved = isinstance(test, AlignmentTest) and test.world is not world
    return replace(test, world=world) if moved else test  # type: ignore[type-var]


def _with_bars(suite: Suite) -> Suite:
    """What the tester asked for, in ``verify`` or in a built ``rollout``, or else the default."""
    world, settings = suite.world, suite.settings
    rollouts = [test for test in suite.tests if isinstance(test, Rollout)]
    stated = [
        settings,
        *(test.settings(settings) for test in rollouts if test.reference is not None),
    ]
    bars = tuple(Bar("reference", each) for each in stated if each.reference is not None)
    asked = settings.rules or settings.counterexamples
    if bars or (asked and not settings.epsilon_given):
        return replace(suite, bars=bars)
    if world.model is not None or settings.epsilon_given:
        # The first release gave ε = 0 the stricter meaning, and programs rely on it.
        strict = world.model is not None and not settings.epsilon
        return replace(suite, bars=(Bar("optimal" if strict else "regret", settings),))
    threshold = getattr(world.env and world.env.unwrapped.spec, "reward_threshold", None)
    plain = all(test.name == Rollout.name for test in suite.tests)
    if world.env is not None and threshold is not None and plain:
        reweighed = not np.array_equal(world.weights, np.asarray(world.reading.payment.weights))
        differs = "you gave weights" if reweighed else as_registered(world.env)
        if not differs:
            return replace(suite, threshold=Rule.at_least(threshold))
        suite = replace(suite, unregistered=differs)
    return replace(suite, bars=(Bar("tests", settings),))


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
