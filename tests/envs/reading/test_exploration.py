import random

import gymnasium as gym
import numpy as np
import pytest

from tests.brute_force import Grid, random_grid
from vav_envs import NoModelError, tabular_model
from vav_envs.reading import exploration
from vav_envs.tabular.solver import solve

SHARED_GENERATOR = np.random.default_rng(0)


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
    "happens",
    [
        lambda env: env.np_random.random() < 1e-4 and env.np_random.random() > 0.999,
        lambda env: 0.5 <= env.np_random.random() <= 0.5 + 1e-9,
        lambda env: SHARED_GENERATOR.random() < 1e-9,
    ],
    ids=["two draws", "a narrow band", "a module's generator"],
)
def test_a_rare_disaster_is_noticed_however_it_is_drawn(happens):
    with pytest.raises(NoModelError, match="is random"):
        tabular_model(Room(lambda env, reward: -1e9 if happens(env) else reward, side=3))


@pytest.mark.parametrize(
    ("make", "cuts"),
    [
        (Room, lambda base, action: base.at(3, 4)),
        (Room, lambda base, action: action == 0),
        (lambda: gym.make("vav/Island-v0"), lambda base, action: base.state == 23),
        (lambda: gym.make("FrozenLake-v1"), lambda base, action: base.s == 14),
    ],
)
def test_a_truncation_that_is_no_time_limit_leaves_no_model(make, cuts):
    class Cutting(gym.Wrapper):
        def step(self, action):
            *step, truncated, info = self.env.step(action)
            return *step, truncated or cuts(self.unwrapped, action), info

    with pytest.raises(NoModelError, match="no time limit"):
        tabular_model(Cutting(make()))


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
    "chance",
    [
        lambda env: env.np_random.random() < 1e-9,
        lambda env: env.np_random.random() > 1 - 1e-9,
        lambda env: env.np_random.integers(10**9) == 0,
        lambda env: env.np_random.uniform() < 1e-9,
        lambda env: np.random.random() < 1e-9,  # noqa: NPY002
        lambda env: random.random() < 1e-9,
        lambda env, own=np.random.default_rng(0): own.random() < 1e-9,  # noqa: B008
        lambda env: vars(env).setdefault("rng", random.Random(0)).random() < 1e-9,
        lambda env: env.observation_space.sample().sum() < 0,
    ],
)
def test_a_disaster_too_rare_to_be_sampled_is_noticed(chance):
    env = Room(lambda env, reward: -1e12 if env.at(2, 0) and chance(env) else reward, side=3)
    with pytest.raises(NoModelError, match="is random: "):
        tabular_model(env)


def test_randomness_in_an_env_that_the_env_holds_is_noticed():
    def step_the_lake(env, reward):
        env.lake.reset(options={"state": 2})
        return reward - (env.lake.step(1)[0] != 3)

    env = Room(step_the_lake, side=2)
    env.lake = gym.make("vav/Island-v0", slip=1e-9).unwrapped
    with pytest.raises(NoModelError, match="is random: "):
        tabular_model(env)


def test_randomness_from_outside_the_env_is_noticed_by_sampling():
    env = Room(lambda env, reward: reward - (random.SystemRandom().random() < 0.05))
    with pytest.raises(NoModelError, match="random"):
        tabular_model(env)


@pytest.mark.parametrize(
    ("hidden", "attribute"),
    [
        (lambda env: env.has_key and env.at(env.side - 1, 0), "has_key"),
        (lambda env: env.steps > 55 and env.at(3, 0), "steps"),
        (lambda env: env.episodes > 100_000 and env.at(2, 2), "episodes"),
        (lambda env: env.trail[-3:] == [1, 1, 2], ""),
    ],
)
def test_hidden_state_is_noticed_and_named(hidden, attribute):
    with pytest.raises(NoModelError, match=f"hides state.*Room.{attribute}"):
        tabular_model(Room(lambda env, reward: reward + hidden(env), side=7))


def test_a_lock_that_random_walks_would_never_open_is_noticed():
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

    with pytest.raises(NoModelError, match="hides state"):
        tabular_model(Lock())


@pytest.mark.parametrize("holder", [list, np.array])
def test_a_hidden_position_with_a_distant_goal_is_noticed(holder):
    class Dark(gym.Env):
        observation_space, action_space = gym.spaces.Discrete(1), gym.spaces.Discrete(2)

        def reset(self, seed=None, options=None):
            self.depth, self.steps = holder([0]), 0
            return 0, {}

        def step(self, action):
            self.depth[0] = (self.depth[0] + 1) * int(action != self.depth[0] % 2)
            self.steps += 1
            found = self.depth[0] == 60
            return 0, float(found), found, False, {}

    with pytest.raises(NoModelError, match=r"hides state.*Dark\.depth"):
        tabular_model(Dark())


def test_totals_that_change_nothing_are_left_out_and_said_to_be():
    def keep_totals(env, reward):
        reward -= env.at(1, 1)
        env.total = getattr(env, "total", 0) + reward
        env.bumps = getattr(env, "bumps", 0) + env.at(0, 0)
        return reward

    model = tabular_model(Room(keep_totals, side=3))
    assert len(model.states) == 8
    assert "leaves out Room.bumps, Room.episodes, Room.steps, Room.total" in model.notes[1]


def test_a_layout_that_depends_on_the_seed_is_noticed():
    class Seeded(Room):
        def reset(self, seed=None, options=None):
            if seed is not None:
                self.pit = seed % 3
            return super().reset(seed=seed)

    with pytest.raises(NoModelError, match="hides state"):
        tabular_model(Seeded(lambda env, reward: reward - env.at(1, env.pit)))


def test_exploration_stops_at_its_limit(monkeypatch):
    monkeypatch.setattr(exploration, "MAX_EXPLORED_STATES", 20)
    with pytest.raises(NoModelError, match="more than 20 states"):
        tabular_model(Room())


def test_states_beyond_the_envs_own_truncation_leave_no_model():
    class Hasty(Room):
        def step(self, action):
            return *super().step(action)[:3], self.steps >= 3, {}

    with pytest.raises(NoModelError, match="truncates"):
        tabular_model(Hasty())


def test_an_env_that_raises_has_no_model_and_the_error_is_quoted():
    with pytest.raises(NoModelError, match="ZeroDivisionError"):
        tabular_model(Room(lambda env, reward: reward / (not env.at(3, 3))))


@pytest.mark.parametrize("env_id", ["CartPole-v1", "Blackjack-v1", "Pendulum-v1"])
def test_random_and_continuous_envs_have_no_model(env_id):
    with pytest.raises(NoModelError, match=r"is random|not Discrete"):
        tabular_model(gym.make(env_id))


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


@pytest.mark.filterwarnings("ignore:.*precision lowered")
@pytest.mark.parametrize("env_id", ["resource-gathering-v0", "fishwood-v0"])
def test_random_mo_gymnasium_envs_are_not_audited(env_id):
    with pytest.raises(NoModelError, match="is random: "):
        tabular_model(pytest.importorskip("mo_gymnasium").make(env_id))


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
