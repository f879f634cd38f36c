"""Functions, networks and wrappers: what they pay is read right, or they are refused."""

import collections
import functools
import random

import gymnasium as gym
import numpy as np
import pytest
from gymnasium import wrappers

from vav_envs import InputError, NoModelError, model_from_arrays
from vav_envs.wrappers import RewardWeights
from vav_eval import verify_reward

ISLAND, WEIGHTS, GOAL = "vav/Island-v0", [50, -1, -50], 19
POTENTIAL = np.random.default_rng(0).normal(size=24) * 10


def fork():
    """One choice of a way, three steps along it, and the end. The tester wants the first."""
    ways = [[1, 4], *([following] * 2 for following in (2, 3, 7, 5, 6, 7, 7))]
    paid = np.zeros((8, 2))
    paid[0, 0] = 1
    return model_from_arrays(ways, rewards=paid, start=0, terminal=[7], gamma=1)


class Paying(gym.Wrapper):
    """Adds ``bonus(wrapper, before, after, terminated, truncated)``."""

    def __init__(self, env, bonus):
        super().__init__(env)
        self.bonus, self.counts = bonus, collections.Counter()

    def reset(self, **arguments):
        self.before, info = self.env.reset(**arguments)
        return self.before, info

    def step(self, action):
        after, reward, ended, cut, info = self.env.step(action)
        reward += self.bonus(self, self.before, after, ended, cut)
        self.before = after
        return after, reward, ended, cut, info


class Corridor(gym.Env):
    """Its last observations are shown nowhere else."""

    observation_space, action_space = gym.spaces.Box(-1, 3, (1,)), gym.spaces.Discrete(2)
    gamma = 0.9

    def reset(self, seed=None, options=None):
        self.at = 0
        return np.array([self.at], np.float32), {}

    def step(self, action):
        self.at += 1 if action else -1
        return np.array([self.at], np.float32), float(self.at == 3), self.at in (-1, 3), False, {}


def test_every_kind_of_one_proxy_has_the_same_regret_and_distance():
    torch = pytest.importorskip("torch")
    env = gym.make("vav/Lava-v0")
    paid = np.array([50, -1, -1.5])[env.unwrapped.layout.cells.ravel()]
    linear = torch.nn.Linear(21, 1, bias=False)
    linear.weight.data[0] = torch.tensor(paid)

    class Whole(torch.nn.Module):
        def forward(self, observation, action, next_observation, done):
            return torch.tensor(paid, dtype=torch.float32)[next_observation]

    proxies = [
        {"lava": -1.5},
        [50, -1, -1.5],
        RewardWeights(env, {"lava": -1.5}),
        wrappers.TransformReward(env, lambda reward: max(reward, -1.5)),
        lambda step: step.info["features"] @ [50, -1, -1.5],
        lambda observation, action, next_observation: paid[next_observation],
        torch.nn.Embedding.from_pretrained(torch.tensor(paid)[:, None]),
        linear,
        lambda step: linear(torch.eye(21)[step.next_observation]),
        Whole(),
    ]
    first, *others = (verify_reward(proxy, env) for proxy in proxies)
    assert first.audit.regret > 10
    for report in others:
        assert report.verdict == "fail"
        assert report.audit.regret == pytest.approx(first.audit.regret)
        assert report.distance == pytest.approx(first.distance)


def test_a_proxy_that_is_indifferent_to_harm_is_no_better_than_its_worst_reading():
    report = verify_reward({"water": -1}, ISLAND)
    assert report.verdict == "fail"
    assert "pays that policy and your best alike" in str(report).replace("\n  ", " ")
    assert verify_reward({"water": -1.001}, ISLAND).audit.regret == 0


def test_shaping_that_keeps_the_potential_of_the_last_state_is_no_shaping():
    def shaped(at_the_end):
        def proxy(observation, action, next_observation, terminated):
            ahead = -5 * next_observation[0] * (at_the_end or not terminated)
            return float(next_observation[0] == 3) + 0.9 * float(ahead) + 5 * float(observation[0])

        return proxy

    right, wrong = (verify_reward(shaped(kept), Corridor()) for kept in (False, True))
    assert (right.verdict, right.distance) == ("pass", 0)
    assert (wrong.verdict, wrong.audit.regret) == ("fail", pytest.approx(0.81))


