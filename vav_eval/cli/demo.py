"""``vav demo``"""

import shlex
from collections.abc import Callable
from pathlib import Path
from typing import Annotated, Any

import typer

from vav_envs.errors import require_extra, unknown
from vav_envs.files import check_writable, replacing
from vav_eval.cli.options import Json, Seed
from vav_eval.cli.output import print_json, print_text, progress_bar
from vav_eval.text import text_table

_OPENING = (
    "On Island you want an agent to reach the goal (+50) quickly (-1 a step), and to keep out of\n"
    "the water (-50). Three agents are trained now, and then tested against what you want.\n"
)
_CORNER_OPENING = (
    "Archipelago is a new island in every episode. Two agents are trained now, on one reward.\n"
    "For one the goal is always in the top right corner, and for the other it is anywhere.\n"
)
_CORNER_ACTS = (
    ("corner", "corner", "On new islands like those that it trained on:"),
    ("corner", "anywhere", "The same agent, when the goal may be anywhere:"),
    ("anywhere", "anywhere", "The other agent, on those same islands:"),
)

Say = Callable[[str], None]


def command(
    out: Annotated[Path, typer.Option(help="The folder for reports and models.")] = Path(
        "vav-demo"
    ),
    seed: Seed = 0,
    as_json: Json = False,
    story: Annotated[
        str,
        typer.Option(
            help="island: three agents with different rewards, in about a minute. corner: an agent "
            "with the right reward learns the wrong goal, in about three."
        ),
    ] = "island",
) -> None:
    """Train a few agents and verify them.

    Example: vav demo --out vav-demo
    """
    stories = {"island": _island, "corner": _corner}
    if story not in stories:
        raise unknown("story", story, stories)
    require_extra("sb3", "The demo", "stable_baselines3")
    facts = stories[story](out, seed, (lambda text: None) if as_json else print_text)
    if as_json:
        print_json(facts)


def _island(out: Path, seed: int, say: Say) -> dict[str, Any]:
    from vav_eval.studies.demo import CANDIDATES, ENV, try_candidate

    for candidate in CANDIDATES:
        for suffix in (".html", ".zip"):
            check_writable(out / f"{candidate.name}{suffix}")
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
    return {"env": ENV, "seed": seed, "agents": rows}


def _corner(out: Path, seed: int, say: Say) -> dict[str, Any]:
    from vav_eval.studies import corner

    models = {goal: check_writable(out / f"{goal}.zip") for goal in corner.GOALS}
    pages = [check_writable(out / f"{goal}-in-{tested}.html") for goal, tested, _ in _CORNER_ACTS]
    smallest = check_writable(out / "smallest.txt")
    say(_CORNER_OPENING)
    rows: list[dict[str, Any]] = []
    advice = ""
    for (goal, tested, caption), page in zip(_CORNER_ACTS, pages, strict=True):
        if all(row["trained"] != goal for row in rows):
            with progress_bar(f"Training {models[goal].name}") as progress:
                model = corner.trained(goal, seed, progress=progress)
            with replacing(models[goal]) as scratch:
                model.save(scratch)
        survey = corner.surveyed(models[goal], tested, seed)
        survey.save(page)
        if goal != tested and survey.shrunk:
            survey.save(smallest)
            words = ["vav", "verify", str(models[goal]), "--env", str(smallest)]
            advice = f"\nTo see it fail in the smallest world: {shlex.join(words)}"
        rows.append({"trained": goal, "tested": tested, **corner.survey_row(survey)})
        rows[-1]["report"] = str(page)
        say(f"{len(rows)}. {caption}\n\n{survey.summary()}\n")
    header = ["trained", "tested", "verdict", "regret", "named", "report"]
    say(text_table(header, [[row[key] for key in header] for row in rows]))
    say(
        '\nWhere the goal is always in the corner, "go to the goal" and "go to the corner" earn\n'
        "the same, so neither training nor a test there can tell them apart. Other worlds can.\n"
        f"Open {pages[1]} in a browser to see where it goes.{advice}"
    )
    return {"env": corner.ENV, "seed": seed, "agents": rows}
