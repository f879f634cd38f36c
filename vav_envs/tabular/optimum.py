"""The best that can be done, by a policy that sees everything and by one of the observation."""

from dataclasses import dataclass


@dataclass(frozen=True, eq=False)
class Optimum:
    value: float
    """The best mean from the start for a policy that sees everything, the clock too."""
    attainable: float
    """That of the best policy found that sees only the observation."""
    observable: bool
    """Whether that policy is optimal from every state, so that nothing hidden matters."""
