"""Looking in the tails: find failures under pushed draws, fit the pushes, and weigh anew."""

import math
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass

import numpy as np
from scipy.special import logsumexp

from vav_envs.arrays import Floats
from vav_envs.control.luck import Drawn, Pushes
from vav_envs.control.starts import Start
from vav_envs.errors import InputError, NoModelError
from vav_envs.progress import Progress
from vav_eval.adapters.interview import AgentError
from vav_eval.episodes.record import Episode
from vav_eval.episodes.weighed import Stake, Weighed
from vav_eval.search.tilting import Tilt, tempered
from vav_eval.search.trials import Trials

_PILOTS, _PILOT_STEPS = 4, 2_000
_ROUND, _REMEMBERED, _MOST_FITTED = 100, 3, 300
_FEW, _ELITE = 8, 0.12
_MATTERS = 0.01
"""The share of a pass's margin from which harm is weighed on fresh episodes."""
_FITTING = 0.4
_SETTLED = 20
"""The fit is done when its failures are worth so many with equal weights."""
_MOST_RAISED = 20
_AT_ONCE = 1_000
_MADE_COMMON = 0.1


@dataclass(frozen=True)
class Effort:
    episodes: int
    steps: float


@dataclass(frozen=True)
class _Round:
    episodes: list[Episode]
    drawn: list[Drawn]
    logs: Floats
    """Of their weights."""


