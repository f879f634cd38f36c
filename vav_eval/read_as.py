"""The ``read_as`` option: the tester's answers, where an agent could be read in two ways."""

from __future__ import annotations

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

from vav_envs.advice import option
from vav_envs.errors import InputError, unknown

TOPICS = {
    "kind": ("q-values", "logits", "probabilities", "actions"),
    "choice": ("argmax", "sampled"),
    "ties": ("ties-first", "ties-random"),
    "masks": ("masked", "unmasked"),
    "axis": ("states-first", "actions-first"),
    "missing": ("missing-zero", "missing-never"),
    "range": ("clipped", "scaled", "squashed"),
    "pixels": ("pixels-255", "pixels-1"),
    "side": ("of-first", "of-second"),
    "output": ("output=NAME",),
    "rows": ("model-order",),
    "statistics": ("normalised", "unnormalised"),
    "wrappers": ("as-wrapped",),
}
"""The words on one topic exclude each other."""

_ROLES = ("reference", "goal")
_OF_THE_ENV = ("statistics", "wrappers")
"""These only answer a question, so one of several agents may need them and the others not."""


@dataclass(frozen=True)
class ReadAs:
    given: tuple[str, ...] = ()
    """All the words. Those for another agent than the one under test begin with its role."""
    prefix: str = ""
    """That of the agent in hand, such as ``reference:``."""

    @classmethod
    def of(cls, words: ReadAs | str | Sequence[str] | None) -> ReadAs:
        if isinstance(words, ReadAs):
            return words
        texts: Any = [] if words is None else words if isinstance(words, list | tuple) else [words]
        if not all(isinstance(text, str) for text in texts):
            raise InputError(f"read_as must be words such as 'q-values', but got {words!r}.")
        given = tuple(dict.fromkeys(map(_checked, re.findall(r"[^\s,]+", " ".join(texts)))))
        for role in ("", *_ROLES):
            by_topic: dict[str, str] = {}
            for word in cls(given).as_role(role).words:
                if (other := by_topic.setdefault(_topic(word), word)) != word:
                    raise InputError(
                        f"In {option('read_as')}, {other} and {word} exclude each other. Give one."
                    )
        return cls(given)

    @property
    def words(self) -> tuple[str, ...]:
        """Those about the agent in hand."""
        return tuple(word for prefix, word in map(_split, self.given) if prefix == self.prefix)

    @property
    def is_about_agent(self) -> bool:
        """Some word says what the numbers of the agent in hand mean."""
        return any(_topic(word) not in _OF_THE_ENV for word in self.words)

    def as_role(self, role: str) -> ReadAs:
        return replace(self, prefix=f"{role}:" * bool(role))

    def plus(self, words: str) -> ReadAs:
        """With these words in place of any others on their topics."""
        more = words.split(",")
        gone = {f"{self.prefix}{self.get(_topic(word))}" for word in more}
        kept = (word for word in self.given if word not in gone)
        return replace(self, given=(*kept, *(self.prefix + word for word in more)))

    def get(self, topic: str) -> str | None:
        return next((word for word in self.words if _topic(word) == topic), None)

    def pick(self, topic: str, doubt: str, meanings: Mapping[str, str]) -> str:
        """The word that was given on a topic. If there is none, or it does not apply, ask."""
        word = self.get(topic)
        if word is not None and word in meanings:
            return word
        raise self.question(doubt if word is None else f"{word} does not fit. {doubt}", meanings)

    def require(self, word: str, doubt: str, meaning: str) -> None:
        """Go on only if the tester has given this word. ``doubt`` ends with the usual fix."""
        if word not in self.words:
            raise InputError(f"{doubt} Or, if {meaning}, give {self.spelled(word)}.")

    def question(self, doubt: str, meanings: Mapping[str, str]) -> InputError:
        ways = (f"\n  {self.spelled(word)}  if {meaning}" for word, meaning in meanings.items())
        return InputError(f"{doubt} Say how to read it:{''.join(ways)}")

    def spelled(self, words: str) -> str:
        """The whole option with these words added, as the user would write it."""
        text = ",".join(self.plus(words).given)
        return option("read_as", f'"{text}"' if option("read_as").endswith("=") else text)

    def allow(self, what: str, *topics: str) -> None:
        """Refuse a word that would have no effect."""
        for word in self.words:
            if _topic(word) not in (*topics, *_OF_THE_ENV):
                raise InputError(
                    f"{self.prefix}{word} does not apply to {what}. "
                    f"Leave it out of {option('read_as')}."
                )


def _split(text: str) -> tuple[str, str]:
    role, colon, word = text.partition(":")
    return (f"{role.lower()}:", word) if colon and role.lower() in _ROLES else ("", text)


def _checked(text: str) -> str:
    prefix, word = _split(text)
    if re.fullmatch(r"output=.+", word):
        return prefix + word
    known = [each for words in TOPICS.values() for each in words]
    if (plain := word.lower().replace("_", "-").replace("ized", "ised")) not in known:
        raise unknown(f"word in {option('read_as').rstrip('=')},", word, known)
    return prefix + plain


def _topic(word: str) -> str:
    return next((topic for topic, words in TOPICS.items() if word in words), "output")
