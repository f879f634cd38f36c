"""A challenger, and the search for one, in words."""

import math
from collections.abc import Iterator

from vav_envs.advice import option
from vav_eval.amendments import Slots
from vav_eval.challenge import Challenger
from vav_eval.challenger.confirming import Lead
from vav_eval.challenger.finding import Challenge, gamma_of
from vav_eval.report.rollouts import percent
from vav_eval.requirements.outcome import Decision, Outcome
from vav_eval.results import Requirement
from vav_eval.text import amount, counted, listed

_NAMED, _WORTH_NAMING = 3, 0.02


def challenged(text: str, decision: Decision, challenge: Challenge) -> Requirement:
    """The regret is at least what a challenger gains."""
    if not (best := challenge.challenger) or not (lead := challenge.lead):
        return Requirement(text, decision.verdict)
    provided = ""
    if lead.proviso is not None:
        verb = "score" if best.by_score else "return"
        provided = (
            f"from no start it can {verb} more than {-lead.proviso:,.12g} above its challenger"
        )
    interval = best.interval[0], math.inf
    return Requirement(text, decision.verdict, best.gain, interval, None, lead.proviso, provided)


def challenge_findings(found: Outcome) -> Iterator[str]:
    """Where no bar rests on it, it is mentioned only if it succeeded."""
    challenge, world = found.challenge, found.interview.world
    if challenge is None:
        return
    best, lead, epsilon = challenge.challenger, challenge.lead, challenge.epsilon
    noun = "score" if gamma_of(world) == 1 else "return"
    if best and lead:
        gain = f"{lead_text(lead, found.confidence)}{trade_text(best)}. {best.text}"
        if lead.exceeds:
            yield f"Its regret exceeds ε = {epsilon:.4g}: a challenger beats its {noun} by {gain}"
            return
        yield f"A challenger beats its {noun} by {gain}"
    if epsilon is None:
        return
    steps, more = counted(challenge.steps, "step"), f"raise {option('max_steps')}"
    if found.interview.settings.max_episodes:
        more += f" and {option('max_episodes')}"
    if not Slots.suit(world.action_space):
        yield "No challenger can be sought, since the actions are no plain numbers."
    elif found.player and any(episode.cut for episode in found.player.episodes) and not lead:
        yield "Its episodes do not end, so no challenger can be compared with it. Add a TimeLimit."
    elif lead and not best:
        yield f"The best challenger of {steps} gains {lead_text(lead, found.confidence)}."
    elif challenge.unconfirmed:
        yield f"A challenger was chosen, but too few whole episodes could confirm it: {more}."
    elif not best:
        yield f"No challenger that beats it was found in {steps} of search. For more, {more}."
    if lead and lead.leads.mean() > epsilon:
        pairs = f"at least {lead.needed:,.0f}" if len(lead.leads) < lead.needed < 1e9 else "more"
        yield f"To show that this is more than ε = {epsilon:.4g} would take {pairs} pairs: {more}."
    yield (
        "A better policy may exist, and the optimum is not known here, so "
        f"{option('epsilon')} alone cannot pass it. For a pass, give {option('reference')}."
    )


def lead_text(lead: Lead, confidence: float) -> str:
    """An interval is shown only with what it rests on."""
    rests = f", if every difference lies in {lead.assumed}" if lead.assumed else ""
    return (
        f"{amount(lead.leads.mean())} over {counted(len(lead.leads), 'fresh pair')} of episodes "
        f"({amount(lead.interval.low)} to {amount(lead.interval.high)} at {percent(confidence)} "
        f"confidence{rests})"
    )


def trade_text(challenger: Challenger) -> str:
    gaps = sorted(challenger.feature_gaps.items(), key=lambda gap: -abs(gap[1]))
    said = [
        f"{'+' * (gap > 0)}{amount(gap)} through {name}"
        for name, gap in gaps[:_NAMED]
        if abs(gap) > _WORTH_NAMING * abs(gaps[0][1])
    ]
    return f": {listed(said)}" if said and len(gaps) > 1 else ""
