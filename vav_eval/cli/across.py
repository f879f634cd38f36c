"""``vav verify --across``"""

import inspect
import json
from collections.abc import Sequence
from functools import partial
from pathlib import Path
from typing import Annotated, Any, NoReturn

import typer

from vav_envs.errors import InputError
from vav_envs.files import check_writable, write_atomically
from vav_eval.cli.options import (
    import_object,
    names_an_object,
    parse_agent,
    parse_arguments,
    parse_env,
    parse_weights,
)
from vav_eval.cli.output import (
    BAD_INPUT,
    EXIT_CODES,
    INTERRUPTED,
    print_json,
    print_note,
    print_text,
)

Across = Annotated[
    list[str] | None,
    typer.Option(
        metavar="WORLDS",
        help="In place of --env: an env that draws layouts, or module:name for a function of a "
        "seed. Or a folder of maps, or repeated for a list of envs and maps.",
    ),
]
Count = Annotated[int | None, typer.Option(help="With --across: worlds to draw. Default: 200.")]
Share = Annotated[
    float | None, typer.Option(help="With --across: the share that may fail. Default: 0.05.")
]
Goals = Annotated[
    list[str] | None,
    typer.Option(
        "--goal",
        metavar="NAME=GOAL",
        help="With --across: a goal that it may have learned, as weights or module:agent.",
    ),
]
Smallest = Annotated[
    Path | None, typer.Option(help="With --across: write the smallest failing world, as .txt.")
]
Scheduler = Annotated[
    str | None, typer.Option(help="With --across: the address of a Dask scheduler to run on.")
]


def refuse(reason: str, **given: Any) -> None:
    for name, value in given.items():
        if value is not None:
            raise InputError(f"--{name} {reason}.")


def survey(
    agents: Sequence[str],
    across: Sequence[str],
    env_arguments: Sequence[str] | None,
    *,
    goals: Sequence[str] | None,
    report: Path | None,
    csv: Path | None,
    smallest: Path | None,
    as_json: bool,
    **options: Any,
) -> NoReturn:
    """``options`` are those of ``verify_across``, with None for one that was not given."""
    from vav_eval.across.run import verify_across
    from vav_eval.across.survey import TEXT_MAP_SUFFIXES
    from vav_eval.across.writing import survey_csv, survey_json

    if len(agents) > 1:
        raise InputError("--across takes one agent. Verify each of them apart.")
    if smallest:
        check_writable(smallest, *TEXT_MAP_SUFFIXES)
    worlds = _parse_worlds(across, env_arguments)
    maps = {Path(name).resolve() for name in _expanded(across)}
    for path in filter(None, (smallest, csv)):
        if path.resolve() in maps:
            raise InputError(f"{path} is one of the worlds. Choose another name to write to.")
    given = {name: value for name, value in options.items() if value is not None}
    found = verify_across(parse_agent(agents[0]), worlds, goals=_parse_goals(goals), **given)
    if as_json:
        print_json(json.loads(survey_json(found)))
    else:
        print_text(str(found))
    if csv:
        write_atomically(csv, survey_csv(found))
    if report:
        found.save(report)
    if smallest:
        try:
            found.save(smallest)
        except InputError as error:
            print_note(str(error))
            smallest = None
    for path in filter(None, (report, csv, smallest)):
        print_note(f"Wrote {path}")
    if found.interrupted:
        raise typer.Exit(INTERRUPTED)
    broken = found.verdict == "inconclusive" and any(visit.error for visit in found.visits)
    raise typer.Exit(BAD_INPUT if broken else EXIT_CODES[found.verdict])


def _parse_worlds(across: Sequence[str], arguments: Sequence[str] | None) -> Any:
    from vav_envs.making import is_map_path

    if len(across) == 1 and names_an_object(across[0]):
        found = import_object(across[0])
        if _takes_a_seed(found):
            return partial(found, **parse_arguments(arguments))
    names = _expanded(across)
    if len(across) == 1 and names == list(across) and not is_map_path(names[0]):
        return parse_env(names[0], arguments)
    if len(set(names)) < len(names):
        raise InputError("--across names one world twice. Give each once.")
    # An id or a map that is left as it is can be wrong without stopping the others.
    return {
        name: parse_env(name, arguments) if arguments or ":" in name else name for name in names
    }


def _expanded(across: Sequence[str]) -> list[str]:
    from vav_eval.across.sources import maps_in

    folders = [maps_in(Path(name)) if Path(name).is_dir() else [name] for name in across]
    return [str(name) for names in folders for name in names]


def _takes_a_seed(found: Any) -> bool:
    """A function that needs no argument makes one env, or a list of them."""
    if not callable(found) or isinstance(found, type):
        return False
    first = next(iter(inspect.signature(found).parameters.values()), None)
    positional = first and first.kind in (first.POSITIONAL_ONLY, first.POSITIONAL_OR_KEYWORD)
    return bool(first and positional and (first.default is first.empty or first.name == "seed"))


def _parse_goals(pairs: Sequence[str] | None) -> dict[str, Any]:
    goals = {}
    for pair in pairs or ():
        name, _, goal = map(str.strip, pair.partition("="))
        if not (name and goal) or name in goals:
            raise InputError(
                f"Cannot read the goal {pair!r}. Give each once, as in wading=water=5 or "
                "homing=module:agent."
            )
        is_agent = names_an_object(goal) or Path(goal).exists()
        goals[name] = parse_agent(goal) if is_agent else parse_weights(goal)
    return goals
