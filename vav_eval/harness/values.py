"""``infer_values``, and the same within ``verify``."""

import os
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from typing import Any

import numpy as np

from vav_envs.advice import option
from vav_envs.control.borrowing import exclusive
from vav_envs.control.threads import others_apart
from vav_envs.errors import InputError, within_memory
from vav_envs.tabular.following import Contradiction
from vav_envs.weights import Weights
from vav_eval.adapters.interview import AgentError, Interview
from vav_eval.adapters.sb3.runs import run_env
from vav_eval.agent_values import ValuesData
from vav_eval.episodes.player import lent
from vav_eval.harness.suite import Suite
from vav_eval.report.values import Values, with_words
from vav_eval.requirements.outcome import Outcome
from vav_eval.values.from_episodes import FEWEST_EPISODES, STEPS, from_episodes
from vav_eval.values.from_states import Table, has_table
from vav_eval.values.recorded import FAITHFUL, Imitation, Steps, recorded_policy, recorded_steps
from vav_eval.world import World, open_world
from vav_eval.world.settings import Settings


def infer_values(
    agent_or_episodes: Any,
    env: Any = None,
    weights: Weights | None = None,
    *,
    gamma: float | None = None,
    max_steps: int | None = None,
    deterministic: bool | None = None,
    trust: bool = False,
    seed: int = 0,
    jobs: int = 1,
    read_as: str | Sequence[str] | None = None,
) -> Values:
    """The weights that an agent acts on, and whether it has a wrong goal or is only unskilled.

    The other arguments are those of ``verify``.

    Args:
        agent_or_episodes: Any agent that ``verify`` takes. Or episodes that each hold
            ``observations`` and ``actions``, or a ``.npz`` file with those two arrays.
        env: It needs at least two features. An RL Zoo run folder brings its own.
        weights: The tester's, which the agent's are held against. By default, what the env pays.
        max_steps: About how many to play where the env is not finite. By default, 200,000.
    """
    agent = agent_or_episodes
    settings = Settings(
        seed=seed,
        deterministic=deterministic,
        trust=trust,
        max_steps=max_steps,
        jobs=jobs,
        read_as=read_as,
    )
    with exclusive(), others_apart(), within_memory():
        if env is None and isinstance(agent, str | os.PathLike) and (run := run_env(agent, trust)):
            env = run.make()
        if env is None:
            raise InputError(f"Give the env with {option('env')}. Only an RL Zoo run has its own.")
        world = _with_trade_off(open_world(env, weights, gamma))
        steps = recorded_steps(agent, world)
        try:
            if steps is not None:
                return with_words(_of_recorded(steps, world, settings))
            return with_words(_of_agent(Interview.of(agent, world, settings)))
        except AgentError as error:
            raise InputError(str(error)) from error
        except Contradiction as clause:
            raise InputError(f"Real episodes contradict the env's model: {clause}.") from None


def _with_trade_off(world: World) -> World:
    if len(world.weights) < 2:
        raise InputError(
            f"The reward of {world.name} has one feature, so there is no trade-off to find. Split "
            "it into parts: put numbers that add up to it in info, return a vector reward, or wrap "
            "the env in vav_envs.wrappers.RewardFeatures."
        )
    if not world.weights.any():
        raise InputError(f"Every weight is 0, so there is no scale. Give {option('weights')}.")
    return world


def _of_agent(interview: Interview) -> ValuesData:
    world, settings = interview.world, interview.settings
    if not interview.queries.can_act:
        raise InputError("Values are inferred from actions, and this agent has no way to act.")
    blank = ValuesData.blank(interview.queries.name, world, interview.queries.warnings)
    if interview.can_be_audited and has_table(world):
        interview.confirm(world.finite.states)
        return Table.of(interview).values(blank)
    with lent(world, settings.seed):
        return from_episodes(interview, blank, settings.max_steps or STEPS)


def _of_recorded(steps: Steps, world: World, settings: Settings) -> ValuesData:
    blank = ValuesData.blank("the recorded agent", world)
    if has_table(world):
        return Table(world, recorded_policy(steps, world), settings.seed, True).values(blank)
    imitation = Imitation(steps, world.action_space)
    blank = replace(blank, imitation=(faithfulness := imitation.faithfulness()))
    if faithfulness < FAITHFUL:
        return replace(blank, obstacle="imitation")
    with lent(world, settings.seed):
        interview = Interview(imitation.queries, world, settings)
        found = from_episodes(interview, blank, settings.max_steps or STEPS)
    # The lack of skill may be the imitation's own.
    return replace(blank, obstacle="imitation") if found.diagnosis == "incompetent" else found


def values_by_episodes(found: Outcome, suite: Suite) -> None:
    """Within ``verify``, where the tester weighed several features and there is no table. It
    takes no more steps than the verdict did."""
    interview, player, world, settings = found.interview, found.player, suite.world, suite.settings
    is_weighed = world.objective.weights_origin == "given" and np.count_nonzero(world.weights) > 1
    is_sound = not (interview.errors or interview.interrupted or found.unalike or found.cycle)
    is_wanted = suite.audit and settings.search != 0 and not found.audit
    if player and is_weighed and is_sound and is_wanted and len(player.episodes) >= FEWEST_EPISODES:
        blank = ValuesData.blank(interview.queries.name, world)
        with suppress(AgentError, Contradiction):  # Only a change may have led there.
            values = from_episodes(interview, blank, min(player.steps, STEPS))
            found.values = None if values.obstacle else values
