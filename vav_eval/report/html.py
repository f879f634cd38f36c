"""The report as one page that needs no other file and no network. Only replays need a script."""

import base64
from dataclasses import dataclass, replace
from functools import cache
from typing import Any

import jinja2

from vav_envs.arrays import Image
from vav_envs.drawing import png_bytes
from vav_envs.drawing.compose import symbol_image
from vav_eval.figures.asked import answer_table, asked_figure, exhibit_figure
from vav_eval.figures.figure import Figure, Table, shown
from vav_eval.figures.hack import choices_figure, hack_figure
from vav_eval.figures.policies import conflict_figure, policy_figure
from vav_eval.figures.polytope_map import can_map, polytope_figure
from vav_eval.figures.questions import question_figure
from vav_eval.figures.recording import MAX_REPLAYS, filmed
from vav_eval.figures.slides import agent_points
from vav_eval.figures.watching import showings
from vav_eval.replay.charts import TITLES
from vav_eval.replay.data import Film
from vav_eval.report.players import player, points, room
from vav_eval.report.plots import gauge, spread, starts
from vav_eval.report.searches import example_text
from vav_eval.report.terminal import TEST_KINDS, bar_text, earned, known_interval, telling
from vav_eval.results import ReportData, Result
from vav_eval.text import printable
from vav_eval.world import World

MAX_BYTES = 5_000_000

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


def report_page(report: ReportData) -> str:
    return _rendered("page.html", report)


def notebook_html(report: ReportData) -> str:
    """The same without the page around it. Its styles reach nothing else in the notebook."""
    return _rendered(_body(report), report, notebook=True)


def _body(report: ReportData) -> str:
    return "report.html" if report.hack is None else "reward.html"


def _rendered(name: str, report: ReportData, **more: Any) -> str:
    """Where the page would be too large, the last replays give up their frames."""
    report = filmed(report)
    context, template = _context(report), environment().get_template(name)
    every = showings(report)
    # The page has room for the whole story of a counterexample.
    told = {e.replay: example_text(report.world, e) for e in report.counterexamples if e.replay}
    shown = [replace(each, text=told.get(each.replay, each.text)) for each in every[:MAX_REPLAYS]]
    while True:
        players = list(map(player, shown))
        html = template.render(context, players=players, unplayed=len(every) - len(shown), **more)
        with_frames = [index for index, each in enumerate(shown) if each.replay.frames]
        if len(html.encode()) < MAX_BYTES or not with_frames:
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
    figures: dict[str, Figure | None]
    if report.hack is not None and audit is not None:
        figures = {"hack": hack_figure(world, report.hack), "choices": choices_figure(world, audit)}
    else:
        figures = {"policies": None if world.model is None else policy_figure(world, audit)}
    return {
        **figures,
        "body": _body(report),
        "report": report,
        "bar": bar_text(report),
        "gauges": list(map(gauge, report.requirements)),
        "spread": spread(report),
        "starts": starts(report.search),
        "interval": known_interval(report),
        "earned": earned(report),
        "conflict": conflict,
        "polytope": polytope,
        "sections": [_section(world, result) for result in telling(report).values()],
        "evidence": max(report.results.values(), key=_interest, default=None),
        "weights": Table(("feature", "weight"), weights[:_FEATURES], (), len(weights[_FEATURES:])),
    }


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


def _data_uri(image: Image) -> str:
    return f"data:image/png;base64,{base64.b64encode(png_bytes(image, small=True)).decode()}"


def _bars(gaps: dict[str, float]) -> list[tuple[str, float, float]]:
    """The largest gaps, each with its share of the largest."""
    largest = max(map(abs, gaps.values()), default=0)
    ranked = sorted(gaps.items(), key=lambda item: -abs(item[1]))[:8]
    return [(name, gap, gap / largest) for name, gap in ranked if abs(gap) > 1e-3 * largest]


def _plain(value: object) -> object:
    if type(value) is not str:
        return value
    # A file's name can hold bytes that are not text, which UTF-8 cannot write.
    return printable(value).encode(errors="backslashreplace").decode()


@cache
def environment() -> jinja2.Environment:
    templates = jinja2.Environment(
        loader=jinja2.PackageLoader("vav_eval.report"),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        finalize=_plain,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    templates.filters.update(
        data_uri=_data_uri, shown=shown, bars=_bars, symbol=lambda entry: symbol_image(entry, 24)
    )
    templates.filters.update(points=points, room=room)
    templates.globals.update(take_titles=TITLES, test_kinds=TEST_KINDS)
    return templates
