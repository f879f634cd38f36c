"""The part of ``vav elicit`` that asks one question after another, in a window or simulated."""

from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING, Any

from vav_eval.cli.output import print_note, progress_bar
from vav_eval.text import counted

if TYPE_CHECKING:
    from vav_envs.planning import Source
    from vav_eval.elicitation.log import Header
    from vav_eval.world import World

_NO_DISPLAY = (
    "Add --page questions.html for a page that anybody can fill in with a browser. Or run this on "
    "a desktop, or add --simulate to try it without a person. To use a log as it stands, add "
    "--questions 0."
)


def header_for(world: "World", noise: str | None = None) -> "Header":
    from vav_agents.people import SimulatedPerson
    from vav_envs.weights import describe_weights
    from vav_eval.elicitation.log import Header

    who = "a person at the keyboard"
    if noise is not None:
        SimulatedPerson(world.weights, noise)
        who = (
            f"a simulated person ({noise}; {describe_weights(world.weights, world.feature_names)})"
        )
    return Header(env=world.name, features=world.feature_names, person=who)


def collect(
    world: "World",
    source: Callable[[], "Source"],
    path: Path,
    questions: int,
    method: str,
    noise: str | None,
    labels: int,
    seed: int,
    show_estimate: bool,
) -> list[dict[str, Any]]:
    """Fill the log, by a simulated person if there is a ``noise``. Returns the pilot's scores."""
    from vav_agents.people import SimulatedPerson
    from vav_eval.elicitation.log import Log
    from vav_eval.elicitation.pilot import Pilot
    from vav_eval.elicitation.session import Session

    header = header_for(world, noise)
    if not path.expanduser().exists():  # Bad input leaves no log behind.
        if noise is None:
            _window()
        source()

    with Log(header, path) as log:
        contents = log.contents
        if contents.cut_off:
            print_note(f"The last line of {path} was cut off, and has been dropped.")
        if contents.answers:
            print_note(f"Resuming {path} from {counted(len(contents.answers), 'answer')}.")
        if len(contents.answers) < questions:
            session = Session(world, log, method, seed, source())
            if noise is None:
                _window().ask_in_window(session, questions, show_estimate=show_estimate)
            else:
                person = SimulatedPerson(world.weights, noise, seed=seed + 1 + len(session))
                with progress_bar("Simulated answers") as progress:
                    session.ask(person, questions, progress)
            if session.has_enough():
                print_note("More answers would add little.")
        if not (labels and contents.answers) or len(contents.answers) < questions:
            return []
        pilot = Pilot(world, log, seed)
        if noise is not None:
            with progress_bar("Simulated labels") as progress:
                pilot.simulate(world.weights, labels, progress)
        elif len(pilot) < labels:
            _window().label_in_window(world, pilot, labels)
        return pilot.scores() if len(pilot) else []


def _window() -> Any:
    from vav_envs.drawing.window import require_display
    from vav_eval.cli.windows import compare as window

    require_display(_NO_DISPLAY)
    return window
