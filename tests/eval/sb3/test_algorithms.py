import gymnasium as gym
import numpy as np
import pytest
import torch
from sb3_contrib import ARS, QRDQN, TQC, TRPO, CrossQ, MaskablePPO, RecurrentPPO
from sb3_contrib.common.wrappers import ActionMasker
from stable_baselines3 import A2C, DDPG, DQN, PPO, SAC, TD3

from vav_envs.errors import InputError
from vav_eval import verify
from vav_eval.queries import Situations
from vav_eval.read_as import ReadAs

ISLAND, PENDULUM = "vav/Island-v0", "Pendulum-v1"
ON = {"n_steps": 32, "batch_size": 32}
OFF = {"learning_starts": 48, "buffer_size": 100, "batch_size": 8}
ALGORITHMS = {
    "PPO": (PPO, ISLAND, ON),
    "A2C": (A2C, ISLAND, {}),
    "DQN": (DQN, ISLAND, OFF),
    "SAC": (SAC, PENDULUM, OFF),
    "TD3": (TD3, PENDULUM, OFF),
    "DDPG": (DDPG, PENDULUM, OFF),
    "QR-DQN": (QRDQN, ISLAND, OFF),
    "TRPO": (TRPO, ISLAND, ON),
    "MaskablePPO": (MaskablePPO, ISLAND, ON),
    "RecurrentPPO": (RecurrentPPO, PENDULUM, {**ON, "n_epochs": 1}),
    "TQC": (TQC, PENDULUM, OFF),
    "CrossQ": (CrossQ, PENDULUM, OFF),
    "ARS": (ARS, PENDULUM, {"n_delta": 1, "zero_policy": False}),
}
STATES = Situations(list(range(24)))


def never_up(env):
    return np.array([False, True, True, True])


def env_for(name):
    env = gym.make(ALGORITHMS[name][1])
    return ActionMasker(env, never_up) if name == "MaskablePPO" else env


@pytest.fixture(scope="module")
def trained(tmp_path_factory):
    folder, models = tmp_path_factory.mktemp("models"), {}

    def get(name):
        if name not in models:
            kind, _, settings = ALGORITHMS[name]
            policy, network = "MlpPolicy", {"net_arch": [16]}
            if kind is RecurrentPPO:
                policy, network = "MlpLstmPolicy", {**network, "lstm_hidden_size": 8}
            model = kind(policy, env_for(name), seed=1, policy_kwargs=network, **settings)
            models[name] = model.learn(64)
            model.save(folder / f"{name}.zip")
        return models[name], folder / f"{name}.zip"

    return get


@pytest.mark.parametrize("name", ALGORITHMS)
def test_each_algorithm_acts_as_it_does_with_sb3s_loader(
    name, trained, queries_of, observations_of
):
    model, path = trained(name)
    env, loaded = env_for(name), ALGORITHMS[name][0].load(path)
    seen = observations_of(env)
    masks = {"action_masks": never_up(env)[None]} if name == "MaskablePPO" else {}
    expected, state = [], None
    for observation in seen:
        action, state = loaded.predict(np.array([observation]), state, deterministic=True, **masks)
        expected.append(action[0])
    assert len(np.unique(expected)) > 1
    for agent in (path, str(path.with_suffix("")), model, model.policy):
        queries = queries_of(agent, env)
        assert queries.has_memory == (name == "RecurrentPPO")
        actual = [queries.actions(Situations([each], **masks))[0] for each in seen]
        np.testing.assert_allclose(actual, expected, atol=1e-6)
        assert not queries.warnings
    assert queries_of(path, env).name == f"{name}.zip ({name})"


@pytest.mark.parametrize("deterministic", [True, False])
@pytest.mark.parametrize("name", ALGORITHMS)
def test_verifying_leaves_random_state_and_training_mode_alone(
    name, deterministic, trained, random_state
):
    model, path = trained(name)
    env = gym.wrappers.TimeLimit(env_for(name), 2)
    model.policy.set_training_mode(True)
    modes, before = [module.training for module in model.policy.modules()], random_state()
    options = {"tests": ["rollout"], "deterministic": deterministic, "max_episodes": 30}
    reports = [verify(agent, env, **options) for agent in (model, path)]
    assert random_state() == before
    assert [module.training for module in model.policy.modules()] == modes
    assert [report.error for report in reports] == [None, None]
    assert reports[0].results["rollout"].figures == pytest.approx(
        reports[1].results["rollout"].figures
    )


def test_a_whole_audit_is_a_few_batched_calls(trained):
    model, calls = trained("PPO")[0], []
    hook = model.policy.action_net.register_forward_hook(lambda _, __, out: calls.append(len(out)))
    report = verify(model, ISLAND, max_episodes=1)
    hook.remove()
    assert report.audit.n_states == 23
    assert calls[:2] == [23, 23]
    assert sum(calls[2:]) <= 100  # The one real episode.


def test_the_sampled_policy_is_what_predict_samples(trained, queries_of):
    model = trained("A2C")[0]
    chances = queries_of(model, ISLAND, deterministic=False).probabilities(STATES)
    torch.manual_seed(0)
    drawn = model.predict(np.full(20_000, 5))[0]
    np.testing.assert_allclose(chances[5], np.bincount(drawn) / len(drawn), atol=0.015)
    report = verify(model, ISLAND, deterministic=False, tests=[])
    assert report.audit.regret == pytest.approx(
        verify(model, ISLAND, tests=[]).audit.sampled_regret
    )


