"""``vav play``"""

from dataclasses import asdict
from typing import Annotated, Any

from typer import Argument, Exit, Option

from vav_envs.errors import InputError
from vav_eval.cli import options, parse
from vav_eval.cli.output import EXIT_CODES, print_result
from vav_eval.cli.show import open_source


def command(
    world: Annotated[str | None, Argument(metavar="[ENV]", help=options.ENV_HELP)] = None,
    env: Annotated[str | None, Option("--env", help="The same as ENV.")] = None,
    test: Annotated[
        str | None, Option(help="Sit this test: a name, or a saved test, which needs no ENV.")
    ] = None,
    env_arguments: options.EnvArguments = None,
    weights: options.Weights = None,
    gamma: options.Gamma = None,
    seed: options.Seed = 0,
    as_json: options.Json = False,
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
    made = parse.env(world or env or "vav/Island-v0", env_arguments)
    episodes = play(open_world(made, parse.weights(weights), gamma), seed)
    lines = [f"Episode {number}: {episode}" for number, episode in enumerate(episodes, 1)]
    text = "\n".join(lines) or "No moves were made."
    print_result({"episodes": list(map(asdict, episodes))} if as_json else text)


def _sit(test: Any, seed: int, as_json: bool) -> None:
    from vav_eval.cli.windows.take_test import sit
    from vav_eval.report.data import Report

    if isinstance(test, Report):
        raise InputError("That file is a report. Give a test, as vav make-test writes.")
    result = sit(test, seed)
    answers = [
        {"question": each.question.text, "answer": each.text, "right": each.right}
        for each in result.answers
    ]
    summary = {"test": result.test, "verdict": result.verdict, "reason": result.reason}
    print_result({**summary, "answers": answers} if as_json else str(result))
    raise Exit(EXIT_CODES[result.verdict])