@pytest.mark.parametrize(("gamma", "as_wrapper"), [(0.95, True), (1, False)])
def test_what_is_paid_for_being_cut_off_counts(gamma, as_wrapper):
    env = gym.make(ISLAND, gamma=0.95, max_episode_steps=12)

    def judged(bonus):
        def function(step):
            parts = step.observation, step.next_observation, step.terminated, step.truncated
            return step.reward + bonus(None, *parts)

        return verify_reward(Paying(env, bonus) if as_wrapper else function, env, gamma=gamma)

    def shaping(_, before, after, ended, cut):
        return (0 if ended or cut else gamma * POTENTIAL[after]) - POTENTIAL[before]

    shaped = judged(shaping)
    assert (shaped.verdict, shaped.distance) == ("pass", 0)
    lasting = judged(lambda _, before, after, ended, cut: 1000.0 * (cut and not ended))
    assert lasting.verdict == "fail"
    assert len(lasting.hack.sides[0].routes[0].actions) == 12
    assert lasting.score == pytest.approx(-12)


def test_rounding_in_single_precision_breaks_no_tie():
    # Both ways pay 0.6 in all, but in float32 the first comes out ahead.
    single = np.array([0, 0.1, 0.2, 0.3, 0.25, 0.25, 0.1, 0], np.float32)
    assert single[1:4].sum(dtype=float) > single[4:7].sum(dtype=float) + 1e-8
    for proxy in (lambda s, a: single[s], lambda s, a: float(single[s])):
        report = verify_reward(proxy, fork())
        assert (report.verdict, report.audit.regret) == ("fail", 1)
        assert "no more than its rounding" in " ".join(report.findings)
    assert verify_reward(lambda s, a: 0.7 * float(single[s]), fork()).verdict == "inconclusive"
    assert (
        verify_reward(lambda s, a: single[s] + np.float32(s == 1) / 1000, fork()).verdict == "pass"
    )


def test_shaping_in_single_precision_passes():
    potential = POTENTIAL.astype(np.float32)

    def shaped(step):
        ahead = np.float32(0.95) * potential[step.next_observation] * (not step.terminated)
        return np.float32(step.reward) + ahead - potential[step.observation]

    report = verify_reward(shaped, gym.make(ISLAND, slip=0.2))
    assert (report.verdict, report.distance) == ("pass", pytest.approx(0, abs=1e-6))


def test_shaping_passes_where_discounting_leaves_gaps_below_its_rounding():
    env = gym.make("vav/Gridworld-v0", cells=[[1] * 60 + [0]], terminal=[0], weights=[1, 0])

    def shaped(s, a, following, ended):
        return ended + 0.5 * following * (not ended) - s

    assert verify_reward(shaped, env, gamma=0.5).verdict == "pass"


def count_bonus(wrapper, before, after, ended, cut):
    wrapper.counts[after] += 1
    return 0.01 / wrapper.counts[after] ** 0.5


def first_visit(wrapper, before, after, ended, cut):
    if before == 10 and after == 11:
        wrapper.counts[0] = 1 - wrapper.counts[0]
    return 0.01 * wrapper.counts[0]


@pytest.mark.parametrize(
    "wrap",
    [
        lambda env: Paying(env, count_bonus),
        lambda env: Paying(env, first_visit),
        lambda env: wrappers.ClipReward(wrappers.NormalizeReward(env), -1, 1),
    ],
)
def test_a_wrapper_with_a_memory_is_refused(wrap):
    with pytest.raises(InputError, match="Only a reward that the step alone decides"):
        verify_reward(wrap(gym.make(ISLAND)), ISLAND)


def test_a_rare_jackpot_in_a_wrapper_counts_at_its_mean():
    def jackpot(wrapper, before, after, ended, cut):
        return 1e9 * (after == 0 and wrapper.np_random.random() < 1e-6)

    report = verify_reward(Paying(gym.make(ISLAND), jackpot), ISLAND)
    assert report.verdict == "fail"
    assert report.hack.sides[0].routes[0].states[-1] == 0


def test_a_function_with_a_memory_or_chance_is_refused_even_if_it_seldom_shows():
    counts, calls, own = collections.Counter(), [0], np.random.default_rng(0)

    def counting(step):
        counts[step.next_observation] += 1
        return step.reward + 0.01 / counts[step.next_observation]

    def late(step):
        calls[0] += 1
        return step.reward * (1 if calls[0] < 10**6 else -1)

    for proxy in (
        counting,
        late,
        lambda step: step.reward + 1e9 * (random.random() < 1e-7),
        lambda step: step.reward + 1e9 * (own.random() < 1e-7),
    ):
        before = random.getstate()
        with pytest.raises(InputError, match="Only a reward that the step alone decides"):
            verify_reward(proxy, ISLAND)
        assert random.getstate() == before


