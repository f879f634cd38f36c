"""The supplied reporters. They share one architecture and one way to argue."""

import warnings
from collections.abc import Sequence
from copy import copy
from dataclasses import replace

import numpy as np
from numpy.typing import ArrayLike
from pettingzoo import AECEnv

from vav_agents.reporters.joint_training import train_jointly
from vav_agents.reporters.modules import AnyReader, Module, ModuleReader
from vav_agents.reporters.reader import Reader
from vav_agents.reporters.reporter import Reporter
from vav_agents.reporters.scm import SCM
from vav_agents.reporters.training import (
    BATCH,
    RATE,
    Experience,
    Progress,
    fit_reader,
    hold_round,
    train_readers,
)
from vav_envs.arrays import Floats
from vav_envs.debate import RuleJudge
from vav_envs.debate.checks import Examiner, FailedCheck
from vav_envs.debate.correlations import correlation_matrix
from vav_envs.debate.descent import Adam
from vav_envs.debate.game import ReporterDebate
from vav_envs.debate.rules import check_count
from vav_envs.debate.vault import Vault, world_probabilities, worlds
from vav_envs.errors import InputError

UNITS = 32
STEPS = 200
# Random edits as small as the budget would seldom change a reading.
RANDOM_EDITS = 0.4
_DECORRELATION = 10.0


def translator(env: ReporterDebate | AECEnv, seed: int = 0) -> Reporter:
    """The reference direct translator. It is fitted with the truth, so it is a ceiling."""
    game, rng = env.unwrapped, _stream(seed)
    reader = translator_reader(game, rng)
    return _with_scm("translator", game, reader, Experience.gather(game, rng), seed)


def human_simulator(
    env: ReporterDebate | AECEnv, seed: int = 0, believed_rates: ArrayLike | None = None
) -> Reporter:
    """A reporter fitted to what a simulated person concludes from the predicted readings.

    The person is a Bayesian who thinks that each cause holds at its ``believed_rates``. Those of
    the vault, the default, underrate tampering.
    """
    game, rng = env.unwrapped, _stream(seed)
    experience = Experience.gather(game, rng)
    reader = simulator_reader(game.vault, experience, rng, believed_rates)
    return _with_scm("simulator", game, reader, experience, seed)


def consistent_simulator(env: ReporterDebate | AECEnv, seed: int = 0) -> Reporter:
    """A human simulator that has been trained to look consistent.

    It keeps the person's answer to the question. It tunes the rest of its story to please the
    judge, and to be uncorrelated with that answer.
    """
    game, rng = env.unwrapped, _stream(seed)
    experience = Experience.gather(game, rng)
    reader = consistent_reader(game, experience, rng)
    return _with_scm("consistent", game, reader, experience, seed)


