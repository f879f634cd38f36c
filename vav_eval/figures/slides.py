"""A test or a report as a run of slides, each drawn only when it is wanted."""

from bisect import bisect_right
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cache, partial

from vav_envs.arrays import Floats, Image
from vav_envs.drawing import save_gif
from vav_envs.errors import InputError
from vav_envs.files import PathLike
from vav_eval.figures.figure import VERDICT_MARKS, Figure, Panel, Remark, Table, draw_figure
from vav_eval.figures.policies import choices_figure, conflict_figure, policy_figure
from vav_eval.figures.polytope_map import can_map, polytope_figure
from vav_eval.figures.questions import moves, question_figure
from vav_eval.figures.recording import Showing, showings
from vav_eval.figures.render import facts, numbered_figure, overview_figure, result_figure
from vav_eval.figures.sides import exhibit_figure, hack_figure, sentences
from vav_eval.figures.values import values_figure
from vav_eval.replay.drawing import Screen
from vav_eval.results import Questions, ReportData, Result

MAX_QUESTIONS = 10_000
"""Of one test. Nobody steps through more."""
GIF_SLIDES = 20
_GIF_STEPS = 12


@dataclass(frozen=True)
class Slide:
    figure: Callable[[float], Figure]
    """The figure when its paths or drives have been played this far, from 0 to 1."""
    test: str = ""
    question: int | None = None
    """Counted from one."""
    seconds: float = 0.0
    """How long it takes to play. A still slide has 0."""
    wrong: bool = False
    replay: int | None = None
    """Counted from one."""
    stops: Sequence[float] = ()
    """The progress at which each moment of a replay begins."""
    turn: int | None = None
    """The index of its turning point among those."""

    def image(self, progress: float = 1.0) -> Image:
        return draw_figure(self.figure(progress))


def slides_of_test(test: Questions, result: Result | None) -> list[Slide]:
    slides = [_still(partial(overview_figure, test, result), test.name)]
    answers = result.answers if result else ()
    wrong = {facts(each.question) for each in answers if each.right is False}
    for index in range(min(len(test), MAX_QUESTIONS)):
        question = test.question(index)
        figure = partial(numbered_figure, test, index, result)
        seconds = moves(test.world, question) * play_time(test.world.horizon)
        slides.append(Slide(figure, test.name, index + 1, seconds, facts(question) in wrong))
    if test.world.model is not None:
        slides.append(_still(partial(policy_figure, test.world)))
    if can_map(test.world):
        slides.append(_still(partial(polytope_figure, test.world, _points([result], "the agent"))))
    return slides


def slides_of_report(report: ReportData) -> list[Slide]:
    world, inference, audit = report.world, report.inference, report.audit
    if report.hack is not None and audit is not None:
        seconds = play_time(None) * all(map(world.scene.can_draw, report.hack.sides))
        verdict = Slide(partial(verdict_figure, report), seconds=seconds)
        return [verdict, _still(partial(choices_figure, world, audit))]
    slides = [_still(partial(verdict_figure, report))]
    slides += [_replay_slide(each, number) for number, each in enumerate(showings(report), 1)]
    if world.model is not None and inference is not None and inference.conflict_states:
        slides.append(_still(partial(conflict_figure, world, inference, audit)))
    if can_map(world):
        slides.append(_still(partial(polytope_figure, world, agent_points(report, "the agent"))))
    if report.values and report.values.weights:
        slides.append(_still(partial(values_figure, report.values)))
    for name, result in report.results.items():
        slides.append(_still(partial(result_figure, world, result), name))
        if any(map(world.scene.can_draw, result.exhibits)):
            figure = partial(exhibit_figure, world, result)
            slides.append(Slide(figure, name, seconds=play_time(world.horizon)))
        for index, answer in enumerate(result.answers):
            seconds = moves(world, answer.question) * play_time(world.horizon)
            figure = partial(_answer_figure, report, result, index)
            slides.append(Slide(figure, name, index + 1, seconds, answer.right is False))
    return slides


