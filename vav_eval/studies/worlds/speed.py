"""The time of a survey, beside the time that the network takes to answer its questions."""

from time import process_time
from typing import Any

from vav_envs.making import make_env
from vav_eval.studies.corner import ENV, surveyed
from vav_eval.studies.runner import Row


def timed(agent: Any, seed: int, count: int) -> Row:
    """The baseline is the least that an audit needs: one batch for each world, ready made."""
    began = process_time()
    survey = surveyed(agent, "anywhere", seed, count)
    seconds, network = process_time() - began, 0.0
    family: Any = make_env(ENV).unwrapped
    for visit in survey.visits:
        island = family.world(visit.seed)
        shown = island.view.many((~island.layout.ends).ravel().nonzero()[0])
        began = process_time()
        agent.predict(shown, deterministic=True)
        network += process_time() - began
    return {"worlds": count, "seconds": seconds, "network": network}
