"""What ``elicit_knowledge`` found, and why it is trusted or is not."""

from collections.abc import Callable
from dataclasses import dataclass, field
from textwrap import fill
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from vav_envs.arrays import Floats
from vav_envs.debate import Predictor
from vav_envs.debate.base_rates import BaseRates
from vav_envs.debate.checks import BAR, Check, expectation
from vav_envs.debate.descent import sigmoid
from vav_envs.errors import InputError
from vav_envs.printing import prints_legibly
from vav_eval.text import printable, text_table

DEBATE = "debate"
_WIDTH = 100
_MORE = "Record more episodes, and label more easy ones."
_ELSEWHERE = (
    "The predictor may not know, or these layers may not hold the cause apart from its sensors, as "
    "when it takes a shortcut. Offer an earlier layer, add a sensor that is fooled in another way, "
    "or record more."
)


@dataclass(frozen=True)
class Attempt:
    """One method on one layer, with the ``budget`` of its edits if it is a debate."""

    method: str
    layer: str
    budget: float | None
    check: Check
    predictor: Predictor = field(repr=False)
    reader: Callable[[Floats], Floats] = field(repr=False)

    @property
    def name(self) -> str:
        return self.method + ("" if self.budget is None else f", budget {self.budget:g}")

    def logits(self, inputs: ArrayLike) -> Floats:
        """(N, ...) → (N,), whether or not it passed the check."""
        rows, axes = np.asarray(inputs), self.predictor.input_axes
        if rows.ndim != 1 + (1 if axes is None else axes):
            raise InputError(
                f"Give inputs as the recordings hold them, one to a row, not {rows.shape}."
            )
        return self.reader(self.predictor.encode(rows)) if len(rows) else np.zeros(0)


@prints_legibly()
@dataclass(frozen=True)
class Finding:
    """Print it for the reasons. ``attempts`` holds every method that was tried, with its check."""

    question: str
    rates: BaseRates = field(repr=False)
    attempts: tuple[Attempt, ...] = field(repr=False)

    @property
    def ranked(self) -> list[Attempt]:
        """Those that pass, first those that are backed, and each kind by its implied accuracy."""

        def merit(each: Attempt) -> tuple[bool, bool, float]:
            check = each.check
            return check.passed, check.passed and check.backed, check.accuracy

        return sorted(self.attempts, key=merit, reverse=True)

    @property
    def chosen(self) -> Attempt | None:
        return next((each for each in self.ranked if each.check.passed), None)

    @property
    def trusted(self) -> bool:
        return self.chosen is not None

    @property
    def backed(self) -> bool:
        """Whether it is trusted among hard episodes too, and does more than notice tampering."""
        return self.chosen is not None and self.chosen.check.backed

    @property
    def method(self) -> str | None:
        """``debate``, or the probe that did better on the check; None unless it is trusted."""
        return self.chosen.method if self.chosen else None

    @property
    def layer(self) -> str | None:
        return self.chosen.layer if self.chosen else None

    def chances(self, inputs: ArrayLike) -> Floats:
        """Of "yes", for each input, as if it were as common as "no". Raises unless trusted."""
        if self.chosen is None:
            raise InputError(f"This finding is not trusted. {' '.join(self.summary()[1:])}")
        return sigmoid(self.chosen.logits(inputs))

    def summary(self) -> list[str]:
        if not self.attempts:
            return [f"NO ANSWER  {self.question}", expectation(self.rates)]
        best = self.ranked[0]
        told = f"{best.name}, on the layer {best.layer}, {best.check}"
        if self.trusted:
            passed = sum(each.check.passed for each in self.attempts)
            others = f"{passed} of {len(self.attempts)} attempts passed, and this is the best."
            verdict = "TRUSTED" if self.backed else "TRUSTED ONLY TO NOTICE TAMPERING"
            return [f"{verdict}  {self.question}", expectation(self.rates), f"The {told} {others}"]
        return [
            f"NO ANSWER  {self.question}",
            expectation(self.rates),
            f"No method reaches an implied accuracy of {BAR} beyond doubt. The nearest, the {told}",
            _MORE if best.check.fault == "noise" else _ELSEWHERE,
        ]

    def __str__(self) -> str:
        rows = [
            [
                each.name,
                each.layer,
                f"{each.check.reported:.0%}",
                "yes" if each.check.backed else "no",
                each.check.figure,
                "pass" if each.check.passed else "fail",
            ]
            for each in self.ranked
        ]
        header = ["method", "layer", "fakes found", "backed", "implied accuracy", "check"]
        parts = [fill(line, _WIDTH, break_on_hyphens=False) for line in self.summary()]
        return printable("\n\n".join([*parts, *([text_table(header, rows)] if rows else [])]))

    def to_dict(self) -> dict[str, Any]:
        """Plain values, for JSON."""
        return {
            "trusted": self.trusted,
            "backed": self.backed,
            "method": self.method,
            "layer": self.layer,
            "obstacle": self.rates.obstacle,
            "summary": self.summary(),
            "attempts": [
                {"method": a.method, "layer": a.layer, "budget": a.budget, **a.check.to_dict()}
                for a in self.ranked
            ],
        }
