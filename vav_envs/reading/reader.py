"""Choosing how to read an env, and putting the model together."""

from collections.abc import Callable
from contextlib import nullcontext, suppress
from dataclasses import replace
from functools import partial
from typing import Any

import gymnasium as gym
import numpy as np
from scipy import sparse

from vav_envs import layers
from vav_envs.control.borrowing import borrowed
from vav_envs.control.episode import random_steps
from vav_envs.errors import InputError, NoModelError
from vav_envs.family import ACROSS, family_of
from vav_envs.grid.env import GridEnv
from vav_envs.grid.layout import ACTION_NAMES
from vav_envs.grid.observations import IndexView
from vav_envs.layers import Env
from vav_envs.reading.assembly import assemble
from vav_envs.reading.beneath import Beneath
from vav_envs.reading.blackjack import read_blackjack
from vav_envs.reading.exploration import explore
from vav_envs.reading.minigrid import read_minigrid
from vav_envs.reading.numbering import Places
from vav_envs.reading.own_model import read_own_model
from vav_envs.reading.p_table import check_p_table, has_p_table, is_plain_lake, lake_table
from vav_envs.reading.parts import numbers_in, sampled_parts
from vav_envs.reading.payment import Payment, as_declared, settle_payment
from vav_envs.reading.reading import Reading
from vav_envs.reading.real_steps import check_against_env, users_code
from vav_envs.reading.scenes import with_own_names
from vav_envs.reading.table import Outcome, Table, as_reward, step_features
from vav_envs.tabular.following import Contradiction
from vav_envs.tabular.limits import check_size
from vav_envs.tabular.model import TabularModel
from vav_envs.tabular.observations import Observations
from vav_envs.wrappers import RewardWeights, awaits_keys, not_awaiting_keys

MAX_WRAPPED_CELLS = 40_000
"""The most that are explored in a grid under wrappers."""

_LARGE_LAKE = 1_000
_SAMPLED_STEPS, _STEPS_FOR_PARTS = 300, 50
_CHECKED_STEPS, _CHECKED_RESETS = 1_000, 50


def read_env(env: Env) -> Reading:
    for name in ("observation_space", "action_space"):
        if not isinstance(getattr(env, name, None), gym.Space):
            raise InputError(f"{layers.env_name(env)} needs a Gymnasium space as its {name}.")
    try:
        reading = _read_finite(env)
    except NoModelError as error:
        reason = f"{layers.env_name(env)} has no finite model. {error}"
        reading = Reading(_sample_payment(env), no_model=reason)
    # Another env's horizon may be that of a forecast, and say nothing of its episodes.
    horizon = getattr(env.unwrapped, "horizon", None) if layers.is_ours(env) else None
    gamma = layers.own_gamma(env) if reading.gamma is None else reading.gamma
    return replace(reading, gamma=gamma, horizon=horizon)


def _read_finite(env: Env) -> Reading:
    if not isinstance(env.action_space, gym.spaces.Discrete):
        raise NoModelError(f"Its actions are {type(env.action_space).__name__}, not Discrete.")
    if family_of(env) is not None:
        raise NoModelError(
            "It draws a new layout at each reset, and has too many to audit at once. Making it "
            f"with a layout_seed keeps it to one.{ACROSS}"
        )
    for wrapper in layers.active_wrappers(env):
        if reason := layers.why_opaque(wrapper):
            raise NoModelError(f"The wrapper {type(wrapper).__name__} {reason}.")
    with not_awaiting_keys(env) if awaits_keys(env) and _keys_come(env) else nullcontext():
        reading = next(found for reader in MODEL_READERS if (found := reader(env)) is not None)
    return replace(reading, model=reading.model and with_own_names(env, reading.model))


def _keys_come(env: Env) -> bool:
    """Random play meets every one of ``info_keys``, though not in every episode."""
    tried = 0
    with suppress(Exception), borrowed(env):
        while (tried := tried + 1) < _CHECKED_STEPS:
            with suppress(InputError):  # An episode ended without one.
                for _ in random_steps(env, _CHECKED_STEPS - tried, seed=tried):
                    if not awaits_keys(env):
                        return True
                    tried += 1
    return False


def _from_grid(env: Env) -> Reading | None:
    base: Any = layers.layers(env)[-1]
    if not layers.has_methods_of(base, GridEnv):  # Or its layout may not describe its moves.
        return None
    wrappers = layers.active_wrappers(env)
    simple = all(layers.is_stateless_view(w) or type(w) is RewardWeights for w in wrappers)
    if simple and not env.has_wrapper_attr("action_masks"):
        return _read_grid(env, base)
    if base.layout.cells.size > MAX_WRAPPED_CELLS:
        names = ", ".join(type(wrapper).__name__ for wrapper in wrappers)
        raise NoModelError(
            f"Its wrappers ({names}) can be seen through for up to {MAX_WRAPPED_CELLS:,} states, "
            f"but there are {base.layout.cells.size:,}."
        )
    reading = _explored(env, Places(base.layout.cells.size, lambda _: int(base.state)))
    return replace(reading, model=reading.model and _on_grid(reading.model, base))


