"""``vav elicit``"""

import shlex
from contextlib import suppress
from functools import cache, partial
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from typer import Argument, Context, Option

from vav_envs.errors import InputError
from vav_envs.files import write_atomically
from vav_eval.cli import options, parse
from vav_eval.cli.asking import collect
from vav_eval.cli.options import output
from vav_eval.cli.output import print_note, print_result
from vav_eval.cli.questionnaire import QUESTIONS, take_files, write_page
from vav_eval.text import counted, text_table

if TYPE_CHECKING:
    from vav_eval.alignment.elicited import Elicited
    from vav_eval.elicitation.log import Contents
    from vav_eval.world import World


def command(
    context: Context,
    file: Annotated[
        Path,
        Argument(
            help="The .jsonl log to write or resume. A CSV file, or a folder with normals.npy and "
            "preferences.npy, is only read."
        ),
    ] = Path("preferences.jsonl"),
    answers: Annotated[
        list[Path] | None,
        Argument(help="Files that people saved from a page, or a folder of them, to take in."),
    ] = None,
    env: options.Env = "vav/Driver-v0",
    env_arguments: options.EnvArguments = None,
    agent: Annotated[
        list[str] | None,
        Option(
            help="Where VAV cannot plan: an agent whose episodes are shown, and which sets the "
            "test's bar. Anything that vav verify takes; repeatable."
        ),
    ] = None,
    trust: options.Trust = False,
    read_as: options.ReadAs = None,
    questions: Annotated[
        int,
        Option(
            help="Stop when the log holds this many (100). With --page, how many it asks "
            f"({QUESTIONS}).",
            show_default=False,
        ),
    ] = 100,
    method: Annotated[
        str,
        Option(
            help="How to choose questions: information-gain, greedy, medoids, boundary-medoids, "
            "successive-elimination or random."
        ),
    ] = "information-gain",
    page: Annotated[Path | None, output("Write the next questions, to send out", ".html")] = None,
    instructions: Annotated[
        str | None, Option(help="What the page tells them about the task and what to judge.")
    ] = None,
    person: Annotated[
        list[str] | None,
        Option(metavar="NAME", help="Use only these people's answers; repeatable."),
    ] = None,
    without: Annotated[
        list[str] | None, Option(metavar="NAME", help="Leave these people's out; repeatable.")
    ] = None,
    same_person: Annotated[
        list[str] | None,
        Option(metavar="NAME", help="They filled in a page twice: their later answers count."),
    ] = None,
    hide_estimate: Annotated[
        bool,
        Option(
            "--hide-estimate",
            help="Keep the learned weights out of the window and the text. A page never has them.",
        ),
    ] = False,
    simulate: Annotated[bool, Option("--simulate", help="A simulated person answers.")] = False,
    weights: Annotated[
        str | None, Option(help="The simulated person's. Default: the env's.")
    ] = None,
    noise: Annotated[
        str | None, Option(help="The simulated person's: logistic (default), exact or paper.")
    ] = None,
    test: Annotated[
        Path | None, output("Also build the elicited test, and save it", ".json")
    ] = None,
    epsilon: Annotated[
        float | None, Option(help="That test's ε. Default: 5% of what is at stake.")
    ] = None,
    episodes: Annotated[
        int | None, Option(help="Where VAV cannot plan: how many that test plays.")
    ] = None,
    pilot: Annotated[
        int, Option(min=0, max=10_000, help="Then label this many drives, and score tests by them.")
    ] = 0,
    csv: Annotated[Path | None, output("Write a row for each answer", ".csv")] = None,
    gamma: options.Gamma = None,
    seed: options.Seed = 0,
    json: options.Json = False,
    overwrite: options.Overwrite = False,
) -> None:
    """Learn people's values from their choices between pairs of episodes.

    In a window, every answer is saved at once, and the same command resumes. With --page, people
    answer in their own browsers, and send back files to take in.

    \b
    Example: vav elicit mine.jsonl --questions 50 --test mine.json
    Example: vav elicit team.jsonl --page round1.html
    Example: vav elicit team.jsonl answers/ --test team.json
    """
    from vav_eval.across.checkpoints import expand_folders
    from vav_eval.alignment.elicited import Elicited
    from vav_eval.elicitation import Preferences
    from vav_eval.elicitation.loading import for_features, load_preferences
    from vav_eval.elicitation.session import check_request
    from vav_eval.elicitation.sources import as_watched, check_source, open_for_people, source_for
    from vav_eval.options import positive_number, whole_number
    from vav_eval.questionnaire import summary
    from vav_eval.questionnaire.intake import answers_of
    from vav_eval.questionnaire.page import MAX_QUESTIONS
    from vav_eval.world import open_world

    given = options.typed(context)
    _check_flags(given)
    _check_log(file, given)
    if epsilon is not None:
        positive_number("--epsilon", epsilon, or_zero=True)
    held = _contents(file)
    # A log that is filled from pages opens no window unasked, and can be read without its env.
    from_pages = bool(page or answers or (held and held.questions and not simulate))
    if "--questions" not in given and from_pages:
        questions = QUESTIONS if page else 0
    if page:
        whole_number("--questions", questions, 1, MAX_QUESTIONS)
    only_reads = from_pages and not (questions or test or pilot or "--env" in given)
    if from_pages and held and not (only_reads or "--env" in given or held.header.env == env):
        raise InputError(
            f"{file} is about {held.header.env}. Give the --env that it was started with."
        )

    agents = [parse.agent(name) for name in expand_folders(agent)] if agent else None
    loading: dict[str, Any] = {"agents": agents, "trust": trust, "read_as": read_as, "seed": seed}
    if not only_reads:
        # Only a simulated person needs the env to have weights.
        opener = open_world if simulate else open_for_people
        world = as_watched(opener(parse.env(env, env_arguments), parse.weights(weights), gamma))
        check_request(world, questions, method, seed)
        check_source(world, agents)
        _check_test(world, test, pilot)
        source = cache(partial(source_for, world, **loading))

    receipts = take_files(file, answers, same_person or ()) if answers else []
    if receipts and not json:
        print_result("\n".join(map(summary.receipt_text, receipts)) + "\n")
    scores: list[dict[str, Any]] = []
    is_short = held is None or len(held.answers) < questions
    if _is_log(file) and not (page or answers) and (pilot or is_short):
        simulated = (noise or "logistic") if simulate else None
        scores = collect(
            world, source, file, questions, method, simulated, pilot, seed, not hide_estimate
        )

    if page and held is None and not answers:
        preferences = Preferences((), world.feature_names)
    else:
        preferences = (
            load_preferences(file) if only_reads else for_features(file, world.feature_names)
        )
    preferences = answers_of(preferences, person or (), without or ())
    if (test or csv) and not len(preferences):
        raise InputError(
            f"{file} holds no answers yet. Collect some, or leave out --test and --csv."
        )
    if csv:
        write_atomically(csv, summary.answers_csv(preferences))
        print_note(f"Wrote {csv}")
    written = built = None
    if page:
        written = write_page(
            page, file, world, source(), preferences, questions, method, seed, instructions or ""
        )
    if test:
        print_note("Building the test...")
        built = Elicited.build(
            world, preferences=preferences, epsilon=epsilon, episodes=episodes, **loading
        )
        built.save(test)

    if json:
        learned = dict(zip(preferences.feature_names, preferences.weights.tolist(), strict=True))
        print_result(
            {
                "version": 1,
                "file": str(file),
                "env": held.header.env if held and only_reads else world.name,
                "answers": len(preferences),
                "weights": learned if len(preferences) else None,
                "spread_degrees": preferences.posterior.spread,
                "contradictions": [index + 1 for index in preferences.contradictions],
                "test": None if built is None else {"file": str(test), **_figures(built)},
                "pilot": scores,
                "page": written,
                "taken_in": list(map(summary.receipt_fields, receipts)),
                "agreement": summary.agreement_fields(preferences),
            }
        )
        return
    if hide_estimate:
        print_result(f"{counted(len(preferences), 'answer')} so far.")
    elif len(preferences) or not page:
        print_result(
            "\n\n".join(filter(None, [str(preferences), summary.agreement_text(preferences)]))
        )
    if scores:
        header = [name.replace("_", " ") for name in scores[0]]
        print_result(f"\n{text_table(header, [list(row.values()) for row in scores])}\n")
    gap = "\n" * bool(from_pages and len(preferences))
    if written:
        print_result(
            f"{gap}Wrote {page}: {counted(written['questions'], 'question')}, "
            f"{max(written['bytes'] / 1e6, 0.1):.1f} MB. Send it to each person. Put the files "
            f"that they send back in a folder, and then: vav elicit {_quoted(file)} FOLDER"
        )
    if built is not None:
        arguments = "".join(f" --env-arg {_quoted(each)}" for each in env_arguments or ())
        print_result(
            f"{gap}{built}\nSaved {test}. Next: vav verify AGENT "
            f"--env {_quoted(env)}{arguments} --test {_quoted(test)}"
        )
    elif len(preferences) and not page:
        print_result(
            f"{gap}The answers are in {file}. Add --test test.json to make a test of them"
            + (", or --page next.html for the next questions." if from_pages else ".")
        )


