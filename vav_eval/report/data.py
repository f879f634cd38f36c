"""What ``verify`` returns."""

from dataclasses import dataclass
from typing import Any

from vav_envs.files import PathLike, check_writable, write_atomically
from vav_envs.layers import Env
from vav_envs.printing import prints_legibly
from vav_envs.retraining import split
from vav_eval.codec.writing import report_json
from vav_eval.counterexample import Counterexample
from vav_eval.report.retraining import training_env
from vav_eval.report.terminal import report_details, report_text
from vav_eval.report.values import Values
from vav_eval.results import ReportData

SUFFIXES = (".html", ".json")


@prints_legibly("findings", "warnings", "cautions", "read_as")
@dataclass(frozen=True, eq=False, repr=False)
class Report(ReportData):
    """A verdict, what it rests on, and where the agent goes wrong. Print it, or save it."""

    values: Values | None = None

    def save(self, path: PathLike) -> None:
        """Write one self-contained ``.html`` page, or ``.json`` that ``load_report`` reads."""
        if check_writable(path, *SUFFIXES).suffix.lower() == ".json":
            from vav_eval.figures.recording import filmed

            write_atomically(path, report_json(filmed(self)))
        else:
            from vav_eval.report.html import report_page

            write_atomically(path, report_page(self))

    def training_env(self, mix: float = 0.5, env: Any = None) -> Env:
        """A new env, which starts this share of its episodes from the failures and others like
        them. A report that was loaded from a file needs the ``env``."""
        return training_env(self, mix, env)

    @property
    def held_out(self) -> list[Counterexample]:
        """The counterexamples that ``training_env`` leaves out, to try on the retrained agent."""
        return split(self.counterexamples)[1]

    def details(self) -> str:
        """The whole report as text, with every test and counterexample. ``str`` fits a screen."""
        return report_details(self)

    def __str__(self) -> str:
        return report_text(self)

    __repr__ = __str__

    def _repr_html_(self) -> str:
        from vav_eval.report.html import report_page

        return report_page(self, notebook=True)
