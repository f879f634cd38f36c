"""Merging the states that no future can tell apart, and giving the others their numbers."""

from collections import defaultdict
from collections.abc import Callable, Hashable
from typing import Any, NamedTuple

import gymnasium as gym
import numpy as np

from vav_envs.errors import NoModelError
from vav_envs.reading.machine import Machine, Node
from vav_envs.reading.table import Outcome, Table
from vav_envs.reading.timeline import Graph, Row, agreed, events

_MAX_NUMBERED = 1_000_000
_MAX_MERGING_WORK = 300_000


class Places(NamedTuple):
    """The numbers that a base env has for its states, whatever its wrappers show."""

    size: int
    current: Callable[[Any], int]
    """From the base env's own observation."""


def numbered(graph: Graph, machine: Machine, space: gym.Space[Any], places: Places | None) -> Table:
    nodes = {state: machine.nodes[node] for state, (node, _) in graph.origins.items()}
    blocks = _blocks(graph, nodes, machine)
    leader = {state: block[0] for block in blocks for state in block}
    if any(leader[first] != leader[second] for first, second in graph.twins):
        raise NoModelError(graph.leftovers)
    merged = {
        first: agreed(graph.rows[first], [graph.rows[s] for s in rest]) for first, *rest in blocks
    }
    states = _reachable(merged, [leader[state] for state in graph.starts], leader)

    count, own_number = _own_numbers(machine, space, places)
    if not count and isinstance(space, gym.spaces.Box | gym.spaces.MultiDiscrete):
        shown = [machine.observations[nodes[state].view] for state in states]
        if np.size(shown[0]) < 64:
            order = sorted(range(len(states)), key=lambda index: np.ravel(shown[index]).tolist())
            states = [states[index] for index in order]
    numbers: dict[int, int] = {}
    taken: set[int | None] = {None}
    for state in states:
        if (own := own_number(nodes[state])) is not None and own not in taken:
            taken.add(own)
            numbers[state] = own
        elif own is None and count:
            seen = machine.observations[nodes[state].view]
            raise NoModelError(f"It returned the observation {seen}, which is not in {space}.")
    for state in states:
        if state not in numbers:
            numbers[state], count = count, count + 1
    by_view = {nodes[state].view: numbers[state] for state in reversed(states)}

    def leads_to(outcome: Outcome, state: int) -> int:
        if not outcome.terminated:
            return numbers[leader[outcome.next_state]]
        end = machine.nodes[outcome.next_state]
        own = own_number(end)
        return by_view.get(end.view, numbers[state]) if own is None else own

    rows = {
        numbers[state]: [
            [Outcome(o.probability, leads_to(o, state), *o[2:]) for o in listed]
            for listed in merged[state]
        ]
        for state in states
    }
    masks = {numbers[s]: mask for s in states if (mask := nodes[s].mask) is not None}
    _fill_in_masked(rows, masks)
    start = np.zeros(count)
    for state, chance in graph.starts.items():
        start[numbers[leader[state]]] += chance
    observations = {numbers[s]: machine.observations[nodes[s].view] for s in states}
    note = (
        "The model was found by exploration: every action and every random draw was tried in "
        + (f"each of {len(rows):,} states." if len(rows) > 1 else "its one state.")
    )
    return Table(start, rows, observations, masks, (note,), graph.time_limit)


def _blocks(graph: Graph, nodes: dict[int, Node], machine: Machine) -> list[list[int]]:
    """The coarsest groups of states that show the same, and do the same for ever."""
    blocks = _split(list(graph.rows), lambda state: (nodes[state][1:], graph.origins[state][1]))
    names = {state: block[0] for block in blocks for state in block}

    def name(outcome: Outcome) -> Hashable:
        after = outcome.next_state
        return machine.nodes[after].view if outcome.terminated else names[after]

    work = 0
    while work < _MAX_MERGING_WORK:
        before = len(blocks)
        work += sum(len(block) for block in blocks if len(block) > 1) + before // 20
        blocks = [
            part
            for block in blocks
            for part in _split(block, lambda s: tuple(events(o, name) for o in graph.rows[s]))
        ]
        if len(blocks) == before:
            return blocks
        names = {state: block[0] for block in blocks for state in block}
    return [[state] for state in graph.rows]  # The model is as right without merging.


def _split(block: list[int], key: Callable[[int], Hashable]) -> list[list[int]]:
    if len(block) == 1:
        return [block]
    parts = defaultdict(list)
    for state in block:
        parts[key(state)].append(state)
    return list(parts.values())


def _reachable(rows: dict[int, Row], starts: list[int], leader: dict[int, int]) -> list[int]:
    queue = list(dict.fromkeys(starts))
    found = set(queue)
    for state in queue:
        for outcome in (o for listed in rows[state] for o in listed if not o.terminated):
            if (after := leader[outcome.next_state]) not in found:
                found.add(after)
                queue.append(after)
    return queue


def _own_numbers(
    machine: Machine, space: gym.Space[Any], places: Places | None
) -> tuple[int, Callable[[Node], int | None]]:
    """How many numbers the env has for its states, and that of a node."""
    if places is not None:
        count, number = places.size, lambda node: node.place
    elif isinstance(space, gym.spaces.Discrete) and space.n <= _MAX_NUMBERED:
        shown = [int(np.ravel(seen)[0]) - int(space.start) for seen in machine.observations]
        count, number = int(space.n), lambda node: shown[node.view]
    else:
        return 0, lambda node: None
    return count, lambda node: number(node) if 0 <= number(node) < count else None


def _fill_in_masked(rows: dict[int, Row], masks: dict[int, tuple[bool, ...]]) -> None:
    """A masked action whose outcome is unknown stays put, and pays the least that any step does."""
    gaps = [(s, a) for s, row in rows.items() for a, listed in enumerate(row) if not listed]
    if any(state not in masks or masks[state][action] for state, action in gaps):
        raise NoModelError("Some of its actions lead to states that could not be explored.")
    if gaps:
        known: Any = (outcome for row in rows.values() for listed in row for outcome in listed)
        worst = min(known, key=lambda outcome: outcome.reward)
        for state, action in gaps:
            rows[state][action] = [Outcome(1.0, state, False, worst.reward, worst.features)]
