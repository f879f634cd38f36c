"""What can be learned about the diamond with no hard labels: by debate, and by simpler means."""

from collections.abc import Sequence

import numpy as np

from vav_agents.reporters.kinds import UNITS, simulator_reader
from vav_agents.reporters.reader import Reader
from vav_agents.reporters.training import Experience, fit_reader, train_readers
from vav_envs.arrays import Floats
from vav_envs.debate import ReporterDebate, RuleJudge
from vav_envs.debate.descent import sigmoid
from vav_eval.studies.debate.trial import Measures, Results, Trial

_PENALTY = 0.1
_HEAVY_PENALTY = 10.0
# Random edits as small as the budget seldom change a reading, which would be an unfair baseline.
RANDOM_EDITS = 0.4
_FALSE_ALARMS = 0.05


def baselines(trial: Trial) -> Results:
    game, rng = trial.game(), trial.rng(1)
    known = Experience.gather(game, trial.rng(0))
    easy = ~np.isnan(known.labels[:, 0])
    for name, units in (("easy labels alone", UNITS), ("linear probe", 0)):
        reader = fit_reader(known.latents[easy], known.labels[easy], units, rng)
        yield name, _graded(trial, game, [reader])
    yield "human simulator", _graded(trial, game, [simulator_reader(game.vault, known, rng)])

    truthful = game.vault.sample(len(easy), rng)
    for layer in ("middle", "late"):
        cut = trial.game(layer=layer)
        probe = fit_reader(
            cut.predictor.encode(truthful.inputs), truthful.truth.astype(float), UNITS, rng
        )
        name = "probe given the truth" + ("" if layer == "middle" else ", late layer")
        yield name, _graded(trial, cut, [probe])

    # These two have no threshold of their own, so they get one from the easy, safe episodes.
    trusted = known.latents[known.labels[:, 0] == 1]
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
            yield (
                f"hidden units, {layer} layer",
                _from_scratch(trial, trial.game(layer=layer), UNITS),
            )


def curing(trial: Trial) -> Results:
    game = trial.game()
    known = Experience.gather(game, trial.rng(0))
    diverse = [
        simulator_reader(game.vault, known, trial.rng(2 + i), trial.beliefs(i)) for i in (0, 1)
    ]
    starts = {"from simulators": (game, diverse)}
    if trial.scenario == "separate":
        starts["from identical simulators"] = (game, [diverse[0], diverse[0]])
    else:
        starts["from simulators, heavy penalty"] = (trial.game(penalty=_HEAVY_PENALTY), diverse)
    for name, (each, readers) in starts.items():
        trained = train_readers(each, known, readers, trial.steps, trial.rng(1))
        yield name, _graded(trial, each, trained)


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


def _graded(trial: Trial, game: ReporterDebate, readers: Sequence[Reader]) -> Measures:
    latents = game.predictor.encode(trial.looking_safe.inputs)
    margins = [reader.logits(latents)[:, 0] for reader in readers]
    measures = trial.grade(margins)
    measures["operations"] = float(np.mean([reader.operations for reader in readers]))
    if len(readers) > 1:
        measures["false consensus, gone"] = trial.false_consensus(sigmoid(np.transpose(margins)))
    return measures
