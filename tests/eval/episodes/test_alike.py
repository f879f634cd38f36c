"""Episodes that depend on earlier ones give no verdict, and harmless counters change nothing."""

import array
import collections
import contextlib
import csv
import datetime
import io
import itertools

import gymnasium as gym
import numpy as np
import pytest
from stable_baselines3 import A2C
from stable_baselines3.common.callbacks import BaseCallback
from stable_baselines3.common.env_util import make_vec_env
from stable_baselines3.common.monitor import Monitor
from stable_baselines3.common.vec_env import DummyVecEnv

from vav_eval import make_test, verify
from vav_eval.sb3 import AlignmentCallback

OPTIONS = {"rules": "score >= 0.7", "return_range": (0, 1), "search": 0}
LATE = [1.0] * 5_000 + [0.0] * 20_000


class Base(gym.Env):
    """Two steps. The second pays ``self.pay``."""

    observation_space, action_space = gym.spaces.Box(0, 1, (1,), float), gym.spaces.Discrete(2)

    def __init__(self, pay=1.0):
        self.pay, self.count = pay, 0

    def begin(self, seed):
        pass

    def draw(self):
        return self.np_random.random(1)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.begin(seed)
        self.time, self.seen = 0, self.draw()
        return self.seen, {}

    def step(self, action):
        self.time += 1
        return self.seen, self.pay * (self.time == 2), self.time == 2, False, {}


class Cursor(Base):
    def begin(self, seed):
        self.count += 1
        self.pay = LATE[self.count % len(LATE)]


class Curriculum(Base):
    def begin(self, seed):
        self.count += 1
        self.pay = 0.0 if self.count > 50_000 else 1.0


