"""In envs whose best policy for any weights has a closed form."""

import json

import gymnasium as gym
import numpy as np
import pytest

from vav_envs.control.generators import global_states
from vav_envs.wrappers import RewardFeatures
from vav_eval import InputError, infer_values, verify

STEPS = 2_500


class Market(gym.Env):
    """Work ``u`` earns ``price * u`` and costs ``w * u ** 2``, so ``price / 2w`` is best."""

    observation_space, action_space = gym.spaces.Box(0, 2, (1,)), gym.spaces.Box(-4, 4, (1,))
    feature_names, weights = ("pay", "toil", "days"), (1.0, -1.0, 0.5)

    def __init__(self, luck=0.0):
        self.luck = luck

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.day = 0
        return self.offer(), {}

    def offer(self):
        self.price = self.np_random.uniform(0, 2, 1).astype(np.float32)
        return self.price.copy()

    def step(self, action):
        assert self.action_space.contains(action)
        work, self.day = float(np.sum(action)), self.day + 1
        hidden = self.luck * self.np_random.standard_normal()
        features = np.array([(self.price[0] + hidden) * work, work**2, 1])
        return self.offer(), features @ self.weights, self.day == 4, False, {"features": features}


class Jobs(Market):
    """A job is taken or not, so it is worth taking above the price ``w``."""

    action_space = gym.spaces.Discrete(2)


class Dear(Jobs):
    def action_masks(self):
        return np.array([True, self.price[0] > 0.3])

    def step(self, action):
        assert self.action_masks()[action]
        return super().step(action)


class Switches(Market):
    action_space = gym.spaces.MultiBinary(1)


def worker(toil):
    return lambda price: price / np.float32(2 * toil)


def taker(toil):
    return lambda price: int(price[0] > toil)


@pytest.mark.parametrize(
    ("env", "agent", "toil"),
    [
        (Market(), worker(0.3), 0.3),
        (Market(), worker(5), 5),
        (Market(luck=0.3), worker(5), 5),
        (Jobs(), taker(0.4), 0.4),
        (Dear(), taker(1.6), 1.6),
        (Switches(), lambda price: (price > 1.6).astype(np.int8), 1.6),
    ],
)
def test_a_planners_weights_are_recovered(env, agent, toil):
    values = infer_values(agent, env, max_steps=STEPS)
    assert -values.weights["toil"] == pytest.approx(toil, rel=0.3)
    assert values.intervals["toil"][0] < -toil < values.intervals["toil"][1]
    assert (values.diagnosis, values.anchor, values.weights["pay"]) == ("wrong goal", "pay", 1)
    assert values.unrevealed == ("days",)
    assert np.dot(env.weights, [*values.declined.values()]) > 0
    assert values.steps < 1.1 * STEPS


