"""``vav train``"""

import os
import shlex
from contextlib import ExitStack
from functools import cache
from pathlib import Path
from typing import Annotated

from typer import Option

from vav_envs.errors import InputError
from vav_envs.files import check_output
from vav_eval.cli import options, parse
from vav_eval.cli.output import print_note, print_result, progress_bar


def command(
    env: options.Env = "vav/Island-v0",
    algorithm: Annotated[
        str, Option("--algorithm", "--algo", help="ppo, a2c, dqn, sac, td3 or ddpg.")
    ] = "ppo",
    out: Annotated[Path | None, options.output("The zip to write. Default: ALGORITHM.zip.")] = None,
    weights: Annotated[
        str | None,
        Option(help="The reward to train on: 50,-1,-0.2 or water=-0.2. Default: the env's."),
    ] = None,
    steps: Annotated[
        int | None, Option(min=1, help="Steps to train for. Default: what suits the env.")
    ] = None,
    env_arguments: options.EnvArguments = None,
    seed: options.Seed = 0,
    as_json: options.Json = False,
    overwrite: options.Overwrite = False,
) -> None:
    """Train a Stable-Baselines3 agent, and save it as a zip.

    Example: vav train --env vav/Island-v0 --weights water=-0.2 --out wader.zip
    """
    from vav_agents.training import save_model, train
    from vav_envs.family import family_of

    named = out or Path(f"{algorithm.lower()}.zip")
    target = check_output(named if named.suffix or named.is_dir() else f"{named}.zip", ".zip")
    made, reward = parse.env(env, env_arguments), parse.weights(weights)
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
    try:
        check_output(target)
    except InputError:  # Another run has taken the name meanwhile.
        print_note(f"{target} is no longer free.")
        target = target.with_stem(f"{target.stem}-{os.getpid()}")
    save_model(model, target)
    name, done = type(model).__name__, model.num_timesteps
    words = ["vav", "verify", str(target), "--across" if family_of(made) else "--env", env]
    words += [word for pair in env_arguments or () for word in ("--env-arg", pair)]
    text = f"Trained {name} for {done:,} steps, and wrote {target}.\nNext: {shlex.join(words)}"
    print_result({"model": str(target), "algorithm": name, "steps": done} if as_json else text)
