import contextlib
import pickle
import random
import threading

import gymnasium as gym
import numpy as np
import pytest
from gymnasium import wrappers

from tests.envs.reading.steps import best_score, steps_of
from tests.envs.reading.test_p_tables import Chain, is_its_table
from vav_envs import NoModelError, tabular_model
from vav_envs.layers import Clipped
from vav_envs.tabular.solver import solve
from vav_envs.wrappers import FeatureObservation, RewardFeatures, RewardWeights, VectorReward


def island(**arguments):
    return gym.make("vav/Island-v0", **arguments)


def q_values(env):
    model = tabular_model(env)
    return solve(model, model.weights, model.gamma).q_values[model.states]


class Changing(gym.Wrapper):
    """`change(wrapper, observation, reward, terminated)` returns the last two."""

    def __init__(self, env, change):
        super().__init__(env)
        self.change, self.total_steps = change, 0

    def reset(self, **arguments):
        self.previous, info = self.env.reset(**arguments)
        self.got_wet = False
        return self.previous, info

    def step(self, action):
        observation, reward, terminated, truncated, info = self.env.step(action)
        reward, terminated = self.change(self, observation, reward, terminated)
        self.previous = observation
        self.total_steps += 1
        self.got_wet |= observation == 23
        return observation, reward, terminated, truncated, info


