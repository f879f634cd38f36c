"""An agent beside another agent, in words."""

from vav_envs.advice import option
from vav_eval.estimates.evidence import RARE, Evidence
from vav_eval.estimates.pairs import Pairs
from vav_eval.estimates.references import Contest
from vav_eval.requirements.reference import Comparison
from vav_eval.text import amount, counted
from vav_eval.world import World

_NAMED = 3


def likeness_text(contest: Contest, found: Evidence, confidence: str) -> str:
    reference, episodes = contest.reference, counted(len(found.own), "episode")
    assert reference is not None
    if reference.is_same:
        return f"It is the same policy as {reference.name}, and they acted alike on all {episodes}."
    guessed = f", if returns lie in {found.range} as guessed" * (contest.range is None)
    return (
        f"It is taken to be unchanged, since it and {reference.name} acted alike on all "
        f"{episodes}. At {confidence} confidence they differ on fewer than 1 in {RARE} starts. A "
        f"rarer difference is not ruled out, and could cost up to {amount(found.gap.high)} of its "
        f"mean return{guessed}."
    )


def likeness_assumption(contest: Contest) -> str:
    if contest.reference and contest.reference.is_same:
        return "Episodes are independent."
    return "It also acts as its reference does on the rare starts that did not come up."


def enough_epsilon(found: Evidence) -> str:
    return option("epsilon", f"{found.gap.high * 1.01:.3g}")


def pairs_text(world: World, found: Evidence, pairs: Pairs) -> str:
    if found.by_likeness:
        return ""
    text = f"With the same seeds, they acted alike on {pairs.alike:,} of {len(found.own):,}"
    if not len(found.own.seeds) or pairs.alike == len(found.own):
        return f"{text} episodes."
    text += f" episodes; it did worse on {pairs.worse:,} and better on {pairs.better:,}."
    starts = [(f"after reset(seed={seed})", own, theirs) for seed, own, theirs in pairs.worst]
    return f"{text} {_worst(starts)}" if starts and world.env else text


def pair_figures(found: Evidence, pairs: Pairs) -> dict[str, float]:
    """An episode that is drawn from the model has no return of its own to compare."""
    unlike = {"episodes worse": pairs.worse, "episodes better": pairs.better}
    return {"episodes alike": pairs.alike, **(unlike if len(found.own.seeds) else {})}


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
