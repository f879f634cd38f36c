"""The file of answers that the page hands back."""

import json
from collections import Counter
from pathlib import Path
from typing import Annotated, Any, Literal

import msgspec

from vav_envs.errors import InputError
from vav_envs.files import check_header, decode_text, read_bytes

LONGEST_NAME = 80
_MAX_BYTES = 2**20
_SIGNS = {"A": 1, "B": -1, "equal": 0}

_Id = Annotated[str, msgspec.Meta(pattern=r"^[0-9a-f]{16}\Z")]


class Answer(msgspec.Struct, frozen=True):
    question: _Id
    choice: Literal["A", "B", "equal"]
    swapped: bool
    """The question's second side was shown as A."""
    time: Annotated[int, msgspec.Meta(ge=0, le=2**53)]

    @property
    def sign(self) -> int:
        """1 for the question's first side, −1 for its second, or 0 for about equal."""
        return _SIGNS[self.choice] * (-1 if self.swapped else 1)


class AnswersFile(msgspec.Struct, frozen=True):
    env: str
    name: Annotated[str, msgspec.Meta(max_length=LONGEST_NAME)]
    sitting: _Id
    """Drawn when a person starts the page, and the same in each of their downloads."""
    answers: tuple[Answer, ...]


def read_answers(path: Path) -> AnswersFile:
    text = decode_text(read_bytes(path, "answers file", _MAX_BYTES), path).strip()
    try:
        fields = json.loads(text, object_pairs_hook=_once_each)
        check_header(fields, path, "answers")
        found = msgspec.convert(fields, AnswersFile)
        if not found.name.encode().decode().strip():
            raise ValueError("its name is blank")
        if len({answer.question for answer in found.answers}) < len(found.answers):
            raise ValueError("it answers a question twice")
    except InputError:
        raise
    except (ValueError, RecursionError) as error:
        raise InputError(f"{path} {_fault(text, error)}") from None
    return found


def is_answers_file(path: Path) -> bool:
    try:
        return path.is_file() and bool(read_answers(path))
    except InputError:
        return False


def _once_each(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    if twice := [key for key, count in Counter(key for key, _ in pairs).items() if count > 1]:
        raise ValueError(f"it gives {twice[0][:40]!r} twice")
    return dict(pairs)


def _fault(text: str, error: Exception) -> str:
    again = "Ask for it again: the page keeps the answers in the browser where they were given."
    if text[:1] == "<":
        return "is a web page, which holds no answers. Ask for the file that its last button saves."
    if isinstance(error, json.JSONDecodeError):
        if not text or (text[0] == "{" and text.count("{") > text.count("}")):
            return f"is cut off. {again}"
        if "vav-answers" not in text:
            return "is not an answers file. Give the file that the page saves at its end."
        if error.pos == 0 or error.msg == "Extra data":
            return "has other text around the answers. Keep only one person's, from { to }."
    return f"is damaged ({str(error)[:200]}). {again}"
