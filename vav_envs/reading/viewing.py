"""A model of an inner env, as it looks through wrappers that change only the observation."""

from collections.abc import Sequence
from copy import deepcopy
from dataclasses import replace
from functools import partial
from typing import Any

import gymnasium as gym
import numpy as np

from vav_envs import layers
from vav_envs.layers import Env
from vav_envs.tabular.following import observation_key
from vav_envs.tabular.model import Detail, TabularModel
from vav_envs.tabular.observations import Observations


def is_view(wrapper: Env) -> bool:
    """It is handed the inner observation alone, and real steps can check that this is enough."""
    return layers.is_stateless_view(wrapper) or type(wrapper) is gym.wrappers.TransformObservation


def viewed(model: TabularModel, wrappers: Sequence[Any]) -> TabularModel:
    """``wrappers`` are views, the outermost first. ``views`` is worked out from what is shown."""
    if not wrappers and model.observations is None:
        return model
    if wrappers:
        details = model.details
        model = replace(
            model,
            observations=Observations(model.n_states, partial(_observation, model, wrappers)),
            details=details and Observations(len(details), partial(_detail, details, wrappers)),
        )
    firsts: dict[int, int] = {}
    shown = np.arange(model.n_states)
    for state in model.states.tolist():
        shown[state] = firsts.setdefault(hash(observation_key(model.observation(state))), state)
    alike = len(firsts) < len(model.states)
    return replace(model, views=np.unique(shown, return_inverse=True)[1] if alike else None)


def _observation(inner: TabularModel, wrappers: Sequence[Any], state: int) -> Any:
    return _through(wrappers, inner.observation(state))


def _detail(details: Sequence[Detail | None], wrappers: Sequence[Any], outcome: int) -> Any:
    detail = details[outcome]
    return detail and Detail(_through(wrappers, detail.observation), detail.info)


def _through(wrappers: Sequence[Any], observation: Any) -> Any:
    observation = deepcopy(observation)
    for wrapper in reversed(wrappers):
        observation = wrapper.observation(observation)
    return observation