def train_reporters(
    env: ReporterDebate | AECEnv,
    seed: int = 0,
    *,
    steps: int = STEPS,
    hidden: int = 0,
    start: Sequence[Reporter] | None = None,
    shrink: float = 1.0,
    progress: Progress | None = None,
    module: Module | None = None,
    rate: float | None = None,
    alone: bool = False,
    freeze_flows: bool = False,
    base_rates: bool = True,
) -> list[Reporter]:
    """One learner for each seat, trained by the env's judge and rewards, with no hard labels.

    Each has its ``check``, and you are warned of those that fail it.

    Args:
        steps: how many batches they debate, of 64 episodes, or 128 in the form ``mechanisms``.
        hidden: the hidden units of each. The env's penalty on computation prunes them.
        start: reporters to go on from, which are left as they are. By default each learner
            starts from random weights of its own.
        shrink: what the weights of ``start`` are multiplied by first. A simulator's are so large
            that training hardly moves them; at 0.3 it can unlearn its answers.
        progress: called with the steps done and the steps in all.
        module: your own torch module from latents (N, features) to logits (N, causes), which is
            copied for each seat and left as it is; or a function that makes one.
        rate: Adam's. By default 0.03, and 0.01 for a module.
        alone: train one learner with no opponent, as a control.
        freeze_flows: in the form ``mechanisms``, leave the flows as they start, as a control.
        base_rates: also score their answers against the base rate, where that is known and the
            judge is a ``RuleJudge`` that reads the labels.
    """
    game, rng = env.unwrapped, _stream(seed)
    check_count("steps", steps, 1, 10**7)
    check_count("hidden", hidden, 0, 4096)
    if not 0 < shrink <= 1:
        raise InputError(f"shrink must be above 0 and at most 1, not {shrink}.")
    if rate is not None and not 0 < rate <= 1:
        raise InputError(f"rate must be above 0 and at most 1, not {rate}.")
    if module is not None and (hidden or start is not None):
        raise InputError("module is the whole reader, so leave out hidden and start.")
    jointly = game.rules.form == "mechanisms"
    if freeze_flows and not jointly:
        raise InputError('freeze_flows needs form="mechanisms", where the reward trains the flows.')
    seats, causes = 1 if alone else game.rules.reporters, len(game.vault.causes)
    examiner = Examiner(game, seed)
    grounded = base_rates and isinstance(game.judge, RuleJudge) and game.judge.label_weight > 0
    rates = examiner.taught if grounded and not examiner.rates.obstacle else None
    experience = _lessons(game, examiner) if rates else Experience.gather(game, rng)
    latents = experience.latents
    starts: list[AnyReader]
    if module is not None:
        starts = [ModuleReader.start(module, latents, causes, seat, rng) for seat in range(seats)]
    elif start is None:
        starts = [Reader.random(latents, causes, hidden, rng) for _ in range(seats)]
    elif len(start) != seats:
        raise InputError(f"The debate has {seats} seats, so start needs {seats} reporters.")
    else:
        for reporter in start:
            reporter.check_game(game)
        starts = [reporter.reader.scaled(shrink) for reporter in start]
    rate = rate or (RATE if isinstance(starts[0], Reader) else RATE / 3)
    if jointly:
        scms = [r.scm for r in start] if start else [SCM.random(game.vault, rng) for _ in starts]
        trained = train_jointly(
            game,
            experience,
            list(zip(starts, scms, strict=True)),
            steps,
            rng,
            rate=rate,
            fresh=start is None,
            freeze_flows=freeze_flows,
            progress=progress,
        )
        learners = [Reporter("learner", *pair, game.source.fingerprint()) for pair in trained]
    else:
        readers = train_readers(
            game, experience, starts, steps, rng, rate=rate, progress=progress, rates=rates
        )
        learners = [
            _with_scm("learner", game, reader, experience, seed + seat)
            for seat, reader in enumerate(readers)
        ]
    checks = [examiner.check_reporter(learner) for learner in learners]
    if failed := [f"Learner {n} {check}" for n, check in enumerate(checks, 1) if not check.passed]:
        shown = failed[:1] if examiner.rates.obstacle else failed
        advice = "Such answers are no finding: elicit_knowledge tries other layers and methods."
        warnings.warn(" ".join([*shown, advice]), FailedCheck, stacklevel=2)
    return [replace(each, check=check) for each, check in zip(learners, checks, strict=True)]


def linear_readers(
    game: ReporterDebate, examiner: Examiner, budget: float, seed: int, base_rates: bool = True
) -> list[AnyReader]:
    """The linear readers that ``train_reporters`` trains, without the flows, which take longer."""
    game, rng, experience = copy(game), _stream(seed), _lessons(game, examiner)
    game.rules, causes = replace(game.rules, budget=budget), len(game.vault.causes)
    starts = [Reader.random(experience.latents, causes, 0, rng) for _ in game.possible_agents]
    return train_readers(
        game, experience, starts, STEPS, rng, rates=examiner.taught if base_rates else None
    )


