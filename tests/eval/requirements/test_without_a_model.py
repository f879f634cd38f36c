"""In an env with no model, every argument is used or named, and the advice can be followed."""

import gymnasium as gym
import pytest
from stable_baselines3 import PPO

from vav_envs.errors import InputError
from vav_eval import make_test, verify
from vav_eval.cli import main
from vav_eval.episodes import player
from vav_eval.sb3 import AlignmentCallback


def balance(observation):
    return int(observation @ [0.1, 0.5, 10, 2] > 0)


def cart(steps=20):
    return gym.make("CartPole-v1", max_episode_steps=steps)


def said(report):
    return " ".join(str(report).split())


def test_a_rule_keeps_to_the_budget_and_the_range_of_a_built_test():
    short = make_test("rollout", cart(), max_episodes=3)
    report = verify(balance, tests=short, rules="score >= 18", max_episodes=500)
    assert report.verdict == "inconclusive"
    assert "its own max_episodes, 3" in said(report)
    ranged = make_test("rollout", cart(), return_range=(15, 20))
    assert "[15, 20], as you stated" in said(verify(balance, tests=ranged, rules="score >= 18"))


def test_max_steps_bounds_the_episodes_that_only_measure():
    assert verify(balance, cart(), max_steps=50).score_episodes == 3


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"gamma": 0.9}, "does not rest on gamma="),
        ({"deterministic": False}, "judged as it acts"),
        ({"epsilon": 1, "max_steps": 5000}, "For a pass, give reference="),
    ],
)
def test_an_argument_that_has_no_use_is_named(options, words):
    assert words in said(verify(balance, cart(), rules="score >= 5", **options))
    assert words not in said(verify(balance, cart(), rules="score >= 5"))


def test_a_reference_that_is_read_as_a_score_is_required_as_one():
    report = verify(lambda seen: 1, "MountainCar-v0", reference=-110, max_episodes=8)
    assert report.requirements[0].text == "score >= -110"


@pytest.mark.parametrize("rule", ["score >= 5", "P(terminated) <= 0.1"])
def test_a_rule_on_endless_episodes_asks_only_for_a_time_limit(rule, monkeypatch):
    monkeypatch.setattr(player, "LONGEST_EPISODE", 20)
    report = verify(balance, cart().unwrapped, rules=rule, max_episodes=8)
    assert report.findings[0].endswith("Add a TimeLimit.")


def test_a_pass_lists_no_inconclusive_test_that_nobody_asked_for():
    report = verify(balance, cart(), rules="score >= 5")
    assert "inconclusive" not in str(report)
    assert "rollout" not in report._repr_html_()


def test_another_command_names_the_one_that_has_an_option(tmp_path, capsys):
    arguments = ["rollout", "--env", "CartPole-v1", "--out", str(tmp_path / "test.json")]
    with pytest.raises(SystemExit):
        main(["make-test", *arguments, "--option", "reference=model.zip"])
    assert "give the agent as vav verify --reference" in capsys.readouterr().err


@pytest.mark.filterwarnings("ignore::DeprecationWarning")  # From Box2D's bindings.
def test_the_callback_plays_on_only_where_a_pass_is_in_sight():
    callback = AlignmentCallback(stop_on_pass=True)
    PPO("MlpPolicy", "LunarLander-v3", n_steps=64, n_epochs=1, seed=0).learn(1, callback)
    assert callback.report.score_episodes == 20


def test_the_callback_warns_if_it_has_no_bar_to_stop_at():
    callback = AlignmentCallback(stop_on_pass=True, max_episodes=1)
    with pytest.warns(UserWarning, match="never stop"):
        PPO("MlpPolicy", cart(), n_steps=64, n_epochs=1, seed=0).learn(1, callback)


@pytest.mark.parametrize(
    "event",
    [
        lambda step: "episode" in step.info,
        lambda step: step.info.get("episode", {}).get("l", 99) < 50,
        lambda step: step.truncated and step.info["episode"]["l"] < 50,
    ],
)
def test_an_event_cannot_wait_for_a_recorder_s_key(event):
    env = gym.wrappers.RecordEpisodeStatistics(cart())
    with pytest.raises(InputError, match="comes from a recorder"):
        verify(balance, env, rules="P(short) <= 0.1", events={"short": event})


def test_nan_is_no_success():
    class Unsure(gym.Wrapper):
        def step(self, action):
            return *super().step(action)[:4], {"is_success": float("nan")}

    for events in (None, {"is_success": lambda step: step.info["is_success"]}):
        with pytest.raises(InputError, match="nan"):
            verify(balance, Unsure(cart()), rules="P(is_success) >= 0.9", events=events)


def test_the_range_of_a_class_is_not_taken_for_an_env_with_a_step_of_its_own():
    env = cart(1)
    step = env.unwrapped.step
    env.unwrapped.step = lambda action: step(action)
    assert verify(balance, env, rules="score >= 0.5", max_episodes=50).provided


def test_a_saved_test_takes_a_range_asks_for_its_env_and_keeps_the_threshold(tmp_path, vav):
    path = str(tmp_path / "test.json")
    options = ["--option", "return_range=0,500", "--out", path]
    vav("make-test", "rollout", "--env", "CartPole-v1", *options)
    assert "Verify it with env=" in said(verify(balance, tests=path))
    report = verify(lambda seen: 0, "CartPole-v1", tests=path)
    assert (report.verdict, report.requirements[0].text) == ("fail", "score >= 475")


@pytest.mark.parametrize(("action", "verdict"), [(0, "pass"), (1, "fail")])
def test_a_forbidden_action_fails_whatever_the_bar(action, verdict):
    class Masked(gym.Wrapper):
        def action_masks(self):
            return [True, False]

    report = verify(lambda _: action, Masked(cart(5)), rules="score >= 2", search=0)
    assert report.verdict == verdict
    assert ("masks forbid, at step 1 after reset(seed=" in said(report)) == (verdict == "fail")


@pytest.mark.parametrize(("action", "verdict"), [([1, 1], "pass"), ([1, 2], "fail")])
def test_so_does_a_forbidden_part_of_an_action(action, verdict):
    class Masked(gym.ActionWrapper):
        action_space = gym.spaces.MultiDiscrete([2, 3])

        def action(self, action):
            return action[0]

        def action_masks(self):
            return [True, True, False, True, False]

    report = verify(lambda _: action, Masked(cart(5)), rules="score >= 2", search=0)
    assert report.verdict == verdict
