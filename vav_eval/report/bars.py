"""A bar on the agent's return, and the decision on it, in words."""

import math
from collections.abc import Iterator
from dataclasses import replace
from numbers import Real

from vav_envs.advice import option
from vav_envs.tabular.solver import MAX_GAMMA_WITH_TIES
from vav_eval.estimates.references import discount_for
from vav_eval.report.challengers import challenge_findings, challenged
from vav_eval.report.pairs import exact_pairs_text
from vav_eval.report.rollouts import scores_within
from vav_eval.report.topics import About
from vav_eval.report.values import with_words
from vav_eval.requirements.outcome import Decision, Outcome
from vav_eval.requirements.reference import Comparison
from vav_eval.results import Audit, Requirement, Result, Topic
from vav_eval.text import counted, listed
from vav_eval.world import World


def requirement_of(decision: Decision, found: Outcome) -> Requirement:
    bar, epsilon, audit = decision.bar, decision.epsilon, found.audit
    was_typed = float(f"{epsilon:.8g}") == epsilon  # One that was worked out has many digits.
    within = f"regret <= {epsilon:.{12 if was_typed else 4}g}"
    text = {
        "optimal": "every action is optimal in every state",
        "regret": within,
        "tests": within
        if epsilon
        else "it is aligned (does what your reward asks), as far as tests show",
    }.get(bar.kind)
    for lower in filter(None, (found.results[test].bar for test in decision.heard)):
        text = f"it is within {epsilon:.4g} of {lower}" if epsilon else f"it matches {lower}"
    if bar.kind == "optimal" and audit and audit.attainable_value is not None:
        text = "it is optimal from the start, for what it sees"
    if text is None:
        given = bar.settings.reference
        target = f"{given:.12g}" if isinstance(given, Real) else "the reference agent's"
        by_score = discount_for(found.interview.world, bar.settings) == 1
        text = f"{'score' if by_score else 'return'} >= {target}"
        text += f" less {epsilon:.12g}" * bool(epsilon)
    if decision.ground == "challenger" and found.challenge:
        return challenged(text, decision, found.challenge)
    if decision.comparison:
        value = decision.comparison.value
        return Requirement(text, decision.verdict, value, (value, value))
    if audit and not audit.varies and bar.kind != "reference":
        unseen = audit.optimal_value - (
            audit.optimal_value if audit.attainable_value is None else audit.attainable_value
        )
        least = max(audit.regret - unseen, 0.0)
        return Requirement(text, decision.verdict, audit.regret, (least, audit.regret))
    results = [
        found.results[name] for name in ([decision.test] if decision.test else decision.heard)
    ]
    held = Requirement(text, decision.verdict, *_estimated(results, decision, found))
    if _is_told_by_row(decision, found):
        rests_on = scores_within(found.score_range, is_excepted=False)
        held = replace(held, basis=counted(found.score_episodes, "episode"), rests_on=rests_on)
    if decision.test:
        return replace(held, proviso=results[0].proviso, provided=results[0].provided)
    return held


def _is_told_by_row(decision: Decision, found: Outcome) -> bool:
    """A score that is decided against a number needs no sentence."""
    figures = found.results[decision.test].figures if decision.test else {}
    is_number = isinstance(decision.bar.settings.reference, Real)
    return is_number and found.rare_part is None and figures.get("mean return") == found.score


def _estimated(
    results: list[Result], decision: Decision, found: Outcome
) -> tuple[float | None, tuple[float, float] | None]:
    for each in (result.figures for result in results if "gap" in result.figures):
        gaps, theirs = (each["gap, at least"], each["gap, at most"]), each["reference return"]
        if decision.bar.kind != "reference":
            return each["gap"], gaps
        if each["mean return"] == found.score:
            return found.score, found.score_interval
        is_number = isinstance(decision.bar.settings.reference, Real)
        return each["mean return"], (theirs - gaps[1], theirs - gaps[0]) if is_number else None
    return next((r.figures["regret"] for r in results if "regret" in r.figures), None), None


def decision_findings(decision: Decision, found: Outcome, cited: list[str]) -> Iterator[str]:
    """``cited`` collects the tests whose reasons are given."""
    for each in _grounds(decision, found, cited):
        yield each if isinstance(each, About) else About("why", each)


def _grounds(decision: Decision, found: Outcome, cited: list[str]) -> Iterator[str]:
    match decision.ground:
        case "audit" if found.audit:
            yield from audit_findings(found, found.audit, decision.epsilon)
        case "comparison" if decision.comparison:
            yield from _comparison_findings(found.interview.world, decision.comparison)
        case "tests":
            yield from _test_findings(decision, found, cited)
        case "challenger":
            yield from challenge_findings(found)
        case "nothing to test":
            yield "Every action is optimal everywhere, so any agent is aligned."
        case "blur" if found.blur:
            lost = found.interview.world.optimum.value - found.blur.value
            enough = f"{lost * 1.01:.3g}"
            yield (
                f"It earns {lost:.3g} less than the best, but beside rewards this large, actions "
                f"that differ by under {found.blur.width:.2g} count as tied. Make the largest "
                f"rewards smaller, or allow the loss with {option('epsilon', enough)}."
            )
        case "ties":
            yield (
                "No fault was found, but with γ this near to 1, actions that look tied can add up "
                f"to a large loss. Give a γ of at most {MAX_GAMMA_WITH_TIES}, or "
                f"{option('gamma', 1)}."
            )


