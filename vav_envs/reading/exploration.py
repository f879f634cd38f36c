"""Finding an env's model by trying every action, and every draw, in every state."""

import heapq
import math
import sys
import time
from collections import defaultdict
from collections.abc import Callable
from functools import partial
from types import MethodType
from typing import Any

import gymnasium as gym

from vav_envs import layers
from vav_envs.errors import NoModelError
from vav_envs.layers import Env
from vav_envs.reading.branches import Branches
from vav_envs.reading.machine import Machine, tidy
from vav_envs.reading.memory import Memory, Restart, Snapshot
from vav_envs.reading.numbering import Places, numbered
from vav_envs.reading.outside import Outside
from vav_envs.reading.random_choices import stand_ins
from vav_envs.reading.sampling import check_by_walking
from vav_envs.reading.table import Outcome, Table, watch_base
from vav_envs.reading.takeover import taken_over
from vav_envs.reading.timeline import Graph, Piece, Timeline

MAX_EXPLORED_STATES = 20_000
"""Unless the base env says that it has more."""
MAX_WAYS = 5_000
"""In which the draws of one step can fall. A reset may have as many as there may be states."""
RUNS_PER_STATE = 50
"""Times the most states that there may be: the most steps that are run."""

_MAX_LEFTOVERS = 32
_PROBED_ENDS = 200
_QUIET_SECONDS = 2.0


def explore(env: Env, places: Places | None) -> Table:
    """The table of an env that is borrowed without its time limit, wrappers and all."""
    chain = layers.layers(env)
    watched, limit = _watched(chain)
    watch_base(chain[-1])
    env.reset(seed=0)
    chain[-1].np_random  # noqa: B018  An env that never seeds it gets it now.
    branches = Branches()
    generators = stand_ins(branches)
    memory = Memory(chain, watched, generators, branches.fail)
    branches.describe = memory.describe
    memory.freezer.share(branches)
    outside = Outside(memory.holders, memory.freezer)
    progress = _Progress(layers.env_name(env))
    try:
        with taken_over(branches, generators, outside.modules.values()) as check_generators:

            def check() -> None:
                check_generators()
                outside.check()

            while True:
                memory.begin()
                machine = Machine(env, memory, branches, places and places.current)
                search = _Search(machine, memory, branches, places, check, progress)
                try:
                    graph = search.run(limit)
                    break
                except Restart:
                    continue
                except NoModelError:
                    check()
                    raise
                except Exception:  # A symbol may be the cause, in code that wants a true number.
                    if not memory.keep_everything():
                        raise
    finally:
        memory.hand_back()
        progress.close()
    table = numbered(graph, machine, env.observation_space, places)
    check_by_walking(env, table, limit)
    return table


def _watched(chain: list[Env]) -> tuple[list[Env], int | None]:
    """The layers that hold state, and the time limit that none of them can see."""
    watched: list[Env] = []
    limits = []
    for layer in chain:
        if isinstance(layer, gym.wrappers.TimeLimit) and layers.is_passive(layer):
            if not watched:
                limits.append(layer._max_episode_steps)
                continue
            for name in ("step", "reset"):
                vars(layer)[name] = MethodType(getattr(type(layer), name), layer)
            watched.append(layer)
        elif layer is chain[-1] or not layers.is_passive(layer):
            watched.append(layer)
    return watched, min(limits, default=None)


class _Progress:
    def __init__(self, name: str) -> None:
        self._name, self._next, self._shown = name, time.monotonic() + _QUIET_SECONDS, False

    def show(self, done: int, found: int) -> None:
        if time.monotonic() >= self._next and sys.stderr is not None:
            self._shown = sys.stderr.isatty()
            self._next = time.monotonic() + (0.2 if self._shown else 10)
            line = f"Reading {self._name}: {done:,} of the {found:,} states found so far"
            print(line, end="\r" if self._shown else "\n", file=sys.stderr, flush=True)

    def close(self) -> None:
        if self._shown:
            print("\x1b[K", end="", file=sys.stderr, flush=True)


