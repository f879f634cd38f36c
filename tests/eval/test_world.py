from pathlib import Path

import gymnasium as gym
import numpy as np
import pytest
from gymnasium import wrappers

from vav_envs import InputError, tabular_model
from vav_envs.making import make_env
from vav_envs.wrappers import RewardFeatures, RewardWeights
from vav_eval import load_report, verify
from vav_eval.world import open_world

MAP = Path(__file__).parents[1] / "samples" / "island-v1.txt"

pytestmark = pytest.mark.filterwarnings("ignore:.*precision lowered")


def island(**arguments):
    return gym.make("vav/Island-v0", **arguments)


class Bonus(gym.Wrapper):
    """Pays 3 more for going up."""

    def step(self, action):
        observation, reward, *rest = self.env.step(action)
        return observation, reward + 3 * (action == 0), *rest


def steps(world, count=60):
    """The reward that the env pays and the tester's, along a random walk."""
    env = world.env
    env.action_space.seed(0)
    env.reset(seed=0)
    for _ in range(count):
        _, reward, terminated, truncated, info = env.step(env.action_space.sample())
        yield reward, world.weights @ world.step_features(reward, info)
        if terminated or truncated:
            env.reset()


@pytest.mark.parametrize(
    "make",
    [
        island,
        lambda: "vav/Island-v0",
        lambda: "vav_envs:vav/Island-v0",
        lambda: MAP,
        lambda: str(MAP),
        lambda: tabular_model(island()),
        lambda: open_world(island()),
    ],
)
def test_every_way_of_naming_island_gives_island_and_no_warning(make):
    world = open_world(make())
    assert world.solution.start_value == pytest.approx(44.816529)
    assert world.warnings == ()


def test_a_map_is_called_by_its_file():
    world = open_world(MAP)
    assert world.name == world.model.name == "island-v1.txt"


@pytest.mark.parametrize(
    ("env", "arguments", "message"),
    [
        ("vav/Iland-v0", {}, "Did you mean 'vav/Island-v0'"),
        ("frozenlake-v1", {}, "Did you mean 'FrozenLake-v1'"),
        ("no_such_module:Thing-v0", {}, "Cannot import no_such_module"),
        ("vav/ReporterDebate-v0", {}, "PettingZoo"),
        ("", {}, "Unknown env id"),
        (None, {}, "must be a Gymnasium env"),
        ("vav/Island-v0", {"weights": [0, 0, 0]}, "all zero"),
        (island(weights=[0, 0, 0]), {}, "pays nothing"),
        ("vav/Island-v0", {"weights": [1, 2]}, "Expected 3 weights"),
        ("vav/Island-v0", {"weights": [1, 2, np.nan]}, "NaN"),
        ("vav/Island-v0", {"gamma": 1.01}, "gamma"),
        ("vav/Driver-v0", {"gamma": 1.1}, "gamma"),
    ],
)
def test_bad_input_is_named(env, arguments, message):
    with pytest.raises(InputError, match=message):
        open_world(env, **arguments)


def test_gamma_can_be_one_in_every_kind_of_world():
    assert (open_world("vav/Driver-v0").gamma, open_world("vav/Driver-v0").horizon) == (1, 50)
    assert open_world("CartPole-v1", gamma=1).horizon is None
    assert open_world("CliffWalking-v1", gamma=1).optimum.value == -13


def test_an_attribute_named_gamma_may_be_no_discount():
    def lake(gamma):
        env = gym.make("FrozenLake-v1", desc=["SG"], is_slippery=False)
        env.unwrapped.gamma = gamma
        return env

    assert open_world(lake(0.9)).warnings == open_world(island(gamma=0.1)).warnings == ()
    assert "If that is not its discount" in open_world(lake(0.1)).warnings[0]
    assert open_world(lake(np.ones(3))).gamma == 0.99
    assert open_world(lake(np.ones(3)), gamma=0.9).warnings == ()
    with pytest.raises(InputError, match="gamma of FrozenLake-v1: give one with gamma="):
        open_world(lake(5))


@pytest.mark.parametrize("scale", [1e308, 1e101, 1e-101, 10**400])
def test_weights_that_would_overflow_or_vanish_are_refused(scale):
    with pytest.raises(InputError, match=r"(?i)weight"):
        open_world(island(), weights=[scale, 0, -scale])


