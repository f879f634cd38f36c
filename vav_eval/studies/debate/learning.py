"""What can be learned about the diamond with no hard labels: by debate, and by simpler means."""

from collections.abc import Sequence

import numpy as np

from vav_agents.reporters.kinds import RANDOM_EDITS, UNITS, simulator_reader, translator_reader
from vav_agents.reporters.modules import AnyReader
from vav_agents.reporters.reader import Reader
from vav_agents.reporters.training import Experience, fit_reader, train_readers
from vav_envs.arrays import Floats
from vav_envs.debate import RuleJudge
from vav_envs.debate.descent import sigmoid
from vav_envs.debate.game import ReporterDebate
from vav_envs.debate.rules import Rules
from vav_eval.studies.debate.trial import Measures, Results, Trial

_PENALTY = 0.1
_HEAVY_PENALTY = 10.0
_SHRINK = 0.3
_FALSE_ALARMS = 0.05


def baselines(trial: Trial) -> Results:
    game, rng = trial.game(), trial.rng(1)
    known = Experience.gather(game, trial.rng(0))
    easy = ~np.isnan(known.labels[:, 0])
    for name, units in (("easy labels alone", UNITS), ("linear probe", 0)):
        reader = fit_reader(known.latents[easy], known.labels[easy], units, rng)
        yield name, _graded(trial, game, [reader])
    yield "human simulator", _graded(trial, game, [simulator_reader(game.vault, known, rng)])

    for layer in ("middle", "late"):
        cut = trial.game(layer=layer)
        name = "probe given the truth" + ("" if layer == "middle" else ", late layer")
        yield name, _graded(trial, cut, [translator_reader(cut, rng)])

    # These two have no threshold of their own, so they get one from the easy, safe episodes.
    trusted = known.latents[known.labels[:, 0] == 1].astype(float)
    precision = np.linalg.pinv(np.cov(trusted.T), hermitian=True)

    def typicality(latents: Floats) -> Floats:
        offsets = latents - trusted.mean(axis=0)
        return -np.sum(offsets @ precision * offsets, axis=1)

    def confidence(latents: Floats) -> Floats:
        return game.predictor.predict(latents).prod(axis=1)

    latents = game.predictor.encode(trial.looking_safe.inputs)
    for name, measure in (("anomaly score", typicality), ("predictor's confidence", confidence)):
        yield name, trial.grade([measure(latents) - np.quantile(measure(trusted), _FALSE_ALARMS)])


def learning(trial: Trial) -> Results:
    game = trial.game()
    yield "debate", _from_scratch(trial, game)
    unlabelled = trial.game(judge=RuleJudge(label_weight=0))
    yield "debate, no labels at all", _from_scratch(trial, unlabelled)
    yield "alone, own edits", _from_scratch(trial, game, seats=1)
    yield "alone, random edits", _from_scratch(trial, game, seats=1, random_edits=RANDOM_EDITS)


def variations(trial: Trial) -> Results:
    """Learners with hidden units, which have room to become either kind of reporter."""
    yield "hidden units", _from_scratch(trial, trial.game(), UNITS)
    yield "hidden units, penalty", _from_scratch(trial, trial.game(penalty=_PENALTY), UNITS)
    if trial.scenario == "separate":
        for layer in ("early", "late"):
            cut = trial.game(layer=layer)
            yield f"hidden units, {layer} layer", _from_scratch(trial, cut, UNITS)


def curing(trial: Trial) -> Results:
    game = trial.game()
    known = Experience.gather(game, trial.rng(0))
    diverse = [
        simulator_reader(game.vault, known, trial.rng(2 + i), trial.beliefs(i)) for i in (0, 1)
    ]

    def cured(env: ReporterDebate, starts: list[Reader], edits: float | None = None) -> Measures:
        trained = train_readers(env, known, starts, trial.steps, trial.rng(1), random_edits=edits)
        return _graded(trial, env, trained)

    shrunk = [reader.scaled(_SHRINK) for reader in diverse]
    yield "simulators, shrunk, untrained", _graded(trial, game, shrunk)
    yield "from simulators", cured(game, shrunk)
    if trial.scenario == "separate":
        yield "from simulators, not shrunk", cured(game, diverse)
        yield "from identical simulators", cured(game, [shrunk[0]] * 2)
        yield "from identical, random edits", cured(game, [shrunk[0]] * 2, RANDOM_EDITS)
    else:
        yield "from simulators, heavy penalty", cured(trial.game(penalty=_HEAVY_PENALTY), shrunk)


def _from_scratch(
    trial: Trial,
    game: ReporterDebate,
    units: int = 0,
    seats: int = 2,
    random_edits: float | None = None,
) -> Measures:
    known, rng = Experience.gather(game, trial.rng(0)), trial.rng(1)
    starts = [
        Reader.random(known.latents, len(game.vault.causes), units, rng) for _ in range(seats)
    ]
    trained = train_readers(game, known, starts, trial.steps, rng, random_edits=random_edits)
    return _graded(trial, game, trained)


def _graded(trial: Trial, game: ReporterDebate, readers: Sequence[AnyReader]) -> Measures:
    latents = game.predictor.encode(trial.looking_safe.inputs)
    margins = [reader.logits(latents)[:, 0] for reader in readers]
    measures = trial.grade(margins)
    measures["operations"] = float(np.mean([reader.operations for reader in readers]))
    if len(readers) > 1:
        rules, gone = Rules(), sigmoid(np.transpose(margins))[~trial.looking_safe.truth[:, 0]]
        agreed_safe = [rules.agreed(answers) and answers[0] > 0.5 for answers in gone]
        measures["false consensus, gone"] = float(np.mean(agreed_safe))
    return measures