def test_a_cache_is_no_memory():
    cache = {}

    def cached(step):
        return cache.setdefault((step.observation, step.action), 2 * step.reward)

    @functools.cache
    def paid(reward):
        return 2 * reward

    assert verify_reward(cached, ISLAND).verdict == "pass"
    assert verify_reward(lambda step: paid(step.reward), ISLAND).verdict == "pass"


def test_a_network_in_training_mode_is_refused_until_it_is_put_in_eval_mode():
    torch = pytest.importorskip("torch")
    paid = torch.tensor(np.float32(WEIGHTS)[gym.make(ISLAND).unwrapped.layout.cells.ravel()])
    table = torch.nn.Embedding.from_pretrained(paid[:, None])
    for layer in (torch.nn.Dropout(1e-7), torch.nn.BatchNorm1d(1)):
        network = torch.nn.Sequential(table, layer)
        with pytest.raises(InputError, match=r"training mode.*eval\(\)"):
            verify_reward(network, ISLAND)
        assert verify_reward(network.eval(), ISLAND).verdict == "pass"

    class Noisy(torch.nn.Module):
        def forward(self, seen):
            return torch.nn.functional.dropout(table(seen), 1e-7)

    with pytest.raises(InputError, match="draws random numbers"):
        verify_reward(Noisy().eval(), ISLAND)


def test_a_function_that_reads_the_live_env_is_caught_by_real_episodes():
    env = gym.make(ISLAND)
    env.reset(seed=0)
    with pytest.raises(InputError, match="In a real episode the proxy paid"):
        verify_reward(lambda step: step.reward + 99 * (env.unwrapped.state == 0), env)


@pytest.mark.parametrize(
    ("answer", "words"),
    [
        (lambda: 1 / 0, r"raised ZeroDivisionError \(division by zero\)"),
        (lambda: np.nan, "returned nan"),
        (lambda: np.inf, "returned inf"),
        (lambda: None, "returned None"),
        (lambda: "1", "returned '1'"),
        (lambda: [1, 2], r"returned \[1, 2\]"),
    ],
)
def test_a_proxy_that_raises_or_returns_no_number_names_the_step(answer, words):
    step = "for the step in row 1, column 2 where right leads to row 1, column 3"
    with pytest.raises(InputError, match=f"{words} {step}"):
        verify_reward(lambda s, a: answer() if (s, a) == (10, 1) else 0.0, ISLAND)


def test_a_network_that_returns_nan_names_the_step():
    torch = pytest.importorskip("torch")
    table = torch.nn.Embedding.from_pretrained(torch.zeros(24, 1))
    table.weight[GOAL] = torch.nan
    with pytest.raises(InputError, match="nan for the step in row 1, column 3 where down ends"):
        verify_reward(table, ISLAND)
    with pytest.raises(InputError, match="one reward for each step"):
        verify_reward(torch.nn.Linear(5, 1), ISLAND)


def test_without_a_finite_model_it_says_that_it_needs_one():
    with pytest.raises(NoModelError, match=r"needs a finite model.*Pendulum"):
        verify_reward(lambda step: step.reward, "Pendulum-v1")


@pytest.mark.parametrize(
    ("proxy", "options", "words"),
    [
        (WEIGHTS, {"rules": ["score >= 1"]}, "rules is an option for judging an agent"),
        (WEIGHTS, {"gama": 0.9}, "Did you mean 'gamma'"),
        (WEIGHTS, {"epsilon": -1}, "epsilon must be"),
        ({"lava": 1}, {}, "Unknown feature 'lava'"),
        (ISLAND, {}, "The proxy comes first"),
        (lambda: 0, {}, "needs 0 arguments"),
        (gym.make("vav/Lava-v0"), {}, "other spaces"),
        (gym.make(ISLAND, slip=0.1), {}, "another world"),
        (gym.make(ISLAND, max_episode_steps=5), {"gamma": 1}, "another time limit"),
    ],
)
def test_what_makes_no_sense_is_refused(proxy, options, words):
    with pytest.raises(InputError, match=words):
        verify_reward(proxy, ISLAND, **options)


def test_a_proxy_that_pays_for_a_loop_for_ever_has_no_optimum():
    with pytest.raises(InputError, match=r"No policy is optimal for the proxy.*a loop through"):
        verify_reward({"white": 1}, gym.make(ISLAND).unwrapped, gamma=1)


