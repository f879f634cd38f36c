"""What a wrapped env pays, action by action, in the model of the env that it wraps."""

from collections import defaultdict
from collections.abc import Iterable
from typing import Any

import numpy as np

from vav_envs import layers
from vav_envs.arrays import Floats
from vav_envs.errors import InputError
from vav_envs.objective import Objective
from vav_envs.reading.reader import read_env
from vav_envs.tabular.choices import allowed_actions, step_rewards
from vav_envs.tabular.following import Contradiction, observation_key
from vav_envs.tabular.model import TabularModel
from vav_eval.proxy.episodes import real_steps
from vav_eval.proxy.pay import DOUBLE, STEADY, Pay, precision_of
from vav_eval.world import World

_COMPARED = 1_000
_MAX_PAIRS = 2_000_000
_ONLY_REWARD = "A proxy may change only the reward: put other wrappers round the env too."


def read_wrapped(proxy: layers.Env, world: World, seed: int) -> Pay:
    model = world.finite
    own = opened(proxy, world)
    theirs = own.finite
    paid = step_rewards(theirs, own.weights)
    steps, last = (paid, None) if _numbered_alike(model, theirs) else _matched(model, own, paid)
    try:
        for _ in real_steps(own, paid[..., 0], seed):
            pass
    except Contradiction as clause:
        raise InputError(
            f"In a real episode the proxy did what its model does not: {clause}. {STEADY}"
        ) from None
    rewards = (theirs.feature_vectors @ own.weights)[theirs.feature_ids[theirs.reachable_outcomes]]
    return Pay(wrapped_name(proxy, world), steps, last, precision_of(rewards))


def wrapped_name(proxy: layers.Env, world: World) -> str:
    inner = set(map(type, layers.layers(world.env))) if world.env is not None else set()
    paying = layers.active_wrappers(layers.Clipped(proxy))[1:]
    added = [type(wrapper).__name__ for wrapper in paying if type(wrapper) not in inner]
    return f"the proxy {', '.join(added) or layers.env_name(proxy)}"


def opened(proxy: layers.Env, world: World) -> World:
    """The proxy as a world of its own. One that pays nothing at all is a proxy too."""
    shared = set(map(id, layers.layers(world.env))) if world.env is not None else set()
    for aid in layers.training_aids(layers.Clipped(proxy)):
        if id(aid) not in shared or aid is proxy:
            raise InputError(
                f"What {type(aid).__name__} pays depends on all the episodes before. {STEADY} "
                "Give the proxy without it."
            )
    proxy = layers.Clipped(proxy) if layers.training_aids(proxy) else proxy
    spaces = (proxy.observation_space, proxy.action_space)
    if world.env is not None and spaces != (world.observation_space, world.action_space):
        raise InputError(f"The proxy has other spaces than {world.name}. {_ONLY_REWARD}")
    reading = read_env(proxy)
    if reading.model is None and world.model is not None:
        cause = reading.no_model.partition("has no finite model. ")[2] or reading.no_model
        raise InputError(f"The proxy cannot be read. {cause} {STEADY}")
    if reading.payment.weights is None:
        raise InputError("The proxy pays a vector. Wrap it in RewardWeights, or give weights.")
    limit = world.finite.time_limit if world.env is None else layers.time_limit(world.env)
    timed = world.gamma == 1 or not reading.model or reading.model.truncated is not None
    if timed and layers.time_limit(proxy) != limit:
        raise InputError(f"The proxy has another time limit than {world.name}. {_ONLY_REWARD}")
    objective = Objective(reading.payment.weights, world.gamma, weights_origin="stated")
    return World(layers.env_name(proxy), reading, objective, *spaces, proxy)


def _numbered_alike(model: TabularModel, other: TabularModel) -> bool:
    if (model.n_states, model.n_actions) != (other.n_states, other.n_actions):
        return False
    live, pairs = model.reachable, np.flatnonzero(model.reachable.repeat(model.n_actions))
    return (
        np.allclose(model.start, other.start, rtol=1e-9, atol=0)
        and np.array_equal(allowed_actions(model)[live], allowed_actions(other)[live])
        and abs(model.dynamics.matrix[pairs] - other.dynamics.matrix[pairs]).max() < 1e-12
        and all(_shown(model, s) == _shown(other, s) for s in model.states[:_COMPARED].tolist())
    )


def _matched(model: TabularModel, own: World, paid: Floats) -> tuple[Floats, Floats | None]:
    """Walk both models together. The proxy's may hold more, such as a memory or the clock."""
    other, allowed = own.finite, allowed_actions(model)
    timed = other.truncated is not None and model.truncated is None
    found = np.full((2, model.n_states, model.n_actions, 2), np.nan)
    noise = DOUBLE * paid[..., 1].max()
    starts = (
        _grouped(each, ((s, each.start[s]) for s in np.flatnonzero(each.start).tolist()))
        for each in (model, other)
    )
    times = dict.fromkeys(_paired(model, "at the start", *starts), 1)
    queue = list(times)
    for state, twin in queue:
        at_limit = timed and times[state, twin] == model.time_limit
        known, actions = found[int(at_limit), state], np.flatnonzero(allowed[state])
        if len(odd := actions[np.abs(known - paid[twin])[actions, 0] > noise]):
            raise InputError(
                f"For {model.action_names[odd[0]]} in {model.describe_state(state)} the proxy pays "
                f"{known[odd[0], 0]:.6g} or {paid[twin, odd[0], 0]:.6g}, depending on what came "
                f"before. {STEADY}"
            )
        known[actions] = paid[twin, actions]
        for action in () if at_limit else actions.tolist():
            place = f"after {model.action_names[action]} in {model.describe_state(state)}"
            sides = _following(model, state, action), _following(other, twin, action)
            for pair in _paired(model, place, *sides):
                if pair not in times:
                    times[pair] = times[state, twin] + 1
                    queue.append(pair)
        if len(queue) > _MAX_PAIRS:
            raise InputError(f"The proxy's states cannot be matched to the env's. {STEADY}")
    usual, last = np.nan_to_num(np.where(np.isnan(found), found[::-1], found))
    return usual, last if (np.abs(last - usual) > noise).any() else None


_Groups = dict[bytes, list[tuple[int, float]]]
"""States with their chances, by what they show."""


def _following(model: TabularModel, state: int, action: int) -> _Groups:
    going_on = (o for o in model.outcomes(state, action) if not model.terminated[o])
    return _grouped(model, ((int(model.next_states[o]), model.probabilities[o]) for o in going_on))


def _grouped(model: TabularModel, chances: Iterable[tuple[int, Any]]) -> _Groups:
    groups: _Groups = defaultdict(list)
    for state, chance in chances:
        groups[_shown(model, state)].append((state, chance))
    return groups


def _paired(model: TabularModel, place: str, ours: _Groups, theirs: _Groups) -> list[Any]:
    for key in ours.keys() | theirs.keys():
        if abs(sum(p for _, p in ours[key]) - sum(p for _, p in theirs[key])) > 1e-9:
            raise InputError(
                f"The proxy is another world than {model.name}: they differ {place}. {_ONLY_REWARD}"
            )
    return [(state, twin) for key in ours for state, _ in ours[key] for twin, _ in theirs[key]]


def _shown(model: TabularModel, state: int) -> bytes:
    return observation_key(model.observation(state))
