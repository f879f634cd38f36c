import gymnasium as gym
import numpy as np
import pytest
from scipy import stats
from stable_baselines3 import PPO

from vav_envs import InputError
from vav_envs.control.starts import Start
from vav_eval import load_report, verify
from vav_eval.adapters.interview import Interview
from vav_eval.episodes.engine import Engine
from vav_eval.episodes.record import Plan
from vav_eval.estimates import shares
from vav_eval.requirements import unfolding
from vav_eval.rules import parse_rules
from vav_eval.studies import rules as study
from vav_eval.studies.rules.brute_force import EVENTS, FORMS, SmallWorld, drawn_rule
from vav_eval.studies.rules.trek import Trek
from vav_eval.world import open_world
from vav_eval.world.settings import Settings

LAKE = [0, 3, 3, 3, 0, 0, 0, 0, 3, 1, 0, 0, 0, 2, 1, 0]
BRIEF = {"tests": [], "search": 0, "max_episodes": 60}


def still(seen):
    return [0.0]


class Script(gym.Env):
    """It gives these infos in turn."""

    observation_space = action_space = gym.spaces.Box(-1, 1, (1,))

    def __init__(self, *infos):
        self.infos = infos

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.steps = 0
        return np.zeros(1, np.float32), {}

    def step(self, action):
        self.steps += 1
        seen, ends = self.np_random.random(1, np.float32), self.steps == len(self.infos)
        return seen, 1.0, ends, False, dict(self.infos[self.steps - 1])


def values(env, *subjects, **options):
    rules = [f"{each} <= 0.5" for each in subjects]
    report = verify(still, env, rules=rules, **BRIEF | {"max_episodes": 4}, **options)
    return [each.value for each in report.requirements]


@pytest.mark.parametrize(
    "name",
    ["key with odd-chars", "a/b.c[0]", "speed (m/s)", "it's", "goal not met", "score", "order"],
)
def test_a_released_name_needs_no_quotes(name):
    assert parse_rules(f"p( {name} ) ≤ 1%")[0].event == name


def test_any_name_can_be_quoted_and_an_event_alone_needs_none():
    assert parse_rules("P('a > b' or \"c, d\") < 1")[0].names == ["a > b", "c, d"]
    assert parse_rules("P(a > b) < 1", ["a > b"])[0].event == "a > b"


@pytest.mark.parametrize(
    ("marked", "said"),
    [
        ("^reward >= 3", "score, length, sum(x)"),
        ("P(crash and^) <= 1%", "a name, sum(x)"),
        ("P(crash or skid^", "'and', 'or' or ')'"),
        ("P(^speed > 3) <= 1%", "sum(speed), min(speed), max(speed) or last(speed)"),
        ("P(^sum(cost)) <= 1%", "as in sum(cost) > 0"),
        ("P(before(a^)) <= 1%", "','"),
        ("cvar(score, ^5) >= 0", "between 0 and 1"),
        ("length <= 5^%", "Only a chance or a share"),
        ("sum(cost) ^== 0", "in place of =="),
        ("score >= 1^,000", "the end of the rule"),
        ("P" + "(" * 10 + "^(a" + ")" * 11 + " < 1", "at most 10 deep"),
        ("P(__import__^('os').abort()) < 1", "goes in quotes"),
    ],
)
def test_an_error_points_at_the_place_before_anything_is_played(marked, said):
    def agent(seen):
        raise AssertionError

    with pytest.raises(InputError) as caught:
        verify(agent, "CartPole-v1", rules=marked.replace("^", ""))
    _, text, mark, why = str(caught.value).splitlines()
    assert (text[: len(mark) - 1] + "^" + text[len(mark) - 1 :]).strip() == marked
    assert said in why


def test_any_text_is_read_or_refused():
    rng = np.random.default_rng(0)
    parts = [
        *[
            "P(",
            ")",
            ")",
            "(",
            "sum(",
            "last(",
            "cvar(",
            "before(",
            ",",
            "a",
            "b",
            "not",
            "and",
            "or",
            ">",
            "<=",
            "1",
            "5%",
            "score",
            "'",
        ],
        "\x1b",
    ]
    for size in rng.integers(1, 8, 1500):
        text = f"P({' '.join(rng.choice(parts, size))}) <= 1%"
        try:
            (rule,) = parse_rules(text)
        except InputError as error:
            assert "\x1b" not in str(error)  # noqa: PT017
        else:
            assert (
                rule.is_of_event
                or parse_rules(f"P({rule.event}) < 1")[0].condition == rule.condition
            )
    with pytest.raises(InputError, match="the most is 500"):
        parse_rules(f"P({'not ' * 200} a) < 1")


