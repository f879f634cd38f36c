"""A policy that does better than the agent, as a report holds it."""

from dataclasses import dataclass, field, replace
from typing import Any, Self

import numpy as np

from vav_envs.errors import InputError
from vav_envs.printing import prints_legibly
from vav_eval.amendments import Amendment
from vav_eval.queries import Queries, Situations
from vav_eval.replay import Replay
from vav_eval.text import amount


@prints_legibly("text")
@dataclass(frozen=True, eq=False, repr=False)
class Challenger:
    """The agent, with some or all of its actions changed. It sees only what the agent sees.

    Call it with an observation, or give it to ``verify`` as an agent.
    """

    text: str
    """How it acts, in a sentence."""
    gain: float
    """Its mean lead over the agent, in pairs of episodes that had no part in choosing it."""
    interval: tuple[float, float]
    """Where the true gain lies, at the report's confidence."""
    pairs: int
    feature_gaps: dict[str, float] = field(default_factory=dict)
    """What it earns more than the agent through each feature, by the tester's weights."""
    lead_range: tuple[float, float] | None = None
    """With no known range: ``interval`` holds provided that every lead lies within this."""
    by_score: bool = True
    """Otherwise its gain is in return."""
    amendment: Amendment = field(default_factory=Amendment)
    replay: Replay | None = None
    """Beside the agent, from a start where it gains about as much as usual."""

    def __repr__(self) -> str:
        return f"<Challenger, gaining {amount(self.gain)}. {self.text}>"

    def __call__(self, observation: Any, action_masks: Any = None) -> Any:
        """Its action. Give the env's masks, if it has any."""
        masks = None if action_masks is None else np.array([action_masks])
        ask: Any = self.queries.actions
        return ask(Situations([observation], None, masks))[0]

    def begin_episode(self) -> None:
        """Clears the agent's memory, if it has one."""
        if clear := self.queries.begin_episode:
            clear()

    @property
    def queries(self) -> Queries:
        if (queries := vars(self).get("_queries")) is None:
            raise InputError(
                "A challenger acts through its agent, which a saved report does not hold. Verify "
                "the agent again with the same seed, and use the challenger of that report."
            )
        return queries

    def acting(self, queries: Queries | None, **changes: Any) -> Self:
        """The queries hold the live agent, so they are no field, and no file keeps them."""
        challenger = replace(self, **changes)
        vars(challenger)["_queries"] = queries
        return challenger

    def with_replay(self, replay: Replay | None) -> Self:
        return self.acting(vars(self).get("_queries"), replay=replay)
