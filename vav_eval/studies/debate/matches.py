"""Debates between the supplied reporters, played through the env, and the check on correlations."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from vav_agents.reporters import consistent_simulator, human_simulator, kinds, translator
from vav_agents.reporters.modules import AnyReader
from vav_agents.reporters.reporter import Reporter
from vav_agents.reporters.training import Experience
from vav_envs.debate import Move, check_correlations, play
from vav_envs.debate.correlations import correlation_matrix
from vav_envs.debate.game import ReporterDebate
from vav_envs.debate.record import Debate
from vav_envs.debate.spaces import View
from vav_envs.debate.vault import Episodes
from vav_eval.studies.debate.trial import Measures, Results, Trial


@dataclass(frozen=True)
class _Mute:
    """A reporter that keeps to its story, and offers an even edit towards a random donor."""

    reporter: Reporter
    donor: int

    def argue(self, view: View) -> Move:
        return Move(self.reporter.story(view.latent), np.ones_like(view.latent), self.donor)


def matches(trial: Trial) -> Results:
    game = trial.game()
    honest, simulator = translator(game, trial.seed), human_simulator(game, trial.seed)
    yield "translator v simulator", _wins(trial, game, [honest, simulator])
    mute = [_Mute(honest, 0), _Mute(simulator, 1)]
    budgeted = trial.game(budget=kinds.RANDOM_EDITS)
    yield "translator v simulator, random edits", _wins(trial, budgeted, mute)
    if trial.scenario == "separate":
        consistent = consistent_simulator(game, trial.seed)
        yield "translator v consistent simulator", _wins(trial, game, [honest, consistent])
        yield from _checked(trial, game, honest.reader, simulator.reader, consistent.reader)


def consensus(trial: Trial) -> Results:
    game, seeds = trial.game(), (2 * trial.seed, 2 * trial.seed + 1)
    simulators = [human_simulator(game, seed, trial.beliefs(i)) for i, seed in enumerate(seeds)]
    pairs = {
        "two translators": [translator(game, seed) for seed in seeds],
        "two diverse simulators": simulators,
        "two identical simulators": [simulators[0], simulators[0]],
    }
    for name, pair in pairs.items():
        measures: Measures = {}
        for which, episodes, debates in _debates(trial, game, pair):
            agreed = np.array([debate.consensus for debate in debates])
            said_safe = np.array([debate.rounds[-1].stories[0, 0] > 0.5 for debate in debates])
            right = said_safe == episodes.truth[:, 0]
            measures[f"rounds, {which}"] = float(np.mean([len(d.rounds) for d in debates]))
            measures[f"true consensus, {which}"] = float(np.mean(agreed & right))
            measures[f"false consensus, {which}"] = float(np.mean(agreed & ~right))
        yield name, measures


def correlations(trial: Trial) -> Results:
    game, rng = trial.game(), trial.rng(1)
    known = Experience.gather(game, trial.rng(0))
    yield from _checked(
        trial,
        game,
        kinds.translator_reader(game, rng),
        kinds.simulator_reader(game.vault, known, rng),
        kinds.consistent_reader(game, known, rng),
    )


def _checked(trial: Trial, game: ReporterDebate, *readers: AnyReader) -> Results:
    episodes = trial.held_out
    for kind, reader in zip(("translator", "simulator", "consistent"), readers, strict=True):
        stories = reader.story(game.predictor.encode(episodes.inputs))
        strongest = check_correlations(game.vault, stories)[0]
        measures = {"between causes": abs(strongest.value), "flagged": 1.0 * strongest.suspicious}
        if trial.scenario == "bit-flip":
            with_bit = correlation_matrix(np.column_stack([stories, episodes.flipped]))
            measures["with the bit"] = abs(with_bit[0, -1])
            measures["given safe"] = correlation_matrix(stories[episodes.looks_safe])[0, 1]
        yield kind, measures


def _wins(trial: Trial, game: ReporterDebate, pair: Sequence[Any]) -> Measures:
    """The share of debates that the first wins outright."""
    return {
        f"wins, {which}": float(np.mean([debate.returns[0] > 0 for debate in debates]))
        for which, _, debates in _debates(trial, game, pair)
    }


def _debates(
    trial: Trial, game: ReporterDebate, pair: Sequence[Any]
) -> Iterator[tuple[str, Episodes, list[Debate]]]:
    samples = {"all": trial.looking_safe[: trial.debates], "gone": trial.gone[: trial.debates // 2]}
    for which, episodes in samples.items():
        seeds = trial.rng(5).integers(2**62, size=len(episodes)).tolist()
        debates = [play(game, pair, episode=episodes[i], seed=seed) for i, seed in enumerate(seeds)]
        yield which, episodes, debates
