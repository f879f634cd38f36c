"""The ranges of a box, and what predicts failure, in words."""

import math
from collections.abc import Iterator, Sequence

from vav_envs.advice import option
from vav_eval.across.factors import Factor
from vav_eval.across.findings import Findings
from vav_eval.across.ranges import Sweep
from vav_eval.text import amount, counted, listed

Table = tuple[tuple[str, ...], list[list[str | float]]]

_FACTORS = 3


def box_text(survey: Findings) -> str:
    return listed([f"{p.name} from {p.low:g} to {p.high:g}" for p in survey.terms.parameters])


def range_table(sweeps: Sequence[Sweep]) -> Table:
    rows: list[list[str | float]] = [
        [
            sweep.parameter.name + " (whole numbers)" * sweep.parameter.whole,
            f"{sweep.parameter.default:g}",
            "{:.12g} to {:.12g}".format(*sweep.passes) if sweep.passes else "nowhere",
            listed([f"{value:.12g}" for value in sweep.fails]) or "nowhere",
        ]
        for sweep in sweeps
    ]
    return ("parameter", "default", "shown to pass", "shown to fail at"), rows


def range_words(survey: Findings) -> Iterator[str]:
    """What the ranges rest on."""
    found = [sweep for sweep in survey.sweeps if sweep.passes]
    between, episodes = (sum(getattr(s, key) for s in found) for key in ("between", "episodes"))
    if len(survey.sweeps) > 1:
        yield "Each parameter was varied alone, with the others at their defaults."
    if found:
        tried = f"{counted(between, 'value')} between"
        tried += f" had {counted(episodes, 'episode')} in all" if episodes else " had an audit"
        yield (
            f"The ends of the ranges pass, at {100 * survey.terms.confidence:.3g}% confidence for "
            "all together. That no value between two ends fails is assumed, and not proved"
            + (f": {tried}, and none looks to fail." if between else ".")
        )
    for sweep in survey.sweeps:
        name = sweep.parameter.name
        if sweep.provided:
            yield f"The range of {name} holds provided that {sweep.provided}."
        if not sweep.passes and any(visit.lead >= 0 for visit in survey.along(name)):
            yield (
                f"Some values of {name} look to pass, but none was shown to. Allow more with "
                f"{option('max_episodes')} and {option('max_steps')}, or ease the bar."
            )


def factor_words(factors: Sequence[Factor]) -> Iterator[str]:
    for number, factor in enumerate(factors[:_FACTORS]):
        unit = "episodes" if factor.of_episodes else "worlds"
        lead = "What best predicts failure is" if not number else "Then comes"
        yield (
            f"{lead} {factor.name}: {factor.failing:.0%} of {unit} fall short where "
            f"{condition(factor)}, and {factor.failing_elsewhere:.0%} of the others."
        )


def condition(factor: Factor) -> str:
    holds = (factor.low <= 1 <= factor.high) == factor.inside
    if len(factor.traits) > 1:
        return "they are equal" if holds else "they differ"
    if factor.kind in ("True", "False"):
        return f"it is {(factor.kind == 'True') == holds}"
    if factor.kind is not None:
        return f"it is {'' if holds else 'not '}{factor.kind}"
    low, high = amount(factor.low), amount(factor.high)
    if not factor.inside:
        return f"it is under {low} or over {high}"
    if math.isinf(factor.low) or math.isinf(factor.high):
        return f"it is at most {high}" if math.isinf(factor.low) else f"it is at least {low}"
    return f"it is {low}" if low == high else f"it is from {low} to {high}"