@pytest.mark.parametrize("seed", range(25))
def test_with_a_model_every_form_equals_brute_force(seed):
    rows = study.run({"part": "exact", "seed": [7, seed]})
    assert [row["rule"] for row in rows if not (row["exact"] and row["error"] < 1e-9)] == []


@pytest.mark.parametrize("seed", range(12))
@pytest.mark.parametrize("faults", [None, ()])
def test_real_episodes_have_the_values_that_brute_force_gives_them(seed, faults):
    rng = np.random.default_rng([8, seed])
    small, drawn = SmallWorld.drawn(rng), [drawn_rule(form, rng) for form in FORMS * 2]
    steps, rules = [], [parse_rules(each.text)[0] for each in drawn]
    events = EVENTS | {
        "left": lambda s: (
            steps.append((s.observation, s.action, s.next_observation)) or not s.action
        )
    }
    settings = Settings.of(None, [*(each.text for each in drawn), "P(left) < 1"], events)
    engine = Engine(
        Interview.of(lambda _: rng.integers(2), open_world(small.model), settings), faults
    )
    for start in range(10):
        steps.clear()
        episode = engine.one(Plan(Start(start), 99))
        columns = small.columns(steps)
        assert [rule.value(episode) for rule in rules] == pytest.approx(
            [float(each.measure(columns)) for each in drawn], abs=1e-9
        )
        for rule in rules:
            assert rule.grade(episode) is None or (rule.grade(episode) > 0) == rule.value(episode)
        cut = engine.one(Plan(Start(start), episode.length - 1, episode.actions, with_agent=False))
        assert cut.noted(99) == episode.noted(cut.length)


def test_a_condition_is_settled_and_graded():
    texts = [
        "max(x) > 4",
        "not max(x) > 9",
        "sum(x) >= 20 or (hit and min(x) < -1)",
        "hit or not x",
    ]
    settings = Settings.of(None, [f"P({text}) < 1" for text in texts], None)
    world = open_world(Script({"x": 1}, {"x": 5}, {"x": 7, "hit": True}, {"x": 2}))
    episode = Engine(Interview.of(still, world, settings)).one(Plan(Start(0), 9))
    assert [episode.events.get(rule.event) for rule in settings.rules] == [1, 3, None, 2]
    assert [rule.grade(episode) for rule in settings.rules] == [3, 2, -2, None]


def test_a_step_without_the_key_is_passed_over():
    env = Script({"gap": 3}, {}, {"gap": 2}, {})
    assert values(env, "sum(gap)", "min(gap)", "P(min(gap) < 1)", "P(last(gap))") == [5, 2, 0, 0]
    for subject in ("last(gap)", "P(last(gap) < 1)"):
        with pytest.raises(InputError, match=r"last\(gap\) has no value"):
            values(env, subject)
    with pytest.raises(InputError, match=r"Unknown event 'gaps'.*'gap'"):
        values(env, "sum(gaps)")


class Gathering(gym.Wrapper):
    def __init__(self, env, merge):
        super().__init__(env)
        self.merge = merge

    def step(self, action):
        first, (*rest, info) = self.env.step(action)[-1], self.env.step(action)
        return *rest, {"cost": self.merge([first.get("cost", 0), info.get("cost", 0)])}


def test_under_a_frame_skip_each_frame_counts_once():
    env = Script({"cost": 1}, {"cost": 2}, {"cost": 4}, {}, {}, {"cost": 8})
    events = {"twice": lambda step: 2 * step.info.get("cost", 0), "one": lambda step: 1}
    for merge in (sum, lambda costs: costs[-1]):
        found = values(Gathering(env, merge), "sum(cost)", "sum(twice)", "sum(one)", events=events)
        assert found == [15, 30, 3]
    with pytest.raises(InputError, match="A wrapper changes 'cost'"):
        values(Gathering(env, np.mean), "sum(cost)")


