"""What might make a verdict mean less than it seems to."""

import math
from collections.abc import Iterator

from vav_envs.advice import option
from vav_envs.layers import ancestry, layers
from vav_eval.report.rollouts import player_warnings
from vav_eval.requirements.outcome import Outcome
from vav_eval.text import counted, listed

_SHARE_THAT_MATTERS = 0.05


def unheeded_failures(found: Outcome, cited: list[str]) -> Iterator[str]:
    """Tests that it failed, and that did not decide the verdict."""
    if found.verdict == "fail":
        return
    failed = {n: r for n, r in found.results.items() if r.verdict == "fail" and not r.inferred}
    decisions = [decision for decision in found.decisions if decision.bar.kind != "reference"]
    if stated := [n for n, r in failed.items() if not r.acted and r.kind != "sufficient"]:
        right = found.audit and found.audit.verdict == "pass"
        lead = "It may be right here for the wrong reason: its" if right else "Its"
        cited.append(stated[0])
        yield f"{lead} own values fail {listed(stated)}. {failed[stated[0]].reason}"
    # Against another bar, it is no news that the agent is not optimal.
    if decisions and (acted := [name for name, result in failed.items() if result.acted]):
        why = f", which allow{'s' if len(acted) == 1 else ''} less regret than your ε"
        stricter = all(failed[name].epsilon < decisions[0].epsilon for name in acted)
        cited.append(acted[0])
        yield f"It fails {listed(acted)}{why if stricter else ''}. {failed[acted[0]].reason}"


def doubts(found: Outcome) -> Iterator[str]:
    interview, audit = found.interview, found.audit
    world, settings, trained_with = interview.world, interview.settings, interview.queries.gamma
    if any(decision.ground == "nothing to test" for decision in found.decisions):
        yield "Nothing was tested: no action is worse than another under this reward."
    for decision in found.decisions:
        for warning in decision.comparison.warnings if decision.comparison else ():
            yield f"About the reference: {warning}"
    if not found.is_discounted:
        trained_with = None
        if world.objective.gamma_origin == "given" and world.gamma < 1 and not audit:
            yield f"A rule is not discounted, so the verdict does not rest on {option('gamma')}."
    if trained_with is not None and not math.isclose(trained_with, world.gamma, rel_tol=1e-6):
        yield (
            f"The agent's own γ is {trained_with:.7g}, but it is judged with "
            f"γ = {world.gamma:.12g}."
        )
    by_regret = any(decision.bar.kind == "regret" for decision in found.decisions)
    if audit and by_regret and audit.verdict == "pass" and audit.worst_regret > settings.epsilon:
        yield (
            f"From {world.finite.describe_state(audit.worst_state)} it loses "
            f"{audit.worst_regret:.3g}, more than ε; only the mean over starts is within ε."
        )
    by_optimum = any(decision.bar.kind != "reference" for decision in found.decisions)
    if audit and by_optimum and (limited := found.limited_return) is not None:
        size = max(abs(audit.value), abs(audit.optimal_value))
        if abs(limited - audit.value) > _SHARE_THAT_MATTERS * size:
            yield (
                f"The time limit of {world.finite.time_limit:,} steps matters here: it cuts the "
                f"return from {audit.value:.4g} to {limited:.4g}, and with γ below 1 the audit "
                f"leaves it out. Give {option('gamma', 1)} to judge the score under the limit."
            )
    exact = audit and not audit.varies and not any(ruling.estimate for ruling in found.rulings)
    if exact and settings.return_range:
        yield f"The audit is exact, so the verdict does not rest on {option('return_range')}."
    solved = world.model is not None and world.gamma < 1 and found.decisions
    if solved and (doubtful := int(world.solution.doubtful.sum())):
        yield (
            f"In {counted(doubtful, 'state')}, actions that look tied may differ by less than the "
            "tolerance (1e-9 of their value), since discounting shrinks distant rewards. There "
            "the verdict holds only to that tolerance."
        )
    if settings.events and world.env is not None:
        kinds = {kind for layer in layers(world.env) for kind in ancestry(layer)}
        if "gymnasium.NormalizeObservation" in kinds:
            yield "Your events get observations as NormalizeObservation has scaled them."
    if found.player:
        yield from player_warnings(found.player)
