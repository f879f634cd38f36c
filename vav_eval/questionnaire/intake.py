"""Taking answers files into a log, so that no answer is lost and none counts twice."""

import unicodedata
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from vav_envs.errors import InputError, unknown
from vav_eval.elicitation.log import Contents, Intake, Log
from vav_eval.elicitation.preferences import Preference, Preferences
from vav_eval.questionnaire.answers import AnswersFile, read_answers
from vav_eval.text import printable

_OF_WINDOWS = ("desktop.ini", "thumbs.db")
_FAULTS_NAMED = 10


@dataclass(frozen=True)
class Receipt:
    path: Path
    person: str
    """As the log knows them."""
    renamed: bool
    """The file has another name in it than an earlier download of the same sitting had."""
    intake: Intake
    one_button: bool
    """Ten or more answers, all by the same button, though the sides were shuffled."""


def read_files(paths: Iterable[Path]) -> list[tuple[Path, AnswersFile]]:
    """A folder stands for its files. Every fault is named at once."""
    files, faults = [], []
    for given in map(Path.expanduser, paths):
        inside = [given]
        if given.is_dir():
            inside = [p for p in sorted(given.glob("[!.]*")) if p.name.lower() not in _OF_WINDOWS]
        if not inside:
            faults.append(f"The folder {given} is empty. Put the answers files in it.")
        for path in inside:
            try:
                files.append((path, read_answers(path)))
            except InputError as error:
                faults.append(str(error))
    _refuse(faults)
    # Oldest first, so that the log does not depend on what the files are called.
    return sorted(files, key=lambda file: max((a.time for a in file[1].answers), default=0))


def take_in(
    log: Log, files: Sequence[tuple[Path, AnswersFile]], same_people: Sequence[str] = ()
) -> list[Receipt]:
    """All of the files, or none. ``same_people`` may have filled in a page more than once."""
    people = _identify(log, files, set(map(name_key, same_people)))
    for name in same_people:
        _find(name, people)
    receipts, questions = [], log.contents.questions
    for (path, file), person in zip(files, people, strict=True):
        answers = [
            Preference(*questions[a.question], a.sign, person, a.question, file.sitting, a.time)
            for a in file.answers
        ]
        renamed = name_key(person) != name_key(file.name)
        one_button = len(answers) >= 10 and len({a.choice for a in file.answers}) == 1
        receipts.append(Receipt(path, person, renamed, log.add_answers(answers), one_button))
    return receipts


def answers_of(
    preferences: Preferences, only: Sequence[str], without: Sequence[str]
) -> Preferences:
    """With no names in ``only``, everybody's but those of ``without``."""
    everybody = [answer.person for answer in preferences.answers]
    wanted = {_find(name, everybody) for name in only} or set(everybody)
    wanted -= {_find(name, everybody) for name in without}
    if everybody and not wanted:
        raise InputError("That leaves nobody's answers. Leave fewer people out.")
    return replace(preferences, answers=tuple(a for a in preferences.answers if a.person in wanted))


def name_key(name: str) -> str:
    """A person does not type their name the same way each time."""
    seen = "".join(letter for letter in name if unicodedata.category(letter) != "Cf")
    return " ".join(unicodedata.normalize("NFKC", seen).casefold().split())


def one_line(text: str) -> str:
    """A file's name may hold a line break, and so pass for a line of ours."""
    return printable(text).replace("\n", "\\n")


def _find(name: str, people: Sequence[str]) -> str:
    by_key = {name_key(person): person for person in dict.fromkeys(people) if person}
    if not by_key:
        raise InputError(f"No answer has a name, so {name!r} has none. Only pages record names.")
    if name_key(name) not in by_key:
        raise unknown("person", name, by_key.values())
    return by_key[name_key(name)]


def _identify(
    log: Log, files: Sequence[tuple[Path, AnswersFile]], same_people: set[str]
) -> list[str]:
    """Whose each file is: by its sitting if that is known, and otherwise by its name."""
    contents = log.contents
    earlier = [answer for answer in contents.replaced + contents.answers if answer.person]
    owners = {answer.sitting: answer.person for answer in earlier}
    spellings = {name_key(person): person for person in owners.values()}
    answered = set(contents.places)
    people, faults = [], []
    for path, file in files:
        name, known = " ".join(file.name.split()), file.sitting in owners
        person = owners.setdefault(file.sitting, spellings.get(name_key(name), name))
        spellings.setdefault(name_key(person), person)
        own = {(person, answer.question) for answer in file.answers}
        if strange := _strange(file, contents):
            faults.append(
                f"{path} was made for other questions: {strange}. Give the log that was named "
                "when its page was written."
            )
        elif not known and own & answered and name_key(person) not in same_people:
            faults.append(
                f"{path} and an earlier file both have the name {person!r} and answer the same "
                'questions, but were filled in separately. For two people, change the "name" in '
                f"{path}. For one, whose later answers should count, add --same-person NAME."
            )
        answered |= own
        people.append(person)
    _refuse(faults)
    return people


def _strange(file: AnswersFile, contents: Contents) -> str:
    if file.env != contents.header.env:
        return f"they are about {file.env[:80]!r}, not {contents.header.env}"
    missing = sum(answer.question not in contents.questions for answer in file.answers)
    return f"this log lacks {missing} of its {len(file.answers)}" if missing else ""


def _refuse(faults: list[str]) -> None:
    if faults:
        more = [f"And {len(faults) - _FAULTS_NAMED:,} more."] * (len(faults) > _FAULTS_NAMED)
        lines = map(one_line, [*faults[:_FAULTS_NAMED], *more, "No file was taken in."])
        raise InputError("\n".join(lines))
