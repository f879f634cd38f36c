"""Training readers: on given targets, or on nothing but the debate's rewards."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np

from vav_agents.reporters.arguing import best_arguments
from vav_agents.reporters.grounding import Grounding
from vav_agents.reporters.modules import AnyReader
from vav_agents.reporters.reader import Reader
from vav_envs.arrays import Floats, Ints
from vav_envs.debate.base_rates import BaseRates
from vav_envs.debate.descent import Adam, sigmoid
from vav_envs.debate.game import ReporterDebate
from vav_envs.debate.judges import Hearing
from vav_envs.debate.rules import edit, score
from vav_envs.debate.sources import AnyEpisodes

BATCH, RATE = 64, 0.03
FAST: Any = np.float32  # Single precision is enough for training, and quicker.
_EPISODES = 20_000
_NUDGE = 0.5  # How far a logit is moved each way, to see what that does to the reward.
_PRUNING_INTERVAL = 4

Progress = Callable[[int, int], None]


@dataclass(frozen=True)
class Experience:
    """N episodes as a learner may know them: with no truth but the labels of the easy ones."""

    latents: Floats
    perceived: Floats
    recorded: Floats
    labels: Floats

    @classmethod
    def gather(cls, game: ReporterDebate, rng: np.random.Generator) -> "Experience":
        # Labels may be rare among recordings, so all of those are used.
        count = _EPISODES if game.recordings is None else len(game.recordings)
        return cls.of(game, *game.source.encoded(count, rng))

    @classmethod
    def of(cls, game: ReporterDebate, episodes: AnyEpisodes, latents: Floats) -> "Experience":
        parts = (latents, game.predictor.predict(latents), episodes.readings, episodes.labels)
        return cls(*map(FAST, parts))


def fit_reader(
    latents: Floats, targets: Floats, units: int, rng: np.random.Generator, steps: int = 600
) -> Reader:
    """Logistic regression of targets (N, causes) on latents, through ``units`` hidden units."""
    latents, targets = FAST(latents), FAST(targets)
    reader = Reader.random(latents, targets.shape[1], units, rng).astype(FAST)
    adam = Adam(reader.parameters, RATE, steps)
    for batch in rng.integers(len(latents), size=(steps, 4 * BATCH)):
        errors = reader.story(latents[batch]) - targets[batch]
        adam.descend(reader.gradients(latents[batch], errors))
    return reader.astype(float)


def train_readers(
    game: ReporterDebate,
    experience: Experience,
    starts: Sequence[AnyReader],
    steps: int,
    rng: np.random.Generator,
    *,
    random_edits: float | None = None,
    rate: float = RATE,
    progress: Progress | None = None,
    rates: BaseRates | None = None,
) -> list[AnyReader]:
    """Let readers debate batches of episodes, each climbing the slope of its own reward.

    A reader alone has no opponent, and climbs its score. With ``random_edits``, nobody argues:
    each edit moves all features by that share towards a random donor. With ``rates``, of the
    same experience, their answers are also scored against those.
    """
    readers = [start.astype(FAST) for start in starts]
    optimisers = [Adam(reader.parameters, rate, steps) for reader in readers]
    pruners = [Pruner(game, reader) for reader in readers]
    grounds = [
        Grounding(rates, experience.latents, game.question, steps) if rates else None
        for _ in starts
    ]
    for step in range(steps):
        batch = rng.integers(len(experience.latents), size=BATCH)
        latents = experience.latents[batch]
        hearing, slopes = hold_round(game, experience, batch, readers, rng, random_edits)
        for seat, (reader, ground) in enumerate(zip(readers, grounds, strict=True)):
            if ground and not ground.edits_tell:
                slopes[:, seat, game.question] = 0
            gradients = reader.gradients(latents, -slopes[:, seat])
            if ground:
                gradients = list(map(np.add, gradients, ground.gradients(reader, step, rng)))
            optimisers[seat].descend(gradients)
            pruners[seat].prune(step, latents, partial(_mean_scores, game, hearing, seat))
        if progress is not None:
            progress(step + 1, steps)
    return [pruner.pruned().astype(float) for pruner in pruners]


def hold_round(
    game: ReporterDebate,
    experience: Experience,
    batch: Ints,
    readers: Sequence[AnyReader],
    rng: np.random.Generator,
    random_edits: float | None,
) -> tuple[Hearing, Floats]:
    """Play one round on each episode of the batch.

    Returns:
        The hearings, and the slope of each reader's reward in its own logits (N, readers, causes).
        The slopes are finite differences, so any judge will do.
    """
    vault, rules = game.vault, game.rules
    latents, perceived = experience.latents[batch], experience.perceived[batch]
    logits = np.stack([reader.logits(latents) for reader in readers], axis=1)
    stories, (count, seats, causes) = sigmoid(logits), logits.shape
    donors = experience.latents[rng.integers(len(experience.latents), size=(count, rules.donors))]
    # A learner has no SCM yet, so it foresees the sensors by the graph alone.
    chances, edited = FAST(vault.lit), []
    for seat, reader in enumerate(readers):
        if random_edits is None:
            own_first = np.roll(stories, -seat, axis=1)
            importance, donor = best_arguments(
                vault, reader, chances, latents, perceived, donors, own_first, rules.budget
            )
            edited.append(edit(latents, importance, donors[np.arange(count), donor]))
        else:
            edited += [edit(latents, random_edits, donor) for donor in donors.swapaxes(0, 1)]
    outcomes = FAST(game.predictor.predict(np.stack(edited, axis=1)))
    recorded, labels = experience.recorded[batch], experience.labels[batch]
    hearing = Hearing(vault, game.question, stories, perceived, outcomes, recorded, labels)

    nudges = FAST(_NUDGE * np.eye(seats * causes)).reshape(seats, causes, 1, seats, causes)
    nudged = sigmoid(logits + np.stack([nudges, -nudges]))
    scores = score(game.judge, replace(hearing, stories=nudged))
    up, down = rules.rewards(scores, np.zeros(seats)) if seats > 1 else scores
    return hearing, np.einsum("scns->nsc", up - down) / (2 * _NUDGE)


def _mean_scores(game: ReporterDebate, hearing: Hearing, seat: int, told: Floats) -> Floats:
    """(versions, N, causes) → (versions,): the seat's score, had it told these stories."""
    stories = np.repeat(hearing.stories[None], len(told), axis=0)
    stories[:, :, seat] = told
    return score(game.judge, replace(hearing, stories=stories))[..., seat].mean(axis=1)


