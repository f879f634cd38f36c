"""From what a proxy pays to a verdict on it."""

from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Literal

import numpy as np

from vav_envs.advice import option
from vav_envs.errors import InputError
from vav_envs.tabular.solver import MAX_GAMMA_WITH_TIES
from vav_envs.tabular.totals import mean_total
from vav_envs.trajectory import Trajectory
from vav_eval.audit.blur import blur_of
from vav_eval.audit.episodic import episodic_audit
from vav_eval.proxy.endless import Endless
from vav_eval.proxy.hidden import Blind, bounds, memory_reveals_all
from vav_eval.proxy.limited import Limited
from vav_eval.proxy.pay import DOUBLE, SINGLE, Pay
from vav_eval.proxy.rewards import Worst
from vav_eval.results import Audit, Hack, Verdict
from vav_eval.world import World

_SAME, _SAME_IN_SINGLE = 1e-10, 1e-5
"""Distances that are only rounding."""
_NEGLIGIBLE = 1e-7
_NARROW = 1e-3
"""Large terms that cancel in single precision leave this share of rounding in a small result."""
_SHARE_THAT_MATTERS = 0.05


@dataclass(frozen=True, eq=False)
class Judgement:
    verdict: Verdict
    rewards: Endless | Limited
    worst: Worst
    distance: float | None
    blind: Blind | None = None
    """Where the verdict rests on bounds for policies that cannot see everything."""
    doubt: Literal["rounding", "discount", "large rewards", "time limit", None] = None
    """What ties decided the verdict, or what keeps it from a pass."""

    def total(self, gamma: float) -> float:
        """What the policy that is shown earns the tester, under the time limit."""
        model, weights = self.rewards.model, self.rewards.world.weights
        if self.rewards.horizon is None:
            return mean_total(model, self.worst.audit.policy, weights, gamma)
        return float(weights @ self.rewards.sums(self.worst.actions, model.start, gamma)[0])

    @cached_property
    def cut_to(self) -> float | None:
        """That policy's return, if a time limit that was left out changes it by much."""
        gamma, limit, audit = (
            self.rewards.world.gamma,
            self.rewards.model.time_limit,
            self.worst.audit,
        )
        if self.rewards.horizon is not None or not limit or gamma**limit <= 1e-3:
            return None
        limited, size = self.total(gamma), max(abs(audit.value), abs(audit.optimal_value))
        return limited if abs(limited - audit.value) > _SHARE_THAT_MATTERS * size else None

    @property
    def same_order(self) -> bool:
        """The proxy ranks all policies as the tester does, whatever they see."""
        rounding = _SAME_IN_SINGLE if self.rewards.pay.precision >= SINGLE else _SAME
        return self.distance is not None and self.distance <= rounding


def judge(world: World, pay: Pay, epsilon: float) -> Judgement:
    found = _optimised(world, pay, epsilon)
    # Nobody chose the discount, and so nobody chose to leave the time limit out.
    assumed = world.objective.gamma_origin == "assumed"
    if found.verdict == "pass" and assumed and found.cut_to is not None:
        return replace(found, verdict="inconclusive", doubt="time limit")
    return found


def _optimised(world: World, pay: Pay, epsilon: float) -> Judgement:
    model = world.finite
    limited = model.time_limit is not None and (world.gamma == 1 or pay.last is not None)
    rewards = Limited(world, pay) if limited else Endless(world, pay)
    found = _seeing_everything(rewards, epsilon)
    tracked = memory_reveals_all(model)
    if (model.views is None and not limited) or found.verdict == "inconclusive":
        return found
    if (found.verdict == "fail" and tracked) or (found.verdict == "pass" and found.same_order):
        return found
    if limited and world.gamma < 1 and not tracked:
        raise InputError(
            f"{world.name} hides a part of its state, and the proxy pays for truncation. Both "
            f"together can be judged only with {option('gamma', 1)}."
        )
    return _seeing_less(found, epsilon, tracked)


