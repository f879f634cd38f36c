"""Running tasks on one core, on many, or on a Dask cluster."""

from collections.abc import Callable, Iterator, Mapping
from functools import partial
from numbers import Integral
from typing import TypeVar

from vav_envs.advice import current_spelling, option, spelling
from vav_envs.errors import InputError, require_extra

K = TypeVar("K")
T = TypeVar("T")
R = TypeVar("R")


def check_jobs(jobs: int) -> None:
    if isinstance(jobs, bool) or not isinstance(jobs, Integral) or not (jobs >= 1 or jobs == -1):
        raise InputError(
            f"{option('jobs')} must be 1 or more, or -1 for every core, but got {jobs!r}."
        )


def run_tasks(
    run: Callable[[T], R], tasks: Mapping[K, T], jobs: int = 1, scheduler: str | None = None
) -> Iterator[tuple[K, R]]:
    """Each task's key and result, in the order in which they finish."""
    run = partial(_spelled, run, current_spelling())
    return _on_cluster(run, tasks, scheduler) if scheduler else _here(run, tasks, jobs)


def _spelled(run: Callable[[T], R], flags: Mapping[str, str] | None, task: T) -> R:
    with spelling(flags):
        return run(task)


def _keyed(run: Callable[[T], R], key: K, task: T) -> tuple[K, R]:
    return key, run(task)


def _here(run: Callable[[T], R], tasks: Mapping[K, T], jobs: int) -> Iterator[tuple[K, R]]:
    from joblib import Parallel, delayed, parallel_config

    with parallel_config(backend="loky", inner_max_num_threads=1):
        parallel = Parallel(n_jobs=jobs, return_as="generator_unordered", batch_size=1)
        yield from parallel(delayed(_keyed)(run, key, task) for key, task in tasks.items())


def _on_cluster(
    run: Callable[[T], R], tasks: Mapping[K, T], scheduler: str
) -> Iterator[tuple[K, R]]:
    require_extra("cluster", option("scheduler"), "dask", "distributed")
    from distributed import Client, as_completed

    try:
        client = Client(scheduler, timeout=10, set_as_default=False)
    except (OSError, ValueError) as error:
        raise InputError(
            f"Cannot reach a Dask scheduler at {scheduler}: {error}. "
            "Start one with `dask scheduler`, and give the address that it prints."
        ) from None
    with client:
        futures = [client.submit(_keyed, run, *entry, pure=False) for entry in tasks.items()]
        for future in as_completed(futures, loop=client.loop):
            yield future.result()
            future.release()
