"""The ``vav`` command. Each command is the function ``command`` in a file of its own.

Those files import the library inside that function, so that ``vav --help`` stays quick.
"""

import atexit
import gc
import importlib
import math
import os
import signal
import sys
import time
import traceback
from collections.abc import Callable, Sequence
from itertools import takewhile
from typing import Annotated, Any

import typer
from typer.core import TyperCommand

from vav_envs.advice import spelling
from vav_envs.errors import InputError, MissingExtraError
from vav_envs.inputs import one_command
from vav_envs.printing import legible
from vav_eval.cli import helping
from vav_eval.cli.options import check_files
from vav_eval.cli.output import BAD_INPUT, handling, print_note, print_result, prints_as_notes

COMMANDS = (
    "demo",
    "list",
    "train",
    "verify",
    "verify-reward",
    "values",
    "make-test",
    "show",
    "play",
    "elicit",
    "debate",
    "study",
)
_NAMES = {"--rule": "rules", "--event": "events", "--test": "tests", "--agent": "agents"}
"""The flags that are named otherwise than the arguments of ``verify``."""
_YOUNG_OBJECTS = 50_000
"""Between collections. At Python's default, imports spend a tenth of their time collecting."""


class _Command(TyperCommand):
    """What every command shares: no option is dropped, and only a verdict exits with 0, 1 or 3."""

    def parse_args(self, ctx: Any, args: list[str]) -> list[str]:
        words = [word.partition("=")[0] for word in takewhile("--".__ne__, args)]
        for each in self.params:
            takes_one = not (each.multiple or getattr(each, "is_flag", True))
            if takes_one and sum(word in each.opts for word in words) > 1:
                raise InputError(f"{each.opts[0]} is given more than once, but takes one value.")
        return super().parse_args(ctx, args)

    def format_options(self, ctx: Any, formatter: Any) -> None:
        helping.write_options(ctx, formatter)

    def collect_usage_pieces(self, ctx: Any) -> list[str]:
        return helping.usage_pieces(ctx)

    def get_short_help_str(self, limit: int = 0) -> str:
        return (self.help or "").partition("\n\n")[0]

    def get_help(self, ctx: Any) -> str:
        return legible(super().get_help(ctx))

    def invoke(self, ctx: Any) -> Any:
        # Advice may name an option of the command that builds a test, or of the one that gives it.
        flags = {
            name: f"vav {other} {flag}"
            for other in ("elicit", "verify")
            for name, flag in _flags(ctx.parent.command.commands[other]).items()
        } | _flags(self)
        try:
            with (
                spelling(flags),
                prints_as_notes(),
                handling(signal.SIGTERM, _as_for_ctrl_c()),
                one_command(overwrite=ctx.params.get("overwrite", False)),
            ):
                check_files(ctx)
                return super().invoke(ctx)
        except KeyboardInterrupt:
            print_note("Stopped before it had a result.")
            raise
        except SystemExit as stop:
            raise InputError(f"The agent or the env called sys.exit({stop.code!r}).") from None


def _as_for_ctrl_c() -> Callable[[int, Any], None]:
    """SIGTERM, as from a job's time limit, then also saves what has been found so far."""
    last = -math.inf

    def stop(_: int, frame: Any) -> None:
        nonlocal last
        if time.monotonic() > last + 1:  # `timeout` sends one to us, and another to our group.
            last = time.monotonic()
            careful = signal.getsignal(signal.SIGINT)  # It may know a better moment.
            (careful if callable(careful) else signal.default_int_handler)(signal.SIGINT, frame)

    return stop


def _print_version(is_asked: bool) -> None:
    if is_asked:
        from importlib.metadata import version

        print_result(f"vav {version('vav')}")
        raise typer.Exit


def _start(
    version: Annotated[
        bool, typer.Option("--version", callback=_print_version, help="Show the version and exit.")
    ] = False,
) -> None:
    """A driving test for reinforcement-learning agents.

    Example: vav demo
    """


def _flags(command: Any) -> dict[str, str]:
    flags = [flag for each in command.params for flag in each.opts]
    return {_NAMES.get(flag, flag[2:].replace("-", "_")): flag for flag in flags}


def build_app() -> typer.Typer:
    app = typer.Typer(
        callback=_start,
        no_args_is_help=True,
        add_completion=False,
        pretty_exceptions_enable=False,
        rich_markup_mode=None,
    )
    for name in COMMANDS:
        module = importlib.import_module(f"vav_eval.cli.{name.replace('-', '_')}")
        app.command(name, cls=_Command)(module.command)
    return app


def main(arguments: Sequence[str] | None = None) -> None:
    """Run a command, and exit with its code."""
    if arguments is None:  # The process is ours.
        gc.set_threshold(_YOUNG_OBJECTS)
        # A standard stream that was closed must not hand its number to a file that we write.
        while (spare := os.open(os.devnull, os.O_RDWR)) <= 2:
            pass
        os.close(spare)
        # The user's own code may count on the teardown, to close its files.
        if not any(":" in word or word == "--trust" for word in sys.argv[1:]):
            atexit.register(_skip_teardown)
    try:
        build_app()(args=arguments, prog_name="vav")
    except (InputError, MissingExtraError, OSError) as error:
        print_note(f"Error: {error}")
        sys.exit(BAD_INPUT)
    except Exception:  # Python's own exit code would be 1, which means "fail".
        print_note(f"Error: VAV went wrong. Please report this:\n{traceback.format_exc()}")
        sys.exit(BAD_INPUT)


def _skip_teardown() -> None:
    """Finalise the garbage, and leave the rest: taking torch and scipy apart takes most of 1 s."""
    gc.collect()
    gc.freeze()
