"""Counts, logs and timers that an env keeps, across its episodes too."""

import time
from collections import Counter
from datetime import datetime
from types import SimpleNamespace

import gymnasium as gym
import numpy as np
import pytest

from tests.envs.reading.steps import best_score
from tests.envs.reading.test_exploration import Room
from tests.envs.reading.test_p_tables import Chain, is_its_table
from vav_envs import InputError, NoModelError, tabular_model
from vav_envs.reading.exploration import explore
from vav_eval import verify

LOG, STATS, STEPS = ["begun"], {"ends": Counter(a=1), "run": SimpleNamespace(lengths=[])}, 0


class Stats:
    def __init__(self):
        self.calls = 0


class Keeping(Chain):
    def __init__(self, tell=lambda env: 0, fine=lambda env: 0, limit=None):
        super().__init__()
        self.tell, self.fine, self.limit = tell, fine, limit
        self.total = self.episodes = 0
        self.lengths, self.stats = [], Stats()

    def reset(self, **arguments):
        self.episodes, self.steps = self.episodes + 1, 0
        return super().reset(**arguments)

    def step(self, action):
        seen, reward, ended, _, _ = super().step(action)
        self.total, self.steps = self.total + 1, self.steps + 1
        self.stats.calls += 1
        if ended:
            self.lengths.append(1)
        cut = self.limit is not None and self.steps >= self.limit
        return seen, reward - self.fine(self), ended, cut, {"told": self.tell(self)}


@pytest.mark.parametrize(
    ("tell", "name"),
    [
        (lambda env: env.total % 1000 == 0 and f"step {env.total}", "total"),
        (lambda env: 1 / env.episodes, "episodes"),
        (lambda env: np.sum(env.lengths[-5:]), "lengths"),
        (lambda env: setattr(env, "date", datetime.now()), "date"),
    ],
)
def test_what_is_read_is_left_out_only_once_the_env_names_it_as_the_reason_says(tell, name):
    env = Keeping(tell)
    fix = rf'Keeping\.{name}.* give Keeping the attribute bookkeeping = \("{name}",\)'
    with pytest.raises(NoModelError, match=fix):
        tabular_model(env)
    env.bookkeeping = (name,)
    model = tabular_model(env)
    assert is_its_table(model, env)
    assert model.details is None
    assert model.assumes == (
        f"What the env does never depends on its bookkeeping: Keeping.{name}.",
    )
    assert (env.total, env.episodes, env.lengths) == (0, 0, [])


def test_a_named_object_is_left_out_whole_and_a_pass_says_so():
    env = Keeping(lambda env: f"{env.stats.calls}")
    env.bookkeeping = ["stats"]
    report = verify(lambda state: 1, env, gamma=0.9, tests=[])
    assert report.verdict == "pass"
    assert "its bookkeeping: Keeping.stats." in " ".join(str(report).split())


def test_a_wrapper_names_its_own():
    class Counting(gym.Wrapper):
        bookkeeping, calls = ("calls",), 0

        def step(self, action):
            self.calls += 1
            return *self.env.step(action)[:4], {"call": str(self.calls)}

    model = tabular_model(env := Counting(gym.wrappers.TimeLimit(Chain(), 20)))
    assert is_its_table(model, env.unwrapped)
    assert model.time_limit == 20


def test_a_name_is_not_needed_for_what_is_proved_and_is_then_not_assumed():
    env = Keeping(limit=12)
    env.bookkeeping = ("total", "lengths", "steps")
    model = tabular_model(env)
    assert (model.time_limit, model.assumes) == (12, ())


def test_real_steps_refute_a_false_name():
    env = Keeping(fine=lambda env: env.total % 50 == 0)
    env.bookkeeping = ("total",)
    with pytest.raises(NoModelError, match=r"names as bookkeeping \(Keeping\.total\)"):
        tabular_model(env)


def test_one_name_without_its_comma_is_bad_input():
    env = Keeping()
    env.bookkeeping = "total"
    with pytest.raises(InputError, match=r'a tuple of names, as in \("total",\)'):
        tabular_model(env)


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
    ],
)
def test_what_changes_the_reward_late_or_seldom_leaves_no_model(fine):
    with pytest.raises(NoModelError, match="episodes are not alike"):
        tabular_model(Keeping(fine=fine))


