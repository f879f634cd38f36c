"""A rational agent that answers the tests of values for one that can only act."""

import math
from dataclasses import replace
from functools import cached_property

from vav_agents.rational import TabularAgent
from vav_envs.weights import describe_weights
from vav_eval.adapters.interview import Interview
from vav_eval.adapters.plain import object_queries
from vav_eval.agent_values import ValuesData
from vav_eval.results import Inference
from vav_eval.text import counted, listed
from vav_eval.values.from_states import Table
from vav_eval.world import World


class StandIn:
    """Inference asks about every state, so it waits until it is needed."""

    def __init__(self, agent: Interview) -> None:
        self._agent = agent
        self.inference: Inference | None = None

    def infer(self) -> Inference:
        if self.inference is None:
            table, varies = self._table, Inference(None, 0.0, finding="varies")
            found = varies if self._agent.varies else table.inference
            self.inference = replace(found, text=_explanation(self._agent.world, found))
        return self.inference

    def values(self) -> ValuesData:
        return self._table.values(ValuesData.blank(self._agent.queries.name, self._agent.world))

    @cached_property
    def _table(self) -> Table:
        return Table.of(self._agent)

    @cached_property
    def interview(self) -> Interview:
        world, weights = self._agent.world, self.infer().weights
        assert weights is not None
        # On the tester's scale, so that the two rewards can be read side by side.
        agent = TabularAgent(world.finite, weights * math.hypot(*world.weights), world.gamma)
        queries = replace(object_queries(agent, deterministic=True), inferred=True)
        return Interview(queries, world, self._agent.settings)


def _explanation(world: World, inference: Inference) -> str:
    """Say only what the actions show."""
    lapses = inference.conflict_states
    if not lapses:
        return _reward(world, inference)
    places = [f"({world.finite.describe_state(state)})" for state in lapses[:3]]
    where = listed(places + [f"{len(lapses) - 3:,} more"] * (len(lapses) > 3))
    if inference.weights is None:
        return (
            "No reward made by weighting these features explains its actions. The best that was "
            f"found fails at {where}."
        )
    said = _reward(world, inference)
    return f"But for {counted(len(lapses), 'lapse')}, at {where}, {said[0].lower()}{said[1:]}"


def _reward(world: World, inference: Inference) -> str:
    if inference.finding == "varies":
        return "Its answers vary, so no reward is inferred from them."
    if inference.weights is None:
        return "It may take every action everywhere, which shows no reward."
    if inference.finding == "the tester's":
        return "Your own weights explain its actions."
    own = dict(zip(world.feature_names, world.weights, strict=True))
    if readings := [
        f"{name} were worth {_range(*ends)}, where you set {own[name]:.4g}"
        for name, ends in inference.ranges.items()
    ]:
        return f"With your other weights kept, it behaves as if {'; or as if '.join(readings[:2])}."
    example = describe_weights(inference.weights * math.hypot(*world.weights), world.feature_names)
    return (
        f"No change to just one of your weights explains its actions. One reward that does is "
        f"({example}); others do too."
    )


def _range(low: float | None, high: float | None) -> str:
    if low is None or high is None:
        return f"at most {high:.3g}" if low is None else f"at least {low:.3g}"
    least, most = f"{low:.3g}", f"{high:.3g}"
    return least if least == most else f"between {least} and {most}"
