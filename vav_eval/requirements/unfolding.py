"""A policy in a model, with what a rule has seen so far as a part of the state.

That is again a finite chain, and each of its ends has one value of the rule's quantity or
condition. It grows with the sums that can be reached, so it is given up beyond a size.
"""

import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from functools import cache
from typing import Any

import numpy as np

from vav_envs.arrays import Floats, Ints
from vav_envs.errors import InputError
from vav_envs.tabular.chains import Chain, outcome_chances
from vav_envs.tabular.choices import mean_from
from vav_envs.tabular.model import TabularModel
from vav_envs.tabular.totals import chance_of
from vav_eval.estimates.rules import statistic
from vav_eval.requirements.events import Marked, example_of, met
from vav_eval.results import Example
from vav_eval.rules import Rule
from vav_eval.rules.conditions import Number, Reading, stepped
from vav_eval.world import World

MOST_MOVES, MOST_WORK = 200_000, 500_000_000
"""The second is of moves times the time limit."""
_ROUNDING = 1e-13

_Move = Callable[[Any, Reading, bool], tuple[Any, float]]
"""From what was seen, a step, and whether that is the last: what is seen then, and the value.
The first is None once the value is settled."""


@dataclass(frozen=True, eq=False)
class Unfolded:
    rule: Rule
    world: World
    model: TabularModel
    """With one action, and E outcomes. Its states are in the order of their distance."""
    values: Floats
    """(2, E) of those that end it, and of all on the step that reaches the time limit."""
    outcomes: Ints
    """(E,) the world's."""
    ways: list[tuple[int, int]]
    """For each state: the fewest steps to it, and the last of those, or -1."""

    def value(self) -> float | None:
        """None where an episode may never settle it."""
        model, limit, (usual, late) = self.model, self.model.time_limit, self.values
        policy = np.ones((model.n_states, 1))
        chain, is_sum = Chain.of(model, policy), _is_sum(self.rule)
        if limit is None and (chain.loops >= 0).any():
            paid = np.add.reduceat(model.probabilities * usual, model.offsets[:-1])[:, None]
            return float(mean_from(model.start, chain.totals(paid)[:, 0])) if is_sum else None
        if self.rule.condition:
            return chance_of(model, policy, usual > 0, late > 0)
        if limit is None:
            visits, mass = chain.visits(model.start, 1.0), 0 * model.start
        else:
            visits, mass = chain.walk(model.start, 1.0, limit - 1)
        chances = np.repeat([visits, mass], np.diff(model.offsets), axis=1) * model.probabilities
        chances[0] *= model.terminated | is_sum
        values, chances = self.values[chances > 0], chances[chances > 0]
        if not np.isfinite(values).all():
            return None
        value = float(chances @ values) if is_sum else statistic(self.rule, values, chances)
        size = float(chances @ np.abs(values)) if self.rule.statistic != "quantile" else 0.0
        return 0.0 if abs(value) < _ROUNDING * size else value

    def way(self, sign: int) -> Example | None:
        """The shortest to the end that is worst for a rule of this sign."""
        model, is_chance = self.model, self.rule.condition is not None
        sources = np.arange(model.n_states).repeat(np.diff(model.offsets))
        is_late = np.array(self.ways)[sources, 0] + 1 == model.time_limit
        ends = np.flatnonzero(model.terminated | is_late)
        if _is_sum(self.rule) or not len(ends):
            return None
        values = self.values[1 * is_late[ends], ends]
        worst = int(np.argmin(sign * values))
        way, value = [int(ends[worst])], float(values[worst])
        if value == (sign > 0) if is_chance else self.rule.holds(value):
            return None
        while (move := self.ways[sources[way[-1]]][1]) >= 0:
            way.append(move)
        step = len(way) if is_chance and value else None
        example = example_of(self.world, self.outcomes[way[::-1]].tolist(), step)
        return replace(example, value=None if is_chance else value)


