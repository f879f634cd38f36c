"""Reading a saved survey, and telling whether a new one may go on from it."""

import os
import zlib
from collections.abc import Mapping
from dataclasses import fields
from numbers import Real
from pathlib import Path
from types import CodeType, FunctionType
from typing import Any

from vav_envs.advice import option
from vav_envs.control.contents import contents, digest, is_users_own
from vav_envs.errors import InputError
from vav_envs.files import PathLike, check_writable
from vav_eval.across.findings import Findings
from vav_eval.across.tour import Log
from vav_eval.across.verify_one import Ask, Examiner, Visit
from vav_eval.codec.documents import interpreting, read_document
from vav_eval.codec.values import fields_from_plain, fields_to_plain, from_plain, to_plain
from vav_eval.text import listed

_FREE = ("jobs", "scheduler", "budget", "trust")
"""Settings that change no result."""


def read_survey(path: PathLike, *, is_input: bool = True) -> dict[str, Any]:
    """Its sections, as the newest version has them."""
    document = read_document(path, "survey", is_input=is_input)
    return _from_version_1(document, path) if document["version"] == 1 else document


def _from_version_1(document: dict[str, Any], path: PathLike) -> dict[str, Any]:
    with interpreting(path):
        worlds = [
            {**row, "parameters": {}, "looks_failing": row["verdict"] == "fail"}
            for row in document["worlds"]
        ]
    added: dict[str, Any] = {
        "vary": [],
        "ranges": [],
        "factors": [],
        "probes": [],
        "progress": None,
    }
    return {"read_as": "", **document, **added, "worlds": worlds}


def progress_of(survey: Findings) -> dict[str, Any] | None:
    """The section from which an interrupted survey resumes."""
    visits = [
        {"asked": to_plain(ask), **fields_to_plain(visit, "packed")}
        for (*_, ask), visit in survey.log.items()
    ]
    return {"marks": dict(survey.terms.marks), "visits": visits} if survey.interrupted else None


def earlier_visits(resume: Any, marks: Mapping[str, str]) -> Log:
    """Of a survey or of its file. A file that is not there, or whose survey ended, has none."""
    if isinstance(resume, Findings):
        before, log = resume.terms.marks if resume.interrupted else marks, resume.log
    elif isinstance(resume, str | os.PathLike):
        path, before, log = check_writable(resume, ".json"), marks, {}
        if path.exists() and (progress := read_survey(path, is_input=False)["progress"]):
            with interpreting(path):
                before = dict(progress["marks"])
                for row in progress["visits"]:
                    visit = fields_from_plain(Visit, row, packed=b"")
                    log[visit.name, visit.seed, from_plain(row["asked"], Ask)] = visit
    elif resume is None:
        return {}
    else:
        kind = type(resume).__name__
        raise InputError(f"resume must be a survey or the path of a .json file, not {kind}.")
    if other := [name for name in marks if before.get(name) != marks[name]]:
        raise InputError(
            f"Cannot resume: the interrupted survey had another {listed(other)}. Give the same, or "
            f"start again with another file or with no {option('resume')}."
        )
    return log


def marks_of(examiner: Examiner, **others: Any) -> dict[str, str]:
    settings = examiner.settings
    given = {f.name: getattr(settings, f.name) for f in fields(settings) if f.name not in _FREE}
    given |= {name: getattr(examiner, name) for name in ("agent", "weights", "gamma", "audit")}
    given |= {"rules": [rule.text for rule in settings.rules], "factors": examiner.factors}
    return {name: f"{_mark(value):08x}" for name, value in (given | others).items()}


def _mark(value: Any) -> int:
    """The same in any process: of a file's bytes, a network's weights or a function's code."""
    if isinstance(value, str | os.PathLike) and os.path.exists(path := os.path.expanduser(value)):
        files = [Path(path)] if os.path.isfile(path) else sorted(Path(path).glob("*.zip"))
        return zlib.crc32(b"".join(file.read_bytes() for file in files))
    network = getattr(value, "policy", value)
    if callable(getattr(network, "state_dict", None)):
        return digest(network.state_dict().values()).checksum
    if isinstance(value, Mapping):
        return zlib.crc32(repr([(key, _mark(each)) for key, each in value.items()]).encode())
    if isinstance(value, Real | str | list | tuple | None) or hasattr(value, "tobytes"):
        return digest(contents(value, in_code=False)).checksum
    reached = contents(getattr(value, "__func__", value))
    codes = [f.__code__ for f in reached if isinstance(f, FunctionType) and is_users_own(f)]
    plain = (Real, str)
    for code in codes:
        codes += [each for each in code.co_consts if isinstance(each, CodeType)]
    held = [(c.co_code, [x for x in c.co_consts if isinstance(x, plain)]) for c in codes]
    return zlib.crc32(repr(sorted(map(repr, held))).encode())
