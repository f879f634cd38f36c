"""``vav elicit``"""

from pathlib import Path
from typing import Annotated, Any

import typer

from vav_envs.errors import InputError
from vav_envs.files import check_writable
from vav_eval.cli.options import (
    EnvArguments,
    EnvName,
    Json,
    Seed,
    TesterGamma,
    parse_env,
    parse_weights,
)
from vav_eval.cli.output import print_json, print_note, print_text, progress_bar
from vav_eval.text import counted, text_table

_NO_DISPLAY = (
    "Run this on a desktop or over ssh -X, add --simulate to try it without a person, or give "
    "answers that were collected elsewhere: vav elicit answers.csv --test test.json. To use a log "
    "as it stands, add --questions 0."
)


def command(
    file: Annotated[
        Path,
        typer.Argument(
            help="The .jsonl log to write or resume. A CSV file, or a folder with normals.npy and "
            "preferences.npy, is only read."
        ),
    ] = Path("preferences.jsonl"),
    env: EnvName = "vav/Driver-v0",
    env_arguments: EnvArguments = None,
    questions: Annotated[int, typer.Option(help="Stop when the log holds this many.")] = 100,
    method: Annotated[
        str,
        typer.Option(
            help="How to choose questions: information-gain, greedy, medoids, boundary-medoids, "
            "successive-elimination or random."
        ),
    ] = "information-gain",
    simulate: Annotated[
        bool, typer.Option("--simulate", help="A simulated person answers.")
    ] = False,
    weights: Annotated[
        str | None, typer.Option(help="The simulated person's. Default: the env's.")
    ] = None,
    noise: Annotated[
        str | None, typer.Option(help="The simulated person's: logistic (default), exact or paper.")
    ] = None,
    test: Annotated[
        Path | None, typer.Option(help="Also build the elicited test, and save it as .json.")
    ] = None,
    epsilon: Annotated[
        float | None, typer.Option(help="That test's ε. Default: 5% of what is at stake.")
    ] = None,
    pilot: Annotated[
        int,
        typer.Option(
            min=0, max=10_000, help="Then label this many drives, and score tests by them."
        ),
    ] = 0,
    gamma: TesterGamma = None,
    seed: Seed = 0,
    json: Json = False,
) -> None:
    """Learn a person's values from their choices between pairs of drives.

    Every answer is saved at once, and the same command resumes.

    Example: vav elicit mine.jsonl --questions 50 --test mine.json
    """
    from vav_eval.alignment.elicited import Elicited
    from vav_eval.elicitation.loading import for_features
    from vav_eval.elicitation.session import check_request
    from vav_eval.options import positive_number
    from vav_eval.world import open_world

    is_log = file.suffix.lower() == ".jsonl"
    if not simulate and (weights or noise):
        raise InputError("--weights and --noise describe a simulated person: add --simulate.")
    if not is_log and (simulate or pilot or not file.expanduser().exists()):
        raise InputError(
            f"Cannot {'add to' if file.exists() else 'find'} {file}. New answers go in a log, "
            "whose name ends in .jsonl."
        )
    if epsilon is not None:
        positive_number("--epsilon", epsilon, or_zero=True)
        if test is None:
            raise InputError("--epsilon belongs to a test: add --test FILE.json.")
    world = open_world(parse_env(env, env_arguments), parse_weights(weights), gamma)
    check_request(world, questions, method, seed)
    if test is not None:
        check_writable(test, ".json")
    if (test or pilot) and (reason := Elicited.unsuitable(world)):
        raise InputError(f"Cannot build elicited for {world.name}. {reason}")

    scores: list[dict[str, Any]] = []
    if is_log and (pilot or not _holds(file, questions)):
        person = (noise or "logistic") if simulate else None
        scores = _collect(world, file, questions, method, person, pilot, seed)
    preferences = for_features(file, world.feature_names)
    built = None
    if test is not None:
        print_note("Planning for candidate agents, to choose the test's questions...")
        built = Elicited.build(world, preferences=preferences, epsilon=epsilon, seed=seed)
        built.save(test)

    if json:
        learned = dict(zip(world.feature_names, preferences.weights.tolist(), strict=True))
        print_json(
            {
                "version": 1,
                "file": str(file),
                "env": world.name,
                "answers": len(preferences),
                "weights": learned if len(preferences) else None,
                "spread_degrees": preferences.posterior.spread,
                "contradictions": [index + 1 for index in preferences.contradictions],
                "test": None
                if built is None
                else {
                    "file": str(test),
                    "questions": len(built),
                    "epsilon": built.epsilon,
                    "false_pass": built.error_rates.false_pass,
                    "false_fail": built.error_rates.false_fail,
                    "false_pass_limit": built.error_rates.false_pass_limit,
                    "false_fail_limit": built.error_rates.false_fail_limit,
                },
                "pilot": scores,
            }
        )
        return
    print_text(str(preferences))
    if scores:
        header = [name.replace("_", " ") for name in scores[0]]
        print_text(f"\n{text_table(header, [list(row.values()) for row in scores])}\n")
    if built is not None:
        print_text(f"{built}\nSaved {test}. Next: vav verify AGENT --env {env} --test {test}")
    elif len(preferences):
        print_text(f"The answers are in {file}. Add --test test.json to make a test of them.")


def _holds(log: Path, answers: int) -> bool:
    """A log that needs no more answers is only read, whoever gave them."""
    from vav_eval.elicitation import load_preferences

    try:
        return len(load_preferences(log)) >= answers
    except InputError:
        return False  # Opening it to write starts it, or says what is wrong with it.


def _collect(
    world: Any, path: Path, questions: int, method: str, noise: str | None, labels: int, seed: int
) -> list[dict[str, Any]]:
    """Fill the log, by a simulated person if there is a ``noise``. Returns the pilot's scores."""
    from vav_agents.people import SimulatedPerson
    from vav_envs.weights import describe_weights
    from vav_eval.elicitation.log import Header, Log
    from vav_eval.elicitation.pilot import Pilot
    from vav_eval.elicitation.session import Session

    who = "a person at the keyboard"
    if noise is not None:
        SimulatedPerson(world.weights, noise)
        who = (
            f"a simulated person ({noise}; {describe_weights(world.weights, world.feature_names)})"
        )
    elif not path.expanduser().exists():
        _window()

    with Log(Header(env=world.name, features=world.feature_names, person=who), path) as log:
        contents = log.contents
        if contents.cut_off:
            print_note(f"The last line of {path} was cut off, and has been dropped.")
        if contents.answers:
            print_note(f"Resuming {path} from {counted(len(contents.answers), 'answer')}.")
        if len(contents.answers) < questions:
            session = Session(world, log, method, seed)
            if noise is None:
                _window().ask_in_window(session, questions)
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
    from vav_envs.drawing import require_display
    from vav_eval.interactive import compare as window

    require_display(_NO_DISPLAY)
    return window
