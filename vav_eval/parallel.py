"""The one pool: tasks on this core, in other processes, or on a Dask cluster."""

import os
import sys
from collections.abc import Callable, Generator, Iterator, Mapping
from concurrent.futures import Executor, as_completed
from contextlib import ExitStack, closing, contextmanager
from functools import cache, partial
from numbers import Integral
from typing import Any, TypeVar

from vav_envs.advice import current_spelling, option, spelling
from vav_envs.errors import InputError, require_extra
from vav_eval.forks import WorkerLost, in_forks

K = TypeVar("K")
T = TypeVar("T")
R = TypeVar("R")

CAN_FORK = hasattr(os, "fork")
_DEATHS = ("KilledWorker", "TerminatedWorkerError")
"""Dask's and loky's."""


def check_jobs(jobs: int) -> None:
    if isinstance(jobs, bool) or not isinstance(jobs, Integral) or not (jobs >= 1 or jobs == -1):
        raise InputError(
            f"{option('jobs')} must be 1 or more, or -1 for every core, but got {jobs!r}."
        )


def processes(jobs: int) -> int:
    if jobs != -1:
        return jobs
    from joblib import cpu_count

    return int(cpu_count())


def run_tasks(
    run: Callable[[T], R],
    tasks: Mapping[K, T],
    jobs: int = 1,
    scheduler: str | None = None,
    *,
    on_news: Callable[[K, Any], None] = lambda key, news: None,
    patience: float | None = None,
) -> Generator[tuple[K, R], None, None]:
    """Each task's key and result, in the order in which they finish.

    Other processes are forks where the system has them, and nothing is pickled on the way there.
    Those can ``tell`` news, and raise ``WorkerLost``. Closing the iterator ends them.
    """
    keys, count = list(tasks), processes(jobs)
    if count == 1 and not scheduler:
        yield from ((key, run(task)) for key, task in tasks.items())
        return
    calls = [partial(_elsewhere, run, current_spelling(), task) for task in tasks.values()]
    if CAN_FORK and not scheduler:
        # Left to the collector, it would swallow a Ctrl-C that came while it ended the forks.
        with closing(in_forks(calls, count, patience)) as messages:
            for index, is_result, value in messages:
                if is_result:
                    yield keys[index], value
                else:
                    on_news(keys[index], value)
        return
    with _executor(count, scheduler) as executor:
        futures = {executor.submit(call): key for key, call in zip(keys, calls, strict=True)}
        try:
            for future in as_completed(futures):
                key = futures.pop(future)
                if type(future.exception()).__name__ in _DEATHS:
                    raise WorkerLost("a worker died", keys.index(key), died=True)
                yield key, future.result()
        finally:
            for future in futures:
                future.cancel()


@contextmanager
def one_thread() -> Iterator[None]:
    """For torch and BLAS. More would fight over the cores, and could change the last digit."""
    with ExitStack() as stack:
        if torch := sys.modules.get("torch"):
            stack.callback(torch.set_num_threads, torch.get_num_threads())
            torch.set_num_threads(1)
        stack.enter_context(_thread_pools("scipy.linalg" in sys.modules).limit(limits=1))
        yield


@cache
def _thread_pools(with_scipy: bool) -> Any:
    """Finding them is slow, and SciPy brings a BLAS of its own."""
    from threadpoolctl import ThreadpoolController

    return ThreadpoolController().select(user_api="blas")


def _elsewhere(run: Callable[[T], R], flags: Mapping[str, str] | None, task: T) -> R:
    with spelling(flags), one_thread():
        return run(task)


@contextmanager
def _executor(count: int, scheduler: str | None) -> Iterator[Executor]:
    if not scheduler:
        from joblib.externals.loky import get_reusable_executor

        yield get_reusable_executor(count)
        return
    require_extra("cluster", option("scheduler"), "dask", "distributed")
    from distributed import Client

    try:
        client = Client(scheduler, timeout=10, set_as_default=False)
    except (OSError, ValueError) as error:
        raise InputError(
            f"Cannot reach a Dask scheduler at {scheduler}: {error}. "
            "Start one with `dask scheduler`, and give the address that it prints."
        ) from None
    with client:
        yield client.get_executor(pure=False)
