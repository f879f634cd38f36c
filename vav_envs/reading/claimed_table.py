"""The ``P`` table of an env that cannot be explored: a claim, which real steps check."""

import math
import random
from collections import Counter, defaultdict
from collections.abc import Hashable, Iterable, Iterator
from contextlib import suppress
from copy import deepcopy
from typing import Any

import numpy as np
from gymnasium.utils.env_checker import data_equivalence

from vav_envs import layers
from vav_envs.arrays import Floats
from vav_envs.control.pickling import Freezer
from vav_envs.errors import NoModelError
from vav_envs.reading.constants import Constants
from vav_envs.reading.p_table import reachable_rows
from vav_envs.reading.real_steps import Count, check_counts, trying
from vav_envs.reading.symbols import is_number
from vav_envs.reading.table import Outcome, Table, as_reward, is_close, step_features
from vav_envs.reading.timeline import Row
from vav_envs.tabular.following import Contradiction

_RESETS, _SAMPLED_RESETS = 500, 20_000
_LONG_EPISODE, _RANDOM_STEPS, _MAX_PAIRS = 1_200, 6_000, 100_000
_MAX_STEERING_WORK, _MANY_VALUES = 1_000_000, 100


class Infos:
    """The ``info`` that came with each event: a start, or an outcome of a step."""

    def __init__(self) -> None:
        self.first: dict[Hashable, dict[str, Any]] = {}
        self.forms: set[frozenset[str]] = set()
        self.unsteady: set[str] = set()
        """The keys whose values the event does not decide."""
        self.numbers: dict[str, dict[Any, None]] = defaultdict(dict)
        """The first few different ones that each of those has had."""

    def note(self, event: Hashable, info: dict[str, Any]) -> None:
        self.forms.add(frozenset(info))
        if event not in self.first:
            self.first[event] = dict.fromkeys(info)
            with suppress(Exception):  # It may hold anything.
                self.first[event] = deepcopy(info)
        first = self.first[event]
        self.unsteady |= first.keys() ^ info.keys()
        for key in info.keys() - self.unsteady:
            if not data_equivalence(first[key], info[key], exact=True):
                self.unsteady.add(key)
        for key in info.keys() & self.unsteady:
            if is_number(type(info[key])) and len(self.numbers[key]) < _MANY_VALUES:
                self.numbers[key][info[key]] = None

    def counts(self) -> dict[str, list[Any]]:
        """The entries that look like a count or a timer, with some of their values."""
        return {key: list(had) for key, had in self.numbers.items() if len(had) == _MANY_VALUES}


