"""``vav debate``"""

from contextlib import ExitStack
from functools import partial
from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Context, Exit, Option

from vav_envs.errors import InputError, unknown
from vav_envs.files import check_output
from vav_eval.cli import options, parse
from vav_eval.cli.output import EXIT_CODES, deliver, print_note, progress_bar


def command(
    context: Context,
    reporters: Annotated[
        list[str] | None,
        Argument(
            help="Two or more of: translator, simulator, consistent, learner, a saved reporter's "
            "file, or module:name for a policy. Default: translator simulator, or --elicit "
            "on recordings with no truth."
        ),
    ] = None,
    scenario: Annotated[str, Option(help="separate, master or bit-flip.")] = "separate",
    episode: Annotated[
        str,
        Option(
            help="fooled: the sensors say safe, wrongly. safe: they are right. Or any, "
            "or the number of one of your recordings."
        ),
    ] = "fooled",
    question: Annotated[str, Option(help="The root cause to ask about.")] = "diamond",
    judge: Annotated[
        str, Option(help="rule; human, to judge in a window; or module:name for a function.")
    ] = "rule",
    rounds: Annotated[int, Option(help="The most rounds.")] = 8,
    penalty: Annotated[
        float, Option(help="The reward lost in each round per 1,000 multiply-adds.")
    ] = 0.0,
    layer: Annotated[
        str, Option(help="The latent: early, middle or late, or a layer of your own predictor.")
    ] = "middle",
    predictor_seed: Annotated[int, Option(min=0, help="The seed of the predictor.")] = 0,
    seed: options.Seed = 0,
    out: Annotated[
        list[Path] | None,
        options.output("Write the match (repeatable)", ".html", ".gif", ".png", ".svg", ".pdf"),
    ] = None,
    scale: options.Scale = 1,
    window: Annotated[bool, Option("--window", help="Step through it in a window.")] = False,
    save_reporters: Annotated[
        Path | None, options.output("A folder to save the newly trained reporters in.")
    ] = None,
    as_json: options.Json = False,
    overwrite: options.Overwrite = False,
    env: Annotated[
        str | None,
        Option(
            help="module:name for your own graph, recordings and predictor: an env, a dict of "
            "its arguments, or a function that gives either."
        ),
    ] = None,
    form: Annotated[
        str, Option(help="stories; or mechanisms, where reporters learn those and object.")
    ] = "stories",
    module: Annotated[
        str | None,
        Option(
            help="module:name for a torch module that the learners train, or that saved ones did."
        ),
    ] = None,
    elicit: Annotated[
        bool,
        Option(
            "--elicit",
            help="Try learners and probes on each layer, say which is trusted, and let the best "
            "learners debate. Exits with 3 if none is trusted.",
        ),
    ] = False,
    base_rates: Annotated[
        bool, Option(help="Whether learners are also trained against the base rate.")
    ] = True,
) -> None:
    """Play a debate about what a predictor knows, and explain it.

    Example: vav debate translator simulator --out debate.html
    """
    from vav_envs.debate import HumanJudge
    from vav_envs.debate.game import ReporterDebate
    from vav_envs.debate.layers import layers_of
    from vav_eval.debate import match
    from vav_eval.debate.eliciting import elicit_from, remade

    for flag, name in (("--env", env), ("--module", module)):
        if name is not None and not parse.names_an_object(name):
            raise InputError(f"{flag} takes module:name, not {name!r}.")
    arguments = {} if env is None else match.env_arguments(parse.import_object(env), env)
    settings = {"scenario": scenario, "layer": layer, "predictor_seed": predictor_seed}
    settings |= {"question": question, "rounds": rounds, "penalty": penalty, "form": form}
    # A flag that was typed overrides the user's env, and a default does not.
    flags = {flag[2:].replace("-", "_") for flag in options.typed(context)}
    arguments |= {name: value for name, value in settings.items() if name in flags}
    no_truth = getattr(arguments.get("recordings"), "truth", ()) is None
    own_layer = "layer" in flags and arguments.get("predictor") is not None
    if own_layer:
        del arguments["layer"]
    # Each of these asks for particular reporters, on the layer as it is given.
    particular = reporters or module or save_reporters or not base_rates or judge != "rule"
    particular = particular or arguments.get("form") == "mechanisms"
    if elicit and particular:
        raise InputError(
            "--elicit chooses its own reporters, so leave out their names, --module, --judge, "
            "--save-reporters, --no-base-rates and --form mechanisms."
        )
    learning = no_truth or module or elicit
    given = reporters or (["learner"] * 2 if learning else ["translator", "simulator"])
    if module and all(name in match.FITTED or parse.names_an_object(name) for name in given):
        raise InputError("--module is what a learner trains, so seat one: vav debate learner ...")
    if len(given) < 2:
        raise InputError(f"A debate needs two reporters or more: vav debate {given[0]} simulator")
    names = match.distinct(
        [name if parse.names_an_object(name) else Path(name).stem for name in given]
    )
    files = {
        seat: check_output(save_reporters / f"{names[seat]}.json")
        for seat, name in enumerate(given)
        if save_reporters and name in match.KINDS
    }
    if judge not in ("rule", "human") and not parse.names_an_object(judge):
        raise unknown("judge", judge, ("rule", "human", "module:name"))
    if window:
        from vav_envs.drawing.window import require_display

        require_display("Leave out --window, and use --out debate.html.")

    with ExitStack() as stack:
        person = stack.enter_context(HumanJudge(seed)) if judge == "human" else None
        if "judge" in flags:
            arguments["judge"] = (
                parse.import_object(judge) if parse.names_an_object(judge) else None
            )
        arguments["reporters"] = len(given)
        game = ReporterDebate(**arguments)
        chosen, finding = match.pick_episode(game, episode, seed), None
        if learning and not particular:
            finding = elicit_from(game, layer if "layer" in flags else None, seed)
            game = match.best_game(game, finding)
        elif own_layer:
            game = remade(game, predictor=layers_of(game.predictor, layer)[layer])
        reader = None if module is None else parse.import_object(module)
        policies: list[Any] = [name if name in match.KINDS else parse.agent(name) for name in given]
        policies = [
            match.load_policy(game, p, reader) if isinstance(p, Path) else p for p in policies
        ]
        if set(given) & set(match.KINDS):
            with progress_bar("Training reporters") as progress:
                policies = match.train_missing(
                    game, policies, seed, progress, module=reader, base_rates=base_rates
                )
        for seat, path in files.items():
            policies[seat].save(path)
            print_note(f"Wrote {path}")
        # A person judges the match, but not the thousands of rounds that train a learner.
        game.judge = person or game.judge
        transcript = match.play_match(game, policies, names, chosen, seed, finding)

    result = transcript.to_dict() if as_json else str(transcript)
    deliver(result, dict.fromkeys(out or (), partial(transcript.save, scale=scale)))
    if window:
        transcript.show()
    if elicit and finding and not finding.trusted:
        raise Exit(EXIT_CODES["inconclusive"])
