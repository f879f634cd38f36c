"""Finding an env's model by trying every action, and every draw, in every state."""

import heapq
import math
import random
from collections import defaultdict
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from types import MethodType

import gymnasium as gym

from vav_envs import layers
from vav_envs.control.borrowing import borrowed
from vav_envs.control.stand_ins import stand_ins
from vav_envs.control.takeover import taken_over
from vav_envs.errors import NoModelError
from vav_envs.layers import Env
from vav_envs.progress import Progress
from vav_envs.reading.branches import Branches
from vav_envs.reading.machine import Machine
from vav_envs.reading.memory import Memory, Restart, Snapshot, if_bookkeeping
from vav_envs.reading.numbering import Places, numbered
from vav_envs.reading.starts import SEEDS, Starts, unrepeatable
from vav_envs.reading.symbols import UnreadNumber
from vav_envs.reading.table import Outcome, Table, watch_base
from vav_envs.reading.timeline import Graph, Piece, Timeline

MAX_EXPLORED_STATES = 20_000
"""Unless the base env says that it has more."""
MAX_WAYS = 5_000
"""In which the draws of one step can fall. A reset has three for each state allowed."""
RUNS_PER_STATE = 50
"""Times the most states that there may be: the most steps that are run."""

_REHEARSED_STEPS = 12
_COMPARED_STATES = 300


class _TimeIsRead(NoModelError):
    """Something looked at the count of a ``TimeLimit`` that was left out."""


def explore(env: Env, places: Places | None, max_states: int = MAX_EXPLORED_STATES) -> Table:
    """The table of an env, wrappers and all. The env is left as it was."""
    max_states = max(max_states, 2 * places.size if places else 0)
    try:
        with borrowed(env, time_limit=False):
            return _explore(env, places, max_states, timed=False)
    except _TimeIsRead:
        with borrowed(env, time_limit=False):
            return _explore(env, places, max_states, timed=True)


def _explore(env: Env, places: Places | None, max_states: int, *, timed: bool) -> Table:
    chain, branches = layers.layers(env), Branches()
    unread = UnreadNumber("steps", lambda *_: branches.fail(_TimeIsRead()))
    watched, limit = _watched(chain, unread, timed=timed)
    watch_base(chain[-1])
    env.reset(seed=0)
    chain[-1].np_random  # noqa: B018  An env that never seeds it gets it now.
    generators = stand_ins(branches)
    memory = Memory(chain, watched, generators, branches.fail)
    branches.describe = memory.describe
    memory.freezer.share(branches)
    progress = Progress(f"Reading {layers.env_name(env)}", "states found so far", estimate=False)
    modules = memory.outside.modules.values()
    raised: Exception | None = None
    try:
        with progress, taken_over(branches, generators, modules, strict=True) as check:
            while True:
                memory.begin()
                try:
                    search = _Search(env, memory, branches, places, check, progress, max_states)
                    return search.run(limit)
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
                    # A symbol may be the cause, in code that wants a true number.
                    if not memory.keep_everything():
                        raise
                    raised = error
    finally:
        memory.hand_back()


def _watched(chain: list[Env], unread: object, *, timed: bool) -> tuple[list[Env], int | None]:
    """The layers that hold state, and the time limit that none of them can see."""
    watched: list[Env] = []
    limits = []
    for layer in chain:
        if isinstance(layer, gym.wrappers.TimeLimit) and layers.is_passive(layer):
            if not timed and all(map(layers.passes_truncation, watched)):
                vars(layer)["_elapsed_steps"] = unread
                limits.append(layer._max_episode_steps)
                continue
            for name in ("step", "reset"):
                vars(layer)[name] = MethodType(getattr(type(layer), name), layer)
            watched.append(layer)
        elif layer is chain[-1] or not layers.is_passive(layer):
            watched.append(layer)
    return watched, min(limits, default=None)


