"""RL Zoo runs, each in the env that it was trained on."""

from collections.abc import Callable, Sequence
from functools import cache, partial
from typing import Any

from vav_eval.across.checkpoints import Place
from vav_eval.adapters.sb3.runs import RunEnv
from vav_eval.harness.suite import Suite


def places_of(
    runs: Sequence[RunEnv], overrides: dict[str, Any], suite_for: Callable[[Any], Suite]
) -> list[Place]:
    """Runs that agree on the env share it. Where they agree only on its id, it is numbered."""
    kinds = [
        (run.id, repr(sorted((run.arguments | overrides).items())), *map(str, run.wrappers))
        for run in runs
    ]
    places: dict[tuple[str, ...], Place] = {}
    for run, kind in zip(runs, kinds, strict=True):
        if kind not in places:
            variants = list(dict.fromkeys(each for each in kinds if each[0] == run.id))
            name = run.id + f" (variant {variants.index(kind) + 1})" * (len(variants) > 1)
            places[kind] = Place(name, cache(partial(_suite, run, overrides, suite_for)))
    return [places[kind] for kind in kinds]


def _suite(run: RunEnv, overrides: dict[str, Any], suite_for: Callable[[Any], Suite]) -> Suite:
    return suite_for(run.make(**overrides))
