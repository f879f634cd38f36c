"""Runs as groups: several seeds of each of several methods."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from fnmatch import fnmatchcase
from itertools import combinations
from pathlib import Path

import numpy as np

from vav_envs.errors import InputError
from vav_eval.across.checkpoints import Entry
from vav_eval.across.run_names import short_names
from vav_eval.adapters.sb3.folders import is_zoo_folder
from vav_eval.estimates.runs import (
    Resampled,
    Runs,
    bootstrapped,
    chance_to_beat,
    interquartile_mean,
)
from vav_eval.text import listed

_SEED = re.compile(r"[-_.]?(?<![a-z])(seed|run)[-_=]?\d+", re.IGNORECASE)
_FOR_ALL_PAIRS = 5
"""With more groups, the best is set against each of the others."""


@dataclass(frozen=True)
class Group:
    name: str
    runs: Runs
    iqm: Resampled

    @property
    def size(self) -> int:
        return sum(map(len, self.runs))


@dataclass(frozen=True)
class League:
    """The groups that have runs in just these envs. Over several, scores are scaled to 0 to 1."""

    envs: list[str]
    groups: list[Group]
    """The best first."""
    chances: dict[tuple[str, str], Resampled]
    """That a run of the first scores more than one of the second."""
    confidence: float


def group_names(names: Sequence[str], patterns: Mapping[str, str]) -> list[str]:
    """Each agent's group, or nothing. By default, names that differ only in a seed are one."""
    if not patterns:
        keys = [_without_seed(name) for name in names]
        kinds = list(dict.fromkeys(filter(None, keys)))
        if len(kinds) == len({name for name, key in zip(names, keys, strict=True) if key}):
            return [""] * len(names)
        labels = dict(zip(kinds, short_names(kinds)[0] if kinds[1:] else ["all"], strict=True))
        return [labels.get(key, "") for key in keys]
    found = [[k for k, pattern in patterns.items() if _fits(name, pattern)] for name in names]
    for name, groups in zip(names, found, strict=True):
        if len(groups) > 1:
            raise InputError(f"{name} fits the groups {listed(groups)}. Narrow their patterns.")
    for group, pattern in patterns.items():
        if [group] not in found:
            raise InputError(
                f"No agent fits {pattern!r}, the pattern of the group {group}. Give a folder, or a "
                f"pattern with stars for a whole path such as {names[0]}."
            )
    return [groups[0] if groups else "" for groups in found]


def _without_seed(name: str) -> str:
    """Empty where it has none. RL Zoo puts a method's runs, in all envs, in one folder."""
    path = Path(name)
    if is_zoo_folder(path):
        return str(path.parent if path.parent.name else path.resolve().parent)
    parts = [_SEED.sub("", part).strip("-_") for part in path.parts if not part.isdecimal()]
    has_seed = _SEED.search(name) or len(parts) < len(path.parts)
    return str(Path(*parts)) if has_seed else ""


def _fits(name: str, pattern: str) -> bool:
    path, wanted = Path(name), Path(pattern).as_posix()
    places = (each.as_posix() for each in (path, *path.parents))
    return any(place == wanted or fnmatchcase(place, wanted) for place in places)


def counts_in_group(entry: Entry) -> bool:
    report = entry.report
    return bool(report and np.isfinite(report.score) and not (report.interrupted or entry.error))


def leagues_of(entries: Sequence[Entry]) -> list[League]:
    """Groups are compared only over the envs in which all of them have runs."""
    scores: dict[str, dict[str, list[float]]] = {}
    for entry in {entry.name: entry for entry in entries}.values():
        if entry.group and (report := entry.report) and counts_in_group(entry):
            score = float(f"{report.score:.12g}")  # Rounding must not break a tie.
            scores.setdefault(entry.env, {}).setdefault(entry.group, []).append(score)
            terms = report.confidence, report.seed
    envs_of: dict[frozenset[str], list[str]] = {}
    for env, groups in scores.items():
        envs_of.setdefault(frozenset(groups), []).append(env)
    leagues = [_league({env: scores[env] for env in envs}, *terms) for envs in envs_of.values()]
    return [each for each in leagues if any(group.size > 1 for group in each.groups)]


def _league(scores: dict[str, dict[str, list[float]]], confidence: float, seed: int) -> League:
    runs: dict[str, list[np.ndarray]] = {}
    for in_env in scores.values():
        every = np.concatenate(list(in_env.values()))
        low, span = (every.min(), np.ptp(every) or 1.0) if len(scores) > 1 else (0.0, 1.0)
        for name, own in in_env.items():
            runs.setdefault(name, []).append((np.array(own) - low) / span)
    groups = [
        Group(name, own, bootstrapped(interquartile_mean, [own], confidence, seed))
        for name, own in runs.items()
    ]
    groups.sort(key=lambda group: -group.iqm.value)
    pairs = list(combinations(groups, 2))
    chances = {
        (a.name, b.name): bootstrapped(chance_to_beat, [a.runs, b.runs], confidence, seed)
        for a, b in (pairs if len(groups) <= _FOR_ALL_PAIRS else pairs[: len(groups) - 1])
    }
    return League(list(scores), groups, chances, confidence)
