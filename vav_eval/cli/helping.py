"""A command's options as its help shows them: in groups, in plain words, with their defaults."""

from inspect import unwrap
from pathlib import Path
from typing import Any, get_args, get_type_hints

_GROUPS = {
    "The env and its reward": "--env --env-arg --weights --gamma",
    "The bar": "--rule --event --reference --epsilon --return-range --confidence --counterexamples",
    "The agent": "--agent --deterministic --read-as --trust",
    "The questions": "--questions --method --page --instructions --hide-estimate --pilot",
    "Whose answers": "--person --without --same-person --simulate --noise",
    "What is tried": "--test --audit --search --max-episodes --max-steps --episodes --seed",
    "Many worlds": "--across --vary --world --count --share --goal --factor --resume --smallest",
    "Output": "--report --details --json --csv --plot --out --scale --group --overwrite",
    "Where it runs": "--jobs --scheduler",
}
_MANY = 20
"""Fewer options than this are one list."""
_VALUES = {int: "N", float: "NUMBER", Path: "PATH"}


def write_options(context: Any, formatter: Any) -> None:
    parameters = context.command.get_params(context)
    groups: dict[str, list[tuple[str, str]]] = {name: [] for name in ("Arguments", *_GROUPS)}
    for each in parameters:
        if each.param_type_name == "argument":
            groups["Arguments"].append((_value(context, each), _about(each)))
            continue
        flags = " / ".join([", ".join(each.opts), *each.secondary_opts])
        fitting = (name for name, own in _GROUPS.items() if each.opts[0] in own.split())
        group = next(fitting, "Other options") if len(parameters) >= _MANY else "Options"
        row = flags if each.is_flag else f"{flags} {_value(context, each)}"
        groups.setdefault(group, []).append((row, _about(each)))
    for name, rows in groups.items():
        if rows:
            with formatter.section(name):
                formatter.write_dl(rows, col_max=26)


def usage_pieces(context: Any) -> list[str]:
    arguments = [each for each in context.command.params if each.param_type_name == "argument"]
    pieces = (
        ("{}" if each.required else "[{}]").format(_value(context, each)) for each in arguments
    )
    return ["[OPTIONS]", *pieces]


def _value(context: Any, parameter: Any) -> str:
    is_argument = parameter.param_type_name == "argument"
    name = parameter.name if is_argument else parameter.opts[0].lstrip("-")
    hint: Any = get_type_hints(unwrap(context.command.callback)).get(parameter.name)
    while inner := get_args(hint):  # Within a list, or beside None.
        hint = inner[0]
    value = parameter.metavar or (None if is_argument else _VALUES.get(hint)) or name.upper()
    return value.removesuffix("...") + "..." * (parameter.nargs == -1)


def _about(parameter: Any) -> str:
    default, is_flag = parameter.default, getattr(parameter, "is_flag", False)
    if is_flag and parameter.secondary_opts and default is not None:
        default = (parameter.opts if default else parameter.secondary_opts)[0]
    elif is_flag or parameter.required:
        default = None
    return f"{parameter.help or ''}{f' Default: {default}.' * (default is not None)}"