class _Search:
    """States are tried in the order of time, and again whenever a clock would answer otherwise."""

    def __init__(
        self,
        env: Env,
        memory: Memory,
        branches: Branches,
        places: Places | None,
        check: Callable[[], None],
        progress: Progress,
        max_states: int,
    ) -> None:
        self._env, self._memory, self._branches, self._places = env, memory, branches, places
        self._machine = self._new_machine()
        self._starts = Starts(self._machine, memory, branches)
        self._check, self._progress = check, progress
        self._max_states = max_states
        self._first_run = 0
        self._timeline = Timeline()
        self._found: set[int] = set()
        self._next_check = 16

    def run(self, limit: int | None) -> Table:
        # An ``info`` may tell of what is left out, and then it is false.
        self._machine.keeps_details = not self._memory.left_out()
        self._rehearse(min(_REHEARSED_STEPS, limit or _REHEARSED_STEPS))
        show = partial(self._progress.show, 0)
        self._starts.find(3 * self._max_states, numbered=self._places is not None, show=show)
        self._first_run = self._branches.runs
        table = numbered(
            self._graph(limit), self._machine, self._env.observation_space, self._places
        )
        assumes = (*self._starts.assumes, *self._memory.assumes())
        return replace(table, assumes=assumes, left_out=self._memory.left_out())

    def _new_machine(self) -> Machine:
        current = None if self._places is None else self._places.current
        return Machine(self._env, self._memory, self._branches, current)

    def _rehearse(self, steps: int) -> None:
        """One short episode disproves most wrong guesses, before much work rests on them."""
        machine, sample, dice = self._new_machine(), self._branches.sample, random.Random(0)
        reset = partial(machine.reset, self._memory.first())
        (node,) = sample(reset, 0, real=self._places is not None)
        sample(partial(machine.reseed, self._memory.first(), SEEDS[-1]), 0, real=True)
        for now in range(steps):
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
            piece = self._expand(node, now)
            timeline.pieces.setdefault(node, []).append(piece)
            if piece.until < math.inf:
                heapq.heappush(queue, (int(piece.until), node))
            onward = {o.next_state for o in piece.allowed() if not (o.terminated or o.truncated)}
            (going.add if onward else going.discard)(node)
            for after in sorted(onward - self._found):
                self._found.add(after)
                heapq.heappush(queue, (now + 1, after))
        if not going:
            timeline.horizon = max(timeline.horizon or 0, now + 1)

    def _go_past_the_limit(self) -> None:
        """Discounted values have no horizon, so they need the states that the limit cuts off."""
        beyond: dict[int, list[Piece]] = {}
        queue = self._timeline.cut_off()
        self._found.update(queue)
        for node in queue:
            beyond[node] = [piece := self._expand(node, 0)]
            onward = {o.next_state for o in piece.allowed() if not (o.terminated or o.truncated)}
            queue += sorted(onward - self._found)
            self._found |= onward
        if beyond:
            self._settle()
        self._timeline.pieces.update(beyond)

    def _expand(self, node: int, now: int) -> Piece:
        machine, moment = self._machine, self._memory.moment
        self._keep_to_limits()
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

    def _keep_to_limits(self) -> None:
        done, found = len(self._timeline.pieces), len(self._found)
        runs, most_runs = self._branches.runs - self._first_run, RUNS_PER_STATE * self._max_states
        self._progress.show(done, found)
        if done >= self._next_check:
            self._next_check *= 2
            self._probe_resets(thorough=False)
        if found > self._max_states:
            names = self._memory.differing(self._most_alike())
            raise NoModelError(
                f"It has more than {self._max_states:,} states, which is the limit for exploring."
                + (f" What varies most is {names[0]}.{if_bookkeeping(names)}" if names else "")
            )
        # The states that are waiting will cost about as much as those that were tried.
        if runs > most_runs or (done >= 30 and runs * found / done > most_runs):
            raise NoModelError(
                f"Trying every action and every draw in its {found:,} or more states would take "
                f"over {most_runs:,} steps, which is the limit for exploring."
            )

    def _most_alike(self) -> list[Snapshot]:
        """Some of the largest group of states that look alike, or of all if none do."""
        alike = defaultdict(list)
        for node in self._machine.nodes:
            if node.snapshot:
                alike[node[1:]].append(node.snapshot)
        most = max(alike.values(), key=len)
        return (most if len(most) > 1 else [only for (only,) in alike.values()])[-_COMPARED_STATES:]

    def _settle(self) -> None:
        self._branches.replay(partial(self._memory.check_constants, thorough=True), ())
        self._check()

    def _probe_resets(self, *, thorough: bool) -> None:
        self._settle()  # A reset may undo a change that has not been seen yet.
        before = self._branches.runs
        self._starts.probe(thorough=thorough)
        self._first_run += self._branches.runs - before
