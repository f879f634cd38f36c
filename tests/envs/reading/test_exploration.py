import random
import time
import uuid
from datetime import datetime

import gymnasium as gym
import numpy as np
import pytest
from numpy.random import default_rng

from tests.brute_force import Grid, random_grid
from tests.envs.reading.steps import best_score, steps_of
from vav_envs import NoModelError, tabular_model
from vav_envs.reading.exploration import explore
from vav_envs.tabular.solver import solve

SHARED_GENERATOR = np.random.default_rng(0)
SWITCHES = {"on": False}


class Room(gym.Env):
    """Walk from (0, 0) to the far corner. `twist(env, reward)` may change what a step pays."""

    action_space = gym.spaces.Discrete(4)

    def __init__(self, twist=lambda env, reward: reward, side=5):
        self.observation_space = gym.spaces.Box(0, side, (2,), np.int64)
        self.twist, self.side = twist, side
        self.episodes, self.last_action = 0, None

    def reset(self, seed=None, options=None):
        super().reset(seed=seed)
        self.position, self.steps, self.has_key, self.trail = np.zeros(2, np.int64), 0, False, []
        self.episodes += 1
        return self.position, {}

    def step(self, action):
        self.position += [(-1, 0), (0, 1), (1, 0), (0, -1)][action]
        np.clip(self.position, 0, self.side - 1, out=self.position)
        self.steps += 1
        self.last_action = action
        self.trail.append(action)
        self.has_key |= self.at(0, self.side - 1)
        done = self.at(self.side - 1, self.side - 1)
        return self.position, self.twist(self, -1.0), done, self.steps >= 60, {}

    def at(self, row, column):
        return self.position.tolist() == [row, column]


def value_of(model, weights=None):
    return solve(model, model.weights if weights is None else weights, model.gamma).start_value


def test_counters_and_memories_that_change_nothing_do_not_stop_exploration():
    model = tabular_model(Room())
    assert len(model.states) == 24
    assert value_of(model) == pytest.approx(-(1 - 0.99**8) / 0.01)
    assert model.observation(7).tolist() == [1, 2]


@pytest.mark.parametrize(
    ("make", "cuts"),
    [
        (Room, lambda base, action: base.at(3, 4)),
        (Room, lambda base, action: action == 0),
        (lambda: gym.make("vav/Island-v0"), lambda base, action: base.state == 23),
        (lambda: gym.make("FrozenLake-v1"), lambda base, action: base.s == 14),
    ],
)
def test_a_truncation_that_is_no_time_limit_ends_the_episode_there(make, cuts):
    class Cutting(gym.Wrapper):
        def step(self, action):
            *step, truncated, info = self.env.step(action)
            return *step, truncated or cuts(self.unwrapped, action), info

    env = Cutting(make())
    model = tabular_model(env)
    assert model.truncated.any()
    assert model.terminated[model.truncated].all()
    assert model.time_limit == (60 if make is Room else 100)


def test_info_features_that_are_no_numbers_are_passed_over():
    class Labelled(Room):
        feature_names = ("row", "column")

        def step(self, action):
            return *super().step(action)[:4], {"features": {"row": 0}}

    assert tabular_model(Labelled(side=2)).feature_names == ("reward -1",)


def test_a_random_number_that_cannot_matter_does_not_stop_it_either():
    never = Room(lambda env, reward: -9 if env.np_random.random() < 0.0 else reward, side=3)
    assert tabular_model(never).weights.tolist() == [-1]


@pytest.mark.parametrize(
    ("happens", "chance"),
    [
        (lambda env: env.np_random.random() < 1e-4 and env.np_random.random() > 0.999, 1e-7),
        (lambda env: 0.5 <= env.np_random.random() <= 0.5 + 1e-9, 1e-9),
        (lambda env: env.np_random.random() > 1 - 1e-9, 1e-9),
        (lambda env: env.np_random.uniform() < 1e-30, 1e-30),
        (lambda env: np.random.random() < 1e-9, 1e-9),  # noqa: NPY002
        (lambda env: random.random() < 1e-9, 1e-9),
        (lambda env: random.Random().random() < 1e-9, 1e-9),
        (lambda env: default_rng().random() < 1e-9, 1e-9),
        (lambda env: env.action_space.sample() == 0, 0.25),
    ],
)
def test_a_disaster_too_rare_to_be_sampled_has_its_exact_chance(happens, chance):
    model = tabular_model(Room(lambda env, paid: -1e12 if happens(env) else paid, side=2))
    assert steps_of(model, 0, 0)[0, -1e12, False] == pytest.approx(chance, rel=1e-6, abs=0)