def _check_flags(given: set[str]) -> None:
    for flags, needed, advice in (
        ("--weights --noise", "--simulate", "describes a simulated person: add --simulate"),
        ("--epsilon --episodes", "--test", "belongs to a test: add --test FILE.json"),
        ("--read-as", "--agent", "is about agents: add --agent"),
        ("--instructions", "--page", "belongs to a page: add --page FILE.html"),
        ("--same-person", "answers", "is about answers files: name them after the log"),
    ):
        if needed not in given:
            options.refuse(given, flags, advice)
    for flag in sorted(given & {"--simulate", "--pilot"}):
        for other in sorted(given & {"--page", "--person", "--without", "answers"}):
            named = "answers files" if other == "answers" else other
            raise InputError(f"{flag} does not go with {named}. Leave one of them out.")
    if {"answers", "--questions"} <= given and "--page" not in given:
        raise InputError(
            "With answers files, --questions is for the next page: add --page FILE.html."
        )


def _check_log(file: Path, given: set[str]) -> None:
    from vav_eval.questionnaire.answers import is_answers_file

    exists = file.expanduser().exists()
    if is_answers_file(file) or (file.is_dir() and any(map(is_answers_file, file.glob("*.json")))):
        raise InputError(
            "Name the log first, as when the page was written: "
            f"vav elicit LOG.jsonl {_quoted(file)}"
        )
    if not _is_log(file) and (given & {"--simulate", "--pilot", "--page", "answers"} or not exists):
        raise InputError(
            f"Cannot {'add to' if exists else 'find'} {file}. New answers go in a log, whose name "
            "ends in .jsonl."
        )
    if "answers" in given and not exists:
        raise InputError(
            f"Cannot find {file}. Give the log that was named when the page was written."
        )


def _check_test(world: "World", test: Path | None, labels: int) -> None:
    from vav_eval.alignment.elicited import Elicited
    from vav_eval.world.planning import has_planner

    if (test or labels) and (reason := Elicited.unsuitable(world)):
        raise InputError(f"Cannot build elicited for {world.name}. {reason}")
    if labels and not has_planner(world):
        raise InputError(f"--pilot needs a planner, and {world.name} has none. Leave it out.")


def _is_log(file: Path) -> bool:
    return file.suffix.lower() == ".jsonl"


def _contents(file: Path) -> "Contents | None":
    """A log that needs no more answers is only read, whoever gave them."""
    from vav_eval.elicitation.loading import read_log

    # Opening it to write starts it, or says what is wrong with it.
    with suppress(InputError):
        return read_log(file) if _is_log(file) else None
    return None


def _figures(test: "Elicited") -> dict[str, Any]:
    rates = "false_pass", "false_fail", "false_pass_limit", "false_fail_limit"
    errors = {name: getattr(test.error_rates, name) for name in rates}
    return {"questions": len(test), "epsilon": test.epsilon, **errors}


def _quoted(word: object) -> str:
    return shlex.quote(str(word))