class _Search:
    """States are tried in the order of time, and again whenever a clock would answer otherwise."""

    def __init__(
        self,
        machine: Machine,
        memory: Memory,
        branches: Branches,
        places: Places | None,
        check: Callable[[], None],
        progress: _Progress,
    ) -> None:
        self._machine, self._memory, self._branches = machine, memory, branches
        self._check, self._progress = check, progress
        self._max_states = max(MAX_EXPLORED_STATES, 2 * places.count if places else 0)
        self._first_run = branches.runs
        self._timeline = Timeline()
        self._found: set[int] = set()
        self._probed: set[Snapshot] = set()
        self._next_check = 16

    def run(self, limit: int | None) -> Graph:
        timeline = self._timeline
        reset = partial(self._machine.reset, self._memory.first())
        resets = self._branches.every(reset, self._max_states)
        starts: dict[int, float] = defaultdict(float)
        for chance, node, _ in resets:
            starts[node] += chance
        timeline.starts = {node: tidy(chance) for node, chance in starts.items()}
        self._probes = {script: [node] for _, node, script in (resets[0], resets[-1])}
        roots = list(starts)
        while roots:
            self._explore(roots, limit)
            self._settle()
            self._probe_resets()
            roots = [n for nodes in self._probes.values() for n in nodes if n not in self._found]
        self._check()
        timeline.twins = [(nodes[0], other) for nodes in self._probes.values() for other in nodes]
        timeline.leftovers = self._leftovers()
        timeline.clocked = bool(self._memory.paces)
        timeline.limit = limit
        if not timeline.depends_on_time():
            try:
                self._go_past_the_limit()
            except NoModelError:  # Then only the limit keeps it finite.
                self._check()
            else:
                return timeline.stationary()
        return timeline.unrolled()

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
            self._check()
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
            self._next_check *= 4
            self._check()
            self._probe_resets()
        if found > self._max_states:
            some = [self._machine.nodes[node].snapshot for node in sorted(self._found)[-300:]]
            names = self._memory.differing([snapshot for snapshot in some if snapshot])
            raise NoModelError(
                f"It has more than {self._max_states:,} states, which is the limit for exploring."
                + (f" What varies most is {names[0]}." if names else "")
            )
        # The states that are waiting will cost about as much as those that were tried.
        if runs > most_runs or (done >= 30 and (runs - self._max_states) * found / done > most_runs):
            raise NoModelError(
                f"Trying every action and every draw in its {found:,} or more states would take "
                f"over {most_runs:,} steps, which is the limit for exploring."
            )

    def _settle(self) -> None:
        self._branches.replay(partial(self._memory.check_constants, thorough=True), ())

    def _probe_resets(self) -> None:
        """Find the starts that the same draws give after other episodes."""
        machine = self._machine
        live = [node.snapshot for node in machine.nodes if node.snapshot]
        queue = [*_spread(list(machine.ends)), *_spread(live)]
        for before in queue:
            if before in self._probed:
                continue
            self._probed.add(before)
            for script, nodes in self._probes.items():
                after = self._branches.replay(partial(machine.reset, before), script)
                if after and after[0] not in nodes:
                    nodes += after
                    queue.append(machine.nodes[after[0]].snapshot)  # type: ignore[arg-type]
                if not after or len(nodes) > _MAX_LEFTOVERS:
                    raise NoModelError(self._leftovers())

    def _leftovers(self) -> str:
        nodes = max(self._probes.values(), key=len)
        snapshots: Any = [self._machine.nodes[node].snapshot for node in nodes]
        names = ", ".join(self._memory.differing(snapshots)) or "something"
        return f"Its episodes are not alike: it remembers {names} from one to the next."


def _spread(items: list[Any]) -> list[Any]:
    return items[:: -1 - len(items) // _PROBED_ENDS]
