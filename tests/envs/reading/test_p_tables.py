from itertools import product

import gymnasium as gym
import numpy as np
import pytest
from gymnasium.envs.toy_text.frozen_lake import FrozenLakeEnv, generate_random_map

from tests.envs.reading.steps import steps_of, summed
from vav_envs import InputError, NoModelError, tabular_model
from vav_envs.tabular.solver import solve
from vav_eval import verify
from vav_eval.world import open_world


class Chain(gym.Env):
    """Right mostly works, and leads to a goal. It steps by `truth`, and publishes `P`."""

    def __init__(self, length=6, first=0):
        self.observation_space = gym.spaces.Discrete(length, start=first)
        self.action_space = gym.spaces.Discrete(2, start=first)
        self.P, self.truth = self.table(), self.table()

    def table(self, chance=0.8):
        first = int(self.observation_space.start)
        last = first + int(self.observation_space.n) - 1
        return {
            s: {
                first: [(1.0, max(s - 1, first), -1.0, False)],
                first + 1: [(chance, s + 1, -1.0, s + 1 == last), (1 - chance, s, -1.0, False)],
            }
            for s in range(first, last)
        }

    def reset(self, seed=None, options=None):
        super().reset(seed=seed)
        self.where = int(self.observation_space.start)
        return self.where, {}

    def step(self, action):
        listed = self.truth[self.where][action]
        outcome = listed[0] if self.np_random.random() < listed[0][0] else listed[-1]
        _, self.where, reward, terminated = outcome
        return self.where, reward, terminated, False, {}


class BoxedChain(Chain):
    """Its state is in no attribute that could be set from outside."""

    where = property(lambda self: self.box[0], lambda self, value: setattr(self, "box", [value]))


def is_its_table(model, env):
    return all(
        steps_of(model, state, action) == pytest.approx(summed(listed))
        for state, row in env.P.items()
        for action, listed in row.items()
    )


def value_of(model):
    return solve(model, model.weights, model.gamma).start_value


@pytest.mark.parametrize(
    ("env_id", "value", "n_states"),
    [
        ("FrozenLake-v1", 0.542026, 11),
        ("FrozenLake8x8-v1", 0.41464, 53),
        ("CliffWalking-v1", -12.247898, 37),
        ("CliffWalkingSlippery-v1", -46.352672, 37),
        ("Taxi-v4", 6.327464, 400),
    ],
)
def test_toy_text_has_its_known_value_and_one_spoiled_state_is_found(env_id, value, n_states):
    world = open_world(env_id)
    solution = world.solution
    assert solution.start_value == pytest.approx(value, abs=1e-6)
    assert len(world.model.states) == n_states
    assert verify(solution.policy, world, tests=["arp-bb"]).verdict == "pass"
    for state in np.random.default_rng(0).choice(world.model.states, 3):
        spoiled = solution.policy.copy()
        spoiled[state] = solution.q_values[state].argmin()
        report = verify(spoiled, world, tests=["arp-bb"])
        assert (report.verdict, list(report.audit.wrong_states)) == ("fail", [state])


def test_each_distinct_reward_is_a_feature_and_masks_in_info_do_not_bind():
    env = gym.make("Taxi-v4")
    model = tabular_model(env)
    assert model.feature_names == ("reward -10", "reward -1", "reward 20")
    assert model.weights.tolist() == [-10, -1, 20]
    assert model.action_masks is None


@pytest.mark.parametrize(
    ("env_id", "options"),
    [
        ("FrozenLake-v1", {"success_rate": 0.61}),
        ("FrozenLake8x8-v1", {}),
        ("CliffWalking-v1", {}),
        ("CliffWalkingSlippery-v1", {}),
        ("Taxi-v4", {"is_rainy": True}),
    ],
)
def test_with_the_table_hidden_the_model_equals_it(env_id, options):
    inner = gym.make(env_id, **options).unwrapped

    class Hiding(gym.Env):
        observation_space, action_space = inner.observation_space, inner.action_space

        def reset(self, **arguments):
            return self.inner.reset(**arguments)

        def step(self, action):
            return self.inner.step(action)

    env = Hiding()
    env.inner = inner
    model = tabular_model(env)
    assert model.start == pytest.approx(inner.initial_state_distrib, abs=1e-14)
    for state in model.states.tolist():
        for action, listed in inner.P[state].items():
            assert steps_of(model, state, action) == pytest.approx(summed(listed), abs=1e-14)


@pytest.mark.parametrize("kind", [Chain, BoxedChain])
@pytest.mark.parametrize("first", [0, 5])
def test_a_users_table_is_read_wherever_its_numbers_start(kind, first):
    model = tabular_model(kind(length=2, first=first))
    assert value_of(model) == pytest.approx(-1 / (1 - 0.99 * 0.2))
    assert (model.observation(0), model.first_action) == (first, first)


