"""Ways in which an episode can depend on those before it, too late or too seldom to be sampled."""

import functools
import itertools
import sys
import types
from collections import defaultdict

import gymnasium as gym
import numpy as np
import pytest
from minigrid.envs import EmptyEnv

from tests.envs.reading.steps import best_score
from tests.envs.reading.test_exploration import Room
from tests.envs.reading.test_own_model import Ring
from vav_envs import NoModelError, tabular_model
from vav_envs.reading.exploration import explore

LATE = 10**6
LEVELS = (episode > LATE for episode in itertools.count())
NUMBERS = itertools.count()
FOOD = [[0] * 9 + [1]] + [[0] * 10] * 9
HEAT = np.zeros(3)


class Walk(gym.Env):
    """Three steps, each of which costs the level that `choose(env)` gave at the reset."""

    observation_space, action_space = gym.spaces.Discrete(4), gym.spaces.Discrete(2)

    def __init__(self, choose, **attributes):
        vars(self).update(attributes, choose=choose)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.place, self.level = 0, self.choose(self)
        return 0, {}

    def step(self, action):
        self.place += 1
        return self.place, -float(self.level), self.place == 3, False, {}


def counted(env):
    counted.calls += 1
    return counted.calls > LATE


counted.calls = 0


@functools.wraps(counted)
def decorated(env):
    return decorated.__wrapped__(env)


def advance(settings):
    settings.episode += 1
    return settings.episode > LATE


def imported_late(env):
    import walk_settings

    walk_settings.episode += 1
    return walk_settings.episode > LATE


def settings():
    module = types.ModuleType("walk_settings")
    module.episode = 0
    return module


def widen(env):
    env.levels.n += 1
    return env.levels.n > LATE


def warm(env):
    HEAT[0] += 1
    return HEAT[0] > LATE


@pytest.mark.parametrize(
    ("env", "named"),
    [
        (Walk(lambda env: next(LEVELS)), "the global LEVELS"),
        (Walk(lambda env: next(NUMBERS) > LATE), "the global NUMBERS"),
        (Walk(counted), "an attribute of counted"),
        (Walk(decorated), "an attribute of counted"),
        (Walk(lambda env: advance(env.settings), settings=settings()), "the global episode"),
        (Walk(imported_late), "the global episode"),
        (Walk(warm), "the global HEAT"),
        (Walk(widen, levels=gym.spaces.Discrete(1)), r"Discrete\.n"),
        (Walk(lambda env: gym.Env.reset(env, seed=7) or 0), "a seed of its own"),
        (Walk(lambda env: next(env.levels), levels=iter([0] * 5_000 + [1])), r"Walk\.levels"),
        (Walk(lambda env: next(env.levels), levels=itertools.cycle([0] * 5_000 + [1])), "levels"),
    ],
)
def test_a_count_of_episodes_is_found_wherever_it_is_kept(env, named, monkeypatch):
    monkeypatch.setitem(sys.modules, "walk_settings", settings())
    with pytest.raises(NoModelError, match=named):
        tabular_model(env)


def test_a_class_attribute_that_a_step_makes_is_found_and_taken_away():
    class Counting(Walk):
        def step(self, action):
            type(self).steps = getattr(self, "steps", 0) + 1
            return super().step(action)

    with pytest.raises(NoModelError, match=r"changes Counting\.steps"):
        explore(Counting(lambda env: 0), None)
    assert not hasattr(Counting, "steps")


def test_a_layout_that_only_the_first_reset_draws_must_have_been_drawn():
    def choose(env):
        env.layout = env.layout or 1 + (env.np_random.random() < 1e-3)
        return env.layout

    with pytest.raises(NoModelError, match="reset it once beforehand"):
        tabular_model(env := Walk(choose, layout=None))
    env.reset(seed=0)
    assert best_score(tabular_model(env)) == -3


def test_an_array_outside_the_env_is_put_back():
    before = HEAT.copy()
    with pytest.raises(NoModelError):
        explore(Walk(warm), None)
    assert np.array_equal(HEAT, before)


def test_an_iterator_that_only_the_constructor_uses_does_not_matter():
    class Numbered(Walk):
        def __init__(self):
            super().__init__(lambda env: 1, first=next(LEVELS))

    assert best_score(tabular_model(Numbered())) == -3


def test_a_partial_function_outside_the_env_is_a_constant():
    level = functools.partial(max, 1)
    assert best_score(tabular_model(Walk(lambda env: level(0)))) == -3


def test_levels_that_are_read_from_a_file_leave_no_model(tmp_path):
    (tmp_path / "levels").write_text("0\n" * 5_000 + "1\n")
    with (tmp_path / "levels").open() as file:
        with pytest.raises(NoModelError, match=r"Walk\.file holds an open file"):
            tabular_model(Walk(lambda env: int(env.file.readline()), file=file))
        assert len(file.readlines()) == 5_001


class Schedule:
    episodes = 0


