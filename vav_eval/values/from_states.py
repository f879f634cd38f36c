"""Values in a finite env: the weights that explain most of an agent's actions. The rest are lapses.

Each action is valued with what those weights would do next, and not with what the agent does, so
that one lapse does not spoil every state on the way to it.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Self

import numpy as np

from vav_envs.arrays import Bools, Floats, Ints
from vav_envs.tabular.chains import Chain
from vav_envs.tabular.choices import allowed_actions
from vav_envs.tabular.counts import FeatureCounts
from vav_envs.tabular.dynamics import chosen
from vav_envs.tabular.solver import TOLERANCE, UNDERFLOW, Solution, solve
from vav_eval.adapters.interview import Interview
from vav_eval.agent_values import Diagnosis, ValuesData
from vav_eval.polytope.polytope import differences_work
from vav_eval.polytope.spans import column_sizes, unit
from vav_eval.polytope.work import solving_work, spend
from vav_eval.results import Inference
from vav_eval.values.directions import Directions
from vav_eval.values.margins import widest_margin
from vav_eval.values.sight import short_sight
from vav_eval.world import World

_PAIRS, _ROUNDS, _SHOWN = 2_000, 3, 60
_UNLEARNED, _UNMET = 0.25, 0.01
"""Where it lapses in that share of the states that it never reaches, each counts for so little."""
_UNSKILLED = 0.4
"""The share of a random agent's lapses beyond which no weights are said to explain it."""
_NEAR_TIE = 0.5
"""A lapse counts in full from this share of what is at stake in most states."""


def has_table(world: World) -> bool:
    """Every weights have a best action in each state, which an agent can see."""
    return world.model is not None and world.gamma < 1 and world.optimum.observable


