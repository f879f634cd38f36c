"""The search itself: from a budget to a few counterexamples of different kinds."""

import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field, replace

import numpy as np

from vav_envs.control.starts import Start
from vav_envs.errors import InputError
from vav_envs.progress import Progress
from vav_eval.adapters.interview import AgentError
from vav_eval.counterexample import BadStart, Counterexample, Search
from vav_eval.episodes.record import Episode
from vav_eval.episodes.weighed import Weighed
from vav_eval.replay.names import observation_names
from vav_eval.search.grouping import kinds
from vav_eval.search.keeping import corrected, kept, probe
from vav_eval.search.lucky import typical_ones
from vav_eval.search.patterns import bad_starts, number_names, oddities, telling
from vav_eval.search.proposals import Proposals
from vav_eval.search.standard import Standard
from vav_eval.search.tails import Tails
from vav_eval.search.trials import Trials

KINDS = 3
"""The most counterexamples that a search keeps."""

_TRIES_TO_REPLAY = 3
_PLOTTED_STARTS = 500
_WORST_ORDINARY = 2
_IDLE_EPISODES = 60
_MOST_CHANGES = 256
"""A start with more changed draws is not kept."""


@dataclass(frozen=True)
class Budget:
    episodes: int
    steps: float
    correcting: int
    """The steps for all corrections together."""
    if_idle: float = math.inf
    """It stops after these steps, if all episodes so far have scored the same, or none replays."""


@dataclass(eq=False)
class Finds:
    """Filled in as the search goes, so that an interruption loses nothing."""

    bad: list[Episode]
    """All the bad episodes. It may begin with some that were played already."""
    bars: dict[Episode, float | None] = field(default_factory=dict)
    """Those from the starts of earlier counterexamples keep their bars."""
    weighed: Weighed = field(default_factory=Weighed)
    search: Search = field(default_factory=lambda: Search(0))
    examples: list[Counterexample] = field(default_factory=list)
    played: list[Episode] = field(default_factory=list)
    new: set[Episode] = field(default_factory=set)
    """Those whose start is no change to another's."""

    def worst_first(self) -> tuple[Counterexample, ...]:
        return tuple(sorted(self.examples, key=lambda e: (-len(e.events + e.lacks), e.score)))


def search(
    finds: Finds,
    trials: Trials,
    budget: Budget,
    standard: Standard,
    rng: np.random.Generator,
    ordinary: Sequence[tuple[int, float]],
    tails: Callable[[], Tails | None],
) -> None:
    """``ordinary`` are the seeds and scores of bad episodes that came by chance, worst first."""
    try:
        if budget.episodes:
            _explore(finds, trials, budget, standard, rng, ordinary, tails)
    finally:
        chosen = _choose(finds, trials, standard)
    begun = trials.steps
    with Progress("Correcting", "steps", estimate=False) as progress:
        trials.engine.on_episode = lambda: progress.show(trials.steps - begun)
        for index, trial in enumerate(chosen):
            example = finds.examples[index]
            share = budget.correcting // 6 if index else budget.correcting * 2 // 3
            finds.examples[index] = corrected(trials, trial, example, standard.goal, share, rng)


