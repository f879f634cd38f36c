"""Bounding work by a count, so that a slow machine gives the same report as a fast one.

Work is counted in steps of about 10 ns. Some cannot be foreseen, such as finding the faces, so it
is counted as it is done. Outside an ``Allowance`` there is no bound.
"""

from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass

from vav_envs.tabular.model import TabularModel


class OutOfWorkError(Exception):
    """The next piece of work is more than the allowance has left."""


@dataclass
class Allowance:
    left: float

    @contextmanager
    def in_force(self) -> Iterator[None]:
        token = _ALLOWANCE.set(self)
        try:
            yield
        finally:
            _ALLOWANCE.reset(token)


_ALLOWANCE: ContextVar[Allowance | None] = ContextVar("allowance", default=None)


def is_bounded() -> bool:
    return (allowance := _ALLOWANCE.get()) is not None and allowance.left < float("inf")


def spend(steps: float) -> None:
    """Count work that is about to be done. What is refused costs nothing."""
    if (allowance := _ALLOWANCE.get()) is not None:
        if steps > allowance.left:
            raise OutOfWorkError
        allowance.left -= steps


def evaluation_work(model: TabularModel, gamma: float, columns: int) -> float:
    """For ``columns`` discounted sums along a policy, and one step back from them by any action."""
    pairs = model.n_states * model.n_actions
    step_back = (1 + columns) * (0.7 * pairs + 0.2 * len(model.next_states))
    return model.dynamics.work(gamma, columns) + step_back


def solving_work(model: TabularModel, gamma: float) -> float:
    """For one reward, from the tester's policy. That takes about so many evaluations."""
    return (4 if model.dynamics.sweeps_pay(gamma) else 6) * evaluation_work(model, gamma, 2)
