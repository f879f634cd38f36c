"""Whether a correction holds on fresh draws, or only knew what chance would bring."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import pairwise

import numpy as np

from vav_envs.arrays import Floats
from vav_envs.control.actions import Actions
from vav_envs.control.starts import Start
from vav_eval.counterexample import Correction
from vav_eval.episodes.record import Detour, Episode
from vav_eval.search.trials import Trials

_LOOKS = {4: 0.5, 12: 0.15, 20: 0.05, 30: 0.02, 40: 0.0}
"""After so many pairs, give up if luck alone would do as well more often than this."""
_LUCK = 0.001
"""A correction holds once luck alone would do as well more rarely than this."""
_SIGNS = 20_000
_BLOCKS = 32


@dataclass(frozen=True)
class _Unseen:
    """What could have been otherwise at the start, with the agent none the wiser so far."""

    blocks: Sequence[Sequence[int]]
    seed: bool
    luck: frozenset[int] = frozenset()
    """The numbers of the changed draws that have not shown."""


class Confirmer:
    """For the corrections of one episode."""

    def __init__(self, trials: Trials, bad: Episode, rng: np.random.Generator) -> None:
        self._trials, self._bad, self._rng = trials, bad, rng
        self._traced = trials.replay(bad.start, bad.actions)
        self._seed_counts = trials.draws_by_seed(bad.start, bad.actions)
        self._shown: dict[Start, int] = {}
        draws = np.arange(len(bad.start.draws or ()))
        self._blocks = [part.tolist() for part in np.array_split(draws, _BLOCKS) if len(part)]

    def confirm(self, detour: Detour, better: Episode, least: float, end: int) -> Correction | None:
        """Play on from the detour's step with it and without, on the same fresh draws.

        It has to remove the episode's faults, or else gain ``least``, more often than luck would.
        Once the steps of all trials pass ``end``, it gets no more pairs than could settle that.
        """
        trials, bad, step = self._trials, self._bad, detour.step
        unseen, own = self._unseen(step), Detour(step, bad.actions[step], 1)
        gains: list[float] = []
        merits: list[float] = []
        for count, (without, with_it) in enumerate(self._pairs(unseen, own, detour), 1):
            gains.append(with_it.score - without.score)
            spared = len(without.faults) - len(with_it.faults)
            merits.append(spared if bad.faults else gains[-1])
            settled = not (
                unseen.blocks or unseen.seed or unseen.luck or without.drew or with_it.drew
            )
            settled = settled and count == 1 and _same(without, bad) and _same(with_it, better)
            if settled and self._is_sure(detour, better):
                return Correction(better.held, 0, 0, gains[0])
            if count in _LOOKS:
                luck = by_luck(np.array(merits), self._rng)
                if luck < _LUCK and (bad.faults or np.mean(gains) >= least):
                    wins = sum(merit > 0 for merit in merits)
                    return Correction(better.held, count, wins, float(np.mean(gains)))
                if luck > _LOOKS[count] or (trials.steps > end and 0.5**count < _LUCK):
                    break
        return None

    def _pairs(self, unseen: _Unseen, *detours: Detour) -> Iterator[tuple[Episode, Episode]]:
        """As many at once as there are up to the next look."""
        trials, script = self._trials, self._bad.actions
        for done, look in pairwise((0, 1, *_LOOKS)):
            plans = []
            for _ in range(look - done):
                start, fresh = self._alike(unseen, detours[0].step), int(self._rng.integers(2**31))
                plans += [trials.plan(start, script, detour, fresh) for detour in detours]
            played = trials.run_all(plans)
            yield from zip(played[::2], played[1::2], strict=True)

    def _is_sure(self, detour: Detour, better: Episode) -> bool:
        """The env has no chance left, but an agent may have some of its own."""
        trials, bad = self._trials, self._bad
        if trials.is_fixed or trials.interview.queries.probabilities:
            return trials.is_fixed
        return all(_same(trials.run(bad.start, bad.actions, detour, n), better) for n in range(2))

    def _unseen(self, step: int) -> _Unseen:
        start = self._bad.start

        def hides(block: Sequence[int]) -> bool:
            draws = np.array(start.draws)
            others = [draws.copy(), draws.copy()]
            others[0][block], others[1][block] = (draws[block] + 0.5) % 1, (draws[block] + 0.25) % 1
            return any(
                self._looks_alike(Start(start.seed, tuple(o.tolist())), step) for o in others
            )

        seeds = map(start.reseeded, (1, 2, 3))
        hidden = [block for block in self._blocks if hides(block)]
        by_seed = self._seed_counts and any(self._looks_alike(each, step) for each in seeds)
        changed = np.array([number for number, _ in start.luck or ()], int)
        parts = [frozenset(part.tolist()) for part in np.array_split(changed, _BLOCKS) if len(part)]
        luck = (part for part in parts if self._looks_alike(_without(start, part), step))
        return _Unseen(hidden, by_seed, frozenset[int]().union(*luck))

    def _looks_alike(self, start: Start, step: int) -> bool:
        """The agent sees the same up to this step."""
        if start not in self._shown:
            trial = self._trials.replay(start, self._bad.actions, like=self._traced)
            pairs = zip(trial.seen, self._traced.seen, strict=False)
            self._shown[start] = sum(ours == theirs for ours, theirs in pairs)
        return self._shown[start] > step

    def _alike(self, unseen: _Unseen, step: int) -> Start:
        """A start that looks the same up to this step, with all that it hides drawn anew."""
        start, rng, bad = _without(self._bad.start, unseen.luck), self._rng, self._bad
        for share in (1, 1, 1, 1, 0.5, 0.5, 0.25) if unseen.blocks or unseen.seed else ():
            draws = np.array(start.draws or ())
            for block in unseen.blocks:
                if rng.random() < share:
                    draws[block] = rng.random(len(block))
            seed = int(rng.integers(2**31)) if unseen.seed and rng.random() < share else start.seed
            other = Start(seed, start.draws and tuple(draws.tolist()), start.luck)
            seen = self._trials.replay(other, bad.actions[:step], like=self._traced).seen
            if seen == self._traced.seen[: step + 1]:
                return other
        return start


def _without(start: Start, numbers: frozenset[int]) -> Start:
    return replace(start, luck=start.luck and tuple(c for c in start.luck if c[0] not in numbers))


def by_luck(gains: Floats, rng: np.random.Generator) -> float:
    """How often gains of these sizes would add up to as much, if each sign were a coin's."""
    signs = rng.integers(2, size=(_SIGNS, len(gains))) * 2 - 1
    return float(np.mean(signs @ gains >= gains.sum() - 1e-9 * np.abs(gains).sum()))


def _same(one: Episode, other: Episode) -> bool:
    return math.isclose(one.score, other.score) and Actions.of(one.actions) == other.actions
