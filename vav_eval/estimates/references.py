"""Setting an agent against its reference: who runs where, and what is known of the returns."""

import copy
import math
import os
from contextlib import suppress
from dataclasses import dataclass, field, replace
from numbers import Real
from typing import Any

import numpy as np
from gymnasium import spaces

from vav_envs.arrays import Floats
from vav_envs.control.contents import looks_into
from vav_envs.control.episode import random_action
from vav_envs.errors import InputError
from vav_envs.planning import EnvPlanner, Plans
from vav_eval.adapters.interview import AgentError, Interview
from vav_eval.episodes.player import Player
from vav_eval.estimates.model_runner import ModelRunner
from vav_eval.estimates.ranges import (
    Range,
    finite_world_beneath,
    known_range,
    model_range,
    score_range,
)
from vav_eval.estimates.returns import EnvRunner, Episodes, Runner
from vav_eval.queries import Queries, Situations
from vav_eval.world import World
from vav_eval.world.planning import env_planner
from vav_eval.world.settings import Settings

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
    unseen: float = 0.0
    """How much of the value may be owed to seeing what the agent is not shown."""
    planned: tuple[EnvPlanner, Plans] | None = None
    """The env's planner and its best plan, where that is the reference."""
    warnings: tuple[str, ...] = ()
    """Reasons why it may do worse here than it really does, which would flatter the agent."""
    is_same: bool = False
    """It is known to be the very policy that is judged."""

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
    """Of either side's returns, relative to the runner's offset. None if it is not known."""
    range_source: str = ""
    """One of "tester", "model" and "env"."""
    player: Player | None = None
    """The agent's."""
    seen: Floats = field(default_factory=lambda: np.zeros(0))
    """The returns of other episodes than those that are counted."""
    by_score: bool = False

    @property
    def players(self) -> list[Player]:
        """Those that play its episodes in an env."""
        runners = (self.runner, self.reference and self.reference.runner)
        return [each.player for each in runners if self.player and isinstance(each, EnvRunner)]


def samples_model(world: World) -> bool:
    """Whether returns that are held against the optimum come from the model."""
    return world.model is not None and world.gamma < 1


def _may_read_env(interview: Interview) -> bool:
    """An agent that looks into the env itself would see nothing move in the model's episodes."""
    env, queries = interview.world.env, interview.queries
    if env is None or queries.repeatable or (interview.confirmed and not interview.varies):
        return False
    return looks_into(queries, env)


def discount_for(world: World, settings: Settings) -> float:
    """A reference is compared by score, unless the tester or the env gave a γ."""
    by_score = settings.reference is not None and world.objective.gamma_origin == "assumed"
    return 1.0 if by_score else world.gamma


def open_contest(player: Player, settings: Settings) -> Contest:
    interview, world, given = player.interview, player.world, settings.reference
    if given is None and samples_model(world) and not _may_read_env(interview):
        each_step = asks_each_step(interview, settings)
        runner = ModelRunner(interview, settings.seed, asks_each_step=each_step)
        best = replace(_optimum(world, world), value=0.0, features=0 * world.weights)
        return Contest(runner, best, runner.range, "model", player)

    gamma, reference, tail = discount_for(world, settings), None, None
    beneath = world if world.model else finite_world_beneath(world)
    known = score_range(world) if gamma == 1 else known_range(world)
    if beneath and gamma < 1:
        known = model_range(beneath.finite, beneath.weights, gamma)
    if given is not None:
        reference = _given(player, settings, by_score=gamma == 1)
    elif beneath:
        reference, tail = _optimum(beneath, world), known if gamma < 1 else None
    elif planner := env_planner(world):
        reference = _best_plan(planner, world)
    known, source = with_source(known, beneath, settings)
    seen = seen_beside(player, settings, gamma, at_random=bool(reference and not known))
    own = EnvRunner(player, tail=tail, by_score=gamma == 1)
    return Contest(own, reference, known, source, player, seen, gamma == 1)


def with_source(known: Range | None, model: object, settings: Settings) -> tuple[Range | None, str]:
    """The range to rely on. The tester's goes first."""
    if settings.return_range is not None:
        return Range(*settings.return_range), "tester"
    return known, "" if known is None else "model" if model else "env"


