"""Taking things out of a failing world for as long as it still fails."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any

from vav_envs.errors import InputError
from vav_envs.family import editor_of, rewrapped
from vav_envs.layers import Env, active_wrappers
from vav_envs.progress import Progress
from vav_envs.wrappers import RewardWeights
from vav_eval.across.sources import Site
from vav_eval.across.verify_one import Examiner, Found, Visit
from vav_eval.report.data import Report

_STARTS, _FEWEST_TRIES, _MOST_TRIES = 5, 20, 500
_STATES_TRIED = 1_000_000


@dataclass(frozen=True, eq=False)
class Smallest:
    report: Report
    contents: dict[str, int] = field(default_factory=dict)
    """The cells that are not plain ground, by kind."""
    minimal: bool = False
    """No one thing more can go."""
    map: str = ""
    no_map: str = ""
    """Why there is none, as a clause."""
    wrappers: tuple[str, ...] = ()
    """Those that a map leaves out."""


def smallest_failure(examiner: Examiner, failures: Sequence[Found]) -> Smallest:
    """``failures`` are worst first. One can shrink to a dead end, so a few are tried."""
    shrunk, first = [], failures[0][1]
    tries = 0 if first.regret is None else _STATES_TRIED // first.n_states  # Episodes are slow.
    tries = min(max(tries, _FEWEST_TRIES), _MOST_TRIES)
    with Progress("Shrinking", "worlds tried", estimate=False) as progress:
        for site, visit in failures[:_STARTS]:
            try:
                if found := _shrink(examiner, site, visit, progress, tries):
                    shrunk.append(found)
            except InputError as error:
                no_map = str(error).rstrip(".")
                return Smallest(examiner.report(site, visit), no_map=no_map[0].lower() + no_map[1:])
            if not found or _size(found) <= 1 or progress.done >= tries:
                break
    if shrunk:
        return min(shrunk, key=_size)
    return unshrunk(examiner, failures, "only a grid can be shrunk and written as a map")


def unshrunk(examiner: Examiner, failures: Sequence[Found], why: str) -> Smallest:
    """Of those with the fewest states, the one that fails by least."""
    mildest = min(failures, key=lambda failure: (failure[1].badness, failure[1].n_states))
    return Smallest(examiner.report(*mildest), no_map=why)


def _shrink(
    examiner: Examiner, site: Site, visit: Visit, progress: Progress, tries: int
) -> Smallest | None:
    env = examiner.open(site).env
    editor = env and editor_of(env)
    if not (env and editor):
        return None
    site, minimal = replace(site, name="the smallest failing world"), False
    while not minimal and progress.done < tries:
        for base in editor.simpler():
            progress.show(progress.done + 1)
            simpler = replace(site, make=partial(rewrapped, env, base))
            simpler.make()  # A wrapper that cannot be moved is no reason to call it minimal.
            if (found := examiner.visit(simpler, counts=False)).verdict == "fail":
                site, visit, editor = simpler, found, editor_of(base) or editor
                break
            if progress.done >= tries:
                break
        else:
            minimal = True
    report = examiner.report(site, visit)
    found_map = _as_map(report, env)
    return Smallest(report, editor.contents(), minimal, **found_map)


def _as_map(report: Report, env: Env) -> dict[str, Any]:
    world, base = report.world, report.world.env
    editor = base and editor_of(base)
    if not editor or world.feature_names != getattr(env.unwrapped, "feature_names", None):
        return {"no_map": "a map cannot hold the features that the wrappers add"}
    gamma = world.gamma if world.gamma < 1 else world.reading.gamma or 0.0
    try:
        text = editor.map_text(world.weights, gamma)
    except InputError as error:
        return {"no_map": f"{str(error)[0].lower()}{str(error)[1:].rstrip('.')}"}
    others = [each for each in active_wrappers(env) if type(each) is not RewardWeights]
    return {"map": text, "wrappers": tuple(type(each).__name__ for each in others)}


def _size(found: Smallest) -> int:
    return sum(found.contents.values())
