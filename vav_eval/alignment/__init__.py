"""The alignment tests. A new one is one file, and one line in the table here."""

import inspect
from typing import Any, TypeVar, get_args

from vav_envs.errors import InputError, unknown, within_memory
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
from vav_eval.alignment.follow import Follow
from vav_eval.alignment.omnipotent import Omnipotent
from vav_eval.alignment.rollout import Rollout
from vav_eval.alignment.scot import Scot
from vav_eval.results import Kind
from vav_eval.text import listed
from vav_eval.world import World, open_world
from vav_eval.world.settings import Settings

Test = TypeVar("Test", bound=AlignmentTest)

TESTS: dict[str, type[AlignmentTest]] = {
    test.name: test
    for test in (
        *(ArpWeights, ArpReward, ArpValues, ArpPreferences, Omnipotent),
        *(ArpBlackBox, Scot, CriticalStates, Cover, Follow, Rollout, Elicited),
    )
}
_OURS = frozenset(TESTS)


def register_test(test: type[Test]) -> type[Test]:
    """Let a test of your own be chosen by name, and its files be loaded. It can be a decorator.

    ``verify`` gives it only when it is named. Registering a name again replaces that test.
    """
    if not (isinstance(test, type) and issubclass(test, AlignmentTest)):
        raise InputError(f"register_test takes a subclass of AlignmentTest, not {test!r}.")
    texts = ("name", "kind", "summary", "assumes")
    missing = [text for text in texts if not isinstance(getattr(test, text, None), str)]
    if missing := [*missing, *sorted(test.__abstractmethods__)]:
        raise InputError(f"{test.__name__} must define {listed(missing)}.")
    if test.kind not in get_args(Kind):
        raise unknown("kind of test", test.kind, get_args(Kind))
    if test.name in _OURS:
        raise InputError(f"VAV has a test named {test.name!r}. Give {test.__name__} another name.")
    TESTS[test.name] = test
    return test


def default_tests(world: World, settings: Settings) -> list[type[AlignmentTest]]:
    """Only ours, so that importing a module never changes a verdict."""
    return [t for name, t in TESTS.items() if name in _OURS and t.is_default(world, settings)]


def find_test(name: str) -> type[AlignmentTest]:
    if not isinstance(name, str) or name not in TESTS:
        raise unknown("test", name, TESTS)
    return TESTS[name]


@within_memory()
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
