"""The preference log: JSON Lines that only ever grow, so that a crash loses no answer."""

import codecs
import io
import os
import re
import sys
from collections.abc import Mapping, Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import Annotated, Literal

import msgspec

from vav_envs.arrays import Floats
from vav_envs.errors import InputError
from vav_envs.files import VERSIONS, PathLike, check_header, check_writable, read_bytes
from vav_envs.trajectory import Recording, Trajectory
from vav_eval.elicitation.log_sides import Episode, Feature, Side, pack, unpack, vector
from vav_eval.elicitation.preferences import (
    MAX_ANSWERS,
    MAX_FEATURES,
    Pair,
    Preference,
    Preferences,
)

VERSION = VERSIONS["preferences"]
MAX_BYTES = 128 * 2**20


class Header(msgspec.Struct, kw_only=True):
    format: str = "vav-preferences"
    version: int = VERSION
    env: str
    features: Annotated[tuple[str, ...], msgspec.Meta(min_length=1, max_length=MAX_FEATURES)]
    person: str = ""
    """Whose the answers are that name nobody, so that two people's are never taken for one's."""


class _Answer(msgspec.Struct, tag="answer"):
    choice: Literal[1, -1, 0]
    first: Side
    second: Side


class _Questions(msgspec.Struct, tag="questions"):
    pairs: dict[str, tuple[Side, Side]]


class _Given(msgspec.Struct, omit_defaults=True):
    person: Annotated[str, msgspec.Meta(min_length=1)]
    question: str
    choice: Literal[1, -1, 0]
    sitting: str = ""
    time: int = 0


class _Answers(msgspec.Struct, tag="answers"):
    """One line, so that a crash leaves all of them or none."""

    given: list[_Given]


class _Agents(msgspec.Struct, tag="agents"):
    names: tuple[str, ...]


class _Label(msgspec.Struct, tag="label"):
    aligned: bool
    weights: list[Feature]


class _Undo(msgspec.Struct, tag="undo"):
    of: Literal["answer", "label"] = "answer"


_Record = _Answer | _Questions | _Answers | _Agents | Episode | _Label | _Undo


@dataclass(frozen=True)
class Intake:
    """What became of some answers."""

    new: int
    repeated: int
    """The log had them already, or later ones."""
    changed: int
    """They replaced that person's earlier answers to the same questions."""


@dataclass(frozen=True, eq=False)
class Label:
    """A person's judgement of the drive that an agent with these weights plans."""

    agent_weights: Floats
    aligned: bool


@dataclass
class Contents:
    header: Header
    answers: list[Preference] = field(default_factory=list)
    labels: list[Label] = field(default_factory=list)
    cut_off: int = 0
    """The bytes of an unfinished last line."""
    questions: dict[str, Pair] = field(default_factory=dict)
    """Those that were handed out, by id."""
    places: dict[tuple[str, str], int] = field(default_factory=dict)
    """Where in ``answers`` each person's answer to each of those is."""
    replaced: list[Preference] = field(default_factory=list)
    """Answers in whose place the same person gave a later one."""
    agents: tuple[str, ...] = ()
    """The names of those whose episodes were asked about. Nothing is ever loaded by them."""
    episodes: dict[str, Recording] = field(default_factory=dict)

    @property
    def can_undo(self) -> bool:
        """What somebody else handed in is not for the person at the keyboard to take back."""
        return bool(self.answers) and not self.answers[-1].person

    @property
    def preferences(self) -> Preferences:
        return Preferences(tuple(self.answers), self.header.features, agent_names=self.agents)


