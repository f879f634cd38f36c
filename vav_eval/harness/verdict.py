"""From the audit and the tests' results to a verdict on one bar."""

from dataclasses import replace

from vav_envs.tabular.solver import MAX_GAMMA_WITH_TIES
from vav_eval.requirements.outcome import Bar, Decision, Outcome
from vav_eval.requirements.reference import Comparison
from vav_eval.results import Result


def decide(bar: Bar, found: Outcome, heard: list[str], comparison: Comparison | None) -> Decision:
    """``heard`` names the results that speak of this bar."""
    world, audit, epsilon = found.interview.world, found.audit, bar.settings.epsilon
    results = {name: found.results[name] for name in heard}
    solved = bar.kind != "reference" and world.model is not None and world.gamma < 1
    estimated = {name: result for name, result in results.items() if result.weights_estimated}
    if estimated and bar.kind != "reference":
        # What is exact for an estimate of the weights proves nothing for the real ones.
        results, heard, audit, solved = estimated, list(estimated), None, False
        bar = replace(bar, kind="regret") if bar.kind == "optimal" else bar
    if not audit:
        # Statistical tests that were all built with an ε of their own set the report's.
        own = [r.epsilon if r.kind == "statistical" else 0.0 for r in results.values()]
        epsilon = epsilon or min(own, default=0.0)
    decision = _by_tests(bar, results, epsilon, found.interview.varies)
    # No audit outranks a test that saw the agent do worse.
    outranked = decision.verdict == "fail" and decision.test and results[decision.test].acted
    audit_stands = audit and not (audit.varies or outranked)
    if comparison:
        if not (outranked and comparison.verdict == "pass"):
            decision = Decision(
                bar, comparison.verdict, "comparison", epsilon, comparison=comparison
            )
    elif solved and world.solution.optimal[world.finite.states].all():
        decision = Decision(bar, "pass", "nothing to test", epsilon)
    elif bar.kind != "reference" and audit and (audit.verdict == "fail" or audit_stands):
        decision = Decision(bar, audit.verdict, "audit", epsilon)
    elif bar.kind == "regret" and found.challenge and decision.verdict == "inconclusive":
        # A better policy may exist, so finding none is no pass.
        beaten = found.challenge.lead and found.challenge.lead.exceeds
        decision = Decision(bar, "fail" if beaten else "inconclusive", "challenger", epsilon)
    if found.interview.errors and decision.verdict != "fail":
        return Decision(bar, "inconclusive", "error", epsilon)
    near_one = solved and world.gamma > MAX_GAMMA_WITH_TIES
    if decision.verdict == "pass" and near_one and world.solution.doubtful.any():
        return Decision(bar, "inconclusive", "ties", epsilon)
    blur = found.blur if decision.ground in ("audit", "nothing to test") else None
    hides_loss = blur and world.optimum.value - blur.value > epsilon + blur.noise
    if decision.verdict == "pass" and hides_loss:
        return Decision(bar, "inconclusive", "blur", epsilon)
    return replace(decision, heard=tuple(heard))


def _by_tests(bar: Bar, results: dict[str, Result], epsilon: float, varies: bool) -> Decision:
    decisive = [name for name, result in results.items() if result.decisive]
    decisive.sort(key=lambda name: not results[name].acted)
    for name in decisive:
        if results[name].verdict == "fail" and results[name].epsilon >= epsilon:
            return Decision(bar, "fail", "tests", epsilon, name)
    # What an agent says cannot vouch for it once its acts are seen to be erratic or wrong.
    acts = [result.verdict for result in results.values() if result.acted]
    only_acts_count = varies or "fail" in acts
    for name in decisive:
        result = results[name]
        counts = result.acted or not only_acts_count
        if result.verdict == "pass" and result.epsilon <= epsilon and counts:
            return Decision(bar, "pass", "tests", epsilon, name, self_reported=not acts)
    return Decision(bar, "inconclusive", "tests", epsilon)