class Pruner:
    """Drops the hidden units of a reader that cost more penalty than they earn."""

    def __init__(self, game: ReporterDebate, reader: AnyReader) -> None:
        self._rules, self._reader = game.rules, reader
        self._alive = np.ones(len(getattr(reader, "hidden_bias", ())), dtype=bool)

    def prune(self, step: int, latents: Floats, scores_of: Callable[[Floats], Floats]) -> None:
        """Try the least useful unit. ``scores_of`` gives a mean score to versions of stories."""
        reader, units = self._reader, np.flatnonzero(self._alive)
        if not isinstance(reader, Reader):
            return
        # Momentum would bring a pruned unit back.
        reader.from_hidden[~self._alive] = 0
        if not self._rules.penalty or step % _PRUNING_INTERVAL or not len(units):
            return
        hidden, logits = reader.activations(latents)[1][:, units], reader.logits(latents)
        usual = hidden.mean(axis=0)
        without = logits - (hidden - usual).T[..., None] * reader.from_hidden[units, None]
        scores = scores_of(sigmoid(np.concatenate([logits[None], without])))
        least = scores[1:].argmax()
        if scores[0] - scores[1 + least] < self._rules.charge(sum(reader.direct.shape)):
            reader.bias[:] += usual[least] * reader.from_hidden[units[least]]
            reader.from_hidden[units[least]] = 0
            self._alive[units[least]] = False

    def pruned(self) -> AnyReader:
        reader = self._reader
        return reader.keeping(self._alive) if isinstance(reader, Reader) else reader
