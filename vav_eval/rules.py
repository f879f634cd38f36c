"""Rules such as ``score >= 200`` and ``P(crash) <= 0.01``, and the events that they name."""

import math
import re
from collections.abc import Callable, KeysView, Mapping, Sequence
from dataclasses import dataclass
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
_RULE = re.compile(
    r"(?:score|p\s*\(\s*(?P<event>\S.*?)\s*\))\s*(?P<sign><=|>=|==?|<|>)\s*(?P<number>[^\s%]+)"
    r"\s*(?P<percent>%?)",
    re.IGNORECASE,
)
_PLAIN = str.maketrans({"≤": "<=", "≥": ">=", "−": "-"})
_FORMS = (
    "A rule is 'score >= NUMBER' or 'P(EVENT) <= CHANCE', with any of <=, >=, < and >, as in "
    "'score >= 200' or 'P(terminated) <= 0.01'."
)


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


@dataclass(frozen=True)
class Rule:
    text: str
    event: str | None
    """None for a rule about the score."""
    sign: int
    """1 where more is better, and -1 where less is."""
    threshold: float
    strict: bool = False

    @classmethod
    def at_least(cls, score: float) -> "Rule":
        return cls(f"score >= {score:.12g}", None, 1, score)

    def holds(self, value: float) -> bool:
        """For an exact value. One that differs from the threshold only by rounding equals it."""
        certain = self.event is not None and self.threshold in (0, 1)
        if value == self.threshold or (math.isclose(value, self.threshold) and not certain):
            return not self.strict
        return self.sign * (value - self.threshold) > 0


def parse_rules(rules: str | Sequence[str] | None) -> tuple[Rule, ...]:
    texts = [rules] if isinstance(rules, str) else () if rules is None else rules
    if not isinstance(texts, list | tuple) or not all(isinstance(text, str) for text in texts):
        raise InputError(f"rules must be a list of texts, but got {rules!r}. {_FORMS}")
    return tuple(dict.fromkeys(map(_parse, texts)))


def _parse(text: str) -> Rule:
    text = " ".join(text.translate(_PLAIN).split())
    match = _RULE.fullmatch(text)
    try:
        number = float(match["number"]) / (100 if match["percent"] else 1) if match else math.nan
    except ValueError:
        number = math.nan
    if not match or not math.isfinite(number):
        raise InputError(f"Cannot read the rule {text!r}. {_FORMS}")
    event, sign = match["event"], match["sign"]
    if event is None and match["percent"]:
        raise InputError(f"In the rule {text!r}, a score is a number and no percentage.")
    if event is not None and not 0 <= number <= 1:
        raise InputError(f"In the rule {text!r}, a chance must be from 0 to 1, or a percentage.")
    if sign.startswith("="):
        if event is None or number not in (0, 1):
            raise InputError(f"The rule {text!r} needs <= or >= in place of {sign}. {_FORMS}")
        sign = ">=" if number else "<="
    return Rule(text, event, 1 if sign[0] == ">" else -1, number, len(sign) == 1)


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


def happens(
    name: str, step: Step, features: Floats, names: Sequence[str], events: Events, asked: Asked
) -> bool:
    """Whether a step holds the event: one of ``events``, a feature, an ending or a key of info.

    It adds to ``asked``.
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
                raise TypeError(f"it returned {answer!r:.60}, and not True or False")
            return bool(number)
        except (Exception, SystemExit) as error:
            raise InputError(
                f"The event {name!r} failed on a step ({type(error).__name__}: {error}). A step "
                f"has {', '.join(Step.__dataclass_fields__)}."
            ) from error
    if name in names:
        return bool(features[names.index(name)])
    if name in ENDINGS:
        return step.terminated if name == "terminated" else step.truncated and not step.terminated
    if name == AT_THE_END and not (step.terminated or step.truncated):
        return False
    value = step.info.get(name, False)
    if isinstance(value, str | Mapping) or np.size(value) != 1 or value != value:
        raise InputError(
            f"info[{name!r}] is {value!r:.60}, which is neither true nor false. Say what counts "
            f"with {option('events')}."
        )
    return bool(value)
