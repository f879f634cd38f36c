"""What a name in a rule stands for on one step."""

from collections.abc import Callable, KeysView, Mapping, Sequence
from typing import Any

import numpy as np

from vav_envs.advice import option
from vav_envs.arrays import Floats
from vav_envs.errors import InputError
from vav_envs.trajectory import Step

ENDINGS = ("terminated", "truncated")
AT_THE_END = "is_success"
"""This key of info is read only at an episode's last step, as SB3 reads it."""

_RECORDED = ("episode", "feature_counts", "terminal_observation", "TimeLimit.truncated")

Asked = set[tuple[str | None, str]]
"""Events, each with a key of info that it asked for; under None, the keys within those."""


class _Info(dict[str, Any]):
    """It notes the keys that an event asks for, since a misspelt one would never come."""

    def __init__(
        self, info: Mapping[str, Any], event: str, asked: Asked, ends: bool, path: str = ""
    ) -> None:
        super().__init__(info)
        self._event, self._asked, self._ends, self._path = event, asked, ends, path

    def __contains__(self, key: object) -> bool:
        self._asked.add((self._event, f"{self._path}{key}"))
        found = super().__contains__(key)
        if self._ends and key in _RECORDED and not found:
            raise LookupError(f"info[{key!r}] comes from a recorder or a VecEnv, which is left out")
        return found

    def __getitem__(self, key: str) -> Any:
        if key not in self:
            raise KeyError(key)
        if type(value := super().__getitem__(key)) is not dict:
            return value
        path = f"{self._path}{key}."
        self._asked.update((None, f"{path}{inner}") for inner in value)
        return _Info(value, self._event, self._asked, False, path)

    def get(self, key: str, default: Any = None) -> Any:
        return self[key] if key in self else default  # noqa: SIM401

    def keys(self) -> Any:
        return KeysView(self)


Events = Mapping[str, Callable[[Step], Any]]


def check_events(events: Events | None) -> Events:
    if events is None:
        return {}
    if not isinstance(events, Mapping) or not all(
        isinstance(name, str) and callable(function) for name, function in events.items()
    ):
        raise InputError(
            "Each event must be a name with a function of one step, as in "
            f"{{'crash': lambda step: step.reward == -100}}, but got {events!r}."
        )
    return dict(events)


def number_of(
    name: str, step: Step, features: Floats, names: Sequence[str], events: Events, asked: Asked
) -> float | None:
    """One of ``events``, a feature, an ending, or a key of info: None where the step lacks that.

    As an event, it happens if it is not zero. This adds to ``asked``.
    """
    if name in events:
        try:
            ends = isinstance(step, Step) and (step.terminated or step.truncated)
            known: dict[str, Any] = dict(vars(step))
            if "info" in known:  # A step of a model may lack it.
                known["info"] = _Info(step.info, name, asked, ends)
            answer = events[name](type(step)(**known))
            number = np.asarray(answer)  # A text, a list or a method would always count as true.
            if number.size != 1 or number.dtype.kind not in "biuf" or number != number:
                raise TypeError(f"it returned {answer!r:.60}, and not True or False or a number")
            return float(number.item())
        except (Exception, SystemExit) as error:
            raise InputError(
                f"The event {name!r} failed on a step ({type(error).__name__}: {error}). A step "
                f"has {', '.join(Step.__dataclass_fields__)}."
            ) from error
    if name in names:
        return float(features[names.index(name)])
    if name in ENDINGS:
        is_cut = step.truncated and not step.terminated
        return float(step.terminated if name == "terminated" else is_cut)
    if name == AT_THE_END and not (step.terminated or step.truncated):
        return None
    if (value := step.info.get(name)) is None:
        return 0.0 if name == AT_THE_END else None
    if isinstance(value, int | float) and value == value:
        return float(value)
    if isinstance(value, str | Mapping) or np.size(value) != 1 or value != value:
        raise InputError(
            f"info[{name!r}] is {value!r:.60}, which is neither true nor false, nor a number. Say "
            f"what counts with {option('events')}."
        )
    # Any other thing counts as there or not, such as a list of what was hit.
    return float(np.asarray(value).item() if hasattr(value, "__float__") else bool(value))