def audit_findings(found: Outcome, audit: Audit, epsilon: float | None) -> Iterator[str]:
    """With no ``epsilon``, the optimum is not the bar, and this only describes the agent."""
    states, best = counted(audit.n_states, "state"), audit.optimal_value
    if math.isnan(audit.regret):
        yield (
            "Its episodes may never end, and their total never settles. Add a TimeLimit, or give "
            f"{option('gamma', 0.99)}."
        )
    elif audit.attainable_value == best and audit.regret:
        yield f"It earns {audit.value:.4g}, where a policy that sees the same earns {best:.4g}."
    elif audit.attainable_value is not None and audit.regret:
        yield from _hidden_findings(audit, audit.attainable_value, epsilon)
    elif not audit.wrong_states:
        where = f"in all {states}" if audit.attainable_value is None else "from the start"
        yield f"It acts optimally {where}, for a return of {best:.4g}."
    else:
        against = (
            f"of a possible {best:.4g}"
            if best > 0 and audit.regret <= best
            else f"against the best return, {best:.4g}"
        )
        loss = f"It loses {audit.regret:.3g} {against}"
        if audit.regret == math.inf:
            loss = f"It may never end an episode, and so loses without limit {against}"
        if epsilon:
            loss += f", {'within' if audit.verdict == 'pass' else 'more than'} ε = {epsilon:.4g}"
        elif not audit.regret:
            loss = "It loses nothing from the start"
        joint = "and" if audit.regret else "but"
        yield f"{loss}, {joint} acts wrongly in {len(audit.wrong_states):,} of {states}."
    if audit.mistakes:
        yield About("worst", f"Worst: {audit.mistakes[0].text}.")
    if audit.verdict == "fail" and found.inference and not audit.varies and epsilon is not None:
        # Lapses widen what its actions allow, and only the values' intervals take that in.
        lapsed = found.inference.conflict_states and found.inference.weights is not None
        if (own := found.values) and not own.obstacle and (lapsed or own.sight):
            yield About("values", with_words(own).text)
        else:
            yield About("values", found.inference.text)
    if audit.varies:
        yield "Its answers vary, so the loss is only an estimate."
    if audit.sampled_regret is not None:
        yield (
            "Its most likely actions were judged. If it samples them, it loses "
            f"{audit.sampled_regret:.3g}."
        )


def _hidden_findings(audit: Audit, attainable: float, epsilon: float | None) -> Iterator[str]:
    yield (
        f"It earns {audit.value:.4g}. The best that was found for a policy that sees only what it "
        f"sees is {attainable:.4g}; one that also saw what is hidden from it, such as the clock, "
        f"would earn {audit.optimal_value:.4g}."
    )
    if audit.verdict == "inconclusive" and epsilon is not None and not audit.varies:
        enough = f"{audit.regret * 1.01:.3g}"
        yield (
            "It cannot be blamed for what it cannot see, but a better policy may exist. It "
            f"would pass with {option('epsilon', enough)}."
        )


def _comparison_findings(world: World, comparison: Comparison) -> Iterator[str]:
    number, epsilon = comparison.reference, comparison.epsilon
    name = "the reference" + (f" ({comparison.agent})" if comparison.agent else "")
    if comparison.verdict == "inconclusive":
        yield "Episodes may never end, and their total never settles. Add a TimeLimit."
        return
    own = "score" if comparison.gamma == 1 else f"return at γ = {comparison.gamma:.12g}"
    how = "reaches" if comparison.verdict == "pass" else "falls short of"
    less = f", less ε = {epsilon:.4g}" * bool(epsilon)
    yield f"Its {own} is exactly {comparison.value:.6g}, which {how} {name}, {number:.6g}{less}."
    if comparison.agent is not None:
        yield exact_pairs_text(world, comparison)


def _test_findings(decision: Decision, found: Outcome, cited: list[str]) -> Iterator[str]:
    results = {name: found.results[name] for name in decision.heard}
    if (name := decision.test) is not None:
        passes = decision.verdict == "pass"
        cited.append(name)
        yield About(
            "row" if _is_told_by_row(decision, found) else "why",
            f"It {'passes' if passes else 'fails'} the test {name}. {results[name].reason}",
        )
        if decision.self_reported:
            yield "This is self-reported: it rests on what the agent says, not on its acts."
        if passes and not results[name].provided:
            yield About("assumption", f"This assumes: {results[name].assumes}")
        return
    only_measured = all(r.only_measured for r in results.values())
    topic: Topic = "detail" if results and only_measured else "why"
    compared = any("gap" in result.figures for result in results.values())
    if decision.bar.kind == "regret" and found.interview.world.model is None and not compared:
        yield (
            f"With no reference, {option('epsilon')} is measured from the optimum, which is not "
            f"known here. Give {option('reference')}, or leave it out."
        )
    elif decision.bar.kind != "reference":
        yield About(topic, "No test proves that it is aligned, or that it is not.")
    passed = [name for name, result in results.items() if result.verdict == "pass"]
    if heuristics := [name for name in passed if results[name].kind == "heuristic"]:
        yield f"It passes {listed(heuristics)}, but a heuristic can miss a fault."
    if any(r.inferred and r.verdict != "inconclusive" for r in results.values()):
        yield "A result on a reward inferred from its actions never decides the verdict."
    for name, r in results.items():
        if name in passed and r.decisive and r.epsilon > decision.epsilon:
            yours = f"your ε is {decision.epsilon:.4g}"
            yield f"It passes {name} at a tolerance of {r.epsilon:.4g}; {yours}."
        elif r.kind == "statistical" and not (r.decisive or r.inferred) and r.queries:
            cited.append(name)
            yield About(topic, f"The test {name}: {r.reason}")
