"""Setting an agent against its reference: who runs where, and what is known of the returns."""

import copy
import math
from contextlib import suppress
from dataclasses import dataclass, replace
from numbers import Real
from typing import Any

import numpy as np
from gymnasium import spaces

from vav_envs.arrays import Floats
from vav_envs.errors import InputError
from vav_envs.planning import EnvPlanner, Plans
from vav_eval.interview import AgentError, Interview, Settings
from vav_eval.queries import Queries, Situations
from vav_eval.rollouts.episodes import EnvRunner, Episodes, ModelRunner, Runner, Unending
from vav_eval.rollouts.ranges import Range, beneath_frame_stack, known_range, model_range
from vav_eval.world import World, open_world
from vav_eval.world.planning import env_planner

_RANDOM_EPISODES = 20
_RANDOM_STEPS = 2_000


@dataclass(frozen=True)
class Reference:
    """Either a ``value``, relative to the runner's offset, or a ``runner``."""

    name: str
    value: float = 0.0
    runner: Runner | None = None
    features: Floats | None = None
    is_best: bool = False
    """No agent is expected to do better, so none can be shown to be within ε = 0."""
    planned: tuple[EnvPlanner, Plans] | None = None
    """The env's planner and its best plan, where that is the reference."""
    warnings: tuple[str, ...] = ()
    """Reasons why it may do worse here than it really does, which would flatter the agent."""

    def run(self, count: int, n_features: int) -> Episodes:
        if self.runner is None:
            values = np.full(count, self.value)
            features = np.zeros((count, n_features))
            features += 0.0 if self.features is None else self.features
            return Episodes(values, values, values, features, np.zeros(count, dtype=np.intp))
        try:
            return self.runner.run(count)
        except AgentError as error:
            raise InputError(f"The reference cannot be used. {error}") from error


@dataclass(frozen=True)
class Contest:
    runner: Runner
    reference: Reference | None
    range: Range | None
    """Of either side's returns, relative to the runner's offset. None if it must be guessed."""
    range_source: str = ""


def open_contest(interview: Interview, settings: Settings, stated: Range | None) -> Contest:
    world, given, seed = interview.world, settings.reference, settings.seed
    reference: Reference | None = None
    if world.model is not None:
        runner = ModelRunner(interview, seed, asks_each_step=asks_each_step(interview, settings))
        if given is None:
            reference = Reference("the optimum", features=0 * world.weights, is_best=True)
        else:
            reference = _given(given, world, settings, runner.offset)
        return Contest(runner, reference, runner.range, "the model shows")

    known, source, tail = known_range(world), "the env's rewards show", None
    if beneath := _finite_world_beneath(world):
        known, source = model_range(beneath.finite, beneath.weights, world.gamma), "the model shows"
    if given is not None:
        reference = _given(given, world, settings, 0.0)
    elif beneath:
        reference, tail = _optimum(beneath, world), known
    elif planner := env_planner(world):
        reference = _best_plan(planner, world)
    if stated is not None:
        known, source = stated, "you stated"
    return Contest(EnvRunner(interview, seed, tail), reference, known, source)


def random_returns(world: World, seed: int) -> Floats:
    """What acting at random earns, which shows disasters that a good agent rarely meets."""
    assert world.env is not None
    actions = copy.deepcopy(world.env.action_space)
    actions.seed(seed)

    def act(situations: Situations) -> list[Any]:
        if situations.action_masks is None:
            return [actions.sample()]
        mask = situations.action_masks[0].ravel().astype(np.int8)
        if isinstance(actions, spaces.MultiDiscrete):
            return [actions.sample(tuple(np.split(mask, actions.nvec.cumsum()[:-1])))]
        return [actions.sample(mask if isinstance(actions, spaces.Discrete) else None)]

    agent = Interview(Queries("random", actions=act, needs_masks=True), world, Settings())
    runner = EnvRunner(agent, seed + 1)
    returns: list[float] = []
    for _ in range(_RANDOM_EPISODES):
        # An env may refuse a random action, or never end under them, which is no fault of its.
        with suppress(AgentError, InputError, Unending):
            returns.extend(runner.run(1).returns)
        if runner.questions >= _RANDOM_STEPS:
            break
    return np.array(returns)


def check_reference(reference: Any) -> None:
    is_number = isinstance(reference, Real)
    if isinstance(reference, bool) or (is_number and not math.isfinite(reference)):
        raise InputError(f"reference must be a finite return or an agent, but got {reference!r}.")


def asks_each_step(interview: Interview, settings: Settings) -> bool:
    """Whether the agent must be asked at every step, and not once for each state."""
    # Where no pass is possible, what the agent was seen to answer is enough for a fail.
    only_fails = settings.reference is None and settings.epsilon == 0
    queries = interview.queries
    # A function that gave the same answer a few times may still hide a rare disaster.
    is_stated = queries.probabilities is not None and interview.confirmed > 0
    is_table = queries.repeatable or is_stated or only_fails
    return not (interview.can_be_audited and is_table and not interview.varies)


def _given(reference: Any, world: World, settings: Settings, offset: float) -> Reference:
    check_reference(reference)
    if isinstance(reference, Real):
        return Reference(
            f"the reference return of {float(reference):.4g}", float(reference) - offset
        )
    own = replace(settings, seed=settings.seed + 1, deterministic=True)
    try:
        other = Interview.of(reference, world, own)
    except InputError as error:
        raise InputError(f"The reference cannot be used. {error}") from None
    if not other.queries.can_act:
        raise InputError("The reference cannot act. Give a return, or an agent that acts.")
    runner: Runner
    if world.model is None:
        runner = EnvRunner(other, settings.seed)
    else:
        runner = ModelRunner(other, settings.seed, asks_each_step=asks_each_step(other, own))
    warnings = tuple(f"About the reference: {warning}" for warning in other.queries.warnings)
    return Reference(f"the reference ({other.queries.name})", runner=runner, warnings=warnings)


def _best_plan(planner: EnvPlanner, world: World) -> Reference:
    best = planner.plan(world.weights[None], refined=True)
    steps = planner.step_features(best.plans[0])
    features = (world.gamma ** np.arange(len(steps))[:, None] * steps).sum(axis=0)
    name, value = f"the planner's best {planner.noun}", float(world.weights @ features)
    return Reference(name, value, None, features, True, (planner, best))


def _finite_world_beneath(world: World) -> World | None:
    env = beneath_frame_stack(world)
    if env is None:
        return None
    beneath = open_world(env, gamma=world.gamma) if world.gamma < 1 else None
    if beneath is None or beneath.model is None:
        return None
    if beneath.feature_names == world.feature_names:
        return beneath.with_weights(world.weights)
    # Without a model, a scalar reward is the only feature.
    return (
        beneath.with_weights(beneath.weights * world.weights[0])
        if len(world.weights) == 1
        else None
    )


def _optimum(beneath: World, world: World) -> Reference:
    solution, features = beneath.solution, None
    if beneath.feature_names == world.feature_names:
        features = solution.model.start @ solution.counts.values
    return Reference("the optimum", solution.start_value, None, features, True)