@pytest.mark.parametrize("make", [Schedule, lambda: defaultdict(int), lambda: np.zeros(1)])
def test_a_schedule_that_a_function_shares_with_the_env_is_one_object(make):
    def choose(env):
        if isinstance(env.schedule, Schedule):
            env.schedule.episodes += 1
        else:
            env.schedule[0] += 1
        return 0

    def harder(reward):
        return reward - ((shared.episodes if make is Schedule else shared[0]) > LATE)

    shared = make()
    with pytest.raises(NoModelError, match=r"episodes are not alike|changes the variable shared"):
        tabular_model(gym.wrappers.TransformReward(Walk(choose, schedule=shared), harder))


def test_a_map_that_a_reset_does_not_copy_stays_eaten():
    class Grazing(Room):
        def reset(self, **arguments):
            self.food = FOOD
            return super().reset(**arguments)

    def eat(env, reward):
        row, column = env.position
        found, env.food[row][column] = env.food[row][column], 0
        return reward + found

    with pytest.raises(NoModelError, match="changes the global FOOD"):
        tabular_model(Grazing(eat, side=10))
    assert FOOD[0][9] == 1


def test_a_rare_reset_that_looks_for_a_rare_ending_is_found():
    class Resuming(gym.Env):
        observation_space, action_space = gym.spaces.Discrete(300), gym.spaces.Discrete(1)
        place = 0

        def reset(self, *, seed=None, options=None):
            super().reset(seed=seed)
            start = int(self.np_random.integers(20))
            resumes = start == 7 and self.np_random.random() < 1e-3 and self.place == 250
            self.place = 250 if resumes else start
            return self.place, {}

        def step(self, action):
            self.place += 1
            return self.place, -1.0, self.place == 299, False, {}

    with pytest.raises(NoModelError, match=r"not alike: it remembers Resuming\.place"):
        tabular_model(Resuming())


def test_a_curriculum_that_reads_a_recorder_leaves_no_model():
    class Harder(gym.Wrapper):
        def step(self, action):
            seen, reward, *rest = self.env.step(action)
            return seen, reward - (len(self.env.return_queue) > 50), *rest

    with pytest.raises(NoModelError, match=r"RecordEpisodeStatistics\.return_queue"):
        tabular_model(Harder(gym.wrappers.RecordEpisodeStatistics(Walk(lambda env: 0))))


def test_a_wrapper_that_counts_a_recorders_summaries_may_keep_them_but_not_act_on_them():
    class Tallying(gym.Wrapper):
        def step(self, action):
            seen, reward, terminated, truncated, info = self.env.step(action)
            if "episode" in info:
                self.scores.append(info["episode"]["r"])
            return seen, reward - self.fine(), terminated, truncated, info

    env = Tallying(gym.wrappers.RecordEpisodeStatistics(Walk(lambda env: 1)))
    env.scores, env.fine = [], lambda: 0
    assert best_score(tabular_model(env)) == -3
    env.fine = lambda: len(env.scores) > LATE
    with pytest.raises(NoModelError, match=r'reads info\["episode"\]|not alike'):
        tabular_model(env)


@pytest.mark.parametrize("size", [10, 90_000])
@pytest.mark.parametrize("kind", [np.array, list])
def test_a_change_that_the_next_step_undoes_is_found_in_a_map_of_any_size(size, kind):
    class Flicker(Walk):
        def step(self, action):
            paid, self.map[0] = self.map[0], int(self.place == 1 and action == 0)
            return super().step(action)[0], float(paid), self.place == 3, False, {}

    def clear(env):
        env.map[0] = 0
        return 0

    assert best_score(tabular_model(Flicker(clear, map=kind([0] * size)))) == 1


def test_an_env_that_offers_its_model_must_name_what_it_carries_over():
    class Tiring(Ring):
        episodes = 0

        def reset(self, **arguments):
            self.episodes += 1
            return super().reset(**arguments)

    with pytest.raises(NoModelError, match=r"not alike: it remembers Tiring\.episodes"):
        tabular_model(Tiring())
    Tiring.bookkeeping = ("episodes",)
    assert tabular_model(Tiring()).n_states == 5


class Growing(EmptyEnv):
    wins = 0

    def step(self, action):
        result = super().step(action)
        Growing.wins += result[2]
        return result


class Adapting(EmptyEnv):
    def _gen_grid(self, width, height):
        super()._gen_grid(width, height)
        self.agent_dir = int(self.step_count == 5)


@pytest.mark.parametrize(
    ("kind", "reason"), [(Growing, r"changes Growing\.wins"), (Adapting, "reads the step_count")]
)
def test_a_minigrid_env_may_not_look_back_either(kind, reason):
    env = kind(size=5)
    env.step_count = 0
    with pytest.raises(NoModelError, match=reason):
        tabular_model(env)
    assert Growing.wins == 0


def test_a_count_in_a_class_can_be_named_as_bookkeeping():
    class Named(Growing):
        bookkeeping = ("wins",)

    assert tabular_model(Named(size=5)).assumes[0].endswith("bookkeeping: Growing.wins.")
    Growing.wins = 0
