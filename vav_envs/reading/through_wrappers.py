"""Seeing through wrappers, by playing every outcome of a known base env to them."""

import operator
from collections.abc import Callable, Sequence
from copy import deepcopy
from dataclasses import dataclass
from typing import Any

import numpy as np

from vav_envs.errors import NoModelError
from vav_envs.layers import Env, active_wrappers
from vav_envs.reading.coverage import Coverage, Random
from vav_envs.reading.memory import Memory
from vav_envs.reading.sampling import Tally, check_by_walking
from vav_envs.reading.table import Mismatch, Outcome, Table, Witness, watch_base

MAX_WRAPPED_STATES = 40_000

_CHECKED_STEPS = 1_000


@dataclass(frozen=True)
class Script:
    """All that is needed to stand in for a base env."""

    table: Table
    holders: Sequence[str]
    """The env's attributes that hold its state, which wrappers may read or set."""
    first_state: int
    show: Callable[[int], Any]
    """The observation in a state."""
    info: Callable[[int, int | None, int], dict[str, Any]]
    """That of (state, action, position of the outcome). With no action, that of a reset."""
    takes_state_option: bool = False


class _Puppet:
    """Replaces the base env's ``reset`` and ``step``. A choice is an action and an outcome."""

    def __init__(self, env: Env, script: Script) -> None:
        self.script = script
        self.witness = Witness(env, lambda observation: self.state)
        self.start_states = np.flatnonzero(script.table.start).tolist()
        self.n_starts = len(self.start_states)
        self._base = self.witness.base
        self._state = self._position = self._calls = 0
        self._chance = 1.0
        self._widths = {state: max(map(len, row)) for state, row in script.table.rows.items()}
        vars(self._base).update(step=self._step, reset=self._reset)
        watch_base(self._base)

    @property
    def state(self) -> int:
        if not self.script.holders:
            return self._state
        return int(getattr(self._base, self.script.holders[0])) - self.script.first_state

    def begin(self, start: int) -> int:
        self._position, self._calls = start, 0
        return self.witness.reset()

    def n_choices(self, state: int) -> int:
        if state not in self._widths:
            raise Mismatch(f"an episode goes on in state {state}, where the base env's would not")
        return self._widths[state] * self.witness.n_actions

    def take(self, choice: int) -> tuple[Outcome, bool]:
        self._position, action = divmod(choice, self.witness.n_actions)
        # A wrapper may answer by itself, and then there is only one outcome.
        self._calls, self._chance = 0, float(self._position == 0)
        outcome, truncated = self.witness.step(action)
        return outcome._replace(probability=self._chance), truncated

    def _reset(self, *, seed: int | None = None, options: Any = None) -> Any:
        self._count_call()
        asked = (options or {}).get("state") if self.script.takes_state_option else None
        self._enter(self.start_states[self._position] if asked is None else int(asked))
        return self.script.show(self._state), self.script.info(self._state, None, 0)

    def _step(self, action: Any) -> Any:
        self._count_call()
        state, index = self.state, operator.index(action) - int(self._base.action_space.start)
        if not 0 <= index < self._base.action_space.n:
            raise Mismatch(f"the base env is given the action {action}, which it does not have")
        listed = self.script.table.rows[state][index]
        position = self._position % len(listed)
        outcome = listed[position]
        self._chance = outcome.probability if position == self._position else 0.0
        self._enter(outcome.next_state)
        reward = np.array(outcome.reward) if isinstance(outcome.reward, tuple) else outcome.reward
        info = deepcopy(self.script.info(state, index, position))
        return self.script.show(self._state), reward, outcome.terminated, False, info

    def _enter(self, state: int) -> None:
        self._state = state
        vars(self._base).update(dict.fromkeys(self.script.holders, state + self.script.first_state))

    def _count_call(self) -> None:
        self._calls += 1
        if self._calls > 1:
            raise Mismatch("one call makes the base env step or reset more than once")


def check_wrapped_size(env: Env, n_states: int) -> None:
    if n_states > MAX_WRAPPED_STATES:
        raise NoModelError(
            f"{_subject(env)} can be seen through for up to {MAX_WRAPPED_STATES:,} states, but "
            f"there are {n_states:,}."
        )


def see_through(env: Env, script: Script) -> Table:
    """The table of a borrowed env, as its wrappers present the base env's."""
    base: Any = env.unwrapped
    real = {"step": base.step, "reset": base.reset}
    env.reset(seed=0)
    puppet = _Puppet(env, script)
    witness = puppet.witness
    coverage = Coverage(puppet, Memory(env, active_wrappers(env)))
    try:
        coverage.run()
        table = _tabulate(coverage, puppet)
        vars(base).update(real)
        watch_base(base)
        witness.forget_lengths()  # The puppet had no time limit, but the base env may have one.
        if not script.holders:
            witness.locate = lambda observation: int(base.step.latest[0]) - script.first_state
        check_by_walking(witness, Tally(table), _CHECKED_STEPS)
    except Mismatch as mismatch:
        if isinstance(mismatch, Random):
            cause = "is random"
        elif suspects := coverage.suspects():
            cause = f"has a memory ({', '.join(suspects)})"
        else:
            cause = "depends on more than the state"
        raise NoModelError(
            f"{_subject(env)} cannot be seen through, since it {cause}: {mismatch}."
        ) from None
    return table


def _tabulate(coverage: Coverage, puppet: _Puppet) -> Table:
    inner, witness = puppet.script.table, puppet.witness
    start = np.zeros(len(inner.start))
    for index, state in coverage.starts.items():
        start[state] += inner.start[puppet.start_states[index]]
    rows: dict[int, list[list[Outcome]]] = {}
    for (state, choice), outcome in sorted(coverage.outcomes.items()):
        row = rows.setdefault(state, [[] for _ in range(witness.n_actions)])
        if outcome.probability:
            row[choice % witness.n_actions].append(outcome)
    return Table(start, rows, witness.observations, witness.masks, inner.notes + coverage.notes())


def _subject(env: Env) -> str:
    names = [type(wrapper).__name__ for wrapper in active_wrappers(env)]
    if len(names) == 1:
        return f"The wrapper {names[0]}"
    return f"The stack of wrappers ({', '.join(names)})" if names else "The env"
