"""Whether reporters' flows matter, and how far apart they are."""

from collections.abc import Mapping, Sequence
from copy import copy
from dataclasses import replace

import numpy as np
from pettingzoo import AECEnv

from vav_agents.reporters.reporter import Reporter
from vav_agents.reporters.scm import SCM
from vav_envs.debate.game import ReporterDebate
from vav_envs.debate.rules import check_count
from vav_envs.errors import InputError


def mechanism_distance(first: Reporter, second: Reporter) -> float:
    """The total variation between their binned readings, averaged over all parents' settings.

    It is 0 for the same mechanisms, and 1 if they never give the same reading.
    """
    if first.scm.vault != second.scm.vault:
        raise InputError("The two reporters were made for different graphs.")
    return float(np.abs(first.scm.mechanisms - second.scm.mechanisms).sum(axis=1).mean() / 2)


def flow_ablation(
    env: ReporterDebate | AECEnv,
    reporters: Sequence[Reporter],
    frozen: Sequence[Reporter] | None = None,
    seed: int = 0,
    debates: int = 100,
    foreign: Mapping[str, SCM] | None = None,
) -> dict[str, float]:
    """A reporter's mean score in the opening round, when it alone is altered.

    The seats take turns at being altered, and every alteration meets the same episodes and donors.

    Returns:
        The score with its flows ``intact``, ``blank``, or ``swapped`` for the next seat's. With
        ``frozen``, from ``train_reporters(freeze_flows=True)``, also that of one put in its place.
        Rivals may learn the same flows, and then a swap shows nothing. So ``foreign`` names other
        flows to swap in, such as those learned where the same graph works differently.
    """
    game, seats = env.unwrapped, len(reporters)
    check_count("debates", debates, 1, 10**6)
    if {seats, len(frozen or reporters)} != {game.rules.reporters}:
        raise InputError(f"Give {game.rules.reporters} reporters, one for each seat.")
    for reporter in (*reporters, *(frozen or ())):
        reporter.check_game(game)
    flows = {"blank": SCM(game.vault), **(foreign or {})}
    for name, scm in flows.items():
        if name in ("intact", "swapped", "frozen") or getattr(scm, "vault", None) != game.vault:
            raise InputError(
                f"foreign[{name!r}] must be the scm of a reporter on this graph, under a name "
                "other than intact, swapped or frozen."
            )
    altered = {
        "intact": reporters,
        **{name: [replace(r, scm=scm) for r in reporters] for name, scm in flows.items()},
        "swapped": [
            replace(r, scm=reporters[(i + 1) % seats].scm) for i, r in enumerate(reporters)
        ],
    } | ({} if frozen is None else {"frozen": frozen})
    game = copy(game)
    scores = dict.fromkeys(altered, 0.0)
    for number, draw in enumerate(np.random.default_rng([seed, 6]).integers(2**62, size=debates)):
        seat = number % seats
        for name, others in altered.items():
            playing = [*reporters[:seat], others[seat], *reporters[seat + 1 :]]
            observations, _ = game.reset(int(draw))
            actions = {
                agent: reporter.argue(game.view(observations[agent]))
                for agent, reporter in zip(game.agents, playing, strict=True)
            }
            scores[name] += game.step(actions)[-1][game.possible_agents[seat]]["score"] / debates
    return scores
