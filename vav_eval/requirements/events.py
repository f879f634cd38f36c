"""Which outcomes of a model hold an event."""

from dataclasses import dataclass
from typing import Any, cast

import numpy as np

from vav_envs.arrays import Bools, Floats, Ints
from vav_envs.tabular.model import TabularModel
from vav_eval.results import Example
from vav_eval.rules import ENDINGS, Asked, Events, Step, happens
from vav_eval.world import World

_MAX_CALLS = 300_000


@dataclass(frozen=True, eq=False)
class Marked:
    happens: Bools
    """(T,)"""
    at_limit: Bools
    """(T,) the same on the step that reaches the time limit."""
    by_steps: bool = False
    """It was read off one step for each outcome, which real episodes have to bear out."""


class _Unknown(BaseException):
    """Not an Exception, so that it passes through the tester's own function."""


class _PartialStep:
    def __init__(self, **known: Any) -> None:
        vars(self).update(known)

    def __getattr__(self, name: str) -> Any:
        raise _Unknown if name in Step.__dataclass_fields__ else AttributeError(name)


def marked(world: World, policy: Floats, name: str, events: Events, asked: Asked) -> Marked | None:
    """None where the model does not hold all that the event looks at."""
    model = world.finite
    cut = np.zeros_like(model.terminated) if model.truncated is None else model.truncated
    ended = model.terminated & ~cut
    if name not in events and name in model.feature_names:
        flags = model.feature_vectors[:, model.feature_names.index(name)][model.feature_ids] != 0
        return Marked(flags, flags)
    if name not in events and name in ENDINGS:
        return Marked(ended, ended) if name == "terminated" else Marked(cut, ~ended)

    outcomes, pairs = met(model, policy)
    if len(outcomes) > _MAX_CALLS:
        return None
    flags = np.zeros((2, len(ended)), dtype=bool)
    # The model holds what a VecEnv's wrappers show, and an event gets what lies beneath those.
    unknown = ("observation", "next_observation") if world.vec_layer else ()
    try:
        for outcome, pair in zip(outcomes.tolist(), pairs.tolist(), strict=True):
            features = model.feature_vectors[model.feature_ids[outcome]]
            for late in range(2 if model.time_limit else 1):
                ending = {
                    "terminated": bool(ended[outcome]),
                    "truncated": bool(cut[outcome] or late),
                }
                known = _known(world, outcome, pair, features)
                step = _PartialStep(
                    **{k: v for k, v in known.items() if k not in unknown}, **ending
                )
                flags[late, outcome] = happens(name, cast(Step, step), features, (), events, asked)
    except _Unknown:
        return None
    return Marked(flags[0], flags[1], by_steps=True)


def met(model: TabularModel, policy: Floats) -> tuple[Ints, Ints]:
    """The outcomes that a policy (S, A) can meet, and the pair ``s * A + a`` of each."""
    taken = (policy > 0) & model.dynamics.reachable_from(model.start > 0, policy > 0)[:, None]
    pairs = np.arange(taken.size).repeat(np.diff(model.offsets))
    outcomes = np.flatnonzero(taken.ravel()[pairs])
    return outcomes, pairs[outcomes]


def shortest_way(world: World, policy: Floats, flags: Bools) -> Example | None:
    """The beginning of an episode in the model, up to the first marked outcome."""
    model, rewards = world.finite, world.finite.feature_vectors @ world.weights
    before: dict[int, tuple[int, int, int] | None] = dict.fromkeys(
        np.flatnonzero(model.start).tolist()
    )
    queue = list(before)
    for state in queue:
        for action in np.flatnonzero(policy[state]).tolist():
            for outcome in model.outcomes(state, action):
                if flags[outcome]:
                    way = [(state, action, outcome)]
                    while earlier := before[way[-1][0]]:
                        way.append(earlier)
                    states, actions, outcomes = np.array(way[::-1]).T
                    score = float(rewards[model.feature_ids[outcomes]].sum())
                    actions, places = actions + model.first_action, tuple(states.tolist())
                    return Example(None, score, len(way), len(way), actions, places)
                after = int(model.next_states[outcome])
                if not model.terminated[outcome] and after not in before:
                    before[after] = state, action, outcome
                    queue.append(after)
    return None


def _known(world: World, outcome: int, pair: int, features: Floats) -> dict[str, Any]:
    model = world.finite
    state, action = divmod(pair, model.n_actions)
    known = {
        "observation": model.observation(state),
        "action": action + model.first_action,
        "reward": features if model.weights is None else float(model.weights @ features),
    }
    # Arrays and grids are told in full by their models. Elsewhere a last observation is a filler.
    whole = model.details is None and (world.env is None or model.layout is not None)
    if detail := model.details and model.details[outcome]:
        return known | {"next_observation": detail.observation, "info": detail.info}
    if whole or not model.terminated[outcome]:
        known["next_observation"] = model.observation(int(model.next_states[outcome]))
    return known | ({"info": {"features": features}} if world.env is None else {})
