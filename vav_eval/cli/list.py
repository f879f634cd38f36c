"""``vav list``"""

from collections.abc import Sequence

from vav_envs.registration import ENVS, GAMES
from vav_eval.cli import options
from vav_eval.cli.output import print_result
from vav_eval.studies import STUDIES
from vav_eval.text import text_table


def command(as_json: options.Json = False) -> None:
    """List the envs, the tests and the studies.

    Example: vav list
    """
    from vav_eval.alignment import TESTS

    tables: dict[str, tuple[Sequence[str], Sequence[Sequence[str]]]] = {
        "envs": (("env", "about"), [*((n, e.about) for n, e in ENVS.items()), *GAMES.items()]),
        "tests": (("test", "kind", "about"), [(n, t.kind, t.summary) for n, t in TESTS.items()]),
        "studies": (("study", "about"), list(STUDIES.items())),
    }
    facts = {
        title: [dict(zip(header, row, strict=True)) for row in rows]
        for title, (header, rows) in tables.items()
    }
    print_result(facts if as_json else "\n\n".join(text_table(*each) for each in tables.values()))