def test_randomness_in_an_env_that_the_env_holds_is_followed():
    def step_the_island(env, reward):
        env.island.reset(options={"state": 2})
        return reward - (env.island.step(1)[0] != 3)

    env = Room(step_the_island, side=2)
    env.island = gym.make("vav/Island-v0", slip=1e-9).unwrapped
    assert 0 < steps_of(tabular_model(env), 0, 0)[0, -2, False] <= 1e-9


def flip(env):
    SWITCHES["on"] ^= env.at(2, 0)


@pytest.mark.parametrize(
    ("extra", "reason"),
    [
        (lambda env: SHARED_GENERATOR.random() < 1e-9, "the global SHARED_GENERATOR"),
        (lambda env, own=np.random.default_rng(0): own.random() < 1e-9, "a default"),  # noqa: B008
        (lambda env: env.np_random.integers(10**9) == 0, "more than 5,000 ways"),
        (lambda env: env.np_random.random(), "a real number"),
        (lambda env: env.np_random.random() < env.np_random.random(), "a real number"),
        (lambda env: env.np_random.normal() > 9, "normal"),
        (lambda env: np.random.RandomState().rand() < 1e-9, "the system's"),
        (lambda env: np.random.mtrand._rand.random() < 1e-9, "a global one"),
        (lambda env: random.seed(3) or 0, "a seed of its own"),
        (lambda env: flip(env) or 0, "changes the global SWITCHES"),
        (lambda env: env.np_random_seed == 77_777, "depends on its seed"),
        (lambda env: env.episodes > 100_000, r"remembers Room\.episodes"),
        (lambda env: uuid.uuid4().int % 100_000 == 0, "the system's"),
        (lambda env: time.time_ns(), "outside its attributes"),
        (lambda env: datetime.now().microsecond, "outside its attributes"),
    ],
)
def test_what_cannot_be_followed_exactly_leaves_no_model(extra, reason):
    env = Room(lambda env, reward: reward - (env.at(2, 0) and extra(env)), side=3)
    with pytest.raises(NoModelError, match=reason):
        tabular_model(env)


def test_an_env_that_swallows_our_refusal_is_still_refused():
    def stubborn(env, reward):
        try:
            return float(env.np_random.random())
        except BaseException:
            return reward

    with pytest.raises(NoModelError, match="a real number"):
        tabular_model(Room(stubborn, side=2))


@pytest.mark.parametrize(
    ("bonus", "score"),
    [
        (lambda env: 20 * (env.has_key and env.at(2, 2)), 16),
        (lambda env: 100 * (env.steps == 55 and env.at(2, 2)), 45),
        (lambda env: 100 * (env.steps % 7 == 6 and env.at(2, 2)), 94),
        (lambda env: -env.steps, -14),
    ],
)
def test_hidden_state_and_the_clock_are_a_part_of_the_model(bonus, score):
    model = tabular_model(Room(lambda env, reward: reward + bonus(env), side=3))
    assert best_score(model) == score
    assert len(set(model.views[model.states])) == 8 < len(model.states)


def test_a_lock_that_random_walks_would_never_open_is_found():
    class Lock(gym.Env):
        observation_space, action_space = gym.spaces.Discrete(1), gym.spaces.Discrete(4)
        combination = (2, 0, 3, 1, 1, 3, 0, 2, 2, 1, 0, 3, 3, 1)

        def reset(self, seed=None, options=None):
            self.tumblers = {"set": np.zeros(2000, dtype=int)}
            return 0, {}

        def step(self, action):
            tumblers = self.tumblers["set"]
            tumblers[0] = (tumblers[0] + 1) * (action == self.combination[tumblers[0]])
            opened = tumblers[0] == len(self.combination)
            return 0, float(opened), opened, False, {}

    assert value_of(tabular_model(Lock())) == pytest.approx(0.99**13)


def test_a_door_in_a_large_map_that_opens_and_shuts_is_a_part_of_the_state():
    def toggle(env, reward):
        env.map[0] ^= env.at(0, 2) and env.last_action == 0
        return reward + 10 * (env.at(2, 2) and env.map[0])

    class Mapped(Room):
        def reset(self, **arguments):
            self.map[0] = 0
            return super().reset(**arguments)

    env = Mapped(toggle, side=3)
    env.map, env.legend = np.zeros(10_000, dtype=int), list(range(10_000))
    model = tabular_model(env)
    assert (best_score(model), model.assumes) == (5, ())


@pytest.mark.parametrize("made_in", ["__init__", "reset"])
def test_an_array_that_is_a_view_of_another_stays_one(made_in):
    class Sliced(gym.Env):
        observation_space, action_space = gym.spaces.Discrete(4), gym.spaces.Discrete(2)

        def __init__(self):
            self.state = np.zeros(2, dtype=int)
            self.place = self.state[1:]

        def reset(self, seed=None, options=None):
            if made_in == "reset":
                self.__init__()
            self.state[:] = 0
            return 0, {}

        def step(self, action):
            self.place += action
            return int(self.state[1]), -1, self.state[1] == 3, False, {}

    assert best_score(tabular_model(Sliced())) == -3


