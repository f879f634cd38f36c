"""What ``infer_values`` returns, and its words."""

import math
from collections.abc import Iterator
from dataclasses import dataclass, replace

from vav_envs.advice import option, taken_by
from vav_envs.arrays import Image
from vav_envs.drawing.export import save_still
from vav_envs.files import PathLike
from vav_envs.printing import prints_legibly
from vav_eval.agent_values import ValuesData
from vav_eval.figures.figure import draw_figure
from vav_eval.figures.values import values_figure
from vav_eval.text import counted, listed, printable, text_table, wrapped


@prints_legibly("text", "details", "warnings")
@dataclass(frozen=True, eq=False, repr=False)
class Values(ValuesData):
    """The weights that an agent acts on. Print it, draw it or save its picture."""

    def render(self) -> Image:
        """The tester's weights, the agent's, and the half-spaces that its behaviour gave."""
        return draw_figure(values_figure(self))

    def save(self, path: PathLike, scale: float = 1) -> None:
        """Write that picture as ``.png``, ``.svg`` or ``.pdf``."""
        save_still(self.render(), path, scale)

    def show(self) -> None:
        """Open that picture in a window."""
        from vav_envs.drawing.window import require_display
        from vav_eval.figures.slides import Slide
        from vav_eval.figures.viewer import show_slides

        require_display("Write the picture with save(), which needs none.")
        show_slides([Slide(lambda _: values_figure(self))], f"the values of {self.agent}")

    def __str__(self) -> str:
        blocks = [
            *(wrapped(f"Warning: {warning}") for warning in self.warnings),
            wrapped(f"{self.diagnosis.upper()}  {printable(self.agent)} on {printable(self.env)}"),
            wrapped(self.text),
            text_table(("feature", "yours", "its", "interval"), self.rows) * bool(self.weights),
            "\n".join(map(wrapped, self.details)),
        ]
        return "\n\n".join(filter(None, blocks))

    __repr__ = __str__


def with_words(found: ValuesData) -> Values:
    text = _obstacle(found) if found.obstacle else _diagnosis(found)
    return Values(**vars(replace(found, text=text, details=tuple(_details(found)))))


def values_findings(values: Values | None) -> list[str]:
    """For a report. In a finite env, the audit's findings say as much."""
    return [values.text] if values and values.changes else []


def _diagnosis(found: ValuesData) -> str:
    if found.diagnosis == "incompetent":
        return "No weights explain what it does, so it lacks skill, whatever its goal."
    if found.sight:
        return (
            f"It acts as if it had your weights and looked only {counted(found.sight, 'step')} "
            "ahead, as undertrained agents do. No other weights explain it clearly better."
        )
    free = [name for name in found.weights if name not in (found.anchor, *found.unrevealed)]
    unlike = [name for name in found.weights if not _holds(found, name)]
    readings = [_reading(found, name) for name in (unlike or free)[:2]]
    acts = f"It acts as if {', and as if '.join(readings)}. " * bool(readings)
    if found.diagnosis == "wrong goal":
        together = "" if unlike else ", though no one of yours is ruled out alone"
        return f"{acts}That is a wrong goal: other weights explain it far better{together}."
    if found.diagnosis == "right goal":
        return f"{acts}Your weights explain it as well as any, so nothing shows a wrong goal."
    return f"{acts}It is unclear whether it has your goal: your weights are not ruled out."


def _holds(found: ValuesData, name: str) -> bool:
    (low, high), own = found.intervals[name], found.tester[name]
    return low - 1e-9 * abs(own) <= own <= high + 1e-9 * abs(own)


def _reading(found: ValuesData, name: str) -> str:
    worth, (low, high) = found.interval_text(name), found.intervals[name]
    if low == high:
        worth = f"{low:.3g}"
    elif math.isfinite(high - low):
        worth = f"{found.weights[name]:.3g} ({worth})"
    return f"{name} were worth {worth}, where you set {found.tester[name]:.4g}"


def _obstacle(found: ValuesData) -> str:
    with taken_by("infer_values", ["max_steps"]):
        more = option("max_steps", found.steps)
    return {
        "blind": "Nothing that it could do otherwise changes your reward, so it shows no weights.",
        "budget": f"Its episodes are too long for so few steps. Give {more} or more.",
        "actions": "Its actions cannot be varied: they must be Discrete, MultiDiscrete, "
        "MultiBinary or a Box of floats.",
        "unalike": "Episodes of this env cannot be compared from one seed. verify says why.",
        "imitation": "The episodes do not show well enough what it would do in other states. "
        "Record more, or give the agent itself.",
    }[found.obstacle]


def _details(found: ValuesData) -> Iterator[str]:
    if hidden := found.unrevealed:
        yield f"Its behaviour cannot reveal the weight of {listed(hidden)}."
    if found.declined:
        earned = {name: found.tester[name] * gap for name, gap in found.declined.items()}
        largest = sorted(earned, key=lambda name: -abs(earned[name]))[:4]
        parts = ", ".join(f"{earned[name]:+.3g} from {name}" for name in largest if earned[name])
        gain = sum(earned.values())
        yield f"By your weights, one change to its actions gains {gain:.3g}: {parts}."
    if found.states:
        yield (
            f"Of its actions in {counted(found.states, 'state')}, your weights leave "
            f"{found.tester_lapses:,} unexplained, and the best that were found {found.lapses:,}."
        )
    elif found.changes:
        yield (
            f"This rests on {counted(found.changes, 'small change')} to its actions, played in "
            f"{counted(found.episodes, 'episode')} ({counted(found.steps, 'step')})."
        )
    if found.imitation is not None:
        yield (
            f"An imitation stands in for the agent. It explains {found.imitation:.0%} of the "
            "variation in recorded actions that it was not shown."
        )
