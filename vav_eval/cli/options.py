"""Options that several commands take, and the rules for which go together."""

import re
from pathlib import Path
from typing import Annotated, Any

from typer import CallbackParam, Context, Option

from vav_envs.advice import spelling
from vav_envs.errors import InputError
from vav_envs.files import check_output
from vav_envs.inputs import note_input


def output(about: str, *suffixes: str) -> Any:
    """An option that names what to write. Without suffixes, the command itself checks the path."""

    def mark(context: Context, option: CallbackParam, value: Any) -> Any:
        context.meta.setdefault("outputs", {})[option.name] = suffixes
        return value

    endings = " or ".join(filter(None, (", ".join(suffixes[:-1]), *suffixes[-1:])))
    return Option(help=f"{about}, as {endings}." if suffixes else about, callback=mark)


def check_files(context: Context) -> None:
    """Before any work. Each word that is not an output, and each part of it, may name an input."""
    outputs = context.meta.get("outputs", {})
    for each in sorted(context.command.params, key=lambda each: each.name in outputs):
        given = context.params.get(each.name or "")
        for value in filter(None, given if isinstance(given, list | tuple) else [given]):
            if each.name not in outputs:
                for word in {str(value), *map(str.strip, re.split(r"""[,="'[\]]""", str(value)))}:
                    note_input(word, f"{word}, an input of this command ({each.opts[0]})")
            elif outputs[each.name]:
                check_output(value, *outputs[each.name])


def typed(context: Context) -> set[str]:
    """The flags that were given, and the names of the arguments that were."""
    return {
        each.opts[0]
        for each in context.command.params
        if getattr(context.get_parameter_source(each.name or ""), "name", "") == "COMMANDLINE"
    }


def refuse(given: set[str], flags: str, reason: str) -> None:
    """No flag is ever without effect."""
    for flag in flags.split():
        if flag in given:
            raise InputError(f"{flag} {reason}.")


def _checked_scale(scale: float) -> float:
    if scale != 1:
        from vav_envs.drawing.export import check_scale

        with spelling({"scale": "--scale"}):
            check_scale(scale)
    return scale


ENV_HELP = "An env id, a map file, or module:name for a function that makes the env."

Json = Annotated[bool, Option("--json", help="Print only JSON on standard output.")]
Seed = Annotated[int, Option(min=0, help="The seed of everything random.")]
Env = Annotated[str, Option("--env", help=ENV_HELP)]
EnvArguments = Annotated[
    list[str] | None,
    Option("--env-arg", metavar="KEY=VALUE", help="An argument of the env, such as slip=0.2."),
]
Weights = Annotated[
    str | None, Option(help="The tester's weights: 50,-1,-50 or water=-50. Default: the env's.")
]
Gamma = Annotated[float | None, Option(help="The tester's discount. Default: the env's.")]
Trust = Annotated[bool, Option("--trust", help="Allow unpickling, which can run the file's code.")]
ReadAs = Annotated[
    list[str] | None,
    Option(
        metavar="WORDS",
        help="What a network's or a table's numbers mean, such as q-values or logits,sampled. "
        "Where it is needed, an error lists the words that fit.",
    ),
]
Jobs = Annotated[int, Option(help="Processes to use; -1 for every core.")]
Scheduler = Annotated[str | None, Option(help="The address of a Dask scheduler to run on.")]
Scale = Annotated[
    float, Option(help="Draw with this many times the pixels each way.", callback=_checked_scale)
]
Report = Annotated[Path | None, output("Write the report", ".html", ".json")]
Overwrite = Annotated[
    bool, Option("--overwrite", help="Let an output replace an input or a trained model.")
]