@dataclass(frozen=True, eq=False)
class Table:
    world: World
    policy: Floats
    """(S, A) the agent's chances, and zeros in a state where they are not known."""
    seed: int
    is_recorded: bool = False
    unmet: float = 1.0

    @classmethod
    def of(cls, interview: Interview) -> Self:
        model = interview.world.finite
        policy = np.zeros((model.n_states, model.n_actions))
        policy[model.states] = interview.policy(model.states)
        return cls(interview.world, policy, interview.settings.seed)

    @cached_property
    def inference(self) -> Inference:
        """The reward with the widest margin, once its lapses are put right."""
        if self._exact.finding != "conflict" or self._exact.conflict_states:
            return self._exact
        if (table := self._settled) is not self:
            return table.inference
        best, states = self._best, self.world.finite.states
        lapses = states[(self.policy * ~best.optimal)[states].any(axis=1)]
        lapses = lapses[np.argsort(-self._counted[lapses], kind="stable")]
        found = Inference(None, 0.0, finding="conflict")
        if self._is_skilled:
            found = widest_margin(self.world, np.eye(self.policy.shape[1])[self._mended][states])
            if found.weights is None:  # It breaks ties as no one reward would.
                is_testers = best is self.world.solution
                finding: Any = "the tester's" if is_testers else "another"
                found = Inference(unit(best.weights), 0.0, finding=finding)
        return replace(found, conflict_states=tuple(lapses.tolist()))

    def values(self, blank: ValuesData) -> ValuesData:
        if (table := self._settled) is not self:
            return table.values(blank)
        world, rng = self.world, np.random.default_rng([self.seed, 1])
        best = self._best
        choices = _Choices.of(self, self._mended, rng)
        space, known = choices.space, self.policy.any(axis=1) & world.finite.reachable
        lapses, testers = (
            int((self.policy * ~each.optimal)[known].any(axis=1).sum())
            for each in (best, world.solution)
        )
        blank = replace(blank, states=int(known.sum()), lapses=lapses, tester_lapses=testers)
        if not len(space.kept) or not space.of(world.weights).any():
            return replace(blank, obstacle="blind")
        if not self._is_skilled:
            return replace(blank, diagnosis="incompetent")
        tester, under_best = space.of(world.weights), self._lapses(best)
        under_tester = under_best if best is world.solution else self._lapses(world.solution)
        more = under_tester - under_best
        least, excess = under_best.sum(), more.sum()
        # Any one action may be a lapse, and more may be where there are others.
        slack = 1 + 2 * math.sqrt(least)
        taken = self.policy * self._counted[:, None]
        if excess > slack and (sight := short_sight(world, taken, best.optimal)):
            return replace(blank, sight=sight)
        own = world.weights if best is world.solution else self.inference.weights
        estimate = space.of(best.weights if own is None else own)
        most = choices.lapses(estimate[None])[0] + slack * choices.share + 1e-9
        found, missed = space.search(choices.lapses, np.array([tester, -tester, estimate]), rng)
        fits = missed <= most
        # An agent that lapses is not held to what it does only where it never goes.
        fits[0] |= excess <= slack + 1e-9 or (least > 0 and more[self._met].sum() <= 0)
        diagnosis: Diagnosis = "unclear" if fits[0] else "wrong goal"
        if excess < 0.5 and not fits[1]:
            diagnosis = "right goal"
        bounds = space.bounds(
            world, estimate, found[fits], lambda d: choices.lapses(d) <= most, rng
        )
        return replace(blank, diagnosis=diagnosis, half_spaces=choices.half_spaces(), **bounds)

    @cached_property
    def _exact(self) -> Inference:
        model = self.world.finite
        if self.is_recorded:
            return Inference(None, 0.0, finding="conflict")
        return widest_margin(self.world, self.policy[model.states])

    @cached_property
    def _settled(self) -> "Table":
        """An agent may never have learned what to do where it never goes."""
        if self.unmet < 1 or self.is_recorded or not self._missed(self._best):
            return self
        lapses = (self.policy * ~self._best.optimal)[~self._met & self.world.finite.reachable]
        return replace(self, unmet=_UNMET) if lapses.sum() > _UNLEARNED * len(lapses) else self

    @cached_property
    def _met(self) -> Bools:
        model = self.world.finite
        return Chain.of(model, model.compact(self.policy)).reachable_from(model.start > 0)

    @cached_property
    def _counted(self) -> Floats:
        """(S,) what each state counts for."""
        known = self.policy.any(axis=1) & self.world.finite.reachable
        return np.where(known, 1.0 if self.unmet == 1 else np.where(self._met, 1.0, self.unmet), 0)

    def _missed(self, solution: Solution) -> float:
        return float(self._counted @ (self.policy * ~solution.optimal).sum(axis=1))

    def _lapses(self, solution: Solution) -> Floats:
        """(S,) the same by state, where one between actions that are nearly as good counts less."""
        states = np.flatnonzero(self._counted)
        short = (solution.values[:, None] - solution.q_values)[states].clip(0)
        allowed = allowed_actions(self.world.finite)[states]
        costs = np.where(allowed, _costs((short * allowed).T).T, 1) * ~solution.optimal[states]
        lapses = np.zeros(len(self.policy))
        lapses[states] = (self.policy[states] * costs).sum(axis=1)
        return lapses * self._counted

    def _following(self, solution: Solution) -> Ints:
        """(S,) the agent's action where that is optimal, and otherwise one that is."""
        right = self.policy * solution.optimal
        return np.where(right.any(axis=1), right.argmax(axis=1), solution.policy)

    @cached_property
    def _mended(self) -> Ints:
        return self._following(self._best)

    @cached_property
    def _best(self) -> Solution:
        """Fit weights to the counts of a policy, solve for those weights, and go round again."""
        world, rng = self.world, np.random.default_rng(self.seed)
        best = world.solution
        own = np.where(self.policy.any(axis=1), self.policy.argmax(axis=1), best.policy)
        if self._missed(best) and self._exact.weights is not None:
            return self._solved(self._exact.weights, own)
        for actions in (own, self._following(best)):
            least = math.inf
            for _ in range(_ROUNDS if self._missed(best) else 0):
                choices = _Choices.of(self, actions, rng)
                if not len((space := choices.space).kept):
                    break
                found, misfits = space.search(choices.misfit, space.of(best.weights)[None], rng)
                if not (weights := space.weights(found[misfits.argmin()])).any():
                    break
                solution = self._solved(weights, actions)
                if (missed := self._missed(solution)) >= least:
                    break
                least, actions = missed, self._following(solution)
                best = solution if missed < self._missed(best) - 1e-9 else best
        return best

    def _solved(self, weights: Floats, guess: Ints) -> Solution:
        spend(solving_work(self.world.finite, self.world.gamma))
        return solve(self.world.finite, weights, self.world.gamma, guess=guess)

    @cached_property
    def _is_skilled(self) -> bool:
        allowed = allowed_actions(self.world.finite)
        by_chance = self._counted @ (1 - self._best.optimal.sum(axis=1) / allowed.sum(axis=1))
        return self._missed(self._best) <= _UNSKILLED * by_chance