def test_totals_and_counts_that_nothing_reads_are_no_part_of_the_state():
    def keep_totals(env, reward):
        env.total = getattr(env, "total", 0) + reward
        env.seconds, env.roll = time.time() - 5, env.np_random.random()
        env.heat[tuple(env.position)] += 1
        return reward

    env = Room(keep_totals, side=3)
    env.heat = np.zeros((3, 3))
    assert len(tabular_model(env).states) == 8
    assert not env.heat.any()
    env.twist = lambda env, reward: keep_totals(env, reward) - (env.heat[1, 1] > 1e6)
    with pytest.raises(NoModelError, match=r"remembers Room\.heat"):
        tabular_model(env)


def test_one_rare_state_that_spoils_later_episodes_is_noticed():
    def curse(env, reward):
        env.cursed |= env.at(0, 8) and env.last_action == 0
        return reward - env.cursed

    env = Room(curse, side=9)
    env.cursed = False
    with pytest.raises(NoModelError, match=r"remembers .*Room\.cursed"):
        tabular_model(env)


class Returning(gym.Env):
    """Three steps from one of three starts. `begin(env)` picks it, and may look at the past."""

    observation_space, action_space = gym.spaces.Discrete(3), gym.spaces.Discrete(2)

    def __init__(self, begin, pay=lambda env: 0):
        self.begin, self.pay = begin, pay
        self.place, self.steps, self.tired = 0, 0, False

    def reset(self, seed=None, options=None):
        super().reset(seed=seed)
        self.place = int(self.begin(self))
        self.steps = 0
        return self.place, {}

    def step(self, action):
        paid = self.pay(self)
        self.steps, self.tired = self.steps + 1, bool(action)
        return self.place, paid, False, self.steps >= 3, {}


@pytest.mark.parametrize(
    "env",
    [
        Returning(lambda env: env.steps >= 2 and env.np_random.random() < 1e-6),
        Returning(lambda env: env.np_random.random() < 0.5 + 1e-3 * env.tired),
        Returning(lambda env: env.np_random.choice([0, env.tired, 2], p=[0.5, 1e-9, 0.5 - 1e-9])),
        Returning(
            lambda env: env.np_random.choice(3, p=[0.5, 1e-9, 0.5 - 1e-9]),
            lambda env: env.place == 1 and env.tired,
        ),
    ],
    ids=["its length", "a chance", "a rare start", "a reward after a rare start"],
)
def test_an_episode_that_depends_on_the_one_before_leaves_no_model(env):
    with pytest.raises(NoModelError, match="episodes are not alike"):
        tabular_model(env)


def test_a_layout_that_depends_on_the_seed_is_noticed():
    class Seeded(Room):
        def reset(self, seed=None, options=None):
            if seed is not None:
                self.pit = seed % 3
            return super().reset(seed=seed)

    with pytest.raises(NoModelError, match="depends on its seed"):
        tabular_model(Seeded(lambda env, reward: reward - env.at(1, env.pit)))


class Levelled(Room):
    def reset(self, seed=None, options=None):
        self.given, self.level = seed, (seed or 0) % 100_000
        if seed is not None:
            self.legacy = np.random.RandomState(seed)
            random.seed(seed)
        self.plain = random.Random(seed)
        return super().reset(seed=seed)


def test_a_seed_that_is_kept_must_never_be_read():
    def draws(env, reward):
        return reward - env.legacy.randint(2) * env.plain.randrange(2)

    assert best_score(tabular_model(Levelled(draws, side=2))) == -2.5
    with pytest.raises(NoModelError, match="depends on its seed"):
        tabular_model(Levelled(lambda env, reward: reward - (env.level == 77_777), side=2))


def test_exploration_stops_at_its_limit():
    with pytest.raises(NoModelError, match="more than 20 states"):
        explore(Room(), None, max_states=20)


class Point(gym.Env):
    """It always starts at rest. `move(place, action)` gives the next place."""

    observation_space = gym.spaces.Box(-np.inf, np.inf, (2,), np.float64)

    def __init__(self, move, actions, steps=None):
        self.move, self.action_space, self.last = move, gym.spaces.Discrete(actions), steps

    def reset(self, seed=None, options=None):
        self.place, self.steps = np.zeros(2), 0
        return self.place, {}

    def step(self, action):
        self.place, self.steps = np.array(self.move(self.place, action), float), self.steps + 1
        return self.place, -1.0, self.steps == self.last, False, {}


def swing(place, action):
    speed = place[1] + 0.1 * (action - 0.7) - 0.2 * np.sin(place[0])
    return place[0] + speed, speed


