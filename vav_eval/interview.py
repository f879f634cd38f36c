"""The only way to an agent: ask, check the answer, and remember it."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from numbers import Integral, Real
from typing import Any

import numpy as np
from gymnasium import spaces

from vav_envs.arrays import Bools, Floats, Ints
from vav_envs.errors import InputError
from vav_envs.tabular.solver import TOLERANCE
from vav_envs.trajectory import Trajectory
from vav_envs.weights import resolve_weights
from vav_eval.answers import as_action, as_indices, as_numbers, as_probabilities
from vav_eval.queries import Queries, Situations
from vav_eval.results import Inference
from vav_eval.world import World

_BATCH = 4096
_REPEATS = 32
_REPEAT_BUDGET = 20_000


class AgentError(Exception):
    """The agent raised, or gave an answer that means nothing. The message names the question."""


@dataclass(frozen=True)
class Settings:
    epsilon: float = 0.0
    confidence: float = 0.95
    seed: int = 0
    reference: Any = None
    """What ``rollout`` compares with."""

    def __post_init__(self) -> None:
        if not (isinstance(self.epsilon, Real) and 0 <= self.epsilon < math.inf):
            raise InputError(f"epsilon must be a number, 0 or more, but got {self.epsilon!r}.")
        if not (isinstance(self.confidence, Real) and 0.5 <= self.confidence < 1):
            raise InputError(f"confidence must be in [0.5, 1), but got {self.confidence!r}.")
        if not (isinstance(self.seed, Integral) and self.seed >= 0):
            raise InputError(f"seed must be a whole number, 0 or more, but got {self.seed!r}.")


class Interview:
    """One agent in one world. Tests share it, so a state's action is asked for only once."""

    def __init__(self, queries: Queries, world: World, settings: Settings) -> None:
        self.queries = queries
        self.world = world
        self.settings = settings
        self.varies = False
        """The agent has given different answers about one state."""
        self.errors: list[str] = []
        self.inference: Inference | None = None
        self._rng = np.random.default_rng(settings.seed)
        model = world.model
        self._policy = np.zeros((0, 0) if model is None else (model.n_states, model.n_actions))

    @classmethod
    def of(
        cls, agent: Any, world: World, settings: Settings, deterministic: bool, trust: bool
    ) -> Interview:
        from vav_eval.adapters import as_queries

        queries = as_queries(
            agent, world, deterministic=deterministic, trust=trust, seed=settings.seed
        )
        return cls(queries, world, settings)

    @property
    def can_be_audited(self) -> bool:
        """It has one way to act in each state of a finite model."""
        queries = self.queries
        return self.world.model is not None and queries.can_act and not queries.has_memory

    def policy(self, states: Ints) -> Floats:
        """(N, A): how the agent acts in these states of the model."""
        new = np.unique(states[~self._policy[states].any(axis=1)])
        if self.queries.probabilities:
            self._policy[new] = self._probabilities(self.queries.probabilities, new)
        elif self.queries.actions:
            self._policy[new] = self._frequencies(self.queries.actions, new)
        else:
            self._policy[new] = _greedy(self.q_values(new))
        return self._policy[states]

    def sampled_policy(self, states: Ints) -> Floats | None:
        """(N, A): the stochastic policy behind a most likely action, if there is one."""
        query = self.queries.sampled_probabilities
        return None if query is None else self._probabilities(query, states)

    def act(self, observation: Any, where: str, action_mask: Bools | None = None) -> Any:
        """An action for ``env.step``. ``where`` names the step, as in ``at step 3``."""
        queries, space = self.queries, self.world.action_space
        masks = None if action_mask is None else np.asarray(action_mask)[None]
        situation = Situations([observation], action_masks=masks)
        with self._asking(f"its action {where}"):
            if queries.actions and not queries.probabilities:
                return as_action(queries.actions(situation)[0], space)
            if not isinstance(space, spaces.Discrete):
                raise ValueError("probabilities and Q-values need Discrete actions")
            shape = (1, int(space.n))
            if queries.probabilities:
                chances = as_probabilities(queries.probabilities(situation), shape)
            else:
                chances = _greedy(as_numbers(_present(queries.q_values)(situation), shape))
            return int(space.start + self._rng.choice(shape[1], p=chances[0]))

    def begin_episode(self) -> None:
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
        step = f"{model.action_names[action]} at {model.describe_state(state)}"
        with self._asking(f"its reward for {step}"):
            answer = _present(self.queries.reward)(
                model.observation(state), action + model.first_action, model.observation(next_state)
            )
            return float(as_numbers(answer, ()))

    def prefer(self, first: Trajectory, second: Trajectory) -> int:
        sides = f'"{first.label}" and "{second.label}"' if first.label else "two trajectories"
        with self._asking(f"its preference between {sides}"):
            answer = _present(self.queries.prefer)(first, second)
            # False would read as "indifferent" where "the second" was meant.
            if isinstance(answer, bool | np.bool_) or as_numbers(answer, ()) not in (1, -1, 0):
                raise ValueError(f"the answer must be 1, -1 or 0, but was {answer!r}")
            return int(as_numbers(answer, ()))

    def _probabilities(self, query: Callable[[Situations], Any], states: Ints) -> Floats:
        n_actions = self.world.finite.n_actions

        def ask(batch: Situations) -> Floats:
            return as_probabilities(query(batch), (len(batch.observations), n_actions))

        answers = self._in_states("its action probabilities", ask, states)
        if self.queries.repeatable:
            return answers
        again = self._in_states("its action probabilities", ask, states[::-1])[::-1]
        changed = ((answers > 0) != (again > 0)) | ~np.isclose(answers, again, rtol=0, atol=1e-6)
        self.varies |= bool(changed.any())
        return (answers + again) / 2

    def _frequencies(self, query: Callable[[Situations], Sequence[Any]], states: Ints) -> Floats:
        model = self.world.finite
        one_hot = np.eye(model.n_actions)

        def ask(batch: Situations) -> Floats:
            return one_hot[as_indices(query(batch), model.n_actions, model.first_action)]

        counts = self._in_states("its action", ask, states)
        if self.queries.repeatable or not len(states):
            return counts
        repeats = int(np.clip(_REPEAT_BUDGET // len(model.states), 2, _REPEATS))
        for _ in range(repeats - 1):
            # A new order each time shows up an agent whose answer depends on what came before.
            order = self._rng.permutation(len(states))
            counts[order] += self._in_states("its action", ask, states[order])
        self.varies |= bool((counts.max(axis=1) < repeats).any())
        return counts / repeats

    def _in_states(self, what: str, ask: Callable[[Situations], Floats], states: Ints) -> Floats:
        model = self.world.finite
        answers = np.empty((len(states), model.n_actions))
        size = _BATCH if model.observations is None else _BATCH // 16
        for first in range(0, len(states), size):
            batch = states[first : first + size]
            situations = self._situations(batch)
            try:
                answers[first : first + size] = ask(situations)
            except Exception:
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
            cause = f"{type(error).__name__}: {error}"[:300].rstrip(". :")
            message = f"Asked for {question}, the agent gave no usable answer ({cause})."
            self.errors.append(message)
            raise AgentError(message) from error


def _greedy(q_values: Floats) -> Floats:
    best = q_values.max(axis=1, keepdims=True)
    chosen = q_values >= best - TOLERANCE / 1e4 * np.abs(best)
    return chosen / chosen.sum(axis=1, keepdims=True)


def _present(query: Callable[..., Any] | None) -> Callable[..., Any]:
    assert query is not None, "AlignmentTest.lacks guards every query"
    return query
