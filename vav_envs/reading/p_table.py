"""Toy-text tables: ``P[state][action]`` lists (probability, next state, reward, terminated)."""

import math
import operator
import random
from collections import Counter
from collections.abc import Mapping, Sequence
from copy import deepcopy
from dataclasses import dataclass, field
from typing import Any

import gymnasium as gym
import numpy as np

from vav_envs.arrays import Floats
from vav_envs.errors import InputError, NoModelError
from vav_envs.layers import Env
from vav_envs.reading.sampling import Tally, check_by_walking, oddest, walk_to_every_pair
from vav_envs.reading.table import Mismatch, Outcome, Table, Witness, as_reward
from vav_envs.tabular.limits import check_size

_WALKED_STEPS = 3_000
_AIMED_STEPS = 6_000
_MAX_AIMED_PAIRS = 100_000
_RESETS = 500
_RESETS_TO_ESTIMATE = 20_000


@dataclass
class CheckedTable:
    """A ``P`` table that agreed with sampled steps, and what those steps taught."""

    table: Table
    holders: list[str]
    """The env's attributes that hold its state."""
    first_state: int
    infos: dict[Any, dict[str, Any]] = field(default_factory=dict)
    """By (state, action, position of the outcome), and by state for arriving there."""


def has_p_table(base: Env) -> bool:
    spaces = base.observation_space, base.action_space
    table = getattr(base, "P", None)
    is_table = isinstance(table, Mapping | list | tuple) and len(table) > 0
    return is_table and all(isinstance(space, gym.spaces.Discrete) for space in spaces)


def read_p_table(base: Any) -> CheckedTable:
    """The table of a borrowed base env."""
    if getattr(base, "fickle_passenger", False) and getattr(base, "fickle_probability", 1):
        raise NoModelError("Its step disagrees with its P table, because of fickle_passenger.")
    n_states, first_state = int(base.observation_space.n), int(base.observation_space.start)
    witness = Witness(base, lambda observation: int(observation) - first_state)
    check_size("Its P table", n_states, witness.n_actions, 1)
    try:
        # Some envs fill in their table when they are first reset.
        witness.reset(seed=0)
        rows = _parse(base)
        start, notes = _start_distribution(witness, n_states)
        table = Table(start, _reachable_rows(base, rows, start), notes=notes)
        checked = CheckedTable(table, _state_holders(witness, table), first_state)
        tally = _Collector(checked, witness)
        if checked.holders:
            _try_every_pair(witness, checked, tally)
        else:
            walk_to_every_pair(witness, tally)
        check_by_walking(witness, tally, _WALKED_STEPS + (0 if checked.holders else _AIMED_STEPS))
    except Mismatch as mismatch:
        raise NoModelError(f"Its step disagrees with its P table: {mismatch}.") from None
    table.masks = witness.masks
    n_pairs = len(table.rows) * witness.n_actions
    table.notes += (
        f"The model is the env's P table, checked against {tally.steps:,} sampled steps, which "
        f"tried {len(tally.counts):,} of its {n_pairs:,} pairs of state and action.",
    )
    return checked


class _Collector(Tally):
    """Also keeps an ``info`` for each outcome, so that the step can be replayed to wrappers."""

    def __init__(self, checked: CheckedTable, witness: Witness) -> None:
        super().__init__(checked.table)
        self.steps = 0
        self._infos, self._witness = checked.infos, witness

    def add(self, state: int, action: int, seen: Outcome) -> int:
        position = super().add(state, action, seen)
        self.steps += 1
        if (state, action, position) not in self._infos:
            info = self._infos[state, action, position] = deepcopy(self._witness.info)
            self._infos.setdefault(seen.next_state, info)
            listed = self.table.rows[state][action]
            for index, outcome in enumerate(listed):
                if outcome.matches(seen):
                    listed[index] = outcome._replace(features=seen.features)
        return position


def _parse(base: Any) -> dict[int, list[list[Outcome]]]:
    """An action that is missing has no outcomes: that is common in terminal states."""
    states, actions = _numbers(base.observation_space), _numbers(base.action_space)
    return {
        state - states.start: [
            _parse_entry(_entry(_entry(base.P, state), action), state, action, states)
            for action in actions
        ]
        for state in states
    }


def _parse_entry(entry: Any, state: int, action: int, states: range) -> list[Outcome]:
    where = f"The P table is wrong at state {state}, action {action}"
    try:
        listed = [
            Outcome(
                float(chance), operator.index(after) - states.start, bool(ends), as_reward(paid)
            )
            for chance, after, paid, ends in entry
        ]
    except (TypeError, ValueError):
        raise InputError(
            f"{where}: expected a list of (probability, next state, reward, terminated), but got "
            f"{entry!r:.200}."
        ) from None
    total = sum(outcome.probability for outcome in listed)
    for outcome in listed:
        if not outcome.probability >= 0:
            raise InputError(f"{where}: it has the probability {outcome.probability}.")
        if not 0 <= outcome.next_state < len(states):
            after = outcome.next_state + states.start
            raise InputError(f"{where}: the next state {after} is not in the observation space.")
    if listed and not abs(total - 1) <= 1e-6:
        raise InputError(f"{where}: the probabilities sum to {total:.9g}, not to 1.")
    return [
        outcome if total == 1 else outcome._replace(probability=outcome.probability / total)
        for outcome in listed
        if outcome.probability
    ]


