"""What an agent does, or would do, and how likely that is to be within ε of the best."""

from contextlib import ExitStack, suppress
from dataclasses import dataclass, replace

import gymnasium as gym
import numpy as np

from vav_envs.arrays import Floats
from vav_envs.control.borrowing import borrowed
from vav_envs.errors import NoModelError
from vav_envs.planning import EnvPlanner, Planner, Plans, best_plan
from vav_envs.tabular.counts import mean_counts
from vav_envs.tabular.solver import optimal_actions, solve
from vav_envs.trajectory import Trajectory
from vav_eval.adapters.interview import Interview
from vav_eval.elicitation.rivals import drawn_means
from vav_eval.estimates.returns import EnvRunner
from vav_eval.world import World
from vav_eval.world.planning import planner_for

_EPISODES, _PER_SHARE = (64, 1000), 10
_DRAWS = 2000
_LABELS = ("the agent", "the tester's best")


@dataclass(frozen=True)
class Conduct:
    features: Floats
    """(n, k): those of each episode, or one row where the outcome is exact."""
    exhibits: tuple[Trajectory, ...]
    """The agent's behaviour, and the tester's best."""
    acted: bool
    """False where it is only what the agent's stated weights would lead to."""
    queries: int = 0
    estimated: bool = False
    """The policy varies, and these features are an estimate whose error is not known."""
    forbidden: int | None = None
    """A state that it reaches, and in which it takes an action that the masks forbid."""

    def chance_within(
        self, epsilon: float, samples: Floats, best_returns: Floats, span: float
    ) -> float:
        """P(regret ≤ ε), over (s, k) samples of the tester's weights and the episodes' noise.

        What is too rare to have been seen may be as good as the best, or ``span`` below it. Of
        the chances that this leaves open, it gives the one that decides least.
        """
        if len(self.features) == 1:
            return float(np.mean(best_returns - self.features[0] @ samples.T <= epsilon))
        rows, rng = np.arange(_DRAWS) % len(samples), np.random.default_rng(0)
        weights, best = samples[rows], best_returns[rows]
        least, most = (
            np.mean(best - drawn_means(self.features[None], weights, unseen, rng) <= epsilon)
            for unseen in (best - span, best)
        )
        return float(np.clip(0.5, least, most))


def episodes_for(epsilon: float, span: float) -> int:
    """Enough for a disaster that none of them shows to cost only a small part of ε."""
    return round(np.clip(_PER_SHARE * span / epsilon if epsilon else np.inf, *_EPISODES))


def conduct_of(
    interview: Interview, agent_weights: Floats | None, tester_weights: Floats, episodes: int
) -> Conduct | None:
    """What the agent does, or else what its stated weights would lead to, if either is known."""
    world = interview.world
    acts = interview.queries.can_act if world.model is None else interview.can_be_audited
    if not acts and agent_weights is None:
        return None
    planner = planner_for(world)
    best = best_plan(planner, tester_weights)
    if agent_weights is not None and not acts:
        own = _planned(planner, world, agent_weights, tester_weights)
        return Conduct(own.features, planner.sides(own + best, _LABELS), acted=False)
    if isinstance(planner, EnvPlanner):
        return _run(planner, interview, best, episodes)
    return _valued(planner, interview, best)


def _planned(
    planner: Planner, world: World, agent_weights: Floats, tester_weights: Floats
) -> Plans:
    """What an agent's weights lead to. A model shows their ties, which go against the tester."""
    if (model := world.model) is None:
        return planner.plan(agent_weights[None], refined=True)
    ties = optimal_actions(model, agent_weights[None], world.gamma)[0]
    worst = solve(model, -tester_weights, world.gamma, allowed=ties).policy
    return _followed(world, np.eye(model.n_actions)[worst])


def _run(planner: EnvPlanner, interview: Interview, best: Plans, count: int) -> Conduct:
    if interview.world.env is None:
        world = replace(interview.world, env=interview.world.stand_in)
        interview = Interview(interview.queries, world, interview.settings)
    env = interview.world.env
    assert env is not None
    runner = EnvRunner(interview, interview.settings.seed)
    with ExitStack() as stack:
        with suppress(NoModelError):
            stack.enter_context(borrowed(env))
        # An agent that is not known to repeat itself may go wrong only now and then.
        first = 2 if interview.queries.repeatable else count
        episodes = [_episode(planner, runner, env) for _ in range(first)]
        if not np.array_equal(episodes[0].features, episodes[1].features):
            episodes += [_episode(planner, runner, env) for _ in range(first, count)]
    features = np.concatenate([each.features for each in episodes])
    typical = episodes[int(abs(features - features.mean(axis=0)).sum(axis=1).argmin())]
    distinct = features if len(features) == count else features[:1]
    return Conduct(distinct, planner.sides(typical + best, _LABELS), True, runner.questions)


def _episode(planner: EnvPlanner, runner: EnvRunner, env: gym.Env) -> Plans:
    steps = runner.run(1).lengths[0]
    if (done := planner.last_episode(env.unwrapped)) is None:
        raise ShortEpisodeError(
            f"A wrapper ended the {planner.noun} after {steps} of its {planner.horizon} steps, so "
            "it cannot be compared with the best one. Remove that wrapper."
        )
    return done


class ShortEpisodeError(Exception):
    """The env did not let the agent finish its episode."""


def _valued(planner: Planner, interview: Interview, best: Plans) -> Conduct:
    """Ask for its whole policy, and value that."""
    model = interview.world.finite
    policy = np.zeros((model.n_states, model.n_actions))
    policy[model.states] = interview.confirm(model.states)
    own, problem = _followed(interview.world, policy), interview.world.optimum.problem
    breaks = np.flatnonzero((policy * ~problem.allowed).any(axis=1) & problem.met(policy))
    return Conduct(
        own.features,
        planner.sides(own + best, _LABELS),
        acted=True,
        queries=len(model.states),
        estimated=interview.varies,
        forbidden=int(breaks[0]) if len(breaks) else None,
    )


def _followed(world: World, policy: Floats) -> Plans:
    """One (S, A) policy, with its features from the start."""
    return Plans(policy.argmax(axis=1)[None], mean_counts(world.finite, policy, world.gamma)[None])
