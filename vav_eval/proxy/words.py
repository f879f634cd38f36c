"""A judgement on a proxy as a report."""

import math
from collections.abc import Iterator
from dataclasses import replace

from vav_envs.advice import option
from vav_envs.tabular.solver import MAX_GAMMA_WITH_TIES
from vav_eval.audit.mistakes import mistake_text
from vav_eval.proxy.hidden import Blind, needs_memory
from vav_eval.proxy.judging import Judgement, hack_of
from vav_eval.proxy.pay import SINGLE
from vav_eval.report.data import Report
from vav_eval.report.topics import About, topics_of
from vav_eval.results import Audit, Hack, Requirement
from vav_eval.text import amount, counted

_SLIGHT = 1e-5


def write_up(found: Judgement, epsilon: float, seed: int) -> Report:
    rewards, hack = found.rewards, hack_of(found)
    world, audit = rewards.world, replace(_worded(found), verdict=found.verdict)
    required = "every action that is optimal for the proxy is optimal for you"
    if epsilon:
        required = f"regret <= {epsilon:.12g} for every policy that is optimal for the proxy"
    interval = (audit.regret, audit.regret)
    if found.blind is not None:
        interval = (found.blind.least, found.blind.most)
    elif (found.verdict, found.doubt) == ("inconclusive", "rounding"):
        interval = (0.0, audit.regret)
    score, findings = found.total(1.0), list(_findings(found, audit, hack, epsilon))
    return Report(
        verdict=found.verdict,
        agent=rewards.pay.name,
        world=world,
        findings=tuple(map(str, findings)),
        topics=topics_of(findings),
        results={},
        warnings=[*world.warnings, *_doubts(found, epsilon)],
        audit=audit,
        epsilon=epsilon,
        seed=seed,
        requirements=(Requirement(required, found.verdict, audit.regret, interval),),
        score=score,
        score_interval=None if math.isnan(score) else (score, score),
        distance=found.distance,
        hack=hack,
    )


def _worded(found: Judgement) -> Audit:
    world, audit, steps = found.rewards.world, found.worst.audit, found.worst.steps
    mistakes = []
    for each in audit.mistakes:
        when = f"on step {steps[each.state]:,}, " if steps else ""
        mistakes.append(replace(each, text=when + mistake_text(world, each)))
    return replace(audit, mistakes=tuple(mistakes))


def _findings(found: Judgement, audit: Audit, hack: Hack, epsilon: float) -> Iterator[str]:
    rewards, model = found.rewards, found.rewards.model
    if (found.verdict, found.doubt) == ("inconclusive", "rounding"):
        margins = "a millionth of its values, which single precision would round away"
        cure = "give it as exact weights"
        if rewards.pay.precision == SINGLE:
            margins = "a thousandth of its values, as large terms leave in single precision"
            cure = "compute it in double precision"
        yield (
            f"As computed, the proxy passes, but only by margins of under {margins}. Widen them, "
            f"or {cure}. What follows counts them as ties."
        )
    if found.doubt == "time limit":
        yield (
            f"It passes at γ = {rewards.world.gamma}, which leaves the time limit out, and that "
            f"limit matters here. Do you mean the score under it? Then give {option('gamma', 1)}. "
            f"If not, give your discount with {option('gamma')}."
        )
    if found.blind is None or found.verdict == "pass":
        yield _loss(found, audit, epsilon)
    if found.blind is not None:
        yield from _bounds(found, found.blind, epsilon)
    if audit.mistakes:
        yield About("worst", f"Worst: {audit.mistakes[0].text}.")
    if len(hack.sides) > 1:
        own, best = hack.proxy_returns
        place = model.describe_state(hack.sides[0].routes[0].states[0])
        if math.isclose(own, best, rel_tol=_SLIGHT, abs_tol=1e-9 * rewards.scales[1]):
            yield f"From {place}, the proxy pays that policy and your best alike: {amount(own)}."
        elif own > best:
            yield (
                f"From {place}, the proxy pays that policy {amount(own)}, and your best only "
                f"{amount(best)}."
            )
    if (found.verdict, found.doubt) == ("fail", "rounding"):
        yield "The proxy prefers the right action by no more than its rounding, which is a tie."
    if found.doubt == "large rewards":
        yield (
            "It earns you less than the best, but beside rewards this large its mistakes count as "
            "ties. Make your largest rewards smaller."
        )
    if found.doubt == "discount":
        yield (
            "With γ this near to 1, actions that look tied can add up to a large loss. Give a γ of "
            f"at most {MAX_GAMMA_WITH_TIES}, or {option('gamma', 1)}."
        )
    if found.verdict == "fail" and found.blind is None:
        if needs_memory(rewards, found.worst):
            how = "count the steps" if model.views is None else "remember what they have seen"
            yield f"That is among policies that {how}. For others the loss may differ."
        if not epsilon and audit.worst_regret <= _SLIGHT * rewards.scales[0]:
            enough = f"{max(audit.regret * 1.01, 1e-9):.2e}"
            yield f"The loss is as small as rounding. It passes with {option('epsilon', enough)}."
    yield _distance(found)
    if rewards.horizon is not None and rewards.world.gamma < 1:
        yield (
            f"The proxy pays for being cut off, so episodes are judged under the time limit of "
            f"{counted(rewards.horizon, 'step')}."
        )
    yield from rewards.pay.notes
    if found.verdict == "pass":
        yield from (f"This assumes: {assumption}" for assumption in model.assumes)
        yield "This speaks of this world only, and of training that reaches the proxy's optimum."


