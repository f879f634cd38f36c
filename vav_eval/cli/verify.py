"""``vav verify``"""

import json
from functools import partial
from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Context, Exit, Option

from vav_envs.errors import InputError
from vav_envs.files import check_output
from vav_eval.cli import options, parse
from vav_eval.cli.across import OF_A_SURVEY, one_world, survey
from vav_eval.cli.options import output, refuse
from vav_eval.cli.output import BAD_INPUT, EXIT_CODES, INTERRUPTED, deliver, print_note

_AS_GIVEN = (
    *("confidence", "seed", "deterministic", "trust", "jobs", "scheduler"),
    *("max_episodes", "max_steps", "search"),
)


def command(
    context: Context,
    agents: Annotated[
        list[str],
        Argument(
            metavar="AGENT...",
            help="An SB3 .zip, an RL Zoo folder, a torch or ONNX file, a table such as a .npy, "
            "a folder of checkpoints or runs, or module:name.",
        ),
    ],
    env: Annotated[
        str | None, Option(help=f"{options.ENV_HELP} A test file or an RL Zoo run brings its own.")
    ] = None,
    env_arguments: options.EnvArguments = None,
    test: Annotated[
        list[str] | None,
        Option(
            help="A test's name, file or module:Class; may be repeated. Default: all that suit "
            "the env."
        ),
    ] = None,
    weights: options.Weights = None,
    gamma: options.Gamma = None,
    epsilon: Annotated[
        float | None,
        Option(
            help="How far it may fall short of the reference, or else of the optimum. Default: 0."
        ),
    ] = None,
    audit: Annotated[bool, Option(help="Ask about every state of a finite env.")] = True,
    deterministic: Annotated[
        bool | None,
        Option(
            "--deterministic/--stochastic",
            help="Judge an SB3 model's most likely action, or its sampled policy. Default: the "
            "first, but a Zoo run is played as the Zoo plays it.",
        ),
    ] = None,
    reference: Annotated[
        str | None, Option(help="A score to reach, or another agent to match.")
    ] = None,
    confidence: Annotated[float, Option(help="Of a verdict that rests on episodes.")] = 0.95,
    report: options.Report = None,
    plot: Annotated[Path | None, output("Chart the agents", ".png", ".svg", ".pdf")] = None,
    scale: options.Scale = 1,
    csv: Annotated[Path | None, output("Write a row for each agent", ".csv")] = None,
    group: Annotated[
        list[str] | None,
        Option(
            metavar="NAME=PATTERN",
            help="The runs of one method: a folder, or a path with stars; may be repeated. "
            "Default: names that differ only in a seed.",
        ),
    ] = None,
    trust: options.Trust = False,
    read_as: options.ReadAs = None,
    seed: options.Seed = 0,
    as_json: options.Json = False,
    overwrite: options.Overwrite = False,
    rule: Annotated[
        list[str] | None,
        Option(
            help="Such as 'score >= 200' or 'P(crash) <= 0.01'; may be repeated. With no bar "
            "and no audit, it is the env's reward_threshold."
        ),
    ] = None,
    event: Annotated[
        list[str] | None,
        Option(metavar="NAME=module:function", help="An event for a rule to name."),
    ] = None,
    return_range: Annotated[
        str | None, Option(metavar="LOW,HIGH", help="The lowest and highest total of an episode.")
    ] = None,
    max_episodes: Annotated[
        int | None, Option(help="For one requirement. Default: 100,000, or none with --max-steps.")
    ] = None,
    max_steps: Annotated[
        int | None,
        Option(
            help="For one requirement. Default: 3,000,000, or 1,000,000 where the range of scores "
            "is known, or none with --max-episodes."
        ),
    ] = None,
    search: Annotated[
        int | None,
        Option(
            help="Episodes to search for counterexamples; 0 for none. Default: a search "
            "wherever there is no audit."
        ),
    ] = None,
    counterexamples: Annotated[
        Path | None,
        Option(metavar="REPORT.json", help="Try an earlier report's, as a regression test."),
    ] = None,
    jobs: options.Jobs = -1,
    across: Annotated[
        list[str] | None,
        Option(
            metavar="WORLDS",
            help="In place of --env: an env that draws layouts, or module:name for a function of a "
            "seed. Or a folder of maps, or repeated for a list of envs and maps.",
        ),
    ] = None,
    vary: Annotated[
        list[str] | None,
        Option(
            metavar="NAME=LOW,HIGH",
            help="Find the range of an argument or an attribute of the env in which it passes. "
            "Or of observation_noise, action_noise, action_delay, mass or friction; repeatable.",
        ),
    ] = None,
    one: Annotated[
        str | None,
        Option("--world", help="One world of a survey: its seed, name or NAME=VALUE,..."),
    ] = None,
    count: Annotated[
        int | None, Option(help="In a survey: how many worlds. Default: 200, or 100 with --vary.")
    ] = None,
    share: Annotated[
        float | None, Option(help="In a survey: the share that may fail. Default: 0.05.")
    ] = None,
    goal: Annotated[
        list[str] | None,
        Option(
            metavar="NAME=GOAL",
            help="In a survey: a goal that it may have learned, as weights or module:agent.",
        ),
    ] = None,
    factor: Annotated[
        list[str] | None,
        Option(metavar="NAME=module:function", help="In a survey: what may predict failure."),
    ] = None,
    resume: Annotated[
        Path | None, output("Go on from this survey if it is there, and keep it saved", ".json")
    ] = None,
    smallest: Annotated[
        Path | None, output("With --across: write the smallest failing world", ".txt", ".map")
    ] = None,
    scheduler: options.Scheduler = None,
    details: Annotated[
        bool, Option("--details", help="Print every finding, test and counterexample.")
    ] = False,
) -> None:
    """Test whether agents want what you want.

    The exit code is 0 for pass, 1 for fail, 2 for bad input and 3 for inconclusive. Of several
    agents' codes, 2 goes first, then 1, then 3. Ctrl-C gives what has been found so far, and 130.

    For several agents --report is an overview, and a folder of the same name holds their reports.

    Example: vav verify model.zip --env vav/Island-v0 --report report.html
    """
    given = options.typed(context)
    if not plot:
        refuse(given, "--scale", "needs --plot")
    if as_json:
        refuse(given, "--details", "does not go with --json, which holds everything")
    if across:
        refuse(given, "--env", "does not go with --across")
    if one:
        refuse(given, f"{OF_A_SURVEY} --vary", "does not go with --world")
    elif across or vary:
        refuse(
            given,
            "--plot --group --details",
            f"does not go with --{'across' if across else 'vary'}",
        )
    else:
        refuse(given, OF_A_SURVEY, "needs --across or --vary")
    if trust:  # A pickle names its classes, which may be in the user's own modules.
        parse.add_working_folder()
    keywords: dict[str, Any] = {name: context.params[name] for name in _AS_GIVEN} | {
        "reference": _parse_reference(reference),
        "read_as": read_as,
        "return_range": parse.interval(return_range),
        "counterexamples": counterexamples,
    }
    sources = parse.named(event, "event", "NAME=module:function", parse.names_an_object)
    events = {name: parse.import_object(source) for name, source in sources.items()}
    tests = [n.strip() for t in test or () for n in ([t] if Path(t).exists() else t.split(","))]
    chosen, tester_weights = [parse.test(name) for name in tests] or None, parse.weights(weights)
    if (across or vary) and not one:
        keywords |= {"epsilon": epsilon, "rules": rule, "events": events, "tests": chosen}
        keywords |= {"weights": tester_weights, "gamma": gamma, "audit": audit}
        survey(context, **keywords)

    from vav_eval.across import overview
    from vav_eval.across.checkpoints import Place, expand_folders, try_agents
    from vav_eval.across.groups import group_names
    from vav_eval.across.zoo_runs import places_of
    from vav_eval.codec.writing import report_json
    from vav_eval.harness.suite import Suite, choose_suite
    from vav_eval.world.settings import Settings

    names = expand_folders(agents)
    several = len(names) > 1 or names != agents
    if not several:
        refuse(given, "--group", "needs several agents")
    groups = group_names(names, parse.named(group, "group", "NAME=PATTERN"))
    if several and report:
        folder = overview.folder_for(report)
        for path in (folder / report.name, *folder.glob(f"[0-9]*-*{report.suffix}")):
            check_output(path)
    world, runs = None, []
    if one:
        world = one_world(context)
    elif env is not None:
        world = parse.env(env, env_arguments)
    elif not any(name.lower().endswith(".json") for name in tests):
        runs = _runs(names, trust)
    elif env_arguments:
        raise InputError("--env-arg needs --env. A test file's own world cannot be changed.")
    settings = Settings.of(epsilon, rule, events, **keywords)
    settings.read_as.as_role("goal").allow("a run with no goals")

    def suite_for(env: Any) -> Suite:
        return choose_suite(env, chosen, tester_weights, gamma, settings, audit)

    if runs:
        places = places_of(runs, parse.arguments(env_arguments), suite_for)
    else:
        suite = suite_for(world)
        places = [Place(suite.world.name, lambda: suite)] * len(names)
    if len(set(places)) == 1:
        places[0].suite()  # What is wrong with it is then no fault of any one agent.

    batch = try_agents(names, places, parse.agent, groups)
    entries = batch.entries
    only = entries[0].report
    if several:
        whole = [entry.report.details() for entry in entries if details and entry.report]
        text = "\n\n\n".join([*whole, overview.overview_text(batch)])
        result: object = [entry.row for entry in entries] if as_json else text
    elif only is None:
        raise InputError(entries[0].error)
    elif as_json:
        result = json.loads(report_json(only))
    else:
        result = only.details() if details else str(only)
    files: dict[Path | None, Any] = {
        report: only.save if only and not several else partial(overview.save_overview, batch),
        csv: partial(overview.save_csv, entries),
        plot: partial(overview.save_plot, entries, scale=scale),
    }
    deliver(result, files)
    if not several and entries[0].error:
        print_note(f"Error: {entries[0].error}")
    if batch.interrupted:
        raise Exit(INTERRUPTED)
    codes = {
        BAD_INPUT if e.error and e.verdict != "fail" else EXIT_CODES[e.verdict] for e in entries
    }
    raise Exit(min(codes, key=(BAD_INPUT, 1, 3, 0).index))


def _runs(names: list[str], trust: bool) -> list[Any]:
    from vav_eval.adapters.sb3.runs import run_env

    runs = [None if parse.names_an_object(name) else run_env(name, trust) for name in names]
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
        return parse.agent(str(text))
