"""Reading the YAML files of an RL Zoo run. Their Python tags become plain data, and never run."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

import yaml  # type: ignore[import-untyped]

from vav_envs.errors import InputError
from vav_envs.files import read_bytes

_MAX_BYTES = 2**20
_PYTHON = "tag:yaml.org,2002:python/"


@dataclass(frozen=True)
class Inert:
    """Stands for an object that only running the file could make."""

    tag: str


class _Loader(yaml.SafeLoader):
    def python(self, tag: str, node: Any) -> Any:
        if tag == "tuple":
            return tuple(self.construct_sequence(node, deep=True))
        if tag == "object/apply:collections.OrderedDict" and isinstance(node, yaml.SequenceNode):
            return dict(*self.construct_sequence(node, deep=True))
        return Inert(tag)


_Loader.add_multi_constructor(_PYTHON, _Loader.python)


def read_settings(path: Path) -> dict[str, Any]:
    content = read_bytes(path, "RL Zoo file", _MAX_BYTES)
    try:
        settings = yaml.load(content, _Loader)
    except (yaml.YAMLError, ValueError, TypeError, RecursionError) as error:
        cause = " ".join(str(error).split())[:200]
    else:
        if isinstance(settings, dict):
            return settings
        cause = "it is empty" if settings is None else "it does not map names to settings"
    raise InputError(f"Cannot read the RL Zoo file {path}: {cause}. Give the run as it was saved.")


def first_inert(value: Any) -> Inert | None:
    pending, seen = [value], set()
    while pending:
        if isinstance(value := pending.pop(), Inert):
            return value
        # Aliases can make a small file into a vast tree.
        if isinstance(value, dict | list | tuple) and id(value) not in seen:
            seen.add(id(value))
            pending += value.values() if isinstance(value, dict) else value
    return None
