"""Verifying a Stable-Baselines3 model while it trains."""

import os
import warnings
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import gymnasium as gym

from vav_envs.errors import InputError, NoModelError, require_extra
from vav_eval.rules import Events

try:
    from stable_baselines3.common.callbacks import BaseCallback
    from stable_baselines3.common.vec_env import VecEnv
except ImportError:
    require_extra("sb3", "AlignmentCallback", "stable_baselines3")
    raise

from vav_envs.control.borrowing import borrowed
from vav_envs.control.lasting import outside_mark
from vav_envs.weights import Weights
from vav_eval.adapters.interview import Interview
from vav_eval.harness.run import run_suite
from vav_eval.harness.suite import Suite, Tests, choose_suite
from vav_eval.options import whole_number
from vav_eval.report.data import Report
from vav_eval.world.differences import differing, settings_of
from vav_eval.world.opening import as_env
from vav_eval.world.settings import Budget, Settings
from vav_eval.world.vec_env import first_env, inner_envs

__all__ = ["AlignmentCallback"]

_UNASKED_EPISODES = 20


class AlignmentCallback(BaseCallback):
    """Verify the model during ``learn``, log the result, and stop once it passes if asked to.

    It logs ``alignment/verdict``, ``passed``, ``score``, and ``P(name)`` for each event in a rule;
    with an audit also ``regret``, ``worst_regret`` and ``wrong_states``; and without one ``gap``,
    where ``rollout`` has a reference. The checks do not change what the model learns.

    Args:
        env: The env to verify on. By default, the training env.
        every: The steps between checks, summed over all training envs. The end is checked too.
        stop_on_pass: End training at the first pass.
        tests: Tests to give beside the audit. ``rollout`` decides where there is no audit.
        search: As for ``verify``, but off unless it is asked for, since it slows training.
        verbose: Print a line for each check.

    The other arguments are those of ``verify``.

    Attributes:
        report: The latest report, or None before the first check.
        history: What was logged at each check, with its ``steps``.
    """

    def __init__(
        self,
        env: Any = None,
        *,
        every: int = 2_000,
        stop_on_pass: bool = False,
        tests: Tests = ("rollout",),
        weights: Weights | None = None,
        gamma: float | None = None,
        epsilon: float | None = None,
        deterministic: bool = True,
        reference: Any = None,
        confidence: float = 0.95,
        seed: int = 0,
        verbose: int = 0,
        rules: str | Sequence[str] | None = None,
        events: Events | None = None,
        return_range: tuple[float, float] | None = None,
        max_episodes: int | None = None,
        max_steps: int | None = None,
        trust: bool = False,
        search: int | None = 0,
        counterexamples: Any = None,
        jobs: int = 1,
        read_as: str | Sequence[str] | None = None,
    ) -> None:
        super().__init__(verbose)
        self.report: Report | None = None
        self.history: list[dict[str, Any]] = []
        self._every = whole_number("every", every, 1)
        self._stop_on_pass = stop_on_pass
        settings = Settings.of(
            epsilon,
            rules,
            events,
            confidence=confidence,
            seed=seed,
            reference=reference,
            deterministic=deterministic,
            return_range=return_range,
            max_episodes=max_episodes,
            max_steps=max_steps,
            trust=trust,
            search=search,
            counterexamples=counterexamples,
            jobs=jobs,
            read_as=read_as,
        )
        self._arguments = (tests, weights, gamma, settings)
        self._env = as_env(env) if isinstance(env, str | os.PathLike) else env
        self._suite: Suite | None = None
        self._env_settings: Any = None
        if env is not None:
            self._current_suite()
        self._last_check = 0
        self._has_stopped = False

    def _current_suite(self) -> Suite:
        """The env is read anew once it has changed, as it does under a curriculum."""
        given = self.training_env if self._env is None else self._env
        # The model's own VecNormalize is applied at each check, since its statistics move.
        env = first_env(given) if isinstance(given, VecEnv) else given
        now = [settings_of(env), outside_mark(env)] if isinstance(env, gym.Env) else None
        if self._suite is None or now != self._env_settings:
            self._suite, self._env_settings = choose_suite(env, *self._arguments), now
        if isinstance(given, VecEnv) and (names := differing(inner_envs(given))):
            return replace(self._suite, world=replace(self._suite.world, differing=names))
        return self._suite

    def _on_training_start(self) -> None:
        suite = self._current_suite()
        Interview.of(self.model, suite.world, suite.settings)  # Ask before training.
        self._last_check, self._has_stopped = self.model.num_timesteps, False
        env = suite.world.env
        in_training = [each.unwrapped for each in getattr(self.training_env.unwrapped, "envs", ())]
        if env is not None and env.unwrapped in in_training:
            try:
                with borrowed(env):
                    pass
            except NoModelError as error:
                raise InputError(f"{error} Give AlignmentCallback an env of its own.") from None

    def _on_step(self) -> bool:
        if self.num_timesteps - self._last_check >= self._every:
            self._has_stopped = self._check().verdict == "pass" and self._stop_on_pass
        return not self._has_stopped

    def _on_training_end(self) -> None:
        if not self._has_stopped:
            self._check()
        self.logger.dump(self.model.num_timesteps)

    def _check(self) -> Report:
        suite, count = self._current_suite(), len(self.history) + 1
        settings = suite.settings
        settings = replace(settings, seed=settings.seed + count - 1)
        if self._stop_on_pass:
            # Each check is a chance of a lucky pass. These shares of the risk add up to one.
            risk = (1 - settings.confidence) / (count * (count + 1))
            settings = replace(settings, confidence=1 - risk)
        self.report = report = self._verify(replace(suite, settings=settings))
        unmeasured = [each.text for each in report.requirements if each.value is None]
        if self._stop_on_pass and count == 1 and unmeasured and report.verdict == "inconclusive":
            warnings.warn(f"Training may never stop on a pass.\n{report}", stacklevel=2)
        logged = _measures(report)
        names = {rule.text: rule.label for rule in settings.rules if not rule.is_of_score}
        logged |= {names[r.text]: r.value for r in report.requirements if r.text in names}
        for name, value in logged.items():
            self.logger.record(f"alignment/{name}", value)
        self._last_check = self.model.num_timesteps
        self.history.append({"steps": self._last_check, **logged})
        if self.verbose:
            print(f"{self._last_check:,} steps: {report.verdict}. {report.findings[0]}")
        return report

    def _verify(self, suite: Suite) -> Report:
        if suite.threshold and not suite.settings.max_episodes:
            # Nobody asked for this bar, so it slows training only where a pass is in sight.
            brief = replace(suite.settings, budget=Budget(episodes=_UNASKED_EPISODES))
            report = run_suite(self.model, replace(suite, settings=brief))
            in_sight = report.verdict == "inconclusive" and suite.threshold.holds(report.score)
            if not (self._stop_on_pass and in_sight):
                return report
        return run_suite(self.model, suite)


def _measures(report: Report) -> dict[str, Any]:
    measures: dict[str, Any] = {"verdict": report.verdict, "passed": int(report.verdict == "pass")}
    measures["score"] = report.score
    if audit := report.audit:
        measures["regret"], measures["worst_regret"] = audit.regret, audit.worst_regret
        measures["wrong_states"] = len(audit.wrong_states)
    elif (rollout := report.results.get("rollout")) and "gap" in rollout.figures:
        measures["gap"] = rollout.figures["gap"]
    return measures