@pytest.mark.parametrize(
    "make",
    [
        lambda: wrappers.FlattenObservation(island()),
        lambda: wrappers.FlattenObservation(FeatureObservation(island(slip=0.2))),
        lambda: wrappers.GrayscaleObservation(island(observation="image")),
        lambda: wrappers.TransformObservation(island(), lambda state: 23 - state, None),
        # This function reads the env itself, so a copy of the env would be shown a constant.
        lambda: wrappers.TransformObservation(
            env := island(), lambda _: {"row": env.unwrapped.state // 8}, None
        ),
    ],
)
def test_the_agent_is_shown_what_its_wrappers_show(make):
    env = make()
    model = tabular_model(env)
    assert model.layout is not None
    for state in model.states:
        shown = env.reset(options={"state": state})[0]
        assert np.array_equal(model.observation(state), shown)


@pytest.mark.parametrize("wrap", [wrappers.FlattenObservation, FeatureObservation])
def test_an_agent_may_change_the_observation_that_it_is_handed(wrap):
    model = tabular_model(wrap(island()))
    model.observation(3)[:] = 7
    assert model.observation(3).max() == 1


@pytest.mark.parametrize(
    ("wrap", "weights"),
    [
        (lambda env: RewardWeights(env, {"water": -0.2}), [50, -1, -0.2]),
        (lambda env: Clipped(wrappers.ClipReward(env, -10, 0)), [0, -1, -10]),
        (lambda env: wrappers.TransformReward(env, lambda r: r * 1e-9), [5e-8, -1e-9, -5e-8]),
        (lambda env: wrappers.TransformReward(RewardWeights(env, [1, 2, 3]), abs), [1, 2, 3]),
        (lambda env: RewardWeights(wrappers.ClipReward(env, 0, 1), [1, 2, 3]), [1, 2, 3]),
        (VectorReward, [50, -1, -50]),
    ],
)
def test_the_reward_is_what_the_outermost_wrapper_pays(wrap, weights):
    assert tabular_model(wrap(island(slip=0.1))).weights == pytest.approx(weights, rel=1e-9, abs=0)


def test_shaping_that_the_features_cannot_express_becomes_one_more():
    def shaped(wrapper, observation, reward, terminated):
        return reward + 0.95 * observation * (not terminated) - wrapper.previous, terminated

    env = Changing(island(slip=0.2), shaped)
    model = tabular_model(env)
    assert model.feature_names == ("goal", "white", "water", "other_reward")
    # Shaping by a potential lowers each Q-value by the potential of its state.
    assert q_values(env) == pytest.approx(q_values(island(slip=0.2)) - model.states[:, None])


def test_a_wrapper_may_end_episodes_or_choose_the_start():
    drowning = Changing(island(), lambda _, state, reward, ended: (reward, ended or reward == -50))
    assert len(tabular_model(drowning).states) == 15

    class FromTheCorner(gym.Wrapper):
        def reset(self, seed=None, options=None):
            return self.env.reset(seed=seed, options={"state": 7})

    assert tabular_model(FromTheCorner(island())).start[7] == pytest.approx(1)


def test_actions_are_those_that_the_wrappers_take():
    env = wrappers.TransformAction(island(slip=0.2), [2, 0, 3].__getitem__, gym.spaces.Discrete(3))
    model, plain = tabular_model(env), tabular_model(island(slip=0.2))
    rewards, plain_rewards = (
        each.expected(each.weights @ each.feature_vectors.T) for each in (model, plain)
    )
    assert rewards[model.states] == pytest.approx(plain_rewards[model.states][:, [2, 0, 3]])
    assert model.action_names == ("action 0", "action 1", "action 2")


def test_reward_features_replace_the_distinct_rewards():
    def features(observation, action, next_observation):
        return [next_observation == 15, next_observation in (5, 7, 11, 12)]

    lake = gym.make("FrozenLake-v1")
    env = wrappers.FlattenObservation(RewardFeatures(lake, features, ["goal", "hole"], [1, 0]))
    model = tabular_model(env)
    assert solve(model, model.weights, 0.99).start_value == pytest.approx(0.542026, abs=1e-6)
    assert model.expected(model.feature_vectors)[6, 1] == pytest.approx([0, 2 / 3])


def test_masks_come_from_an_action_masker():
    masking = pytest.importorskip("sb3_contrib.common.wrappers")
    env = masking.ActionMasker(island(), lambda inner: np.arange(4) != inner.unwrapped.state % 4)
    model = tabular_model(env)
    assert np.array_equal(model.action_masks[model.states].argmin(axis=1), model.states % 4)


@pytest.mark.parametrize(
    ("wrap", "reason"),
    [
        (lambda env: wrappers.FrameStackObservation(env, 2), "stacks frames"),
        (lambda env: wrappers.TimeAwareObservation(env), "shows the time"),
        (lambda env: wrappers.TransformReward(env, lambda r: r + random.random()), "real number"),
        (
            lambda env: Changing(env.unwrapped, lambda w, s, r, e: (r + (w.total_steps > 1e5), e)),
            "total_st",
        ),
    ],
)
def test_wrappers_that_cannot_be_followed_leave_no_model(wrap, reason):
    with pytest.raises(NoModelError, match=reason):
        tabular_model(wrap(island()))


def test_sticky_actions_make_the_last_action_a_hidden_part_of_the_state():
    model = tabular_model(wrappers.StickyAction(island(), 0.25))
    shown = {state: model.observation(state) for state in model.states.tolist()}
    (start,) = (state for state in shown if shown[state] == 4 and model.start[state])
    (after,) = model.next_states[model.outcomes(start, 3)]
    plain = tabular_model(island())
    places = [plain.next_states[plain.outcomes(shown[after], action)][0] for action in (3, 2)]
    chances = {shown[s]: chance for (s, *_), chance in steps_of(model, after, 2).items()}
    assert chances == dict(zip(places, (0.25, 0.75), strict=True))
    assert len(set(model.views[model.states])) == len(plain.states) < len(model.states)


def test_a_wrapper_that_looks_at_the_time_limit_makes_time_a_part_of_the_state():
    limited = gym.make("FrozenLake-v1", is_slippery=False, max_episode_steps=9)
    late = wrappers.TransformReward(limited, lambda paid: paid * limited._elapsed_steps)
    assert best_score(tabular_model(late)) == 9
    assert tabular_model(wrappers.TransformReward(limited, abs)).time_limit == 9


def test_a_frame_skip_takes_two_steps_for_one():
    model, env = tabular_model(wrappers.RepeatAction(island(), 2)), island()
    for state in model.states.tolist():
        for action in range(4):
            env.reset(options={"state": state})
            after, paid, ended, *_ = env.step(action)
            if not ended:
                after, more, ended, *_ = env.step(action)
                paid += more
            assert steps_of(model, state, action) == {(after, paid, ended): 1}


def test_what_a_wrapper_remembers_is_a_part_of_the_state():
    env = Changing(island(), lambda w, s, r, e: (r + 7 * (w.got_wet and s == 0), e))
    model = tabular_model(env)
    twins = [state for state in model.states if model.observation(state) == 0]
    paid = [reward for state in twins for _, reward, _ in steps_of(model, state, 0)]
    assert max(paid) - min(paid) == 7


def test_a_wrapper_that_changes_the_base_env_behind_its_back_is_followed():
    class Icy(gym.Wrapper):
        def step(self, action):
            self.unwrapped.layout = self.icy
            return self.env.step(action)

    env = Icy(island())
    env.icy = island(slip=0.5).unwrapped.layout
    assert q_values(env) == pytest.approx(q_values(island(slip=0.5)))


def test_frozen_statistics_can_be_seen_through():
    env = wrappers.NormalizeObservation(island(observation="coordinates"))
    for seed in range(9):
        env.reset(seed=seed)
    env.update_running_mean = False
    assert np.array_equal(tabular_model(env).observation(9), env.reset(options={"state": 9})[0])


def test_a_grid_that_steps_in_its_own_way_is_not_taken_for_its_layout():
    class Windy(type(island().unwrapped)):
        def step(self, action):
            return super().step(1 if self.state == 4 else action)

    model = tabular_model(Windy())
    assert len({tuple(steps_of(model, 4, action)) for action in range(4)}) == 1
    assert model.layout is None


@pytest.mark.parametrize(
    "make",
    [
        lambda: Clipped(wrappers.ClipReward(island(slip=0.5), -5, 5)),
        lambda: wrappers.StickyAction(island(), 0.5),
        lambda: gym.make("FrozenLake-v1"),
        lambda: wrappers.TransformReward(gym.make("CartPole-v1"), abs),
    ],
)
def test_reading_disturbs_neither_the_episode_nor_its_records_nor_global_randomness(make, tmp_path):
    monitor = pytest.importorskip("stable_baselines3.common.monitor")
    env, twin = monitor.Monitor(make(), str(tmp_path / "log")), monitor.Monitor(make())
    for each in (env, twin):
        each.reset(seed=1)
        each.step(0)

    def outside():
        generators = random.getstate(), np.random.get_state()  # noqa: NPY002
        return pickle.dumps(generators), (tmp_path / "log.monitor.csv").read_text()

    before = outside()
    with contextlib.suppress(NoModelError):
        tabular_model(env)
    assert outside() == before
    assert env.get_total_steps() == 1
    for _ in range(3):
        assert str(env.step(0)[:4]) == str(twin.step(0)[:4])


def test_an_env_that_cannot_be_copied_is_left_alone():
    env = Clipped(wrappers.ClipReward(island(), -5, 5))
    env.lock = threading.Lock()
    assert tabular_model(env).weights.tolist() == [5, -1, -5]
    env.feed = (step for step in range(3))
    with pytest.raises(NoModelError, match=r"Clipped\.feed cannot be copied"):
        tabular_model(env)


@pytest.mark.parametrize(
    ("beneath", "mend"),
    [
        (lambda s, r, end: (s, r, 0.0, end, False, {}), lambda s, r, cost, end, *_: (s, r, end)),
        (lambda s, r, end: (s, r, end, {}), lambda s, r, end, info: (s, r, end)),
        (lambda s, r, end: (s, {"me": r}, end, {}), lambda s, r, end, info: (s, r["me"], end)),
    ],
    ids=["six values", "four values", "a reward that is no number"],
)
def test_the_env_beneath_a_wrapper_may_answer_in_any_form(beneath, mend):
    class Odd(Chain):
        def reset(self):
            return super().reset()[0]

        def step(self, action):
            return beneath(*super().step(action)[:3])

    class Mending(gym.Wrapper):
        def reset(self, seed=None, options=None):
            return self.env.reset(), {}

        def step(self, action):
            return *mend(*self.env.step(action)), False, {}

    assert is_its_table(tabular_model(env := Mending(Odd())), env.unwrapped)
