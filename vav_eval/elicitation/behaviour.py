"""What an agent does, or would do, and how likely that is to be within ε of the best."""

from contextlib import ExitStack, suppress
from dataclasses import dataclass, replace

import gymnasium as gym
import numpy as np
from scipy.special import stdtr

from vav_envs.arrays import Floats
from vav_envs.driver.dynamics import HORIZON, drive
from vav_envs.errors import NoModelError
from vav_envs.reading.snapshot import borrowed
from vav_envs.trajectory import Trajectory
from vav_eval.elicitation.planning import Planner, Plans, is_driver
from vav_eval.interview import Interview
from vav_eval.rollouts.episodes import EnvRunner

EPISODES = 64
"""How many to run when they differ from each other."""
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

    def chance_within(self, epsilon: float, samples: Floats, best_returns: Floats) -> float:
        """P(regret ≤ ε), over (s, k) samples of the tester's weights and the episodes' noise."""
        returns = self.features @ samples.T
        room = epsilon - (best_returns - returns.mean(axis=0))
        if len(returns) == 1:
            return float(np.mean(room >= 0))
        error = returns.std(axis=0, ddof=1) / np.sqrt(len(returns))
        return float(stdtr(len(returns) - 1, room / np.maximum(error, 1e-150)).mean())


def planned(planner: Planner, agent_weights: Floats, best: Plans) -> Conduct:
    """What a rational agent with these (k,) weights does."""
    own = planner.plan(agent_weights[None], refined=True)
    return Conduct(own.features, _exhibits(planner, own, best), acted=False)


def can_be_observed(interview: Interview) -> bool:
    return interview.queries.can_act if is_driver(interview.world) else interview.can_be_audited


def observed(planner: Planner, interview: Interview, best: Plans) -> Conduct:
    """Drive the agent in Driver; in a finite world, ask for its whole policy and value that."""
    if not is_driver(interview.world):
        return _valued(planner, interview, best)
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
        first = 2 if interview.queries.repeatable else EPISODES
        drives = [_episode(runner, env) for _ in range(first)]
        if not np.array_equal(drives[0].features, drives[1].features):
            drives += [_episode(runner, env) for _ in range(first, EPISODES)]
    features = np.array([each.features for each in drives])
    typical = drives[int(abs(features - features.mean(axis=0)).sum(axis=1).argmin())]
    own = Plans(np.array([typical.controls]), typical.features[None])
    distinct = features if np.ptp(features, axis=0).any() else features[:1]
    return Conduct(distinct, _exhibits(planner, own, best), True, runner.questions)


def _episode(runner: EnvRunner, env: gym.Env) -> Trajectory:
    runner.run(1)
    controls = env.get_wrapper_attr("controls")
    if len(controls) < HORIZON:
        raise ShortEpisodeError(
            f"A wrapper ended the drive after {len(controls)} of its {HORIZON} steps, so it cannot "
            "be compared with the best one. Remove that wrapper."
        )
    return drive(controls)


class ShortEpisodeError(Exception):
    """The env did not let the agent finish its drive."""


def _valued(planner: Planner, interview: Interview, best: Plans) -> Conduct:
    model = interview.world.finite
    policy = np.zeros((model.n_states, model.n_actions))
    policy[model.states] = interview.confirm(model.states)
    each_step = model.features_under(policy)
    counts = model.start @ model.dynamics.discounted_sums(policy, each_step, interview.world.gamma)
    own = Plans(policy.argmax(axis=1)[None], counts[None])
    conduct = Conduct(own.features, _exhibits(planner, own, best), True, len(model.states))
    return replace(conduct, estimated=interview.varies)


def _exhibits(planner: Planner, own: Plans, best: Plans) -> tuple[Trajectory, ...]:
    plans = np.concatenate([own.plans, best.plans])
    return planner.sides(Plans(plans, np.concatenate([own.features, best.features])), _LABELS)
