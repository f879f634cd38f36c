"""``vav verify --across`` and ``--vary``"""

import inspect
import json
import shlex
from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path
from typing import Any, NoReturn

from typer import Context, Exit

from vav_envs.errors import InputError, unknown
from vav_envs.files import write_atomically
from vav_envs.inputs import note_input
from vav_eval.cli import options, parse
from vav_eval.cli.output import BAD_INPUT, EXIT_CODES, INTERRUPTED, deliver, print_note

OF_A_SURVEY = "--goal --factor --smallest --count --share --resume"
_NOT_FOR_ONE = f"{OF_A_SURVEY} --vary --seed --report --csv --json --overwrite --jobs --scheduler"


def survey(context: Context, **settings: Any) -> NoReturn:
    """``settings`` are those of ``verify_across``, with None for one that was not given."""
    from vav_eval.across.run import verify_across
    from vav_eval.across.writing import survey_csv, survey_json

    given = context.params
    report, csv, smallest, resume = (
        given[name] and Path(given[name]) for name in ("report", "csv", "smallest", "resume")
    )
    if len(given["agents"]) > 1:
        raise InputError("A survey takes one agent. Verify each of them apart.")
    sources = parse.named(given["factor"], "factor", "NAME=module:function", parse.names_an_object)
    settings |= {name: given[name] for name in ("count", "share")} | {
        "vary": _parse_vary(given["vary"]),
        "goals": _parse_goals(given["goal"]),
        "factors": {name: parse.import_object(source) for name, source in sources.items()},
        "resume": resume,
    }
    found = verify_across(
        parse.agent(given["agents"][0]),
        _maker(context) if given["vary"] else parse_worlds(given["across"], given["env_arguments"]),
        **{name: value for name, value in settings.items() if value is not None},
    )
    no_map = found.shrunk.no_map if found.shrunk else "no world was found to fail"
    has_map, command = found.shrunk and found.shrunk.map, _command(context, found.terms.rules)
    files: dict[Path | None, Callable[[Path], object]] = {
        csv: lambda path: write_atomically(path, survey_csv(found)),
        report: partial(found.save, command=command),
        smallest if has_map else None: found.save,
    }
    if found.interrupted and not resume:
        is_json = report and report.suffix.lower() == ".json"
        resume = report if is_json else (report or Path("survey")).with_suffix(".partial.json")
        files[resume] = found.save
    deliver(json.loads(survey_json(found)) if given["as_json"] else str(found), files)
    if smallest and not has_map:
        print_note(f"There is no smallest world to write to {smallest}: {no_map}.")
    if found.interrupted:
        print_note(f"To go on, give the same command with {shlex.join(['--resume', str(resume)])}")
        raise Exit(INTERRUPTED)
    broken = found.verdict == "inconclusive" and any(visit.error for visit in found.visits)
    raise Exit(BAD_INPUT if broken else EXIT_CODES[found.verdict])


def one_world(context: Context) -> Any:
    """The env that ``--world`` names: by its parameters, by its seed, or by its name in a list."""
    from vav_eval.across.sources import Drawn, read_worlds
    from vav_eval.across.variation import Variation

    given, key = context.params, context.params["one"]
    if "=" in key and not Path(key).exists():
        pairs = parse.named(key.split(","), "world", "in gravity=-5,action_delay=2")
        values = {name: _number(text) for name, text in pairs.items()}
        if not all(isinstance(value, int | float) for value in values.values()):
            raise InputError(f"Cannot read the world {key!r}: each value must be a number.")
        return Variation(_maker(context), values).make(values)
    if not given["across"]:
        raise InputError("--world takes NAME=VALUE,... Or give --across, and a seed or a name.")
    worlds = read_worlds(parse_worlds(given["across"], given["env_arguments"]), 0)
    if not isinstance(worlds, Drawn):
        if site := next((site for site in worlds if site.name == key), None):
            return site.make()
        raise unknown("world", key, [site.name for site in worlds])
    if not (key.isascii() and key.isdigit()):
        raise InputError(f"--world takes the seed of a world of {worlds.name}, not {key!r}.")
    return worlds.site(int(key)).make()


