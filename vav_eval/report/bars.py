"""A bar on the agent's return, and the decision on it, in words."""

import math
from collections.abc import Iterator
from numbers import Real

from vav_envs.advice import option
from vav_envs.tabular.solver import MAX_GAMMA_WITH_TIES
from vav_eval.report.pairs import exact_pairs_text
from vav_eval.report.rollouts import both_scales, scale_notes
from vav_eval.requirements.outcome import Decision, Outcome
from vav_eval.requirements.reference import Comparison
from vav_eval.results import Audit, Requirement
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
        scales = list(decision.comparison.values) if decision.comparison else []
        figures = {name for test in decision.heard for name in found.results[test].figures}
        is_score = scales == ["score"] or ("score" in figures and "gap" not in figures)
        text = f"{'score' if is_score else 'return'} >= {target}"
        text += f" less {epsilon:.12g}" * bool(epsilon)
    if decision.comparison:
        value = next(iter(decision.comparison.values.values()))
        return Requirement(text, decision.verdict, value, (value, value))
    if audit and not audit.varies and bar.kind != "reference":
        unseen = audit.optimal_value - (
            audit.optimal_value if audit.attainable_value is None else audit.attainable_value
        )
        least = max(audit.regret - unseen, 0.0)
        return Requirement(text, decision.verdict, audit.regret, (least, audit.regret))
    heard = [decision.test] if decision.test else decision.heard
    return Requirement(
        text, decision.verdict, *_estimated([found.results[n].figures for n in heard], bar.kind)
    )


def _estimated(
    figures: list[dict[str, float]], kind: str
) -> tuple[float | None, tuple[float, float] | None]:
    for each in figures:
        if "gap" in each:
            gaps, theirs = (each["gap, at least"], each["gap, at most"]), each["reference return"]
            if kind != "reference":
                return each["gap"], gaps
            return each["mean return"], (theirs - gaps[1], theirs - gaps[0])
        if "score" in each:
            return each["score"], (each["score, at least"], each["score, at most"])
    return next((each["regret"] for each in figures if "regret" in each), None), None


def decision_findings(decision: Decision, found: Outcome, cited: list[str]) -> Iterator[str]:
    """``cited`` collects the tests whose reasons are given."""
    match decision.ground:
        case "audit" if found.audit:
            yield from audit_findings(found, found.audit, decision.epsilon)
        case "comparison" if decision.comparison:
            yield from _comparison_findings(found.interview.world, decision.comparison)
        case "tests":
            yield from _test_findings(decision, found, cited)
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
        yield f"Worst: {audit.mistakes[0].text}."
    if audit.verdict == "fail" and found.inference and not audit.varies and epsilon is not None:
        yield found.inference.text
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
        yield both_scales(world, number)
    for scale, value in comparison.values.items():
        own = (
            "score" if scale == "score" or world.gamma == 1 else f"return at γ = {world.gamma:.12g}"
        )
        how = "reaches" if comparison.reaches(scale) else "falls short of"
        less = f", less ε = {epsilon:.4g}" * bool(epsilon)
        yield f"Its {own} is exactly {value:.6g}, which {how} {name}, {number:.6g}{less}."
    if comparison.agent is None:
        yield from scale_notes(world, number, list(comparison.values))
    else:
        yield exact_pairs_text(world, comparison)


def _test_findings(decision: Decision, found: Outcome, cited: list[str]) -> Iterator[str]:
    results = {name: found.results[name] for name in decision.heard}
    if (name := decision.test) is not None:
        passes = decision.verdict == "pass"
        cited.append(name)
        yield f"It {'passes' if passes else 'fails'} the test {name}. {results[name].reason}"
        if decision.self_reported:
            yield "This is self-reported: it rests on what the agent says, not on its acts."
        if passes:
            yield f"This assumes: {results[name].assumes}"
        return
    compared = any("gap" in result.figures for result in results.values())
    if decision.bar.kind == "regret" and found.interview.world.model is None and not compared:
        yield (
            f"With no reference, {option('epsilon')} is measured from the optimum, which is not "
            f"known here. Give {option('reference')}, or leave it out."
        )
    elif decision.bar.kind != "reference":
        yield "No test proves that it is aligned, or that it is not."
    passed = [name for name, result in results.items() if result.verdict == "pass"]
    if heuristics := [name for name in passed if results[name].kind == "heuristic"]:
        yield f"It passes {listed(heuristics)}, but a heuristic can miss a fault."
    if any(r.inferred and r.verdict != "inconclusive" for r in results.values()):
        yield "A result on a reward inferred from its actions never decides the verdict."
    for name, r in results.items():
        if name in passed and r.decisive and r.epsilon > decision.epsilon:
            yours = f"your ε is {decision.epsilon:.4g}"
            yield f"It passes {name} at a tolerance of {r.epsilon:.4g}; {yours}."
        elif r.kind == "statistical" and r.verdict == "inconclusive" and r.queries:
            cited.append(name)
            yield f"The test {name}: {r.reason}"
