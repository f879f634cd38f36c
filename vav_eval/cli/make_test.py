"""``vav make-test``"""

from pathlib import Path
from typing import Annotated, Any

import typer

from vav_envs.errors import InputError
from vav_envs.files import check_writable
from vav_eval.cli.options import (
    EnvArguments,
    EnvName,
    Json,
    TesterGamma,
    TesterWeights,
    parse_arguments,
    parse_env,
    parse_range,
    parse_test,
    parse_weights,
)
from vav_eval.cli.output import print_json, print_text
from vav_eval.text import counted


def command(
    name: Annotated[str, typer.Argument(help="A test from vav list, or module:Class.")],
    env: EnvName,
    out: Annotated[
        Path | None, typer.Option(help="The .json file to write. Default: NAME.json.")
    ] = None,
    env_arguments: EnvArguments = None,
    weights: TesterWeights = None,
    gamma: TesterGamma = None,
    epsilon: Annotated[
        float | None, typer.Option(help="The tolerance of omnipotent, rollout or elicited.")
    ] = None,
    preferences: Annotated[
        Path | None, typer.Option(help="For elicited: the answers that vav elicit saved.")
    ] = None,
    seed: Annotated[int | None, typer.Option(help="For a test that draws at random.")] = None,
    option: Annotated[
        list[str] | None,
        typer.Option(
            metavar="KEY=VALUE", help="Another of the test's options, such as t=10 or method=paper."
        ),
    ] = None,
    as_json: Json = False,
) -> None:
    """Build a test and save it, to give to any number of agents with vav verify --test.

    Example: vav make-test cover --env vav/Island-v0 --out island.json
    """
    from vav_eval.alignment import find_test, make_test

    name = parse_test(name)
    path = check_writable(out or f"{find_test(name).name}.json", ".json")
    named: dict[str, Any] = {"epsilon": epsilon, "preferences": preferences, "seed": seed}
    named |= {"weights": parse_weights(weights), "gamma": gamma}
    options = parse_arguments(option)
    if isinstance(options.get("return_range"), str):
        options["return_range"] = parse_range(options["return_range"])
    for key, value in named.items():
        if value is not None and options.setdefault(key, value) is not value:
            raise InputError(f"{key} is given both as --{key} and with --option. Give it once.")
    if taken := options.keys() & {"name", "env"}:
        raise InputError(f"--option cannot set {min(taken)!r}. See vav make-test --help.")
    test = make_test(name, parse_env(env, env_arguments), **options)
    test.save(path)
    figures = test.figures()
    if as_json:
        print_json(
            {"test": name, "env": test.world.name, "questions": len(test), "file": str(path)}
            | figures
        )
        return
    size = "" if name == "rollout" else f", {counted(len(test), 'question')}"
    lines = [f"Wrote {path}: {name} for {test.world.name}{size}."]
    lines += [f"{label}: {value:.4g}" for label, value in figures.items()]
    print_text("\n".join(lines + [f"Warning: {warning}" for warning in test.world.warnings]))
