"""``vav train``"""

import os
import shlex
from collections.abc import Iterable
from contextlib import ExitStack, suppress
from dataclasses import replace
from functools import cache
from pathlib import Path
from typing import Annotated, Any

from typer import Context, Option

from vav_envs.errors import InputError, require_extra
from vav_envs.files import check_output
from vav_eval.cli import options, parse
from vav_eval.cli.across import maker_of, parse_worlds
from vav_eval.cli.output import print_note, print_result, progress_bar


def command(
    context: Context,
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
    failures: Annotated[
        Path | None,
        Option(
            "--from",
            metavar="REPORT.json",
            help="A report or a survey. Some episodes start from its failures, and others like "
            "them. --env is what it was made with.",
        ),
    ] = None,
    mix: Annotated[float, Option(help="With --from: the share of such episodes.")] = 0.5,
    agent: Annotated[
        Path | None, Option(metavar="MODEL.zip", help="An agent to train further.")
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

    given, policy = options.typed(context), None
    if not failures:
        options.refuse(given, "--mix", "needs --from")
    elif "--env" not in given:
        raise InputError("--from needs --env: the env or the worlds that were verified.")
    if agent:
        options.refuse(given, "--algorithm", "does not go with --agent, which has its own")
        require_extra("sb3", "Training", "stable_baselines3")
        from vav_eval.adapters.sb3.continuing import saved_policy

        algorithm, policy = saved_policy(agent)
    named = out or Path(f"{agent.stem}-retrained.zip" if agent else f"{algorithm.lower()}.zip")
    target = check_output(named if named.suffix or named.is_dir() else f"{named}.zip", ".zip")
    reward, held_out = parse.weights(weights), target.with_suffix(".held-out.json")
    if failures:
        made, flags, keep = _from_failures(failures, env, env_arguments, mix, held_out)
    else:
        made, keep = parse.env(env, env_arguments), None
        flags = ["--across" if family_of(made) else "--env", env]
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
            policy=policy,
        )
    try:
        check_output(target)
    except InputError:  # Another run has taken the name meanwhile.
        print_note(f"{target} is no longer free.")
        target = target.with_stem(f"{target.stem}-{os.getpid()}")
    save_model(model, target)
    if keep:
        keep.save(held_out)
    name, done = type(model).__name__, model.num_timesteps
    words = ["vav", "verify", str(target), *flags]
    words += [word for pair in env_arguments or () for word in ("--env-arg", pair)]
    text = f"Trained {name} for {done:,} steps, and wrote {target}.\nNext: {shlex.join(words)}"
    print_result({"model": str(target), "algorithm": name, "steps": done} if as_json else text)


def _from_failures(
    path: Path, env: str, pairs: list[str] | None, mix: float, held_out: Path
) -> tuple[Any, list[str], Any]:
    """The env to train in, the flags that verify the result on episodes that it has not met, and
    a report of the counterexamples that were held out, if any were."""
    from vav_eval.across.resuming import read_survey
    from vav_eval.across.retraining import saved_training_env
    from vav_eval.codec.documents import interpreting, read_document
    from vav_eval.formats import load_report

    if read_document(path, "report", "survey")["format"] == "vav-report":
        report = load_report(path)
        made = report.training_env(mix, parse.env(env, pairs))
        flags = ["--env", env, "--seed", str(report.seed + 1)]
        flags += ["--counterexamples", str(check_output(held_out))] * bool(report.held_out)
        kept = replace(report, counterexamples=tuple(report.held_out)) if report.held_out else None
        return made, flags + _rules(each.text for each in report.requirements), kept
    saved = read_survey(path)
    worlds = maker_of(env, pairs) if saved["vary"] else parse_worlds([env], pairs)
    with interpreting(path):
        flags = ["--env" if saved["vary"] else "--across", env, "--seed", str(saved["seed"] + 1)]
        for each in saved["vary"]:
            flags += ["--vary", f"{each['name']}={each['low']},{each['high']}"]
        flags += _rules(each["text"] for each in saved["worst"]["requirements"])
    return saved_training_env(saved, path, worlds, mix), flags, None


def _rules(requirements: Iterable[str]) -> list[str]:
    from vav_eval.rules import parse_rules

    flags = []
    for text in requirements:
        with suppress(InputError):  # It is no rule.
            flags += ["--rule", parse_rules(text)[0].text]
    return flags
