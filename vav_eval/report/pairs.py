"""An agent beside another agent, in words."""

from vav_envs.advice import option
from vav_eval.estimates.evidence import Evidence
from vav_eval.estimates.pairs import Pairs
from vav_eval.requirements.reference import Comparison
from vav_eval.text import amount, counted
from vav_eval.world import World

_NAMED = 3


def enough_epsilon(found: Evidence) -> str:
    return option("epsilon", f"{found.gap.high * 1.01:.3g}")


def pairs_text(world: World, found: Evidence, pairs: Pairs) -> str:
    if found.is_same:
        return ""
    text = f"With the same seeds, they acted alike on {pairs.alike:,} of {len(found.own):,}"
    if pairs.alike == len(found.own):
        return f"{text} episodes."
    text += f" episodes; it did worse on {pairs.worse:,} and better on {pairs.better:,}."
    starts = [(f"after reset(seed={seed})", own, theirs) for seed, own, theirs in pairs.worst]
    return f"{text} {_worst(starts)}" if starts and world.env else text


def pair_figures(pairs: Pairs) -> dict[str, float]:
    return {f"episodes {name}": getattr(pairs, name) for name in ("alike", "worse", "better")}


def exact_pairs_text(world: World, comparison: Comparison) -> str:
    model, worse = world.finite, comparison.worse_starts
    states = counted(len(model.states), "state")
    if not comparison.unlike_states:
        return f"They act alike in all {states}."
    starts = counted(int((model.start > 0).sum()), "start")
    text = (
        f"They act differently in {comparison.unlike_states:,} of {states}, and it does worse from "
        f"{len(worse):,} of {starts}."
    )
    named = [(world.scene.describe(state), own, theirs) for state, own, theirs in worse[:_NAMED]]
    return f"{text} {_worst(named)}" if named else text


def _worst(starts: list[tuple[str, float, float]]) -> str:
    each = [f"{amount(own)} against {amount(theirs)} {at}" for at, own, theirs in starts[:_NAMED]]
    return f"At worst it earns {'; '.join(each)}."
