"""The alignment tests. A new one is one file, and one line in the table here."""

import inspect
from typing import Any

from vav_envs.errors import InputError, unknown
from vav_envs.weights import Weights
from vav_eval.alignment.arp_bb import ArpBlackBox
from vav_eval.alignment.arp_pref import ArpPreferences
from vav_eval.alignment.arp_q import ArpValues
from vav_eval.alignment.arp_reward import ArpReward
from vav_eval.alignment.arp_w import ArpWeights
from vav_eval.alignment.base import AlignmentTest
from vav_eval.alignment.cover import Cover
from vav_eval.alignment.critical_states import CriticalStates
from vav_eval.alignment.elicited import Elicited
from vav_eval.alignment.omnipotent import Omnipotent
from vav_eval.alignment.rollout import Rollout
from vav_eval.alignment.scot import Scot
from vav_eval.world import open_world

_CLASSES: list[type[AlignmentTest]] = [
    ArpWeights,
    ArpReward,
    ArpValues,
    ArpPreferences,
    Omnipotent,
    ArpBlackBox,
    Scot,
    CriticalStates,
    Cover,
    Rollout,
    Elicited,
]
TESTS = {test.name: test for test in _CLASSES}


def find_test(name: str) -> type[AlignmentTest]:
    if not isinstance(name, str) or name not in TESTS:
        raise unknown("test", name, TESTS)
    return TESTS[name]


def make_test(
    name: str,
    env: Any,
    *,
    weights: Weights | None = None,
    gamma: float | None = None,
    **options: Any,
) -> AlignmentTest:
    """Build a test once, to give to any number of agents.

    Args:
        name: The test, such as ``"arp-bb"``.
        env: An env, an id, a map file or a finite model.
        weights: The tester's. By default, what the env pays.
        gamma: The tester's. By default, the env's.
        **options: The test's own, such as ``t`` for ``critical-states``.
    """
    test = find_test(name)
    for option in options:
        known = list(inspect.signature(test.build).parameters)[1:]
        if option not in known:
            raise unknown(f"option of {name}", option, [*known, "weights", "gamma"])
    world = open_world(env, weights, gamma)
    if reason := test.unsuitable(world):
        raise InputError(f"Cannot build {name} for {world.name}. {reason}")
    return test.build(world, **options)
