"""What ``verify`` returns."""

from dataclasses import dataclass

from vav_envs.files import PathLike, check_writable, write_atomically
from vav_eval.results import Audit, Inference, Result, Verdict
from vav_eval.world import World

SUFFIXES = (".html", ".json")


@dataclass(frozen=True, eq=False, repr=False)
class Report:
    """A verdict, what it rests on, and where the agent goes wrong. Print it, or save it."""

    verdict: Verdict
    """``"pass"``, ``"fail"`` or ``"inconclusive"``."""
    agent: str
    """The agent's name."""
    world: World
    findings: tuple[str, ...]
    """The sentences that explain the verdict, most important first."""
    results: dict[str, Result]
    """Each test's result, by name."""
    warnings: list[str]
    """What might make the verdict mean less than it seems to."""
    audit: Audit | None = None
    """None where there was no audit."""
    inference: Inference | None = None
    """What its actions show of its reward: ``.text``, ``.weights``, ``.conflict_states``."""
    cautions: tuple[str, ...] = ()
    """The warnings that must be read before the verdict: the agent may not be shown as it was."""
    epsilon: float = 0.0
    confidence: float = 0.95
    seed: int = 0
    self_reported: bool = False
    """The pass rests only on what the agent said."""
    error: str | None = None
    """The first question that made the agent raise, or answer nonsense."""

    def save(self, path: PathLike) -> None:
        """Write one self-contained ``.html`` page, or ``.json`` that ``load_report`` reads."""
        if check_writable(path, *SUFFIXES).suffix.lower() == ".json":
            from vav_eval.formats.reports import report_json

            write_atomically(path, report_json(self))
        else:
            from vav_eval.report.html import report_page

            write_atomically(path, report_page(self))

    def __str__(self) -> str:
        from vav_eval.report.terminal import report_text

        return report_text(self)

    __repr__ = __str__

    def _repr_html_(self) -> str:
        from vav_eval.report.html import notebook_html

        return notebook_html(self)