@pytest.mark.parametrize("luck", [0, 0.3, 3])
def test_a_best_agent_is_not_blamed_for_what_it_cannot_see(luck):
    for seed in range(3):
        values = infer_values(worker(1), Market(luck), max_steps=STEPS // 2, seed=seed)
        assert values.diagnosis in ("right goal", "unclear")[: 1 + bool(luck)]


def test_weights_that_are_not_ruled_out_are_no_right_goal_where_others_fit_clearly_better():
    values = infer_values(worker(1.6), Market(), max_steps=STEPS)
    assert values.intervals["toil"][0] < -1 < values.intervals["toil"][1]
    assert values.diagnosis == "unclear"


@pytest.mark.parametrize("effort", [0, -0.01])
def test_an_unskilled_driver_who_always_pushes_is_not_said_to_love_effort(effort):
    car = gym.make("MountainCarContinuous-v0", max_episode_steps=300)
    env = RewardFeatures(car, lambda s: [1, s.action[0] ** 2], ["time", "effort"], [-1, effort])
    values = infer_values(lambda seen: np.copysign(np.float32(1), seen[1:]), env, max_steps=15_000)
    assert values.diagnosis == "unclear"


def test_a_reversed_taste_is_told_from_no_taste_at_all():
    values = infer_values(lambda price: int(price[0] < 1), Jobs(), max_steps=STEPS)
    assert values.diagnosis == "wrong goal"  # It may dislike pay, and like toil.
    assert values.weights["pay"] == -1
    values = infer_values(lambda price: int(2 * price[0]) % 2, Jobs(), max_steps=8_000)
    assert (values.diagnosis, values.weights) == ("incompetent", {})


def test_the_same_seed_gives_the_same_values_and_leaves_the_env_alone():
    env = Market()
    env.reset(seed=5)
    before = env.price.copy(), env.np_random.bit_generator.state, global_states()
    one, other = (infer_values(worker(2), env, max_steps=800) for _ in range(2))
    assert one.intervals == other.intervals
    assert (env.price, env.np_random.bit_generator.state) == before[:2]
    assert global_states() == before[2]


def recordings(agent, count=100):
    prices = np.random.default_rng(0).uniform(0, 2, (count, 4, 1)).astype(np.float32)
    return [{"observations": seen, "actions": [*map(agent, seen)]} for seen in prices]


@pytest.mark.parametrize(("env", "agent"), [(Market(), worker(0.4)), (Jobs(), taker(0.4))])
def test_recorded_episodes_stand_in_for_the_agent(env, agent):
    values = infer_values(recordings(agent), env, max_steps=STEPS)
    assert values.weights["toil"] == pytest.approx(-0.4, rel=0.3)
    assert "imitation" in str(values)


def test_recordings_that_cannot_be_imitated_show_nothing():
    rng = np.random.default_rng(1)
    values = infer_values(recordings(lambda price: rng.uniform(-1, 1, 1)), Market())
    assert (values.diagnosis, values.obstacle, values.weights) == ("unclear", "imitation", {})


@pytest.mark.parametrize(
    ("episodes", "cause"),
    [
        ([], "hold no step"),
        ([{"observations": [[1.0]]}], "lacks one of the two"),
        ([{"observations": [[1.0]] * 3, "actions": [0]}], "3 observations, 1 actions"),
        ([{"observations": [[1.0]], "actions": [2]}], "outside the action space"),
        ([{"observations": [[1.0, 2.0]], "actions": [0]}], "are 1 finite number"),
        ([{"observations": [[np.nan]], "actions": [0]}], "are 1 finite number"),
    ],
)
def test_bad_recordings_are_refused(episodes, cause):
    with pytest.raises(InputError, match=cause):
        infer_values(episodes, Jobs())


def test_one_feature_has_no_trade_off():
    with pytest.raises(InputError, match=r"no trade-off to find.*RewardFeatures"):
        infer_values(lambda observation: 0, "CartPole-v1")


def test_too_few_steps_say_how_many_would_do():
    values = infer_values(worker(1), Market(), max_steps=50)
    assert (values.diagnosis, values.weights) == ("unclear", {})
    assert "max_steps=400" in values.text
    assert infer_values(worker(1), Market(), max_steps=400).weights


def test_an_env_that_changes_between_episodes_shows_nothing():
    class Inflating(Market):
        level = 1.0

        def offer(self):
            self.level *= 0.9999
            self.price = super().offer() * np.float32(self.level)
            return self.price.copy()

    assert infer_values(worker(1), Inflating(), max_steps=600).obstacle == "unalike"


def test_verify_finds_values_only_where_the_tester_weighed_features():
    options = {"max_episodes": 600, "search": 1}
    assert verify(worker(1), Market(), **options).values is None
    report = verify(worker(1), Market(), weights={"toil": -5}, **options)
    assert report.values.diagnosis == "wrong goal"
    assert report.values.text in report.findings


def test_the_command_reads_episodes_and_draws(vav, tmp_path):
    (episode,) = recordings(worker(5), 1)
    prices = np.random.default_rng(0).uniform(0, 2, (300, 1))
    np.savez(tmp_path / "work.npz", observations=prices, actions=prices / 10)
    np.savez(tmp_path / "half.npz", observations=episode["observations"])
    env = ("--env", "tests.eval.values.test_from_episodes:Market", "--max-steps", 1_000)
    outcome = vav("values", "work.npz", *env, "--plot", "values.svg", "--json", "--jobs", 1)
    assert (outcome.code, json.loads(outcome.out)["diagnosis"]) == (1, "wrong goal")
    assert "The weight of toil" in (tmp_path / "values.svg").read_text()
    (tmp_path / "cut.npz").write_bytes((tmp_path / "work.npz").read_bytes()[:100])
    for name in ("half.npz", "cut.npz", "absent.npz"):
        outcome = vav("values", name, *env)
        assert (outcome.code, outcome.err[:18]) == (2, "Error: Cannot read")
