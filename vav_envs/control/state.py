"""The state of a borrowed env as a value: captured, put back, and compared.

The env keeps its identity, as in ``borrowed``. So a state can be a lane with an episode of its own,
and a function that refers to the env sees whichever lane was entered last.
"""

import io
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import Any

from gymnasium import Space

from vav_envs.control import atari, box2d
from vav_envs.control.borrowing import BYPASSED
from vav_envs.control.contents import Digest, contents, digest, is_code, is_users_own
from vav_envs.control.copying import DISPLAY, Copier
from vav_envs.control.generators import global_generators
from vav_envs.errors import NoModelError
from vav_envs.layers import Env, bookkeeping, layers

_NO_STATE = {"spec", "_cached_spec", "metadata", "_ezpickle_args", "_ezpickle_kwargs", "env"}
_DRAWING = ("pygame", "gymnasium.envs.mujoco")


@dataclass(eq=False)
class State:
    source: "States"
    attributes: list[tuple[Env, dict[str, Any]]]
    generators: list[Any]
    """The states of the global generators that the env draws from."""

    def enter(self) -> None:
        """The env is in this state, and its steps change this state."""
        for layer, attributes in self.attributes:
            layer.__dict__ = attributes
        if self.generators:
            self.source.swap_generators(self)

    def load(self, other: "State") -> None:
        """Become a copy of the other, and be entered."""
        other.enter()
        copy = self.source.capture()
        self.attributes, self.generators = copy.attributes, copy.generators
        self.enter()


@dataclass(eq=False)
class States:
    """Where the states of one borrowed env come from."""

    env: Env
    others: Any = None
    """Agents and functions that may hold a part of the env."""
    drawn_from: Sequence[int] = ()
    """The indices of the global generators that it uses."""
    _entered: State | None = field(default=None, init=False)

    def __post_init__(self) -> None:
        self._chain = layers(self.env)
        self._generators = [global_generators()[index] for index in self.drawn_from]
        held = list(contents(list(parts(self.env).values()), self._layer_ids, in_code=False))
        if any(isinstance(value, io.IOBase) for value in held):
            raise NoModelError("It holds an open file.")
        code = [each for each in (*map(type, self._chain), *held) if is_code(each)]
        self._outside = [*filter(is_users_own, code), self.others]
        self._shared = list(contents(self._outside, self._layer_ids))
        self.size = digest(held).work
        """As a digest's work."""
        self.is_whole = not (box2d.worlds(self._chain[-1]) or atari.is_game(self._chain[-1]))
        """A copy can go on with the episode. Otherwise it is good only for a new one."""

    def capture(self) -> State:
        """A copy of the state that the env is in. Raises ``NoModelError`` if there can be none.

        A part that code outside the env also holds is not copied, or that code would lose sight
        of it. It is then in ``outside``.
        """
        copier = Copier(self._chain, False, self._shared, atari.with_new_emulator(self._chain[-1]))
        working = [layer for layer in self._chain if BYPASSED not in vars(layer)]
        attributes = [(layer, copier.state(layer)) for layer in working]
        return State(self, attributes, [get() for get, _ in self._generators])

    @contextmanager
    def visiting(self) -> Iterator[None]:
        """Meanwhile states may be entered. Afterwards the env is in its own again."""
        self._own = State(self, [(layer, vars(layer)) for layer in self._chain], [])
        try:
            yield
        finally:
            self.leave()

    def leave(self) -> None:
        self._own.enter()
        self._entered = None

    def outside(self) -> Digest:
        """Of what all the states share: closures, globals and the attributes of classes."""
        return digest(contents(self._outside, self._layer_ids))

    def swap_generators(self, state: State) -> None:
        if state is not self._entered:
            if self._entered:
                self._entered.generators = [get() for get, _ in self._generators]
            for (_, put), saved in zip(self._generators, state.generators, strict=True):
                put(saved)
            self._entered = state

    @property
    def _layer_ids(self) -> set[int]:
        return set(map(id, self._chain))


def parts(env: Env) -> dict[str, Any]:
    """The attributes that may have a say in its episodes, by ``Class.name``."""
    found = {}
    for layer in layers(env):
        own = vars(layer)
        named = bookkeeping(layer) if hasattr(layer, "bookkeeping") else ()
        for name in () if BYPASSED in own else own.keys() - _NO_STATE.union(named):
            if not _is_inert(name, own[name]):
                found[f"{type(layer).__name__}.{name}"] = own[name]
    return found


def _is_inert(name: str, value: Any) -> bool:
    """A space that has not been sampled, or something to draw with."""
    if isinstance(value, Space):
        return value._np_random is None
    return type(value).__module__.startswith(_DRAWING) and bool(DISPLAY.search(name.lower()))


def digest_of(env: Env, names: Sequence[str] | None = None, *, generators: bool = True) -> Digest:
    """Of the state that it is in, or of some of its ``parts``."""
    held = parts(env)
    chosen = [held.get(name) for name in (sorted(held) if names is None else names)]
    return digest(contents(chosen, set(map(id, layers(env))), in_code=False), generators=generators)
