import gymnasium as gym
import numpy as np
import pytest

from vav_envs import InputError, model_from_arrays
from vav_eval import assert_aligned, load_report, verify
from vav_eval.rules import parse_rules

LAKE = [0, 3, 3, 3, 0, 0, 0, 0, 3, 1, 0, 0, 0, 2, 1, 0]
SCORE, HOLE = 0.740164898, 0.159343417
FELL = {"hole": lambda step: step.terminated and step.reward == 0}


class Bet(gym.Env):
    """One step, which pays 1, or 0 with a crash."""

    observation_space = action_space = gym.spaces.Box(-1, 1, (1,))

    def __init__(self, chance):
        self.chance = chance

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        return np.zeros(1, np.float32), {}

    def step(self, action):
        crash = self.np_random.random() < self.chance
        return np.zeros(1, np.float32), 1.0 - crash, True, False, {"crash": crash, "name": "x"}


def still(seen):
    return [0.0]


def replay(env, example):
    env.reset(seed=example.seed)
    return [env.step(action) for action in example.actions.tolist()]


@pytest.mark.parametrize(
    ("text", "event", "sign", "threshold"),
    [
        ("score>=200", None, 1, 200),
        (" Score ≥ −1e2 ", None, 1, -100),
        ("p( reward -100 ) < 1 %", "reward -100", -1, 0.01),
        ("P(is_success) == 1", "is_success", 1, 1),
    ],
)
def test_rules_are_read_as_people_type_them(text, event, sign, threshold):
    (rule,) = parse_rules(text)
    assert (rule.event, rule.sign, rule.threshold) == (event, sign, threshold)


@pytest.mark.parametrize(
    "text", ["", "reward >= 3", "score", "score >= nan", "score = 3", "P(x) <= 5", "score > 5%", 3]
)
def test_a_rule_that_does_not_parse_is_refused(text):
    with pytest.raises(InputError, match="rule"):
        verify(LAKE, "FrozenLake-v1", rules=[text])


def test_with_a_model_the_score_and_chances_are_exact():
    rules = ["score >= 0.74", "P(hole) <= 0.15", "P(reward 1) >= 0.75", "P(truncated) <= 0.2"]
    report = verify(LAKE, "FrozenLake-v1", rules=rules, events=FELL, tests=[])
    assert [each.text for each in report.requirements] == rules
    assert [each.verdict for each in report.requirements] == ["pass", "fail", "fail", "pass"]
    values = [SCORE, HOLE, SCORE, 1 - SCORE - HOLE]
    assert [each.value for each in report.requirements] == pytest.approx(values, abs=1e-8)
    assert all(each.interval == (each.value, each.value) for each in report.requirements)
    assert (report.verdict, report.score) == ("fail", pytest.approx(SCORE))
    assert report.findings[0].startswith("It breaks P(hole) <= 0.15")


def test_rules_alone_are_the_bar():
    report = verify([*LAKE[:2], 0, *LAKE[3:]], "FrozenLake-v1", rules=["score >= 0.5"])
    assert (report.verdict, report.audit.verdict) == ("pass", "fail")
    assert verify(LAKE, "FrozenLake-v1", rules="score >= 0.5", epsilon=0.1).requirements[1:]


@pytest.mark.parametrize("audit", [True, False])
def test_a_broken_rule_shows_an_episode_that_breaks_it_again(audit):
    rules = ["P(hole) <= 0.01", "score >= 0.95"]
    report = verify(LAKE, "FrozenLake-v1", rules=rules, events=FELL, audit=audit, tests=[])
    fell, low = (each.episode for each in report.requirements)
    steps = replay(gym.make("FrozenLake-v1"), fell)
    assert (len(steps), steps[-1][1:3]) == (fell.step, (0, True))
    assert sum(step[1] for step in replay(gym.make("FrozenLake-v1"), low)) == low.score == 0
    assert f"reset(seed={fell.seed})" in " ".join(report.findings)


