"""Lanes and processes are only quicker ways to the episodes of playing one at a time."""

import itertools
import os

import gymnasium as gym
import numpy as np
import pytest
from sb3_contrib import MaskablePPO, RecurrentPPO
from stable_baselines3 import DQN, PPO

from vav_eval import verify
from vav_eval.adapters.interview import Interview
from vav_eval.adapters.sb3.policies import PolicyAgent
from vav_eval.episodes import rounds
from vav_eval.episodes.player import Player, lent
from vav_eval.queries import Situations
from vav_eval.world import open_world
from vav_eval.world.settings import Settings

needs_fork = pytest.mark.skipif(not hasattr(os, "fork"), reason="It cannot copy a process.")


def cart(steps=15):
    env = gym.make("CartPole-v1", max_episode_steps=steps)
    env.unwrapped.force_mag = 25.0  # A change that its spec does not hold.
    return env


def lander():
    env = gym.make("LunarLander-v3", max_episode_steps=12)
    env.unwrapped.gravity = -3.0
    return env


class Masked(gym.Wrapper):
    def action_masks(self):
        return np.array([self.unwrapped.state[0] > -0.02, True])


def played(agent, env, count=24, **options):
    world = open_world(env)
    player = Player(Interview.of(agent, world, Settings(**options)), 0)
    with lent(world, 0):
        player.first(count)
    return player


def facts(player):
    return [(e.seed, e.score, e.features.tolist(), e.events, e.mark) for e in player.episodes]


class Respaced(gym.Wrapper):
    """As HighwayEnv does, it draws from a new and unseeded space at each reset."""

    def reset(self, **arguments):
        self.action_space = gym.spaces.Discrete(2)
        return self.env.reset(**arguments)[0], {"action": self.action_space.sample()}


AGENTS = {
    "new spaces": lambda: (lambda _: 0, Respaced(cart()), True),
    "sampled": lambda: (PPO("MlpPolicy", cart(), seed=0), cart(), False),
    "continuous": lambda: (
        PPO("MlpPolicy", "Pendulum-v1", seed=0),
        gym.make("Pendulum-v1", max_episode_steps=8),
        False,
    ),
    "memory": lambda: (
        RecurrentPPO("MlpLstmPolicy", cart(), policy_kwargs={"lstm_hidden_size": 4}, seed=0),
        cart(5),
        True,
    ),
    "masks": lambda: (MaskablePPO("MlpPolicy", Masked(cart()), seed=0), Masked(cart(5)), False),
    "box2d": lambda: (lambda seen: int(seen[3] < 0) * 2, lander(), True),
    "global draws": lambda: (lambda _: np.random.randint(2), cart(), True),  # noqa: NPY002
}


@needs_fork
@pytest.mark.parametrize("name", AGENTS)
def test_jobs_change_no_episode(name):
    agent, env, deterministic = AGENTS[name]()
    one, two = (played(agent, env, deterministic=deterministic, jobs=jobs) for jobs in (1, 2))
    assert (facts(two), two.not_spread) == (facts(one), "")
    assert two._rounds._episodes < 12  # The others were played elsewhere.


def counting():
    calls = itertools.count()
    return (lambda _: int(next(calls) > 150)), cart(), "the agent keeps"


def own_draws():
    rng = np.random.default_rng(0)
    return (lambda _: int(rng.random() < 1e-3)), cart(), "the agent keeps"


def unseeded_draws():
    rng = np.random.default_rng()
    return (lambda _: int(rng.random() > 1)), cart(), "the agent keeps"


def wearing_out():
    class Wearing(gym.Wrapper):
        uses = 0

        def step(self, action):
            self.uses += 1
            observation, reward, *rest = self.env.step(action)
            return observation, reward * (self.uses < 150), *rest

    return (lambda _: 0), Wearing(cart()), "the env keeps"


def logging_to_a_file():
    def act(_):
        with open(os.devnull, "w") as log:
            log.write("asked")
        return 0

    return act, cart(), "write to a file"


def holding_a_pipe():
    reader, writer = os.pipe()
    return (lambda _: os.write(writer, b"x") - len(os.read(reader, 1))), cart(), "a copy"


@needs_fork
@pytest.mark.parametrize(
    "make", [counting, own_draws, unseeded_draws, wearing_out, logging_to_a_file, holding_a_pipe]
)
def test_what_cannot_be_played_apart_runs_in_one_process_with_a_note(make):
    one, two = (
        verify(*make()[:2], rules="score >= 5", max_episodes=30, search=0, jobs=jobs)
        for jobs in (1, 2)
    )
    assert (two.scores.tolist(), two.findings) == (one.scores.tolist(), one.findings)
    (note,) = set(two.warnings) - set(one.warnings)
    assert "in one process" in note
    assert make()[2] in note


@needs_fork
def test_an_error_in_another_process_is_reported_as_it_is_in_this_one():
    def act(seen):
        return 0 if abs(seen[0]) > 2e-3 else None

    one, two = (verify(act, cart(), rules="score >= 6", search=0, jobs=jobs) for jobs in (1, 2))
    assert one.error
    assert (two.error, two.scores.tolist()) == (one.error, one.scores.tolist())


@pytest.fixture
def batches(monkeypatch):
    sizes, together = [], PolicyAgent.together

    def counted(self, situations):
        sizes.append(len(situations.observations))
        return together(self, situations)

    monkeypatch.setattr(PolicyAgent, "together", counted)
    monkeypatch.setattr(rounds, "_STEPS_BEFORE_LANES", 0)
    return sizes


@pytest.mark.parametrize(("algorithm", "make"), [(PPO, cart), (DQN, cart), (PPO, lander)])
def test_batches_give_what_predict_earns_in_the_users_own_env(algorithm, make, batches):
    env = make()
    model = algorithm("MlpPolicy", env, seed=0)
    player = played(model, env, 14)
    assert max(batches) > 8
    for episode in player.episodes:
        (seen, _), score, done = env.reset(seed=episode.seed), 0.0, False
        while not done:
            seen, reward, *ends, _ = env.step(int(model.predict(seen, deterministic=True)[0]))
            score, done = score + reward, any(ends)
        assert score == episode.score


def test_an_env_with_code_of_the_users_own_is_played_one_episode_at_a_time(batches):
    paid = []
    env = gym.wrappers.TransformReward(cart(), lambda reward: paid.append(reward) or reward)
    played(PPO("MlpPolicy", env, seed=0), env, 12)
    assert not batches


def test_a_near_tie_in_a_batch_gets_the_action_that_it_gets_alone():
    model = PPO("MlpPolicy", "CartPole-v1", seed=0)
    weights = model.policy.action_net.weight.data.numpy()
    weights[1] = weights[0] * (1 + 1e-7 * np.sign(np.cos(np.arange(64), dtype=np.float32)))
    seen = list(np.random.default_rng(0).normal(size=(40, 4)).astype(np.float32))
    queries = Interview.of(model, open_world("CartPole-v1"), Settings()).queries
    alone = [model.predict(each, deterministic=True)[0] for each in seen]
    assert np.array_equal(queries.together(Situations(seen)), alone)
