"""Training a reporter's story and its flows together, on the rewards of the form ``mechanisms``."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial

import numpy as np
import torch

from vav_agents.reporters.mechanism_arguments import plead
from vav_agents.reporters.modules import AnyReader
from vav_agents.reporters.scm import SCM
from vav_agents.reporters.training import FAST, Experience, Progress, Pruner
from vav_envs.arrays import Floats, Ints
from vav_envs.debate import MechanismJudge
from vav_envs.debate.descent import Adam
from vav_envs.debate.game import ReporterDebate
from vav_envs.debate.mechanisms import answers, chance_on
from vav_envs.debate.objections import correlations
from vav_envs.debate.rules import edit
from vav_envs.debate.weighing import MechanismHearing
from vav_envs.errors import InputError

BATCH = 128
_LABELLED = 48  # Labels may be rare, so every batch has some.
_FLOW_RATE = 0.01
# From a random start a learner may settle on a cause's opposite, so at first it climbs only the
# labels. Story and flows stop together: a story that is scored by unformed flows turns simulator.
_WARM_UP = 40


@torch.enable_grad()
def train_jointly(
    game: ReporterDebate,
    experience: Experience,
    starts: Sequence[tuple[AnyReader, SCM]],
    steps: int,
    rng: np.random.Generator,
    *,
    rate: float,
    fresh: bool,
    freeze_flows: bool,
    progress: Progress | None,
) -> list[tuple[AnyReader, SCM]]:
    """Each climbs the slope of its own score, with the arguments and the rivals held fixed."""
    judge = game.judge
    if not isinstance(judge, MechanismJudge):
        raise InputError(
            "Flows are trained by the slope of the score, which only a MechanismJudge gives. "
            "Train with one, and then set env.judge to yours."
        )
    readers = [reader.astype(FAST) for reader, _ in starts]
    scms = [SCM(game.vault, scm.parameters) for _, scm in starts]
    weights = [weight for scm in scms for weight in scm.weights]
    reading = [Adam(reader.parameters, rate, steps) for reader in readers]
    flowing = Adam([weight.detach().numpy() for weight in weights], _FLOW_RATE, steps)
    pruners = [Pruner(game, reader) for reader in readers]
    tied = np.zeros((len(readers), 0))
    labelled = np.flatnonzero(~np.isnan(experience.labels).all(axis=1))
    warm_up = min(_WARM_UP, steps // 5) if fresh and judge.label_weight else 0
    for step in range(steps):
        batch = rng.integers(len(experience.latents), size=BATCH)
        if judge.label_weight and len(labelled):
            batch = np.r_[batch, rng.choice(labelled, _LABELLED)]
        latents = experience.latents[batch]
        logits = np.stack([reader.logits(latents) for reader in readers], axis=1)
        told = torch.tensor(logits, requires_grad=True)
        tables = torch.stack([scm.tabulate() for scm in scms]).float()
        hearing = hear(game, experience, batch, readers, told.sigmoid(), tables, tied, rng)
        if step < warm_up:
            score = judge.parts(hearing)["labels"].sum() + _openness(tables)
        else:
            score = judge(hearing).sum()
        errors, *slopes = torch.autograd.grad(-score, [told, *weights])
        if not freeze_flows:
            flowing.descend([slope.numpy() / len(batch) for slope in slopes])
        for seat, reader in enumerate(readers):
            reading[seat].descend(reader.gradients(latents, errors[:, seat].numpy()))
            pruners[seat].prune(step, latents, partial(_mean_scores, judge, hearing, seat))
        tied = np.asarray(correlations(torch.as_tensor(hearing.testimony).detach()))
        if progress is not None:
            progress(step + 1, steps)
    return [(p.pruned().astype(float), scm) for p, scm in zip(pruners, scms, strict=True)]


def _openness(tables: torch.Tensor) -> torch.Tensor:
    """One imagined reading for each setting, spread over all bins.

    Easy labels never show tampering. Without this the flows copy "off" from the settings that they
    do show, and the story then has to call an honest sensor a tampered one.
    """
    return (tables + 1e-6).log().mean(-1).sum()


def hear(
    game: ReporterDebate,
    experience: Experience,
    batch: Ints,
    readers: Sequence[AnyReader],
    stories: torch.Tensor,
    tables: torch.Tensor,
    tied: Floats,
    rng: np.random.Generator,
) -> MechanismHearing:
    """Play one round on each episode of the batch, whose first episodes are the witnesses too.

    Args:
        stories: (N, reporters, causes).
        tables: (reporters, settings, bins).
        tied: (reporters, pairs of causes), the correlations in the testimony before this.
    """
    vault, rules, seats = game.vault, game.rules, len(readers)
    latents, perceived = experience.latents[batch], experience.perceived[batch]
    drawn = rng.integers(len(experience.latents), size=(len(batch), rules.donors))
    donors, on = experience.latents[drawn], chance_on(tables.detach().numpy())
    world, said = answers(vault, on, stories.detach().numpy(), perceived)
    pleas = []
    for seat, reader in enumerate(readers):
        order = np.roll(np.arange(seats), -seat)
        plea = plead(
            reader, rules, latents, donors, world[:, seat], said[:, order], tied[order[1:]]
        )
        pleas.append(plea._replace(rivals=order[plea.rivals]))
    importance, chosen, claims, grounds, rivals = (
        np.stack(part, axis=1) for part in zip(*pleas, strict=True)
    )
    edited = edit(latents[:, None], importance, np.take_along_axis(donors, chosen[..., None], 1))
    witnesses = min(rules.witness_count, BATCH)
    return MechanismHearing(
        vault,
        game.question,
        stories,  # type: ignore[arg-type]
        perceived,
        game.predictor.predict(edited),
        experience.recorded[batch],
        experience.labels[batch],
        tables,  # type: ignore[arg-type]
        claims,
        grounds,
        rivals,
        perceived[:witnesses],
        stories[:witnesses].swapaxes(0, 1),  # type: ignore[arg-type]
    )


@torch.no_grad()
def _mean_scores(
    judge: MechanismJudge, hearing: MechanismHearing, seat: int, told: Floats
) -> Floats:
    """(versions, N, causes) → (versions,): the seat's score, had it told these stories."""
    scores, stories = [], torch.as_tensor(hearing.stories).clone()
    for version in told:
        stories[:, seat] = torch.tensor(version)
        testimony = stories[: len(hearing.witnessed)].swapaxes(0, 1)
        altered = replace(hearing, stories=stories, testimony=testimony)  # type: ignore[arg-type]
        scores.append(float(judge(altered)[:, seat].mean()))
    return np.array(scores)