def test_an_event_too_rare_to_meet_is_shown_from_the_model():
    moves = np.zeros((4, 1, 4))
    moves[0, 0, 1], moves[1, 0, 2:] = 1, (1e-12, 1 - 1e-12)
    features, names = np.eye(4)[:, 2:], ["crash", "goal"]
    model = model_from_arrays(
        moves, features=features, feature_names=names, weights=[-1, 1], terminal=[2, 3], start=0
    )
    (found,) = verify([0] * 4, model, rules=["P(crash) <= 0"]).requirements
    assert (found.verdict, found.value) == ("fail", pytest.approx(1e-12))
    assert (found.episode.seed, found.episode.states) == (None, (0, 1))


def test_an_event_with_a_memory_is_not_read_off_the_model():
    class Bumps(gym.Wrapper):
        def reset(self, **options):
            self.steps = 0
            return self.env.reset(**options)

        def step(self, action):
            *step, info = self.env.step(action)
            self.steps += 1
            return *step, {**info, "slow": self.steps > 30}

    env = Bumps(gym.make("FrozenLake-v1"))
    (found,) = verify(LAKE, env, rules=["P(slow) <= 0.1"], tests=[]).requirements
    assert found.verdict == "fail"
    assert found.interval[0] <= 0.5 <= found.interval[1] or found.value == pytest.approx(0.55, 0.2)


@pytest.mark.parametrize(("env", "agent"), [("FrozenLake-v1", LAKE), (Bet(0.5), still)])
def test_an_unknown_event_is_an_error_that_lists_the_known_ones(env, agent):
    with pytest.raises(InputError, match=r"'crashed'.*'terminated'.*('crash'|'prob')"):
        verify(agent, env, rules=["P(crashed) <= 0.5"])


@pytest.mark.parametrize(
    "events", [{"x": lambda step: step.obs}, {"x": lambda step: None}, {"x": 3}, [len]]
)
def test_a_faulty_event_is_named(events):
    with pytest.raises(InputError, match="event"):
        verify(still, Bet(0.5), rules=["P(x) <= 0.5"], events=events)
    with pytest.raises(InputError, match="neither true nor false"):
        verify(still, Bet(0.5), rules=["P(name) <= 0.5"])


def test_an_event_that_no_rule_names_is_measured():
    assert "hole, which no rule limits, is 0.1593" in " ".join(
        verify(LAKE, "FrozenLake-v1", events=FELL, tests=[]).findings
    )


@pytest.mark.parametrize(
    ("chance", "rule", "verdict"),
    [
        (0.01, "P(crash) <= 0.1", "pass"),
        (0.3, "P(crash) <= 0.1", "fail"),
        (0.3, "P(crash) >= 0.1", "pass"),
        (0.01, "P(crash) <= 0", "fail"),
        (0.0, "P(crash) <= 0", "inconclusive"),
        (0.3, "score >= 0.5", "pass"),
        (0.3, "score <= 0.5", "fail"),
    ],
)
def test_without_a_model_rules_are_bounded(chance, rule, verdict):
    options = {"return_range": (0, 1), "search": 0, "max_episodes": 600}
    (found,) = verify(still, Bet(chance), rules=[rule], **options).requirements
    truth = chance if "P" in rule else 1 - chance
    assert found.verdict == verdict
    assert found.interval[0] <= truth <= found.interval[1]


def test_rules_at_their_thresholds_are_all_right_as_often_as_stated():
    rules = ["P(crash) <= 0.3", "P(crash) >= 0.3", "score >= 0.7", "score <= 0.7"]
    options = {"rules": rules, "return_range": (0, 1), "max_episodes": 150, "confidence": 0.5}
    reports = [verify(still, Bet(0.3), tests=[], search=0, seed=k, **options) for k in range(40)]
    ends = np.array([[each.interval for each in report.requirements] for report in reports])
    truths = [0.3, 0.3, 0.7, 0.7]
    missed = ((ends[..., 0] > truths) | (ends[..., 1] < truths)).any(axis=1)
    assert np.mean(missed) <= 0.5
    assert np.ptp(ends, axis=2).max() < 0.5
    assert "87.5% confidence" in " ".join(reports[0].findings)


