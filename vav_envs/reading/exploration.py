"""Finding an env's model by trying every action, and every draw, in every state."""

import heapq
import math
import random
from collections import defaultdict, deque
from collections.abc import Callable, Collection, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import replace
from functools import partial
from types import MethodType
from typing import Any

import gymnasium as gym
import numpy as np

from vav_envs import layers
from vav_envs.control.borrowing import borrowed
from vav_envs.control.generators import global_states, seed_globals, state_of
from vav_envs.control.handles import kept_open
from vav_envs.control.stand_ins import stand_ins
from vav_envs.control.takeover import taken_over
from vav_envs.errors import NoModelError
from vav_envs.layers import Env
from vav_envs.progress import Progress
from vav_envs.reading.beneath import Beneath
from vav_envs.reading.branches import Branches
from vav_envs.reading.machine import Machine
from vav_envs.reading.memory import Memory, Restart
from vav_envs.reading.numbering import Places, numbered
from vav_envs.reading.outside import watched
from vav_envs.reading.records import hide_records
from vav_envs.reading.starts import SEEDS, Starts, unrepeatable
from vav_envs.reading.symbols import UnreadNumber
from vav_envs.reading.table import Outcome, Table
from vav_envs.reading.timeline import Graph, Piece, Timeline

MAX_EXPLORED_STATES = 20_000
"""Unless the base env says that it has more."""
MAX_WAYS = 5_000
"""In which the draws of one step can fall. A reset has three for each state allowed."""
RUNS_PER_STATE = 50
"""Times the most states that there may be: the most steps that are run."""

_REHEARSED_STEPS = 12
_COMPARED_STATES, _MANY_ALIKE = 300, 10
_SCOUTED_STATES = 600
"""Among 20,000 states, so many would hold about nine repeats."""

_Waiting = Collection[tuple[int, int]]
"""The nodes that are yet to be tried, each after its time."""


class _TimeIsRead(NoModelError):
    """Something looked at the count of a ``TimeLimit`` that was left out."""


def explore(env: Env, places: Places | None, max_states: int = MAX_EXPLORED_STATES) -> Table:
    """The table of an env, wrappers and all. The env is left as it was."""
    max_states = max(max_states, 2 * places.size if places else 0)
    run = partial(_explore, env, places, max_states)
    try:
        with _lent(env) as beneath:
            return run(beneath, timed=False)
    except _TimeIsRead:
        with _lent(env) as beneath:
            return run(beneath, timed=True)


@contextmanager
def _lent(env: Env) -> Iterator[Beneath]:
    with (
        watched(env) as outside,
        borrowed(env, time_limit=False, keep=outside.parts.values()),
        Beneath().listening(env.unwrapped) as beneath,
    ):
        yield beneath


def _drawn_in_reset(env: Env) -> list[Any]:
    seed_globals(0)
    env.unwrapped.np_random = np.random.default_rng(0)  # It may never seed one itself.
    env.reset(seed=0)
    return [state_of(env.unwrapped.np_random), *global_states()]


def _explore(
    env: Env, places: Places | None, max_states: int, beneath: Beneath, *, timed: bool
) -> Table:
    chain, branches = layers.layers(env), Branches()
    unread = UnreadNumber("steps", lambda *_: branches.fail(_TimeIsRead()))
    holders, limit = _watched(chain, unread, timed=timed)
    hide_records(chain, branches.refuse)
    first = _drawn_in_reset(env)
    generators = stand_ins(branches)
    memory = Memory(chain, holders, generators, branches.fail)
    branches.describe = memory.describe
    memory.freezer.share(branches)
    progress = Progress(f"Reading {layers.env_name(env)}", "states found so far", estimate=False)
    modules = memory.outside.modules.values()
    new_machine = partial(Machine, env, memory, branches, beneath, places and places.current)
    raised: Exception | None = None
    locks = True
    try:
        with (
            progress,
            kept_open(memory.outside.files),
            branches.loops.watching_jumps(),
            taken_over(generators, modules, strict=True) as check,
        ):
            while True:
                memory.begin()
                try:
                    search = _Search(new_machine, memory, branches, check, progress, max_states)
                    with ExitStack() as stack:
                        for constants in (memory.constants, memory.outside.constants) * locks:
                            stack.enter_context(constants.locked())
                        table = search.run(env.observation_space, places, limit)
                    break
                except Restart:
                    continue
                except _TimeIsRead:
                    raise
                except NoModelError:
                    check()
                    if raised is None or isinstance(raised, TypeError):
                        raise
                    raise raised from None
                except Exception as error:
                    if locks and "read-only" in str(error):
                        locks = False
                        continue
                    # A symbol may be the cause, in code that wants a true number.
                    if not memory.keep_everything():
                        raise
                    raised = error
    finally:
        memory.hand_back()
    if first != _drawn_in_reset(env) == _drawn_in_reset(env):
        raise NoModelError(
            "Its first reset draws what later episodes keep, such as a layout. To audit one "
            "layout, reset it once beforehand."
        )
    return table


