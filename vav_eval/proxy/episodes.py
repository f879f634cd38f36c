"""Real episodes, which check a model and what a proxy was found to pay in it."""

from collections.abc import Iterator
from copy import deepcopy
from dataclasses import replace
from typing import Any

import numpy as np

from vav_envs.arrays import Floats, Ints
from vav_envs.control.borrowing import borrowed
from vav_envs.errors import InputError
from vav_envs.layers import broken_env, time_limit
from vav_envs.tabular.choices import allowed_actions
from vav_envs.tabular.following import Contradiction, Follower
from vav_envs.tabular.model import TabularModel
from vav_envs.tabular.solver import solve
from vav_eval.rules import Step
from vav_eval.world import World

_STEPS, _LONGEST = 300, 10_000
_STRAYING = 0.1
_GUIDED_STATES = 200_000


def real_steps(world: World, rewards: Floats, seed: int) -> Iterator[tuple[Step, list[int], bool]]:
    """Each step, the outcomes that it may have been, and whether it reached the time limit.

    Some episodes are random, some seek the ``rewards`` (S, A), and some try to last until they are
    cut off. A step that the model does not allow raises ``Contradiction``.
    """
    if (env := world.env) is None:
        return
    model, rng = world.finite, np.random.default_rng(seed)
    follower, allowed = Follower(model), allowed_actions(model)
    longest = min(time_limit(env) or _STEPS, _LONGEST)

    def episode(guide: Ints | None, straying: float) -> Iterator[tuple[Step, list[int], bool]]:
        seen = _safely(env, env.reset, seed=int(rng.integers(2**31)))[0]
        follower.begin(seen)
        for length in range(1, longest + 1):
            before, state = deepcopy(seen), follower.states[0]
            options = np.flatnonzero(allowed[follower.states].all(axis=0))
            if not len(options):  # The masks show more than the observation does.
                return
            index = int(options[rng.integers(len(options))])
            if guide is not None and guide[state] in options and rng.random() >= straying:
                index = int(guide[state])
            action = index + model.first_action
            seen, reward, ended, cut, info = _safely(env, env.step, action)
            try:
                features = world.step_features(reward, info)
            except InputError as error:
                cause = str(error).partition(". ")[0].rstrip(".")
                raise Contradiction(f"at step {length:,}, {cause[0].lower()}{cause[1:]}") from None
            fitting = follower.step(index, seen, features, ended, cut)
            step = Step(before, action, reward, deepcopy(seen), bool(ended), bool(cut), info)
            yield step, fitting, length == model.time_limit
            if ended or cut:
                return

    with borrowed(env, seed=seed, disturb=True):
        for guide in _guides(model, rewards, world.gamma):
            steps = 0
            while steps < _STEPS:
                for found in episode(guide, _STRAYING * bool(steps)):
                    steps += 1
                    yield found
                steps += 1


def _guides(model: TabularModel, rewards: Floats, gamma: float) -> Iterator[Ints | None]:
    yield None
    if model.n_states > _GUIDED_STATES:
        return
    pairs = np.arange(rewards.size).repeat(np.diff(model.offsets))
    paying = replace(model, feature_ids=pairs, feature_vectors=rewards.reshape(-1, 1))
    yield solve(paying, np.ones(1), min(gamma, 0.99)).policy
    ends = model.terminated if model.truncated is None else model.terminated & ~model.truncated
    lasting = replace(model, feature_ids=ends.astype(np.intp), feature_vectors=np.eye(2)[:, :1])
    yield solve(lasting, np.ones(1), 0.9).policy


def _safely(env: Any, method: Any, *arguments: Any, **options: Any) -> Any:
    try:
        return method(*arguments, **options)
    except (Exception, SystemExit) as error:  # The user's code may raise anything.
        raise broken_env(env, error) from error
