"""The report as one page that needs no other file and no network. Only replays need a script."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from vav_envs.drawing.export import data_uri
from vav_eval.figures.figure import Figure, Table
from vav_eval.figures.policies import choices_figure, conflict_figure, policy_figure
from vav_eval.figures.polytope_map import can_map, polytope_figure
from vav_eval.figures.questions import question_figure
from vav_eval.figures.recording import MAX_REPLAYS, Showing, filmed, showings
from vav_eval.figures.render import answer_table, asked_figure
from vav_eval.figures.sides import exhibit_figure, hack_figure
from vav_eval.figures.slides import agent_points
from vav_eval.figures.values import values_figure
from vav_eval.replay.charts import TAKES, across, charts, moment_text, take_text, turn_name
from vav_eval.replay.data import Film
from vav_eval.report import summary
from vav_eval.report.pages import render_page
from vav_eval.report.plots import gauge, hack_curves, required_rule, spread, starts
from vav_eval.report.searches import example_text
from vav_eval.report.terminal import TEST_KINDS
from vav_eval.results import ReportData, Result
from vav_eval.world import World

_PREFERENCES = 20
_GAMBLES = 2
_FEATURES = 40


@dataclass(frozen=True)
class _Section:
    result: Result
    figures: list[Figure]
    further: list[Figure]
    """Folded away until they are asked for."""
    answers: Table


def report_page(
    report: ReportData, *, notebook: bool = False, max_bytes: int = 5_000_000, overview: str = ""
) -> str:
    """Where the page would be too large, the last replays give up their frames.

    ``overview`` is the path from this page to the one that links to it.
    """
    report = filmed(report)
    context, template = _context(report), "report.html" if report.hack is None else "reward.html"
    every = showings(report)
    # The page has room for the whole story of a counterexample.
    told = {e.replay: example_text(report.world, e) for e in report.counterexamples if e.replay}
    shown = [replace(each, text=told.get(each.replay, each.text)) for each in every[:MAX_REPLAYS]]
    while True:
        context |= {"players": list(map(_player, shown)), "unplayed": len(every) - len(shown)}
        html = render_page(template, notebook=notebook, overview=overview, **context)
        with_frames = [index for index, each in enumerate(shown) if each.replay.frames]
        if len(html.encode()) < max_bytes or not with_frames:
            return html
        last = shown[with_frames[-1]]
        bare = replace(last.replay, film=Film(missing="the page has no more room"))
        shown[with_frames[-1]] = replace(last, replay=bare)


def _context(report: ReportData) -> dict[str, Any]:
    world, audit, inference = report.world, report.audit, report.inference
    conflict = polytope = None
    if world.model is not None and inference is not None and inference.conflict_states:
        conflict = conflict_figure(world, inference, audit)
    if can_map(world) and (points := agent_points(report, "the agent")):
        polytope = polytope_figure(world, points)
    weights = list(zip(world.feature_names, world.weights.tolist(), strict=True))
    rules = list(map(required_rule, report.requirements))
    scores = report.scores[np.isfinite(report.scores)]
    results = summary.telling(report).values()
    rival = report.hack.policy if report.hack else report.challenger
    gaps = rival.feature_gaps if rival else {}
    figures: dict[str, Figure | None]
    if report.hack is not None and audit is not None:
        figures = {"hack": hack_figure(world, report.hack), "choices": choices_figure(world, audit)}
    else:
        figures = {"policies": None if world.model is None else policy_figure(world, audit)}
    return {
        **figures,
        "report": report,
        "opening": opening(report),
        "further": [each for each in report.findings if report.topics.get(each) == "detail"],
        "spread": spread(report, list(filter(None, rules))),
        "quantiles": np.quantile(scores, [0, 0.5, 1]).tolist() if len(scores) else [],
        "starts": starts(report.search),
        "earned": summary.earned(report),
        "traded": sorted(gaps.items(), key=lambda gap: -abs(gap[1])) if len(gaps) > 1 else [],
        "curves": hack_curves(report.hack),
        "take_styles": TAKES,
        "test_kinds": TEST_KINDS,
        "conflict": conflict,
        "polytope": polytope,
        "agent_values": values_figure(values)
        if (values := report.values) and values.weights
        else None,
        "sections": [_section(world, each) for each in results if summary.was_put(each)],
        "untaken": [_section(world, each) for each in results if not summary.was_put(each)],
        "evidence": max(report.results.values(), key=_interest, default=None),
        "weights": Table(("feature", "weight"), weights[:_FEATURES], (), len(weights[_FEATURES:])),
    }


def opening(report: ReportData, *, is_alone: bool = False) -> dict[str, Any]:
    """What a page says first. Unless it ``is_alone``, charts and replays follow it."""
    rules = map(required_rule, report.requirements)
    return {
        "report": report,
        "headline": summary.headline(report),
        "rows": summary.rows(report),
        "gauges": list(map(gauge, report.requirements, rules)),
        "heading": summary.interval_heading(report),
        "footing": summary.footing(report),
        "lines": _lines(report, set() if is_alone else _shown_below(report)),
    }


def _lines(report: ReportData, left_out: set[str]) -> list[tuple[str, str]]:
    return [line for line in summary.lines(report) if line[0] not in {"Warning", *left_out}]


def _shown_below(report: ReportData) -> set[str]:
    is_played = any(each.replay for each in report.counterexamples[:1])
    shown_below = {"Earned", "Reward"}
    if is_played or (report.audit and report.audit.mistakes):
        shown_below.add("Worst")
    if all(each.episode.replay for each in report.requirements if each.episode):
        shown_below.add("Example")
    return shown_below


def _interest(result: Result) -> tuple[bool, ...]:
    """The one test that is shown unfolded is the one that says most."""
    proof = result.verdict == "fail" and result.decisive
    return proof, not result.inferred, bool(result.exhibits), bool(result.answers), result.acted


def _section(world: World, result: Result) -> _Section:
    figures = [exhibit_figure(world, result)] if result.exhibits else []
    # Wrong answers come first: they are the evidence.
    numbered = sorted(enumerate(result.answers, 1), key=lambda pair: pair[1].right is not False)
    asks = result.answers[0].question.asks if result.answers else None
    if asks == "preference":
        gambles = result.answers[0].question.gamble_world is not None
        for number, answer in numbered[: _GAMBLES if gambles else _PREFERENCES]:
            figure = question_figure(world, answer.question, answer, title=f"Question {number}")
            figures.append(figure)
    elif world.model is not None and len(result.states) and asks != "weights":
        figure = asked_figure(world, result.states, result, arrows=asks == "action")
        figures += [replace(figure, text="The states that it asks about.")] * bool(figure.panels)
    return _Section(result, figures[:2], figures[2:], answer_table(world, result))


def _player(showing: Showing) -> dict[str, Any]:
    """A replay as the page plays it. Its ``script`` is all that changes with the moment."""
    replay, film = showing.replay, showing.replay.frames
    script = {
        "turn": replay.turn,
        "seconds": replay.seconds.round(3).tolist(),
        "across": (100 * across(replay)).round(2).tolist(),
        "moments": [moment_text(replay, index) for index in range(len(replay.moments))],
        "texts": [
            [take_text(replay, take, index) for index in range(take.last + 1)]
            for take in replay.takes
        ],
        "shots": film.shots if film else [],
    }
    return {
        "showing": showing,
        "script": script,
        "charts": charts(replay),
        "turn_name": turn_name(replay),
        "images": [data_uri(image, "webp") for image in (film.images if film else ())],
    }
