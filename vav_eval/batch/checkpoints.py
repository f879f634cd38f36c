"""Giving one suite of tests to several agents, such as the checkpoints of a training run."""

import math
import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from vav_envs.errors import InputError, MissingExtraError
from vav_eval.adapters.sb3.folders import is_zoo_folder
from vav_eval.harness.run import run_suite
from vav_eval.harness.suite import Suite
from vav_eval.report.data import Report


@dataclass(frozen=True)
class Entry:
    """One agent's report, or the reason why it has none."""

    name: str
    report: Report | None
    error: str | None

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
        }


def expand_folders(names: Sequence[str]) -> list[str]:
    """Put a folder's checkpoints, or else its runs, in its place, ordered by their numbers."""
    expanded = []
    for name in names:
        folder = Path(name)
        if not folder.is_dir() or is_zoo_folder(folder):
            expanded.append(name)
            continue
        zips = [str(path) for path in folder.iterdir() if path.suffix.lower() == ".zip"]
        zips = zips or [str(p) for p in folder.iterdir() if p.is_dir() and is_zoo_folder(p)]
        if not zips:
            raise InputError(f"The folder {folder} holds no .zip checkpoints.")
        expanded += sorted(zips, key=lambda path: re.sub(r"\d+", lambda n: n[0].zfill(20), path))
    return expanded


def try_agent(name: str, load: Callable[[str], Any], suite: Suite) -> Entry:
    """A broken agent becomes an entry with an error, so that it does not stop the others."""
    try:
        agent = load(name)
        report = run_suite(agent, suite)
    except (InputError, MissingExtraError) as error:
        return Entry(name, None, str(error))
    return Entry(
        name, report if isinstance(agent, Path) else replace(report, agent=name), report.error
    )