class Log(AbstractContextManager["Log"]):
    """Answers and labels in memory and, given a path, on disk before each method returns."""

    def __init__(self, header: Header, path: PathLike | None = None) -> None:
        self.contents = Contents(header)
        self.path = None if path is None else check_writable(path, ".jsonl")
        self._file: io.FileIO | None = None
        if self.path is not None:
            try:
                self._resume(self.path)
            except BaseException:
                self.close()
                raise

    def add_answer(self, answer: Preference) -> None:
        sides = self._packed(answer.first), self._packed(answer.second)
        self._append(_Answer(answer.choice, *sides))  # type: ignore[arg-type]
        self.contents.answers.append(answer)

    def add_agents(self, names: Sequence[str]) -> None:
        if new := tuple(name for name in names if name not in self.contents.agents):
            self._add(_Agents(new))

    def add_questions(self, pairs: Mapping[str, Pair]) -> None:
        """Keep questions that are handed out, by their ids."""
        new = {
            key: (self._packed(first), self._packed(second))
            for key, (first, second) in pairs.items()
            if key not in self.contents.questions
        }
        if new:
            self._add(_Questions(new))

    def add_answers(self, answers: Sequence[Preference]) -> Intake:
        """Take all of these answers to questions that were handed out, or none of them.

        A person counts once for each question, with their latest answer.
        """
        contents = self.contents
        try:
            record = _Answers(msgspec.convert(answers, list[_Given], from_attributes=True))
            _check_asked(record, contents)
        except ValueError as error:
            raise InputError(f"These answers do not fit the log ({error}).") from None
        held: dict[tuple[str, str], Preference | _Given]
        held = {key: contents.answers[place] for key, place in contents.places.items()}
        fresh, changed = [], 0
        for given in record.given:
            old = held.get(key := (given.person, given.question))
            if old is None or (given.time >= old.time and _said(given) != _said(old)):
                changed += old is not None and old.choice != given.choice
                held[key] = given
                fresh.append(given)
        new = len(held) - len(contents.places)
        if len(contents.answers) + new > MAX_ANSWERS:
            raise InputError(f"A log holds at most {MAX_ANSWERS:,} answers. Start another.")
        if fresh:
            self._add(_Answers(fresh))
        return Intake(new, len(answers) - new - changed, changed)

    def add_label(self, label: Label) -> None:
        self._append(_Label(label.aligned, label.agent_weights.tolist()))
        self.contents.labels.append(label)

    def undo_answer(self) -> Preference:
        self._append(_Undo("answer"))
        return self.contents.answers.pop()

    def undo_label(self) -> Label:
        self._append(_Undo("label"))
        return self.contents.labels.pop()

    def close(self) -> None:
        if self._file is not None:
            self._file.close()

    def __exit__(self, *error: object) -> None:
        self.close()

    def _resume(self, path: Path) -> None:
        try:
            path.parent.mkdir(parents=True, exist_ok=True)
            self._file = path.open("ab", buffering=0)
            if sys.platform != "win32":
                import fcntl

                fcntl.flock(self._file, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            raise InputError(f"{path} is open in another run. Close that one first.") from None
        except OSError as error:
            raise InputError(f"Cannot write {path}: {error.strerror}. Choose another.") from None
        header, data = self.contents.header, read_bytes(path, "preference log", MAX_BYTES)
        if msgspec.json.encode(header).startswith(data):
            self._file.truncate(0)
            self._append(header)
            return
        self.contents = parse_log(data, path)
        _check_same(self.contents.header, header, path)
        whole = data[: len(data) - self.contents.cut_off]
        self._file.truncate(len(whole))
        if not whole.endswith(b"\n"):
            self._file.write(b"\n")

    def _packed(self, side: Trajectory) -> Side:
        if side.recording is None:
            return pack(side)
        if (episode := Episode.of(side.recording)).id not in self.contents.episodes:
            self._add(episode)
        return pack(side, episode.id)

    def _add(self, record: _Questions | _Answers | _Agents | Episode) -> None:
        """An older VAV must ask for an upgrade, and not take the new record for damage."""
        if self.path is not None and self.contents.header.version < VERSION:
            with self.path.open("r+b") as file:
                if found := re.search(rb'"version"\s*:\s*\d', file.read(2**20)):
                    file.seek(found.end() - 1)
                    file.write(b"%d" % VERSION)
            self.contents.header.version = VERSION
        self._append(record)
        _apply(record, self.contents)

    def _append(self, record: msgspec.Struct) -> None:
        if self._file is None:
            return
        line = msgspec.json.encode(record) + b"\n"
        if os.fstat(self._file.fileno()).st_size + len(line) > MAX_BYTES:
            raise InputError(
                f"{self.path} is full: a log holds at most {MAX_BYTES // 2**20} MiB. The earlier "
                "answers are safe in it."
            )
        try:
            while line:
                line = line[self._file.write(line) :]
            os.fsync(self._file.fileno())
        except OSError as error:
            raise InputError(
                f"Cannot write {self.path}: {error.strerror}. The earlier answers are safe in it."
            ) from None


def parse_log(data: bytes, path: Path) -> Contents:
    """Everything up to the last whole line. Damage anywhere else is an error."""
    body = data.removeprefix(codecs.BOM_UTF8).splitlines(keepends=True)
    lines = [(number, line) for number, line in enumerate(body, 1) if line.strip()]
    contents = Contents(_read_header(lines[0][1] if lines else b"", path))
    decoder = msgspec.json.Decoder(_Record)
    for number, line in lines[1:]:
        try:
            _apply(decoder.decode(line), contents)
        except ValueError as error:
            if number == lines[-1][0] and not _is_whole(line):
                contents.cut_off = sum(map(len, body[number - 1 :]))
                break
            raise InputError(
                f"Line {number} of the preference log {path} is damaged ({error}). "
                "Mend or delete that line."
            ) from None
        if len(contents.answers) > MAX_ANSWERS:
            raise InputError(f"{path} has more than {MAX_ANSWERS:,} answers, which is the limit.")
    return contents


def _is_whole(line: bytes) -> bool:
    """A crash leaves an object open. One that is closed, and yet no JSON, has been edited."""
    try:
        msgspec.json.decode(line, type=msgspec.Raw)
    except ValueError:
        return line.count(b"{") == line.count(b"}") > 0
    return True


def _read_header(line: bytes, path: Path) -> Header:
    try:
        fields = msgspec.json.decode(line, type=dict)
        check_header(fields, path, "preferences")
        return msgspec.convert(fields, Header)
    except (msgspec.DecodeError, UnicodeError, RecursionError) as error:
        raise InputError(f"{path} is not a preference log ({error}). Check the path.") from None


def _check_same(found: Header, wanted: Header, path: Path) -> None:
    if (found.env, found.features) != (wanted.env, wanted.features):
        raise InputError(
            f"{path} holds answers about {found.env} ({', '.join(found.features)}), not "
            f"{wanted.env} ({', '.join(wanted.features)}). Give that env, or another log."
        )
    if found.person and wanted.person and found.person != wanted.person:
        raise InputError(
            f"{path} holds the answers of {found.person}, and those of {wanted.person} must not "
            "be mixed with them. Give another log."
        )


def _apply(record: _Record, contents: Contents) -> None:
    count = len(contents.header.features)
    side = partial(unpack, count=count, episodes=contents.episodes)
    if isinstance(record, _Answer):
        contents.answers.append(Preference(side(record.first), side(record.second), record.choice))
    elif isinstance(record, Episode):
        contents.episodes[record.id] = record.recording()
    elif isinstance(record, _Agents):
        contents.agents += record.names
    elif isinstance(record, _Label):
        contents.labels.append(Label(vector(record.weights, count), record.aligned))
    elif isinstance(record, _Questions):
        for key, (first, second) in record.pairs.items():
            contents.questions[key] = side(first), side(second)
    elif isinstance(record, _Answers):
        _check_asked(record, contents)
        for given in record.given:
            end = len(contents.answers)
            place = contents.places.setdefault((given.person, given.question), end)
            answer = Preference(
                *contents.questions[given.question], **msgspec.structs.asdict(given)
            )
            contents.replaced += contents.answers[place : place + 1]
            contents.answers[place : place + 1] = [answer]
    elif record.of == "answer" and contents.can_undo:
        contents.answers.pop()
    elif record.of == "label" and contents.labels:
        contents.labels.pop()
    else:
        raise ValueError("there is nothing to undo")


def _said(answer: Preference | _Given) -> tuple[int, str, int]:
    return answer.choice, answer.sitting, answer.time


def _check_asked(record: _Answers, contents: Contents) -> None:
    if strange := {given.question for given in record.given} - contents.questions.keys():
        raise ValueError(f"it holds no question with the id {min(strange)[:40]!r}")