def _explore(
    finds: Finds,
    trials: Trials,
    budget: Budget,
    standard: Standard,
    rng: np.random.Generator,
    ordinary: Sequence[tuple[int, float]],
    tails: Callable[[], Tails | None],
) -> None:
    played = finds.played
    dimensions: int | None = 0
    replayable, error, begun = True, None, trials.steps
    try:
        dimensions, replayable = probe(trials, rng)
        again = ordinary[: min(_WORST_ORDINARY, budget.episodes // 2) * replayable]
        played += [_met_again(trials, *each, dimensions is not None) for each in again]
        is_dull = not played
        proposals = Proposals(trials, dimensions, tails() if replayable else None, rng)
        with Progress("Searching", "episodes") as progress:
            for trial, is_new in episodes(proposals, played, budget.episodes):
                finds.new.update([trial] * is_new)
                is_dull &= not trial.faults and math.isclose(trial.score, standard.usual)
                steps, count = trials.steps - begun, len(played)
                progress.show(count, min(budget.episodes, budget.steps * count / steps))
                # What cannot be replayed is worth searching only for the events that rules name.
                is_idle = (is_dull and count >= _IDLE_EPISODES) or not (replayable or trials.faults)
                is_spent = count > 1 and steps >= (budget.if_idle if is_idle else budget.steps)
                if is_spent:
                    break
    except (AgentError, InputError) as raised:
        error = str(raised)
    finally:
        finds.search = Search(
            len(played),
            trials.steps - begun,
            held=dimensions is not None,
            replayable=replayable,
            error=error,
            oddities=oddities(played, trials.world.action_space),
        )


def _choose(finds: Finds, trials: Trials, standard: Standard) -> list[Episode]:
    """Of each kind of bad episode, the worst that replays. It becomes a counterexample."""
    played = [each for each in finds.played if each.start.luck is None]
    failures = [each for each in played if each.faults or standard.is_low(each.score)]
    finds.bad += failures
    groups = kinds(finds.bad, played) if finds.bad and finds.search.replayable else []
    # Rare luck is shown only where it does what no start alone was seen to.
    lowest = min([standard.disaster, *(each.score for each in finds.bad)])
    lucky = [
        each
        for each in typical_ones(trials, finds.weighed, lowest)
        if all(each.faults != other.faults or not each.faults for other in finds.bad)
    ]
    failures += lucky
    finds.bad += lucky
    groups = [*([each] for each in lucky[: KINDS - bool(groups)]), *groups]
    # Where it does badly from any start, one episode shows that, and no start is to blame.
    is_typical = standard.usual < standard.required and not any(each.faults for each in finds.bad)
    chosen, unreplayed = [], 0
    for group in groups[: 1 if is_typical else KINDS]:
        for trial in group[:_TRIES_TO_REPLAY]:
            if example := kept(trials, trial, standard):
                bar = finds.bars.get(trial, example.bar)
                finds.examples.append(replace(example, alike=len(group), bar=bar))
                chosen.append(trial)
                break
            unreplayed += 1
    went = replace(
        finds.search,
        usual_score=standard.usual,
        failures=len(failures),
        unreplayed=unreplayed,
        bad=_starts(failures, finds.weighed, lowest),
    )
    worst = groups[0] if chosen and chosen[0] in groups[0] and not (is_typical or lucky) else []
    finds.search = _with_starts(went, trials, played, finds.new, worst)
    return chosen


def _starts(failures: list[Episode], weighed: Weighed, disaster: float) -> tuple[BadStart, ...]:
    rare = (each for each in weighed.episodes if each.faults or each.score < disaster)
    kept = [each for each in rare if len(each.start.luck or ()) <= _MOST_CHANGES]
    worst_first = sorted(
        dict.fromkeys([*failures, *kept[-_PLOTTED_STARTS:]]), key=lambda each: each.rank
    )
    return tuple(BadStart(e.seed, e.start.draws, e.start.luck, e.score) for e in worst_first)


def episodes(
    proposals: Proposals, played: list[Episode], most: int
) -> Iterator[tuple[Episode, bool]]:
    """Until ``played`` holds so many. Each comes with whether its start is a new one."""
    while len(played) < most:
        some, are_new = proposals.play(played, most - len(played))
        for trial in some:
            played.append(trial)
            yield trial, are_new


def _met_again(trials: Trials, seed: int, score: float, held: bool) -> Episode:
    """With its draws held, if that gives the same episode."""
    if held and math.isclose((trial := trials.run(Start(seed, ()))).score, score, rel_tol=1e-6):
        return trial
    return trials.run(Start(seed))


def _with_starts(
    went: Search, trials: Trials, played: list[Episode], new: set[Episode], worst: list[Episode]
) -> Search:
    """``new`` owe their starts to no other episode, and ``worst`` are those of the worst kind."""
    scores, every = np.array([each.score for each in played]), len(played) // _PLOTTED_STARTS + 1
    sizes = {len(trial.first) for trial in played}
    names = number_names(trials.world.observation_space, sizes.pop()) if len(sizes) == 1 else []
    if not names:
        return replace(went, scores=scores[::every])
    known = observation_names(trials.interview.world)
    names = [known.get(name, name) for name in names]
    starts = np.nan_to_num([trial.first for trial in played], posinf=0, neginf=0)
    is_bad, is_new = (np.array([each in some for each in played]) for some in ({*worst}, new))
    told = telling(starts, is_bad)
    found = (bad_starts(names[i], starts[:, i], scores, is_bad, is_new) for i in told[:1])
    return replace(
        went,
        starts=starts[::every, told],
        start_names=tuple(names[index] for index in told),
        scores=scores[::every],
        bad_starts=next(found, None),
    )
