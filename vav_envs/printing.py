"""Text that can be printed under any code page. The user's streams are read, and never changed."""

import re
import sys
import unicodedata
from collections.abc import Callable
from functools import wraps
from typing import Any, TextIO, TypeVar

T = TypeVar("T", bound=type)

_BEYOND_ASCII = re.compile(r"[^\x00-\x7f]")
_GREEK = re.compile(r"GREEK (SMALL|CAPITAL) LETTER (\w+)")
_SIGNS = {
    **{"−": "-", "–": "-", "—": "--", "×": "x", "·": "*", "±": "+/-", "²": "^2", "°": " deg"},
    **{"≤": "<=", "≥": ">=", "≈": "~", "≠": "!=", "∞": "inf", "…": "...", "′": "'"},
    **{"←": "<-", "→": "->", "↑": "up", "↓": "down", "“": '"', "”": '"', "‘": "'", "’": "'"},
}


def legible(text: str, stream: TextIO | None = None) -> str:
    """With what the stream lacks spelled out, or else escaped. The default is standard output."""
    return _replace(text, stream, lambda char: _name(char) or _bare(char) or ascii(char)[1:-1])


def spelled_out(text: str) -> str:
    """The same for signs and Greek letters alone: a user's names stay, so it is fit to save."""
    return _replace(text, None, lambda char: _name(char) or char)


def shown(value: str | float, digits: int = 4) -> str:
    """A table's cell, or a number in a sentence. No digit before the point is rounded away."""
    if isinstance(value, str):
        return value
    whole = abs(value) < 1e9 and (abs(value) >= 10 ** (digits - 1) or value == round(value))
    return f"{value + 0:{',.0f' if whole else f',.{digits}g'}}".replace("-", "−")


def prints_legibly(*sentences: str) -> Callable[[T], T]:
    """Make ``str`` and ``repr`` of a class legible. It goes above ``@dataclass``.

    ``sentences`` names the fields of prose, which users print by themselves.
    """

    def decorate(cls: T) -> T:
        for name in ("__str__", "__repr__"):
            if getattr(cls, name) is not getattr(object, name):
                setattr(cls, name, _legibly(getattr(cls, name)))
        if sentences:
            cls.__init__ = _spelling_out(cls.__init__, sentences)  # type: ignore[misc]
        return cls

    return decorate


def _legibly(method: Callable[[Any], str]) -> Callable[[Any], str]:
    return wraps(method)(lambda self: legible(method(self)))


def _spelling_out(init: Callable[..., None], sentences: tuple[str, ...]) -> Callable[..., None]:
    @wraps(init)
    def spelling_init(self: Any, /, *values: Any, **named: Any) -> None:
        init(self, *values, **named)
        for name in sentences:
            if isinstance(value := getattr(self, name), str):
                if not value.isascii():
                    object.__setattr__(self, name, spelled_out(value))
            elif value:
                object.__setattr__(self, name, type(value)(map(spelled_out, value)))

    return spelling_init


def _replace(text: str, stream: TextIO | None, substitute: Callable[[str], str]) -> str:
    encoding = getattr(stream or sys.stdout, "encoding", None)
    encoding = encoding if isinstance(encoding, str) else "utf-8"

    def fitted(match: re.Match[str]) -> str:
        return match[0] if match[0].encode(encoding, "ignore") else substitute(match[0])

    return text if text.isascii() else _BEYOND_ASCII.sub(fitted, text)


def _name(char: str) -> str:
    if greek := _GREEK.fullmatch(unicodedata.name(char, "")):
        name = greek[2].lower().replace("lamda", "lambda")
        return name if greek[1] == "SMALL" else name.title()
    return _SIGNS.get(char, "")


def _bare(char: str) -> str:
    """A letter without its accent."""
    letter = unicodedata.normalize("NFD", char)[0]
    return letter if letter.isascii() and letter.isalpha() else ""
