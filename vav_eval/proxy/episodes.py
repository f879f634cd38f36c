"""Real episodes, which check a model and what a proxy was found to pay in it."""

from collections.abc import Iterator
from dataclasses import replace
from functools import partial

import numpy as np

from vav_envs.arrays import Floats, Ints
from vav_envs.control.borrowing import borrowed
from vav_envs.control.episode import Episode, copied, moments
from vav_envs.control.starts import Start
from vav_envs.errors import InputError
from vav_envs.layers import time_limit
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

    def choose(guide: Ints | None, straying: float, now: Episode) -> int:
        state, options = follower.states[0], np.flatnonzero(allowed[follower.states].all(axis=0))
        if not len(options):  # The masks show more than the observation does.
            now.over = True
            return 0
        index = int(options[rng.integers(len(options))])
        if guide is not None and guide[state] in options and rng.random() >= straying:
            index = int(guide[state])
        return index + model.first_action

    def episode(guide: Ints | None, straying: float) -> Iterator[tuple[Step, list[int], bool]]:
        start, seen = Start(int(rng.integers(2**31))), None
        for now in moments(env, partial(choose, guide, straying), start, longest):
            before, seen = seen, copied(now.observation)
            if not now.length:
                follower.begin(seen)
                continue
            action, reward, ends = now.actions[-1], now.rewards[-1], (now.terminated, now.truncated)
            try:
                features = world.step_features(reward, now.info)
            except InputError as error:
                cause = str(error).partition(". ")[0].rstrip(".")
                clause = f"at step {now.length:,}, {cause[0].lower()}{cause[1:]}"
                raise Contradiction(clause) from None
            fitting = follower.step(action - model.first_action, seen, features, *ends)
            step = Step(before, action, reward, copied(seen), *ends, now.info)
            yield step, fitting, now.length == model.time_limit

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
