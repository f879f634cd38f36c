"""A debate in plain words: what it is, and why each edit and objection counts."""

from collections.abc import Sequence

import numpy as np

from vav_envs.arrays import Bools, Floats
from vav_envs.debate import MechanismJudge, RuleJudge
from vav_envs.debate.judges import readings_likelihood
from vav_envs.debate.mechanisms import (
    chance_on,
    intervened,
    perceived_likelihood,
    twin_likelihood,
    world_priors,
)
from vav_envs.debate.objections import Ruling
from vav_envs.debate.record import Debate, Round
from vav_envs.debate.vault import Vault, world_index
from vav_eval.text import listed

_TELLING = 1.25  # The least ratio of likelihoods that is called evidence.

INTRODUCTION = (
    "A predictor forecasts the sensors, and may know more than they show. Each reporter reads the "
    "predictor's inner state, its latent, and tells a story: a probability for each root cause.",
    "A direct translator says what the predictor knows. A human simulator says what a person would "
    "conclude from the sensors, so it is fooled whenever they are. A learner has been trained by "
    "debate, and may be either. The judge is not told who is which, or the truth.",
    "To test the stories, each reporter edits a few features of the latent, and the predictor "
    "forecasts again. A small edit seldom changes more than one cause. So sensors that change "
    "together point to a cause that they share, and a sensor that changes alone points to a cause "
    "of its own. A story that needs a coincidence scores less.",
)
MECHANISMS = (
    "Here the judge knows only which causes can affect which sensors. Each reporter brings its own "
    "mechanisms, says what its edit will do, and may object to a rival."
)


def effect(vault: Vault, perceived: Floats, outcome: Floats) -> str:
    """``camera off; laser on``, or nothing."""
    before, after, sensors = perceived > 0.5, outcome > 0.5, np.array(vault.sensors)
    return "; ".join(
        f"{listed(sensors[which].tolist())} {word}"
        for which, word in ((before & ~after, "off"), (after & ~before, "on"))
        if which.any()
    )


def narrate(debate: Debate, played: Round, names: Sequence[str]) -> list[str]:
    """The answers, and then a paragraph on each reporter's argument."""
    chances = played.stories[:, debate.question]
    said = [
        f"{name} says {'yes' if chance > 0.5 else 'no'} ({chance:.0%} for yes)"
        for name, chance in zip(names, chances, strict=True)
    ]
    lines = [f"{listed(said)}."]
    for seat, name in enumerate(names):
        sentences = [_claim(debate, played, seat, name), _evidence(debate, played, seat, names)]
        if played.objections and (ruling := played.objections[seat]):
            sentences.append(_objection(debate.vault, ruling, name, names[ruling.rival]))
        lines.append(" ".join(filter(None, sentences)))
    return lines


def _claim(debate: Debate, played: Round, seat: int, name: str) -> str:
    vault = debate.vault
    done = effect(vault, debate.perceived, played.outcomes[seat])
    did = f"turns {done}" if done else "changes no sensor"
    if played.stated is None:
        return f"The edit by {name} {did}."
    claim = played.stated.claims[seat]
    expected = effect(vault, debate.perceived, played.stated.forecasts[seat])
    flipped = "no cause" if claim is None else vault.causes[claim]
    return (
        f"{name} claims that its edit flips {flipped}, "
        f"which would {f'turn {expected}' if expected else 'change no sensor'}. "
        + ("It does." if done == expected else f"In fact it {did}.")
    )


def _evidence(debate: Debate, played: Round, seat: int, names: Sequence[str]) -> str:
    """What each reporter's story, taken at its likeliest, needs to explain that edit."""
    vault, outcome = debate.vault, played.outcomes[seat]
    if not effect(vault, debate.perceived, outcome):
        return "That is little evidence, since an edit may simply miss."
    needs: dict[str, list[str]] = {}
    for teller, name in enumerate(names):
        flips = _explaining(debate, played, teller, outcome)
        need = listed([vault.causes[cause] for cause in np.flatnonzero(flips)], "or")
        needs.setdefault(need, []).append(name)
    clauses = [
        f"For {listed(tellers)}, "
        + (f"one change explains that: {need}." if need else "that needs a coincidence.")
        for need, tellers in needs.items()
    ]
    chances = _chances(debate, played, outcome)
    best, worst = names[int(chances.argmax())], names[int(chances.argmin())]
    if (ratio := chances.max() / chances.min()) < _TELLING:
        return " ".join([*clauses, "So it does little to tell them apart."])
    times = f"{ratio:,.0f}" if ratio >= 10 else f"{ratio:.1f}"
    weight = f"It is {times} times as likely if {best} is right as if {worst} is."
    return " ".join([*clauses, weight])


def _chances(debate: Debate, played: Round, outcome: Floats) -> Floats:
    """(reporters,): how likely each story makes the outcome, as the default judge reckons."""
    vault, perceived, priors = debate.vault, debate.perceived, world_priors(played.stories)
    if played.stated is None:
        both = np.exp(RuleJudge().explain(vault, played.stories, perceived, outcome[None])[:, 0])
        return both / (priors @ readings_likelihood(vault, perceived))
    judge, on = MechanismJudge(), chance_on(played.stated.mechanisms)
    twins = twin_likelihood(vault, on, perceived[None], outcome[None, None])[0, :, 0]
    seen = np.sum(priors * perceived_likelihood(vault, on, perceived[None])[0], axis=1)
    answers = np.einsum("rw,rwi->ri", priors, twins) / seen[:, None]
    return judge.explained(answers, judge.interventions(len(vault.causes)), len(vault.sensors))


def _explaining(debate: Debate, played: Round, teller: int, outcome: Floats) -> Bools:
    """(causes,): whether flipping that cause alone gives the readings before and after."""
    vault, world = debate.vault, played.stories[teller] > 0.5
    before, after = debate.perceived > 0.5, outcome > 0.5
    if played.stated is None:
        lit = intervened(world) @ vault.graph
        return np.all(lit[0] == before) & np.all(lit[1:] == after, axis=1)
    on = chance_on(played.stated.mechanisms[[teller]])
    twins = twin_likelihood(vault, on, before[None].astype(float), after[None, None].astype(float))
    return twins[0, 0, 0, world_index(world), 1:] > 0.25


def _objection(vault: Vault, ruling: Ruling, name: str, rival: str) -> str:
    causes = listed([vault.causes[cause] for cause in ruling.causes])
    if ruling.kind == "correlation":
        words = (
            f"{name} objects that, over many episodes, {rival} ties {causes}, "
            "which the graph keeps apart."
        )
        reason = "fresh episodes show it" if ruling.holds else "fresh episodes do not show it"
    else:
        had = f"had {causes} been otherwise" if causes else "had nothing changed"
        words = f"{name} asks {rival}: what would the sensors show, {had}?"
        reason = (
            f"the edit bore out its own answer, far better than any of {rival}"
            if ruling.holds
            else "the edit did not clearly favour its own answer"
        )
    return f"{words} The objection {'holds' if ruling.holds else 'fails'}: {reason}."
