"""``vav show``"""

from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Context, Option

from vav_envs.errors import InputError
from vav_eval.cli import options, parse
from vav_eval.cli.output import print_note, print_result


def command(
    context: Context,
    sources: Annotated[
        list[str],
        Argument(
            metavar="FILE_OR_TEST",
            help="A saved test or report, or a test's name with --env. Several with --polytope.",
        ),
    ],
    env: Annotated[str | None, Option("--env", help=options.ENV_HELP)] = None,
    env_arguments: options.EnvArguments = None,
    weights: options.Weights = None,
    gamma: options.Gamma = None,
    agent: Annotated[
        str | None, Option(help="Show this agent's answers to a test: a .zip or module:name.")
    ] = None,
    test: Annotated[str | None, Option(help="Show only this test of a report.")] = None,
    question: Annotated[
        int | None, Option(min=1, help="Go to this question, counted from 1.")
    ] = None,
    polytope: Annotated[
        bool, Option("--polytope", help="Map the aligned rewards, for three features.")
    ] = False,
    out: Annotated[
        Path | None,
        options.output("Write it, in place of a window", ".png", ".svg", ".pdf", ".gif"),
    ] = None,
    trust: options.Trust = False,
    replay: Annotated[
        int | None, Option(min=1, help="Go to this replay of a report, counted from 1.")
    ] = None,
    details: Annotated[
        bool, Option("--details", help="Print a saved report in full, and open no window.")
    ] = False,
    read_as: options.ReadAs = None,
    scale: options.Scale = 1,
    overwrite: options.Overwrite = False,
    frames: Annotated[
        bool, Option(help="Show the env's frames in a replay, or else more plots.")
    ] = True,
) -> None:
    """Step through a test or a saved report in a window, or export its pictures.

    \b
    Examples:
      vav show report.json
      vav show report.json --details
      vav show report.json --out verdict.png --scale 3
      vav show report.json --replay 1 --out crash.gif
      vav show arp-pref --env vav/Island-v0 --question 1 --out paths.gif
      vav show first.json second.json --polytope --out rewards.pdf
    """
    given = options.typed(context)
    if out is None and ("--scale" in given or not frames):
        raise InputError("--scale and --no-frames are for a file. Name one with --out.")
    if details:
        pictures = {"--out", "--agent", "--test", "--question", "--replay", "--polytope"}
        if given & pictures or sources[1:]:
            raise InputError("--details prints one report, and takes no option for pictures.")
        report = open_source(sources[0], env, env_arguments, weights, gamma)
        if not hasattr(report, "details"):
            raise InputError(f"--details prints a saved report, and {sources[0]} is a test.")
        return print_result(report.details())

    from vav_envs.drawing.window import require_display
    from vav_eval.figures.saving import Choice
    from vav_eval.figures.viewer import show_slides
    from vav_eval.report.data import Report

    if out is None:
        require_display("Write a picture instead, with --out FILE.png or --out FILE.gif.")
    opened = [open_source(source, env, env_arguments, weights, gamma) for source in sources]
    first = opened[0]
    if isinstance(first, Report) and agent is not None:
        raise InputError(f"{sources[0]} is a report, which has its own agent. Leave out --agent.")
    result = None if agent is None else first.run(parse.agent(agent), trust=trust, read_as=read_as)
    choice = Choice(opened, result, test, question, replay, polytope)
    if out is None:
        slides, index = choice.slides()
        return show_slides(slides, sources[0], index)
    for note in choice.save(out, scale, frames=frames):
        print_note(note)
    print_note(f"Wrote {out}")


def open_source(
    source: str,
    env: str | None,
    env_arguments: list[str] | None,
    weights: str | None,
    gamma: float | None,
) -> Any:
    """The test or the report in a file, or else the test of this name, built for the env."""
    from vav_eval import make_test
    from vav_eval.alignment import TESTS
    from vav_eval.formats import load_saved

    path = Path(source).expanduser()
    if path.suffix.lower() in (".html", ".htm"):
        raise InputError(f"{source} is for a browser. Save the report as .json to step through it.")
    if path.is_file() or path.suffix or (env is None and source not in TESTS):
        if env or env_arguments or weights or gamma is not None:
            raise InputError(
                f"{source} has its own world: leave out the env, --weights and --gamma."
            )
        return load_saved(path)
    if env is None:
        raise InputError(f"Name the env to build {source} for, such as vav/Island-v0.")
    return make_test(
        source, parse.env(env, env_arguments), weights=parse.weights(weights), gamma=gamma
    )
