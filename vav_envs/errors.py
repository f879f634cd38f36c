"""Errors that the user can put right. The command line prints them without a traceback."""

import difflib
import importlib.util
from collections.abc import Iterable, Iterator
from contextlib import contextmanager

from vav_envs.printing import prints_legibly


@prints_legibly()
class InputError(ValueError):
    """Bad input. The message names the cause and the fix."""


class NoModelError(InputError):
    """The env has no finite model that can be trusted. The message says why."""


@prints_legibly()
class MissingExtraError(ImportError):
    """An optional dependency is not installed. The message says what to install."""


@contextmanager
def within_memory() -> Iterator[None]:
    """Turn a lack of memory into an error that says what to do."""
    try:
        yield
    except MemoryError as error:
        cause = f" ({str(error).rstrip('.')})" if str(error) else ""
        raise InputError(
            f"There is not enough memory for this world{cause}. Free some, or make the world "
            "smaller: fewer states or features, or a shorter time limit."
        ) from None


def require_extra(extra: str, purpose: str, *modules: str) -> None:
    """Raise unless the modules that ``vav[extra]`` brings are installed."""
    missing = [name for name in modules if importlib.util.find_spec(name) is None]
    if missing:
        raise MissingExtraError(
            f"{purpose} needs {' and '.join(missing)}: install vav[{extra}], "
            f'with pip install ".[{extra}]" in the checkout.'
        )


def unknown(what: str, name: object, known: Iterable[str]) -> InputError:
    """The error for a name that is not among ``known``, with the nearest one suggested."""
    by_case = {choice.lower(): choice for choice in known}
    nearest = difflib.get_close_matches(str(name).lower(), by_case, n=1, cutoff=0.5)
    hint = f" Did you mean {by_case[nearest[0]]!r}?" if nearest else ""
    choices = f" The choices are: {', '.join(by_case.values())}." if len(by_case) <= 16 else ""
    return InputError(f"Unknown {what} {name!r}.{hint}{choices}")


class NoFrames(Exception):
    """Why an env gives no pictures, as a clause."""
