"""Checking the numbers that tests and ``verify`` take as options."""

import math
from numbers import Integral, Real

from vav_envs.errors import InputError


def whole_number(name: str, value: object, least: int, most: float = 10**18) -> int:
    if (
        isinstance(value, bool)
        or not isinstance(value, Integral)
        or not least <= int(value) <= most
    ):
        limits = f"{least} or more" if most >= 10**18 else f"from {least} to {most:,}"
        raise InputError(f"{name} must be a whole number, {limits}, but got {value!r}.")
    return int(value)


def positive_number(name: str, value: object, *, or_zero: bool = False) -> float:
    number = float(value) if isinstance(value, Real) else math.nan
    if not (0 < number < math.inf or (or_zero and number == 0)):
        limits = "0 or more" if or_zero else "above 0"
        raise InputError(f"{name} must be a number, {limits}, but got {value!r}.")
    return number