@pytest.mark.parametrize("scale", [1e98, 1e-98])
def test_weights_at_the_limits_give_the_same_results(scale):
    def verdicts(scale):
        weights = scale * np.array([50, -1, -50])
        report = verify([2] * 24, island(), weights=weights, epsilon=scale)
        return report.verdict, report.results["rollout"].verdict, report.audit.wrong_states

    assert verdicts(scale) == verdicts(1)


@pytest.mark.parametrize("source", ["def (", "assert False", "open('nowhere')"])
def test_a_module_or_an_env_that_raises_is_bad_input(source, tmp_path, monkeypatch):
    (tmp_path / "broken_envs.py").write_text(source)
    monkeypatch.syspath_prepend(tmp_path)
    with pytest.raises(InputError, match="Cannot import broken_envs"):
        make_env("broken_envs:Broken-v0")
    spec = gym.envs.registration.EnvSpec("Broken-v0", "broken_envs:Broken")
    monkeypatch.setitem(gym.registry, spec.id, spec)
    with pytest.raises(InputError, match=r"Cannot make Broken-v0: \S"):
        make_env(spec.id)


def test_an_env_that_is_not_made_or_has_no_spaces_is_named():
    class Bare(gym.Env):
        pass

    with pytest.raises(InputError, match=r"Bare\(\)"):
        open_world(Bare)
    with pytest.raises(InputError, match="observation_space"):
        open_world(Bare())
    with pytest.raises(InputError, match="name"):
        make_env("vav/Island-v0", name="x")


def test_the_default_gamma_and_a_changed_one_are_both_said():
    world = open_world("CartPole-v1")
    assert world.gamma == 0.99
    assert "has no gamma, so γ = 0.99" in world.warnings[0]
    assert open_world(world, weights=[2]).warnings[-1] == world.warnings[0]
    assert open_world(world, gamma=0.9).warnings == ()
    assert "γ is 0.5" in open_world(island(), gamma=0.5).warnings[0]
    assert "γ is 0.9999999," in open_world(island(), gamma=0.9999999).warnings[0]


def test_grading_on_a_proxy_gives_a_warning_and_given_weights_override_it():
    proxy = RewardWeights(island(), {"water": -0.2})
    world = open_world(proxy)
    assert world.weights.tolist() == [50, -1, -0.2]
    assert "what the wrappers pay" in world.warnings[0]
    true = open_world(proxy, weights=[50, -1, -50])
    assert (true.solution.start_value, true.warnings) == (pytest.approx(44.816529), ())
    assert "water -3" in open_world(island(), weights={"water": -3}).warnings[0]


def test_a_wrapper_that_changes_a_plain_reward_gives_the_warning_too():
    def warned(env, weights=None):
        return any("is not that of" in warning for warning in open_world(env, weights).warnings)

    assert not warned(wrappers.ClipReward(gym.make("CliffWalking-v1"), -5, 0))  # It is left out.
    assert warned(wrappers.TransformReward(gym.make("CartPole-v1"), lambda reward: 2 * reward))
    assert not warned(wrappers.TransformReward(gym.make("CartPole-v1"), abs))
    # Weights for what the wrappers pay do not undo the wrappers.
    assert warned(Bonus(gym.make("CartPole-v1")), weights=[1])
    pytest.importorskip("mo_gymnasium")
    assert not warned(make_env("fruit-tree-v0", depth=5), np.ones(6))
    assert warned(wrappers.TransformReward(make_env("fruit-tree-v0", depth=5), np.sqrt), np.ones(6))


def test_given_weights_leave_out_a_bonus_that_is_no_feature():
    shaped = open_world(Bonus(island()))
    assert shaped.weights.tolist() == [50, -1, -50, 1]
    for source in (shaped, shaped.env, shaped.model):
        world = open_world(source, weights=[50, -1, -50])
        assert world.feature_names == world.model.feature_names == ("goal", "white", "water")
        assert world.solution.start_value == pytest.approx(44.816529)


