"""Counts, logs and timers that an env reads, across its episodes too."""

import copy
import time
import uuid

import gymnasium as gym
import numpy as np
import pytest

from tests.envs.reading.test_claimed_tables import Loose, Paying, is_its_table
from tests.envs.reading.test_p_tables import Chain
from vav_envs import NoModelError, tabular_model

pytestmark = pytest.mark.usefixtures("short_checks")


class Keeping(Chain):
    def __init__(self, tell=lambda env: 0, fine=lambda env: 0, limit=None):
        super().__init__()
        self.tell, self.fine, self.limit = tell, fine, limit
        self.total = self.episodes = 0
        self.lengths = []

    def reset(self, **arguments):
        self.episodes, self.steps = self.episodes + 1, 0
        return super().reset(**arguments)

    def step(self, action):
        seen, reward, ended, _, _ = super().step(action)
        self.total, self.steps = self.total + 1, self.steps + 1
        if ended:
            self.lengths.append(1)
        cut = self.limit is not None and self.steps >= self.limit
        return seen, reward - self.fine(self), ended, cut, {"told": self.tell(self)}


@pytest.mark.parametrize(
    ("tell", "name"),
    [
        (lambda env: env.total % 1000 == 0 and f"step {env.total}", "Keeping.total"),
        (lambda env: 1 / env.episodes, "Keeping.episodes"),
        (lambda env: np.sum(env.lengths[-5:]), "Keeping.lengths"),
        (lambda env: f"{time.time():.1f}", "the time of day"),
        (lambda env: str(uuid.uuid4()), "a UUID"),
    ],
)
def test_what_only_tells_of_the_run_keeps_the_model_and_is_named(tell, name):
    model = tabular_model(env := Keeping(tell))
    assert is_its_table(model, env)
    assert f"never depends on {name}," in model.assumes[0]
    assert (env.total, env.episodes, env.lengths) == (0, 0, [])


@pytest.mark.parametrize(
    "fine",
    [
        lambda env: env.episodes > 10**12,
        lambda env: env.total % 1_000_003 == 0,
        lambda env: (env.total + np.int64(1)) % 1_000_003 == 0,
        lambda env: 30_000 < int(env.total) < 90_000,
        lambda env: env.episodes // 10_000 % 2,
        lambda env: {250: 1}.get(env.episodes, 0),
        lambda env: len(env.lengths) > 500,
        lambda env: time.time() % 1e6 < 1,
    ],
)
def test_what_changes_the_reward_late_or_seldom_leaves_no_model(fine):
    with pytest.raises(NoModelError):
        tabular_model(Keeping(fine=fine))


def test_a_count_that_is_printed_and_truncates_is_only_a_time_limit():
    model = tabular_model(env := Keeping(lambda env: f"{env.steps}", limit=12))
    assert is_its_table(model, env)
    assert (len(model.states), model.time_limit, model.assumes) == (len(env.P), 12, ())
    late = Keeping(lambda env: f"{env.steps}", lambda env: env.steps == 11, limit=12)
    assert tabular_model(late).time_limit is None


def test_a_wrapper_may_copy_a_count_in_the_info_of_a_claimed_table_but_not_pay_by_it():
    class Counting(Loose):
        total = 0

        def step(self, action):
            self.total += 1
            return *super().step(action)[:4], {"total": int(self.total)}

    env = Paying(Counting(), lambda base, info: 0 * len(copy.deepcopy(info)))
    assert "never depends on info['total']" in tabular_model(env).assumes[1]
    with pytest.raises(NoModelError, match=r"uses info\['total'\]"):
        tabular_model(Paying(Counting(), lambda base, info: info["total"] > 1e9))


def test_a_wrapper_over_an_env_that_counts_is_seen_through():
    env = gym.wrappers.TimeLimit(Keeping(lambda env: f"{env.total}"), 20)
    model = tabular_model(gym.wrappers.FlattenObservation(env))
    assert is_its_table(model, env.unwrapped)
    assert model.time_limit == 20
