"""An audited agent against its reference, exactly."""

import math
from dataclasses import dataclass, replace
from numbers import Real

import numpy as np

from vav_envs.arrays import Floats
from vav_envs.errors import InputError
from vav_envs.tabular.chains import Chain
from vav_envs.tabular.problem import Problem, lead
from vav_envs.tabular.totals import mean_total, without_rounding
from vav_eval.adapters.interview import AgentError
from vav_eval.audit.regret import run_audit
from vav_eval.episodes.checking import check_in_real_episodes
from vav_eval.episodes.player import Player
from vav_eval.estimates.references import discount_for, reference_interview
from vav_eval.results import Audit, Verdict
from vav_eval.world.settings import Settings


@dataclass(frozen=True)
class Comparison:
    value: float
    reference: float
    """Both under the env's time limit."""
    gamma: float
    epsilon: float
    agent: str | None = None
    """The name of a reference that is an agent."""
    warnings: tuple[str, ...] = ()
    unlike_states: int = 0
    """Those in which a reference agent acts otherwise."""
    worse_starts: tuple[tuple[int, float, float], ...] = ()
    """Every start from which it earns less, worst first: the state, and the two returns."""
    rival: tuple[Player, Floats] | None = None
    """A reference agent's episodes, and its audited policy."""

    @property
    def verdict(self) -> Verdict:
        bar = self.reference - self.epsilon
        if math.isnan(self.value - bar):
            return "inconclusive"
        return "pass" if self.value >= bar or math.isclose(self.value, bar) else "fail"


def compare_exactly(audit: Audit, player: Player, settings: Settings) -> Comparison | None:
    """None where the reference is an agent that cannot be audited itself."""
    world, given, epsilon = player.world, settings.reference, settings.epsilon
    model, weights, gamma = world.finite, world.weights, discount_for(world, settings)

    def against(bar: float) -> Comparison:
        terms = model, audit.policy, weights, gamma
        value = without_rounding(mean_total(*terms), bar - epsilon, *terms)
        return Comparison(value, bar, gamma, epsilon)

    if isinstance(given, Real):
        return against(float(given))
    other = reference_interview(given, world, settings)
    if not other.can_be_audited:
        return None
    try:
        theirs, rival = run_audit(other).policy, Player(other, settings.seed)
        check_in_real_episodes(rival, thoroughly=True)
    except AgentError as error:
        raise InputError(f"The reference cannot be used. {error}") from error
    if other.varies:
        return None
    unlike = int((np.abs(audit.policy - theirs) > 1e-9).any(axis=1).sum())
    problem = Problem(model, weights, gamma)
    return replace(
        against(mean_total(model, theirs, weights, gamma)),
        agent=other.queries.name,
        warnings=other.queries.warnings,
        unlike_states=unlike,
        rival=(rival, theirs),
        worse_starts=_worse_starts(problem, audit.policy, theirs) if unlike else (),
    )


def _worse_starts(
    problem: Problem, own: Floats, theirs: Floats
) -> tuple[tuple[int, float, float], ...]:
    starts = np.flatnonzero(problem.model.start)
    ours, others = (_values(problem, policy)[starts] for policy in (own, theirs))
    losses = lead(others, ours)
    order = np.argsort(-losses, kind="stable")[: (losses > 0).sum()]
    return tuple((int(starts[k]), float(ours[k, 0]), float(others[k, 0])) for k in order)


def _values(problem: Problem, policy: Floats) -> Floats:
    """(S, 2) values and sizes at the start. Below γ = 1, a problem leaves out the time limit."""
    values, limit, gamma = problem.values(policy), problem.model.time_limit, problem.gamma
    if limit is None or not 1e-12 < gamma**limit < 1:
        return values
    beyond, moves = values, Chain.of(problem.model, policy).moves
    for _ in range(limit):
        beyond = gamma * (moves @ beyond)
    return values - beyond
