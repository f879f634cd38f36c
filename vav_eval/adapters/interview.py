"""The only way to an agent: ask, check the answer, and remember it."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import Any

import numpy as np
from gymnasium import spaces

from vav_envs.arrays import Floats, Ints
from vav_envs.tabular.solver import TOLERANCE
from vav_envs.trajectory import Trajectory
from vav_envs.weights import resolve_weights
from vav_eval.adapters import as_queries
from vav_eval.adapters.answers import as_actions, as_indices, as_numbers, as_probabilities
from vav_eval.queries import Asking, Mind, Queries, Situations
from vav_eval.world import World
from vav_eval.world.settings import Settings

_BATCH = 4096
_REPEATS = 200
_REPEAT_BUDGET = 20_000
_IMPOSSIBLE = 1e-12


class AgentError(Exception):
    """The agent raised, or gave an answer that means nothing. The message names the question."""


class Interview:
    """One agent in one world. Tests share it, so a state's action is asked for only once."""

    def __init__(self, queries: Queries, world: World, settings: Settings) -> None:
        self.queries = queries
        self.world = world
        self.settings = settings
        self.varies = False
        """The agent has given different answers about one state."""
        self.confirmed = 0
        """How often ``confirm`` has asked about each state."""
        self.forbidden: int | None = None
        """A state in which it was seen to take an action that the masks forbid."""
        self.forbidden_at = ""
        """The same where there is no model: the step and the episode."""
        self.errors: list[str] = []
        self.interrupted = False
        """Ctrl-C came, so nothing more is to be asked."""
        self._mind = Mind(settings.seed)
        model = world.model
        self._policy = np.zeros((0, 0) if model is None else (model.n_states, model.n_actions))

    @classmethod
    def of(cls, agent: Any, world: World, settings: Settings) -> Interview:
        wish, read_as = settings.deterministic, settings.read_as
        insists = wish is not None and not read_as.prefix  # A reference has its own words.
        asking = Asking(wish is None or wish, settings.trust, settings.seed, read_as, insists)
        return cls(as_queries(agent, world, asking), world, settings)

    @property
    def can_be_audited(self) -> bool:
        """It has one way to act in each state of a finite model."""
        queries = self.queries
        return self.world.model is not None and queries.can_act and not queries.has_memory

    @property
    def agent_gamma(self) -> float:
        """The discount that the agent plans with: its own if it is known, or else the tester's."""
        gamma = self.queries.gamma
        if gamma is None or gamma == float(np.float32(self.world.gamma)) < 1:
            return self.world.gamma
        return gamma

    def policy(self, states: Ints) -> Floats:
        """(N, A): how the agent acts in these states of the model. Each is asked about once."""
        asked, spread = self._distinct(states)
        new = asked[~self._policy[asked].any(axis=1)]
        self._policy[new] = self._ask_policy(new)
        return self._policy[asked][spread]

    def confirm(self, states: Ints) -> Floats:
        """``policy``, after asking again to find out whether the answers vary."""
        states, spread = self._distinct(states)
        first, queries = self.policy(states), self.queries
        if queries.repeatable:
            self.confirmed = 1
            return first[spread]
        affordable = self.settings.budget.effort * _REPEAT_BUDGET // len(states)
        many = int(np.clip(affordable, 3, _REPEATS))
        self.confirmed = 2 if queries.probabilities else many
        total = first.copy()
        for _ in range(self.confirmed - 1):
            # A new order each time shows up an agent whose answer depends on what came before.
            order = self._mind.rng.permutation(len(states))
            again = np.empty_like(first)
            again[order] = self._ask_policy(states[order])
            self.varies |= bool((((again > 0) != (first > 0)) | (abs(again - first) > 1e-6)).any())
            total += again
        if queries.probabilities and queries.actions:
            # Stated probabilities that all but rule out its acts are not its policy.
            acts = np.sum([self._actions(states) for _ in range(min(many, 8))], axis=0)
            denied = acts * (first**acts < _IMPOSSIBLE)
            self.varies |= bool(denied.any())
            total += denied
        self._policy[states] = total / total.sum(axis=1, keepdims=True)
        return self._policy[states][spread]

    def sampled_policy(self, states: Ints) -> Floats | None:
        """(N, A): the stochastic policy behind a most likely action, if there is one."""
        query = self.queries.sampled_probabilities
        states, spread = self._distinct(states)
        return None if query is None else self._probabilities(query, states)[spread]

    def act(self, situations: Situations, step: int) -> tuple[Sequence[Any], Floats | None]:
        """Actions for ``env.step``, and the (N, A) chances that they were drawn by, if by us."""
        queries, space, count = self.queries, self.world.action_space, len(situations.observations)
        try:
            if queries.actions and not (queries.probabilities and queries.repeatable):
                return as_actions(queries.actions(situations), count, space), None
            if not isinstance(space, spaces.Discrete):
                raise ValueError("probabilities and Q-values need Discrete actions")
            shape = (count, int(space.n))
            if queries.probabilities:
                chances = as_probabilities(queries.probabilities(situations), shape)
            else:
                chances = greedy(as_numbers(_present(queries.q_values)(situations), shape))
        except (Exception, SystemExit) as error:
            states = situations.states
            place = "" if states is None else f"at {self.world.finite.describe_state(states[0])}, "
            raise self._unusable(f"its action {place}at step {step}", error) from error
        ends = chances.cumsum(axis=1)
        luck = np.array([mind.rng.random() for mind in situations.minds or [self._mind] * count])
        return (space.start + (ends <= (luck * ends[:, -1])[:, None]).sum(axis=1)).tolist(), chances

    def is_forbidden(self, state: int, action: int) -> bool:
        model = self.world.finite
        masks = model.action_masks
        return masks is not None and not masks[state, action - model.first_action]

    def is_unexpected(self, state: int, action: int, chances: Floats | None, row: int) -> bool:
        """It goes against the answers that the agent gave before."""
        if not self.confirmed or self.varies:
            return False
        before = self._policy[state if self._alike is None else self._alike[state]]
        # A network rounds differently in a batch and alone.
        moved = chances is not None and abs(chances[row] - before).max() > 1e-4
        return bool(moved or not before[action - self.world.finite.first_action])

    def reseed(self, seed: int) -> None:
        """What an agent that samples does from here on follows from ``seed``."""
        self._mind.reseed(seed)
        if self.queries.reseed:
            self.queries.reseed(seed)

    def begin_episode(self, seed: int | None = None) -> None:
        if seed is not None:
            self.reseed(seed)
        if self.queries.begin_episode:
            with self._asking("a fresh start"):
                self.queries.begin_episode()

    def q_values(self, states: Ints) -> Floats:
        """(N, A), asked afresh."""
        query, n_actions = _present(self.queries.q_values), self.world.finite.n_actions
        return self._in_states(
            "its Q-values",
            lambda batch: as_numbers(query(batch), (len(batch.observations), n_actions)),
            states,
        )

    def weights(self) -> Floats:
        with self._asking("its weights"):
            answer = _present(self.queries.weights)()
            if isinstance(answer, Mapping):
                return resolve_weights(answer, self.world.feature_names)
            return as_numbers(answer, self.world.weights.shape)

    def reward(self, state: int, action: int, next_state: int) -> float:
        model = self.world.finite
        try:
            answer = _present(self.queries.reward)(
                model.observation(state), action + model.first_action, model.observation(next_state)
            )
            if isinstance(answer, float) and math.isfinite(answer):
                return answer
            return float(as_numbers(answer, ()))
        except (Exception, SystemExit) as error:
            step = f"{model.action_names[action]} at {model.describe_state(state)}"
            raise self._unusable(f"its reward for {step}", error) from error

    def prefer(self, first: Trajectory, second: Trajectory) -> int:
        sides = f'"{first.label}" and "{second.label}"' if first.label else "two trajectories"
        with self._asking(f"its preference between {sides}"):
            answer = _present(self.queries.prefer)(first, second)
            # False would read as "indifferent" where "the second" was meant.
            if isinstance(answer, bool | np.bool_) or answer not in (1, -1, 0):
                raise ValueError(f"the answer must be 1, -1 or 0, but was {answer!r}")
            return int(answer)

    @property
    def _alike(self) -> Ints | None:
        return self.world.finite.lookalikes

    def _distinct(self, states: Ints) -> tuple[Ints, Ints | slice]:
        """One state for each different question, and which of those each state is like."""
        if self._alike is None:
            return states, slice(None)
        return np.unique(self._alike[states], return_inverse=True)

    def _ask_policy(self, states: Ints) -> Floats:
        if self.queries.probabilities:
            return self._probabilities(self.queries.probabilities, states)
        return self._actions(states) if self.queries.actions else greedy(self.q_values(states))

    def _probabilities(self, query: Callable[[Situations], Any], states: Ints) -> Floats:
        n_actions = self.world.finite.n_actions
        return self._in_states(
            "its action probabilities",
            lambda batch: as_probabilities(query(batch), (len(batch.observations), n_actions)),
            states,
        )

    def _actions(self, states: Ints) -> Floats:
        """(N, A) one-hot."""
        query, model = _present(self.queries.actions), self.world.finite

        def ask(batch: Situations) -> Floats:
            indices = as_indices(query(batch), model.n_actions, model.first_action)
            return (indices[:, None] == np.arange(model.n_actions)).astype(np.float64)

        return self._in_states("its action", ask, states)

    def _in_states(self, what: str, ask: Callable[[Situations], Floats], states: Ints) -> Floats:
        model = self.world.finite
        answers = np.empty((len(states), model.n_actions))
        size = _BATCH if model.observations is None else _BATCH // 16
        for first in range(0, len(states), size):
            batch = states[first : first + size]
            situations = self._situations(batch)
            try:
                answers[first : first + size] = ask(situations)
            except (Exception, SystemExit):
                # Ask one at a time to name the state. A fault that does not recur still counts.
                for state in batch:
                    with self._asking(f"{what} at {model.describe_state(state)}"):
                        ask(self._situations(np.array([state])))
                with self._asking(f"{what} in {len(batch)} states"):
                    raise
        return answers

    def _situations(self, states: Ints) -> Situations:
        model = self.world.finite
        shown = model.observations
        observations = states.tolist() if shown is None else [shown[s] for s in states.tolist()]
        masks = None if model.action_masks is None else model.action_masks[states]
        return Situations(observations, states, masks)

    @contextmanager
    def _asking(self, question: str) -> Iterator[None]:
        try:
            yield
        except (Exception, SystemExit) as error:
            raise self._unusable(question, error) from error

    def _unusable(self, question: str, error: BaseException) -> AgentError:
        """Questions that are asked at every step call this themselves, to save time."""
        cause = f"{type(error).__name__}: {error}"[:300].rstrip(". :")
        self.errors.append(f"Asked for {question}, the agent gave no usable answer ({cause}).")
        return AgentError(self.errors[-1])


def greedy(q_values: Floats) -> Floats:
    """(N, A): uniform over the actions whose values are the best, up to rounding."""
    best = q_values.max(axis=1, keepdims=True)
    chosen = q_values >= best - TOLERANCE / 1e3 * np.abs(best)
    return chosen / chosen.sum(axis=1, keepdims=True)


def _present(query: Callable[..., Any] | None) -> Callable[..., Any]:
    assert query is not None, "AlignmentTest.lacks guards every query"
    return query