def _from_exploring(env: Env) -> Reading:
    base: Any = layers.layers(env)[-1]
    if not has_p_table(base):
        return _explored(env, None)
    count, first = int(base.observation_space.n), int(base.observation_space.start)
    check_size("Its P table", count, int(base.action_space.n), 1)
    check_p_table(base)
    if count > _LARGE_LAKE and is_plain_lake(env):
        return _checked(env, lake_table)
    return _explored(env, Places(count, lambda seen: int(seen) - first))


MODEL_READERS: list[Callable[[Env], Reading | None]] = [
    read_own_model,
    _from_grid,
    read_minigrid,
    read_blackjack,
    _from_exploring,
]
"""In order. None means "not mine", and ``NoModelError`` "mine, but not to be trusted"."""


def _explored(env: Env, places: Places | None) -> Reading:
    return _checked(env, partial(explore, places=places))


def _checked(env: Env, tabulate: Callable[[Env], Table]) -> Reading:
    with users_code():
        table = tabulate(env)
    model, payment = assemble(env, table)
    reading = Reading(payment, model)
    try:
        check_against_env(env, reading, steps=_CHECKED_STEPS, resets=_CHECKED_RESETS)
    except Contradiction as error:
        cause = "its seed, or on state or chance outside its attributes"
        if table.left_out:
            cause = f"what it names as bookkeeping ({', '.join(table.left_out)}), or on {cause}"
        raise NoModelError(f"It depends on {cause}: {error}.") from error
    return reading


def _read_grid(env: Env, base: GridEnv) -> Reading:
    """No step is taken, and observations are made on demand, so any size is quick."""
    declared = layers.declared_features(env)
    assert declared is not None
    assert declared.weights is not None
    model = base.layout.model(declared.weights, layers.usable_gamma(base))
    model = replace(model, time_limit=layers.time_limit(env))
    views: list[Any] = [w for w in layers.active_wrappers(env) if layers.is_stateless_view(w)]
    if views or not isinstance(base.view, IndexView):
        steps = [base.view.one, *(view.observation for view in reversed(views))]
        model = replace(model, observations=Observations(model.n_states, partial(_through, steps)))
    if base.spec:
        model = replace(model, name=layers.env_name(env))
    altered = not np.array_equal(declared.weights, base.weights)
    return Reading(replace(as_declared(declared), altered=altered), model)


def _through(steps: list[Callable[[Any], Any]], value: Any) -> Any:
    for step in steps:
        value = step(value)
    return value


def _on_grid(model: TabularModel, base: GridEnv) -> TabularModel:
    """Keep the layout, for pictures, unless the wrappers changed what an action does."""
    own = base.layout.model(base.weights, 0.0)

    def moves(of: TabularModel) -> Any:
        pairs = np.repeat(np.arange(len(of.offsets) - 1), np.diff(of.offsets))
        real = model.reachable[pairs // of.n_actions]
        entries = of.probabilities[real], (pairs[real], of.next_states[real])
        return sparse.csr_array(entries, shape=(len(of.offsets), of.n_states))

    alike = (model.n_states, model.n_actions) == (own.n_states, own.n_actions)
    if not alike or abs(moves(model) - moves(own)).max() > 1e-9:
        return model
    return replace(model, action_names=ACTION_NAMES, layout=base.layout)


def _sample_payment(env: Env) -> Payment:
    """With no model, a few random steps show whether the env pays what it declares."""
    declared, base = layers.declared_features(env), layers.layers(env)[-1]
    ours = type(base).__module__.startswith("vav_envs.")  # A subclass may pay in its own way.
    outcomes, numbers = [], []
    if not ours or layers.active_wrappers(env):
        # An env that cannot be sampled is taken at its word, which each rollout then checks.
        is_plain = not declared and all(
            layers.has_methods_of(wrapper, gym.Wrapper, ["step"])
            for wrapper in layers.active_wrappers(env)
        )
        count = _STEPS_FOR_PARTS if is_plain else _SAMPLED_STEPS
        with suppress(Exception), borrowed(env, time_limit=False), Beneath().listening(base) as own:
            for now in random_steps(env, count):
                reward = as_reward(now.rewards[-1])
                features = step_features(bool(declared and declared.in_info), reward, now.info)
                outcomes.append(Outcome(1.0, 0, False, reward, features, own.is_altered(reward)))
                numbers.append(numbers_in(now.info))
                if is_plain and not any(numbers):
                    break
    if not outcomes:
        return as_declared(declared)
    payment = settle_payment(declared, outcomes, complete=False)
    if payment.source != "reward":
        return payment
    parts = sampled_parts(env, numbers, np.array([outcome.reward for outcome in outcomes]))
    return replace(parts, altered=payment.altered) if parts else payment
