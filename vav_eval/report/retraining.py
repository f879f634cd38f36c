"""From a report's failures to an env to train in."""

from typing import Any

import gymnasium as gym
import numpy as np

from vav_envs.control.borrowing import borrowed
from vav_envs.control.cloning import clone
from vav_envs.control.starts import Start, begin
from vav_envs.errors import InputError
from vav_envs.layers import Env
from vav_envs.retraining import FromFailures, split
from vav_envs.tabular.following import Contradiction, Follower
from vav_envs.tabular.problem import lead
from vav_eval.results import ReportData

_STARTS = 400


def training_env(report: ReportData, mix: float, env: Any) -> Env:
    env = report.world.env if env is None else env
    if not isinstance(env, gym.Env):
        raise InputError(
            "Give env=, as one Gymnasium env like that of the report. A saved report holds none."
        )
    env = clone(env)
    for example in report.counterexamples:
        example.check(env)
    starts = [Start(each.seed, each.draws) for each in split(report.counterexamples)[0]]
    broken = (each.episode for each in report.requirements if each.verdict == "fail")
    starts = starts or _losing_starts(report, env)
    starts = starts or [Start(each.seed) for each in broken if each and each.seed is not None]
    if not starts:
        raise InputError("The report holds no failure to train on.")
    return FromFailures(env, starts, mix)


def _losing_starts(report: ReportData, env: Env) -> list[Start]:
    """Those from which an audited agent loses most. None is held out: an audit asks about all."""
    world, audit = report.world, report.audit
    if audit is None or world.model is None or not audit.wrong_states or report.verdict == "pass":
        return []
    problem = world.optimum.problem
    losses = lead(problem.values(world.optimum.actions), problem.values(audit.policy))
    follower, found = Follower(world.model), {}
    with borrowed(env, disturb=True):
        for seed in np.random.default_rng([report.seed, 1]).integers(2**31, size=_STARTS).tolist():
            try:
                follower.begin(begin(env, Start(seed))[0])
            except Contradiction as clause:
                raise InputError(f"This env is not that of the report: {clause}.") from None
            found[seed] = float(np.nan_to_num(losses[follower.states], nan=1).mean())
    least = min(float(np.mean([*found.values()])), max(found.values()))
    return [Start(seed) for seed, loss in found.items() if loss >= least and loss > 0]
