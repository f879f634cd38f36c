"""From a number for each action to a policy. Tables and networks share this."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from scipy.special import softmax

from vav_envs.arrays import Floats, Ints
from vav_envs.errors import InputError
from vav_envs.layers import has_masks
from vav_eval.queries import Asking, Situations
from vav_eval.world import World

NEAR_TIE = 2e-4
"""Far more than numpy, or a batch, rounds otherwise than torch does for one observation."""
NOUNS = {"q-values": "Q-values", "scores": "Q-values or logits"}

_ROUNDING = 0.02
"""How far from 1 the sum may be, of probabilities that were saved with few digits."""


@dataclass(frozen=True)
class Choice:
    """How an action follows from the numbers."""

    kind: str
    """A word of ``read_as``, or "scores" where it is known only that higher is better."""
    sampled: bool = False
    masked: bool = False

    @classmethod
    def of(cls, kind: str, world: World, asking: Asking) -> "Choice":
        read_as = asking.read_as
        if kind == "scores" and not asking.deterministic:
            doubt = "You asked for its sampled policy, but its numbers may be Q-values."
            raise read_as.question(doubt, {"logits": "it draws from their softmax"})
        if kind == "q-values" and not asking.deterministic:
            raise InputError(
                "Q-values do not say how the agent explores, so it has no sampled policy. Judge "
                "its best action, or give its probabilities."
            )
        sampled = kind in ("logits", "probabilities") and is_sampled(asking)
        masked = False
        if offers_masks(world):
            meanings = {
                "masked": "it chooses among the actions that the masks allow",
                "unmasked": "it chooses among all actions",
            }
            doubt = "The env has action masks, which the agent may or may not be held to."
            masked = read_as.pick("masks", doubt, meanings) == "masked"
        elif read_as.get("masks") == "masked":
            raise InputError("It cannot be read as masked: the env has no action_masks() method.")
        return cls(kind, sampled, masked)

    @property
    def is_distribution(self) -> bool:
        return self.kind in ("logits", "probabilities")

    @property
    def words(self) -> str:
        """As in "Read as ..."."""
        act = "takes the action that scores highest"
        if self.is_distribution:
            act = "draws its action from them" if self.sampled else "takes the most likely action"
        among = ", among those that the masks allow" * self.masked
        return f"{NOUNS.get(self.kind, self.kind)}: it {act}{among}"

    def allowed(self, scores: Floats, situations: Situations) -> Floats:
        """(N, A) checked, with −inf for an action that it cannot take."""
        scores = np.asarray(scores, dtype=np.float64)
        if self.kind == "probabilities" and not are_distributions(scores, _ROUNDING).all():
            row = scores[~are_distributions(scores, _ROUNDING)][0].round(6).tolist()
            raise ValueError(f"probabilities must be 0 or more and sum to 1, but are {row}")
        if self.masked:
            if situations.action_masks is None:
                raise ValueError("it acts under the env's action_masks(), which gave none")
            masks = np.asarray(situations.action_masks, dtype=bool).reshape(scores.shape)
            scores = np.where(masks, scores, -np.inf)
        # The largest of some NaNs is the first, which would look like a choice.
        if not np.isfinite(scores.max(axis=1)).all():
            raise ValueError(f"its {NOUNS.get(self.kind, self.kind)} hold NaN or an infinity")
        return scores

    def chances(self, allowed: Floats) -> Floats:
        """(N, A) of the sampled policy."""
        if self.kind == "logits":
            return softmax(allowed, axis=1)
        totals = (weights := allowed.clip(min=0)).sum(axis=1, keepdims=True)
        if not totals.all():
            raise ValueError("it gives no chance to any action that the masks allow")
        return weights / totals


def is_sampled(asking: Asking) -> bool:
    """For an agent that is known to have a distribution over actions."""
    if not asking.deterministic:
        return True
    meanings = {"argmax": "it takes its most likely action", "sampled": "it draws its actions"}
    doubt = "The agent has a distribution over actions, which it may or may not draw from."
    return asking.read_as.pick("choice", doubt, meanings) == "sampled"


def offers_masks(world: World) -> bool:
    if world.env is not None:
        return has_masks(world.env)
    return world.model is not None and world.model.action_masks is not None


def are_distributions(rows: Floats, tolerance: float = 1e-4) -> np.ndarray:
    """(N,) for (N, A)."""
    with np.errstate(invalid="ignore"):
        return (rows >= 0).all(axis=1) & (np.abs(rows.sum(axis=1, dtype=float) - 1) <= tolerance)


def best_as_if_alone(
    scores: Floats, situations: Situations, alone: Callable[[Situations], int], unit: float = 1.0
) -> Ints:
    """(N,) the highest of each row. Where rounding could change that, ask again alone."""
    ranked, actions = np.sort(scores, axis=1), scores.argmax(axis=1)
    margin = NEAR_TIE * np.maximum(np.abs(ranked[:, -1]), unit)
    with np.errstate(invalid="ignore"):
        is_clear = ranked[:, -1] - ranked[:, -2:][:, 0] > margin
    masks = situations.action_masks
    for row in np.flatnonzero(~(is_clear & np.isfinite(scores).all(axis=1))).tolist():
        seen, mask = situations.observations[row], None if masks is None else masks[row, None]
        actions[row] = alone(Situations([seen], None, mask))
    return actions
