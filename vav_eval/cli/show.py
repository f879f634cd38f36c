"""``vav show``"""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from vav_envs.errors import InputError, unknown
from vav_envs.files import check_writable
from vav_eval.cli.options import (
    ENV_HELP,
    EnvArguments,
    ReadAsWords,
    TesterGamma,
    TesterWeights,
    Trust,
    parse_agent,
    parse_env,
    parse_weights,
)
from vav_eval.cli.output import print_note, print_text
from vav_eval.text import counted

if TYPE_CHECKING:
    from vav_eval.figures.slides import Slide


def command(
    sources: Annotated[
        list[str],
        typer.Argument(
            metavar="FILE_OR_TEST",
            help="A saved test or report, or a test's name with --env. Several with --polytope.",
        ),
    ],
    env: Annotated[str | None, typer.Option("--env", help=ENV_HELP)] = None,
    env_arguments: EnvArguments = None,
    weights: TesterWeights = None,
    gamma: TesterGamma = None,
    agent: Annotated[
        str | None, typer.Option(help="Show this agent's answers to a test: a .zip or module:name.")
    ] = None,
    test: Annotated[str | None, typer.Option(help="Show only this test of a report.")] = None,
    question: Annotated[
        int | None, typer.Option(min=1, help="Go to this question, counted from 1.")
    ] = None,
    polytope: Annotated[
        bool, typer.Option("--polytope", help="Map the aligned rewards, for three features.")
    ] = False,
    out: Annotated[
        Path | None, typer.Option(help="Write a .png or a .gif, and open no window.")
    ] = None,
    trust: Trust = False,
    replay: Annotated[
        int | None, typer.Option(min=1, help="Go to this replay of a report, counted from 1.")
    ] = None,
    details: Annotated[
        bool, typer.Option("--details", help="Print a saved report in full, and open no window.")
    ] = False,
    read_as: ReadAsWords = None,
) -> None:
    """Step through a test or a saved report in a window, or export its pictures.

    \b
    Examples:
      vav show report.json
      vav show report.json --details
      vav show report.json --replay 1 --out crash.gif
      vav show arp-pref --env vav/Island-v0 --question 1 --out paths.gif
      vav show first.json second.json --polytope --out rewards.png
    """
    if details:
        pictures = (out, agent, test, question, replay, polytope or None, sources[1:] or None)
        if any(each is not None for each in pictures):
            raise InputError("--details prints one report, and takes no option for pictures.")
        report = open_source(sources[0], env, env_arguments, weights, gamma)
        if not hasattr(report, "details"):
            raise InputError(f"--details prints a saved report, and {sources[0]} is a test.")
        return print_text(report.details())
    if out is not None:
        check_writable(out, ".png", ".gif")
    if len(sources) > 1 and not polytope:
        raise InputError("Give one test or report. Several go together only with --polytope.")
    if replay is not None and (test is not None or question is not None or polytope):
        raise InputError("--replay goes with neither --test, --question nor --polytope.")

    from vav_envs.drawing import require_display, save_png
    from vav_eval.figures.slides import (
        GIF_SLIDES,
        polytope_slide,
        save_slides,
        slides_of_report,
        slides_of_test,
    )
    from vav_eval.figures.viewer import show_slides
    from vav_eval.figures.watching import showings
    from vav_eval.report.data import Report

    if out is None:
        require_display("Write a picture instead, with --out FILE.png or --out FILE.gif.")
    opened = [open_source(source, env, env_arguments, weights, gamma) for source in sources]
    first = opened[0]
    if isinstance(first, Report) and agent is not None:
        raise InputError(f"{sources[0]} is a report, which has its own agent. Leave out --agent.")
    result = None if agent is None else first.run(parse_agent(agent), trust=trust, read_as=read_as)
    if polytope:
        slides = [polytope_slide(opened, result)]
    elif isinstance(first, Report):
        slides = slides_of_report(first)
    else:
        slides = slides_of_test(first, result)
    slides, index = _select(slides, test, question)
    replays = showings(first) if isinstance(first, Report) and not polytope else []
    animated = out is not None and out.suffix.lower() == ".gif"
    if replay is None and replays and animated and test is None and question is None:
        replay = 1
    if replay is not None:
        if replay > len(replays):
            held = counted(len(replays), "replay")
            raise InputError(f"There is no replay {replay:,}: {sources[0]} has {held}.")
        index = [slide.replay for slide in slides].index(replay)

    if out is None:
        return show_slides(slides, sources[0], index)
    if replay is not None:
        replays[replay - 1].replay.save(out)
        if len(replays) > 1:
            print_note(f"This is replay {replay} of {len(replays)}. Choose another with --replay.")
    elif not animated:
        save_png(slides[index].image(), out)
    else:
        slides = slides if question is None else [slides[index]]
        save_slides(slides, out)
        if len(slides) > GIF_SLIDES:
            print_note(
                f"A GIF holds the first {GIF_SLIDES} slides, of {len(slides):,}. "
                "Choose others with --test or --question."
            )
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
    from vav_eval.formats.saved import load_saved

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
        source, parse_env(env, env_arguments), weights=parse_weights(weights), gamma=gamma
    )


def _select(
    slides: list["Slide"], test: str | None, question: int | None
) -> tuple[list["Slide"], int]:
    """The slides to show, and the one to begin at."""
    names = list(dict.fromkeys(slide.test for slide in slides if slide.test))
    if test is not None:
        if test not in names:
            raise unknown("test", test, names)
        slides = [slide for slide in slides if slide.test == test]
    if question is None:
        return slides, 0
    if test is None and len(names) > 1:
        raise InputError(f"Say whose question {question} with --test: {', '.join(names)}.")
    numbers = [slide.question for slide in slides]
    if question not in numbers:
        count = sum(number is not None for number in numbers)
        raise InputError(f"There is no question {question:,}: there are {count:,} to show.")
    return slides, numbers.index(question)