def _reachable_rows(
    base: Any, rows: dict[int, list[list[Outcome]]], start: Floats
) -> dict[int, list[list[Outcome]]]:
    queue = np.flatnonzero(start).tolist()
    found = set(queue)
    for state in queue:
        for action, listed in enumerate(rows[state]):
            if not listed:
                raise InputError(
                    f"The P table is wrong at state {state + base.observation_space.start}, action "
                    f"{action + base.action_space.start}: it has no outcomes, but can be reached."
                )
            new = {outcome.next_state for outcome in listed if not outcome.terminated} - found
            found |= new
            queue.extend(new)
    return {state: rows[state] for state in sorted(found)}


def _start_distribution(witness: Witness, n_states: int) -> tuple[Floats, tuple[str, ...]]:
    def sample(count: int) -> np.ndarray:
        seen = Counter(witness.reset() for _ in range(count))
        if outside := [state for state in seen if not 0 <= state < n_states]:
            raise Mismatch(f"an episode started in state {outside[0]}, which does not exist")
        return np.bincount(list(seen.elements()), minlength=n_states)

    counts = sample(_RESETS)
    stated: Any = getattr(witness.base, "initial_state_distrib", getattr(witness.base, "isd", None))
    if np.shape(stated) == (n_states,) and np.min(stated) >= 0 and np.sum(stated) > 0:
        start = np.asarray(stated, dtype=np.float64) / np.sum(stated, dtype=np.float64)
        if oddest(counts, _RESETS, start) is None:
            return start, ()
    counts += sample(_RESETS_TO_ESTIMATE)
    if np.count_nonzero(counts) == 1:
        return counts / counts.sum(), ()
    if (counts == 1).any():
        raise NoModelError(
            "It has starting states that are too rare to be found by resetting it. Give it their "
            "probabilities as initial_state_distrib."
        )
    note = (
        f"The chances of the starting states were estimated from {counts.sum():,} resets, so "
        "values from the start are approximate. An initial_state_distrib would make them exact."
    )
    return counts / counts.sum(), (note,)


def _state_holders(witness: Witness, table: Table) -> list[str]:
    """The attributes that equal the observation all along a few episodes, if it ever changes."""
    base, rng = witness.base, random.Random(0)
    names, visited, state = list(vars(base)), set(), None
    for _ in range(200):
        if state is None:
            state = witness.reset()
        else:
            seen, truncated = witness.step(rng.randrange(witness.n_actions))
            state = None if seen.terminated or truncated else seen.next_state
        if state is not None:
            visited.add(state)
            shown = state + base.observation_space.start
            held = {name: vars(base).get(name) for name in names}
            names = [n for n, v in held.items() if isinstance(v, int | np.integer) and v == shown]
    if len(visited) < 2 or not names:
        return []
    # The attribute may be a mere copy of a state that is kept in another form.
    trial, misses = Tally(table), 0
    for state in rng.choices(list(table.rows), k=40):
        try:
            _aim(witness, names, trial, state, rng.randrange(witness.n_actions))
        except Mismatch:
            misses += 1
    return names if misses < 10 else []


def _try_every_pair(witness: Witness, checked: CheckedTable, tally: Tally) -> None:
    """Put the env in each state, and take each action there; more often where it is random."""
    rows = checked.table.rows
    pairs = [(state, action) for state in rows for action in range(witness.n_actions)]
    if len(pairs) > _MAX_AIMED_PAIRS:
        pairs = random.Random(0).sample(pairs, _MAX_AIMED_PAIRS)
    n_random = sum(len(rows[state][action]) > 1 for state, action in pairs)
    repeats = math.ceil(_AIMED_STEPS / max(n_random, 30))
    for state, action in pairs:
        listed = rows[state][action]
        for _ in range(repeats if len(listed) > 1 else math.ceil(_RESETS / len(pairs))):
            _aim(witness, checked.holders, tally, state, action)
        # Features are not in the table, so where there are any, each outcome has to be seen.
        for _ in range(1_000):
            if len({outcome.features is None for outcome in listed}) == 1:
                break
            _aim(witness, checked.holders, tally, state, action)


def _aim(witness: Witness, holders: Sequence[str], tally: Tally, state: int, action: int) -> None:
    witness.reset()
    shown = state + int(witness.base.observation_space.start)
    vars(witness.base).update(dict.fromkeys(holders, shown))
    tally.add(state, action, witness.step(action)[0])


def _entry(container: Any, key: int) -> Any:
    try:
        return container[key]
    except (LookupError, TypeError):
        return ()


def _numbers(space: Any) -> range:
    return range(int(space.start), int(space.start + space.n))
