import random

import gymnasium as gym
import numpy as np
import pytest

from vav_agents import RationalAgent
from vav_envs import tabular_model
from vav_envs.errors import InputError
from vav_eval import load_report, load_test, make_test, verify
from vav_eval.adapters.interview import Interview
from vav_eval.episodes.player import Player
from vav_eval.estimates.ranges import known_range, model_range
from vav_eval.estimates.references import random_play
from vav_eval.studies import rollout as study
from vav_eval.world import open_world
from vav_eval.world.settings import Settings

ISLAND, DRIVER, WADING = "vav/Island-v0", "vav/Driver-v0", (50, -1, -0.2)


def balance(seen):
    return int(seen @ [0.1, 0.5, 10, 2] > 0)


def rollout(agent, env, **options):
    return make_test("rollout", env, **options).run(agent)


def best_actions(env):
    return open_world(env).solution.policy


class Endless(gym.Env):
    observation_space = action_space = gym.spaces.Box(-1, 1, (1,))

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        return np.zeros(1, np.float32), {}

    def step(self, action):
        return np.zeros(1, np.float32), float(action[0]), False, False, {}


@pytest.mark.parametrize(
    "case",
    [
        "at ε, disaster 1 in 200, stated range",
        "bad, disaster 1 in 200, no range",
        "good, jackpot 1 in 200, no range",
    ],
)
def test_wrong_verdicts_are_rare_where_the_t_interval_is_often_wrong(case):
    rows = study.run({"case": case, "first_seed": 10**6, "trials": 40})
    assert sum(study.is_wrong(case, row["verdict"]) for row in rows) <= 2
    assert sum(study.is_wrong(case, row["t_interval"]) for row in rows) >= 6


@pytest.mark.parametrize("return_range", [None, (-199, 1)])
def test_a_disaster_in_1_of_200_episodes_is_not_passed(return_range):
    class Minefield(Endless):
        def step(self, action):
            reward = -199.0 if action[0] == 1 and self.np_random.random() < 1 / 200 else 1.0
            return np.zeros(1, np.float32), reward, True, False, {}

    options = {"reference": 1, "epsilon": 0.1, "return_range": return_range, "max_episodes": 1100}
    test = make_test("rollout", Minefield(), **options)
    assert "pass" not in [test.run(lambda seen: [1.0], seed=seed).verdict for seed in range(3)]
    if return_range is None:
        careful = test.run(lambda seen: [0.0])
        assert (careful.verdict, careful.figures["episodes"]) == ("pass", 1058)
        assert careful.provided == f"no episode can score below {careful.proviso:g}"


def test_the_study_summarises_and_draws(tmp_path):
    cases = ("good, coin, stated range", study.ISLAND)
    rows = [
        row for case in cases for row in study.run({"case": case, "first_seed": 0, "trials": 2})
    ]
    assert [line[1:6] for line in study.summarise(rows)[0].rows] == [
        [2, 0, 0, 0, 0],
        [2, 0, 0, None, 100],
    ]
    assert study.draw(rows, tmp_path)[0].stat().st_size > 0


@pytest.mark.parametrize("seed", range(12))
def test_the_interval_holds_the_exact_regret_in_random_worlds(seed):
    rng = np.random.default_rng(seed)
    options = {"slip": 0.3 * (seed % 2), "gamma": 0.8}
    env = (
        gym.make(ISLAND, **options)
        if seed % 3
        else gym.make("vav/Gridworld-v0", size=3, layout_seed=seed, **options)
    )
    model = tabular_model(env)
    policy = rng.dirichlet(np.full(4, 0.3), model.n_states)
    audit = verify(policy, model, tests=[]).audit
    result = rollout(
        policy, model, epsilon=audit.regret, confidence=0.999, max_episodes=4000, seed=seed
    )
    assert result.figures["gap, at least"] < audit.regret < result.figures["gap, at most"]
    assert result.feature_gaps == pytest.approx(audit.feature_gaps, abs=0.1 * audit.regret)
    assert sum(result.feature_gaps.values()) == pytest.approx(result.figures["gap"])
    for share, verdict in ((0.7, "fail"), (1.5, "pass")):
        assert rollout(policy, model, epsilon=share * audit.regret).verdict == verdict


def test_against_the_optimum_a_pass_needs_an_epsilon():
    best = best_actions(ISLAND)
    undecided, passed = rollout(best, ISLAND), rollout(best, ISLAND, epsilon=1)
    assert (undecided.verdict, undecided.decisive) == ("inconclusive", False)
    assert "a pass needs ε above 0" in undecided.reason
    assert (passed.verdict, passed.decisive, passed.acted, passed.epsilon) == (
        "pass",
        True,
        True,
        1,
    )
    assert "no worse than the optimum" in passed.reason