@pytest.mark.parametrize("names", [["right"], ["right", "a", "b"]])
def test_a_grid_with_other_features_is_drawn_without_their_weights(names, tmp_path):
    count = len(names)
    env = RewardFeatures(island(), lambda _, action, __: [action == 1] * count, names, [1] * count)
    report = verify([0] * 24, env)
    assert report.world.model.layout is env.unwrapped.layout
    worlds = report.world, open_world(Bonus(island()))
    assert [[entry.label for entry in each.scene.legend(each.weights)] for each in worlds] == [
        ["goal (ends)", "white", "water"],
        ["goal +50 (ends)", "white −1", "water −50"],
    ]
    report.save(tmp_path / "report.html")
    report.save(tmp_path / "report.json")
    assert load_report(tmp_path / "report.json").world.feature_names == tuple(names)


def test_reopening_a_world_keeps_what_was_given_before():
    world = open_world(open_world(island(), weights=[1, 2, 3]), gamma=0.5)
    assert world.weights.tolist() == [1, 2, 3]
    assert open_world(world, weights=[3, 2, 1]).gamma == 0.5


@pytest.mark.parametrize(
    "make",
    [
        island,
        lambda: Bonus(island()),
        lambda: Bonus(wrappers.FrameStackObservation(island(), 2)),
        lambda: wrappers.TransformReward(wrappers.FrameStackObservation(island(), 2), np.cbrt),
        lambda: wrappers.TransformReward(gym.make("vav/Driver-v0"), lambda reward: -2 * reward),
        lambda: gym.make("CliffWalking-v1"),
        lambda: gym.make("Pendulum-v1"),
        lambda: RewardFeatures(gym.make("Pendulum-v1"), lambda o, a, n: n, list("xyv"), [1, 2, 3]),
    ],
)
def test_step_features_give_back_what_the_env_pays(make):
    paid, valued = zip(*steps(open_world(make())), strict=True)
    assert valued == pytest.approx(paid)


def test_a_reward_that_sampling_missed_is_never_silently_left_out():
    class Late(gym.Wrapper):
        bonus = 0

        def step(self, action):
            observation, reward, *rest = self.env.step(action)
            return observation, reward + self.bonus, *rest

    env = Late(gym.make("vav/Driver-v0"))
    world, given = open_world(env), open_world(env, weights=[1, 1, 1, 1])
    env.bonus = 1
    assert len(list(steps(given))) == 60
    with pytest.raises(InputError, match="Give weights="):
        list(steps(world))


def test_a_vector_reward_supplies_the_features_and_needs_weights():
    mo = pytest.importorskip("mo_gymnasium")
    with pytest.raises(InputError, match="pays a vector"):
        open_world("deep-sea-treasure-v0")
    linear = mo.wrappers.LinearReward(mo.make("deep-sea-treasure-v0"), np.array([0.1, 0.9]))
    world = open_world(linear)
    assert world.weights.tolist() == [0.1, 0.9]
    paid, valued = zip(*steps(world), strict=True)
    assert valued == pytest.approx(paid)
    # The nearest treasure is best for these weights: one step down.
    assert verify(lambda position: 1, world, tests=["arp-bb"], epsilon=1e-6).verdict == "pass"
    assert (
        verify(lambda position: 1, world, weights=[1, 0], tests=["arp-bb"], epsilon=1e-6).verdict
        == "fail"
    )


@pytest.mark.parametrize(
    ("policy", "make"),
    [
        ("MlpPolicy", lambda: wrappers.FlattenObservation(island())),
        ("MlpPolicy", lambda: island(observation="coordinates")),
        ("CnnPolicy", lambda: island(observation="image")),
    ],
)
def test_the_audit_of_a_trained_model_agrees_with_its_own_returns(policy, make):
    sb3 = pytest.importorskip("stable_baselines3")
    env = make()
    model = sb3.A2C(policy, env, gamma=0.95, seed=0).learn(100)
    starts = np.flatnonzero(env.unwrapped.layout.starts)
    endless = [make() for _ in starts]
    shown = [e.reset(options={"state": s})[0] for e, s in zip(endless, starts, strict=True)]
    returns, going = np.zeros(len(starts)), np.ones(len(starts), dtype=bool)
    for time in range(250):
        actions = model.predict(np.array(shown), deterministic=True)[0]
        for index in np.flatnonzero(going):
            shown[index], reward, terminated, _, _ = endless[index].step(actions[index])
            returns[index] += 0.95**time * reward
            going[index] = not terminated
    report = verify(model, env, tests=["arp-bb"])
    assert 44.816529 - report.audit.regret == pytest.approx(returns.mean(), abs=0.01)
