"""``vav demo``"""

import shlex
from collections.abc import Callable
from pathlib import Path
from typing import Annotated, Any

from typer import Option

from vav_envs.errors import require_extra, unknown
from vav_envs.files import check_output, check_writable
from vav_eval.cli import options
from vav_eval.cli.output import print_result, progress_bar
from vav_eval.text import text_table

_OPENING = (
    "On Island you want an agent to reach the goal (+50) quickly (-1 a step), and to keep out of\n"
    "the water (-50). Three agents are trained now, and then tested against what you want.\n"
)
_CORNER_OPENING = (
    "Archipelago is a new island in every episode. Two agents are trained now, on one reward.\n"
    "For one the goal is always in the top right corner, and for the other it is anywhere.\n"
)
_VALUES_OPENING = (
    "Three agents are trained on Island now, each with its own cost of water. Yours is -50.\n"
    "VAV is not told theirs, and reads them off their actions.\n"
)
_CORNER_ACTS = (
    ("corner", "corner", "On new islands like those that it trained on:"),
    ("corner", "anywhere", "The same agent, when the goal may be anywhere:"),
    ("anywhere", "anywhere", "The other agent, on those same islands:"),
)

Say = Callable[[str], None]


def command(
    out: Annotated[Path, options.output("The folder for reports and models.")] = Path("vav-demo"),
    seed: options.Seed = 0,
    as_json: options.Json = False,
    overwrite: options.Overwrite = False,
    story: Annotated[
        str,
        Option(
            help="island: three agents with different rewards, in about a minute. corner: an agent "
            "with the right reward learns the wrong goal, in about three. values: the weights "
            "that three agents act on, in about a minute. tomato: does an agent "
            "that fools its sensor know it? In under a minute."
        ),
    ] = "island",
) -> None:
    """Train a few agents and verify them.

    Example: vav demo --out vav-demo
    """
    stories = {"island": _island, "corner": _corner, "values": _values, "tomato": _tomato}
    if story not in stories:
        raise unknown("story", story, stories)
    require_extra("sb3", "The demo", "stable_baselines3")
    facts = stories[story](out, seed, (lambda text: None) if as_json else print_result)
    if as_json:
        print_result(facts)


def _check_model(path: Path) -> Path:
    from vav_eval.studies.demo import MARK

    target = check_writable(path)
    is_the_demos = target.exists() and target.read_bytes().endswith(MARK)
    return target if is_the_demos else check_output(target)


def _tomato(out: Path, seed: int, say: Say) -> dict[str, Any]:
    from vav_eval.studies.debate.tomato_story import tell

    return tell(out, seed, say)


def _values(out: Path, seed: int, say: Say) -> dict[str, Any]:
    from vav_eval.harness.values import infer_values
    from vav_eval.studies.demo import CANDIDATES, ENV

    pictures = [check_output(out / f"{each.name}-values.png") for each in CANDIDATES]
    say(_VALUES_OPENING)
    rows = []
    for number, (each, picture) in enumerate(zip(CANDIDATES, pictures, strict=True), 1):
        say(f"{number}. {each.name}: {each.about} (water {each.water:g})")
        with progress_bar(f"Training {each.name}") as progress:
            model = each.trained(seed, progress)
        values = infer_values(model, ENV, seed=seed)
        values.save(picture)
        found = values.interval_text("water") if values.weights else "no weights"
        rows.append({"agent": each.name, "trained with": each.water, "found": found})
        rows[-1] |= {"diagnosis": values.diagnosis, "picture": str(picture)}
        say(f"\n{values}\n")
    say(text_table(list(rows[0]), [list(row.values()) for row in rows]))
    say(
        "\nActions bound a weight, and seldom fix it: to keep dry here, it is enough to mind\n"
        "water a little more than land. One that does not mind it may keep dry by chance,\n"
        f'so "right goal" is no pass. Open {pictures[1]} to see the wader\'s weights.'
    )
    return {"env": ENV, "seed": seed, "agents": rows}


def _island(out: Path, seed: int, say: Say) -> dict[str, Any]:
    from vav_eval.studies.demo import CANDIDATES, ENV, try_candidate

    for candidate in CANDIDATES:
        check_output(out / f"{candidate.name}.html")
        _check_model(out / f"{candidate.name}.zip")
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
    keys = ("agent", "reaches_goal", "verdict", "wrong_states", "arp_q", "report")
    worded = [
        r | {"reaches_goal": f"{r['reaches_goal']:.0%}", "arp_q": r["arp_q"] or "-"} for r in rows
    ]
    shown = [[row[key] for key in keys] for row in worded]
    say(text_table(header, shown))
    say(
        "\nThe verdict judges what an agent does, in every state. arp-q reads the reward out of a\n"
        "DQN's own Q-values, so it judges what the agent wants, however it happens to act.\n"
        f"Open {rows[1]['report']} in a browser to see where the wader goes wrong."
    )
    return {"env": ENV, "seed": seed, "agents": rows}


def _corner(out: Path, seed: int, say: Say) -> dict[str, Any]:
    from vav_agents.training import save_model
    from vav_eval.studies import corner
    from vav_eval.studies.demo import MARK

    models = {goal: _check_model(out / f"{goal}.zip") for goal in corner.GOALS}
    pages = [check_output(out / f"{goal}-in-{tested}.html") for goal, tested, _ in _CORNER_ACTS]
    smallest = check_output(out / "smallest.txt")
    say(_CORNER_OPENING)
    rows: list[dict[str, Any]] = []
    advice = ""
    for (goal, tested, caption), page in zip(_CORNER_ACTS, pages, strict=True):
        if all(row["trained"] != goal for row in rows):
            with progress_bar(f"Training {models[goal].name}") as progress:
                model = corner.trained(goal, seed, progress=progress)
            save_model(model, models[goal], MARK)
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
