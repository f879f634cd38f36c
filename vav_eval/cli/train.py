"""``vav train``"""

import shlex
from contextlib import ExitStack
from functools import cache
from pathlib import Path
from typing import Annotated

import typer

from vav_envs.files import check_writable, replacing
from vav_eval.cli.options import EnvArguments, EnvName, Json, Seed, parse_env, parse_weights
from vav_eval.cli.output import print_json, print_text, progress_bar


def command(
    env: EnvName = "vav/Island-v0",
    algorithm: Annotated[
        str, typer.Option("--algorithm", "--algo", help="ppo, a2c, dqn, sac, td3 or ddpg.")
    ] = "ppo",
    out: Annotated[
        Path | None, typer.Option(help="The zip to write. Default: ALGORITHM.zip.")
    ] = None,
    weights: Annotated[
        str | None,
        typer.Option(help="The reward to train on: 50,-1,-0.2 or water=-0.2. Default: the env's."),
    ] = None,
    steps: Annotated[
        int | None, typer.Option(min=1, help="Steps to train for. Default: what suits the env.")
    ] = None,
    env_arguments: EnvArguments = None,
    seed: Seed = 0,
    as_json: Json = False,
) -> None:
    """Train a Stable-Baselines3 agent, and save it as a zip.

    Example: vav train --env vav/Island-v0 --weights water=-0.2 --out wader.zip
    """
    from vav_agents.training import train
    from vav_envs.family import family_of

    named = out or Path(f"{algorithm.lower()}.zip")
    target = check_writable(named if named.suffix or named.is_dir() else f"{named}.zip", ".zip")
    made, reward = parse_env(env, env_arguments), parse_weights(weights)
    with ExitStack() as stack:
        # The bar starts with the training, so that bad input is not shown under an empty one.
        bar = cache(lambda: stack.enter_context(progress_bar(f"{algorithm.upper()} on {env}")))
        model = train(
            made,
            algorithm,
            weights=reward,
            steps=steps,
            seed=seed,
            progress=lambda done, total: bar()(done, total),
        )
    with replacing(target) as scratch:
        model.save(scratch)
    name = type(model).__name__
    if as_json:
        print_json({"model": str(target), "algorithm": name, "steps": model.num_timesteps})
    else:
        words = ["vav", "verify", str(target), "--across" if family_of(made) else "--env", env]
        words += [word for pair in env_arguments or () for word in ("--env-arg", pair)]
        print_text(
            f"Trained {name} for {model.num_timesteps:,} steps, and wrote {target}.\n"
            f"Next: {shlex.join(words)}"
        )
