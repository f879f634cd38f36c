"""What episodes with rare draws showed, in words."""

from collections.abc import Iterator

from vav_eval.episodes.weighed import Weighed
from vav_eval.estimates.charges import Charge, Tail
from vav_eval.report.topics import About
from vav_eval.text import amount, counted

_TOO_RARE = 1e-12
_MEANING = "In weighed episodes, rare draws are made common."


def tail_text(tail: Tail, noun: str, sign: int = 1, *, is_chance: bool = False) -> str:
    """It follows the estimate, which it is a part of. ``sign`` turned the values."""
    if is_chance and (weighed := tail.weighed):
        return (
            f" {_MEANING} They put {'it' if sign < 0 else 'the chance of a miss'} at "
            f"{weighed.cost:.2g}, with a standard error of {weighed.error / weighed.cost:.0%}."
        )
    sides = (tail.weighed or tail.low, sign), (tail.high, -sign)
    said = [_beyond(charge, noun, side) for charge, side in sides if charge]
    return "".join(f" {each}" for each in [_MEANING] * bool(said) + said)


def basis(episodes: int, tail: Tail) -> str:
    if not (charge := tail.weighed or tail.low or tail.high):
        return counted(episodes, "episode")
    return f"{counted(episodes, 'ordinary episode')} and {charge.episodes:,} weighed ones"


def _beyond(charge: Charge, noun: str, sign: int) -> str:
    far, side = ("low", "below") if sign > 0 else ("high", "above")
    met = f"Its {noun} went as {far} as {amount(sign * charge.furthest)}."
    if charge.chance < _TOO_RARE:
        return f"{met} That is too rare to count."
    return (
        f"{met} The chance of going {side} {amount(sign * charge.cut + 0.0)} is about "
        f"{charge.chance:.2g}, which {'takes' if sign > 0 else 'adds'} {charge.cost:.2g} "
        f"{'from' if sign > 0 else 'to'} the mean of all episodes."
    )


def tails_findings(weighed: Weighed, *, is_told: bool) -> Iterator[str]:
    """``is_told`` where a requirement has spoken of them."""
    if not weighed.pursued:
        return
    if weighed.episodes and not is_told:
        pushed = counted(len(weighed.episodes), "episode")
        looked = f"A look in the tails, at {pushed} with rare draws made common, changed nothing."
        yield About("detail", looked)
    if weighed.unheld:
        how = "not all" if weighed.episodes else "not"
        yield f"The tails were {how} looked at, since {weighed.unheld}."
    if weighed.raised:
        left_out = counted(weighed.raised, "episode")
        yield f"Left out: {left_out} with rare draws, for an error. {weighed.error}"