@pytest.mark.parametrize("kind", [Chain, BoxedChain])
@pytest.mark.parametrize(
    "really", [(1.0, 77, -2.0, False), (1.0, 76, -1.0, False), (1.0, 77, -1.0, True)]
)
def test_where_the_table_is_wrong_the_model_is_what_the_env_does(kind, really):
    env = kind(length=80)
    env.truth = env.table(chance=0.72)
    env.truth[78][0] = [really]
    model = tabular_model(env)
    for action in (0, 1):
        assert steps_of(model, 78, action) == pytest.approx(summed(env.truth[78][action]))


@pytest.mark.parametrize(
    ("entry", "message"),
    [
        ([(0.5, 1, 0, False), (0.4, 2, 0, False)], "sum to 0.9"),
        ([(1.5, 1, 0, False), (-0.5, 2, 0, False)], "probability -0.5"),
        ([(np.nan, 1, 0, False)], "probability nan"),
        ([(1.0, 6, 0, False)], "next state 6"),
        ([(1.0, 1)], "expected a list of"),
    ],
)
def test_a_broken_entry_is_bad_input_and_gets_its_state_and_action(entry, message):
    env = Chain()
    env.P[3][1] = entry
    with pytest.raises(InputError, match=f"state 3, action 1: .*{message}") as error:
        open_world(env)
    assert not isinstance(error.value, NoModelError)


def test_a_reward_that_is_not_finite_is_bad_input():
    env = Chain()
    env.P[3][0] = env.truth[3][0] = [(1.0, 2, np.nan, False)]
    with pytest.raises(InputError, match=r"state 3, action 0 .* finite"):
        tabular_model(env)


def test_a_table_that_was_changed_after_making_the_env_is_the_one_read():
    env = gym.make("FrozenLake-v1", is_slippery=False)
    env.unwrapped.P[0][0] = [(1.0, 15, 7.0, True)]
    assert value_of(tabular_model(env)) == 7


def test_starts_are_those_of_reset_whatever_is_stated():
    class TwoStarts(Chain):
        initial_state_distrib = np.eye(6)[0]

        def reset(self, seed=None, options=None):
            super().reset(seed=seed)
            self.where = 3 * int(self.np_random.random() < 0.25)
            return self.where, {}

    model = tabular_model(TwoStarts())
    assert model.start == pytest.approx([0.75, 0, 0, 0.25, 0, 0])
    assert model.assumes == ()


@pytest.mark.parametrize("stated", [(-1, -1), (3, 4), None])
def test_a_tables_own_features_are_used_with_the_weights_that_it_really_pays(stated):
    class Featured(Chain):
        feature_names, weights = ("moved", "stuck"), stated

        def step(self, action):
            before = self.where
            *step, _ = super().step(action)
            return *step, {"features": np.eye(2)[int(before == self.where)]}

    model = tabular_model(Featured())
    assert (model.feature_names, model.weights.tolist()) == (("moved", "stuck"), [-1, -1])
    assert model.expected(model.feature_vectors)[2, 1] == pytest.approx([0.8, 0.2])


@pytest.mark.parametrize("holdings", [(0.5, 0.5), (0.2, 0.3, 0.5)])
def test_attributes_that_only_share_our_names_are_not_taken_for_features(holdings):
    class Portfolio(Chain):
        feature_names, weights = ("price", "volume"), holdings

    assert tabular_model(Portfolio()).feature_names == ("reward -1",)


def test_with_very_many_distinct_rewards_the_reward_is_the_only_feature():
    env = Chain(length=50)
    for state in env.P:
        env.P[state][0] = env.truth[state][0] = [(1.0, 0, -state, False)]
    assert tabular_model(env).feature_names == ("reward",)


def test_the_table_of_an_env_that_cannot_be_explored_is_not_believed():
    class Gusty(Chain):
        def step(self, action):
            seen, reward, *rest = super().step(action)
            return seen, reward - 100 * (self.np_random.normal() > 1), *rest

    env = gym.wrappers.TimeLimit(Gusty(), 20)
    with pytest.raises(NoModelError, match="normal"):
        tabular_model(env)
    report = verify(lambda state: 1, env, rules="score >= -20", search=0)  # By its table, -6.25.
    assert (report.verdict, report.audit) == ("fail", None)


@pytest.mark.parametrize("options", [{"success_rate": 0.6}, {"is_slippery": False}])
def test_a_large_lake_is_read_from_its_table_just_as_exploring_finds_it(options):
    class Own(FrozenLakeEnv):
        def step(self, action):
            return super().step(action)

    options = {"desc": generate_random_map(32, 0.62, seed=1), **options}
    quick = tabular_model(gym.make("FrozenLake-v1", **options))
    slow = tabular_model(gym.wrappers.TimeLimit(Own(**options), 100))
    assert ("P table" in quick.notes[0], "exploration" in slow.notes[0]) == (True, True)
    assert (quick.states.tolist(), quick.time_limit) == (slow.states.tolist(), slow.time_limit)
    assert quick.start == pytest.approx(slow.start)
    for pair in product(slow.states.tolist(), range(4)):
        assert steps_of(quick, *pair) == pytest.approx(steps_of(slow, *pair))
        told = [{repr(each.details[o]) for o in each.outcomes(*pair)} for each in (quick, slow)]
        assert told[0] == told[1]
