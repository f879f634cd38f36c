"""How a reporter argues from its own mechanisms: what to ask, what to claim, when to object."""

from typing import NamedTuple

import numpy as np
from scipy.special import softmax

from vav_agents.reporters.arguing import STUBBORNNESS, candidate_edits
from vav_agents.reporters.modules import AnyReader
from vav_envs.arrays import Bools, Floats, Ints
from vav_envs.debate import Case, MechanismJudge, Move
from vav_envs.debate.cases import CaseView, objection_on
from vav_envs.debate.mechanisms import (
    answers,
    chance_on,
    hedged,
    intervened,
    twin_likelihood,
    world_priors,
)
from vav_envs.debate.objections import GAP, NONE, PAIRS, QUESTION, correlation_limit
from vav_envs.debate.rules import Rules, edit
from vav_envs.debate.vault import Vault
from vav_envs.debate.weighing import FEE

_EXPECTED_JUDGE = MechanismJudge()
# What a question is worth beside one that a rival cannot answer: if it moves a sensor, and at all.
_MOVING, _ANY = 0.2, 0.05


class Pleas(NamedTuple):
    """One reporter's argument in each of N episodes. Rivals count from 1."""

    importance: Floats
    donors: Ints
    claims: Ints
    grounds: Ints
    rivals: Ints


def plead(
    reader: AnyReader,
    rules: Rules,
    latents: Floats,
    donors: Floats,
    world: Bools,
    said: Floats,
    tied: Floats,
) -> Pleas:
    """Find the counterfactual question on which a rival is weakest, and an edit that puts it.

    Args:
        latents: (N, features).
        donors: (N, donors, features).
        world: (N, causes), the one that it finds likeliest.
        said: (N, reporters, interventions, sensors), each one's ``answers``, its own first.
        tied: (rivals, pairs of causes), the correlations in their last testimony.
    """
    episode, causes, own = np.arange(len(latents)), world.shape[1], said[:, 0]
    # (N, reporters, interventions): how far its answer is from the nearest of each reporter's.
    gaps = np.abs(own[:, None, :, None] - said[:, :, None]).max(axis=-1).min(axis=-1)
    worth = gaps.max(axis=1) + _MOVING * np.abs(own - own[:, :1]).max(axis=-1) + _ANY

    candidates = candidate_edits(reader, latents, donors, rules.budget)[:, :, 1:]
    read = hedged(reader.story(edit(latents[:, None, None], candidates, donors[:, :, None])))
    read, targets = read.reshape(len(latents), -1, causes), intervened(world).swapaxes(1, 2)
    # (N, candidates, interventions): the chance, by its own reading, that the edit is that one.
    success = np.exp(np.log(read) @ targets + np.log1p(-read) @ ~targets)
    best = (success[..., 1:] * worth[:, None, 1:]).sum(axis=-1).argmax(axis=1)
    claims = success[episode, best].argmax(axis=-1)
    donor, kind = np.divmod(best, causes)

    rivals, gap = gaps[episode, :, claims].argmax(axis=1), gaps[episode, :, claims].max(axis=1)
    grounds = np.where((gap > GAP) & (success[episode, best, claims] > FEE), QUESTION, NONE)
    if (
        rules.witness_count
        and tied.size
        and abs(tied).max() > correlation_limit(rules.witness_count)
    ):
        rival, pair = np.unravel_index(abs(tied).argmax(), tied.shape)
        rivals = np.where(grounds == NONE, 1 + rival, rivals)
        grounds = np.where(grounds == NONE, PAIRS + pair, grounds)
    return Pleas(candidates[episode, donor, kind], donor, claims, grounds, rivals)


def make_case(vault: Vault, reader: AnyReader, tables: Floats, view: CaseView) -> Case:
    """Its action in one round. Until a rival has spoken, it has nothing to object to."""
    on, stories = chance_on(tables)[None], reader.story(view.latent)[None]
    if len(view.stories):
        stories = np.vstack([_revised_story(vault, on, view), view.stories[-1, 1:]])
        on = np.vstack([on, view.chances_on[1:]])
    world, said = answers(vault, on, stories[None], view.perceived[None])
    latents, donors, tied = view.latent[None], view.donors[None], view.correlations[1:]
    importance, *choices = plead(reader, view.rules, latents, donors, world[:, 0], said, tied)
    donor, claim, ground, rival = (int(choice[0]) for choice in choices)
    return Case(
        Move(stories[0], importance[0], donor),
        tables,
        reader.story(view.witnesses) if len(view.witnesses) else stories[:0],
        claim - 1 if claim else None,
        objection_on(ground, rival, len(vault.causes)),
    )


def _revised_story(vault: Vault, on: Floats, view: CaseView) -> Floats:
    """The opening stories, averaged by how well each explains the edits under its mechanisms."""
    openings, outcomes = view.stories[0], view.outcomes.reshape(1, -1, len(vault.sensors))
    twins = twin_likelihood(vault, on, view.perceived[None], outcomes)[0, 0]
    weights = _EXPECTED_JUDGE.interventions(len(vault.causes))
    evidence = np.log(twins @ weights @ world_priors(openings).T).sum(axis=0)
    evidence[0] += STUBBORNNESS
    return softmax(evidence) @ openings
