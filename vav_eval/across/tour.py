"""Visiting the worlds of a survey, here or in other processes. No visit is made twice."""

import math
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import reduce
from operator import add
from pickle import PicklingError

import gymnasium as gym

from vav_envs.advice import option
from vav_envs.errors import InputError
from vav_envs.progress import Progress
from vav_eval.across.sources import Site
from vav_eval.across.verify_one import Ask, Examiner, Found, Visit, visit_all
from vav_eval.forks import WorkerLost
from vav_eval.parallel import CAN_FORK, processes, run_tasks
from vav_eval.report.data import Report

Request = tuple[Site, Ask]
Log = dict[tuple[str, int, Ask], Visit]
"""By the world's name and seed, and what was asked."""

_TASKS, _CHECKED = 20, 8


@dataclass(eq=False)
class Tour:
    examiner: Examiner
    sites: list[Site]
    """Those that the verdict counts. Any other that is visited is a probe."""
    jobs: int
    scheduler: str | None
    earlier: Log = field(default_factory=dict)
    """What an interrupted survey had found."""
    on_visit: Callable[[], None] = lambda: None
    log: Log = field(default_factory=dict, init=False)
    resumed: int = field(default=0, init=False)
    _own: dict[Site, dict[Ask, Visit]] = field(default_factory=dict, init=False)
    _visits: dict[Site, Visit] = field(default_factory=dict, init=False)

    @property
    def found(self) -> list[Found]:
        """So far, in the order of the sites."""
        return [(site, self._visits[site]) for site in self.sites if site in self._visits]

    @property
    def probed(self) -> list[Found]:
        """In the order in which they were first asked for."""
        counted = set(self.sites)
        return [(s, self._visits[s]) for s in self._own if s not in counted and s in self._visits]

    def __getitem__(self, site: Site) -> Visit:
        """All that is known of it."""
        return self._visits[site]

    def visit(self, requests: Iterable[Request], label: str = "Verifying") -> None:
        due = [(s, a) for s, a in dict.fromkeys(requests) if a not in self._own.setdefault(s, {})]
        due = [request for request in due if not self._recalled(*request)]
        total, jobs, scheduler = len(due), self.jobs, self.scheduler
        with Progress(label, "worlds") as progress:
            progress.show(0, total)
            while due := [(site, ask) for site, ask in due if ask not in self._own[site]]:
                pickles = bool(scheduler) or (processes(jobs) > 1 and not CAN_FORK)
                size = math.ceil(len(due) / _TASKS) if pickles else 1
                batches = [due[at : at + size] for at in range(0, len(due), size)]
                try:
                    for request, visit in self._visited(batches, jobs, scheduler, pickles):
                        self._note(*request, visit)
                        progress.show(progress.done + 1)
                except WorkerLost as lost:
                    if not lost.died:
                        jobs, scheduler = 1, None
                        continue
                    for site, ask in batches[lost.index]:
                        error = f"Twice {lost} while it judged this world."
                        visit = Visit(site.name, site.seed, "inconclusive", error)
                        self._note(site, ask, replace(visit, parameters=site.values))

    def _note(self, site: Site, ask: Ask, visit: Visit) -> None:
        self.log[site.name, site.seed, ask] = self._own[site][ask] = visit
        self._visits[site] = merged([*self._own[site].values()])
        self.on_visit()

    def _recalled(self, site: Site, ask: Ask) -> bool:
        """The first few are tried again, in case the agent or the worlds have changed."""
        if (visit := self.earlier.get((site.name, site.seed, ask))) is None or visit.error:
            return False
        if self.resumed < _CHECKED and (visit.glance or visit.regret is not None):
            again = self.examiner.visit(site, Ask(glance=1, stream=ask.stream), counts=False)
            if _outline(again) != _outline(visit):
                raise InputError(
                    f"Cannot resume: {site.name} now gives another result, so the agent or the "
                    f"worlds have changed. Start again with another file, or no {option('resume')}."
                )
        self.resumed += 1
        self._note(site, ask, visit)
        return True

    def _visited(
        self, batches: list[list[Request]], jobs: int, scheduler: str | None, pickles: bool
    ) -> Iterator[tuple[Request, Visit]]:
        examiner = replace(self.examiner) if pickles else self.examiner  # Less the loaded agents.
        if pickles:
            self._check_copies()
        elif len(batches) == 1 and jobs != 1 and not batches[0][0][1].glance:
            examiner.settings, usual = replace(examiner.settings, jobs=jobs), examiner.settings
            try:  # Its episodes can use the cores that no other world needs.
                visit = examiner.visit(*batches[0][0])
            finally:
                examiner.settings = usual
            yield batches[0][0], visit
            return
        tasks = {number: (examiner, batch) for number, batch in enumerate(batches)}
        try:
            for number, visits in run_tasks(visit_all, tasks, jobs, scheduler):
                for request, visit in zip(batches[number], visits, strict=True):
                    # A fork cannot use a file or a connection that was open before it.
                    is_doubtful = visit.error and processes(jobs) > 1 and not pickles
                    yield request, examiner.visit(*request) if is_doubtful else visit
        except (PicklingError, TypeError) as error:
            # Dask raises a TypeError, which begins so.
            if isinstance(error, TypeError) and "serialize" not in str(error)[:40]:
                raise
            raise self._cannot_send("The agent or a world cannot be pickled") from error

    def check_in_full(self) -> None:
        self.examiner.thorough = True
        brief = [site for site, visit in self._visits.items() if visit.brief]
        for site in brief:
            self._own[site].clear()
        self.visit((site, Ask(in_full=True, describes=True)) for site in brief)

    def look_at_worst(self) -> Report:
        site, visit = self.worst_first()[0]
        report = self.examiner.full_report(site, visit, self.jobs)
        self._visits[site] = visit.overruled_by(report)
        return report

    def excuse(self, sites: Sequence[Site]) -> None:
        for site in sites:
            self._visits[site] = replace(self._visits[site], verdict="inconclusive", excused=True)

    def worst_first(self) -> list[Found]:
        """Those that have a report. An error says less of the agent than any verdict does."""
        found = [*self.found, *self.probed]
        if not (judged := [each for each in found if each[1].is_judged]):
            why = [f" In {visit.name}: {visit.error}" for _, visit in found[:1]]
            raise InputError(f"No world could be judged.{''.join(why)}")
        return sorted(judged, key=lambda each: (not each[1].error, each[1].badness), reverse=True)

    def _check_copies(self) -> None:
        for site in self.sites:
            env = site.source
            if isinstance(env, gym.Env) and isinstance(env.unwrapped, gym.utils.EzPickle):
                raise self._cannot_send(
                    f"A copy of {site.name} would forget what was set after it was made"
                )

    def _cannot_send(self, why: str) -> InputError:
        return InputError(
            f"{why}, so it cannot go to another process. Give a saved agent, and ids, maps or a "
            f"function that makes each world, or leave out "
            f"{option('scheduler' if self.scheduler else 'jobs')}."
        )


