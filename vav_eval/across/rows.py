"""Each world of a survey as a row of its page: how to verify it alone, and where it goes wrong."""

import shlex
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import partial

import numpy as np

from vav_envs.control.borrowing import borrowed, exclusive
from vav_envs.control.camera import Shoot, film
from vav_envs.control.starts import Start
from vav_envs.drawing.charts import Chart
from vav_envs.drawing.export import data_uri
from vav_envs.errors import InputError, NoFrames
from vav_envs.printing import shown
from vav_envs.progress import Progress
from vav_eval.across.box import spelled
from vav_eval.across.findings import Findings
from vav_eval.across.sources import Site
from vav_eval.across.verify_one import Examiner, Found, Visit
from vav_eval.across.wording import standing
from vav_eval.figures.figure import Figure
from vav_eval.figures.policies import policy_figure
from vav_eval.replay.charts import charts
from vav_eval.replay.reel import Reel
from vav_eval.replay.tracing import Departure, Script, perform, trace
from vav_eval.text import counted
from vav_eval.world import World

MOST_ROWS, _MOST_PICTURES = 1_000, 200
_FRAMES, _FRAME_BYTES, _FRAME_WIDTH = 4, 3_000, 240


@dataclass(frozen=True, eq=False)
class Row:
    visit: Visit
    standing: str
    figures: str
    call: str
    """What verifies it alone."""
    text: str = ""
    figure: Figure | None = None
    frames: list[tuple[str, str]] = field(default_factory=list)
    """Each with its caption."""
    charts: list[Chart] = field(default_factory=list)


def world_rows(
    survey: Findings, examiner: Examiner, found: Sequence[Found], command: str
) -> list[Row]:
    """The worst first."""
    order = sorted(
        range(len(found)),
        key=lambda n: (
            found[n][1].verdict == "fail",
            found[n][1].looks_failing,
            found[n][1].badness,
        ),
        reverse=True,
    )
    rows, failing = list[Row](), sum(visit.looks_failing for _, visit in found)
    with Progress("Drawing", "worlds") as progress:
        for index in order[:MOST_ROWS]:
            site, visit = found[index]
            row = Row(visit, standing(visit), _figures(visit), _call(survey, index, visit, command))
            if visit.looks_failing and len(rows) < _MOST_PICTURES and not survey.interrupted:
                progress.show(len(rows), min(failing, _MOST_PICTURES))
                with suppress(InputError, Departure), exclusive():
                    row = _pictured(row, examiner, site)
            rows.append(row)
    return rows


def _figures(visit: Visit) -> str:
    if visit.glance:
        means = dict.fromkeys(
            f"{g.label} {shown(float(g.values.mean()))}" for g in visit.glance.gauges
        )
        return f"{', '.join(means)}, in {counted(visit.glance.episodes, 'episode')}"
    known = {"regret": visit.regret, "score": None if np.isnan(visit.score) else visit.score}
    return ", ".join(f"{name} {shown(round(x, 9))}" for name, x in known.items() if x is not None)


def _call(survey: Findings, index: int, visit: Visit, command: str) -> str:
    seed, terms = visit.seed + visit.ask.stream, survey.terms
    if not command:
        rules = f", rules={list(terms.rules)!r}" * bool(terms.rules)
        return f"verify(agent, survey.world({index}){rules}, seed={seed})"
    key = spelled(visit.parameters).replace(" ", "") or (visit.seed if terms.family else visit.name)
    return f"{command} {shlex.join(['--world', str(key), '--seed', str(seed)])}"


def _pictured(row: Row, examiner: Examiner, site: Site) -> Row:
    visit = row.visit
    if not visit.glance:
        report = examiner.report(site, visit)
        if report.audit:
            figure = policy_figure(report.world, report.audit)
            row = replace(row, figure=replace(figure, title="", text=""))
        return replace(row, text=" ".join(report.findings[:1]))
    example, world = visit.glance.worst, examiner.open(site)
    if example is None or example.actions is None or world.env is None:
        return row
    text = f"After reset(seed={example.seed}) it scores {shown(example.score)}."
    script = Script(Start(example.seed), ([*example.actions],), (example.score,), None)
    with suppress(NoFrames):
        return replace(row, text=text, frames=film(world.env, partial(_strip, world, script)))
    with borrowed(world.env, disturb=True):
        done, seen = charts(trace(world, world.env, script))
    return replace(row, text=text, charts=[done[0], *seen, *done[1:]][:2])


def _strip(world: World, script: Script, shoot: Shoot) -> list[tuple[str, str]]:
    """A few frames, most closely towards the end."""
    assert world.env is not None
    length, reel, shots = (
        len(script.actions[0]),
        Reel(_FRAMES * _FRAME_BYTES),
        list[tuple[int, int]](),
    )
    moments = {round(length * (1 - share**2)) for share in np.linspace(1, 0, _FRAMES)}
    for moment, *_ in perform(world, world.env, script, 0):
        if moment in moments:
            frame = shoot()
            every = max(frame.shape[1] // _FRAME_WIDTH, 1)
            shots.append(
                (moment, reel.add(frame[::every, ::every].copy(), left=_FRAMES - len(shots) - 1))
            )
    images = [data_uri(image, "webp") for image in reel.images]
    return [(f"step {moment:,}" if moment else "the start", images[shot]) for moment, shot in shots]