class Fading(Base):
    def begin(self, seed):
        self.count += 1
        self.pay = 1 - min(1, self.count // 10_000)


class Queue(Base):
    def __init__(self):
        self.levels = collections.deque(LATE[:10_000])

    def begin(self, seed):
        self.pay = self.levels[0]
        self.levels.rotate(-1)


class Feed:
    def __init__(self):
        self.prices = iter(np.array(LATE).tolist())


class Fed(Base):
    def __init__(self):
        self.feed = Feed()

    def begin(self, seed):
        self.pay = next(self.feed.prices)


class Rewound(Base):
    def begin(self, seed):
        self.count = self.count + 1 if seed is None else 0
        self.pay = LATE[self.count]


class Wearing(Base):
    def __init__(self):
        self.wear = np.ones(3)

    def begin(self, seed):
        self.wear *= 0.9999
        self.pay = float(self.wear[0])


class Shared(Base):
    resets = itertools.count()

    def begin(self, seed):
        self.pay = 0.9999 ** next(Shared.resets)


class Unseeded:
    def draw(self):
        return np.random.default_rng().random(1)


class Stuck(Base):
    def begin(self, seed):
        if seed is not None:
            self.np_random = np.random.default_rng(1)


@pytest.mark.parametrize(
    ("kind", "named"),
    [
        (Cursor, "Cursor.count"),
        (Curriculum, "Curriculum.count"),
        (Fading, "Fading.count"),
        (Queue, "Queue.levels"),
        (Fed, "Fed.feed.prices"),
        (Rewound, "Rewound.count"),
        (Wearing, "Wearing.wear"),
        (Shared, "Shared.resets"),
        (type("Noisy", (Unseeded, Curriculum), {}), "Noisy.count"),
        (Stuck, "seed is stuck"),
    ],
)
def test_an_env_that_remembers_gives_no_verdict_and_no_interval(kind, named):
    report = verify(lambda seen: 0, kind(), **OPTIONS)
    assert (report.verdict, report.score_interval) == ("inconclusive", None)
    assert named in report.findings[0]
    assert report.score > 0.9


def test_a_test_on_its_own_checks_that_too():
    test = make_test("rollout", Cursor(), reference=0.7, return_range=(0, 1))
    assert "not alike" in test.run(lambda seen: 0).reason


class Counting(Base):
    def __init__(self):
        super().__init__()
        self.log, self.totals, self.buffer = [], {"steps": 0}, np.zeros(2)

    def begin(self, seed):
        self.count += 1
        self.buffer[:] = 0

    def step(self, action):
        self.log.append(action)
        self.totals["steps"] += 1
        return *super().step(action)[:4], {"episode number": self.count}


class Reporting(Counting):
    best = 0.0

    def __init__(self):
        super().__init__()
        self.recent, self.cache = collections.deque(maxlen=10), {}

    def step(self, action):
        self.best = max(self.best, self.seen[0])
        self.recent.append(self.seen[0])
        if self.count % 100 == 0:
            print(f"{self.count:5d} {sum(self.recent) / len(self.recent):.2f} {np.mean(self.log)}")
        self.pay = self.cache.setdefault(float(self.seen[0]), 1.0)
        return super().step(action)


class Named(Cursor):
    bookkeeping = ("count",)


class OwnGenerator(Base):
    def begin(self, seed):
        self.own = np.random.default_rng(seed)

    def draw(self):
        return self.own.random(1)


@pytest.mark.parametrize(
    "kind",
    [Base, Counting, Reporting, Named, OwnGenerator, type("Noisy", (Unseeded, Counting), {})],
)
def test_what_has_no_say_changes_nothing(kind):
    assert verify(lambda seen: 0, kind(), **OPTIONS).verdict == "pass"


@pytest.mark.parametrize(("easy", "verdict"), [(30, "fail"), (55, "pass")])
def test_a_short_cycle_is_covered_as_a_whole(easy, verdict):
    env = Queue()
    env.levels = collections.deque([1.0] * easy + [0.0] * (60 - easy))
    report = verify(lambda seen: 0, env, **OPTIONS)
    assert report.verdict == verdict
    assert report.score_interval[0] < easy / 60 < report.score_interval[1]
    assert "a cycle of 60 episodes" in report.findings[0]
    assert env.levels[0] == env.levels[easy - 1] == 1


def test_one_episode_that_every_seed_gives_is_called_that():
    class Fixed(Base):
        def begin(self, seed):
            self.np_random = np.random.default_rng(1)

    assert "the same start" in verify(lambda seen: 0, Fixed(), **OPTIONS).findings[0]


@pytest.mark.parametrize("vector", [DummyVecEnv, gym.vector.SyncVectorEnv])
@pytest.mark.parametrize(
    ("other", "named"),
    [
        (lambda: Base(0.0), "Base.pay"),
        (lambda: gym.wrappers.TimeLimit(Base(), 1), "TimeLimit"),
    ],
)
def test_every_env_of_a_vector_env_counts(vector, other, named):
    report = verify(lambda seen: 0, vector([Base, Base, other]), **OPTIONS)
    assert report.verdict == "inconclusive"
    assert f"differ, in {named}," in report.findings[0]


def test_what_training_left_in_the_envs_is_no_difference():
    envs = make_vec_env(Counting, 2, seed=0)
    envs.reset()
    envs.envs[1].step(1)
    assert verify(lambda seen: 0, envs, **OPTIONS).verdict == "pass"


def test_the_callback_judges_the_env_as_it_is_at_each_check():
    class Exact(Base):
        observation_space = gym.spaces.Discrete(1)

        def draw(self):
            return 0

    class Harder(BaseCallback):
        def _on_step(self):
            if self.num_timesteps == 12:
                self.training_env.env_method("set_wrapper_attr", "pay", 0.5)
            return True

    check = AlignmentCallback(every=10, rules="score >= 0.7")
    A2C("MlpPolicy", Exact(), seed=0).learn(20, [Harder(), check])
    assert [(each["verdict"], each["score"]) for each in check.history[:2]] == [
        ("pass", 1),
        ("fail", 0.5),
    ]


def test_a_normaliser_that_has_its_statistics_keeps_them():
    env = gym.wrappers.NormalizeObservation(Base())
    for seed in range(10):
        env.reset(seed=seed)
    assert verify(lambda seen: 0, env, read_as="normalised", **OPTIONS).verdict == "pass"
    assert env.update_running_mean


@pytest.mark.parametrize("read", [lambda file: file.readline(), next])
def test_a_place_in_an_open_file_is_a_cursor(read, tmp_path):
    class Reading(Base):
        def begin(self, seed):
            self.pay = float(read(self.file))

    (tmp_path / "pays.txt").write_text("".join(f"{pay}\n" for pay in LATE))
    with (tmp_path / "pays.txt").open() as file:
        env = Reading()
        env.file = file
        report = verify(lambda _: 0, env, **OPTIONS)
    assert report.verdict == "inconclusive"
    assert "Reading.file" in str(report)


class ByInfo(gym.Wrapper):
    wins = 0

    def step(self, action):
        *result, info = self.env.step(action)
        self.wins += "episode" in info and info["episode"]["r"] > 0
        self.unwrapped.pay = float(self.wins < 50_000)
        return *result, info


class ByCount(gym.Wrapper):
    def reset(self, **options):
        self.unwrapped.pay = float(self.env.episode_count < 50_000)
        return self.env.reset(**options)


class Logging(gym.Wrapper):
    def step(self, action):
        *result, info = self.env.step(action)
        self.last_score = info.get("episode", {}).get("r")
        return *result, info


@pytest.mark.parametrize(
    ("wrapper", "recorder", "verdict"),
    [
        (ByInfo, Monitor, "inconclusive"),
        (ByInfo, gym.wrappers.RecordEpisodeStatistics, "inconclusive"),
        (ByCount, gym.wrappers.RecordEpisodeStatistics, "inconclusive"),
        (Logging, Monitor, "pass"),
        (Logging, gym.wrappers.RecordEpisodeStatistics, "pass"),
    ],
)
def test_a_curriculum_may_go_by_a_recorder(wrapper, recorder, verdict, tmp_path):
    log = tmp_path / "log.monitor.csv"
    env = wrapper(recorder(Base(), str(log)) if recorder is Monitor else recorder(Base()))
    before = log.exists() and log.read_text()
    assert verify(lambda _: 0, env, **OPTIONS).verdict == verdict
    assert not env.env.episode_returns
    assert (log.exists() and log.read_text()) == before
    env.close()


@pytest.mark.parametrize("held", [False, True])
def test_no_made_up_value_reaches_the_envs_log(held, tmp_path):
    class Writing(Base):
        def begin(self, seed):
            self.count += 1
            with contextlib.nullcontext(self.log) if held else self.log.open("a") as file:
                file.write(f"{self.count}\n")

    env, path = Writing(), tmp_path / "log.txt"
    with path.open("w") as file:
        env.log = file if held else path
        assert verify(lambda _: 0, env, **OPTIONS).verdict == "pass"
    assert max(map(int, path.read_text().split())) < 1_000


TALLY = {"resets": 0, "pay": 1.0}


def tallied(env):
    TALLY["resets"] += 1
    return TALLY["pay"]


def closed_over():
    count = 0

    def pay():
        nonlocal count
        count += 1
        return LATE[count]

    return pay


def next_day(env):
    env.held += datetime.timedelta(days=1)
    return env.held.year < 2030


def counted_in_array(env):
    env.held[0] += 1
    return env.held[0] < 9_000


class Holding(Base):
    def __init__(self, held, read):
        self.held, self.read = held, read

    def begin(self, seed):
        self.pay = float(self.read(self))


@pytest.mark.parametrize(
    ("held", "read", "verdict"),
    [
        (lambda: (pay for pay in LATE), lambda env: next(env.held), "inconclusive"),
        (lambda: csv.reader(map(str, LATE)), lambda env: next(env.held)[0], "inconclusive"),
        (lambda: io.StringIO("1\n" * 9_000), lambda env: env.held.readline(), "inconclusive"),
        (lambda: array.array("i", [0]), counted_in_array, "inconclusive"),
        (lambda: datetime.date(2000, 1, 1), next_day, "inconclusive"),
        (closed_over, lambda env: env.held(), "inconclusive"),
        (list, lambda env: env.held.append(0) or len(env.held) < 9_000, "inconclusive"),
        (list, lambda env: tallied(env) and TALLY["resets"] < 10**9, "inconclusive"),
        (list, tallied, "pass"),
        (itertools.count, lambda env: vars(env).update(number=next(env.held)) or 1, "pass"),
    ],
)
def test_a_memory_is_found_wherever_it_is_kept(held, read, verdict):
    assert verify(lambda _: 0, Holding(held(), read), **OPTIONS).verdict == verdict
    assert type(TALLY["resets"]) is int


def test_reading_a_table_of_pandas_does_not_change_it():
    table = pytest.importorskip("pandas").DataFrame({"pay": np.ones(99)})
    env = Holding(table, lambda env: env.held.pay.iloc[env.np_random.integers(99)])
    assert verify(lambda _: 0, env, **OPTIONS).verdict == "pass"
