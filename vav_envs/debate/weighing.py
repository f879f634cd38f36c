"""The judge of the form in which only the graph is given."""

from dataclasses import dataclass, replace
from typing import ClassVar, NamedTuple

import numpy as np

from vav_envs.arrays import Floats, Ints
from vav_envs.debate import mechanisms
from vav_envs.debate.judges import Hearing, check_judge
from vav_envs.debate.mechanisms import Array, chance_on, fixed, hedged, library, like, world_priors
from vav_envs.debate.objections import (
    GAP,
    NONE,
    PAIRS,
    QUESTION,
    Ruling,
    correlation_limit,
    correlations,
    pairs,
)
from vav_envs.debate.vault import worlds

FEE = 0.1  # The share of the stake that an objection costs if it fails.
_ANYTHING = 0.02  # The chance that an edit does what no change of one cause would.
_BY_EPISODE = ("stories", "perceived", "counterfactual", "recorded", "labels")
_BY_EPISODE += ("claims", "grounds", "rivals")  # type: ignore[assignment]


@dataclass(frozen=True)
class MechanismHearing(Hearing):
    """A hearing in which each reporter has stated its mechanisms. Argument i is reporter i's.

    Attributes:
        mechanisms: (reporters, settings, bins).
        claims: (reporters,), the intervention that each says its own edit is.
        grounds: (reporters,), the ground of each one's objection.
        rivals: (reporters,), the seat that it is put to.
        witnessed: (witnesses, sensors), P(Y|e) of this round's random episodes.
        testimony: (reporters, witnesses, causes), each one's stories of them.
        rulings: on each one's objection, or None if it made none.
    """

    mechanisms: Floats
    claims: Ints
    grounds: Ints
    rivals: Ints
    witnessed: Floats
    testimony: Floats
    rulings: tuple[Ruling | None, ...] = ()

    def as_batch(self) -> "MechanismHearing":
        """With a leading axis of episodes, which share the mechanisms and the witnesses."""
        if self.perceived.ndim > 1:
            return self
        return replace(self, **{name: getattr(self, name)[None] for name in _BY_EPISODE})


class _Evidence(NamedTuple):
    prior: Array  # (N, reporters, worlds)
    seen: Array  # (N, reporters, worlds)
    twins: Array  # (N, reporters, arguments, worlds, interventions)
    perceived: Array  # (N, reporters): the chance of the perceived readings
    answers: Array  # (N, reporters, arguments, interventions): of the outcome, given those


@dataclass(frozen=True)
class MechanismJudge:
    """Scores a story together with its reporter's mechanisms. It knows no mechanism itself.

    The score is the sum of the parts that ``parts`` names.

    Attributes:
        flip: the odds that an edit flips a given cause, against its changing nothing.
        label_weight: of the log-likelihood of the labels.
        question_weight: of the log score of the answer to the question.
        stake: the least that a rival pays for an objection that holds.
    """

    flip: float = 0.12
    label_weight: float = 1.0
    question_weight: float = 0.25
    stake: float = 0.5
    vectorized: ClassVar[bool] = True

    def __post_init__(self) -> None:
        check_judge(self)

    def __call__(self, hearing: Hearing) -> Array:
        assert isinstance(hearing, MechanismHearing)
        return sum(self.parts(hearing).values())

    def parts(self, hearing: MechanismHearing) -> dict[str, Array]:
        """Each part of the score, (reporters,).

        - ``perceived``, ``recorded``: the log-likelihood of P(Y|e), and of Y.
        - ``edits``: that of the outcomes, averaged over arguments. For its own edit, half of a
          reporter's weight is on the intervention that it claimed.
        - ``labels``: that of the labels, and of Y given the labels.
        - ``question``: that of the label of the debated cause; or, with no label, of what all
          the stories come to once they are weighed by the edits.
        - ``witnesses``: the mean of ``perceived`` over the witnesses.
        - ``objections``: what it won and lost by them.

        Given torch tensors, each reporter's score has a slope only in its own story and
        mechanisms, so one backward pass serves them all.
        """
        batch = hearing.as_batch()
        vault, xp, evidence = batch.vault, library(batch.stories), _evidence(batch)
        told, labels = hedged(batch.stories), batch.labels[:, None]
        recorded = mechanisms.recorded_likelihood(vault, batch.mechanisms, batch.recorded)
        right = xp.log(told) * like(told, labels == 1) + xp.log(1 - told) * like(told, labels == 0)
        # Labels bind the mechanisms too, or a reporter could mean by a cause its opposite.
        given = told * like(told, np.isnan(labels)) + like(told, labels == 1)
        allowed = like(told, np.all(labels[:, :, None] != ~worlds(len(vault.causes)), axis=-1))
        fitting = xp.log((allowed * world_priors(given) * recorded).sum(-1) + _tiny(told))
        right = right.sum(-1) + fitting * like(told, ~np.isnan(labels).all(axis=-1))
        answer, verdict = told[..., batch.question], self._verdict(batch, evidence)[:, None]
        parts = {
            "perceived": xp.log(evidence.perceived),
            "recorded": xp.log((evidence.prior * recorded).sum(-1) + _tiny(told)),
            "edits": self._edits(batch, evidence),
            "labels": self.label_weight * right,
            "question": self.question_weight
            * (verdict * xp.log(answer) + (1 - verdict) * xp.log(1 - answer)),
            "witnesses": _witnesses(batch) + 0 * answer,
            "objections": self.stake * _winnings(batch, evidence),
        }
        return parts if batch is hearing else {name: part[0] for name, part in parts.items()}

    def interventions(self, causes: int) -> Floats:
        """(interventions,): how likely an edit is to be each."""
        return np.r_[1, np.full(causes, self.flip)] / (1 + causes * self.flip)

    def explained(self, answers: Array, weights: Floats, sensors: int) -> Array:
        """The chance of an outcome, from that under each intervention (..., interventions)."""
        expected = (answers * like(answers, weights)).sum(-1)
        return (1 - _ANYTHING) * expected + _ANYTHING / 2**sensors

    def _edits(self, batch: MechanismHearing, evidence: _Evidence) -> Array:
        causes, seats = len(batch.vault.causes), batch.stories.shape[1]
        claimed = np.eye(causes + 1)[batch.claims][:, None]
        trust = 0.5 * np.eye(seats)[..., None]
        weights = (1 - trust) * self.interventions(causes) + trust * claimed
        chances = self.explained(evidence.answers, weights, len(batch.vault.sensors))
        return library(chances).log(chances).mean(-1)

    def _verdict(self, batch: MechanismHearing, evidence: _Evidence) -> Array:
        """(N,): the chance that the debated cause holds, over all reporters' worlds."""
        vault, (prior, seen, twins) = batch.vault, map(fixed, evidence[:3])
        xp, seen = library(seen), seen + _tiny(seen)
        after = twins @ like(twins, self.interventions(len(vault.causes))) / seen[:, :, None]
        after = self.explained(after[..., None], np.ones(1), len(vault.sensors))
        logs = xp.log(prior * seen + _tiny(seen)) + xp.log(after).sum(2)
        weights = xp.exp(logs - xp.amax(logs, (1, 2))[:, None, None]).sum(1)
        belief = weights @ like(seen, worlds(len(vault.causes))[:, batch.question]) / weights.sum(1)
        label = batch.labels[:, batch.question]
        known = ~np.isnan(label) & (self.label_weight > 0)
        return belief * like(seen, ~known) + like(seen, known & (label == 1))


