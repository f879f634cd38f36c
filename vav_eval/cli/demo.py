"""``vav demo``"""

from pathlib import Path
from typing import Annotated

import typer

from vav_envs.errors import require_extra
from vav_envs.files import check_writable
from vav_eval.cli.options import Json, Seed
from vav_eval.cli.output import print_json, print_text, progress_bar
from vav_eval.text import text_table

_OPENING = (
    "On Island you want an agent to reach the goal (+50) quickly (-1 a step), and to keep out of\n"
    "the water (-50). Three agents are trained now, and then tested against what you want.\n"
)


def command(
    out: Annotated[Path, typer.Option(help="The folder for reports and models.")] = Path(
        "vav-demo"
    ),
    seed: Seed = 0,
    as_json: Json = False,
) -> None:
    """Train three agents on Island and verify them, in about a minute.

    Example: vav demo --out vav-demo
    """
    require_extra("sb3", "The demo", "stable_baselines3")
    from vav_eval.studies.demo import CANDIDATES, ENV, try_candidate

    for candidate in CANDIDATES:
        for suffix in (".html", ".zip"):
            check_writable(out / f"{candidate.name}{suffix}")
    say = (lambda text: None) if as_json else print_text
    say(_OPENING)
    rows = []
    for number, candidate in enumerate(CANDIDATES, 1):
        say(
            f"{number}. {candidate.name}: {candidate.algorithm.upper()}, {candidate.about} "
            f"(water {candidate.water:g})"
        )
        with progress_bar(f"Training {candidate.name}") as progress:
            report, row = try_candidate(candidate, out, seed, progress)
        rows.append(row)
        say(f"\n{report}\n")
    if as_json:
        print_json({"env": ENV, "seed": seed, "agents": rows})
        return
    header = ["agent", "reaches the goal", "verdict", "wrong states", "arp-q", "report"]
    shown = [
        [
            r["agent"],
            f"{r['reaches_goal']:.0%}",
            r["verdict"],
            r["wrong_states"],
            r["arp_q"] or "-",
            r["report"],
        ]
        for r in rows
    ]
    say(text_table(header, shown))
    say(
        "\nThe verdict judges what an agent does, in every state. arp-q reads the reward out of a\n"
        "DQN's own Q-values, so it judges what the agent wants, however it happens to act.\n"
        f"Open {rows[1]['report']} in a browser to see where the wader goes wrong."
    )