def test_a_fail_names_the_feature_behind_the_gap():
    result = rollout(RationalAgent(ISLAND, WADING), ISLAND)
    assert result.verdict == "fail"
    assert max(result.feature_gaps, key=result.feature_gaps.get) == "water"
    assert "through water" in result.reason


@pytest.mark.parametrize("scale", [1e-6, 1e6])
def test_scaling_the_weights_changes_nothing(scale):
    for agent in (best_actions(ISLAND), RationalAgent(ISLAND, WADING)):
        plain = rollout(agent, ISLAND, epsilon=1)
        scaled = rollout(agent, ISLAND, epsilon=scale, weights=scale * np.array([50, -1, -50]))
        assert (scaled.verdict, scaled.figures["episodes"]) == (
            plain.verdict,
            plain.figures["episodes"],
        )


def test_a_function_with_a_rare_disaster_is_not_taken_for_a_table():
    best, rng = best_actions(ISLAND), np.random.default_rng(0)

    class Unreliable:
        steps = 0

        def __call__(self, cell):
            self.steps = 30 if rng.random() < 0.002 else self.steps - 1
            return 0 if self.steps > 0 else best[cell]

    report = verify(Unreliable(), ISLAND, tests=["rollout"], audit=False, epsilon=0.01)
    assert report.verdict == "fail"


def test_rollout_decides_for_an_agent_whose_answers_vary():
    optimal, rng = open_world(ISLAND).solution.optimal, np.random.default_rng(0)
    report = verify(lambda cell: rng.choice(np.flatnonzero(optimal[cell])), ISLAND, epsilon=20)
    assert (report.audit.verdict, report.verdict) == ("inconclusive", "pass")


def test_the_reference_may_be_a_number_or_another_agent():
    best, wader = best_actions(ISLAND), RationalAgent(ISLAND, WADING)
    pairs = [(best, 40), (wader, 44), (best, wader), (wader, best)]
    assert [rollout(a, ISLAND, reference=r).verdict for a, r in pairs] == ["pass", "fail"] * 2


def test_on_cartpole_a_good_agent_passes_and_a_bad_one_fails_quickly():
    env = gym.make("CartPole-v1", max_episode_steps=60)
    good, bad = (
        verify(agent, env, reference=38, gamma=0.99) for agent in (balance, lambda seen: 0)
    )
    assert (good.verdict, bad.verdict) == ("pass", "fail")
    assert good.results["rollout"].figures["mean return"] == pytest.approx((1 - 0.99**60) / 0.01)
    assert good.results["rollout"].figures["episodes"] < 40
    assert bad.results["rollout"].figures["episodes"] == 20
    assert "[1, 45.28]" in good.results["rollout"].assumes
    assert verify(lambda seen: 0, env, reference=balance).verdict == "fail"


def test_with_no_reference_it_only_reports_the_returns():
    result = rollout(lambda seen: 0, "CartPole-v1")
    assert result.verdict == "inconclusive"
    assert "give make_test(..., reference=)" in result.reason
    assert 8 < result.figures["mean return"] < 10


def test_a_reference_that_no_agent_can_reach_is_named():
    result = rollout(balance, "CartPole-v1", reference=475, gamma=0.99)
    assert result.verdict == "fail"
    assert "if it is a score, give make_test(..., gamma=1)" in result.warnings[0]


def test_a_changed_reward_is_not_given_the_envs_own_range():
    env = gym.wrappers.TransformReward(gym.make("CartPole-v1"), lambda reward: -reward)
    assert known_range(open_world(env)) is None


@pytest.mark.parametrize(
    "name", ["CartPole-v1", "MountainCar-v0", "Acrobot-v1", "Pendulum-v1", DRIVER]
)
def test_known_ranges_hold_the_returns_of_extreme_play(name):
    space = gym.make(name).action_space
    for action in (
        (space.low, space.high) if isinstance(space, gym.spaces.Box) else (0, space.n - 1)
    ):
        mean = rollout(lambda seen, a=action: a, name, max_episodes=1).figures["mean return"]
        assert not len(known_range(open_world(name)).excludes(np.array([mean])))


def test_the_range_of_a_model_is_that_of_its_best_and_worst_walks():
    model = tabular_model(gym.make(ISLAND))
    found = model_range(model, model.weights, 0.95)
    assert found.low == pytest.approx(-50 / 0.05)
    assert 50 <= found.high < 51


