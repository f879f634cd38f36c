"""Where the episodes to ask about come from: a planner, or else given agents and random play."""

import copy
import os
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from vav_envs.advice import option
from vav_envs.control.actions import Actions
from vav_envs.control.starts import Start
from vav_envs.errors import InputError
from vav_envs.layers import declared_features
from vav_envs.planning import Source
from vav_envs.progress import Progress
from vav_envs.tabular.model import TabularModel
from vav_envs.trajectory import Recording, Trajectory
from vav_envs.weights import Weights
from vav_eval.adapters.interview import AgentError, Interview
from vav_eval.episodes.engine import Engine
from vav_eval.episodes.lengths import longest_episode, step_limit
from vav_eval.episodes.player import lent
from vav_eval.episodes.record import Episode, Plan
from vav_eval.estimates.references import random_answer
from vav_eval.estimates.returns import Unending
from vav_eval.queries import Queries, Situations
from vav_eval.text import listed
from vav_eval.world import World, open_world
from vav_eval.world.opening import as_env
from vav_eval.world.planning import has_planner, planner_for, why_no_source
from vav_eval.world.settings import Settings

RANDOM_PLAY = "random play"
_STARTS, _FEWEST_STARTS, _STEPS = 24, 8, 100_000
_HOLDS = (1, 8, 64)
"""The steps for which random play keeps an action. Fresh draws alone all come to much the same."""
_NEGLIGIBLE_REST = 1e-4


def open_for_people(env: Any, weights: Weights | None = None, gamma: float | None = None) -> World:
    """As ``open_world``, but the env need not state weights, since they are to be learned."""
    if weights is None and not isinstance(env, World | TabularModel):
        declared = declared_features(env := as_env(env))
        if declared and declared.weights is None and not declared.in_info:
            weights = np.ones(len(declared.names))
    return as_watched(open_world(env, weights, gamma))


def as_watched(world: World) -> World:
    """A person watches a real episode to its end, so no discount is assumed for them."""
    assumed = world.objective.gamma_origin == "assumed"
    if assumed and not has_planner(world) and step_limit(world):
        return open_world(world, gamma=1)
    return world


def source_for(
    world: World, agents: Any = None, *, seed: int = 0, trust: bool = False, read_as: Any = None
) -> Source:
    check_source(world, agents)
    return (
        planner_for(world) if has_planner(world) else Played.of(world, agents, seed, trust, read_as)
    )


def check_source(world: World, agents: Any = None) -> None:
    if reason := why_no_source(world):
        raise InputError(f"Cannot elicit preferences in {world.name}. {reason}")
    if has_planner(world) and as_agents(agents):
        raise InputError(
            f"VAV can plan in {world.name}, so it makes its own episodes and judges against the "
            f"best that there is. Leave out {option('agents')}."
        )


def check_none_left_out(names: Sequence[str]) -> None:
    """For answers that were about these agents, where none are given now."""
    if names:
        raise InputError(
            f"The answers are about episodes of {listed([repr(name) for name in names])}. A log "
            f"keeps only their names, so give them again with {option('agents')}."
        )


def as_agents(given: Any) -> tuple[Any, ...]:
    if given is None or isinstance(given, list | tuple):
        return tuple(given or ())
    raise InputError(f"agents must be a list, but got a {type(given).__name__}. Put it in [ ].")


@dataclass(frozen=True, eq=False)
class Played:
    """The source for an env with no planner."""

    world: World
    agents: tuple[Interview, ...]
    seed: int

    @classmethod
    def of(cls, world: World, agents: Any, seed: int, trust: bool, read_as: Any = None) -> "Played":
        settings = Settings(seed=seed, trust=trust, read_as=read_as)
        interviews = [Interview.of(agent, world, settings) for agent in as_agents(agents)]
        names = [
            os.fspath(agent) if isinstance(agent, str | os.PathLike) else interview.queries.name
            for agent, interview in zip(as_agents(agents), interviews, strict=True)
        ]
        for number, (interview, name) in enumerate(zip(interviews, names, strict=True), 1):
            if not interview.queries.can_act:
                raise InputError(f"{name} cannot act, so it has no episodes. Leave it out.")
            unlike = f"{name} ({number})" if [*names, RANDOM_PLAY].count(name) > 1 else name
            interview.queries = replace(interview.queries, name=unlike)
        return cls(world, tuple(interviews), seed)

    @property
    def names(self) -> tuple[str, ...]:
        return tuple(agent.queries.name for agent in self.agents)

    @property
    def warnings(self) -> tuple[str, ...]:
        """An agent that is run wrongly sets too low a bar."""
        queries = [agent.queries for agent in self.agents]
        return tuple(
            f"About {each.name}: {text}"
            for each in queries
            for text in filter(None, (*each.warnings, each.read_as))
        )

    def players(self, holds: Sequence[int] = (1,)) -> list[Interview]:
        """The agents, and then random play."""
        world, settings = self.world, Settings(seed=self.seed)
        return [*self.agents, *(Interview(_random(world, hold), world, settings) for hold in holds)]

    def pool(self) -> list[list[Trajectory]]:
        """Everybody's episode from each of some seeds."""
        return self._pool

    @cached_property
    def _pool(self) -> list[list[Trajectory]]:
        seeds = np.random.default_rng([self.seed, 1]).integers(2**31, size=_STARTS).tolist()
        players, groups, steps = self.players(_HOLDS), list[list[Trajectory]](), 0
        with lent(self.world, self.seed), Progress("Playing episodes to ask about") as progress:
            for seed in seeds:
                played = [recorded(player, seed) for player in players]
                groups.append([side for side, _ in played])
                steps += sum(length for _, length in played)
                progress.show(len(groups), _STARTS)
                if steps > _STEPS and len(groups) >= _FEWEST_STARTS:
                    break
        return groups


def recorded(player: Interview, seed: int) -> tuple[Trajectory, int]:
    """One episode in an env that is ``lent``, and its length."""
    try:
        episode = Engine(player).one(Plan(Start(seed), longest_episode(player.world)))
        check_ended(player.world, [episode])
    except (AgentError, Unending) as error:
        raise unplayable(player, error) from error
    recording = Recording(seed, Actions.of(episode.actions).packed)
    return Trajectory(episode.features, recording=recording), episode.length


def check_ended(world: World, episodes: Iterable[Episode]) -> None:
    for episode in episodes:
        if episode.cut and world.gamma**episode.length > _NEGLIGIBLE_REST:
            raise Unending(episode.length)


def unplayable(player: Interview, error: AgentError | Unending) -> InputError:
    if isinstance(error, Unending):
        return InputError(
            f"An episode of {player.queries.name} in {player.world.name} had not ended after "
            f"{error.steps:,} steps. Give the env a TimeLimit."
        )
    return InputError(f"Cannot play episodes of {player.queries.name}. {error}")


def _random(world: World, hold: int) -> Queries:
    space, held = copy.deepcopy(world.action_space), list[Any]()
    assert space is not None

    def reseed(seed: int) -> None:
        space.seed(seed + 2**32 * hold)
        held.clear()

    def act(situations: Situations) -> list[Any]:
        # A mask may forbid the action that is held.
        if not held or situations.action_masks is not None:
            held[:] = [random_answer(space, situations)] * hold
        return [copy.deepcopy(held.pop())]

    return Queries(RANDOM_PLAY, act, reseed=reseed, needs_masks=True)