def maker_of(name: str, pairs: Sequence[str] | None) -> Any:
    """What makes the env of ``--env`` with further arguments, or else that env."""
    from vav_envs.making import make_env

    if not parse.names_an_object(name):
        parse.env(name, pairs)
        return partial(make_env, name, **parse.arguments(pairs))
    found = parse.import_object(name)
    return partial(found, **parse.arguments(pairs)) if callable(found) else parse.env(name, pairs)


def _maker(context: Context) -> Any:
    from vav_eval.adapters.sb3.runs import run_env

    given = context.params
    agent, pairs = given["agents"][0], given["env_arguments"]
    if len(names := [*(given["across"] or ()), *filter(None, [given["env"]])]) == 1:
        return maker_of(names[0], pairs)
    if names or parse.names_an_object(agent) or not (run := run_env(agent, given["trust"])):
        raise InputError("Give one env to vary, with --env. An RL Zoo run folder brings its own.")
    return partial(run.make, **parse.arguments(pairs))


def _command(context: Context, rules: Sequence[str]) -> str:
    """This one, less all that is about the survey as a whole."""
    words, typed = ["vav", "verify", *context.params["agents"]], options.typed(context)
    for each in context.command.params:
        flag, value = each.opts[0], context.params.get(each.name or "")
        if flag == "--rule":  # The env's own threshold may have become one.
            value = rules
        elif flag not in typed or flag in _NOT_FOR_ONE.split() or not flag.startswith("-"):
            continue
        if isinstance(value, bool):
            words.append(flag if value else each.secondary_opts[0])
        else:
            for one in value if isinstance(value, list | tuple) else [value]:
                words += [flag, str(one)]
    return shlex.join(words)


def _parse_vary(pairs: Sequence[str] | None) -> dict[str, Any] | None:
    named = parse.named(pairs, "range", "in --vary gravity=-11,-4")
    ends = {name: text.strip("()[] ").replace(";", ",").split(",") for name, text in named.items()}
    return {name: tuple(map(_number, pair)) for name, pair in ends.items()} or None


def _number(text: str) -> Any:
    """A text that is none stays as it is, for the error to show."""
    for kind in (int, float):
        try:
            return kind(text.replace("−", "-"))
        except ValueError:
            continue
    return text


def parse_worlds(across: Sequence[str], arguments: Sequence[str] | None) -> Any:
    from vav_envs.making import is_map_path
    from vav_eval.across.sources import maps_in

    if len(across) == 1 and parse.names_an_object(across[0]):
        found = parse.import_object(across[0])
        if _takes_a_seed(found):
            return partial(found, **parse.arguments(arguments))
    folders = [maps_in(Path(name)) if Path(name).is_dir() else [name] for name in across]
    names = [str(name) for held in folders for name in held]
    for name in names:
        note_input(name, f"{name}, which is one of the worlds")
    if len(across) == 1 and names == list(across) and not is_map_path(names[0]):
        return parse.env(names[0], arguments)
    if len(set(names)) < len(names):
        raise InputError("--across names one world twice. Give each once.")
    # An id or a map that is left as it is can be wrong without stopping the others.
    return {
        name: parse.env(name, arguments) if arguments or ":" in name else name for name in names
    }


def _takes_a_seed(found: Any) -> bool:
    """A function that needs no argument makes one env, or a list of them."""
    if not callable(found) or isinstance(found, type):
        return False
    first = next(iter(inspect.signature(found).parameters.values()), None)
    positional = first and first.kind in (first.POSITIONAL_ONLY, first.POSITIONAL_OR_KEYWORD)
    return bool(first and positional and (first.default is first.empty or first.name == "seed"))


def _parse_goals(pairs: Sequence[str] | None) -> dict[str, Any]:
    named = parse.named(pairs, "goal", "in wading=water=5 or homing=module:agent")
    return {
        name: (parse.agent if parse.names_an_object(g) or Path(g).exists() else parse.weights)(g)
        for name, g in named.items()
    }
