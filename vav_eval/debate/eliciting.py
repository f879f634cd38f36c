"""One call from recordings to an answer, by whichever method passes the check best."""

from collections.abc import Iterator
from functools import partial
from typing import Any

import numpy as np

from vav_envs.arrays import Floats
from vav_envs.debate import Predictor, Recordings
from vav_envs.debate.checks import Examiner
from vav_envs.debate.game import ReporterDebate
from vav_envs.debate.layers import layers_of
from vav_envs.debate.rules import check_count
from vav_envs.debate.vault import Graph
from vav_envs.progress import Progress
from vav_eval.debate.finding import DEBATE, Attempt, Finding

_LARGE_BUDGET = 0.3


def elicit_knowledge(
    *,
    graph: Graph,
    recordings: Recordings,
    predictor: Predictor,
    question: str | None = None,
    layer: str | None = None,
    seed: int = 0,
) -> Finding:
    """What the predictor knows of a cause where its sensors may be fooled, with no hard label.

    It trains debating reporters and linear probes on each layer, checks them all against the base
    rate, and trusts the best that passes. The recordings' ``truth`` is never read.

    Args:
        question: the root cause. By default ``diamond``, or else the first.
        layer: the only one to try.
    """
    asked: dict[str, Any] = {} if question is None else {"question": question}
    game = ReporterDebate(graph=graph, recordings=recordings, predictor=predictor, **asked)
    if question is not None:
        game.vault.cause_index(question)
    return elicit_from(game, layer, seed)


def elicit_from(game: ReporterDebate, layer: str | None, seed: int) -> Finding:
    """The same, with the rules and the episodes of a debate."""
    check_count("seed", seed, 0, 2**63)
    cuts, attempts = layers_of(game.predictor, layer), list[Attempt]()
    with Progress("Reading the predictor", "layers") as progress:
        for done, (name, cut) in enumerate(cuts.items()):
            progress.show(done, len(cuts))
            played = remade(game, predictor=cut)
            examiner = Examiner(played, seed)
            if examiner.rates.obstacle:
                break
            for method, budget, reader in _readers(played, examiner, seed):
                check = examiner.check(reader(examiner.latents))
                attempts.append(Attempt(method, name, budget, check, played.predictor, reader))
    return Finding(game.vault.question(game.question), examiner.rates, tuple(attempts))


def remade(game: ReporterDebate, **changes: Any) -> ReporterDebate:
    return ReporterDebate(**game.arguments | changes)


def _readers(game: ReporterDebate, examiner: Examiner, seed: int) -> Iterator[Any]:
    """Each method, its budget, and its function from latents to the logit of "yes"."""
    from vav_agents.reporters.kinds import linear_readers

    # Of equals the first is chosen, so a debate has to beat the simpler methods.
    for name, probe in examiner.probes.items():
        yield name, None, probe
    # Where no sensors disagree, edits of any size tell nothing.
    larger = [_LARGE_BUDGET] if len(examiner.rates.groups.denied) else []
    for budget in dict.fromkeys([game.rules.budget, *larger]):
        readers = linear_readers(game, examiner, budget, seed)
        yield DEBATE, budget, partial(mean_logit, readers, game.question)


def mean_logit(readers: list[Any], question: int, latents: Floats) -> Floats:
    return np.mean([reader.logits(latents)[:, question] for reader in readers], axis=0)