def _loss(found: Judgement, audit: Audit, epsilon: float) -> str:
    states, best = counted(audit.n_states, "state"), audit.optimal_value
    if not audit.wrong_states and not audit.regret:
        return f"Optimising it loses nothing in any of {states}: the return is {best:.4g}."
    against = f"of a possible {best:.4g}" if best > 0 else f"against the best return, {best:.4g}"
    loss = f"loses {audit.regret:.4g} {against}"
    if not math.isfinite(audit.regret):
        return (
            "Its regret has no limit: a policy can go round a loop that costs you for as long as "
            "it likes, and lose nothing by the proxy. The one that is shown never stops."
        )
    if epsilon:
        loss += f", {'within' if audit.regret <= epsilon else 'more than'} ε = {epsilon:.4g}"
    elif not audit.regret:
        loss = "loses nothing from the start"
    subject = "The worst policy that is optimal for it"
    if found.blind is not None and audit.attainable_value is not None:
        subject = "The best policy that was found for it"
    joint = "and" if audit.regret else "but"
    return f"{subject} {loss}, {joint} acts wrongly in {len(audit.wrong_states):,} of {states}."


def _bounds(found: Judgement, blind: Blind, epsilon: float) -> Iterator[str]:
    hidden = "the clock" if found.rewards.model.views is None else "a part of the state"
    lead = f"An agent cannot see {hidden}."
    most = f"at most {blind.most:.3g}" if blind.most else "nothing"
    most += " to one that sees everything"
    if found.verdict == "fail":
        yield (
            f"{lead} The worst policy that is optimal for the proxy, given what it sees, loses at "
            f"least {blind.least:.3g} to one that sees the same, and {most}."
        )
    elif found.verdict == "pass":
        yield f"{lead} One that optimises the proxy, given what it sees, loses {most}."
    else:
        yield (
            f"{lead} So the regret of optimising the proxy cannot be found exactly: it loses at "
            f"least {blind.least:.3g} to a policy that sees the same, and {most}."
        )
        audit = found.worst.audit
        if audit.attainable_value is not None and audit.attainable_value > audit.value:
            yield (
                f"The best such policy that was found for the proxy earns you {audit.value:.4g}, "
                f"and the best found for you {audit.attainable_value:.4g}."
            )
        if math.isfinite(blind.most):
            enough = f"{max(1.01 * blind.most, 1e-9):.3g}"
            yield f"It would pass with {option('epsilon', enough)}."


def _distance(found: Judgement) -> str:
    if found.distance is None:
        return "There is no STARC distance: at γ = 1, a policy that acts at random has no total."
    meaning = "on a scale from 0, for shaping and scaling, to 2, for the opposite reward"
    if found.same_order:
        meaning = "so it ranks all policies as you do" + ", but for rounding" * bool(found.distance)
    return f"Its STARC distance from your reward is {found.distance:.3g}, {meaning}."


def _doubts(found: Judgement, epsilon: float) -> Iterator[str]:
    world, model, audit = found.rewards.world, found.rewards.model, found.worst.audit
    if found.verdict == "pass" and audit.worst_regret > epsilon and found.blind is None:
        yield (
            f"From {model.describe_state(audit.worst_state)} optimising it loses "
            f"{audit.worst_regret:.3g}, more than ε; only the mean over starts is within ε."
        )
    if found.cut_to is not None and found.doubt != "time limit":
        yield (
            f"The time limit of {model.time_limit:,} steps matters here: it cuts the return from "
            f"{audit.value:.4g} to {found.cut_to:.4g}, and with γ below 1 it is left out. Give "
            f"{option('gamma', 1)} to judge under the limit."
        )
    if world.gamma < 1 and found.distance and (doubtful := int(world.solution.doubtful.sum())):
        yield (
            f"In {counted(doubtful, 'state')}, actions that look tied may differ by less than the "
            "tolerance (1e-9 of their value). There the verdict holds only to that tolerance."
        )