class Claim:
    """Of a base env. Raises ``Contradiction`` where the env does otherwise."""

    def __init__(self, base: Any) -> None:
        self.holders: list[str] = []
        """The attributes that hold the state's number."""
        self.constants: dict[str, Any] = {}
        """The attributes that were never seen to change."""
        self.attributes: set[str] = set()
        """All that it was seen to have."""
        self.step_infos, self.reset_infos = Infos(), Infos()
        self._base, self._dice = base, random.Random(0)
        self._first, self._n_actions = int(base.observation_space.start), int(base.action_space.n)
        declared = layers.declared_features(base)
        self.in_info = declared is not None and declared.in_info
        self._counts: dict[tuple[int, int], Counter[int]] = defaultdict(Counter)
        self._length = 0
        with trying(base):
            base.reset(seed=0)  # Some envs fill in their table now.
            self.constants = dict(vars(base))
            start, assumes = self._starts()
            rows = reachable_rows(base, np.flatnonzero(start).tolist())
            self.table = Table(start, rows, {state: state + self._first for state in rows})
            self._walk()
            if self.holders:
                self._aim()
            else:
                self._steer()
        check_counts(list(self._frequencies()))
        self._check_is_complete()
        steps = sum(counts.total() for counts in self._counts.values())
        self.table.assumes = (
            f"The env does what its P table says. That agreed with {steps:,} real steps, which "
            f"tried {len(self._counts):,} of its {len(rows) * self._n_actions:,} pairs of state "
            "and action, but a rare event or a state that the table leaves out could be missed.",
            *assumes,
        )

    def hold_against(self, tried: Iterable[tuple[int, Row]], *, exact: bool) -> None:
        """What exploring found. Unless that is ``exact``, it may have missed outcomes."""
        for state, row in tried:
            for action, found in enumerate(row if state in self.table.rows else ()):
                listed = self.table.rows[state][action]
                chances: dict[int, float] = defaultdict(float)
                for outcome in found:
                    chances[self._position(state, action, outcome)] += outcome.probability
                if found and (exact or len(chances) == len(listed)):
                    for position, outcome in enumerate(listed):
                        if not is_close(chances[position], outcome.probability):
                            raise Contradiction(
                                f"in state {state}, action {action} {outcome} with a chance of "
                                f"{chances[position]:.6g}, not {outcome.probability:.6g}"
                            )

    def _starts(self) -> tuple[Floats, tuple[str, ...]]:
        base, size = self._base, int(self._base.observation_space.n)
        counts = np.bincount([self._reset() for _ in range(_RESETS)], minlength=size)
        stated: Any = getattr(base, "initial_state_distrib", getattr(base, "isd", None))
        if np.shape(stated) == (size,) and np.min(stated) >= 0 and np.sum(stated) > 0:
            start = np.asarray(stated, dtype=np.float64) / np.sum(stated, dtype=np.float64)
            try:
                check_counts([("", counts[s], _RESETS, start[s]) for s in range(size)])
            except Contradiction:
                pass
            else:
                return start, ()
        counts += np.bincount([self._reset() for _ in range(_SAMPLED_RESETS)], minlength=size)
        if (counts == 1).any():
            raise Contradiction("some starts are too rare to sample, without initial_state_distrib")
        words = f"Its starts are those of {counts.sum():,} sampled resets, and as likely as there."
        return counts / counts.sum(), (words,)

    def _walk(self) -> None:
        """Episodes that avoid their end show what holds the state, and the env's own time limit."""
        base, state, seen = self._base, None, set()
        self.holders = list(vars(base))
        contents = self._contents()
        for done in range(_LONG_EPISODE):
            if changed := contents.changed(thorough=done % 100 == 99):
                self.constants = {n: v for n, v in self.constants.items() if n not in changed}
                contents = self._contents()
            if state is None:
                state = self._begin()
            seen.add(state)
            self.holders = [
                name
                for name in self.holders
                if isinstance(held := vars(base).get(name), int | np.integer)
                and held == state + self._first
            ]
            row, actions = self.table.rows[state], range(self._n_actions)
            safe = [a for a in actions if not any(outcome.terminated for outcome in row[a])]
            state = self._step(state, self._dice.choice(safe or actions))
        if len(seen) < 2:
            self.holders = []
        # An attribute may be a mere copy of a state that is kept in another form.
        misses = 0
        for state in self._dice.choices(list(self.table.rows), k=40 if self.holders else 0):
            try:
                self._step_from(state, self._dice.randrange(self._n_actions), counted=False)
            except Contradiction:
                misses += 1
        if misses >= 10:
            self.holders = []

    def _contents(self) -> Constants[str]:
        freezer = Freezer()
        freezer.share(self._base)
        for name in self.constants.keys() - {"P"}:
            try:
                freezer.freeze(self.constants[name])
            except Exception:  # It may hold anything.
                del self.constants[name]
        return Constants(freezer, {n: v for n, v in self.constants.items() if n != "P"})

    def _aim(self) -> None:
        """Put the env in each state, and take each action there: more often where it is random."""
        rows = self.table.rows
        pairs = [(state, action) for state in rows for action in range(self._n_actions)]
        pairs = self._dice.sample(pairs, min(len(pairs), _MAX_PAIRS))
        repeats = math.ceil(_RANDOM_STEPS / max(30, sum(len(rows[s][a]) > 1 for s, a in pairs)))
        for state, action in pairs:
            listed = rows[state][action]
            for done in range(1, 1_000):
                self._step_from(state, action)
                # Features are not in the table, so each outcome has to show its own.
                alike = len({outcome.features is None for outcome in listed}) == 1
                if alike and (done >= repeats or len(listed) == 1):
                    break

    def _steer(self) -> None:
        """Walk by the table to each action that has not been tried, as far as a budget allows."""
        state, work, steps = None, 0, 0
        plan: dict[int, int] = {}
        pairs = len(self.table.rows) * self._n_actions
        while (len(self._counts) < pairs or steps < _RANDOM_STEPS) and work < _MAX_STEERING_WORK:
            work, steps = work + 10, steps + 1
            if state is None:
                state = self._begin()
            if len(self._counts) == pairs:
                plan = {state: self._dice.randrange(self._n_actions)}
            elif state not in plan:
                plan, searched = self._way_to_untried(state)
                work += searched
            state = self._step(state, plan.pop(state)) if plan else None

    def _way_to_untried(self, source: int) -> tuple[dict[int, int], int]:
        """The action for each state on a shortest way, and the number of states searched."""
        parents: dict[int, tuple[int, int] | None] = {source: None}
        queue = [source]
        for state in queue:
            for action, listed in enumerate(self.table.rows[state]):
                if (state, action) not in self._counts:
                    plan = {state: action}
                    while parent := parents[state]:
                        state, plan[parent[0]] = parent
                    return plan, len(queue)
                for outcome in listed:
                    if not outcome.terminated and outcome.next_state not in parents:
                        parents[outcome.next_state] = state, action
                        queue.append(outcome.next_state)
        return {}, len(queue)

    def _reset(self) -> int:
        seen, info = self._base.reset()
        self._length = 0
        self.reset_infos.note(int(seen) - self._first, info)
        if not 0 <= int(seen) - self._first < self._base.observation_space.n:
            raise Contradiction(f"an episode began in state {seen}, which does not exist")
        return int(seen) - self._first

    def _begin(self) -> int:
        if not self.table.start[state := self._reset()]:
            raise Contradiction(f"an episode began in state {state}, where none should")
        return state

    def _step_from(self, state: int, action: int, *, counted: bool = True) -> None:
        self._reset()
        vars(self._base).update(dict.fromkeys(self.holders, state + self._first))
        self._step(state, action, counted=counted)

    def _step(self, state: int, action: int, *, counted: bool = True) -> int | None:
        """The next state, unless the episode is over."""
        base, table = self._base, self.table
        if counted and (offered := layers.action_mask(base)) is not None:
            mask = tuple(np.asarray(offered, dtype=bool).ravel().tolist())
            if table.masks.setdefault(state, mask) != mask:
                raise Contradiction(f"state {state} does not always have the same action mask")
        shown, paid, ended, cut, info = base.step(action + int(base.action_space.start))
        reward = as_reward(paid)
        features = step_features(self.in_info, reward, info)
        seen = Outcome(1.0, int(shown) - self._first, bool(ended), reward, features)
        position = self._position(state, action, seen)
        if not counted:
            return None
        listed = table.rows[state][action]
        listed[position] = listed[position]._replace(features=features)
        self._counts[state, action][position] += 1
        self.attributes.update(vars(base))
        self.step_infos.note((state, action, position), info)
        for name in [n for n, value in self.constants.items() if vars(base).get(n) is not value]:
            del self.constants[name]
        self._length += 1
        if cut and not ended and table.time_limit is None and self._length > 1:
            table.time_limit = self._length
        if not ended and bool(cut) != (self._length == table.time_limit):
            raise Contradiction("it truncates episodes, and not by a time limit alone")
        return None if ended or cut else seen.next_state

    def _position(self, state: int, action: int, seen: Outcome) -> int:
        for position, outcome in enumerate(self.table.rows[state][action]):
            if (
                (outcome.next_state, outcome.terminated) == (seen.next_state, seen.terminated)
                and is_close(outcome.reward, seen.reward)
                and (outcome.features is None or is_close(outcome.features, seen.features))
            ):
                return position
        raise Contradiction(f"in state {state}, action {action} sometimes {seen}")

    def _frequencies(self) -> Iterator[Count]:
        pools: dict[tuple[int, float], Any] = defaultdict(lambda: np.zeros(2, dtype=int))
        for (state, action), counts in self._counts.items():
            listed, total = self.table.rows[state][action], counts.total()
            for position, outcome in enumerate(listed):
                pools[position, round(outcome.probability, 9)] += counts[position], total
                if len(listed) > 1 < total:
                    event = f"in state {state}, action {action} {outcome}"
                    yield event, counts[position], total, outcome.probability
        for (position, chance), (times, total) in pools.items():
            yield f"an entry's outcome number {position + 1} came", times, total, chance

    def _check_is_complete(self) -> None:
        rows, masks = self.table.rows, self.table.masks
        known = {o.features is None for row in rows.values() for listed in row for o in listed}
        if len(known) > 1 or 0 < len(masks) < len(rows):
            raise NoModelError("Some of its features or masks were never seen in real steps.")