@pytest.mark.parametrize("actions", [2, 3, 9])
def test_a_real_valued_state_is_given_up_long_before_the_limit(actions, capsys):
    env = Point(lambda place, action: print() or swing(place, action), actions)
    with pytest.raises(NoModelError, match=r"holds real numbers.* varies most is Point\.place\.$"):
        tabular_model(gym.wrappers.TimeLimit(env, 200))
    assert len(capsys.readouterr().out) < 1_500


def lattice(step, side):
    ways = step * np.array([(0, 1), (1, 0), (0, -1), (-1, 0)])
    return lambda place, action: (place + ways[action]).clip(0, step * (side - 1)).round(9)


def towns(count):
    """Roads between points that lie anywhere."""
    rng = np.random.default_rng(0)
    points = [(0.0, 0.0), *map(tuple, rng.random((count - 1, 2)))]
    roads = {
        point: [points[(index + 1) % count], points[rng.integers(count)]]
        for index, point in enumerate(points)
    }
    return lambda place, action: roads[tuple(place)][action]


@pytest.mark.parametrize(
    ("env", "states"),
    [
        (Point(lattice(0.5, 20), 4), 400),
        (Point(lattice(0.1, 20), 4), 400),
        (Point(towns(300), 2), 300),
        (Point(swing, 2, steps=9), 511),
        (gym.wrappers.TimeLimit(Point(swing, 2), 9), 511),
    ],
    ids=["halves", "tenths", "towns", "short", "limited"],
)
def test_a_small_world_whose_state_holds_floats_keeps_its_model(env, states):
    assert len(tabular_model(env).states) == states


def test_an_envs_own_truncation_is_its_time_limit():
    class Hasty(Room):
        def step(self, action):
            return *super().step(action)[:3], self.steps >= 3, {}

    model = tabular_model(Hasty())
    assert (model.time_limit, model.truncated, len(model.states)) == (3, None, 24)
    assert best_score(model) == -3
    assert tabular_model(gym.wrappers.TimeLimit(Hasty(), 2)).time_limit == 2


def test_an_env_that_raises_has_no_model_and_the_error_is_quoted():
    with pytest.raises(NoModelError, match="ZeroDivisionError"):
        tabular_model(Room(lambda env, reward: reward / (not env.at(3, 3))))


@pytest.mark.parametrize("env_id", ["CartPole-v1", "MountainCar-v0", "Pendulum-v1"])
def test_continuous_envs_have_no_model(env_id):
    with pytest.raises(NoModelError, match=r"is random|not Discrete"):
        tabular_model(gym.make(env_id))


def test_a_box2d_env_is_not_blamed_for_an_error():
    pytest.importorskip("Box2D")
    with pytest.raises(NoModelError) as refusal:
        tabular_model(gym.make("LunarLander-v3"))
    assert "raised" not in str(refusal.value)


def test_discrete_observations_number_the_states_so_that_tables_fit():
    model = tabular_model(
        gym.wrappers.TransformObservation(
            Room(side=3), lambda at: 10 * at[0] + at[1], gym.spaces.Discrete(30)
        )
    )
    assert model.states.tolist() == [0, 1, 2, 10, 11, 12, 20, 21]
    assert model.observations is None


@pytest.mark.filterwarnings("ignore:.*precision lowered")
@pytest.mark.parametrize(
    ("env_id", "n_states"), [("deep-sea-treasure-v0", 62), ("fruit-tree-v0", 63)]
)
def test_mo_gymnasium_optima_lie_on_the_envs_own_pareto_front(env_id, n_states):
    env = pytest.importorskip("mo_gymnasium").make(env_id)
    model = tabular_model(env)
    front = np.array(env.unwrapped.pareto_front(0.99))
    assert len(model.states) == n_states
    for weights in np.random.default_rng(0).dirichlet(np.ones(front.shape[1]), 5):
        assert value_of(model, weights) == pytest.approx((front @ weights).max(), rel=1e-5)


def test_exploring_a_grid_blindly_finds_what_brute_force_does():
    class Blind(gym.Env):
        def __init__(self, inner, start):
            self.inner, self.start = inner.unwrapped, start
            self.observation_space, self.action_space = inner.observation_space, inner.action_space

        def reset(self, seed=None, options=None):
            return self.inner.reset(options={"state": self.start})

        def step(self, action):
            return *self.inner.step(action)[:4], {}

    rng = np.random.default_rng(0)
    for _ in range(6):
        grid, weights = random_grid(rng, 3), rng.normal(size=3)
        grid = Grid(grid.cells, grid.terminal, 0.0, grid.gamma)
        model = tabular_model(Blind(grid.env(weights), grid.live.argmax()))
        q_values = solve(model, model.weights, grid.gamma).q_values
        assert q_values[model.states] == pytest.approx(grid.q_values(weights)[model.states])
