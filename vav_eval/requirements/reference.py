"""An audited agent against its reference, exactly."""

import math
from dataclasses import dataclass
from numbers import Real

import numpy as np

from vav_envs.arrays import Floats
from vav_envs.errors import InputError
from vav_envs.tabular.problem import Problem, lead
from vav_envs.tabular.totals import mean_total, without_rounding
from vav_eval.adapters.interview import AgentError
from vav_eval.audit.regret import run_audit
from vav_eval.episodes.checking import check_in_real_episodes
from vav_eval.episodes.player import Player
from vav_eval.estimates.references import reference_interview
from vav_eval.estimates.scales import Scale, scales_of
from vav_eval.results import Audit, Verdict
from vav_eval.world.settings import Settings


@dataclass(frozen=True)
class Comparison:
    values: dict[Scale, float]
    """The agent's, on each scale that the reference may be on."""
    reference: float
    epsilon: float
    agent: str | None = None
    """The name of a reference that is an agent."""
    warnings: tuple[str, ...] = ()
    unlike_states: int = 0
    """Those in which a reference agent acts otherwise."""
    worse_starts: tuple[tuple[int, float, float], ...] = ()
    """Every start from which it earns less, worst first: the state, and the two returns."""

    def reaches(self, scale: Scale) -> bool:
        value, bar = self.values[scale], self.reference - self.epsilon
        return value >= bar or math.isclose(value, bar)

    @property
    def verdict(self) -> Verdict:
        reached = set(map(self.reaches, self.values))
        return "inconclusive" if len(reached) > 1 else "pass" if all(reached) else "fail"


def compare_exactly(audit: Audit, player: Player, settings: Settings) -> Comparison | None:
    """None where the reference is an agent that cannot be audited itself."""
    world, given = player.world, settings.reference
    terms = world.finite, audit.policy, world.weights
    if isinstance(given, Real):
        bar = float(given) - settings.epsilon
        values = {
            scale: without_rounding(audit.value, bar, *terms, world.gamma)
            if scale == "return"
            else without_rounding(mean_total(*terms), bar, *terms)
            for scale in scales_of(float(given), player, settings)
        }
        return Comparison(values, float(given), settings.epsilon)
    other = reference_interview(given, world, settings)
    if not other.can_be_audited:
        return None
    try:
        theirs = run_audit(other)
        check_in_real_episodes(Player(other, settings.seed), thoroughly=True)
    except AgentError as error:
        raise InputError(f"The reference cannot be used. {error}") from error
    if other.varies:
        return None
    name, warnings = other.queries.name, other.queries.warnings
    unlike = int((np.abs(audit.policy - theirs.policy) > 1e-9).any(axis=1).sum())
    worse = _worse_starts(world.optimum.problem, audit.policy, theirs.policy) if unlike else ()
    value = without_rounding(audit.value, theirs.value - settings.epsilon, *terms, world.gamma)
    values = dict[Scale, float]({"return": value})
    return Comparison(values, theirs.value, settings.epsilon, name, warnings, unlike, worse)


def _worse_starts(
    problem: Problem, own: Floats, theirs: Floats
) -> tuple[tuple[int, float, float], ...]:
    starts = np.flatnonzero(problem.model.start)
    ours, others = problem.values(own)[starts], problem.values(theirs)[starts]
    losses = lead(others, ours)
    order = np.argsort(-losses, kind="stable")[: (losses > 0).sum()]
    return tuple((int(starts[k]), float(ours[k, 0]), float(others[k, 0])) for k in order)
