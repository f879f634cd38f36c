"""Reading the values of options."""

import importlib
import json
import re
import sys
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from operator import attrgetter
from pathlib import Path
from typing import Any

from vav_envs.errors import InputError
from vav_envs.inputs import note_input, watch_users_code

_IMPORTABLE = re.compile(r"[A-Za-z_][\w.]*:[A-Za-z_][\w.]*")


def weights(text: str | None) -> list[float] | dict[str, float] | None:
    """``50,-1,-50`` in feature order, or ``water=-50,goal=10`` by name."""
    if text is None:
        return None
    bare = text.replace("−", "-").strip().strip("()[]")
    try:
        if "=" not in bare:
            return [float(part) for part in re.split(r"\s*[,;]\s*|\s+", bare.strip())]
        pairs = [part.rsplit("=", 1) for part in re.split("[,;]", bare)]
        named = {name.strip(): float(value) for name, value in pairs}
    except ValueError:
        raise InputError(
            f"Cannot read the weights {text!r}. Give one number for each feature, as in "
            "50,-1,-50, or names, as in water=-50,goal=10."
        ) from None
    if len(named) < len(pairs):
        raise InputError(f"The weights {text!r} name a feature twice. Give each once.")
    return named


def arguments(pairs: Sequence[str] | None) -> dict[str, Any]:
    """``KEY=VALUE`` pairs. A value is JSON if it reads as JSON, and text otherwise."""
    found: dict[str, Any] = {}
    for pair in pairs or ():
        key, equals, value = pair.partition("=")
        if not (key and equals):
            raise InputError(f"Cannot read {pair!r}: write KEY=VALUE, as in slip=0.2.")
        try:
            parsed = json.loads(value.lower() if value in ("True", "False") else value)
        except ValueError:
            parsed = value
        if (key := key.strip().replace("-", "_")) in found:
            raise InputError(f"{key} is given more than once, but takes one value.")
        found[key] = parsed
    return found


def env(name: str, pairs: Sequence[str] | None = None) -> Any:
    """The env that ``--env`` and ``--env-arg`` name."""
    from vav_envs.making import make_env

    keywords = arguments(pairs)
    if not names_an_object(name):
        if ":" in name:
            add_working_folder()
        return make_env(name, **keywords)
    factory = import_object(name)
    if keywords and not callable(factory):
        raise InputError(
            f"{name} is already an env, so --env-arg cannot reach it. Give a function."
        )
    with blamed(f"{name} could not make the env"):
        return factory(**keywords) if callable(factory) else factory


def agent(name: str) -> Any:
    """A path, or the object that ``module:name`` names. A class is called with no arguments."""
    if not names_an_object(name):
        return Path(name)
    found = import_object(name)
    with blamed(f"{name} could not make the agent"):
        return found() if isinstance(found, type) else found


def test(name: str) -> str:
    """A test's name or file. ``module:Class`` is registered, and stands for its name."""
    from vav_eval.alignment import register_test

    return register_test(import_object(name)).name if names_an_object(name) else name


def named(
    pairs: Sequence[str] | None, what: str, form: str, fits: Callable[[str], bool] = bool
) -> dict[str, str]:
    """``NAME=TEXT`` pairs."""
    found = {}
    for pair in pairs or ():
        name, _, text = map(str.strip, pair.partition("="))
        if not (name and fits(text)) or name in found:
            raise InputError(f"Cannot read the {what} {pair!r}. Give each once, as {form}.")
        found[name] = text
    return found


def interval(text: str | None) -> Any:
    try:
        return text and tuple(map(float, re.split(r"\s*[,;]\s*|\s+", text.strip("()[] "))))
    except ValueError:
        return text  # The check of the range says what is wrong.


def names_an_object(text: str) -> bool:
    return bool(_IMPORTABLE.fullmatch(text)) and not Path(text).exists()


def add_working_folder() -> None:
    """Before the user's own code is imported."""
    watch_users_code()
    if (here := str(Path.cwd())) not in sys.path:
        sys.path.insert(0, here)


def import_object(text: str) -> Any:
    """``module:name``, with the working folder on the path as it is for ``python -m``."""
    module, _, name = text.partition(":")
    add_working_folder()
    fix = ". Write module:name, for a module that is installed or in this folder."
    with blamed(f"Cannot import {text}", fix):
        imported = importlib.import_module(module.removesuffix(".py"))
        found = attrgetter(name)(imported)
    note_input(getattr(imported, "__file__", None) or "", f"the module {module}")
    return found


@contextmanager
def blamed(failure: str, fix: str = "") -> Iterator[None]:
    """Whatever the user's code raises is bad input."""
    try:
        yield
    except (Exception, SystemExit) as error:
        raise InputError(f"{failure}: {type(error).__name__}: {error}{fix}") from None
