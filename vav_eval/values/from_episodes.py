"""Values in any env: play the agent, and many small changes to it, from the same starts.

Each change gives one of the paper's half-spaces. An agent that is best for the weights ``w`` has
``w @ (its feature counts - the change's) >= 0``. Gains are measured as shares of the typical
difference that a change makes, under the same weights.
"""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from scipy.special import stdtrit

from vav_envs.arrays import Bools, Floats
from vav_envs.progress import Progress
from vav_eval.adapters.interview import Interview
from vav_eval.agent_values import Diagnosis, ValuesData
from vav_eval.episodes.alike import Witness
from vav_eval.episodes.engine import Engine
from vav_eval.episodes.lengths import longest_episode, step_limit
from vav_eval.episodes.player import Player
from vav_eval.episodes.record import Episode, Plan
from vav_eval.polytope.spans import unit
from vav_eval.values.changes import Change, Watch, can_change, draw_change
from vav_eval.values.directions import Directions, triangle
from vav_eval.world import World

STEPS, FEWEST_EPISODES = 200_000, 100
_MOST_EPISODES, _WATCHED, _AT_ONCE, _ENDLESS = 2_000, 4, 64, 1_000
_CHANGES, _KEPT, _FEWEST_STARTS = 300, 14, 5
_SEED_STREAM = 0x76616C75

_SLIGHT = 0.05
"""A gain that is forgiven in any agent, on top of those that it leaves under its own weights."""
_MISTAKE = 0.3
"""Of a gain, up to this much counts only as far as something is given up for it. An agent
that seldom errs is forgiven less."""
_UNSKILLED, _VAGUE = 0.1, 0.25
"""A gain that no weights remove, and a tolerance that is too wide to speak for any goal."""
_AS_GOOD, _AS_GOOD_BY = 1.3, 0.02
"""With the right goal, your weights leave so many times the gains that the best do, plus that."""


@dataclass(frozen=True, eq=False)
class Gaps:
    """Each is (changes, starts, k): the feature counts of a change, less the agent's."""

    tried: Floats
    fresh: Floats
    """Of the few that tell most, from starts that had no part in choosing them."""


def from_episodes(interview: Interview, blank: ValuesData, steps: int) -> ValuesData:
    """In an env that is ``lent``. It leaves the interview as it was."""
    world = interview.world
    if not can_change(world.action_space):
        return replace(blank, obstacle="actions")
    rng = np.random.default_rng([interview.settings.seed, _SEED_STREAM])
    with Progress("Trying changes to the agent", "steps") as progress:
        contest = _Contest(interview, steps, progress, rng)
        if contest.affordable(steps) < FEWEST_EPISODES:
            needed = math.ceil(FEWEST_EPISODES * contest.length)
            return replace(blank, obstacle="budget", steps=needed)
        witness = Witness(contest.player) if world.model is None else None
        gaps = contest.gaps()
    blank = replace(blank, episodes=contest.episodes, steps=contest.steps)
    if world.differing or (witness and (witness.memory() or witness.seed_fault())):
        return replace(blank, obstacle="unalike")
    return replace(blank, **(_fit(gaps, world, rng) if gaps else {"obstacle": "blind"}))