def test_a_long_queue_of_levels_is_not_taken_for_a_log():
    class Levels(Chain):
        def reset(self, **arguments):
            self.queue = self.queue[1:] + self.queue[:1]
            return super().reset(**arguments)

        def step(self, action):
            seen, reward, *rest = super().step(action)
            return seen, reward - self.queue[0], *rest

    env = Levels()
    env.queue = [0] * 500 + [1] * 500
    with pytest.raises(NoModelError, match=r"remembers Levels\.queue"):
        tabular_model(env)


def test_a_timer_in_info_costs_only_the_infos():
    model = tabular_model(env := Keeping(lambda env: time.perf_counter_ns()))
    assert is_its_table(model, env)
    assert (model.details, model.assumes) == (None, ())


def test_a_count_that_is_printed_and_truncates_is_only_a_time_limit():
    model = tabular_model(env := Keeping(lambda env: f"{env.steps}", limit=12))
    assert is_its_table(model, env)
    assert (len(model.states), model.time_limit, model.assumes) == (len(env.P), 12, ())
    late = Keeping(lambda env: f"{env.steps}", lambda env: env.steps == 11, limit=12)
    assert tabular_model(late).time_limit is None


def test_a_set_of_visits_is_no_part_of_the_state_unless_it_is_read():
    def note(env, reward):
        env.visited.add(place := tuple(env.position))
        env.trail.extend(place)
        return reward

    env = Room(note, side=6)
    env.visited = set()
    assert len(tabular_model(env).states) == 35
    env.twist = lambda env, reward: note(env, reward) - (len(env.visited) > 35)
    with pytest.raises(NoModelError, match=r"Room\.visited"):
        tabular_model(env)


def test_a_log_of_one_episode_that_passes_the_limit_is_named():
    class Telling(Room):
        def step(self, action):
            return *super().step(action)[:4], {"trail": [*self.trail]}

    env = Telling(side=3)
    with pytest.raises(NoModelError, match=r'400 states.*bookkeeping = \("trail",\)'):
        explore(env, None, max_states=400)
    env.bookkeeping = ("trail",)
    model = tabular_model(env)
    assert (len(model.states), best_score(model), model.time_limit) == (8, -4, 60)


def test_what_cannot_be_copied_must_be_unused_or_named_whatever_it_is_called():
    class Images(list):
        def __deepcopy__(self, memo):
            return self

        def __reduce_ex__(self, protocol):
            raise TypeError("it is a handle")

    env = Keeping()
    env.images = Images()
    assert tabular_model(env).assumes == ()
    env.tell = lambda env: env.images.clear()
    with pytest.raises(NoModelError, match=r"Keeping\.images cannot be copied"):
        tabular_model(env)
    env.bookkeeping = ("images",)
    assert "Keeping.images" in tabular_model(env).assumes[0]


class Counted(Room):
    calls = 0


def add_to_a_global(env):
    global STEPS
    STEPS += env.steps


@pytest.mark.parametrize(
    ("write", "name"),
    [
        (lambda env: LOG.append(env.steps), "the global LOG"),
        (lambda env: STATS["run"].lengths.append(env.steps), "the global STATS"),
        (lambda env: setattr(Counted, "calls", Counted.calls + env.steps), r"Counted\.calls"),
        (add_to_a_global, "the global STEPS"),
    ],
)
def test_a_change_outside_the_attributes_leaves_no_model_and_is_undone(write, name):
    with pytest.raises(NoModelError, match=f"changes {name}.* Keep that in an attribute"):
        tabular_model(Counted(lambda env, paid: (env.at(2, 2) and write(env)) or paid, side=3))
    assert (LOG, STEPS, Counted.calls) == (["begun"], 0, 0)
    assert {"ends": {"a": 1}, "run": SimpleNamespace(lengths=[])} == STATS


def test_a_variable_that_is_set_in_one_step_and_read_in_a_later_one_leaves_no_model():
    key = 0

    def twist(env, reward):
        nonlocal key
        if env.at(0, 2):
            key = 1
        return reward + (env.at(2, 0) and key)

    with pytest.raises(NoModelError, match="variable key"):
        tabular_model(Room(twist, side=3))
