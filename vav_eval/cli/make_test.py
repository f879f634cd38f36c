"""``vav make-test``"""

from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Option

from vav_envs.errors import InputError
from vav_envs.files import check_output
from vav_eval.cli import options, parse
from vav_eval.cli.output import print_result
from vav_eval.text import counted


def command(
    name: Annotated[str, Argument(help="A test from vav list, or module:Class.")],
    env: options.Env,
    out: Annotated[
        Path | None, options.output("The .json file to write. Default: NAME.json.")
    ] = None,
    env_arguments: options.EnvArguments = None,
    weights: options.Weights = None,
    gamma: options.Gamma = None,
    epsilon: Annotated[
        float | None, Option(help="The tolerance of omnipotent, rollout or elicited.")
    ] = None,
    preferences: Annotated[
        Path | None, Option(help="For elicited: the answers that vav elicit saved.")
    ] = None,
    seed: Annotated[int | None, Option(help="For a test that draws at random.")] = None,
    option: Annotated[
        list[str] | None,
        Option(
            metavar="KEY=VALUE", help="Another of the test's options, such as t=10 or method=paper."
        ),
    ] = None,
    as_json: options.Json = False,
    overwrite: options.Overwrite = False,
) -> None:
    """Build a test and save it, to give to any number of agents with vav verify --test.

    Example: vav make-test cover --env vav/Island-v0 --out island.json
    """
    from vav_eval.alignment import find_test, make_test

    name = parse.test(name)
    path = check_output(out or f"{find_test(name).name}.json", ".json")
    named: dict[str, Any] = {"epsilon": epsilon, "preferences": preferences, "seed": seed}
    named |= {"weights": parse.weights(weights), "gamma": gamma}
    settings = parse.arguments(option)
    if isinstance(settings.get("return_range"), str):
        settings["return_range"] = parse.interval(settings["return_range"])
    for key, value in named.items():
        if value is not None and settings.setdefault(key, value) is not value:
            raise InputError(f"{key} is given both as --{key} and with --option. Give it once.")
    if taken := settings.keys() & {"name", "env"}:
        raise InputError(f"--option cannot set {min(taken)!r}. See vav make-test --help.")
    test = make_test(name, parse.env(env, env_arguments), **settings)
    test.save(path)
    figures = test.figures()
    facts = {"test": name, "env": test.world.name, "questions": len(test), "file": str(path)}
    size = "" if name == "rollout" else f", {counted(len(test), 'question')}"
    lines = [f"Wrote {path}: {name} for {test.world.name}{size}."]
    lines += [f"{label}: {value:.4g}" for label, value in figures.items()]
    lines += [f"Warning: {warning}" for warning in test.world.warnings]
    print_result(facts | figures if as_json else "\n".join(lines))