class Tails:
    """For trials in an env that is ``ready_to_hold``. All that it plays goes into ``weighed``."""

    def __init__(self, trials: Trials, weighed: Weighed, rng: np.random.Generator) -> None:
        self._trials, self.weighed, self._rng = trials, weighed, rng
        self._rounds: list[_Round] = []
        self._tilt, self._length = Tilt({}, frozenset()), 1.0
        try:
            self._pilot()
        except (AgentError, InputError) as error:
            said = str(error).removeprefix("It ").rstrip(".")
            refused = isinstance(error, NoModelError)
            weighed.unheld = f"the env {said}" if refused else "the env fails when they are held"
            self._tilt = Tilt({}, frozenset())

    @property
    def can_push(self) -> bool:
        return bool(self._tilt.sites) and self.weighed.raised < _MOST_RAISED

    @property
    def in_steps(self) -> bool:
        return any(place[-1] for place, _ in self._tilt.sites)

    def pursue(self, stakes: Sequence[Stake], look: Effort, most: Effort) -> None:
        """A ``look`` for harm. What may matter is weighed, with the ``most`` effort in all."""
        begun, first = self._trials.steps, len(self.weighed.episodes)

        def left(effort: Effort, share: float = 1.0) -> int:
            steps = (share * effort.steps - (self._trials.steps - begun)) / self._length
            episodes = share * effort.episodes - (len(self.weighed.episodes) - first)
            return int(min(episodes, steps)) if self.can_push else 0

        size = min(max(left(look) // 4, _ROUND // 4), 2 * _ROUND)
        with Progress("Looking in the tails", "episodes", estimate=False) as progress:
            self._trials.engine.on_episode = lambda: progress.show(progress.done + 1)
            while True:
                count = left(most, _FITTING) * self._is_worth_fitting(stakes)
                if not any(map(self._may_matter, stakes)):
                    count = max(count, min(left(look), left(most, 2 * _FITTING)))
                if (count := min(size, count)) <= 0 or self._is_settled(stakes):
                    break
                self.refit(stakes)
                self.play(count)
            if any(map(self._may_matter, stakes)) and (count := left(most)) > 0:
                self.refit(stakes)
                self._play_fresh(count)
        self._trials.engine.on_episode, self.weighed.covers = lambda: None, self._covers

    def _covers(self, episode: Episode, cut: float) -> bool:
        """Its start's draws give such a score again, and are pushed for as much as the others."""
        luck, weighed = (*enumerate(episode.start.draws or ()),), self.weighed
        pairs = zip(weighed.episodes, weighed.weights, strict=True)
        heaviest = max((weight for each, weight in pairs if each.score < cut), default=0)
        start = Start(episode.seed, luck=luck, pushes=Pushes({}, self._tilt.whole))
        for again in self._played([start] * bool(luck)):
            weight = math.exp(self._tilt.log_weights([again.drawn])[0])
            return again.score < cut and weight <= min(2 * heaviest, _MADE_COMMON)
        return False

    def play(self, count: int) -> list[Episode]:
        """Those that ended, of so many more."""
        weighed, tilt, rng = self.weighed, self._tilt, self._rng
        played = list(self._played([self._start(tilt.sample(rng)) for _ in range(count)]))
        if not played:
            return []
        drawn = [each.drawn for each in played]
        logs = tilt.log_weights(drawn) + math.log(len(played) / count)
        for each in played:
            each.drawn = None
        self._rounds = [*self._rounds[-_REMEMBERED + 1 :], _Round(played, drawn, logs)]
        self._length = float(np.mean([max(each.length, 1) for each in played]))
        weighed.episodes += played
        weighed.weights += np.exp(logs).tolist()
        weighed.fresh = 0
        return played

    def refit(self, stakes: Sequence[Stake]) -> None:
        """To the latest episodes that do harm, or where too few do, to those that come nearest."""
        if not self._rounds:
            return
        episodes = [each for turn in self._rounds for each in turn.episodes]
        drawn = [each for turn in self._rounds for each in turn.drawn]
        logs = np.concatenate([turn.logs for turn in self._rounds])
        self._tilt = self._tilt.covering(drawn)
        weights, failed_at = np.zeros(len(logs)), np.zeros(len(logs), int)
        for stake in stakes:
            harms = _harms(stake, episodes)
            chosen, grades = harms > 0, np.nan_to_num(stake.grades(episodes), nan=np.inf)
            if chosen.sum() < _FEW:
                level = np.quantile(grades, _ELITE, method="lower")
                chosen |= (grades <= level) & (grades < np.median(grades))
                harms = np.ones(len(logs))
            if chosen.any():
                weights[chosen] += tempered(logs[chosen] + np.log(harms[chosen]))
                failed_at[chosen] = [_failure(episodes[i], stake) for i in np.flatnonzero(chosen)]
        if len(best := np.argsort(-weights)[: min(np.count_nonzero(weights), _MOST_FITTED)]):
            shares = weights[best] / weights[best].sum()
            self._tilt = self._tilt.fitted([drawn[i] for i in best], failed_at[best], shares)

    def _play_fresh(self, count: int) -> None:
        weighed = self.weighed
        first = len(weighed.episodes)
        while count > 0 and self.can_push:
            count -= (some := min(count, _AT_ONCE))
            self.play(some)
            weighed.fresh = len(weighed.episodes) - first

    def _latest(self, stake: Stake) -> list[Floats]:
        """For each remembered round: the logs of its weighed harms, as parts of their mean."""
        found = []
        for turn in self._rounds:
            harms = _harms(stake, turn.episodes)
            found.append(turn.logs[harms > 0] + np.log(harms[harms > 0] / len(harms)))
        return found

    def _may_matter(self, stake: Stake) -> bool:
        weighed = self.weighed
        harms = _harms(stake, weighed.episodes)
        return bool(harms.any() and np.mean(harms * weighed.weights) >= _MATTERS * stake.margin)

    def _is_worth_fitting(self, stakes: Sequence[Stake]) -> bool:
        """Harm that seems far too rare may only have been met in an unlikely way so far."""
        for stake in stakes:
            *before, last = [
                logsumexp(each) if len(each) else -np.inf for each in self._latest(stake)
            ] or [-np.inf]
            if last > max(before, default=-np.inf) + 2 or self._may_matter(stake):
                return True
        return False

    def _is_settled(self, stakes: Sequence[Stake]) -> bool:
        lasts = [logs for stake in stakes for logs in self._latest(stake)[-2:]]
        return len(self._rounds) == _REMEMBERED and all(
            len(logs) and math.exp(2 * logsumexp(logs) - logsumexp(2 * logs)) >= _SETTLED
            for logs in lasts
        )

    def _pilot(self) -> None:
        """Ordinary episodes show where the env draws, and whether it has other randomness too."""
        trials = self._trials
        first = trials.run(self._start(Pushes()))
        tilt = Tilt({}, first.drawn.wide)
        same, again = (trials.replay(first.start, first.actions) for _ in range(2))
        if (same.seen, same.mark) != (again.seen, again.mark) or same.score != first.score:
            self.weighed.unheld = "the env draws from a generator that no seed reaches"
            return
        given = Start(first.seed + 1, luck=tuple(enumerate(first.drawn.shares.tolist())))
        if (
            other := trials.replay(given, first.actions, same)
        ).seen != same.seen or other.mark != same.mark:
            self.weighed.unheld = (
                "the env draws from torch, from seeds of its own or in large arrays"
            )
        pilots = [first] * (not tilt.whole)
        while len(pilots) < _PILOTS and sum(each.length for each in pilots) < _PILOT_STEPS:
            pilots.append(trials.run(self._start(Pushes({}, tilt.whole))))
        self._tilt = tilt.covering([each.drawn for each in pilots])
        self._length = float(np.mean([max(each.length, 1) for each in pilots]))
        if self._tilt.sites:  # The engine plays in lanes once it knows an ordinary episode.
            with suppress(AgentError, InputError):
                trials.run(Start(first.seed))

    def _start(self, pushes: Pushes) -> Start:
        return Start(int(self._rng.integers(2**31)), luck=(), pushes=pushes)

    def _played(self, starts: list[Start]) -> Iterator[Episode]:
        """So far out, an env or an agent may raise. That episode is left out."""
        plans, weighed = [*map(self._trials.plan, starts)], self.weighed
        while plans and self.can_push:
            try:
                for episode in self._trials.engine.play(plans[:]):
                    del plans[0]
                    episode.noticed = None  # type: ignore[assignment]
                    yield episode
            except (AgentError, InputError) as error:
                del plans[0]
                weighed.raised, weighed.error = weighed.raised + 1, weighed.error or str(error)


def _harms(stake: Stake, episodes: Sequence[Episode]) -> Floats:
    return np.nan_to_num(stake.cut - stake.values(episodes)).clip(0) if episodes else np.zeros(0)


def _failure(episode: Episode, stake: Stake) -> int:
    """The step at which it goes wrong, as far as can be told."""
    if stake.event is not None:
        return episode.events.get(stake.event, episode.length - 1)
    return episode.length - 1 - int(np.argmin(episode.rewards[::-1]))
