"""Visiting all the worlds of a survey, here or in other processes."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from pickle import PicklingError

import gymnasium as gym

from vav_envs.advice import option
from vav_envs.errors import InputError
from vav_envs.progress import Progress
from vav_eval.across.sources import Site
from vav_eval.across.verify_one import Examiner, Found, Visit, visit_all
from vav_eval.forks import WorkerLost
from vav_eval.parallel import CAN_FORK, processes, run_tasks
from vav_eval.report.data import Report

_TASKS = 20


@dataclass(eq=False)
class Tour:
    examiner: Examiner
    sites: list[Site]
    jobs: int
    scheduler: str | None
    _visits: dict[int, Visit] = field(default_factory=dict, init=False)

    @property
    def found(self) -> list[Found]:
        """So far, in the order of the sites."""
        return [(self.sites[index], self._visits[index]) for index in sorted(self._visits)]

    def visit(self) -> None:
        """Those that have not been visited."""
        with Progress("Verifying", "worlds") as progress:
            progress.show(len(self._visits), len(self.sites))
            jobs, scheduler = self.jobs, self.scheduler
            while due := [index for index in range(len(self.sites)) if index not in self._visits]:
                pickles = bool(scheduler) or (processes(jobs) > 1 and not CAN_FORK)
                size = math.ceil(len(due) / _TASKS) if pickles else 1
                batches = [due[at : at + size] for at in range(0, len(due), size)]
                try:
                    for index, visit in self._visited(batches, jobs, scheduler, pickles):
                        self._visits[index] = visit
                        progress.show(len(self._visits))
                except WorkerLost as lost:
                    if not lost.died:
                        jobs, scheduler = 1, None
                        continue
                    for index in batches[lost.index]:
                        site, error = self.sites[index], f"Twice {lost} while it judged this world."
                        self._visits[index] = Visit(site.name, site.seed, "inconclusive", error)

    def _visited(
        self, batches: list[list[int]], jobs: int, scheduler: str | None, pickles: bool
    ) -> Iterator[tuple[int, Visit]]:
        examiner = replace(self.examiner) if pickles else self.examiner  # Less the loaded agents.
        tasks = {n: (examiner, [self.sites[i] for i in batch]) for n, batch in enumerate(batches)}
        if pickles:
            self._check_copies()
        try:
            for number, visits in run_tasks(visit_all, tasks, jobs, scheduler):
                for index, visit in zip(batches[number], visits, strict=True):
                    # A fork cannot use a file or a connection that was open before it.
                    is_doubtful = visit.error and processes(jobs) > 1 and not pickles
                    yield index, examiner.visit(self.sites[index]) if is_doubtful else visit
        except (PicklingError, TypeError) as error:
            # Dask raises a TypeError, which begins so.
            if isinstance(error, TypeError) and "serialize" not in str(error)[:40]:
                raise
            raise self._cannot_send("The agent or a world cannot be pickled") from error

    def check_in_full(self) -> None:
        self.examiner.thorough = True
        self._visits = {index: visit for index, visit in self._visits.items() if not visit.brief}
        self.visit()

    def look_at_worst(self) -> Report:
        site, visit = self.worst_first()[0]
        report = self.examiner.full_report(site, visit)
        self._visits[self.sites.index(site)] = visit.overruled_by(report)
        return report

    def excuse(self, sites: Sequence[Site]) -> None:
        spared = set(sites)
        for index, visit in self._visits.items():
            if self.sites[index] in spared:
                self._visits[index] = replace(visit, verdict="inconclusive", excused=True)

    def worst_first(self) -> list[Found]:
        """Those that have a report. An error says less of the agent than any verdict does."""
        if not (judged := [found for found in self.found if found[1].packed]):
            first = self.found[0][1]
            raise InputError(f"No world could be judged. In {first.name}: {first.error}")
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
