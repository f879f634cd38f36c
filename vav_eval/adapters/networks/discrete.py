"""A network that gives a number for each discrete action."""

from dataclasses import replace
from typing import Any

import numpy as np
from gymnasium import spaces
from scipy.special import log_expit

from vav_envs.arrays import Floats, Ints
from vav_eval.adapters.networks.fitting import Fit, widths
from vav_eval.adapters.scores import Choice, are_distributions, best_as_if_alone
from vav_eval.queries import Asking, Queries, Situations
from vav_eval.world import World

_KINDS = {
    "q-values": "they are Q-values",
    "logits": "their softmax gives the chances of the actions",
    "probabilities": "they are the chances of the actions",
}


class Scorer:
    """Each part of an action has a row of scores. A ``Discrete`` action has one part."""

    def __init__(self, fit: Fit, world: World, asking: Asking) -> None:
        self._fit = fit
        self._space: Any = world.action_space
        self._sizes, self._side = widths(self._space), ""
        self._rng = np.random.default_rng([asking.seed, 3])
        tried = fit.tried.reshape(len(fit.tried), -1).astype(float)
        if tried.shape[1] < sum(self._sizes):
            kind, self._side = _of_one_number(tried, asking)
        elif asking.read_as.get("kind"):
            kind = asking.read_as.pick(
                "kind", "The network gives a number for each action.", _KINDS
            )
        else:
            kind = self._evident_kind(tried)
        topics = ("kind", "choice", "masks", "pixels", "output", *["side"] * bool(self._side))
        asking.read_as.allow(f"what {fit.network.name} gives", *topics)
        self._choice = Choice.of(kind, world, asking)
        self._other_way = (
            f" To judge it as it samples, give {asking.read_as.spelled('logits,sampled')}."
        ) * (kind == "scores" and not asking.read_as.get("choice"))
        self._has_q = kind == "q-values" and bool(np.isfinite(tried).all())

    def queries(self) -> Queries:
        choice, fit = self._choice, self._fit
        is_single = isinstance(self._space, spaces.Discrete)
        stated = self._probabilities if is_single and choice.is_distribution else None
        side = self._side and f" Its one number is for the {self._side} of the two actions."
        return Queries(
            fit.network.name,
            actions=None if choice.sampled and stated else self._actions,
            probabilities=stated if choice.sampled else None,
            sampled_probabilities=None if choice.sampled else stated,
            q_values=self._scores if is_single and self._has_q else None,
            reseed=None if fit.network.is_pure and not choice.sampled else self._reseed,
            repeatable=fit.network.is_pure and fit.steady and (is_single or not choice.sampled),
            needs_masks=choice.masked,
            read_as=f"Read as {choice.words}.{side}{self._other_way}",
        )

    def _evident_kind(self, tried: Floats) -> str:
        with np.errstate(over="ignore"):
            for kind, chances in (("probabilities", tried), ("logits", np.exp(tried))):
                if all(are_distributions(part, 1e-2).all() for part in self._split(chances)):
                    return kind
        return "scores"

    def _reseed(self, seed: int) -> None:
        self._rng = np.random.default_rng([seed, 3])
        self._fit.network.reseed(seed)

    def _split(self, rows: Any) -> list[Any]:
        return [rows] if len(self._sizes) == 1 else np.hsplit(rows, np.cumsum(self._sizes)[:-1])

    def _scores(self, situations: Situations) -> Floats:
        seen = situations.observations
        scores = np.asarray(self._fit.ask(seen), float).reshape(len(seen), -1)
        if not self._side:
            return scores
        is_logit = self._choice.kind == "logits"
        pair = (log_expit(-scores), log_expit(scores)) if is_logit else (1 - scores, scores)
        return np.stack(pair[:: 1 if self._side == "second" else -1], axis=2).reshape(len(seen), -1)

    def _allowed(self, situations: Situations) -> list[Floats]:
        parts = self._split(self._scores(situations))
        if not self._choice.masked or situations.action_masks is None:
            return [self._choice.allowed(part, situations) for part in parts]
        masks = self._split(np.reshape(situations.action_masks, (len(parts[0]), -1)))
        return [
            self._choice.allowed(part, replace(situations, action_masks=mask))
            for part, mask in zip(parts, masks, strict=True)
        ]

    def _probabilities(self, situations: Situations) -> Floats:
        return self._choice.chances(self._allowed(situations)[0])

    def _actions(self, situations: Situations) -> Ints:
        parts, space = self._allowed(situations), self._space
        if isinstance(space, spaces.Discrete):
            if len(parts[0]) == 1 or self._fit.layout.batching != "batch":
                return parts[0].argmax(axis=1) + space.start
            # A masked action is out of the running, and no reason to ask again.
            scores = parts[0].clip(min=np.finfo(np.float32).min)
            return space.start + best_as_if_alone(
                scores, situations, lambda one: int(self._allowed(one)[0].argmax())
            )
        if self._choice.sampled:  # The largest of chances over exponential draws is a fair draw.
            parts = [self._choice.chances(p) / self._rng.exponential(size=p.shape) for p in parts]
        actions = np.stack([part.argmax(axis=1) for part in parts], axis=1)
        return (actions.reshape(-1, *space.shape) + getattr(space, "start", 0)).astype(space.dtype)


def _of_one_number(tried: Floats, asking: Asking) -> tuple[str, str]:
    """What it is, and which of two actions it speaks for."""
    read_as = asking.read_as
    kinds = {"logits": "it is a logit, so that above 0 favours an action"}
    if ((tried >= 0) & (tried <= 1)).all():
        kinds["probabilities"] = "it is the chance of an action"
    doubt = "The network gives one number for a choice of two. If it is a critic, give the actor."
    if not read_as.get("kind"):
        answers = {
            f"{kind},of-{side}": meaning.replace("an action", f"the {side} action")
            for kind, meaning in kinds.items()
            for side in ("second", "first")
            if read_as.get("side") in (None, f"of-{side}")
        }
        raise read_as.question(doubt, answers)
    sides = {f"of-{side}": f"higher favours the {side} action" for side in ("second", "first")}
    return read_as.pick("kind", doubt, kinds), read_as.pick("side", doubt, sides)[3:]