def seen_beside(player: Player, settings: Settings, gamma: float, *, at_random: bool) -> Floats:
    """The scores, or below γ = 1 the returns, that a search met, and perhaps random play."""
    others = random_play(player, settings).episodes if at_random else []
    weights = player.world.weights
    earned = [(math.nan if e.cut else e.score, weights @ e.features) for e in others]
    values = np.reshape([*player.searched, *earned], (-1, 2))[:, int(gamma < 1)]
    return values[np.isfinite(values)]


def random_play(beside: Player, settings: Settings) -> Player:
    """Acting at random shows disasters, and keys of ``info``, that a good agent rarely meets."""
    if "random" in beside.beside:
        return beside.beside["random"]
    world, seed, settings = beside.world, settings.seed, replace(settings, jobs=1, scheduler=None)
    actions = copy.deepcopy(world.action_space)
    assert actions is not None
    actions.seed(seed)
    queries = Queries("random", lambda seen: [random_answer(actions, seen)], needs_masks=True)
    player = beside.beside["random"] = Player(Interview(queries, world, settings), seed + 1)
    for _ in range(_RANDOM_EPISODES):
        # An env may refuse a random action, which is no fault of its.
        with suppress(AgentError, InputError):
            player.first(len(player.episodes) + 1)
        if player.steps >= _RANDOM_STEPS:
            break
    return player


def random_answer(actions: spaces.Space[Any], situations: Situations) -> Any:
    masks = situations.action_masks
    return random_action(actions, None if masks is None else masks[0])


def asks_each_step(interview: Interview, settings: Settings) -> bool:
    """Whether the agent must be asked at every step, and not once for each state."""
    # Where no pass is possible, what the agent was seen to answer is enough for a fail.
    only_fails = settings.epsilon == 0
    queries = interview.queries
    # A function that gave the same answer a few times may still hide a rare disaster.
    is_stated = queries.probabilities is not None and interview.confirmed > 0
    is_table = queries.repeatable or is_stated or only_fails
    return not (interview.can_be_audited and is_table and not interview.varies)


def _given(player: Player, settings: Settings, *, by_score: bool) -> Reference:
    """Another agent plays from the same seeds."""
    given = settings.reference
    if isinstance(given, Real):
        noun = "score" if by_score else "return"
        return Reference(f"the reference {noun} of {float(given):.4g}", float(given))
    if id(given) not in player.beside:
        other = reference_interview(given, player.world, settings)
        player.beside[id(given)] = Player(other, settings.seed)
    rival = player.beside[id(given)]
    queries = rival.interview.queries
    warnings = tuple(f"About the reference: {warning}" for warning in queries.warnings)
    ours, theirs = player.interview.queries.identity, queries.identity
    is_same = ours is not None and theirs is not None and ours() == theirs()
    runner = EnvRunner(rival, by_score=by_score)
    return Reference(
        f"the reference ({queries.name})", 0.0, runner, warnings=warnings, is_same=is_same
    )


def reference_interview(reference: Any, world: World, settings: Settings) -> Interview:
    named = {name for rule in settings.rules for name in rule.names}
    events = {name: settings.events[name] for name in settings.events if name in named}
    own = replace(settings, seed=settings.seed + 1, deterministic=True, events=events)
    try:
        other = Interview.of(reference, world, own.reading("reference"))
    except InputError as error:
        raise InputError(f"The reference cannot be used. {error}") from None
    if not other.queries.can_act:
        raise InputError("The reference cannot act. Give a return, or an agent that acts.")
    if said := other.queries.read_as:  # A reference that is misread would flatter the agent.
        other.queries = replace(other.queries, warnings=(*other.queries.warnings, said))
    if isinstance(reference, str | os.PathLike):  # The agent's file may well have the same name.
        other.queries = replace(other.queries, name=os.fspath(reference))
    return other


def _best_plan(planner: EnvPlanner, world: World) -> Reference:
    best = planner.best_plan(world.weights)
    steps = planner.step_features(best.plans[0])
    features = (world.gamma ** np.arange(len(steps))[:, None] * steps).sum(axis=0)
    name, value = f"the planner's best {planner.noun}", float(world.weights @ features)
    return Reference(name, value, None, features, True, planned=(planner, best))


def _optimum(finite: World, world: World) -> Reference:
    best, features = finite.optimum, None
    if finite is not world and world.gamma < 1 and finite.feature_names == world.feature_names:
        features = finite.finite.start @ finite.solution.counts.values
    return Reference("the optimum", best.value, None, features, True, best.value - best.attainable)
