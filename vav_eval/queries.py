"""What an agent can be asked. Adapters put every kind of agent into this one form."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from vav_envs.arrays import Bools, Ints
from vav_envs.trajectory import Trajectory
from vav_eval.read_as import ReadAs


@dataclass(frozen=True)
class Asking:
    """The options of ``verify`` that an adapter has to heed."""

    deterministic: bool = True
    trust: bool = False
    seed: int = 0
    read_as: ReadAs = field(default_factory=ReadAs)
    insists: bool = False
    """``deterministic`` is what the tester said, and not only the default."""


class Mind:
    """What an agent keeps for one episode, so that it can play several at once."""

    def __init__(self, seed: int) -> None:
        self.seed = seed
        self.memory: dict[Any, Any] = {}

    @cached_property
    def rng(self) -> np.random.Generator:
        """Making one takes as long as a short episode, and most agents need none."""
        return np.random.default_rng([self.seed, 2])

    def reseed(self, seed: int) -> None:
        self.seed = seed
        vars(self).pop("rng", None)


@dataclass(eq=False, slots=True)
class Situations:
    """N situations to ask about in one call."""

    observations: Sequence[Any]
    """One for each, as the env's wrappers show it. It may be an array with N rows."""
    states: Ints | None = None
    """(N,) their numbers in the finite model, where they are known."""
    action_masks: Bools | None = None
    """(N, A), where the env offers them."""
    minds: Sequence[Mind] | None = None
    """One for each, where they are steps of episodes."""


@dataclass(frozen=True, eq=False)
class Queries:
    """A query that the agent cannot answer is None. The interview checks every answer."""

    name: str
    actions: Callable[[Situations], Any] | None = None
    """An action for each situation, as ``env.step`` takes it."""
    probabilities: Callable[[Situations], ArrayLike] | None = None
    """(N, A) of the policy to be judged. Where it is set, it goes before ``actions``."""
    sampled_probabilities: Callable[[Situations], ArrayLike] | None = None
    """(N, A) of the stochastic policy, where ``actions`` gives only its most likely action."""
    q_values: Callable[[Situations], ArrayLike] | None = None
    """(N, A)"""
    weights: Callable[[], ArrayLike] | None = None
    reward: Callable[[Any, Any, Any], float] | None = None
    prefer: Callable[[Trajectory, Trajectory], int] | None = None
    begin_episode: Callable[[], None] | None = None
    """Clears the agent's memory. Unless it is ``batched``, it plays one episode at a time."""
    reseed: Callable[[int], None] | None = None
    """Starts its own random draws afresh."""
    batched: bool = False
    """It can play many episodes at once, and keeps any memory of each in its ``Mind``. So can a
    ``repeatable`` agent with no memory."""
    identity: Callable[[], object] | None = None
    """Gives a value that is equal for two agents only if they are one and the same policy."""
    repeatable: bool = False
    """The same situation is known to get the same answer, so once is enough."""
    needs_masks: bool = False
    has_statistics: bool = False
    """It normalises what it is shown by ``VecNormalize`` statistics of its own."""
    inferred: bool = False
    """The answers are those of a reward that was inferred from an agent's actions."""
    gamma: float | None = None
    """The discount that it was trained with, if that is known."""
    warnings: tuple[str, ...] = ()
    """Never that it may be another agent than the tester means: an adapter asks about that."""
    read_as: str = ""
    """How it is read and called, in sentences, where there is more than one way."""

    @property
    def can_act(self) -> bool:
        return any((self.actions, self.probabilities, self.q_values))

    @property
    def has_memory(self) -> bool:
        return self.begin_episode is not None
