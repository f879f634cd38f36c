"""The deliberate breaks, each with the step that the changelog tells users to take.

The other files here are never edited. To break what a released manual shows, add a line::

    Upgrade("test rollout", "max_steps", "", "Give `max_steps` to `verify`")
"""

from typing import NamedTuple


class Upgrade(NamedTuple):
    where: str
    """A page of a released manual, or what stands before a colon in ``shown.txt``."""
    old: str
    """Text in that page's programs, or a word after that colon."""
    new: str
    step: str
    """Words of the changelog."""


UPGRADES: list[Upgrade] = [
    Upgrade(
        "docs/across.md",
        "weights=[10, -1])",
        'weights=[10, -1], observation="planes")',
        "show it the layout",
    ),
]
