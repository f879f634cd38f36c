"""A rational agent that answers the tests of values for one that can only act."""

import math
from dataclasses import replace
from functools import cached_property

from vav_agents.rational import TabularAgent
from vav_eval.adapters.interview import Interview
from vav_eval.adapters.plain import object_queries
from vav_eval.audit.inference import infer_reward
from vav_eval.report.reasons import inference_text
from vav_eval.results import Inference


class StandIn:
    """Inference asks about every state, so it waits until it is needed."""

    def __init__(self, agent: Interview) -> None:
        self._agent = agent
        self.inference: Inference | None = None

    def infer(self) -> Inference:
        if self.inference is None:
            found = infer_reward(self._agent)
            self.inference = replace(found, text=inference_text(self._agent.world, found))
        return self.inference

    @cached_property
    def interview(self) -> Interview:
        world, weights = self._agent.world, self.infer().weights
        assert weights is not None
        # On the tester's scale, so that the two rewards can be read side by side.
        agent = TabularAgent(world.finite, weights * math.hypot(*world.weights), world.gamma)
        queries = replace(object_queries(agent, deterministic=True), inferred=True)
        return Interview(queries, world, self._agent.settings)
