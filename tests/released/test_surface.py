"""The released names, arguments, env ids and flags are all still there."""

import json
from pathlib import Path

import pytest

from tests.released.surface import breaks, parameters, surface
from vav_eval import make_test

RELEASED = json.loads(Path(__file__).with_name("surface.json").read_bytes())

# (name, parameter): (the new default as surface.json would spell it, why no program breaks).
# A flag's parameter is "value".
NO_EPSILON = ("None", "None means 0 wherever a tolerance is needed, and 0 means what it did.")
NEW_DEFAULTS = {
    ("vav_envs.grid.worlds:GridworldEnv", "observation"): (
        "None",
        "It means index unless a map says otherwise.",
    ),
    ("vav_eval.harness.verify", "epsilon"): NO_EPSILON,
    ("vav_eval.sb3.AlignmentCallback", "epsilon"): NO_EPSILON,
    ("vav verify --epsilon", "value"): NO_EPSILON,
}


def test_everything_that_was_released_has_only_grown():
    found = list(breaks(RELEASED, surface(), NEW_DEFAULTS))
    assert not found, "\n".join(found)


@pytest.mark.parametrize(
    "name", [key[5:] for key in RELEASED if key.startswith("test ") and "." not in key]
)
def test_each_released_test_is_known_by_its_name(name):
    with pytest.raises(ValueError, match=f"option of {name}"):
        make_test(name, "vav/Island-v0", no_such_option=1)


def changes(function, new_defaults=None):
    released = {"f": parameters(lambda a, b=1, *, c=2: None)}
    return list(breaks(released, {"f": parameters(function), "g": ["x"]}, new_defaults or {}))


@pytest.mark.parametrize(
    "function",
    [
        lambda a, b=1, d=0, *, c=2: None,
        lambda a, b=1, *, d=0, c=2: None,
        lambda a=0, b=1, c=2, **more: None,
    ],
)
def test_compatible_growth_is_allowed(function):
    assert changes(function) == []


@pytest.mark.parametrize(
    ("function", "complaint"),
    [
        (lambda a, b=1: None, "lost c"),
        (lambda a, d=0, b=1, *, c=2: None, "b at position 1"),
        (lambda a, *, b=1, c=2: None, "b at position 1"),
        (lambda a, /, b=1, *, c=2: None, "a by name"),
        (lambda a, b, *, c=2: None, "default of b"),
        (lambda a, b=1, *, c=3: None, "default of c"),
        (lambda a, b=1, *, c=2, d: None, "requires the new d"),
    ],
)
def test_a_change_that_breaks_a_call_is_found(function, complaint):
    (found,) = changes(function)
    assert complaint in found


def test_a_default_may_change_only_to_the_one_in_the_table():
    table = {("f", "c"): ("3", "An example.")}
    assert not changes(lambda a, b=1, *, c=3: None, table)
    assert changes(lambda a, b=1, *, c=4: None, table)


def test_a_lost_name_a_changed_value_and_a_new_required_flag_are_found():
    released = {"f": [], "limit": 100, "vav show": "command"}
    today = {"limit": 50, "vav show": "command", "vav show --new": ["value"]}
    assert len(list(breaks(released, today, {}))) == 3
