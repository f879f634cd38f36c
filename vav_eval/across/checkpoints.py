"""Verifying several agents, such as the checkpoints of a training run."""

import math
import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from vav_envs.errors import InputError, MissingExtraError
from vav_envs.progress import Progress
from vav_eval.across.run_names import short_names
from vav_eval.adapters.sb3.folders import is_zoo_folder
from vav_eval.harness.run import Interrupted, run_suite
from vav_eval.harness.suite import Suite
from vav_eval.report.data import Report
from vav_eval.report.plots import required_rule
from vav_eval.results import Requirement
from vav_eval.text import listed

_DEEPEST = 3
_OTHERS = (".onnx", ".pt", ".pth", ".pt2", ".npy", ".pkl")
"""Taken only where there is no zip, since SB3 leaves such files beside its models."""
_BESIDE = re.compile(r"(vec_?normalize|replay_buffer).*\.pkl$")
_PAIRED = ("episodes alike", "episodes worse", "episodes better")


@dataclass(frozen=True)
class Entry:
    """One agent's report, or the reason why it has none."""

    name: str
    report: Report | None
    error: str | None
    label: str = ""
    """As much of the name as tells it from the others."""
    env: str = ""
    group: str = ""
    """The method of which it is one run."""

    @property
    def verdict(self) -> str:
        return self.report.verdict if self.report else "error"

    @property
    def steps(self) -> int | None:
        """The training steps in a name such as ``rl_model_5000_steps.zip``."""
        match = re.search(r"(\d+)_steps", Path(self.name).name)
        return int(match[1]) if match else None

    @property
    def row(self) -> dict[str, Any]:
        audit = self.report and self.report.audit
        results = self.report.results if self.report else {}
        score = self.report.score if self.report else math.nan
        required = self.report.requirements if self.report else ()
        low, high = (self.report and self.report.score_interval) or (None, None)
        figures = results["rollout"].figures if "rollout" in results else {}
        return {
            "agent": self.name,
            "verdict": self.verdict,
            "regret": audit.regret if audit else None,
            "wrong states": len(audit.wrong_states) if audit else None,
            **{name: result.verdict for name, result in results.items()},
            "self-reported": bool(self.report and self.report.self_reported),
            "error": self.error,
            "score": score if math.isfinite(score) else None,
            "unmet": "; ".join(each.text for each in required if each.verdict != "pass"),
            "score low": low if math.isfinite(score) else None,
            "score high": high if math.isfinite(score) else None,
            "episodes": self.report.score_episodes if self.report else None,
            **{key: int(figures[key]) for key in _PAIRED if key in figures},
            "name": self.label,
            "env": self.env,
            "interrupted": bool(self.report and self.report.interrupted),
            "group": self.group,
            **{each.text: each.value for each in self.rules.values()},
            **{
                f"reference: {each.text}": each.reference
                for each in self.rules.values()
                if each.reference is not None
            },
        }

    @property
    def rules(self) -> dict[str, Requirement]:
        """Those on something else than the score, by what they measure."""
        found = [(required_rule(e), e) for e in (self.report.requirements if self.report else ())]
        others = [(rule, each) for rule, each in found if rule and not rule.is_of_score]
        labels = [rule.label for rule, _ in others]
        return {r.label if labels.count(r.label) == 1 else r.text: each for r, each in others}


@dataclass(frozen=True)
class Place:
    """The env in which an agent is verified."""

    name: str
    suite: Callable[[], Suite]


@dataclass(frozen=True)
class Batch:
    entries: list[Entry]
    pattern: str
    """What the agents' names have in common, with a star for each label."""
    untried: list[str]
    interrupted: bool


def expand_folders(names: Sequence[str]) -> list[str]:
    """Put a folder's checkpoints, or else those in its folders, in its place, ordered by number."""
    expanded = []
    for name in names:
        folder = Path(name)
        if not folder.is_dir() or is_zoo_folder(folder):
            expanded.append(name)
            continue
        found = _agents_in(folder, _DEEPEST, (".zip",)) or _agents_in(folder, _DEEPEST, _OTHERS)
        if not found:
            suffixes = listed((".zip", *_OTHERS), "or")
            raise InputError(f"The folder {folder} holds no checkpoints: no {suffixes} file.")
        paths = map(str, found)
        expanded += sorted(paths, key=lambda path: re.sub(r"\d+", lambda n: n[0].zfill(20), path))
    return expanded


def _agents_in(folder: Path, depth: int, suffixes: Sequence[str]) -> list[Path]:
    if is_zoo_folder(folder):
        return [folder]
    held = list(folder.iterdir())
    files = [path for path in held if path.suffix.lower() in suffixes]
    if (files := [path for path in files if not _BESIDE.search(path.name)]) or not depth:
        return files
    inner = [path for path in held if path.is_dir() and not path.name.startswith(".")]
    return [agent for path in inner for agent in _agents_in(path, depth - 1, suffixes)]


def try_agents(
    names: Sequence[str], places: Sequence[Place], load: Callable[[str], Any], groups: Sequence[str]
) -> Batch:
    """Ctrl-C leaves those that are done, and what is known of the one in hand."""
    (labels, pattern), entries = short_names(names), list[Entry]()
    interrupted = False
    with Progress("Verifying", "agents") as progress:
        try:
            for name, label, place, group in zip(names, labels, places, groups, strict=True):
                if len(names) > 1:
                    progress.show(len(entries), len(names))
                entry = _try_agent(name, load, place, is_alone=len(names) == 1)
                entries.append(replace(entry, label=label, env=place.name, group=group))
                if interrupted := bool(entry.report and entry.report.interrupted):
                    break
        except KeyboardInterrupt:
            if not entries:
                raise
            interrupted = True
    return Batch(entries, pattern, list(names[len(entries) :]), interrupted)


def _try_agent(name: str, load: Callable[[str], Any], place: Place, *, is_alone: bool) -> Entry:
    """A broken agent becomes an entry with an error, so that it does not stop the others."""
    try:
        agent = load(name)
        report = run_suite(agent, place.suite())
    except Interrupted as stop:
        report = stop.report
    except (InputError, MissingExtraError) as error:
        return Entry(name, None, str(error))
    keeps_name = is_alone and isinstance(agent, Path)
    return Entry(name, report if keeps_name else replace(report, agent=name), report.error)