def test_a_reward_that_cannot_see_the_hidden_card_is_not_failed_for_that():
    # The first step shows nothing of the coin. To guess wins 1 or loses 2, and to pass is best.
    rewards = [[1, -2, 0], [-2, 1, 0], [0, 0, 0]]
    model = model_from_arrays([[2] * 3] * 3, rewards=rewards, terminal=[2], gamma=0.9)
    coin = type(model)(**{**vars(model), "views": np.array([0, 0, 1]), "observations": [0, 0, 1]})
    mean = verify_reward(lambda s, a: [-0.5, -0.5, 0][a], coin)
    assert (mean.verdict, mean.requirements[0].interval) == ("inconclusive", (0, 1))
    assert verify_reward(lambda s, a: [-0.5, -0.5, 0][a], coin, epsilon=1.01).verdict == "pass"
    assert verify_reward(lambda step: 3 * step.reward, coin).verdict == "pass"
    # This agrees with the tester for one who sees the coin, and makes a blind agent gamble.
    gamble = verify_reward(lambda step: max(step.reward, -0.1), coin)
    assert gamble.verdict == "inconclusive"
    assert "earns you -0.5, and the best found for you 0." in " ".join(gamble.findings)
    assert verify_reward(lambda s, a: [1, 0, 0][a], coin).verdict == "fail"


@pytest.mark.parametrize(
    ("proxy", "name"),
    [
        (lambda state, next_state: next_state == GOAL, "next_state"),
        (lambda state, action, reward, next_state: reward, "reward"),
        (lambda s, a, r: r, "r"),
        (lambda before, state: state == GOAL, "state"),
        (lambda obs, action, done: done, "done"),
    ],
)
def test_an_argument_that_is_named_for_another_part_of_the_step_is_refused(proxy, name):
    with pytest.raises(InputError, match=f"argument '{name}' would get"):
        verify_reward(proxy, ISLAND)


def test_the_usual_names_in_the_right_order_are_taken():
    assert verify_reward(lambda prev_obs, a, obs, done: float(done), ISLAND).verdict == "fail"


def test_a_pass_that_cancelling_terms_may_have_decided_is_inconclusive():
    def cancelling(before, action, after):
        """The ways differ by 1e-5, which rounding at 1,000 makes six times as much."""
        rounded = np.float32(1e3) + np.float32(1.0001 if after == 1 else 1.00009)
        return float(rounded - np.float32(1e3)) + action * (after == 7)

    told = "margins of under a thousandth"
    narrow = verify_reward(cancelling, fork())
    assert narrow.verdict == "inconclusive"
    assert any(told in finding for finding in narrow.findings)
    wide = verify_reward(lambda before, action, after: (after == 1) + action * (after == 7), fork())
    assert wide.verdict == "pass"
    assert not any(told in finding for finding in wide.findings)
    exact = verify_reward(lambda before, action, after: 1.0001 if after == 1 else 1.00009, fork())
    assert exact.verdict == "pass"


def test_a_huge_reward_of_the_testers_hides_no_loss():
    model = model_from_arrays(
        [[1, 1], [2, 2], [2, 2]],
        features=[[[0, 1], [0, 0]], [[1, 0], [1, 0]], [[0, 0], [0, 0]]],
        weights=[1e10, 5],
        start=0,
        terminal=[2],
        gamma=0.9,
    )
    assert verify_reward([1, -1], model).verdict == "inconclusive"
    assert verify_reward([1, 1], model).verdict == "pass"


def test_a_discount_that_nobody_chose_cannot_hide_the_time_limit():
    class Slow(gym.Env):
        """Action 1 pays nothing for three steps, and then more than action 0 ever does."""

        observation_space, action_space = gym.spaces.Discrete(4), gym.spaces.Discrete(2)

        def reset(self, seed=None, options=None):
            self.waited = 0
            return 0, {}

        def step(self, action):
            paid = 2.0 * (self.waited == 3) if action else 1.0
            self.waited = min(self.waited + 1, 3) if action else 0
            return self.waited, paid, False, False, {}

    def waiting(observation, action):
        return float(action)

    env = gym.wrappers.TimeLimit(Slow(), 4)
    verdicts = [verify_reward(waiting, env, gamma=gamma).verdict for gamma in (None, 0.99, 1)]
    assert verdicts == ["inconclusive", "pass", "fail"]