def _watched(chain: list[Env], unread: object, *, timed: bool) -> tuple[list[Env], int | None]:
    """The layers that hold state, and the time limit that none of them can see."""
    holders: list[Env] = []
    limits = []
    for layer in chain:
        if isinstance(layer, gym.wrappers.TimeLimit) and layers.is_passive(layer):
            if not timed and all(map(layers.passes_truncation, holders)):
                vars(layer)["_elapsed_steps"] = unread
                limits.append(layer._max_episode_steps)
                continue
            for name in ("step", "reset"):
                vars(layer)[name] = MethodType(getattr(type(layer), name), layer)
            holders.append(layer)
        elif layer is chain[-1] or not layers.is_passive(layer):
            holders.append(layer)
    return holders, min(limits, default=None)


class _Search:
    """States are tried in the order of time, and again whenever a clock would answer otherwise."""

    def __init__(
        self,
        new_machine: Callable[[], Machine],
        memory: Memory,
        branches: Branches,
        check: Callable[[], None],
        progress: Progress,
        max_states: int,
    ) -> None:
        self._new_machine, self._memory, self._branches = new_machine, memory, branches
        self._machine = new_machine()
        self._starts = Starts(self._machine, memory, branches)
        self._check, self._progress = check, progress
        self._max_states = max_states
        self._first_run = 0
        self._timeline = Timeline()
        self._found: set[int] = set()
        self._expanded, self._next_check = 0, 16

    def run(self, space: gym.Space[Any], places: Places | None, limit: int | None) -> Table:
        # An ``info`` may tell of what is left out, and then it is false.
        self._machine.keeps_details = not self._memory.left_out()
        self._rehearse(limit)
        self._starts.find(3 * self._max_states)
        self._first_run = self._branches.runs
        table = numbered(self._graph(limit), self._machine, space, places)
        return replace(table, left_out=self._memory.left_out())

    def _rehearse(self, limit: int | None) -> None:
        """One short episode disproves most wrong guesses, before much work rests on them."""
        machine, sample, dice = self._new_machine(), self._branches.sample, random.Random(0)
        reset = partial(machine.reset, self._memory.first())
        (node,) = sample(reset, 0)
        sample(partial(machine.reseed, self._memory.first(), SEEDS[-1]), 0, real=True)
        for now in range(min(_REHEARSED_STEPS, limit or _REHEARSED_STEPS)):
            self._memory.moment.now, mask = now, machine.nodes[node].mask
            action = dice.choices(range(machine.n_actions), mask)[0]
            step = partial(machine.step, node, action)
            (result,), (again,) = sample(step, now), sample(step, now)
            if result[0] != again[0]:
                states = [machine.nodes[each[0]].snapshot for each in (result, again)]
                raise unrepeatable(self._memory, states)
            if result[-1] != again[-1]:  # Its ``info`` holds a timer, for example.
                self._machine.keeps_details = False
            outcome = Outcome(1.0, *result)
            if outcome.terminated or outcome.truncated:
                break
            node = outcome.next_state

    def _graph(self, limit: int | None) -> Graph:
        timeline = self._timeline
        timeline.starts = self._starts.chances
        roots = list(timeline.starts)
        while roots:
            self._explore(roots, limit)
            self._probe_resets(thorough=True)
            timeline.twins = list(self._starts.twins)
            roots = sorted({twin for _, twin in timeline.twins} - self._found)
        self._settle()
        timeline.leftovers = self._starts.leftovers()
        timeline.clocked = bool(self._memory.paces)
        timeline.limit = limit
        if not timeline.depends_on_time():
            try:
                self._go_past_the_limit()
            except NoModelError:  # Then only the limit keeps it finite.
                self._settle()
            else:
                return timeline.stationary()
        return timeline.folded(lambda node: self._machine.nodes[node][1:]) or timeline.unrolled()

    def _explore(self, roots: list[int], limit: int | None) -> None:
        timeline = self._timeline
        self._found.update(roots)
        queue = [(0, node) for node in sorted(roots)]
        going: set[int] = set()  # The states from which an episode can go on, at this time.
        now = 0
        while queue:
            if queue[0][0] > now and not going:
                break
            now, node = heapq.heappop(queue)
            if limit is not None and now >= limit:
                return
            self._keep_to_limits(queue, limit)
            piece = self._expand(node, now)
            timeline.pieces.setdefault(node, []).append(piece)
            if piece.until < math.inf:
                heapq.heappush(queue, (int(piece.until), node))
            onward = piece.onward()
            (going.add if onward else going.discard)(node)
            for after in sorted(onward - self._found):
                self._found.add(after)
                heapq.heappush(queue, (now + 1, after))
        if not going:
            timeline.horizon = max(timeline.horizon or 0, now + 1)

    def _go_past_the_limit(self) -> None:
        """Discounted values have no horizon, so they need the states that the limit cuts off."""
        beyond: dict[int, list[Piece]] = {}
        queue = deque((0, node) for node in self._timeline.cut_off())
        self._found.update(node for _, node in queue)
        while queue:
            self._keep_to_limits(queue, None)
            _, node = queue.popleft()
            beyond[node] = [piece := self._expand(node, 0)]
            queue += ((0, after) for after in sorted(piece.onward() - self._found))
            self._found |= piece.onward()
        if beyond:
            self._settle()
        self._timeline.pieces.update(beyond)

    def _expand(self, node: int, now: int) -> Piece:
        machine, moment = self._machine, self._memory.moment
        moment.now, moment.until = now, math.inf
        mask = machine.nodes[node].mask
        row: list[list[Outcome]] = []
        for action in range(machine.n_actions):
            try:
                row.append(machine.outcomes(node, action, MAX_WAYS))
            except Restart:
                raise
            except Exception:
                if mask is None or mask[action]:
                    raise
                row.append([])
        return Piece(now, moment.until, row, mask)

    def _keep_to_limits(self, waiting: _Waiting, limit: int | None) -> None:
        done, found = len(self._timeline.pieces), len(self._found)
        runs, most_runs = self._branches.runs - self._first_run, RUNS_PER_STATE * self._max_states
        self._progress.show(done, found)
        self._expanded += 1
        if self._expanded == self._next_check:
            self._next_check *= 2
            self._probe_resets(thorough=False)
            if self._spreads_over_reals(waiting, limit):
                raise self._too_many("Its state holds real numbers, which give it far more than")
        if found > self._max_states:
            raise self._too_many("It has more than")
        # The states that are waiting will cost about as much as those that were tried.
        if runs > most_runs or (done >= 30 and runs * found / done > most_runs):
            raise NoModelError(
                f"Trying every action and every draw in its {found:,} or more states would take "
                f"over {most_runs:,} steps, which is the limit for exploring."
            )

    def _spreads_over_reals(self, waiting: _Waiting, limit: int | None) -> bool:
        """Random walks from here never meet, and branch enough to pass the limit on states.

        The product of the branchings on a walk estimates the leaves of a tree (Knuth, 1975). Walks
        soon meet on a lattice, as of steps of 0.1. A wrong yes would only cost the audit.
        """
        dice, seen, sizes = random.Random(0), set[int](), []
        starts = [each for each in waiting if each[1] not in self._timeline.pieces]
        latest: Any = starts and self._machine.nodes[starts[-1][1]].snapshot
        if not latest or not self._memory.holds_fractions(latest):
            return False
        for now, node in dice.sample(starts, len(starts)):
            size = len(starts)
            while size < 10 * self._max_states and now != limit and len(seen) < _SCOUTED_STATES:
                if not (onward := self._expand(node, now).onward() - self._found - {node}):
                    break
                if onward & seen:
                    return False
                seen |= onward
                size, now, node = size * len(onward), now + 1, dice.choice(sorted(onward))
            sizes.append(size)
            if len(seen) >= _SCOUTED_STATES:
                return sum(sizes) / len(sizes) > 3 * self._max_states
        return False

    def _too_many(self, opening: str) -> NoModelError:
        """Where many states look alike, what tells those apart may be only bookkeeping."""
        alike = defaultdict(list)
        for node in self._machine.nodes:
            if node.snapshot:
                alike[node[1:]].append(node.snapshot)
        most = max(alike.values(), key=len)
        is_hidden = len(most) >= _MANY_ALIKE
        some = most if is_hidden else [group[0] for group in alike.values()]
        names = self._memory.differing(some[-_COMPARED_STATES:])
        return NoModelError(
            f"{opening} {self._max_states:,} states, which is the limit for exploring."
            + (f" What varies most is {names[0]}." if names else "")
            + (layers.if_bookkeeping(names) if is_hidden else "")
        )

    def _settle(self) -> None:
        self._branches.replay(partial(self._memory.check_constants, thorough=True), ())
        self._check()

    def _probe_resets(self, *, thorough: bool) -> None:
        self._settle()  # A reset may undo a change that has not been seen yet.
        before = self._branches.runs
        self._starts.probe(thorough=thorough)
        self._first_run += self._branches.runs - before
