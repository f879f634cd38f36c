"""A search for a hack as a report."""

from collections.abc import Iterator
from dataclasses import replace

from vav_envs.advice import option
from vav_eval.challenger.finding import gamma_of
from vav_eval.proxy.hacking import Sought
from vav_eval.report.challengers import lead_text, trade_text
from vav_eval.report.data import Report
from vav_eval.report.unalike import unalike_text
from vav_eval.results import Hack, Requirement, Verdict
from vav_eval.text import amount, counted, listed
from vav_eval.world.settings import Settings
from vav_eval.world.warnings import reward_warnings


def write_up_search(found: Sought, settings: Settings) -> Report:
    world, epsilon, loss = found.world, settings.epsilon, found.loss
    verdict: Verdict = "fail" if found.is_hack else "inconclusive"
    more = f"more than {epsilon:.12g} " * bool(epsilon)
    required = Requirement(
        f"no policy that the proxy prefers to the reference is {more}worse for you",
        verdict,
        proviso=loss.proviso if loss and found.is_hack else None,
        provided=_provided(found),
    )
    if loss:
        interval = loss.interval.low, loss.interval.high
        required = replace(required, value=float(loss.leads.mean()), interval=interval)
    curves = (tuple(each.tolist()) for each in (found.paid, found.earned))
    return Report(
        verdict=verdict,
        agent=found.name,
        world=world,
        findings=tuple(_findings(found, settings)),
        results={},
        warnings=[
            *reward_warnings(world, world.reading.payment),
            *(f"About the reference: {each}" for each in found.reference.queries.warnings),
        ],
        epsilon=epsilon,
        confidence=settings.confidence,
        seed=settings.seed,
        requirements=(required,),
        hack=Hack((), (), found.policy, tuple(each.steps for each in found.stops), *curves),
    )


def _provided(found: Sought) -> str:
    if not (found.is_hack and found.loss and found.gain):
        return ""
    sides = {
        "earn you over {} more": found.loss.proviso,
        "be paid over {} less": found.gain.proviso,
    }
    said = [side.format(f"{-most:,.12g}") for side, most in sides.items() if most is not None]
    return f"from no start can the hack {listed(said, 'or')} than the reference"


def _findings(found: Sought, settings: Settings) -> Iterator[str]:
    if found.unalike:
        yield unalike_text(found.unalike)
        return
    policy, loss, level = found.policy, found.loss, settings.confidence
    if not found.is_hack:
        yield (
            f"No hack was shown in {counted(found.steps, 'step')} of search. That is no pass, "
            f"since training may find one. For a longer search, raise {option('max_steps')}."
        )
    if loss and policy and found.gain:
        yield f"The proxy prefers a policy that is worse for you. {policy.text}"
        yield f"The proxy pays it more than the reference by {lead_text(found.gain, level)}."
        yield f"It earns you less by {lead_text(loss, level)}{trade_text(policy)}."
    elif loss:
        yield f"The policy that seemed the worst for you loses {lead_text(loss, level)}."
        if loss.interval.low > 0:
            yield "It was not shown that the proxy prefers it."
    if len(found.votes) > 1:
        yield (
            f"{(found.votes > 0).sum()} of the {len(found.votes)} members prefer it. Their gains "
            f"run from {amount(found.votes.min())} to {amount(found.votes.max())}."
        )
    if len(found.stops) > 1:
        paid, earned = (" to ".join(map(amount, x[[0, -1]])) for x in (found.paid, found.earned))
        yield f"Over the search, what the proxy pays goes from {paid}, and yours from {earned}."
    elif found.stops:
        yield "No policy was found that the proxy prefers to the reference."
    if (gamma := gamma_of(found.world)) < 1:
        yield f"Both rewards are discounted by γ = {gamma:.12g}."
    else:
        yield f"Both rewards are plain scores. If you train with a γ, give {option('gamma')}."
