"""An env as a machine that can be put in any state that it has been in, and asked what follows."""

import hashlib
import sys
from collections.abc import Callable, Hashable
from contextlib import ExitStack
from copy import deepcopy
from fractions import Fraction
from functools import lru_cache, partial
from typing import Any, NamedTuple

import numpy as np

from vav_envs import layers
from vav_envs.control.pickling import SYMBOL_MARK
from vav_envs.control.stand_ins import SEEDS_ITSELF
from vav_envs.errors import NoModelError
from vav_envs.layers import Env
from vav_envs.reading.beneath import Beneath
from vav_envs.reading.branches import Branches
from vav_envs.reading.memory import PLAIN, Memory, Snapshot
from vav_envs.reading.table import Outcome, as_reward, step_features
from vav_envs.tabular.following import observation_key
from vav_envs.tabular.model import Detail

MAX_BYTES = 256 * 2**20
"""For observations and states together."""


class Node(NamedTuple):
    snapshot: Snapshot | None
    """None after the end of an episode."""
    view: int
    """The number of the observation."""
    mask: tuple[bool, ...] | None
    place: int | None
    """The base env's own number for the state, if it has one."""


class Machine:
    def __init__(
        self,
        env: Env,
        memory: Memory,
        branches: Branches,
        beneath: Beneath,
        place: Callable[[Any], int] | None,
    ) -> None:
        self.nodes: list[Node] = []
        self.keeps_details = True
        self.observations: list[Any] = []
        self.ends: dict[Snapshot, None] = {}
        """The states in which an episode ended."""
        self._env, self._memory, self._branches, self._place = env, memory, branches, place
        self._beneath = beneath
        self._first_action = int(env.action_space.start)  # type: ignore[attr-defined]
        self.n_actions = int(env.action_space.n)  # type: ignore[attr-defined]
        declared = layers.declared_features(env)
        self._in_info = declared is not None and declared.in_info
        self._has_masks = layers.has_masks(env)
        self._numbers: dict[Node, int] = {}
        self._views: dict[bytes, int] = {}
        self._details: dict[Hashable, Detail | None] = {}
        self._bytes = 0

    def reset(self, before: Snapshot, prepare: Callable[[], None] = lambda: None) -> int:
        """One run, whose draws the branches decide."""
        self._memory.moment.now = 0
        self._memory.restore(before, timed=False)
        prepare()
        observation, _ = self._env.reset()
        if type(vars(self._env.unwrapped).get("_np_random")) is np.random.Generator:
            self._branches.refuse(SEEDS_ITSELF)
        return self.number(self._node(observation, None))

    def reseed(self, before: Snapshot, seed: int) -> list[Node]:
        """A reset with a seed: its node with the generators taken over again, and as it is."""
        self._memory.moment.now = 0
        self._memory.restore(before, timed=False)
        with ExitStack() as stack:
            if torch := sys.modules.get("torch"):
                stack.callback(torch.set_rng_state, torch.get_rng_state())
            stack.callback(setattr, self._branches, "takes_seeds", False)
            self._branches.takes_seeds = True
            observation, _ = self._env.reset(seed=seed)
        self._memory.unseed()
        return [self._node(observation, None, swap=each) for each in (True, False)]

    def outcomes(self, node: int, action: int, limit: int) -> list[Outcome]:
        """At the memory's moment. Next states are nodes."""
        chances: dict[tuple[Any, ...], float] = {}
        for chance, result, _ in self._branches.every(partial(self.step, node, action), limit):
            chances[result] = chances.get(result, 0.0) + chance
        return [
            Outcome._make((tidy(chance), *result[:-1], self._details[result[-1]]))
            for result, chance in chances.items()
        ]

    def step(self, node: int, action: int) -> tuple[Any, ...]:
        """One run: the fields of an outcome after its chance, with a key for its detail."""
        self._memory.restore(self.nodes[node].snapshot)  # type: ignore[arg-type]
        observation, paid, terminated, truncated, info = self._env.step(action + self._first_action)
        ended, reward = bool(terminated), as_reward(paid)
        features = step_features(self._in_info, reward, info)
        after = self.number(self._node(observation, 1, ended=ended))
        altered, detail = self._beneath.is_altered(reward), self._detail(after, info)
        return after, ended, reward, features, altered, bool(truncated) and not ended, detail

    def number(self, node: Node) -> int:
        if (number := self._numbers.setdefault(node, len(self.nodes))) == len(self.nodes):
            self.nodes.append(node)
            self._spend(len(node.snapshot[1]) if node.snapshot else 0)
        return number

    def _node(
        self, observation: Any, steps: int | None, *, ended: bool = False, swap: bool = False
    ) -> Node:
        mask = self._mask() if self._has_masks and not ended else None
        view, place = (
            self._view(observation),
            self._place and self._place(self._beneath.observation),
        )
        self._memory.check_constants()
        snapshot = self._memory.capture(steps, ended=ended, swap=swap)
        if ended and snapshot not in self.ends:
            self.ends[snapshot] = None
            self._spend(len(snapshot[1]))
        return Node(None if ended else snapshot, view, mask, place)

    def _mask(self) -> tuple[bool, ...] | None:
        mask = np.asarray(layers.action_mask(self._env), dtype=bool).ravel().tolist()
        if len(mask) != self.n_actions:
            return None
        # An agent has to do something, even where nothing is allowed.
        return tuple(mask) if any(mask) else (True,) * len(mask)

    def _view(self, observation: Any) -> int:
        content = observation_key(observation)
        key = content if len(content) < 64 else hashlib.blake2b(content, digest_size=16).digest()
        if key not in self._views:
            self.observations.append(deepcopy(observation))
            self._views[key] = len(self._views)
            self._spend(len(content))
        return self._views[key]

    def _detail(self, node: int, info: Any) -> Hashable:
        """The key of what a step returned. An ``info`` that tells what is not kept is unknown."""
        if not self.keeps_details:
            return self._details.setdefault(None, None)
        view = self.nodes[node].view
        try:
            key = view, self._print(info)
        except Exception:  # It may hold anything.
            key, info = (view, b"?"), None
        if key not in self._details:
            known = info is not None and SYMBOL_MARK.encode() not in key[1]
            self._details[key] = Detail(self.observations[view], deepcopy(info)) if known else None
            self._spend(len(key[1]))
        return key

    def _print(self, info: Any) -> bytes:
        if type(info) is dict and PLAIN.issuperset(map(type, info.values())):
            return repr(info).encode()
        return self._memory.freezer.freeze(info, symbols=True)

    def _spend(self, size: int) -> None:
        self._bytes += size
        if self._bytes > MAX_BYTES:
            raise NoModelError(
                f"Its states and observations take more than {MAX_BYTES >> 20} MiB in all."
            )


@lru_cache(maxsize=4096)
def tidy(chance: float) -> float:
    """Without the rounding of a cumulative sum, so that equal chances are equal."""
    simple = float(Fraction(chance).limit_denominator(100_000))
    return simple if abs(simple - chance) <= min(1e-14, 1e-9 * chance) else chance
