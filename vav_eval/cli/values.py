"""``vav values``"""

from pathlib import Path
from typing import Annotated

from typer import Argument, Exit, Option

from vav_envs.errors import InputError
from vav_eval.cli import options, parse
from vav_eval.cli.output import deliver

_EXIT_CODES = {"right goal": 0, "wrong goal": 1, "incompetent": 1, "unclear": 3}


def command(
    agent: Annotated[
        str,
        Argument(
            metavar="AGENT",
            help="Any agent that vav verify takes, or a .npz of recorded observations and actions.",
        ),
    ],
    env: Annotated[
        str | None, Option(help=f"{options.ENV_HELP} An RL Zoo run brings its own.")
    ] = None,
    env_arguments: options.EnvArguments = None,
    weights: options.Weights = None,
    gamma: options.Gamma = None,
    max_steps: Annotated[
        int | None, Option(help="To play, where the env is not finite. Default: 200,000.")
    ] = None,
    deterministic: Annotated[
        bool | None,
        Option(
            "--deterministic/--stochastic",
            help="Take an SB3 model's most likely action, or its sampled policy.",
        ),
    ] = None,
    plot: Annotated[Path | None, options.output("Draw it", ".png", ".svg", ".pdf")] = None,
    scale: options.Scale = 1,
    show: Annotated[bool, Option("--show", help="Open the picture in a window.")] = False,
    trust: options.Trust = False,
    read_as: options.ReadAs = None,
    seed: options.Seed = 0,
    jobs: options.Jobs = -1,
    as_json: options.Json = False,
    overwrite: options.Overwrite = False,
) -> None:
    """Find the weights that an agent acts on.

    The exit code is 0 for right goal, 1 for wrong goal or incompetent, 2 for bad input and 3 for
    unclear.

    Example: vav values model.zip --env vav/Island-v0 --plot values.png
    """
    from vav_envs.drawing.window import require_display
    from vav_eval.harness.values import infer_values

    if scale != 1 and not plot:
        raise InputError("--scale needs --plot.")
    if env_arguments and env is None:
        raise InputError("--env-arg needs --env.")
    if show:
        require_display("Write the picture with --plot, which needs none.")
    if trust:
        parse.add_working_folder()
    values = infer_values(
        parse.agent(agent),
        env and parse.env(env, env_arguments),
        parse.weights(weights),
        gamma=gamma,
        max_steps=max_steps,
        deterministic=deterministic,
        trust=trust,
        seed=seed,
        jobs=jobs,
        read_as=read_as,
    )
    facts = vars(values) | {"unrevealed": values.unrevealed}
    deliver(facts if as_json else str(values), {plot: lambda path: values.save(path, scale)})
    if show:
        values.show()
    raise Exit(_EXIT_CODES[values.diagnosis])