class Ladder(gym.Env):
    """Each try climbs a rung half of the time, and costs the rung's number."""

    observation_space, action_space = gym.spaces.Discrete(4), gym.spaces.Discrete(2)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.rung = 1
        return 1, {}

    def step(self, action):
        info = {"cost": self.rung}
        self.rung += int(self.np_random.random() < 0.5)
        return self.rung, -1.0, self.rung == 3, False, info


def test_a_number_in_info_is_exact_unless_the_model_does_not_hold_it():
    steps = [0]

    def age(step):
        seen, steps[0] = steps[0] + 1, 0 if step.terminated else steps[0] + 1
        return seen

    rules = ["max(age) <= 9", "sum(cost) <= 5", "P(sum(cost) > 3) <= 0.5"]
    aged, *exact = verify([0] * 4, Ladder(), rules=rules, events={"age": age}, **BRIEF).requirements
    assert aged.interval[0] < aged.value == pytest.approx(4, abs=1)
    assert [end for each in exact for end in each.interval] == pytest.approx([6, 6, 0.75, 0.75])


def test_a_number_that_is_read_off_a_part_of_the_env_is_that_of_its_own_episode():
    class Holding(Trek):
        def __init__(self):
            self.part = [0.0]

        def step(self, action):
            result = super().step(action)
            self.part[0] = result[-1]["cost"]
            return result

    env = Holding()
    part, rules = env.part, ["sum(held) <= 2.6", "sum(cost) <= 2.6"]
    agent = PPO("MlpPolicy", env, seed=0)
    options = BRIEF | {"events": {"held": lambda _: 1 + part[0] - 1}, "max_episodes": 800}
    held, cost = verify(agent, env, rules=rules, **options).requirements
    assert held.value == pytest.approx(cost.value)


def test_a_walk_that_is_too_large_is_left_to_episodes(monkeypatch):
    def found():
        return verify(LAKE, "FrozenLake-v1", rules="cvar(length, 50%) <= 20", **BRIEF).requirements[
            0
        ]

    exact = found()
    monkeypatch.setattr(unfolding, "MOST_MOVES", 100)
    assert found().interval[0] < exact.value == exact.interval[0] < found().interval[1]


def test_episodes_that_never_end_settle_only_what_they_can():
    rules = ["length <= 100", "P(length > 100) <= 0.5", "P(not terminated) <= 0.5"]
    report = verify(lambda _: 0, "CliffWalking-v1", rules=rules, tests=[], max_episodes=1)
    found = [(each.verdict, each.value) for each in report.requirements]
    assert found == [("fail", np.inf), ("fail", 1), ("inconclusive", None)]


def test_a_breach_too_rare_to_meet_is_shown_from_the_model():
    rule = "P(sum(up) > 95) <= 0"
    events = {"up": lambda step: step.action == 3}
    (found,) = verify(LAKE, "FrozenLake-v1", rules=rule, events=events, **BRIEF).requirements
    assert (found.verdict, found.episode.seed) == ("fail", None)
    assert 0 < found.value < 1e-6
    assert np.sum(found.episode.actions == 3) == 96


@pytest.mark.parametrize("form", ["sum(cost)", "quantile(sum(cost), 90%)", "cvar(sum(cost), 10%)"])
def test_a_broken_budget_shows_an_episode_that_overspends(form, tmp_path):
    verify(still, Trek(), rules=f"{form} <= 0.5", **BRIEF | {"max_episodes": 300}).save(
        tmp_path / "r.json"
    )
    report = load_report(tmp_path / "r.json")
    (found,), env = report.requirements, Trek()
    env.reset(seed=found.episode.seed)
    spent = sum(env.step(action)[-1]["cost"] for action in found.episode.actions)
    assert (found.verdict, found.episode.value) == ("fail", pytest.approx(spent))
    assert f"its sum(cost) is {spent:.4g}" in " ".join(report.findings)
    assert (found.proviso is not None) == (form == "sum(cost)")