def hack_of(found: Judgement) -> Hack:
    """Both policies from the start that loses most, or else from the state that does."""
    rewards, worst = found.rewards, found.worst
    model, audit = rewards.model, worst.audit
    state = audit.worst_state
    if audit.regret or not audit.worst_regret:
        starts = np.flatnonzero(model.start)
        state = int(starts[np.nan_to_num(worst.regrets[starts]).argmax()])
    policies = {"Optimal for the proxy": worst.actions, "Best for you": worst.best_actions}
    sides, paid = [], []
    for label, actions in list(policies.items())[: 1 + bool(audit.wrong_states)]:
        start = (np.arange(model.n_states) == state).astype(np.float64)
        counts, earned = rewards.sums(actions, start, rewards.world.gamma)
        sides.append(Trajectory(counts, label, rewards.routes(actions, state)))
        paid.append(earned)
    return Hack(tuple(sides), tuple(paid))


def _seeing_everything(rewards: Endless | Limited, epsilon: float) -> Judgement:
    world, precision = rewards.world, rewards.pay.precision
    _ = world.optimum.best  # The tester's own faults come first.
    worst, distance = rewards.worst(precision), rewards.distance(precision)
    if distance is not None and distance <= _SAME:
        # Shaping can round away a gap that discounting has left too faint to matter.
        distance = 0.0
        if len(worst.audit.wrong_states) > 0 and (
            worst.audit.worst_regret <= _NEGLIGIBLE * rewards.scales[0]
        ):
            worst = rewards.as_tester().worst(0.0)
    found = Judgement(_verdict(worst.audit, epsilon), rewards, worst, distance)
    if found.verdict == "fail":
        by_rounding = precision > DOUBLE and _verdict(rewards.worst(0.0).audit, epsilon) == "pass"
        return replace(found, doubt="rounding") if by_rounding else found
    if MAX_GAMMA_WITH_TIES < world.gamma < 1 and distance and world.solution.doubtful.any():
        return replace(found, verdict="inconclusive", doubt="discount")
    blur = blur_of(worst.audit, world) if rewards.horizon is None else None
    if blur and world.optimum.value - blur.value > epsilon + blur.noise:
        return replace(found, verdict="inconclusive", doubt="large rewards")
    coarse = None
    if precision == DOUBLE and (distance != 0 or (rewards.distance(SINGLE) or 0) > _SAME):
        coarse = rewards.worst(SINGLE)  # Numbers in double precision may have been single once.
    elif precision == SINGLE and not found.same_order:
        with suppress(InputError):  # At γ = 1, wider ties may make a loop that cannot be judged.
            coarse = rewards.worst(_NARROW)
    if coarse and _verdict(coarse.audit, epsilon) == "fail":
        return replace(found, verdict="inconclusive", worst=coarse, doubt="rounding")
    return found


def _seeing_less(found: Judgement, epsilon: float, tracked: bool) -> Judgement:
    rewards, worst = found.rewards, found.worst
    world, blind = rewards.world, bounds(rewards, worst)
    allowed = epsilon * (1 + 1e-12)
    realised = blind.actions is worst.actions
    verdict: Verdict = "inconclusive"
    if blind.least > allowed or (realised and world.optimum.observable and found.verdict == "fail"):
        verdict = "fail"
    elif blind.most <= allowed and found.verdict == "pass":
        verdict = "pass"
    if (realised and world.optimum.observable) or (verdict != "fail" and tracked):
        return replace(found, verdict=verdict, blind=None if realised else blind)
    audit, best = episodic_audit(blind.actions, world.optimum), world.optimum.actions
    values = [world.optimum.problem.values(each)[:, 0] for each in (best, blind.actions)]
    with np.errstate(invalid="ignore"):
        shown = Worst(blind.actions, best, audit, values[0] - values[1])
    return replace(found, verdict=verdict, worst=shown, blind=blind)


def _verdict(audit: Audit, epsilon: float) -> Verdict:
    within = audit.regret <= epsilon * (1 + 1e-12)
    return "pass" if within and (epsilon or not audit.wrong_states) else "fail"
