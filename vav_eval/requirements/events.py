"""What a name in a rule stands for on the outcomes of a model."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, cast

import numpy as np

from vav_envs.arrays import Bools, Floats, Ints
from vav_envs.tabular.model import TabularModel
from vav_eval.results import Example
from vav_eval.rules import ENDINGS, Asked, Events, Step
from vav_eval.rules.steps import number_of
from vav_eval.world import World

_MAX_CALLS = 300_000


@dataclass(frozen=True, eq=False)
class Marked:
    numbers: tuple[Floats, Floats]
    """(T,) on any step, and (T,) on the one that reaches the time limit. NaN is absent."""
    by_steps: bool = False
    """It was read off one step for each outcome, which real episodes have to bear out."""

    @cached_property
    def happens(self) -> tuple[Bools, Bools]:
        return np.abs(self.numbers[0]) > 0, np.abs(self.numbers[1]) > 0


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
        column = model.feature_vectors[:, model.feature_names.index(name)][model.feature_ids]
        return Marked((column, column))
    if name not in events and name in ENDINGS:
        usual, last = (ended, ended) if name == "terminated" else (cut, ~ended)
        return Marked((usual.astype(np.float64), last.astype(np.float64)))

    outcomes, pairs = met(model, policy)
    if len(outcomes) > _MAX_CALLS:
        return None
    numbers = np.full((2, len(ended)), np.nan)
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
                numbers[late, outcome] = number_of(
                    name, cast(Step, step), features, (), events, asked
                )
    except _Unknown:
        return None
    return Marked((numbers[0], numbers[1]), by_steps=True)


def met(model: TabularModel, policy: Floats) -> tuple[Ints, Ints]:
    """The outcomes that a policy (S, A) can meet, and the pair ``s * A + a`` of each."""
    taken = (policy > 0) & model.dynamics.reachable_from(model.start > 0, policy > 0)[:, None]
    pairs = np.arange(taken.size).repeat(np.diff(model.offsets))
    outcomes = np.flatnonzero(taken.ravel()[pairs])
    return outcomes, pairs[outcomes]


def shortest_way(world: World, policy: Floats, flags: Bools) -> Example | None:
    """The beginning of an episode in the model, up to the first marked outcome."""
    model = world.finite
    before: dict[int, tuple[int, int] | None] = dict.fromkeys(np.flatnonzero(model.start).tolist())
    queue = list(before)
    for state in queue:
        for action in np.flatnonzero(policy[state]).tolist():
            for outcome in model.outcomes(state, action):
                if flags[outcome]:
                    way = [(state, outcome)]
                    while earlier := before[way[-1][0]]:
                        way.append(earlier)
                    return example_of(world, [each for _, each in way[::-1]], len(way))
                after = int(model.next_states[outcome])
                if not model.terminated[outcome] and after not in before:
                    before[after] = state, outcome
                    queue.append(after)
    return None


def example_of(world: World, outcomes: Sequence[int], step: int | None) -> Example:
    model = world.finite
    states, actions = np.divmod(model.offsets.searchsorted(outcomes, "right") - 1, model.n_actions)
    score = float((model.feature_vectors[model.feature_ids[outcomes]] @ world.weights).sum())
    places = tuple(states.tolist())
    return Example(None, score, len(outcomes), step, actions + model.first_action, places)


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
