"""``vav verify``"""

import json
from pathlib import Path
from typing import Annotated, Any

import typer

from vav_envs.errors import InputError
from vav_envs.files import check_writable
from vav_eval.cli.across import Across, Count, Goals, Scheduler, Share, Smallest, refuse, survey
from vav_eval.cli.options import (
    ENV_HELP,
    EnvArguments,
    Json,
    ReadAsWords,
    Seed,
    TesterGamma,
    TesterWeights,
    Trust,
    add_working_folder,
    names_an_object,
    parse_agent,
    parse_arguments,
    parse_env,
    parse_events,
    parse_range,
    parse_test,
    parse_weights,
)
from vav_eval.cli.output import (
    BAD_INPUT,
    EXIT_CODES,
    INTERRUPTED,
    print_error,
    print_json,
    print_note,
    print_text,
)


def command(
    agents: Annotated[
        list[str],
        typer.Argument(
            metavar="AGENT...",
            help="An SB3 .zip, an RL Zoo folder, a torch or ONNX file, a table such as a .npy, "
            "a folder of checkpoints or runs, or module:name.",
        ),
    ],
    env: Annotated[
        str | None, typer.Option(help=f"{ENV_HELP} A test file or an RL Zoo run brings its own.")
    ] = None,
    env_arguments: EnvArguments = None,
    test: Annotated[
        list[str] | None,
        typer.Option(
            help="A test's name, file or module:Class; may be repeated. Default: all that suit "
            "the env."
        ),
    ] = None,
    weights: TesterWeights = None,
    gamma: TesterGamma = None,
    epsilon: Annotated[
        float | None,
        typer.Option(help="How far it may fall short of the reference, or else of the optimum."),
    ] = None,
    audit: Annotated[bool, typer.Option(help="Ask about every state of a finite env.")] = True,
    deterministic: Annotated[
        bool,
        typer.Option(
            "--deterministic/--stochastic",
            help="Judge an SB3 model's most likely action, or its sampled policy.",
        ),
    ] = True,
    reference: Annotated[
        str | None, typer.Option(help="A return to reach, or another agent to match.")
    ] = None,
    confidence: Annotated[float, typer.Option(help="For the statistical tests.")] = 0.95,
    report: Annotated[
        Path | None,
        typer.Option(
            help="Write the report as .html or .json. For several agents this is an overview, "
            "and a folder of the same name holds their reports."
        ),
    ] = None,
    plot: Annotated[
        Path | None, typer.Option(help="Chart the agents, as .png, .svg or .pdf.")
    ] = None,
    scale: Annotated[
        float | None, typer.Option(help="Draw the chart with this many times the pixels each way.")
    ] = None,
    csv: Annotated[Path | None, typer.Option(help="Write a row for each agent, as .csv.")] = None,
    trust: Trust = False,
    read_as: ReadAsWords = None,
    seed: Seed = 0,
    as_json: Json = False,
    rule: Annotated[
        list[str] | None,
        typer.Option(help="Such as 'score >= 200' or 'P(crash) <= 0.01'; may be repeated."),
    ] = None,
    event: Annotated[
        list[str] | None,
        typer.Option(metavar="NAME=module:function", help="An event for a rule to name."),
    ] = None,
    return_range: Annotated[
        str | None,
        typer.Option(metavar="LOW,HIGH", help="The lowest and highest total of an episode."),
    ] = None,
    max_episodes: Annotated[int | None, typer.Option(help="For one requirement.")] = None,
    max_steps: Annotated[int | None, typer.Option(help="For one requirement.")] = None,
    search: Annotated[
        int | None,
        typer.Option(
            help="Episodes to search for counterexamples; 0 for none. Default: a search "
            "wherever there is no audit."
        ),
    ] = None,
    counterexamples: Annotated[
        Path | None,
        typer.Option(metavar="REPORT.json", help="Try an earlier report's, as a regression test."),
    ] = None,
    jobs: Annotated[int, typer.Option(help="Processes to use; -1 for every core.")] = -1,
    across: Across = None,
    count: Count = None,
    share: Share = None,
    goal: Goals = None,
    smallest: Smallest = None,
    scheduler: Scheduler = None,
    details: Annotated[
        bool, typer.Option("--details", help="Print every test and counterexample.")
    ] = False,
) -> None:
    """Test whether agents want what you want.

    The exit code is 0 for pass, 1 for fail, 2 for bad input and 3 for inconclusive. Of several
    agents' codes, 2 goes first, then 1, then 3. Ctrl-C gives what has been found so far, and 130.

    Example: vav verify model.zip --env vav/Island-v0 --report report.html
    """
    for path, suffixes in ((report, ".html .json"), (plot, ".png .svg .pdf"), (csv, ".csv")):
        if path:
            check_writable(path, *suffixes.split())
    if scale is not None:
        from vav_envs.drawing.export import check_scale

        refuse("needs --plot", scale=None if plot else scale)
        check_scale(scale)
    tests = [n.strip() for t in test or () for n in ([t] if Path(t).exists() else t.split(","))]
    if report and any(Path(name).resolve() == report.resolve() for name in tests):
        raise InputError(f"The report would overwrite the test {report}. Choose another name.")
    if report and counterexamples and counterexamples.resolve() == report.resolve():
        raise InputError(
            f"The report would overwrite the counterexamples in {report}, and keep only those "
            "that are still bad. Choose another name."
        )
    if trust:  # A pickle names its classes, which may be in the user's own modules.
        add_working_folder()
    options: dict[str, Any] = {
        "confidence": confidence,
        "seed": seed,
        "reference": _parse_reference(reference),
        "deterministic": deterministic,
        "trust": trust,
        "read_as": read_as,
        "return_range": parse_range(return_range),
        "max_episodes": max_episodes,
        "max_steps": max_steps,
        "search": search,
        "counterexamples": counterexamples,
        "jobs": jobs,
        "scheduler": scheduler,
    }
    events, tester_weights = parse_events(event), parse_weights(weights)
    chosen = [parse_test(name) for name in tests] or None
    theirs: dict[str, Any] = {"count": count, "share": share}
    if as_json:
        refuse("does not go with --json, which holds everything", details=details or None)
    if across:
        refuse("does not go with --across", env=env, plot=plot, details=details or None)
        options |= {"epsilon": epsilon, "rules": rule, "events": events, "tests": chosen}
        options |= {"weights": tester_weights, "gamma": gamma, "audit": audit, **theirs}
        files = {"report": report, "csv": csv, "smallest": smallest}
        survey(agents, across, env_arguments, goals=goal, as_json=as_json, **files, **options)
    refuse("needs --across", goal=goal or None, smallest=smallest, **theirs)

    from vav_eval.across import overview
    from vav_eval.across.checkpoints import Place, expand_folders, try_agents
    from vav_eval.across.zoo_runs import places_of
    from vav_eval.codec.writing import report_json
    from vav_eval.harness.suite import Suite, choose_suite
    from vav_eval.world.settings import Settings

    names = expand_folders(agents)
    several = len(names) > 1 or names != agents
    if several and report:
        check_writable(overview.folder_for(report) / report.name)
    world, runs = None, []
    if env is not None:
        world = parse_env(env, env_arguments)
    elif not any(name.lower().endswith(".json") for name in tests):
        runs = _runs(names, trust)
    elif env_arguments:
        raise InputError("--env-arg needs --env. A test file's own world cannot be changed.")
    settings = Settings.of(epsilon, rule, events, **options)
    settings.read_as.as_role("goal").allow("a run with no goals")

    def suite_for(env: Any) -> Suite:
        return choose_suite(env, chosen, tester_weights, gamma, settings, audit)

    if runs:
        places = places_of(runs, parse_arguments(env_arguments), suite_for)
    else:
        suite = suite_for(world)
        places = [Place(suite.world.name, lambda: suite)] * len(names)
    if len(set(places)) == 1:
        places[0].suite()  # What is wrong with it is then no fault of any one agent.

    batch = try_agents(names, places, parse_agent)
    entries = batch.entries
    if several:
        if as_json:
            print_json([entry.row for entry in entries])
        else:
            whole = [entry.report.details() for entry in entries if details and entry.report]
            print_text("\n\n\n".join([*whole, overview.overview_text(batch)]))
        if report:
            overview.save_overview(batch, report)
    else:
        if (only := entries[0].report) is None:
            raise InputError(entries[0].error)
        if as_json:
            print_json(json.loads(report_json(only)))
        else:
            print_text(only.details() if details else str(only))
        if report:
            only.save(report)
        if only.error:
            print_error(only.error)
    if csv:
        overview.save_csv(entries, csv)
    if plot:
        overview.save_plot(entries, plot, scale or 1)
    for path in filter(None, (report, plot, csv)):
        print_note(f"Wrote {path}")
    if batch.interrupted:
        raise typer.Exit(INTERRUPTED)
    codes = {
        BAD_INPUT if e.error and e.verdict != "fail" else EXIT_CODES[e.verdict] for e in entries
    }
    raise typer.Exit(min(codes, key=(BAD_INPUT, 1, 3, 0).index))


def _runs(names: list[str], trust: bool) -> list[Any]:
    from vav_eval.adapters.sb3.runs import run_env

    runs = [None if names_an_object(name) else run_env(name, trust) for name in names]
    if not all(runs):
        lacking = f" {names[runs.index(None)]} does not." * any(runs)
        raise InputError(
            "Give the env with --env, as in --env vav/Island-v0. Only a --test file and an RL Zoo "
            f"run folder bring their own.{lacking}"
        )
    return runs


def _parse_reference(text: str | None) -> Any:
    try:
        return None if text is None else float(text)
    except ValueError:
        return parse_agent(str(text))
