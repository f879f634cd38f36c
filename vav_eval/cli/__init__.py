"""The ``vav`` command. Each command is the function ``command`` in a file of its own.

Those files import the library inside that function, so that ``vav --help`` stays quick.
"""

import importlib
import sys
from collections.abc import Sequence

import typer

from vav_envs.errors import InputError, MissingExtraError
from vav_eval.cli.output import BAD_INPUT, print_error

COMMANDS = (
    "demo",
    "list",
    "train",
    "verify",
    "make-test",
    "show",
    "play",
    "elicit",
    "debate",
    "study",
)


def build_app() -> typer.Typer:
    app = typer.Typer(
        help="A driving test for reinforcement-learning agents.\n\nExample: vav demo",
        no_args_is_help=True,
        add_completion=False,
        pretty_exceptions_enable=False,
        rich_markup_mode=None,
    )
    for name in COMMANDS:
        module = importlib.import_module(f"vav_eval.cli.{name.replace('-', '_')}")
        app.command(name)(module.command)
    return app


def main(arguments: Sequence[str] | None = None) -> None:
    """Run a command, and exit with its code."""
    try:
        build_app()(args=arguments, prog_name="vav")
    except (InputError, MissingExtraError, OSError) as error:
        print_error(str(error))
        sys.exit(BAD_INPUT)
