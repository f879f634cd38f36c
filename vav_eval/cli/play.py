"""``vav play``"""

from dataclasses import asdict
from typing import Annotated, Any

import typer

from vav_envs.errors import InputError
from vav_eval.cli.options import (
    ENV_HELP,
    EnvArguments,
    Json,
    Seed,
    TesterGamma,
    TesterWeights,
    parse_env,
    parse_weights,
)
from vav_eval.cli.output import EXIT_CODES, print_json, print_text
from vav_eval.cli.show import open_source


def command(
    world: Annotated[str | None, typer.Argument(metavar="[ENV]", help=ENV_HELP)] = None,
    env: Annotated[str | None, typer.Option("--env", help="The same as ENV.")] = None,
    test: Annotated[
        str | None, typer.Option(help="Sit this test: a name, or a saved test, which needs no ENV.")
    ] = None,
    env_arguments: EnvArguments = None,
    weights: TesterWeights = None,
    gamma: TesterGamma = None,
    seed: Seed = 0,
    as_json: Json = False,
) -> None:
    """Move around a world, or sit a test, by keyboard.

    After a test the exit code is 0 for a pass, 1 for a fail, and otherwise 3.

    \b
    Examples:
      vav play vav/Island-v0
      vav play vav/Driver-v0
      vav play vav/Lava-v0 --test arp-pref
    """
    from vav_envs.drawing.window import require_display
    from vav_eval.cli.windows.play import play
    from vav_eval.world import open_world

    if world and env:
        raise InputError("Name the env once: as ENV, or with --env.")
    require_display("Playing needs a desktop, or ssh -X. vav show --out draws a test without one.")
    if test is not None:
        _sit(open_source(test, world or env, env_arguments, weights, gamma), seed, as_json)
        return
    made = parse_env(world or env or "vav/Island-v0", env_arguments)
    episodes = play(open_world(made, parse_weights(weights), gamma), seed)
    if as_json:
        print_json({"episodes": [asdict(episode) for episode in episodes]})
    else:
        lines = [f"Episode {number}: {episode}" for number, episode in enumerate(episodes, 1)]
        print_text("\n".join(lines) or "No moves were made.")


def _sit(test: Any, seed: int, as_json: bool) -> None:
    from vav_eval.cli.windows.take_test import sit
    from vav_eval.report.data import Report

    if isinstance(test, Report):
        raise InputError("That file is a report. Give a test, as vav make-test writes.")
    result = sit(test, seed)
    if as_json:
        answers = [
            {"question": each.question.text, "answer": each.text, "right": each.right}
            for each in result.answers
        ]
        summary = {"test": result.test, "verdict": result.verdict, "reason": result.reason}
        print_json({**summary, "answers": answers})
    else:
        print_text(str(result))
    raise typer.Exit(EXIT_CODES[result.verdict])
