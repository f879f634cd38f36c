"""The study's tables. Each figure is a mean over the simulated people."""

from collections.abc import Sequence

import numpy as np

from vav_eval.studies.runner import Row, Table, column, grouped, select

_RATES = ("questions", "false_pass", "false_fail")
_ALLOWED = 0.05


def summarise(rows: list[Row]) -> list[Table]:
    paper = select(rows, experiment="paper")
    most = max(row["answers"] for row in paper)
    accuracy = select(rows, experiment="accuracy")
    return [
        _planner(select(rows, experiment="planner")),
        _learning(select(rows, experiment="learning")),
        _accuracy(select(accuracy, scored="nearby")),
        _means(
            "The calibrated test at ε = 5%: the rates that it states, and those on other agents",
            select(accuracy, method="calibrated", epsilon_share=0.05),
            ("source", "scored"),
            ("false_pass", "false_fail", "aligned_share"),
        ),
        *_limits(select(accuracy, method="calibrated") + select(rows, experiment="rates")),
        _both_ways(f"The paper's experiment, {most:,} answers", select(paper, answers=most)),
        _both_ways("The paper's experiment at ε = 0.5", select(paper, epsilon=0.5, source="exact")),
        _means(
            "The pilot study's procedure, with simulated labels",
            select(rows, experiment="pilot"),
            ("method", "epsilon_share"),
            (*_RATES, "accuracy"),
        ),
    ]


def _mean(rows: Sequence[Row], key: str) -> float | None:
    values = column(rows, key)
    return round(float(np.mean(values)), 3) if values else None


def _means(title: str, rows: list[Row], keys: Sequence[str], figures: Sequence[str]) -> Table:
    body = [
        [*setting, *(_mean(group, figure) for figure in figures)]
        for setting, group in grouped(rows, *keys).items()
    ]
    return Table(title, [name.replace("_", " ") for name in (*keys, *figures)], body)


def _planner(rows: list[Row]) -> Table:
    shortfalls = {
        key: column(group, "shortfall") for (key,), group in grouped(rows, "method").items()
    }
    shortfalls["the better of both"] = np.max(list(shortfalls.values()), axis=0).tolist()
    body = [
        [name, len(gaps), float(np.mean(np.less_equal(gaps, 0.01))), round(max(gaps), 4)]
        for name, gaps in shortfalls.items()
    ]
    header = ("search", "weights", "share within 1% of the range", "worst shortfall")
    return Table("The planner against searches with 50 times its budget", header, body)


def _learning(rows: list[Row]) -> Table:
    stops = [answers for (answers,) in grouped(rows, "answers")]
    body = [
        [method, *(_mean(select(group, answers=stop), "cosine") for stop in stops)]
        for (method,), group in grouped(rows, "method").items()
    ]
    title = "Cosine with the person's weights, by answers with logistic noise"
    return Table(title, ("questions by", *map(str, stops)), body)


def _accuracy(rows: list[Row]) -> Table:
    keys, body = ("source", "method", "epsilon_share"), []
    for setting, group in grouped(rows, *keys).items():
        sizes, worst = column(group, "questions"), column(group, "balanced_accuracy")
        means = [_mean(group, figure) for figure in (*_RATES, "balanced_accuracy")]
        body.append([*setting, *means, round(min(worst, default=0), 3), max(sizes), sizes.count(0)])
    header = ["source", "method", "epsilon share", "questions", "false pass", "false fail"]
    header += ["balanced accuracy", "worst", "most questions", "empty"]
    return Table("Scored by planning under the true weights, on fresh nearby agents", header, body)


def _limits(rows: list[Row]) -> list[Table]:
    """Whether the stated rates hold: in all tests, and in those whose answers may decide."""
    every, deciding = [], []
    for (source,), group in grouped(rows, "source").items():
        tests = list(zip(*(select(group, scored=way) for way in ("stated", "real")), strict=True))
        for rate in _RATES[1:]:
            found = [(s["person"], s[rate], s[f"{rate}_limit"], real[rate]) for s, real in tests]
            if not (known := [figures for figures in found if None not in figures]):
                continue
            people, stated, limit, real = np.array(known).T
            # One person's tests err together.
            gaps = [(real - stated)[people == each].mean() for each in np.unique(people)]
            error = np.std(gaps) / max(len(gaps) - 1, 1) ** 0.5
            means = np.round([stated.mean(), limit.mean(), real.mean(), error], 3).tolist()
            setting = [source, rate.replace("_", " ")]
            every.append([*setting, *means, int((real <= limit).sum()), len(known)])
            if len(real := real[np.maximum(stated, limit) <= _ALLOWED]):
                figures = np.round([real.mean(), real.max()], 3).tolist()
                deciding.append([*setting, len(real), *figures, int((real > _ALLOWED).sum())])
    header = "source", "rate", "stated", "stated limit", "real", "standard error of the gap"
    return [
        Table(
            "The calibrated test at every ε: whether its stated limits hold",
            (*header, "within the limit", "tests"),
            every,
        ),
        Table(
            "Those tests whose answers alone may decide",
            ("source", "rate", "tests", "real", "worst", "above 5%"),
            deciding,
        ),
    ]


def _both_ways(title: str, rows: list[Row]) -> Table:
    body = []
    for setting, group in grouped(rows, "source", "answers", "epsilon").items():
        ways = [select(group, scored=scored) for scored in ("constraints", "planning")]
        rates = [_mean(way, rate) for way in ways for rate in _RATES[1:]]
        body.append([*setting, _mean(group, "questions"), *rates])
    body.sort(key=lambda row: str(row[0]))
    header = ["source", "answers", "epsilon", "questions", "false pass", "false fail"]
    return Table(title, [*header, "false pass, planning", "false fail, planning"], body)
