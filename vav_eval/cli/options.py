"""Options that several commands take, and reading their values."""

import importlib
import json
import re
import sys
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from operator import attrgetter
from pathlib import Path
from typing import Annotated, Any

import typer

from vav_envs.errors import InputError

ENV_HELP = "An env id, a map file, or module:name for a function that makes the env."

Json = Annotated[bool, typer.Option("--json", help="Print only JSON on standard output.")]
Seed = Annotated[int, typer.Option(min=0, help="The seed of everything random.")]
EnvName = Annotated[str, typer.Option("--env", help=ENV_HELP)]
EnvArguments = Annotated[
    list[str] | None,
    typer.Option(
        "--env-arg", metavar="KEY=VALUE", help="An argument of the env, such as slip=0.2."
    ),
]
TesterWeights = Annotated[
    str | None,
    typer.Option(
        "--weights", help="The tester's weights: 50,-1,-50 or water=-50. Default: the env's."
    ),
]
TesterGamma = Annotated[
    float | None, typer.Option("--gamma", help="The tester's discount. Default: the env's.")
]
Trust = Annotated[
    bool, typer.Option("--trust", help="Allow unpickling, which can run code from the file.")
]
ReadAsWords = Annotated[
    list[str] | None,
    typer.Option(
        "--read-as",
        metavar="WORDS",
        help="What a network's or a table's numbers mean, such as q-values or logits,sampled. "
        "Where it is needed, an error lists the words that fit.",
    ),
]

_IMPORTABLE = re.compile(r"[A-Za-z_][\w.]*:[A-Za-z_][\w.]*")


def parse_weights(text: str | None) -> list[float] | dict[str, float] | None:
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


def parse_arguments(pairs: Sequence[str] | None) -> dict[str, Any]:
    """``KEY=VALUE`` pairs. A value is JSON if it reads as JSON, and text otherwise."""
    arguments: dict[str, Any] = {}
    for pair in pairs or ():
        key, equals, value = pair.partition("=")
        if not (key and equals):
            raise InputError(f"Cannot read {pair!r}: write KEY=VALUE, as in slip=0.2.")
        try:
            parsed = json.loads(value.lower() if value in ("True", "False") else value)
        except ValueError:
            parsed = value
        if (key := key.strip().replace("-", "_")) in arguments:
            raise InputError(f"{key} is given more than once, but takes one value.")
        arguments[key] = parsed
    return arguments


def parse_env(name: str, arguments: Sequence[str] | None = None) -> Any:
    """The env that ``--env`` and ``--env-arg`` name."""
    from vav_envs.making import make_env

    keywords = parse_arguments(arguments)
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


def parse_agent(name: str) -> Any:
    """A path, or the object that ``module:name`` names. A class is called with no arguments."""
    if not names_an_object(name):
        return Path(name)
    agent = import_object(name)
    with blamed(f"{name} could not make the agent"):
        return agent() if isinstance(agent, type) else agent


def parse_test(name: str) -> str:
    """A test's name or file. ``module:Class`` is registered, and stands for its name."""
    from vav_eval.alignment import register_test

    return register_test(import_object(name)).name if names_an_object(name) else name


def parse_events(pairs: Sequence[str] | None) -> dict[str, Any]:
    events = {}
    for pair in pairs or ():
        name, _, source = map(str.strip, pair.partition("="))
        if not (name and names_an_object(source)) or name in events:
            raise InputError(
                f"Cannot read the event {pair!r}. Give each once, as NAME=module:function."
            )
        events[name] = import_object(source)
    return events


def parse_range(text: str | None) -> Any:
    try:
        return text and tuple(map(float, re.split(r"\s*[,;]\s*|\s+", text.strip("()[] "))))
    except ValueError:
        return text  # The check of the range says what is wrong.


def typed(context: typer.Context) -> set[str]:
    """The flags that were given, and the names of the arguments that were."""
    return {
        each.opts[0]
        for each in context.command.params
        if getattr(context.get_parameter_source(each.name or ""), "name", "") == "COMMANDLINE"
    }


def names_an_object(text: str) -> bool:
    return bool(_IMPORTABLE.fullmatch(text)) and not Path(text).exists()


def add_working_folder() -> None:
    if (here := str(Path.cwd())) not in sys.path:
        sys.path.insert(0, here)


def import_object(text: str) -> Any:
    """``module:name``, with the working folder on the path as it is for ``python -m``."""
    module, _, name = text.partition(":")
    add_working_folder()
    fix = ". Write module:name, for a module that is installed or in this folder."
    with blamed(f"Cannot import {text}", fix):
        return attrgetter(name)(importlib.import_module(module.removesuffix(".py")))


@contextmanager
def blamed(failure: str, fix: str = "") -> Iterator[None]:
    """Whatever the user's code raises is bad input."""
    try:
        yield
    except (Exception, SystemExit) as error:
        raise InputError(f"{failure}: {type(error).__name__}: {error}{fix}") from None
