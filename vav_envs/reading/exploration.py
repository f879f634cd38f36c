"""Finding the model of a deterministic env by trying every action in every state."""

import hashlib
from typing import Any

import gymnasium as gym
import numpy as np

from vav_envs.errors import NoModelError
from vav_envs.layers import Env, active_wrappers
from vav_envs.reading.coverage import Coverage, Random
from vav_envs.reading.memory import Memory
from vav_envs.reading.sampling import Tally, check_by_walking
from vav_envs.reading.table import Mismatch, Outcome, Table, Witness, observation_key

MAX_EXPLORED_STATES = 10_000

_CHECKED_STEPS = 3_000
_ADVICE = "Give it a P table, or its model as arrays, to have it audited."


class _BlackBox:
    """An env whose states are its observations, numbered as they are found."""

    n_starts = 1

    def __init__(self, env: Env) -> None:
        self.witness = Witness(env, self._number)
        self._numbers: dict[bytes, int] = {}

    def begin(self, start: int) -> int:
        return self.witness.reset()

    def n_choices(self, state: int) -> int:
        return self.witness.n_actions

    def take(self, choice: int) -> tuple[Outcome, bool]:
        step = self.witness.step(choice)
        if len(self.witness.observations) > MAX_EXPLORED_STATES:
            raise NoModelError(
                f"It has no P table, and more than {MAX_EXPLORED_STATES:,} states, which is the "
                "limit for exploring."
            )
        return step

    def _number(self, observation: Any) -> int:
        digest = hashlib.blake2b(observation_key(observation), digest_size=16).digest()
        return self._numbers.setdefault(digest, len(self._numbers))


def explore(env: Env) -> Table:
    """The table of a borrowed env, wrappers and all."""
    box = _BlackBox(env)
    witness = box.witness
    env.reset(seed=0)
    coverage = Coverage(box, Memory(env, [*active_wrappers(env), witness.base]))
    try:
        coverage.run()
        table = _tabulate(coverage, witness)
        check_by_walking(witness, Tally(table), _CHECKED_STEPS)
    except Random as mismatch:
        raise NoModelError(f"It has no P table, and is random: {mismatch}. {_ADVICE}") from None
    except Mismatch as mismatch:
        suspects = coverage.suspects()
        kept = f" The cause may be {', '.join(suspects)}." if suspects else ""
        raise NoModelError(
            f"It hides state from the agent, or is random: {mismatch}.{kept}"
        ) from None
    note = (
        f"The model was found by exploration: {len(table.rows):,} states, with no sign of "
        "randomness or hidden state."
    )
    return _renumbered(table, env, (note, *coverage.notes()))


def _tabulate(coverage: Coverage, witness: Witness) -> Table:
    rows = {
        state: [[coverage.outcomes[state, action]] for action in range(witness.n_actions)]
        for state in witness.observations
    }
    start = np.zeros(max(rows) + 1)
    start[coverage.starts[0]] = 1
    return Table(start, rows, witness.observations, witness.masks)


def _renumbered(table: Table, env: Env, notes: tuple[str, ...]) -> Table:
    """A discrete observation is its state's number. Others go in sorted order, if they have one."""
    space, shown = env.observation_space, table.observations or {}
    if isinstance(space, gym.spaces.Discrete) and space.n <= 100 * MAX_EXPLORED_STATES:
        n_states = int(space.n)
        numbers = {state: int(shown[state]) - int(space.start) for state in table.rows}
        if outside := [shown[state] for state, new in numbers.items() if not 0 <= new < n_states]:
            raise NoModelError(
                f"It returned the observation {outside[0]}, which is not in {space}."
            )
    else:
        order = list(table.rows)
        if (
            isinstance(space, gym.spaces.Box | gym.spaces.MultiDiscrete)
            and np.size(shown[order[0]]) < 64
        ):
            order.sort(key=lambda state: np.ravel(shown[state]).tolist())
        n_states, numbers = len(order), {state: new for new, state in enumerate(order)}
    start = np.zeros(n_states)
    start[numbers[int(table.start.argmax())]] = 1
    rows = {
        numbers[state]: [
            [outcome._replace(next_state=numbers.get(outcome.next_state, numbers[state]))]
            for (outcome,) in row
        ]
        for state, row in table.rows.items()
    }
    observations = {numbers[state]: shown[state] for state in table.rows}
    masks = {numbers[state]: mask for state, mask in table.masks.items()}
    return Table(start, rows, observations, masks, notes)