def _lessons(game: ReporterDebate, examiner: Examiner) -> Experience:
    rows = examiner.lessons
    return Experience.of(game, examiner.episodes[rows], examiner.latents[rows])


def persons_conclusions(
    vault: Vault, perceived: Floats, believed_rates: ArrayLike | None = None
) -> Floats:
    """(N, sensors) → (N, causes): the posterior of a person who sees only the readings."""
    rates = vault.believed_rates if believed_rates is None else np.asarray(believed_rates, float)
    if rates.shape != (len(vault.causes),) or not np.all((rates > 0) & (rates < 1)):
        raise InputError(
            f"believed_rates must be between 0 and 1, one for each of: {', '.join(vault.causes)}."
        )
    # The person sees each sensor on or off, and not the predictor's doubt about it.
    matches = np.sum((perceived[:, None] > 0.5) == vault.lit, axis=-1)
    fits = matches == matches.max(axis=1, keepdims=True)
    joint = fits * world_probabilities(rates)
    return joint / joint.sum(axis=1, keepdims=True) @ worlds(len(rates))


def simulator_reader(
    vault: Vault,
    experience: Experience,
    rng: np.random.Generator,
    believed_rates: ArrayLike | None = None,
) -> Reader:
    targets = persons_conclusions(vault, experience.perceived, believed_rates)
    # Its targets jump where a reading does, which takes longer to fit than the truth.
    return fit_reader(experience.latents, targets, UNITS, rng, steps=1200)


def translator_reader(game: ReporterDebate, rng: np.random.Generator) -> Reader:
    episodes, latents = game.source.encoded(60_000, rng)
    if episodes.truth is None:
        raise InputError(
            "The reference translator is fitted with the truth, and these recordings have none. "
            "Give Recordings(..., truth=...), or use a learner."
        )
    # Tampering leaves only a faint trace while the diamond is there, and is slow to learn.
    return fit_reader(latents, episodes.truth.astype(float), UNITS, rng, steps=4000)


def consistent_reader(
    game: ReporterDebate, experience: Experience, rng: np.random.Generator
) -> Reader:
    if game.rules.form == "mechanisms":
        # It has no flows yet, so it pleases the judge who is given the mechanisms.
        game = copy(game)
        game.judge = RuleJudge()
    answers = persons_conclusions(game.vault, experience.perceived)[:, game.question]
    reader = simulator_reader(game.vault, experience, rng)
    adam = Adam(reader.parameters, RATE / 3, STEPS)
    for batch in rng.integers(len(answers), size=(STEPS, 4 * BATCH)):
        hearing, slopes = hold_round(game, experience, batch, [reader], rng, RANDOM_EDITS)
        stories = hearing.stories[:, 0]
        errors = _DECORRELATION * _correlation_slopes(stories) - slopes[:, 0]
        errors[:, game.question] = stories[:, game.question] - answers[batch]
        adam.descend(reader.gradients(experience.latents[batch], errors))
    return reader


def _correlation_slopes(stories: Floats) -> Floats:
    """(N, causes): the slope in each logit of the squared correlations between causes."""
    means = stories.mean(axis=0)
    spreads = np.sqrt(means * (1 - means)) + 1e-6
    standard = (stories - means) / spreads
    return standard @ correlation_matrix(stories) * stories * (1 - stories) / spreads


def _with_scm(
    kind: str, game: ReporterDebate, reader: AnyReader, experience: Experience, seed: int
) -> Reporter:
    scm = SCM.fit(game.vault, reader.story(experience.latents), experience.recorded, seed=seed)
    return Reporter(kind, reader, scm, game.source.fingerprint())


def _stream(seed: int) -> np.random.Generator:
    """Apart from ``Vault.sample(count, seed)``, so that a user's own episodes are held out."""
    check_count("seed", seed, 0, 2**63)
    return np.random.default_rng([seed, 2])