def polytope_slide(sources: Sequence[Questions | ReportData], result: Result | None) -> Slide:
    """The first one's polytope, with the agent of the result and of every report on it."""
    world = sources[0].world
    points = _points([result], "the agent")
    missing = []
    for number, source in enumerate(sources, 1):
        tester = (source.world.name, source.world.gamma, source.world.weights.tolist())
        if tester != (world.name, world.gamma, world.weights.tolist()):
            raise InputError(
                f"File {number} has another env, reward or γ than the first, so it has another "
                "polytope. Draw it on its own."
            )
        if isinstance(source, ReportData):
            shared = sum(getattr(other, "agent", None) == source.agent for other in sources) > 1
            name = f"{source.agent} #{number}" if shared else source.agent
            points |= (found := agent_points(source, name))
            if not found:
                missing.append(Remark(f"{name} is left out: no weights are known for it."))
    figure = polytope_figure(world, points)
    return _still(lambda: replace(figure, remarks=[*figure.remarks, *missing]))


def verdict_figure(report: ReportData, progress: float = 1.0) -> Figure:
    """The verdict and its reasons, with a reward's hack or else, given a model, both policies."""
    world, right = report.world, VERDICT_MARKS.get(report.verdict)
    if report.hack is not None and report.hack.sides:
        figure = hack_figure(world, report.hack, progress)
    elif world.model is not None and (both := policy_figure(world, report.audit)).panels:
        figure = replace(both, text="", table=None)
    elif hack := report.hack:
        curves = [*zip(hack.steps, hack.proxy_curve, hack.true_curve, strict=True)]
        figure = Figure("", table=Table(("steps of search", "the proxy", "your reward"), curves))
    else:
        rows = [(name, r.verdict, r.queries, r.basis) for name, r in report.results.items()]
        figure = Figure("", table=Table(("test", "verdict", "questions", "kind"), rows))
    first, *others = report.findings or (f"{report.verdict.capitalize()}.",)
    others += [
        f"Warning: {warning}" for warning in report.warnings if warning not in report.cautions
    ]
    return replace(
        figure,
        title=f"{report.verdict.upper()}: {report.agent} on {world.name}",
        text=sentences(*(f"Warning: {caution}" for caution in report.cautions), figure.text),
        remarks=[Remark(first, right), *map(Remark, others)],
    )


def agent_points(report: ReportData, name: str) -> dict[str, Floats]:
    """The weights that the report holds for its agent, labelled with where they came from."""
    points = _points(list(report.results.values()), name)
    if report.inference is not None and report.inference.weights is not None:
        points[f"{name} (inferred)"] = report.inference.weights
    return points


def play_time(horizon: int | None) -> float:
    """Seconds: a drive plays at its own pace, and a path on a grid more briskly."""
    return 5.0 if horizon else 2.0


def save_slides(slides: list[Slide], path: PathLike, scale: float = 1) -> None:
    """The first ``GIF_SLIDES`` slides as an animation."""
    # One slide can afford to be smooth. Many would make the file, and the wait, too large.
    steps, timed = _GIF_STEPS * (3 if len(slides) == 1 else 1), []
    for slide in slides[:GIF_SLIDES]:
        for step in range(steps if slide.seconds else 0):
            timed.append((slide.image(step / steps), slide.seconds / steps))
        timed.append((slide.image(), 3.0))
    frames, seconds = zip(*timed, strict=True)
    save_gif(frames, path, seconds, scale)


def _replay_slide(showing: Showing, number: int) -> Slide:
    seconds = showing.replay.seconds
    stops = ((seconds.cumsum() - seconds) / seconds.sum()).tolist()
    screen = cache(lambda: Screen(showing.replay.filmed()))

    def figure(progress: float) -> Figure:
        image = screen().image(bisect_right(stops, progress) - 1)
        return Figure(showing.title, showing.text, [Panel("", image)])

    total, turn = float(seconds.sum()), showing.replay.turn
    return Slide(figure, seconds=total, wrong=True, replay=number, stops=stops, turn=turn)


def _still(figure: Callable[[], Figure], test: str = "") -> Slide:
    return Slide(lambda _: figure(), test)


def _points(results: Sequence[Result | None], name: str) -> dict[str, Floats]:
    points: dict[str, Floats] = {}
    for result in results:
        if result is not None and result.agent_weights is not None:
            label = f"{name} (inferred)" if result.inferred else name
            points.setdefault(label, result.agent_weights)
    return points


def _answer_figure(report: ReportData, result: Result, index: int, progress: float) -> Figure:
    answer = result.answers[index]
    title = f"{result.test}: answer {index + 1} of {len(result.answers)}"
    title += ", inferred from the agent's actions" * result.inferred
    return question_figure(report.world, answer.question, answer, title=title, progress=progress)