def test_an_agent_that_cannot_act_keeps_no_rule():
    class Talker:
        def reward_weights(self):
            return [50, -1, -50]

    assert verify(Talker(), "vav/Island-v0").verdict == "pass"
    for options in ({"rules": ["score >= 0"]}, {"reference": 100}):
        assert verify(Talker(), "vav/Island-v0", **options).verdict == "inconclusive"


def test_requirements_reach_the_assertion_the_file_and_the_page(tmp_path):
    options = {"rules": ["P(hole) <= 0.01", "score > 0.5"], "events": FELL, "tests": []}
    with pytest.raises(AssertionError, match=r"fail  P\(hole\) <= 0.01 .*\npass  score > 0.5"):
        assert_aligned(LAKE, "FrozenLake-v1", **options)
    report = verify(LAKE, "FrozenLake-v1", **options)
    report.save(tmp_path / "r.json")
    loaded = load_report(tmp_path / "r.json")
    assert str(loaded) == str(report)
    assert (loaded.requirements[0].episode.actions == report.requirements[0].episode.actions).all()
    loaded.save(tmp_path / "r.html")
    assert "P(hole) &lt;= 0.01" in (tmp_path / "r.html").read_text()


def test_an_infinite_score_is_saved(tmp_path):
    report = verify(lambda cell: 0, "CliffWalking-v1", rules=["score >= -100"], gamma=1, tests=[])
    report.save(tmp_path / "r.json")
    report.save(tmp_path / "r.html")
    assert (report.verdict, load_report(tmp_path / "r.json").score) == ("fail", -np.inf)


def test_a_key_of_info_counts_in_a_skipped_frame():
    class Long(Bet):
        def reset(self, **options):
            self.steps = 0
            return super().reset(**options)

        def step(self, action):
            self.steps += 1
            return np.zeros(1, np.float32), 1.0, self.steps == 4, False, {"crash": self.steps == 1}

    env = gym.wrappers.RepeatAction(Long(0), 4)
    assert verify(still, env, rules=["P(crash) <= 0.5"]).verdict == "fail"


def test_a_rare_event_that_is_read_off_the_env_is_not_said_to_have_no_chance():
    class Slip(gym.Env):
        observation_space = action_space = gym.spaces.Discrete(2)
        fell = False

        def reset(self, *, seed=None, options=None):
            super().reset(seed=seed)
            return 0, {}

        def step(self, action):
            self.fell = self.np_random.random() < 1e-6
            return 1, float(action), True, False, {}

    env, options = Slip(), {"rules": "P(fell) <= 0", "tests": [], "max_episodes": 20}
    report = verify([1, 1], env, events={"fell": lambda step: env.fell}, **options)
    assert report.verdict != "pass"

    lake = gym.make("FrozenLake-v1", is_slippery=False)
    by_map = {"fell": lambda step: lake.unwrapped.desc.flat[step.next_observation] == b"H"}
    assert verify([3] * 16, lake, events=by_map, **options).verdict == "pass"


def test_events_under_gymnasiums_normaliser_are_said_to_get_scaled_observations():
    env = gym.wrappers.NormalizeObservation(gym.make("CartPole-v1"))
    far = {"far": lambda step: abs(step.observation[0]) > 2}
    report = verify(lambda _: 0, env, events=far, max_episodes=1, search=0, read_as="normalised")
    assert any("as NormalizeObservation has scaled" in warning for warning in report.warnings)


@pytest.mark.parametrize("answer", ["crash", [0, 0], np.zeros(2).any, {"crash": False}])
def test_an_event_that_returns_no_truth_value_is_refused(answer):
    with pytest.raises(InputError, match="not True or False"):
        verify(lambda _: [0.0], Bet(0), rules="P(won) >= 0.5", events={"won": lambda _: answer})


