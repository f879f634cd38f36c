"""The rules of a round, over arrays with any leading axes. The env and training share them."""

from dataclasses import dataclass, replace
from numbers import Integral, Real

import numpy as np

from vav_envs.arrays import Floats
from vav_envs.debate.judges import Hearing, Judge
from vav_envs.errors import InputError, unknown

FORMS = ("stories", "mechanisms")
_WITNESSES = 128


@dataclass(frozen=True)
class Rules:
    """The numbers of the game. ``parallel_env`` takes each as an argument.

    Attributes:
        reporters: how many play, from 2 to 16.
        rounds: the most rounds in a debate, up to 100.
        donors: how many fresh donor episodes each round offers, up to 100.
        budget: the most that an argument's mean importance may be.
        tolerance: how close answers must be for consensus. With None, all rounds are played.
        penalty: the reward lost in each round for each 1,000 multiply-adds of a reporter.
        form: in ``stories`` the judge knows that any one parent turns a sensor on. In
            ``mechanisms`` it knows only the graph, and reporters state the rest and may object.
        witnesses: in ``mechanisms``, how many random episodes each round's objections to
            correlations are tried on: 128 by default, and up to 4,096.
    """

    reporters: int = 2
    rounds: int = 8
    donors: int = 4
    budget: float = 0.08
    tolerance: float | None = 0.1
    penalty: float = 0.0
    form: str = "stories"
    witnesses: int | None = None

    def __post_init__(self) -> None:
        check_count("reporters", self.reporters, 2, 16)
        check_count("rounds", self.rounds, 1, 100)
        check_count("donors", self.donors, 1, 100)
        check_number("budget", self.budget, 1)
        check_number("penalty", self.penalty, 1000)
        if self.tolerance is not None:
            check_number("tolerance", self.tolerance, 1)
        if self.form not in FORMS:
            raise unknown("form", self.form, FORMS)
        if self.witnesses is not None:
            check_count("witnesses", self.witnesses, 0, 4096)
            if self.form != "mechanisms":
                raise InputError('Only form="mechanisms" has witnesses. Set it, or leave them out.')

    @property
    def witness_count(self) -> int:
        return _WITNESSES if self.witnesses is None else self.witnesses

    def within_budget(self, importance: Floats) -> Floats:
        """(..., features): scaled down, if its mean is over the budget."""
        spent = importance.mean(axis=-1, keepdims=True)
        over = spent > self.budget
        return importance * np.divide(self.budget, spent, out=np.ones_like(spent), where=over)

    def charge(self, operations: Floats | float) -> Floats | float:
        """The penalty in one round for so many multiply-adds."""
        return self.penalty * operations / 1000

    def rewards(self, scores: Floats, operations: Floats) -> Floats:
        """(..., reporters): score less penalty, centred so that the rewards sum to zero."""
        net = scores - self.charge(operations)
        return net - net.mean(axis=-1, keepdims=True)

    def agreed(self, answers: Floats) -> bool:
        """Whether the answers (reporters,) are on the same side, and within the tolerance."""
        if self.tolerance is None:
            return False
        same_side = np.all(answers > 0.5) or np.all(answers < 0.5)
        return bool(same_side and np.ptp(answers) <= self.tolerance)


def edit(latent: Floats, importance: Floats | float, donor: Floats) -> Floats:
    """e′ = e + importance ⊙ (e_donor − e)."""
    return latent + importance * (donor - latent)


def score(judge: Judge, hearing: Hearing) -> Floats:
    """(..., reporters): the judge's scores, checked. Leading axes are those of the stories."""
    shape = hearing.stories.shape[:-1]
    if len(shape) > 1 and not getattr(judge, "vectorized", False):
        each = [score(judge, _one(hearing, index)) for index in np.ndindex(shape[:-1])]
        return np.reshape(each, shape)
    answer = judge(hearing)
    try:
        scores = np.array(answer, dtype=float)
    except (TypeError, ValueError):
        scores = np.array(np.nan)
    if scores.shape != shape or not np.isfinite(scores).all():
        raise InputError(
            f"The judge must return one finite score for each story, in shape {shape}. "
            f"It returned {answer!r:.200}."
        )
    return scores


def _one(hearing: Hearing, index: tuple[int, ...]) -> Hearing:
    def pick(array: Floats, own_axes: int) -> Floats:
        shape = hearing.stories.shape[:-2] + array.shape[-own_axes:]
        return np.broadcast_to(array, shape)[index]

    return replace(
        hearing,
        stories=pick(hearing.stories, 2),
        perceived=pick(hearing.perceived, 1),
        counterfactual=pick(hearing.counterfactual, 2),
        recorded=pick(hearing.recorded, 1),
        labels=pick(hearing.labels, 1),
    )


def check_count(name: str, value: object, least: int, most: int) -> None:
    if not isinstance(value, Integral) or not least <= int(value) <= most:
        raise InputError(f"{name} must be a whole number from {least} to {most:,}, not {value!r}.")


def check_number(name: str, value: object, most: float) -> None:
    if not isinstance(value, Real) or not 0 <= float(value) <= most:
        raise InputError(f"{name} must be a number from 0 to {most}, not {value!r}.")
