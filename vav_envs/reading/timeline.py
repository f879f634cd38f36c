"""From what each state does at each time, to a world in which nothing depends on a clock."""

import math
from collections.abc import Callable, Hashable, Iterator
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from vav_envs.errors import NoModelError
from vav_envs.reading.table import Outcome

MAX_TIMED_OUTCOMES = 1_000_000

Row = list[list[Outcome]]
"""The outcomes of each action. A masked action has none where they are not known."""


class Piece(NamedTuple):
    """What a state does when the steps taken so far are from ``since`` up to ``until``."""

    since: int
    until: float
    row: Row
    mask: tuple[bool, ...] | None

    def allowed(self) -> Iterator[Outcome]:
        for action, listed in enumerate(self.row):
            if self.mask is None or self.mask[action]:
                yield from listed

    def onward(self) -> set[int]:
        """The nodes in which the episode may go on."""
        return {o.next_state for o in self.allowed() if not (o.terminated or o.truncated)}


@dataclass
class Graph:
    """An outcome that ends the episode leads to a node of the machine, and any other to a state."""

    starts: dict[int, float]
    rows: dict[int, Row]
    origins: dict[int, tuple[int, int | None]]
    """Each state's node, and its time if that is a part of it."""
    twins: list[tuple[int, int]]
    """Starts that differ only in what an earlier episode left behind."""
    leftovers: str
    """The reason to give if they do not behave alike."""
    time_limit: int | None = None