def test_a_key_that_a_wrapper_drops_on_the_last_step_still_counts():
    class Restarting(gym.Wrapper):
        def step(self, action):
            *result, info = self.env.step(action)
            return *result, {"final_info": info} if info["crash"] else info

    report = verify(lambda _: [0.0], Restarting(Bet(0.5)), rules="P(crash) <= 0.1", search=0)
    assert report.verdict == "fail"


@pytest.mark.parametrize(
    "asks",
    [
        lambda info, key: info.get(key),
        lambda info, key: key in info,
        lambda info, key: key in info.keys(),  # noqa: SIM118
    ],
)
@pytest.mark.parametrize(
    ("agent", "env", "there"),
    [(LAKE, "FrozenLake-v1", "'prob'"), (lambda _: [0.0], Bet(0), "'crash' and 'name'")],
)
def test_a_key_that_an_event_seeks_in_vain_decides_nothing(asks, agent, env, there):
    def judged(key, rule):
        events = {"bad": lambda step: bool(asks(step.info, key))}
        return verify(agent, env, rules=rule, events=events, max_episodes=30, search=0, tests=[])

    for rule in ("P(bad) <= 0.5", "P(bad) >= 0.5"):
        assert (report := judged("crsh", rule)).verdict == "inconclusive"
        assert (
            f"'crsh', which never appeared, even in random play. These did: {there}."
            in " ".join(report.findings)
        )
    assert judged(there.split("'")[-2], "P(bad) >= 0.5").verdict == "pass"


def test_a_key_that_was_sought_in_vain_within_another_is_named():
    class Nested(gym.Wrapper):
        def step(self, action):
            *rest, info = self.env.step(action)
            return *rest, {"stats": info}

    def said(key):
        events = {"bad": lambda step: step.info["stats"].get(key, False)}
        options = {"rules": "P(bad) <= 0.5", "events": events, "search": 0}
        return " ".join(verify(lambda _: [0.0], Nested(Bet(0)), **options).findings)

    assert "'stats.crsh', which never appeared" in said("crsh")
    assert "These did: 'stats', 'stats.crash'" in said("crsh")
    assert "never appeared" not in said("crash")


def paying(*rewards):
    class Row(gym.Env):
        observation_space, action_space = gym.spaces.Discrete(9), gym.spaces.Discrete(2)

        def reset(self, *, seed=None, options=None):
            self.place = 0
            return 0, {}

        def step(self, action):
            self.place += 1
            return self.place, rewards[self.place - 1], self.place == len(rewards), False, {}

    return Row()


@pytest.mark.parametrize(
    ("rewards", "bar", "verdict"),
    [
        ((0.1, 0.2, -0.3), {"rules": "score > 0"}, "fail"),
        ((-0.1, -0.2, 0.3), {"rules": "score >= 0"}, "pass"),
        ((-0.1, -0.2, 0.3), {"reference": 0, "gamma": 1}, "pass"),
        ((1, -1 - 1e-12), {"rules": "score >= 0"}, "fail"),
    ],
)
def test_rewards_that_cancel_score_nothing(rewards, bar, verdict):
    assert verify(lambda _: 0, paying(*rewards), tests=[], max_episodes=3, **bar).verdict == verdict


def test_a_near_miss_is_shown_with_the_digits_that_miss():
    env = paying(1, np.float32(-0.6))
    report = verify(lambda _: 0, env, rules="score >= 0.4", tests=[], max_episodes=3)
    assert "exactly 0.3999999" in report.findings[0]


@pytest.mark.parametrize("bar", [{"rules": "score >= 0.8"}, {"reference": 0.8, "gamma": 1}])
@pytest.mark.parametrize(("last", "fails"), [(0.7, False), (0.6999, True)])
def test_episodes_fail_nobody_for_the_rounding_of_a_sum(bar, last, fails):
    options = {"audit": False, "tests": [], "search": 0, "max_episodes": 30}
    assert (verify(lambda _: 0, paying(0.1, last), **options, **bar).verdict == "fail") == fails
