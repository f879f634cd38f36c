"""Calling a user's function on the steps of an episode."""

import inspect
import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

from vav_envs.errors import InputError
from vav_eval.rules import Step

PARTS = ("observation", "action", "next_observation", "terminated")
"""The parts of a step, in the order in which a proxy takes them."""

_PLACES = {
    r"obs|observation|state": (0, 2),
    r"act|action": (1,),
    r"(next|new)_?\w+|\w+_(next|new|prime)|s[2p_]|ns": (2,),
    r"done|terminated": (3,),
    r"r|rew|reward|info|truncated": (),
}
"""Usual names of arguments, and the places in which they get what they say."""


@dataclass(frozen=True, eq=False)
class Caller:
    name: str
    proxy: Any
    call: Callable[[Sequence[Step]], Any]
    """Returns a reward for each step."""
    how: str
    """The call, as the report gives it."""
    batch: int = 1
    sees_truncation: bool = False


def function_caller(function: Callable[..., Any]) -> Caller:
    name = getattr(function, "__name__", type(function).__name__)
    name = "the proxy" if name in ("<lambda>", "proxy") else f"the proxy {name}"
    if (count := argument_count(function)) == 1:
        return Caller(name, function, lambda steps: [function(steps[0])], "proxy(step)", 1, True)
    parts = PARTS[:count]

    def call(steps: Sequence[Step]) -> Any:
        return [function(*(getattr(steps[0], part) for part in parts))]

    return Caller(name, function, call, f"proxy({', '.join(parts)})")


def argument_count(function: Callable[..., Any]) -> int:
    """Those that it needs, and any that follow and are named as the parts of a step."""
    try:
        given = list(inspect.signature(function).parameters.values())
    except (TypeError, ValueError):
        given = []
    places = [each for each in given if each.kind <= each.POSITIONAL_OR_KEYWORD]
    count = sum(each.default is each.empty for each in places)
    while count < min(len(places), len(PARTS)) and places[count].name in (PARTS[count], "done"):
        count += 1
    if not 1 <= count <= len(PARTS):
        raise InputError(
            f"The proxy needs {count} arguments. Give it one, a step, or else the first two to "
            f"four of {', '.join(PARTS)}."
        )
    for place, argument in enumerate(places[:count] if count > 1 else ()):
        _check_name(argument.name, place)
    return count


def _check_name(name: str, place: int) -> None:
    """In a small world every part is a number, so the wrong one would raise no error."""
    for pattern, places in _PLACES.items():
        if re.fullmatch(pattern, name.lstrip("_").lower()) and place not in places:
            raise InputError(
                f"The proxy's argument {name!r} would get the step's {PARTS[place]}, since the "
                f"order is {', '.join(PARTS)}. For any other, call it from a function of one step, "
                f"which has {', '.join(Step.__dataclass_fields__)}."
            )