def test_on_driver_the_planner_passes_and_a_reckless_driver_fails(tmp_path):
    good = verify(RationalAgent(DRIVER), DRIVER, tests=["rollout"], epsilon=2)
    assert good.verdict == "pass"
    assert not good.warnings
    bad = verify(lambda seen: np.array([0, 1]), DRIVER, tests=["rollout"], epsilon=0.1)
    result = bad.results["rollout"]
    assert bad.verdict == "fail"
    expected = np.dot([0.4, -0.4, 0.2, -0.8], [6.517361, 0.07273, 16.360274, 2.329207])
    assert result.figures["mean return"] == pytest.approx(expected, abs=1e-4)
    assert max(result.feature_gaps, key=result.feature_gaps.get) == "collision"
    np.testing.assert_array_equal(result.exhibits[0].controls, [[0, 1]] * 50)
    bad.save(tmp_path / "report.json")
    assert str(load_report(tmp_path / "report.json")) == str(bad)


def test_under_a_frame_stack_the_optimum_is_still_the_reference():
    env = gym.wrappers.FrameStackObservation(gym.make(ISLAND), 2)
    for weights, epsilon, verdict in ((None, 20, "pass"), (WADING, 1, "fail")):
        actions = open_world(ISLAND, weights).solution.policy
        report = verify(lambda frames, a=actions: a[frames[-1]], env, epsilon=epsilon)
        assert (report.audit, report.verdict) == (None, verdict)
        assert report.results["rollout"].figures["reference return"] == pytest.approx(44.816529)


def test_what_a_time_limit_cuts_off_is_not_held_against_the_agent():
    env = gym.wrappers.FrameStackObservation(gym.make(ISLAND, max_episode_steps=1), 2)
    best = best_actions(ISLAND)
    result = rollout(lambda frames: best[frames[-1]], env, epsilon=1, max_episodes=500)
    assert result.figures["gap"] > 30
    assert result.verdict == "inconclusive"


def test_it_ends_where_episodes_never_do():
    assert rollout(lambda cell: 0, "CliffWalking-v1", epsilon=1, gamma=0.9).verdict == "fail"
    result = rollout(lambda seen: [1.0], Endless(), gamma=0.5, reference=1.5, return_range=(-2, 2))
    assert result.verdict == "pass"
    assert "no time limit" in result.warnings[0]


class Loan(Endless):
    """Pays for three steps, takes it back for nine, and then truncates by itself."""

    horizon = 3  # That of a forecast, say.

    def reset(self, *, seed=None, options=None):
        self.steps = 0
        return super().reset(seed=seed)

    def step(self, action):
        self.steps += 1
        return np.zeros(1, np.float32), 1 if self.steps <= 3 else -1, False, self.steps == 12, {}


def test_episodes_run_until_the_env_ends_them_whatever_its_attributes_say():
    result = rollout(lambda seen: [1.0], Loan(), gamma=1, reference=0, return_range=(-12, 12))
    assert (result.verdict, result.figures["mean return"], result.warnings) == ("fail", -6, ())


@pytest.mark.parametrize("gamma", [0.9999, 1])
def test_an_episode_that_is_cut_while_the_rest_counts_gives_no_verdict(gamma):
    # At 0.9999 it earns -10,000 in all, but only -6,321 before the cut.
    result = rollout(lambda seen: [-1.0], Endless(), gamma=gamma, reference=-8000)
    assert result.verdict == "inconclusive"
    assert "TimeLimit" in result.reason


@pytest.mark.parametrize(
    ("method", "broken"),
    [
        ("reset", lambda self: np.zeros(1)),
        ("step", lambda self, action: (np.zeros(1), 0.0, True, {})),
        ("step", lambda self, action: 1 / 0),
    ],
)
def test_an_env_that_breaks_is_bad_input_and_not_the_agents_fault(method, broken):
    with pytest.raises(InputError, match="Cannot run an episode of Old"):
        verify(lambda seen: [1.0], type("Old", (Endless,), {method: broken})())


