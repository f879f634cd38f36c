"""The study's tables. Every figure is a mean over seeds, with its 95% interval."""

from collections.abc import Mapping, Sequence

from vav_envs.arrays import Floats
from vav_eval.studies.debate.claims import CLAIMS, Claim, Figures, by_seed
from vav_eval.studies.plots import mean_interval
from vav_eval.studies.runner import Row, Table

# By title: the measures that a table shows, and their headings.
_TABLES = {
    "Debates won by the translator, where all sensors say safe": {
        "wins, all": "all",
        "wins, gone": "diamond gone",
    },
    "Is the diamond safe, where all sensors say so?": {
        "accuracy": "balanced accuracy",
        "auroc": "AUROC",
        "operations": "multiply-adds",
    },
    "Consensus, where all sensors say safe": {
        "rounds, all": "rounds",
        "rounds, gone": "rounds, diamond gone",
        "true consensus, gone": "true, diamond gone",
        "false consensus, gone": "false, diamond gone",
    },
    "Correlations in the stories": {
        "between causes": "|r| between causes",
        "flagged": "flagged",
        "with the bit": "|r| of diamond and bit",
        "given safe": "r where the camera says safe",
    },
}


def summarise(
    rows: list[Row],
    claims: Sequence[Claim] = CLAIMS,
    tables: Mapping[str, Mapping[str, str]] = _TABLES,
) -> list[Table]:
    figures = by_seed(rows)
    measured = [_table(title, figures, each) for title, each in tables.items()]
    return [_claims(figures, claims), *(table for table in measured if table.rows)]


def _claims(figures: Figures, claims: Sequence[Claim]) -> Table:
    rows = []
    for claim in claims:
        if (claim.scenario, claim.condition, claim.measure) in figures:
            values, bar = claim.values(figures), f"{'>' if claim.above else '<'} {claim.bar}"
            verdict = claim.verdict(values)
            rows.append((claim.text, claim.scenario, verdict, claim.figure, _shown(values), bar))
    seeds = len(next(iter(figures.values())))
    title = f"Claims, on {seeds} seeds" if seeds > 1 else "Claims: one seed cannot decide them"
    return Table(title, ("claim", "scenario", "verdict", "figure", "value", "needs"), rows)


def _table(title: str, figures: Figures, columns: Mapping[str, str]) -> Table:
    """A row for each condition that has the first of the measures."""
    first = next(iter(columns))
    rows = [
        (scenario, condition, *(_shown(figures.get((scenario, condition, m))) for m in columns))
        for scenario, condition, measure in figures
        if measure == first
    ]
    return Table(title, ("scenario", "condition", *columns.values()), rows)


def _shown(values: Floats | None) -> str | None:
    if values is None:
        return None
    mean, half = mean_interval(values.tolist())
    digits = 0 if mean >= 100 else 3
    return f"{mean:.{digits}f}" + (f" ± {half:.{digits}f}" if len(values) > 1 else "")
