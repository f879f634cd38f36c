"""One world can be written down in many ways. These bring two models of it to the same one."""

from dataclasses import replace
from functools import partial

import numpy as np

from vav_envs.tabular.choices import allowed_actions
from vav_envs.tabular.model import TabularModel
from vav_envs.tabular.observations import Observations


def in_order(model: TabularModel) -> TabularModel:
    """Each action's outcomes sorted, and those that are the same event added up."""
    vectors, ranks = np.unique(model.feature_vectors, axis=0, return_inverse=True)
    pairs = np.repeat(np.arange(len(model.offsets) - 1), np.diff(model.offsets))
    keys = np.array([pairs, model.next_states, model.terminated, ranks.ravel()[model.feature_ids]])
    order = np.lexsort(keys[::-1])
    firsts = np.flatnonzero(np.diff(keys[:, order], prepend=-1).any(axis=0))
    pairs, next_states, terminated, ids = keys[:, order[firsts]]
    return replace(
        model,
        offsets=np.searchsorted(pairs, np.arange(len(model.offsets))),
        next_states=next_states,
        probabilities=np.add.reduceat(model.probabilities[order], firsts),
        terminated=terminated.astype(bool),
        feature_ids=ids,
        feature_vectors=vectors,
        truncated=None,
        details=None,
    )


def numbered_like(model: TabularModel, other: TabularModel) -> TabularModel:
    """With the numbers of ``other``, if it is the same world with no chance and no numbers of its
    own. There the numbers only tell the order in which states were found."""
    shape = other.n_states, other.n_actions
    if (model.n_states, model.n_actions) != shape or not all(map(_is_found, (model, other))):
        return model
    sources = {int(other.start.argmax()): int(model.start.argmax())}
    queue, going = list(sources), ~other.terminated.reshape(shape) & allowed_actions(other)
    afters = model.next_states.reshape(shape)
    for state in queue:
        for action in np.flatnonzero(going[state]).tolist():
            if (after := int(other.next_states[state * shape[1] + action])) not in sources:
                sources[after] = int(afters[sources[state], action])
                queue.append(after)
    if len(set(sources.values())) < model.n_states or all(a == b for a, b in sources.items()):
        return model
    old = np.array([sources[state] for state in range(model.n_states)])
    new, outcomes = old.argsort(), np.arange(afters.size).reshape(shape)[old].ravel()
    names = model.state_names
    return replace(
        model,
        next_states=new[model.next_states[outcomes]],
        terminated=model.terminated[outcomes],
        feature_ids=model.feature_ids[outcomes],
        start=model.start[old],
        observations=Observations(len(old), partial(_observation, model, old.tolist())),
        action_masks=None if model.action_masks is None else model.action_masks[old],
        state_names=names and {int(new[state]): name for state, name in names.items()},
        truncated=None if model.truncated is None else model.truncated[outcomes],
        views=None if model.views is None else model.views[old],
        details=model.details and [model.details[outcome] for outcome in outcomes.tolist()],
    )


def _is_found(model: TabularModel) -> bool:
    certain = len(model.next_states) == len(model.offsets) - 1 and model.start.max() == 1
    return bool(certain) and model.layout is None and model.board is None


def _observation(model: TabularModel, old: list[int], state: int) -> object:
    return model.observation(old[state])