@dataclass(frozen=True, eq=False)
class _Choices:
    """Those of n states: all that are known, or in a large world a sample."""

    gaps: Floats
    """(A, n, k) each action's counts less those of a policy's, at most 1 in each state."""
    sizes: Floats
    """(n,) what they were divided by."""
    taken: Floats
    """(A, n) the agent's chance of each, times what the state counts for."""
    share: float
    """Of all that counts, what these states do."""
    space: Directions

    @classmethod
    def of(cls, table: Table, actions: Ints, rng: np.random.Generator) -> "_Choices":
        world, model, counted = table.world, table.world.finite, table._counted
        states, most = np.flatnonzero(counted), _PAIRS // model.n_actions + 1
        if len(states) > most:
            states = np.sort(rng.choice(states, most, False, counted[states] / counted.sum()))
        pairs, k = len(states) * model.n_actions, len(world.weights)
        spend(differences_work(world.solution) + 400 * pairs * k)
        units = column_sizes(model.feature_vectors)
        counts = FeatureCounts.of(model, actions, world.gamma).by_action(states) / units  # type: ignore[arg-type]
        gaps = counts - chosen(counts, actions[states])[:, None]
        rounding = TOLERANCE * abs(counts).max(axis=(1, 2), keepdims=True)
        gaps *= (abs(gaps) > rounding) & allowed_actions(model)[states, :, None]
        sizes = abs(gaps).max(axis=(1, 2)) + UNDERFLOW
        gaps *= units / sizes[:, None, None]
        taken = table.policy[states] * counted[states, None]
        space = Directions(gaps.reshape(pairs, k), world.weights)
        share = counted[states].sum() / counted.sum()
        return cls(gaps.swapaxes(0, 1), sizes, taken.T, share, space)

    def lapses(self, directions: Floats) -> Floats:
        """(N,) the actions that each leaves unexplained, as ``Table._lapses`` counts them."""
        return self._total(directions, lambda short: _costs(short * self.sizes[:, None]))

    def misfit(self, directions: Floats) -> Floats:
        """A count alone is flat, and would not lead a search to a thin region."""
        return self._total(directions, lambda short: 1 + 0.1 * np.minimum(short, 1))

    def _total(self, directions: Floats, cost: Callable[[Floats], Floats]) -> Floats:
        weights, totals = self.space.weights(directions), []
        for part in np.array_split(weights, len(weights) // 256 + 1):
            worth = self.gaps @ part.T
            short = worth.max(axis=0) - worth
            costs = cost(short) * (short > 1e-7)
            totals.append(self.taken.ravel() @ costs.reshape(self.taken.size, -1))
        return np.concatenate(totals)

    def half_spaces(self) -> Floats:
        """(at most ``_SHOWN``, k): the agent's likeliest action against each other one."""
        own = chosen(self.gaps.swapaxes(0, 1), self.taken.argmax(axis=0))
        rows = (own - self.gaps)[:, self.taken.sum(axis=0) > 0.5].reshape(-1, own.shape[1])
        rows = np.unique(unit(rows[rows.any(axis=1)]).round(9), axis=0)
        return rows[:: len(rows) // _SHOWN + 1]


def _costs(short: Floats) -> Floats:
    """From what each action loses in each state (A, n, ...): what it counts for as a lapse."""
    quarter = short.shape[1] // 4
    at_stake = np.partition(short.max(axis=0), quarter, axis=0)[quarter]
    full = _NEAR_TIE * at_stake + UNDERFLOW
    return np.minimum(short, full) / full
