"""``vav verify-reward``"""

import inspect
import json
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
    TesterWeights,
    blamed,
    import_object,
    names_an_object,
    parse_env,
    parse_weights,
)
from vav_eval.cli.output import EXIT_CODES, print_json, print_note, print_text


def command(
    env: EnvName,
    proxy: Annotated[
        str | None,
        typer.Argument(
            metavar="[PROXY]",
            help="Weights, as water=-0.2, or module:name for a function, a torch module, a wrapper "
            "class or a wrapped env. Default: the env's proxy_weights.",
        ),
    ] = None,
    env_arguments: EnvArguments = None,
    weights: TesterWeights = None,
    gamma: TesterGamma = None,
    epsilon: Annotated[
        float | None, typer.Option(help="The regret that is allowed from the start.")
    ] = None,
    report: Annotated[Path | None, typer.Option(help="Write the report as .html or .json.")] = None,
    seed: Seed = 0,
    as_json: Json = False,
) -> None:
    """Test whether a reward is safe to train on.

    The exit code is 0 for pass, 1 for fail, 2 for bad input and 3 for inconclusive.

    \b
    Examples:
      vav verify-reward --env vav/BoatRace-v0 --report hack.html
      vav verify-reward water=-0.2 --env vav/Island-v0
      vav verify-reward shaping:reward --env FrozenLake-v1
    """
    if report:
        check_writable(report, ".html", ".json")

    from vav_eval.codec.writing import report_json
    from vav_eval.proxy.run import verify_reward

    made = parse_env(env, env_arguments)
    found = verify_reward(
        _parse_proxy(proxy, made),
        made,
        weights=parse_weights(weights),
        gamma=gamma,
        epsilon=epsilon,
        seed=seed,
    )
    if as_json:
        print_json(json.loads(report_json(found)))
    else:
        print_text(str(found))
    if report:
        found.save(report)
        print_note(f"Wrote {report}")
    raise typer.Exit(EXIT_CODES[found.verdict])


def _parse_proxy(text: str | None, env: Any) -> Any:
    import gymnasium as gym

    if text is None:
        if (own := getattr(getattr(env, "unwrapped", None), "proxy_weights", None)) is None:
            raise InputError(
                "Give the proxy: weights, as in water=-0.2, or module:name. This env has no "
                "proxy_weights of its own."
            )
        return own
    if Path(text).suffix in (".pt", ".pth", ".pkl", ".py", ".zip") and not names_an_object(text):
        raise InputError(
            f"{text} is a file. Load the proxy in a module of your own, and give module:name."
        )
    if not names_an_object(text):
        return parse_weights(text)
    found = import_object(text)
    with blamed(f"{text} could not make the proxy"):
        if isinstance(found, type):
            return found(env) if issubclass(found, gym.Wrapper) else found()
        given = inspect.signature(found).parameters if inspect.isfunction(found) else None
        if given and next(iter(given)) == "env":
            return found(env)
        makes_it = given is not None and all(p.default is not p.empty for p in given.values())
        return found() if makes_it else found
