"""An episode beside its correction, as something to watch."""

from dataclasses import dataclass


@dataclass(frozen=True, eq=False)
class Replay:
    """What was recorded of a counterexample."""
