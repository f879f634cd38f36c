"""Recording a counterexample, so that a report can play it."""

from vav_eval.counterexample import Counterexample
from vav_eval.world import World


def with_replays(world: World, examples: tuple[Counterexample, ...]) -> tuple[Counterexample, ...]:
    """Called while the env is still borrowed."""
    return examples
