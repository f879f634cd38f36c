"""A finite world as arrays."""

import operator
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple, Protocol

import numpy as np
from scipy import sparse

from vav_envs.arrays import Bools, Floats, Ints
from vav_envs.errors import InputError
from vav_envs.printing import prints_legibly
from vav_envs.tabular.board import Board
from vav_envs.tabular.dynamics import ALL, Dynamics, Policy, States, blocks, chosen, narrow
from vav_envs.tabular.observations import briefly


class Layout(Protocol):
    """The places that states stand for, such as the cells of a grid."""

    def name(self, state: int) -> str: ...


class Detail(NamedTuple):
    observation: Any
    """The one that the step returns, at the end of an episode too."""
    info: Mapping[str, Any]


@prints_legibly()
@dataclass(frozen=True, eq=False)
class TabularModel:
    """S states, A actions and k features, with T outcomes in all.

    The outcomes of action ``a`` in state ``s`` are those from ``offsets[s * A + a]`` up to the
    next offset. Every pair has at least one, and each has a probability above zero. States keep
    the env's own numbers, so some may be terminal or out of reach: see ``states``.
    """

    offsets: Ints
    """(S·A + 1,)"""
    next_states: Ints
    """(T,)"""
    probabilities: Floats
    """(T,)"""
    terminated: Bools
    """(T,) whether the outcome ends the episode."""
    feature_ids: Ints
    """(T,) the row of ``feature_vectors`` that the outcome yields."""
    feature_vectors: Floats
    """(U, k) the distinct feature vectors."""
    start: Floats
    """(S,) the distribution of first states."""
    feature_names: tuple[str, ...]
    weights: Floats | None
    """(k,) what the env pays. None if it pays a vector, and so states no weights."""
    gamma: float
    action_names: tuple[str, ...]
    name: str = "a finite world"
    observations: Sequence[Any] | None = None
    """What an agent is shown in each state. None means the state's number."""
    action_masks: Bools | None = None
    """(S, A) the masks that the env offers to agents that want them."""
    first_action: int = 0
    """The env's number for action 0, as in ``Discrete(n, start=...)``."""
    layout: Layout | None = None
    """The grid that the states are cells of, if there is one."""
    notes: tuple[str, ...] = ()
    """What a report should say about how the model was found."""
    gamma_stated: bool = True
    """False where the env has no discount of its own, and ``gamma`` is only the default."""
    state_names: dict[int, str] | None = None
    """What the env's own scene calls the states."""
    time_limit: int | None = None
    """The steps after which the env truncates an episode, if nothing else depends on the clock.
    Where something does, time is a part of the state, and this is None."""
    truncated: Bools | None = None
    """(T,) which of the ``terminated`` are truncations, other than by ``time_limit``."""
    views: Ints | None = None
    """(S,) states that show the same observation share a number. None if no two do."""
    details: Sequence[Detail | None] | None = None
    """(T,) what each outcome returns, where that was seen. Files do not keep it."""
    board: Board | None = None
    """Where the states are, in a MiniGrid env."""
    assumes: tuple[str, ...] = ()
    """What a pass must name, such as starts that were only sampled."""

    @property
    def n_states(self) -> int:
        return len(self.start)

    @property
    def n_actions(self) -> int:
        return len(self.action_names)

    @cached_property
    def dynamics(self) -> Dynamics:
        return Dynamics.of(
            self.offsets, self.next_states, self.probabilities, self.terminated, self.n_actions
        )

    @cached_property
    def reachable(self) -> Bools:
        """(S,) the non-terminal states that some actions can reach from a start."""
        return self.dynamics.reachable_from(self.start > 0)

    @cached_property
    def states(self) -> Ints:
        """The numbers of the reachable states: what "every state" means."""
        return np.flatnonzero(self.reachable)

    @cached_property
    def reachable_outcomes(self) -> Ints:
        """The outcomes that can happen."""
        by_pair = np.repeat(self.reachable, self.n_actions)
        return np.flatnonzero(np.repeat(by_pair, np.diff(self.offsets)))

    @cached_property
    def lookalikes(self) -> Ints | None:
        """(S,) the first reachable state with the same observation and mask, where any two have."""
        if self.views is None:
            return None
        shown = self.views[self.reachable]
        for column in () if self.action_masks is None else self.action_masks.T:
            shown = np.unique(2 * shown + column[self.reachable], return_inverse=True)[1]
        kinds, firsts = np.unique(shown, return_index=True)
        alike = np.arange(self.n_states, dtype=np.int32)
        alike[self.reachable] = alike[self.reachable][firsts][kinds.searchsorted(shown)]
        return alike

    def compact(self, policy: Policy) -> Policy:
        """Actions in place of chances where that loses nothing, for the faster evaluation."""
        if policy.ndim == 1 or (taken := np.count_nonzero(policy)) > len(policy):
            return policy
        actions = narrow(policy.argmax(axis=1))
        sure = chosen(policy, actions) == 1
        certain = taken == np.count_nonzero(sure)
        return actions if certain and (sure | ~self.reachable).all() else policy

    def expected(
        self, by_vector: Floats, states: States = ALL, policy: Policy | None = None
    ) -> Floats:
        """(U, ...) → (states, A, ...): the mean over a step of a function of the feature vector.

        With a ``policy`` it is the mean over its actions too: (states, ...).
        """
        dynamics = self.dynamics
        if policy is not None and policy.ndim == 2:
            numbers = dynamics.numbers(states)
            parts = (numbers[block] for block in blocks(len(numbers)))
            means = ((policy[part], self.expected(by_vector, part)) for part in parts)
            return np.concatenate([np.einsum("sa,sa...->s...", *both) for both in means])
        actions = None if policy is None else policy[states]
        if dynamics.successors is not None:
            ids = self.feature_ids.reshape(-1, self.n_actions)[states]
            return by_vector.take(ids if actions is None else chosen(ids, actions), axis=0)
        means = dynamics.rows(self._yields, states, actions) @ by_vector
        return means.reshape(-1, self.n_actions, *means.shape[1:]) if actions is None else means

    def counted(self, policy: Policy, visits: Floats) -> Floats:
        """(U,) how often each feature vector comes, from a policy's ``visits`` (S,)."""
        if self.dynamics.successors is not None:
            ids, met = self.feature_ids.reshape(-1, self.n_actions), np.flatnonzero(visits)
            counts = np.zeros(len(self.feature_vectors))
            for part in (met[block] for block in blocks(len(met))):
                own = ids[part] if policy.ndim == 2 else ids[part, policy[part], None]
                shares = visits[part, None] * (policy[part] if policy.ndim == 2 else 1)
                np.add.at(counts, own.ravel(), shares.ravel())
            return counts
        if policy.ndim == 2:
            return (policy * visits[:, None]).ravel() @ self._yields
        return visits @ self.dynamics.rows(self._yields, ALL, policy)

    @cached_property
    def _yields(self) -> sparse.csr_array:
        """(S·A, U) the chance of each feature vector."""
        shape = len(self.offsets) - 1, len(self.feature_vectors)
        return sparse.csr_array((self.probabilities, self.feature_ids, self.offsets), shape)

    def outcome_by(self, state: int, action: int, luck: float) -> int:
        """The outcome that a uniform draw from [0, 1) brings."""
        for outcome in self.outcomes(state, action):
            luck -= self.probabilities[outcome]
            if luck < 0:
                break
        return outcome

    def outcomes(self, state: int, action: int) -> range:
        pair = state * self.n_actions + action
        return range(self.offsets[pair], self.offsets[pair + 1])

    def step_features(self, state: int, action: int, next_state: int) -> Floats:
        """(k,) the mean features of a step that is known to have led to ``next_state``."""
        outcomes = [o for o in self.outcomes(state, action) if self.next_states[o] == next_state]
        if len(outcomes) == 1:
            return self.feature_vectors[self.feature_ids[outcomes[0]]].copy()
        chances = self.probabilities[outcomes]
        return (chances / chances.sum()) @ self.feature_vectors[self.feature_ids[outcomes]]

    def observation(self, state: int) -> Any:
        return int(state) if self.observations is None else self.observations[state]

    def describe_state(self, state: int) -> str:
        """Its place, as ``row 1, column 6``, or what the agent sees: ``state 5``, ``[2, 3]``."""
        label = self.label(state)
        return label if isinstance(label, str) else f"state {label}"

    def label(self, state: int) -> str | int:
        """Its name, or else the number that it is known by."""
        if self.state_names and state in self.state_names:
            return self.state_names[state]
        if self.layout is not None:
            return self.layout.name(state)
        if self.board is not None:
            return self.board.name(state)
        if self.observations is None or not self.reachable[state]:
            return state  # What is shown after the end is never read, so it is only a filler.
        try:
            seen = self.observation(state)
        except InputError:  # A file leaves large observations out.
            return state
        try:
            return operator.index(seen)
        except TypeError:
            return briefly(seen) or state
