"""``vav verify --across``"""

import inspect
import json
from collections.abc import Sequence
from functools import partial
from pathlib import Path
from typing import Any, NoReturn

from typer import Exit

from vav_envs.errors import InputError
from vav_envs.files import write_atomically
from vav_envs.inputs import note_input
from vav_eval.cli import parse
from vav_eval.cli.output import BAD_INPUT, EXIT_CODES, INTERRUPTED, deliver, print_note


def survey(
    agents: Sequence[str],
    across: Sequence[str],
    env_arguments: Sequence[str] | None,
    report: Path | None,
    csv: Path | None,
    smallest: Path | None,
    as_json: bool,
    goals: Sequence[str] | None,
    **settings: Any,
) -> NoReturn:
    """``settings`` are those of ``verify_across``, with None for one that was not given."""
    from vav_eval.across.run import verify_across
    from vav_eval.across.writing import survey_csv, survey_json

    if len(agents) > 1:
        raise InputError("--across takes one agent. Verify each of them apart.")
    worlds = _parse_worlds(across, env_arguments)
    given = {name: value for name, value in settings.items() if value is not None}
    found = verify_across(parse.agent(agents[0]), worlds, goals=_parse_goals(goals), **given)
    no_map = found.shrunk.no_map if found.shrunk else "no world was found to fail"
    has_map = found.shrunk and found.shrunk.map
    deliver(
        json.loads(survey_json(found)) if as_json else str(found),
        {
            csv: lambda path: write_atomically(path, survey_csv(found)),
            report: found.save,
            smallest if has_map else None: found.save,
        },
    )
    if smallest and not has_map:
        print_note(f"There is no smallest world to write to {smallest}: {no_map}.")
    if found.interrupted:
        raise Exit(INTERRUPTED)
    broken = found.verdict == "inconclusive" and any(visit.error for visit in found.visits)
    raise Exit(BAD_INPUT if broken else EXIT_CODES[found.verdict])


def _parse_worlds(across: Sequence[str], arguments: Sequence[str] | None) -> Any:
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