@pytest.mark.parametrize("name", ["DQN", "QR-DQN"])
def test_a_dqn_samples_epsilon_greedily_with_a_coin_for_each_state(name, trained, queries_of):
    model, path = trained(name)
    queries = queries_of(path, ISLAND, deterministic=False)
    best, rate = model.predict(np.arange(24), deterministic=True)[0], model.exploration_rate
    assert rate > 0
    np.testing.assert_array_equal(queries.q_values(STATES).argmax(axis=1), best)
    np.testing.assert_allclose(
        queries.probabilities(STATES), np.eye(4)[best] * (1 - rate) + rate / 4
    )
    strays = queries.actions(Situations([3] * 20_000)) != best[3]
    assert strays.mean() == pytest.approx(0.75 * rate, rel=0.25)


def test_the_q_value_of_a_qr_dqn_is_its_mean_quantile(trained, queries_of):
    model, path = trained("QR-DQN")
    quantiles = model.quantile_net(torch.arange(24)).detach().numpy()
    actual = queries_of(path, ISLAND).q_values(STATES)
    np.testing.assert_allclose(actual, quantiles.mean(axis=1), atol=1e-6)


def test_a_masked_policy_is_audited_with_its_masks_or_else_asked_about(trained):
    path = trained("MaskablePPO")[1]
    audit = verify(path, env_for("MaskablePPO"), deterministic=False, tests=[]).audit
    assert not audit.policy[:, 0].any()
    with pytest.raises(InputError, match=r'no action_masks\(\).*read_as="unmasked"'):
        verify(path, ISLAND)
    free = verify(path, ISLAND, tests=[], deterministic=False, read_as="unmasked").audit
    assert free.policy[:, 0].any()


def test_masks_in_info_reach_a_policy_no_more_than_in_sb3_contrib(queries_of):
    model = MaskablePPO("MlpPolicy", "Taxi-v4", policy_kwargs={"net_arch": [8]}, seed=0)
    own = model.predict(np.arange(500), deterministic=True)[0]
    env = gym.make("Taxi-v4")
    assert not all(env.unwrapped.action_mask(state)[own[state]] for state in range(500))
    queries = queries_of(model, env, read_as=ReadAs.of("unmasked"))
    assert not queries.needs_masks
    assert np.array_equal(queries.actions(Situations(list(range(500)))), own)


def test_a_recurrent_policy_is_not_audited_and_forgets_between_episodes(trained, queries_of):
    model = RecurrentPPO("MlpLstmPolicy", ISLAND, policy_kwargs={"lstm_hidden_size": 4}, seed=0)
    report = verify(model, ISLAND, gamma=0.5, search=0)
    assert report.audit is None
    assert report.verdict == report.results["rollout"].verdict == "fail"
    queries = queries_of(trained("RecurrentPPO")[1], PENDULUM)
    situation = Situations([np.ones(3, np.float32)])
    first, second = queries.actions(situation), queries.actions(situation)
    queries.begin_episode()
    assert queries.actions(situation) == first != second


@pytest.mark.parametrize("kind", [PPO, DQN])
@pytest.mark.parametrize("deterministic", [True, False])
def test_a_network_full_of_nan_never_passes(kind, deterministic):
    model = kind("MlpPolicy", ISLAND)
    for parameter in model.policy.parameters():
        parameter.data.fill_(np.nan)
    report = verify(model, ISLAND, epsilon=1e9, deterministic=deterministic)
    assert report.verdict == "inconclusive"
    assert report.error


def test_an_overridden_predict_is_what_gets_judged():
    class AlwaysLeft(PPO):
        def predict(self, observation, state=None, episode_start=None, deterministic=False):
            return np.full(len(observation), 3), None

    for deterministic in (True, False):
        audit = verify(
            AlwaysLeft("MlpPolicy", ISLAND), ISLAND, tests=[], deterministic=deterministic
        ).audit
        assert audit.policy[:, 3].sum() == 23


@pytest.mark.parametrize("kind", [PPO, SAC])
def test_state_dependent_noise_is_drawn_afresh_and_put_back(kind, queries_of):
    model = kind("MlpPolicy", PENDULUM, use_sde=True, seed=0)
    observation = np.full(3, 0.1, np.float32)
    before = model.predict(observation)[0]
    queries = queries_of(model, PENDULUM, deterministic=False)
    assert len({queries.actions(Situations([observation])).item() for _ in range(8)}) > 2
    assert model.predict(observation)[0] == before


@pytest.mark.parametrize(
    ("name", "env", "what"),
    [
        ("PPO", lambda: gym.make("vav/Lava-v0"), "observation"),
        ("PPO", lambda: gym.wrappers.FlattenObservation(gym.make(ISLAND)), "observation"),
        ("SAC", lambda: gym.make("MountainCarContinuous-v0"), "(observation|action)"),
        (
            "SAC",
            lambda: gym.wrappers.RescaleAction(gym.make(PENDULUM), np.float32(0), np.float32(1)),
            "action",
        ),
    ],
)
def test_spaces_that_do_not_match_are_refused(name, env, what, trained):
    for agent in trained(name):
        with pytest.raises(InputError, match=f"{what} space.*does not match"):
            verify(agent, env())