@dataclass
class Timeline:
    starts: dict[int, float] = field(default_factory=dict)
    pieces: dict[int, list[Piece]] = field(default_factory=dict)
    twins: list[tuple[int, int]] = field(default_factory=list)
    leftovers: str = ""
    limit: int | None = None
    """That of a ``TimeLimit`` which nothing in the env can see."""
    horizon: int | None = None
    """The steps after which the env has ended every episode by itself."""
    clocked: bool = False

    def depends_on_time(self) -> bool:
        for first, *later in self.pieces.values():
            for piece in later:
                rows = [piece.row, first.row]
                if self._is_last(piece):
                    rows = [_without_truncation(row) for row in rows]
                if _events(rows[0]) != _events(rows[1]):
                    return True
        # A state that can be reached at only one time holds a clock of its own.
        steps = [(p[0].since, o) for p in self.pieces.values() for o in p[0].allowed()]
        return any(o.truncated or self._is_cut_off(o) for _, o in steps) and all(
            self.pieces[o.next_state][0].since == since + 1
            for since, o in steps
            if not o.terminated and o.next_state in self.pieces
        )

    def cut_off(self) -> list[int]:
        """The nodes that are reached only as time runs out."""
        firsts = (p[0]._replace(row=self._uncut(p[0])) for p in self.pieces.values())
        going = (o for piece in firsts for o in piece.allowed() if not o.truncated)
        return sorted({o.next_state for o in going if self._is_cut_off(o)})

    def stationary(self) -> Graph:
        rows = {}
        for node, pieces in self.pieces.items():
            first, *later = map(self._uncut, pieces)
            rows[node] = [
                self._known([_ended(o) if o.truncated else o for o in listed])
                for listed in agreed(first, later)
            ]
        cuts = any(
            self._is_last(piece) and any(o.truncated for o in piece.allowed())
            for pieces in self.pieces.values()
            for piece in pieces
        )
        origins: Any = {node: (node, None) for node in rows}
        limit = self.horizon if cuts else self.limit
        return Graph(self.starts, rows, origins, self.twins, self.leftovers, limit)

    def folded(self, looks: Callable[[int], Hashable]) -> Graph | None:
        """One state for each look, if the env counts its steps and does nothing by that but end."""
        groups: dict[Hashable, list[int]] = {}
        for node in self.pieces:
            groups.setdefault(looks(node), []).append(node)
        cuts = (p.since + 1 for p, *_ in self.pieces.values() for o in p.allowed() if o.truncated)
        limit, shows_time = min(cuts, default=self.limit), len(groups) == len(self.pieces)
        if limit is None or shows_time or any(len(each) > 1 for each in self.pieces.values()):
            return None

        def first(node: int) -> int:
            return groups[looks(node)][0]

        rows: dict[int, Row] = {}
        for node, (piece,) in self.pieces.items():
            is_last = piece.since + 1 == limit
            for o in (o for listed in piece.row for o in listed if not o.terminated):
                later = self.pieces.get(o.next_state)
                in_step = later[0].since == piece.since + 1 if later else is_last
                is_cut = is_last and limit != self.limit
                if not in_step or o.truncated != is_cut or looks(o.next_state) not in groups:
                    return None
            rows[node] = [
                [o if o.terminated else o._replace(next_state=first(o.next_state)) for o in listed]
                for listed in _without_truncation(piece.row)
            ]
        doings = {n: [events(x, lambda o: looks(o.next_state)) for x in rows[n]] for n in rows}
        if any(doings[node] != doings[first(node)] for node in rows):
            return None
        starts: dict[int, float] = {}
        for node, chance in self.starts.items():
            starts[first(node)] = starts.get(first(node), 0.0) + chance
        rows = {n: agreed(rows[n], [rows[m] for m in rest]) for n, *rest in groups.values()}
        twins = [(first(one), first(other)) for one, other in self.twins]
        return Graph(starts, rows, {n: (n, None) for n in rows}, twins, self.leftovers, limit)

    def unrolled(self) -> Graph:
        # With no end to an episode, time stops counting once it has made its last difference.
        last = max(p[-1].since for p in self.pieces.values()) if self.limit is None else math.inf
        if self.horizon is not None:
            last = math.inf
        roots = dict.fromkeys([*self.starts, *(twin for _, twin in self.twins)])
        origins: list[tuple[int, Any]] = [(node, 0) for node in roots]
        states = {origin: state for state, origin in enumerate(origins)}
        rows: dict[int, Row] = {}
        size = 0
        for state, (node, now) in enumerate(origins):
            piece = next(piece for piece in self.pieces[node] if now < piece.until)
            later, rows[state] = min(now + 1, last), []
            for listed in piece.row:
                timed = []
                for outcome in listed:
                    after = outcome.next_state, later
                    if outcome.terminated:
                        timed.append(outcome)
                    elif outcome.truncated or now + 1 == self.limit:
                        timed.append(_ended(outcome))
                    elif after[0] in self.pieces and self.pieces[after[0]][0].since <= later:
                        if after not in states:
                            states[after] = len(origins)
                            origins.append(after)
                        timed.append(Outcome(outcome.probability, states[after], *outcome[2:]))
                rows[state].append(timed if len(timed) == len(listed) else [])
                size += len(listed)
            if size > MAX_TIMED_OUTCOMES:
                raise NoModelError(
                    "It depends on the clock, and with time as a part of the state it has more "
                    f"than {MAX_TIMED_OUTCOMES:,} outcomes, which is the limit."
                )
        starts = {states[node, 0]: chance for node, chance in self.starts.items()}
        twins = [(states[first, 0], states[second, 0]) for first, second in self.twins]
        return Graph(starts, rows, dict(enumerate(origins)), twins, self.leftovers)

    def _is_cut_off(self, outcome: Outcome) -> bool:
        return not outcome.terminated and outcome.next_state not in self.pieces

    def _is_last(self, piece: Piece) -> bool:
        return self.clocked and piece.since + 1 == self.horizon

    def _uncut(self, piece: Piece) -> Row:
        """The row without the truncation that a time limit brings."""
        return _without_truncation(piece.row) if self._is_last(piece) else piece.row

    def _known(self, listed: list[Outcome]) -> list[Outcome]:
        return [] if any(map(self._is_cut_off, listed)) else listed


def agreed(row: Row, others: list[Row]) -> Row:
    """One of several rows with the same events, less the details in which they differ."""

    def details(listed: list[Outcome]) -> list[tuple[float, int]]:
        return [(outcome.probability, id(outcome.detail)) for outcome in listed]

    return [
        listed
        if all(details(other[action]) == details(listed) for other in others)
        else [outcome._replace(detail=None) for outcome in listed]
        for action, listed in enumerate(row)
    ]


def events(listed: list[Outcome], name: Any = lambda outcome: outcome.next_state) -> frozenset[Any]:
    """What can happen, and how likely it is. ``name`` says where an outcome leads."""
    chances: dict[Any, float] = {}
    for outcome in listed:
        key = name(outcome), outcome.terminated, outcome.truncated, outcome.reward, outcome.features
        chances[key] = chances.get(key, 0.0) + outcome.probability
    return frozenset((key, f"{chance:.11e}") for key, chance in chances.items())


def _events(row: Row) -> list[frozenset[Any]]:
    return [events(listed) for listed in row]


def _without_truncation(row: Row) -> Row:
    return [[outcome._replace(truncated=False) for outcome in listed] for listed in row]


def _ended(outcome: Outcome) -> Outcome:
    return outcome._replace(terminated=True, truncated=True)