def unfold(
    rule: Rule, world: World, policy: Floats, marks: Mapping[str, Marked]
) -> Unfolded | None:
    """None where that is too large, or where the rule has no value on some step of the model."""
    model, limit, (first, move) = world.finite, world.finite.time_limit, _moves(rule)
    chances, most = outcome_chances(model, policy), min(MOST_MOVES, MOST_WORK // (limit or 1))
    columns: dict[str | None, Any] = {name: each.numbers for name, each in marks.items()}
    if any(quantity.fold == "score" for quantity in rule.quantities):
        columns[None] = ((model.feature_vectors @ world.weights)[model.feature_ids],) * 2
    if len(reached := met(model, policy)[0]) > most:
        return None
    trends = [_trend(np.append(usual[reached], late[reached])) for usual, late in columns.values()]

    @cache
    def moved(seen: Any, numbers: tuple[float | None, ...], ends: bool) -> tuple[Any, float]:
        return move(seen, dict(zip(columns, map(Number.of, numbers, trends), strict=True)), ends)

    def numbers_on(outcome: int, late: int) -> tuple[float | None, ...]:
        values = (float(column[late][outcome]) for column in columns.values())
        return tuple(None if math.isnan(value) else value for value in values)

    @cache
    def steps_from(state: int) -> list[Any]:
        low, high = model.offsets[[state * model.n_actions, (state + 1) * model.n_actions]]
        return [
            (
                k,
                int(model.next_states[k]),
                bool(model.terminated[k]),
                numbers_on(k, 0),
                numbers_on(k, 1),
            )
            for k in (low + np.flatnonzero(chances[low:high])).tolist()
        ]

    starts = np.flatnonzero(model.start)
    queue = [(state, first) for state in starts.tolist()]
    places, ways = {key: k for k, key in enumerate(queue)}, [(0, -1)] * len(queue)
    offsets, moves = [0], list[tuple[int, int, float, float]]()
    for (state, seen), (depth, _) in zip(queue, ways, strict=True):
        for outcome, after, ends, usual, late in steps_from(state):
            try:
                left, value = moved(seen, usual, ends)
                last = moved(seen, late, True)[1] if limit else 0.0
            except InputError:
                return None
            target = -1 if left is None or depth + 1 == limit else places.get((after, left))
            if target is None:
                target = places[after, left] = len(queue)
                queue.append((after, left))
                ways.append((depth + 1, len(moves)))
            moves.append((outcome, target, value, last))
        offsets.append(len(moves))
        if len(moves) > most:
            return None
    table = np.array(moves).T
    outcomes, targets = table[:2].astype(np.intp)
    start = np.append(model.start[starts], np.zeros(len(queue) - len(starts)))
    chain = TabularModel(
        offsets=np.array(offsets),
        next_states=targets.clip(min=0),
        probabilities=chances[outcomes],
        terminated=targets < 0,
        feature_ids=np.zeros_like(outcomes),
        feature_vectors=np.zeros((1, 0)),
        start=start,
        feature_names=(),
        weights=None,
        gamma=1.0,
        action_names=("go on",),
        time_limit=limit,
    )
    return Unfolded(rule, world, chain, table[2:], outcomes, ways)


def _is_sum(rule: Rule) -> bool:
    """The mean of a sum is the sum of the steps' means, so nothing has to be remembered."""
    return rule.statistic == "mean" and rule.quantity is not None and rule.quantity.adds_up


def _moves(rule: Rule) -> tuple[Any, _Move]:
    """With what is seen at the start."""
    quantity, is_sum = rule.quantity, _is_sum(rule)

    def move(seen: Any, reading: Reading, ends: bool) -> tuple[Any, float]:
        if quantity is None:
            left = stepped(seen, reading, ends=ends)
            return (None, float(left)) if isinstance(left, bool) else (left, 0.0)
        value = quantity.number(reading).total if is_sum else quantity.after(seen, reading)
        return None if ends else 0.0 if is_sum or quantity.fold == "last" else value, value

    return quantity.start if quantity else rule.condition, move


def _trend(numbers: Floats) -> int:
    return 1 if not (numbers < 0).any() else -1 if not (numbers > 0).any() else 0