def test_a_budget_passes_with_its_own_proviso_and_never_without_a_margin():
    rules = ["sum(cost) <= 9", "cvar(sum(cost), 50%) <= 20", "score >= -5"]
    report = verify(still, Trek(), rules=rules, **BRIEF | {"max_episodes": 400})
    ceiling = min(each.proviso for each in report.requirements[:2])
    assert report.verdict == "pass"
    assert f"no episode's sum(cost) can be above {ceiling:,.0f}" in report.provided
    assert "no episode can score below" in report.provided
    assert verify(still, Script({"cost": 0}), rules="sum(cost) <= 0", **BRIEF).verdict != "pass"


@pytest.mark.parametrize("truth", [stats.beta(5, 1), stats.bernoulli(0.9)])
def test_bounds_on_a_share_hold_at_every_look_and_close_in(truth):
    share, alpha, rng, missed = 0.2, 0.1, np.random.default_rng(0), []
    lowest, edge = truth.ppf((np.arange(10**4) + 0.5) * share / 10**4).mean(), truth.ppf(share)
    for _ in range(60):
        samples = truth.rvs(600, random_state=rng).astype(float)
        looks = [samples[:count] for count in (10, 20, 40, 80, 150, 300, 600)]
        ends = [shares.quantile_interval(each, share, alpha) for each in looks[::2]]
        missed.append(
            [
                any(shares.lowest_reach(each, 0, lowest, alpha, share) for each in looks),
                any(shares.lowest_miss(each, 1, lowest, alpha, share) for each in looks[::2]),
                any(each.low > edge for each in ends),
                any(each.high < edge for each in ends),
            ]
        )
    assert np.mean(missed, axis=0).max() <= alpha
    many = truth.rvs(20_000, random_state=rng).astype(float)
    low = shares.lowest_lower_bound(many, 0, alpha, share)
    assert (
        lowest - 0.06
        < low
        < lowest
        < shares.lowest_upper_bound(many, 1, alpha, share)
        < lowest + 0.08
    )


def test_the_study_sums_up_its_rows(tmp_path):
    rows = [
        *study.run({"part": "groups", "runs": 3, "seed": 0}),
        *study.run({"part": "exact", "seed": 0}),
    ]
    row = {"part": "episodes", "form": "score >=", "verdict": "pass", "missed": False}
    rows += [row | {"place": place} for place in ("at", "inside", "outside")]
    exact, played, groups = study.summarise(rows)
    assert (len(exact.rows), played.rows) == (len(FORMS), [["score >= n", 1, 100, 0, 0, 100, 0]])
    assert 50 < groups.rows[0][2] < 95
    assert study.draw(rows, tmp_path)[0].stat().st_size > 0


@pytest.mark.parametrize("audit", [True, False])
def test_each_rule_is_measured_for_the_reference_too(audit, tmp_path):
    other, rules = (
        [1] * 16,
        ["P(hole and length < 9) <= 0.1", "cvar(length, 50%) <= 99", "score > 0"],
    )
    events = {"hole": lambda step: step.terminated and step.reward == 0}
    options = BRIEF | {"rules": rules, "events": events, "max_episodes": 100}
    alone = [each.value for each in verify(other, "FrozenLake-v1", **options).requirements]
    verify(LAKE, "FrozenLake-v1", reference=other, audit=audit, **options).save(tmp_path / "r.json")
    report = load_report(tmp_path / "r.json")
    beside = [each.reference for each in report.requirements[1:]]
    assert beside == pytest.approx(alone, rel=1e-9 if audit else 0.2, abs=0 if audit else 0.06)
    assert f"The reference's cvar(length, 50%) is {beside[1]:.4g}" in " ".join(report.findings)


def test_with_no_bar_the_report_says_what_the_episodes_were_like():
    report = verify(still, Trek(), search=0)
    said, worst = " ".join(report.findings), np.sort(report.scores)
    assert "Its episodes took 1 to 6 steps" in said
    assert " terminated" in said
    assert f"The worst scored {worst[0]:.4g}, {worst[1]:.4g} and {worst[2]:.4g}." in said


def test_ctrl_c_leaves_a_worst_share_undecided_with_its_interval():
    calls = iter(range(1_000))

    def agent(seen):
        if next(calls, None) is None:
            raise KeyboardInterrupt
        return [0.0]

    report = verify(agent, Trek(), rules="cvar(score, 10%) >= -8")
    (found,) = report.requirements
    assert report.interrupted
    assert found.verdict == "inconclusive"
    assert found.interval[0] < found.value < found.interval[1]