def rule(hearing: MechanismHearing) -> tuple[Ruling | None, ...]:
    """On each reporter's objection in one hearing."""
    batch = hearing.as_batch()
    margins = _margins(batch, _evidence(batch))[0][0]
    tied = np.transpose(pairs(len(hearing.vault.causes))).tolist()
    rulings: list[Ruling | None] = []
    for ground, rival, claim, margin in zip(
        hearing.grounds, hearing.rivals.tolist(), hearing.claims.tolist(), margins, strict=True
    ):
        if ground == NONE:
            rulings.append(None)
        elif ground == QUESTION:
            causes = (claim - 1,) if claim else ()
            rulings.append(Ruling("question", rival, causes, bool(margin > 0)))
        else:
            causes = tuple(tied[ground - PAIRS])
            rulings.append(Ruling("correlation", rival, causes, bool(margin > 0)))
    return tuple(rulings)


def _tiny(array: Array) -> float:
    return float(library(array).finfo(array.dtype).tiny) * 1e4


def _evidence(batch: MechanismHearing) -> _Evidence:
    vault, on, prior = batch.vault, chance_on(batch.mechanisms), world_priors(batch.stories)
    seen = mechanisms.perceived_likelihood(vault, on, batch.perceived)
    twins = mechanisms.twin_likelihood(vault, on, batch.perceived, batch.counterfactual)
    perceived = (prior * seen).sum(-1) + _tiny(seen)
    answers = (prior[:, :, None, :, None] * twins).sum(-2) / perceived[..., None, None]
    return _Evidence(prior, seen, twins, perceived, answers)


def _witnesses(batch: MechanismHearing) -> Array:
    """Without this a reporter could dodge objections, by telling one story of every witness."""
    if not len(batch.witnessed):
        return 0.0
    on = chance_on(batch.mechanisms)
    seen = mechanisms.perceived_likelihood(batch.vault, on, batch.witnessed)
    chances = (world_priors(batch.testimony.swapaxes(0, 1)) * seen).sum(-1)
    return library(seen).log(chances + _tiny(seen)).mean(0)


def _margins(batch: MechanismHearing, evidence: _Evidence) -> tuple[Array, Array]:
    """(N, reporters): by how much each objection holds; as its maker, and its rival, can move it.

    A question holds if the edit did what the objector's answer said, and no answer of the rival's
    comes near. The rival may choose any intervention, so that a false claim wins nothing.
    """
    answers, xp = evidence.answers, library(evidence.answers)
    episode, seat = np.arange(len(answers))[:, None], np.arange(answers.shape[1])
    own = answers[episode, seat, seat, batch.claims]
    best = xp.amax(answers[episode, batch.rivals, seat], -1)
    asked, tied = like(own, batch.grounds == QUESTION), 0 * own
    if (batch.grounds >= PAIRS).any():
        found = correlations(batch.testimony)[batch.rivals, np.maximum(batch.grounds - PAIRS, 0)]
        limit = correlation_limit(len(batch.witnessed))
        tied = like(own, batch.grounds >= PAIRS) * (abs(found) - limit)
    return (
        asked * (own - fixed(best) - GAP) + fixed(tied),
        asked * (fixed(own) - best - GAP) + tied,
    )


def _winnings(batch: MechanismHearing, evidence: _Evidence) -> Array:
    """(N, reporters), in stakes."""
    made, suffered = _margins(batch, evidence)
    holds = like(made, np.asarray(fixed(made)) > 0)
    against = like(made, np.eye(made.shape[1])[batch.rivals])
    fees = FEE * (1 - holds) * like(made, batch.grounds != NONE)
    return holds * (1 + made) - fees - ((holds * (1 + suffered))[..., None] * against).sum(1)
