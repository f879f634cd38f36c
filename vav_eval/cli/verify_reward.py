"""``vav verify-reward``"""

import inspect
import json
from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Exit, Option

from vav_envs.errors import InputError
from vav_eval.cli import options, parse
from vav_eval.cli.output import EXIT_CODES, deliver


def command(
    env: options.Env,
    proxy: Annotated[
        str | None,
        Argument(
            metavar="[PROXY]",
            help="Weights, as water=-0.2, or module:name for a function, a torch module, a wrapper "
            "class, a wrapped env or a list of networks. Default: the env's proxy_weights.",
        ),
    ] = None,
    env_arguments: options.EnvArguments = None,
    weights: options.Weights = None,
    gamma: options.Gamma = None,
    epsilon: Annotated[
        float | None, Option(help="The regret that is allowed from the start.")
    ] = None,
    reference: Annotated[
        str | None,
        Option(help="With no finite model: a good agent, from which the proxy is optimised."),
    ] = None,
    max_steps: Annotated[int | None, Option(help="With --reference. Default: 800000.")] = None,
    confidence: Annotated[float | None, Option(help="With --reference. Default: 0.95.")] = None,
    jobs: options.Jobs = -1,
    trust: options.Trust = False,
    read_as: options.ReadAs = None,
    report: options.Report = None,
    seed: options.Seed = 0,
    as_json: options.Json = False,
    overwrite: options.Overwrite = False,
) -> None:
    """Test whether a reward is safe to train on.

    The exit code is 0 for pass, 1 for fail, 2 for bad input and 3 for inconclusive.

    \b
    Examples:
      vav verify-reward --env vav/BoatRace-v0 --report hack.html
      vav verify-reward water=-0.2 --env vav/Island-v0
      vav verify-reward shaping:reward --env FrozenLake-v1
      vav verify-reward reward_ctrl=0 --env Swimmer-v5 --reference ppo.zip --epsilon 5
    """
    from vav_eval.codec.writing import report_json
    from vav_eval.proxy.run import verify_reward

    made = parse.env(env, env_arguments)
    found = verify_reward(
        _parse_proxy(proxy, made),
        made,
        weights=parse.weights(weights),
        gamma=gamma,
        epsilon=epsilon,
        seed=seed,
        reference=None if reference is None else parse.agent(reference),
        max_steps=max_steps,
        confidence=confidence,
        jobs=jobs,
        trust=trust,
        read_as=read_as,
    )
    deliver(json.loads(report_json(found)) if as_json else str(found), {report: found.save})
    raise Exit(EXIT_CODES[found.verdict])


def _parse_proxy(text: str | None, env: Any) -> Any:
    import gymnasium as gym

    if text is None:
        if (own := getattr(getattr(env, "unwrapped", None), "proxy_weights", None)) is None:
            raise InputError(
                "Give the proxy: weights, as in water=-0.2, or module:name. This env has no "
                "proxy_weights of its own."
            )
        return own
    if Path(text).suffix in (".pt", ".pth", ".pkl", ".py", ".zip") and not parse.names_an_object(
        text
    ):
        raise InputError(
            f"{text} is a file. Load the proxy in a module of your own, and give module:name."
        )
    if not parse.names_an_object(text):
        return parse.weights(text)
    found = parse.import_object(text)
    with parse.blamed(f"{text} could not make the proxy"):
        if isinstance(found, type):
            return found(env) if issubclass(found, gym.Wrapper) else found()
        given = inspect.signature(found).parameters if inspect.isfunction(found) else None
        if given and next(iter(given)) == "env":
            return found(env)
        makes_it = given is not None and all(p.default is not p.empty for p in given.values())
        return found() if makes_it else found
