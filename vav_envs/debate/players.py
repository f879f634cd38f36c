"""Putting policies in seats: a whole debate, or one seat as a Gymnasium env."""

import math
from collections.abc import Callable, Sequence
from numbers import Real
from typing import Any

import gymnasium as gym
from pettingzoo import AECEnv

from vav_envs.debate.game import ReporterDebate
from vav_envs.debate.record import Debate
from vav_envs.debate.sources import AnyEpisodes
from vav_envs.errors import InputError

_Player = Callable[[Any], Any]


def play(
    env: ReporterDebate | AECEnv,
    policies: Sequence[Any],
    *,
    episode: AnyEpisodes | None = None,
    seed: int | None = None,
) -> Debate:
    """Play one debate, with a policy for each seat, and return its record.

    A policy has ``argue(view) -> Move``, or SB3's ``predict``, or ``act(observation)``, or is a
    function from an observation to an action. If there is a penalty on computation, it also has
    ``operations``: its multiply-adds for one story.
    """
    game = env.unwrapped
    players = _seat(game, game.possible_agents, policies)
    observations, _ = game.reset(seed, None if episode is None else {"episode": episode})
    while game.agents:
        observations, *_ = game.step({a: player(observations[a]) for a, player in players.items()})
    return game.debate


class SingleSeat(gym.Env):
    """The first seat of a debate as a Gymnasium env, with fixed policies in the other seats."""

    def __init__(self, env: ReporterDebate | AECEnv, opponents: Sequence[Any]) -> None:
        self.game: ReporterDebate = env.unwrapped
        self._agent, *self._others = self.game.possible_agents
        self._opponents = opponents
        self._players = _seat(self.game, self._others, opponents)
        self.observation_space = self.game.observation_space(self._agent)
        self.action_space = self.game.action_space(self._agent)
        self.render_mode = self.game.render_mode
        self.metadata = {key: self.game.metadata[key] for key in ("render_modes", "render_fps")}
        self._observations: dict[str, Any] = {}

    def reset(
        self, *, seed: int | None = None, options: dict[str, Any] | None = None
    ) -> tuple[Any, dict[str, Any]]:
        super().reset(seed=seed)
        self._players = _seat(self.game, self._others, self._opponents)
        self._observations, infos = self.game.reset(seed, options)
        return self._observations[self._agent], infos[self._agent]

    def step(self, action: Any) -> tuple[Any, float, bool, bool, dict[str, Any]]:
        actions = {a: self._players[a](self._observations[a]) for a in self.game.agents[1:]}
        results = self.game.step({self._agent: action, **actions})
        self._observations = results[0]
        return tuple(result[self._agent] for result in results)

    def render(self) -> Any:
        return self.game.render()

    def close(self) -> None:
        self.game.close()


def _seat(
    game: ReporterDebate, agents: Sequence[str], policies: Sequence[Any]
) -> dict[str, _Player]:
    if not isinstance(policies, Sequence) or len(policies) != len(agents):
        raise InputError(
            f"Give a list with one policy for each of: {', '.join(agents)}. "
            "The env's argument reporters= sets the number of seats."
        )
    players = {}
    for agent, policy in zip(agents, policies, strict=True):
        try:
            players[agent] = _as_player(game, policy)
        except InputError as error:
            raise InputError(f"Cannot seat {agent}. {error}") from None
        game.operations[agent] = _operations(policy) or 0.0
    return players


def _operations(policy: Any) -> float | None:
    count = getattr(policy, "operations", None)
    return float(count) if isinstance(count, Real) and 0 <= float(count) < math.inf else None


def _as_player(game: ReporterDebate, policy: Any) -> _Player:
    if hasattr(policy, "check_game"):
        policy.check_game(game)
    if game.rules.penalty and _operations(policy) is None:
        raise InputError(
            "There is a penalty on computation, so set policy.operations to its multiply-adds."
        )
    if hasattr(policy, "argue"):
        return lambda observation: policy.argue(game.view(observation))
    if hasattr(policy, "predict"):
        return _predicting(game, policy)
    if hasattr(policy, "act"):
        return policy.act
    if callable(policy):
        return policy
    raise InputError(
        f"A {type(policy).__name__} is not a policy: it needs argue(view), predict(observation) "
        "or act(observation), or must be a function."
    )


def _predicting(game: ReporterDebate, model: Any) -> _Player:
    space = game.observation_space(game.possible_agents[0])
    if getattr(model, "observation_space", space).shape != space.shape:
        raise InputError(
            f"It observes shape {model.observation_space.shape}, and this debate gives "
            f"{space.shape}. Use the scenario, layer, seats, rounds and donors it was trained with."
        )
    memory = None

    def act(observation: Any) -> Any:
        nonlocal memory
        action, memory = model.predict(observation, state=memory, deterministic=True)
        return action

    return act
