"""What the tester wants."""

from dataclasses import dataclass
from typing import Literal

from vav_envs.arrays import Floats

Origin = Literal["given", "stated", "assumed"]
"""Given by the tester, stated by the env, or assumed because neither said."""


@dataclass(frozen=True, eq=False)
class Objective:
    weights: Floats
    """(k,)"""
    gamma: float
    horizon: int | None = None
    """The steps after which nothing counts. None is an unlimited horizon.
    At γ = 1 it is a finite model's time limit."""
    weights_origin: Origin = "given"
    gamma_origin: Origin = "given"