def merged(visits: Sequence[Visit]) -> Visit:
    """Of one world: the verdict that says most, with all the episodes that were seen there."""
    if len(visits) == 1:
        return visits[0]
    ranks = [
        (v.verdict == "fail", bool(v.error), not v.is_glanced, v.verdict == "pass", index)
        for index, v in enumerate(visits)
    ]
    visit, traits = visits[max(ranks)[-1]], max((each.traits for each in visits), key=len)
    visit = replace(visit, episodes=sum(each.episodes for each in visits))
    # Of those that began with the same episodes, the longest stands.
    seen = [(v.seed + v.ask.stream, v.glance) for v in visits if v.glance]
    longest = dict(sorted(seen, key=lambda pair: pair[1].episodes))
    if not (longest and visit.glance):
        return replace(visit, traits=traits)
    glance = reduce(add, (longest[seed] for seed in dict(seen)))
    is_belied = visit.verdict == "pass" and (glance.margin < 0 or glance.scores.min() < visit.floor)
    verdict = "inconclusive" if is_belied else visit.verdict
    score = float(glance.scores.mean())
    return replace(visit, verdict=verdict, traits=traits, glance=glance, score=score)


def _outline(visit: Visit) -> str:
    """A first episode is played alone, so it is the same in any visit."""
    first = visit.glance.scores[0] if visit.glance else visit.regret
    return f"{visit.fingerprint} {math.nan if first is None else first:.6g}"