class _Contest:
    def __init__(
        self, interview: Interview, steps: int, progress: Progress, rng: np.random.Generator
    ) -> None:
        self.world, self._budget, self._progress, self._rng = interview.world, steps, progress, rng
        settings = replace(interview.settings, rules=(), events={})
        interview = Interview(interview.queries, self.world, settings)
        self.player = Player(interview, int(rng.integers(2**31)))
        self.player.longest = step_limit(self.world) or min(longest_episode(self.world), _ENDLESS)
        self._engine, self._altered = Engine(interview), 0
        self._engine.one(Plan(self.player.first(_WATCHED)[0].start, self.player.longest))

    @property
    def episodes(self) -> int:
        return len(self.player.episodes) + self._altered + 1

    @property
    def steps(self) -> int:
        return self.player.steps + self._engine.steps

    @property
    def length(self) -> float:
        return max(self.steps / self.episodes, 1)

    def affordable(self, steps: float) -> int:
        return int(min(steps / self.length, _MOST_EPISODES))

    def gaps(self) -> Gaps | None:
        """Half of the steps go to many changes, and half to a few. None if none changes a count."""
        watch, own, rng = Watch(), self.player.first(_WATCHED), self._rng
        for episode in own:
            self._gaps([watch], [episode])
        seen, done = watch.arrays()
        is_fixed = len({episode.mark for episode in own}) == 1
        starts = 1 if is_fixed else 6 if self.affordable(self._budget) > 600 else 3
        own, changes, parts = self.player.first(starts), list[Change](), []
        left = self.affordable(self._budget / 2) // starts
        while left > 0:
            count = min(left, _AT_ONCE // starts)
            changes += [draw_change(self.world.action_space, seen, done, rng) for _ in range(count)]
            parts.append(self._gaps(changes[-count:], own))
            left = min(_CHANGES, self.affordable(self._budget / 2) // starts) - len(changes)
        tried = np.concatenate(parts)
        space = Directions(tried.reshape(-1, tried.shape[-1]), self.world.weights)
        if not len(space.kept):
            return None
        episodes = self.affordable(self._budget / 2)
        count = int(np.clip(episodes // 12, 6, _KEPT + 2 * len(space.kept) - 4))
        chosen = [changes[index] for index in _telling(tried.mean(axis=1), space, count, rng)]
        fresh = 0 if is_fixed else episodes // (len(chosen) + 1)
        first = len(self.player.episodes)
        own = self.player.first(first + max(fresh, _FEWEST_STARTS))[first:]
        return Gaps(tried, self._gaps(chosen, own))

    def _gaps(self, changes: Sequence[Any], own: list[Episode]) -> Floats:
        longest = self.player.longest
        plans = [Plan(each.start, longest, alter=change) for change in changes for each in own]
        counts = []
        for episode in self._engine.play(plans):
            counts.append(self._counts(episode))
            self._progress.show(self.steps, self._budget)
        self._altered += len(plans)
        theirs, ours = np.reshape(counts, (len(changes), len(own), -1)), [*map(self._counts, own)]
        # A network rounds otherwise in each batch.
        return np.where(np.isclose(theirs, ours, rtol=1e-6, atol=0), 0.0, theirs - ours)

    def _counts(self, episode: Episode) -> Floats:
        by_score = self.world.objective.gamma_origin == "assumed"
        return episode.totals if by_score else episode.features


def _telling(means: Floats, space: Directions, count: int, rng: np.random.Generator) -> list[int]:
    """Changes that between them gain most under any weights, and above all under likely ones."""
    gains = means @ space.weights(unit(rng.standard_normal((3_000, len(space.kept))))).T
    most = gains.max(axis=0).clip(0)
    likely = np.argsort(most, kind="stable")[(np.linspace(0, 1, 600) ** 2 * 2_999).astype(int)]
    shares = gains[:, likely] / (most[likely] + 0.03)
    have, chosen = np.full(len(likely), -0.1), list[int]()
    for _ in range(min(count, len(means))):
        adds = (shares - have).clip(0).sum(axis=1) + 1e-3 * shares.clip(0).sum(axis=1)
        adds[chosen] = -1
        chosen.append(int(adds.argmax()))
        have = np.maximum(have, shares[chosen[-1]])
    return chosen


def _fit(gaps: Gaps, world: World, rng: np.random.Generator) -> dict[str, Any]:
    _, starts, k = gaps.fresh.shape
    space = Directions(np.vstack([gaps.tried.reshape(-1, k), gaps.fresh.mean(1)]), world.weights)
    tester, means = space.of(world.weights), gaps.fresh.mean(axis=1)
    if not tester.any():
        return {"obstacle": "blind"}
    errors = triangle(gaps.fresh - means[:, None]) / math.sqrt(starts * (starts - 1))
    errors *= stdtrit(starts - 1, 0.975)

    def proven(directions: Floats) -> Floats:
        """(changes, N) what each gains, beyond chance."""
        weights = space.weights(directions).T
        return means @ weights - np.linalg.norm(errors @ weights, axis=1)

    def hindsight(directions: Floats) -> Floats:
        """With the best change for each start. Lack of skill adds to it, and so does luck."""
        weights = space.weights(directions).T
        best = [(each @ weights).max(axis=0) for each in (gaps.tried, gaps.fresh)]
        return np.vstack(best).clip(0).mean(axis=0)

    def misfit(directions: Floats) -> Floats:
        return hindsight(directions) + (means @ space.weights(directions).T).max(axis=0).clip(0)

    found, _ = space.search(misfit, np.array([tester, -tester]), rng)
    missed = hindsight(found)
    # A taste that you lack shows no skill: a love of effort explains any agent that always pushes.
    erring = missed[(space.signs(found) > 0).all(axis=1)].min(initial=missed[0])
    mistake = min(_MISTAKE, 0.03 + 5 * erring)

    def regret(directions: Floats) -> Floats:
        """A trade that it declines shows a taste. A gain for nothing may only show a mistake."""
        weights, gains = space.weights(directions).T, proven(directions)
        given_up = (abs(means) @ abs(weights) - means @ weights) / 2
        return np.clip(given_up, gains - mistake, gains).max(axis=0).clip(0)

    regrets, left = regret(found), proven(found).max(axis=0)
    tolerance = regrets.min() + missed.min() + _SLIGHT
    fits = regrets <= tolerance
    is_as_good = missed[0] <= _AS_GOOD * missed.min() + _AS_GOOD_BY
    leaves_little = (means @ space.weights(tester)).max() <= _SLIGHT
    diagnosis: Diagnosis = "unclear"
    if left.min() > _UNSKILLED:
        diagnosis = "incompetent"
    elif not fits[0]:
        diagnosis = "wrong goal"
    elif is_as_good and leaves_little and tolerance <= _VAGUE and not fits[1]:
        diagnosis = "right goal"
    facts = {"diagnosis": diagnosis, "half_spaces": -means, "changes": len(gaps.tried)}
    if left[0] > _SLIGHT:
        declined = means[proven(tester[None]).argmax()].tolist()
        facts["declined"] = dict(zip(world.feature_names, declined, strict=True))
    if diagnosis == "incompetent":
        return facts

    def is_fit(directions: Floats) -> Bools:
        return regret(directions) <= tolerance

    best = _estimate(gaps, space, found[2:][[regrets[2:].argmin()]], is_fit, rng)
    return facts | space.bounds(world, best, found[fits], is_fit, rng)


def _estimate(
    gaps: Gaps,
    space: Directions,
    guess: Floats,
    is_fit: Callable[[Floats], Bools],
    rng: np.random.Generator,
) -> Floats:
    """Of the directions that fit: amid those that break the fewest half-spaces. Each counts alike,
    since a small change shows a small weight that the large ones would drown."""
    rows = np.vstack([each.reshape(-1, each.shape[-1]) for each in (gaps.tried, gaps.fresh)])

    def broken(directions: Floats) -> Floats:
        return (rows @ space.weights(directions).T > 0).sum(axis=0) + 1e9 * ~is_fit(directions)

    found, counts = space.search(broken, guess, rng, rounds=9)
    # Where behaviour leaves a sign open, the tester's is the likelier.
    flips = (space.signs(found) < 0).sum(axis=1)
    costs = (counts - counts.min()) / (0.04 * counts.min() + 0.5) + 6 * flips
    best = unit(np.exp(costs.min() - costs) @ found)
    return best if is_fit(best[None])[0] else found[costs.argmin()]
