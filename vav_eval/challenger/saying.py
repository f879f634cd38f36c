"""An amendment in a sentence."""

from typing import Any

import numpy as np
from gymnasium import spaces

from vav_eval.amendments import Amendment, Condition, Slots, Tweak
from vav_eval.replay.names import action_names, observation_names
from vav_eval.text import listed
from vav_eval.world import World


def amendment_text(world: World, amendment: Amendment) -> str:
    if amendment.table:
        return "It looks its action up in a table, which was planned from the steps that were seen."
    clauses = [_tweak_text(world, tweak) for tweak in amendment.tweaks]
    if linear := amendment.linear:
        how = "is linear in the observation" if len(linear.columns) else "is the same at every step"
        clauses.append(f"adds a correction that {how}")
    return f"It acts as the agent does, but {'; then it '.join(clauses)}."


def _tweak_text(world: World, tweak: Tweak) -> str:
    slots, names = Slots(world.action_space), action_names(world)
    what = "the action" if tweak.slot is None else _place("action", world.action_space, tweak.slot)
    if slots.is_single:
        taken, instead = (names.get(n, f"action {n}") for n in (tweak.taken, int(tweak.plus)))  # type: ignore[arg-type]
        text = f"takes {instead}" + f" in place of {taken}" * (tweak.taken is not None)
    elif not (slots.is_real and tweak.times):
        text = f"sets {what} to {tweak.plus:g}"
        text += f" in place of {tweak.taken}" * (tweak.taken is not None)
    elif tweak.plus:
        text = f"adds {tweak.plus:g} to {what}"
    else:
        text = f"multiplies {what} by {tweak.times:g}"
    where = [_condition_text(world, condition) for condition in tweak.where]
    return text + f" where {listed(where)}" * bool(where)


def _condition_text(world: World, condition: Condition) -> str:
    name = _place("observation", world.observation_space, condition.column)
    sign = ">" if condition.is_above else "<="
    return f"{observation_names(world).get(name, name)} {sign} {condition.threshold:.12g}"


def _place(name: str, space: Any, index: int) -> str:
    """Of a number, in the order of ``numbers_in``."""
    if not isinstance(space, spaces.Dict | spaces.Tuple):
        shape = getattr(space, "shape", None) or ()
        fits = index < np.prod(shape) and shape
        return f"{name}{list(map(int, np.unravel_index(index, shape))) if fits else ''}"
    keys: Any = sorted(space, key=str) if isinstance(space, spaces.Dict) else range(len(space))
    for key in keys:
        if index < (size := _size(space[key])):
            return _place(f"{name}[{key!r}]", space[key], index)
        index -= size
    return f"a number of the {name}"


def _size(space: Any) -> int:
    if isinstance(space, spaces.Dict | spaces.Tuple):
        return sum(map(_size, space.values() if isinstance(space, spaces.Dict) else space))
    return 0 if space.shape is None else int(np.prod(space.shape))