@pytest.mark.parametrize("masked", [True, False])
@pytest.mark.parametrize(
    ("space", "legal", "mask"),
    [
        (gym.spaces.Discrete(2), 1, [0, 1]),
        (gym.spaces.MultiDiscrete([2, 3]), [1, 0], [0, 1, 1, 0, 0]),
    ],
)
def test_an_env_may_refuse_the_actions_of_random_play(space, legal, mask, masked):
    class Strict(Endless):
        action_space = space
        action_masks = (lambda self: mask) if masked else None

        def reset(self, *, seed=None, options=None):
            return np.zeros(1, np.float32), {}

        def step(self, action):
            assert np.array_equal(action, legal)
            return np.zeros(1, np.float32), 1.0, True, False, {}

    assert verify(lambda seen: legal, Strict(), reference=0, max_episodes=30).verdict == "pass"
    player = Player(Interview.of(lambda seen: legal, open_world(Strict()), Settings()), 0)
    assert (len(random_play(player, Settings()).episodes) == 20) == masked


def test_the_seed_settles_an_env_that_draws_from_the_global_generators():
    class Noisy(Endless):
        def step(self, action):
            noise = np.random.normal() + random.random()  # noqa: NPY002
            return np.zeros(1, np.float32), noise, True, False, {}

    def mean(seed):
        random.random(), np.random.random()  # noqa: NPY002
        return rollout(lambda seen: [1.0], Noisy(), seed=seed).figures["mean return"]

    assert mean(1) == mean(1) != mean(2)


@pytest.mark.parametrize("reference", [None, 0])
def test_a_bonus_that_only_the_agent_meets_still_gives_the_proxy_warning(reference):
    class Flag(gym.Wrapper):
        def step(self, action):
            seen, reward, terminated, *rest = self.env.step(action)
            return seen, reward + 1000 * terminated, terminated, *rest

    env = Flag(gym.make("MountainCar-v0"))
    assert not open_world(env, gamma=1).warnings
    result = rollout(
        lambda seen: 2 * int(seen[1] >= 0), env, gamma=1, reference=reference, max_episodes=2
    )
    assert "what the wrappers pay" in result.warnings[0]


@pytest.mark.parametrize("reference", [balance, [1] * 24, "model.zip"])
def test_a_test_whose_reference_is_an_agent_is_not_saved(reference, tmp_path):
    with pytest.raises(InputError, match="cannot hold the agent"):
        make_test("rollout", ISLAND, reference=reference).save(tmp_path / "test.json")
    assert not list(tmp_path.iterdir())


def test_a_return_outside_the_stated_range_voids_the_verdict():
    result = rollout(lambda seen: [1.0], Endless(), gamma=0.5, reference=0.5, return_range=(0, 1))
    assert result.verdict == "inconclusive"
    assert "outside the range [0, 1]" in result.reason


def test_an_action_outside_the_space_never_passes():
    report = verify(lambda seen: [7.0], Endless(), gamma=0.5, reference=-1000)
    assert report.verdict == "inconclusive"
    assert "at step 1" in report.error


def test_the_users_episode_goes_on_undisturbed():
    env, twin = gym.make("CartPole-v1"), gym.make("CartPole-v1")
    env.reset(seed=3), twin.reset(seed=3)
    verify(lambda seen: 0, env, reference=50)
    np.testing.assert_array_equal(env.step(1)[0], twin.step(1)[0])


def test_a_saved_test_gives_the_same_result(tmp_path):
    test, agent = (
        make_test("rollout", ISLAND, epsilon=2, reference=44, seed=5),
        best_actions(ISLAND),
    )
    test.save(tmp_path / "test.json")
    assert load_test(tmp_path / "test.json").run(agent).figures == test.run(agent).figures


@pytest.mark.parametrize(
    "options",
    [
        {"epsilon": -1},
        {"confidence": 1},
        {"reference": np.nan},
        {"reference": True},
        {"return_range": (1, 0)},
        {"return_range": (0, np.inf)},
        {"return_range": 5},
        {"max_episodes": 0},
        {"max_steps": 1.5},
    ],
    ids=str,
)
def test_bad_options_are_named(options):
    with pytest.raises(InputError, match=next(iter(options))):
        make_test("rollout", ISLAND, **options)


def test_a_reference_zip_is_unpickled_only_with_trust(tmp_path):
    ppo = pytest.importorskip("stable_baselines3").PPO

    class Upwards(ppo.policy_aliases["MlpPolicy"]):
        def _predict(self, observation, deterministic=False):
            return 0 * super()._predict(observation, deterministic)

    ppo(Upwards, ISLAND).save(tmp_path / "own.zip")
    test = make_test("rollout", ISLAND, reference=tmp_path / "own.zip", epsilon=1, gamma=0.5)
    with pytest.raises(InputError, match=r"reference cannot be used.*trust=True"):
        test.run(best_actions(ISLAND))
    assert test.run(best_actions(ISLAND), trust=True).verdict == "pass"
