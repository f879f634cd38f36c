"""How a reporter chooses its argument, and when it changes its story. All kinds do it alike."""

import numpy as np
from scipy.special import softmax

from vav_agents.reporters.modules import AnyReader
from vav_envs.arrays import Floats, Ints
from vav_envs.debate import RuleJudge
from vav_envs.debate.rules import edit
from vav_envs.debate.spaces import View
from vav_envs.debate.vault import Vault, world_probabilities

_EXPECTED_JUDGE = RuleJudge()
_NEGLIGIBLE = 1e-4
STUBBORNNESS = 3.0  # The evidence, in nats, at which a rival's story counts as much as its own.


def best_arguments(
    vault: Vault,
    reader: AnyReader,
    chances: Floats,
    latents: Floats,
    perceived: Floats,
    donors: Floats,
    stories: Floats,
    budget: float,
) -> tuple[Floats, Ints]:
    """The edit that the reporter expects to favour its own story most over its rivals'.

    It cannot run the predictor. It reads each edited latent itself, and foresees the sensors with
    its own causal model.

    Args:
        chances: (worlds, sensors), its chance that each sensor says "safe" in each world.
        latents: (N, features).
        perceived: (N, sensors).
        donors: (N, donors, features).
        stories: (N, reporters, causes), its own first. With no rivals, it seeks its best score.

    Returns:
        The importance (N, features) and the donor (N,).
    """
    candidates = candidate_edits(reader, latents, donors, budget)
    count, _, kinds, features = candidates.shape
    edited = edit(latents[:, None, None], candidates, donors[:, :, None])
    foreseen = world_probabilities(reader.story(edited.reshape(count, -1, features))) @ chances
    scores = _EXPECTED_JUDGE.explain(vault, stories, perceived, foreseen.clip(0, 1))
    lead = scores[:, 0] - (scores[:, 1:].mean(axis=1) if scores.shape[1] > 1 else 0)
    # With nothing to dispute it makes the first edit, an even one; rounding does not choose.
    best = lead >= lead.max(axis=1, keepdims=True) - _NEGLIGIBLE
    donor, kind = np.divmod(best.argmax(axis=1), kinds)
    return candidates[np.arange(count), donor, kind], donor


def revised_story(vault: Vault, view: View) -> Floats:
    """The opening stories, averaged by how well each has explained the edits seen since."""
    openings = view.stories[0]
    outcomes = view.outcomes.reshape(-1, view.outcomes.shape[-1])
    evidence = _EXPECTED_JUDGE.explain(vault, openings, view.perceived, outcomes).sum(axis=1)
    evidence[0] += STUBBORNNESS
    return softmax(evidence) @ openings


def candidate_edits(reader: AnyReader, latents: Floats, donors: Floats, budget: float) -> Floats:
    """(N, donors, 1 + causes, features): an even edit, and the one that best flips each cause."""
    towards_flip = -np.sign(reader.logits(latents))[..., None] * reader.slopes(latents)
    push = towards_flip[:, None] * (donors - latents[:, None])[:, :, None]
    # The strongest features get all the importance they can, and the next gets what is left.
    whole, rest = divmod(budget * latents.shape[1], 1)
    next_best = np.sort(push, axis=-1)[..., max(0, latents.shape[1] - 1 - int(whole)), None]
    aimed = np.where(
        push == next_best, push.dtype.type(rest if budget < 1 else 1), push > next_best
    )
    return np.concatenate([np.full_like(push[:, :, :1], budget), aimed * (push > 0)], axis=2)
