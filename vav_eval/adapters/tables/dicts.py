"""Tables whose keys are observations, or pairs of an observation and an action."""

import ast
from collections.abc import Mapping
from numbers import Real
from typing import Any

import numpy as np

from vav_envs.control.generators import global_randomness
from vav_envs.errors import InputError
from vav_eval.adapters.tables.table import Table, leaves, observations_of, ranges_of
from vav_eval.queries import Situations
from vav_eval.read_as import ReadAs
from vav_eval.world import World

Key = tuple[Any, ...]


def dict_table(given: Mapping[Any, Any], world: World, actions: range, read_as: ReadAs) -> Table:
    """The dict is only iterated over, so a ``defaultdict`` does not grow."""
    items = {_key(key): value for key, value in given.items()}
    if not items:
        raise InputError("The dict is empty, so it is no table. Give it after training.")
    if len(items) < len(given):
        raise InputError("Two keys of the dict stand for one observation. Keep one of them.")
    known, ranges = _observations(world), ranges_of(world.observation_space)
    if known is None and ranges is None:
        raise InputError(
            f"A dict needs observations that come again, and those of {world.name} may not. If "
            "you put them into bins, give a function that does so and looks the action up."
        )

    def is_observation(key: Key) -> bool:
        if ranges is None:
            return key in (known or ())
        return len(key) == len(ranges) and all(map(_is_in, key, ranges))

    width = len(ranges) if ranges is not None else len(next(iter(known or ())))
    default, layout = _default(given), "Its keys are observations."
    if all(len(key) == width + 1 and isinstance(value, Real) for key, value in items.items()):
        items = _by_observation(items, actions, is_observation, read_as)
        layout, filler, default = "Its keys are an observation with an action.", default, None
    else:
        filler = None
    strays = [key for key in items if not is_observation(key)]
    if len(strays) == len(items) and all(
        isinstance(key, str) and key.isidentifier() for key in given
    ):
        raise InputError(
            f"The dict's keys, such as {next(iter(given))!r:.40}, are names and not observations. "
            "If it is a checkpoint, give the part of it that is the agent."
        )
    if len(strays) == len(items) or (strays and ranges is not None):
        shown = strays[0][0] if len(strays[0]) == 1 else strays[0]
        raise InputError(
            f"The dict's key {shown!r:.80} is no observation of {world.name}, which has "
            f"{world.observation_space!s:.120}. If you make keys from observations, give a "
            "function that does so and looks the action up."
        )
    entries = [_entry(value, actions, filler, read_as) for value in items.values()]
    if len({entry.shape for entry in entries}) > 1:
        raise InputError("The dict holds both single actions and rows. Give one or the other.")
    blank: np.ndarray | None
    if default is not None:
        blank = _entry(default, actions, None, read_as)
    else:  # With nothing learned, no action is better than another. One action cannot be made up.
        blank = np.zeros(len(actions)) if entries[0].ndim else None
    if blank is not None and blank.shape != entries[0].shape:
        raise InputError("The dict's default is not of the same form as its values.")
    numbers = {key: row for row, key in enumerate(items)}

    def rows(situations: Situations) -> Any:
        keys = [leaves(seen) for seen in situations.observations]
        if blank is None and any(key not in numbers for key in keys):
            raise LookupError("the dict has no action for this observation")
        return np.array([numbers.get(key, len(numbers)) for key in keys])

    stands_in = "all actions count as tied" if default is None else "its default is used"
    if blank is not None and known is None:
        layout += f" For any that it lacks, {stands_in}."
    elif blank is not None and (lacking := sum(key not in numbers for key in known or ())):
        layout += f" It lacks {lacking:,} of the {len(known or ()):,}, where {stands_in}."
    return Table(np.array(entries if blank is None else [*entries, blank]), rows, layout)


def _observations(world: World) -> set[Key] | None:
    return None if world.model is None else set(map(leaves, observations_of(world)))


def _key(key: Any) -> Key:
    """JSON keeps keys as text, such as "(12, 3, False)"."""
    if isinstance(key, str):
        try:
            found = leaves(ast.literal_eval(key))
        except (ValueError, SyntaxError, RecursionError, MemoryError):
            return (key,)
        return found if all(isinstance(leaf, Real) for leaf in found) else (key,)
    return leaves(key)


def _is_in(value: Any, values: range) -> bool:
    return isinstance(value, Real) and values.start <= value < values.stop and value % 1 == 0  # type: ignore[operator]


def _default(given: Mapping[Any, Any]) -> Any:
    """What a ``defaultdict`` would add. None if there is none, or if it is drawn at random."""
    if (factory := getattr(given, "default_factory", None)) is None:
        return None
    try:
        with global_randomness(0):
            made = [factory() for _ in range(16)]
    except Exception as error:  # The user's code may raise anything.
        raise InputError(f"The dict's default raised {type(error).__name__}: {error}.") from None
    return made[0] if len(set(map(leaves, made))) == 1 else None


def _by_observation(
    items: dict[Key, Any], actions: range, is_observation: Any, read_as: ReadAs
) -> dict[Key, Any]:
    orders = {
        "states-first": ("they are (observation, action)", -1, slice(-1)),
        "actions-first": ("they are (action, observation)", 0, slice(1, None)),
    }
    matches = {
        word: sum(is_observation(key[rest]) for key in items)
        for word, (_, action, rest) in orders.items()
        if all(_is_in(key[action], actions) for key in items)
    }
    fitting = {
        word: orders[word][0] for word, n in matches.items() if 0 < n == max(matches.values())
    }
    if not fitting:
        raise InputError(
            f"The dict's keys, such as {next(iter(items))!r:.80}, are neither observations nor "
            f"pairs of an observation and an action from {actions[0]} to {actions[-1]}."
        )
    order = next(iter(fitting))
    if len(fitting) > 1 or read_as.get("axis"):
        order = read_as.pick("axis", "The dict's keys are pairs.", fitting)
    _, action, rest = orders[order]
    rows: dict[Key, dict[Any, Any]] = {}
    for key, value in items.items():
        rows.setdefault(key[rest], {})[key[action]] = value
    return rows


def _entry(value: Any, actions: range, filler: Any, read_as: ReadAs) -> np.ndarray:
    """One action, or a number for each."""
    if isinstance(value, Mapping):
        value = _filled(value, actions, filler, read_as)
    if hasattr(value, "detach"):
        value = value.detach().cpu().numpy()
    try:
        entry = np.asarray(value)
    except ValueError:
        entry = np.array("")
    if entry.dtype.kind not in "biuf" or entry.size not in (1, len(actions)):
        raise InputError(
            f"Each value of the dict must be an action, or a number for each of the {len(actions)} "
            f"actions, but one is {value!r:.80}."
        )
    return entry.astype(float).reshape(() if entry.size == 1 else -1)


def _filled(row: Mapping[Any, Any], actions: range, filler: Any, read_as: ReadAs) -> list[Any]:
    values = {_key(action): value for action, value in row.items()}
    if strays := values.keys() - {(action,) for action in actions}:
        raise InputError(
            f"The dict names the action {next(iter(strays))[0]!r:.40}, but actions are the numbers "
            f"from {actions[0]} to {actions[-1]}."
        )
    if filler is None and len(values) < len(actions) and (filler := _default(row)) is None:
        meanings = {
            "missing-zero": "an action with no entry is worth 0",
            "missing-never": "an action with no entry is not taken",
        }
        doubt = "The dict has no entry for some actions."
        never = read_as.pick("missing", doubt, meanings) == "missing-never"
        filler = -np.inf if never and values else 0.0
    return [values.get((action,), filler) for action in actions]
