"""Lanes, branches and processes are only quicker ways to the episodes of playing one at a time."""

import itertools
import os
import random
import signal
import subprocess
import sys
import time

import gymnasium as gym
import numpy as np
import pytest
import torch
from sb3_contrib import MaskablePPO, RecurrentPPO
from stable_baselines3 import DQN, PPO, SAC
from stable_baselines3.common.vec_env import DummyVecEnv, VecFrameStack

from vav_envs.control.hangs import hangs_named
from vav_envs.control.starts import Start
from vav_eval import load_report, verify
from vav_eval.adapters.interview import Interview
from vav_eval.episodes.engine import Engine
from vav_eval.episodes.player import Player, lent
from vav_eval.episodes.record import Detour, Plan
from vav_eval.rules import parse_rules
from vav_eval.world import open_world
from vav_eval.world.settings import Budget, Settings

needs_fork = pytest.mark.skipif(not hasattr(os, "fork"), reason="It cannot copy a process.")
EAGER = Budget(steps_for_copies=0, seconds_for_forks=0)


def cart(steps=15):
    env = gym.make("CartPole-v1", max_episode_steps=steps)
    env.unwrapped.force_mag = 25.0  # A change that its spec does not hold.
    return env


def lander():
    env = gym.make("LunarLander-v3", max_episode_steps=12)
    env.unwrapped.gravity = -3.0
    return env


def pendulum(steps=8):
    return gym.make("Pendulum-v1", max_episode_steps=steps)


class Masked(gym.Wrapper):
    def action_masks(self):
        return np.array([self.unwrapped.state[0] > -0.02, True])


class Gusty(gym.Wrapper):
    """A wrapper of the user's own, with a memory within the episode and draws of every kind."""

    def __init__(self, env):
        super().__init__(env)
        self.own, self.past = np.random.default_rng(), []

    def reset(self, **arguments):
        self.past = []
        return self.env.reset(**arguments)

    def step(self, action):
        seen, reward, *rest = self.env.step(action)
        self.past.append(np.random.normal() + random.random() + self.own.random())  # noqa: NPY002
        return seen, reward + sum(self.past), *rest


class Respaced(gym.Wrapper):
    """As HighwayEnv does, it draws from a new and unseeded space at each reset."""

    def reset(self, **arguments):
        self.action_space = gym.spaces.Discrete(2)
        return self.env.reset(**arguments)[0], {"action": self.action_space.sample()}


def played(agent, env, count=24, budget=EAGER, **options):
    world = open_world(env)
    player = Player(Interview.of(agent, world, Settings(budget=budget, **options)), 0)
    with lent(world, 0):
        player.first(count)
    return player


def alone(agent, env, **options):
    return played(agent, env, budget=Budget(steps_for_copies=10**9), **options)


def facts(player):
    return [(e.seed, e.score, e.features.tolist(), e.events, e.mark) for e in player.episodes]


def model_for(algorithm, env, policy="MlpPolicy", **options):
    return algorithm(policy, env, seed=0, **options), env


def stacked():
    envs = VecFrameStack(DummyVecEnv([pendulum]), 3)
    return PPO("MlpPolicy", envs, seed=0), pendulum()


def pixels():
    space = gym.spaces.Box(0, 255, (36, 36, 1), np.uint8)
    env = gym.wrappers.TransformObservation(
        cart(6), lambda seen: np.resize(seen * 3000 % 256, space.shape).astype(np.uint8), space
    )
    return model_for(PPO, env, "CnnPolicy", n_steps=2, batch_size=2)


LSTM = {"policy": "MlpLstmPolicy", "policy_kwargs": {"lstm_hidden_size": 4}}
BATCHED = {
    "discrete": lambda: model_for(DQN, cart(), buffer_size=1),
    "continuous": lambda: model_for(SAC, pendulum(), buffer_size=1),
    "recurrent": lambda: model_for(RecurrentPPO, cart(), **LSTM),
    "stacked": stacked,
    "convolutional": pixels,
    "masks": lambda: model_for(MaskablePPO, Masked(cart(5))),
    "box2d": lambda: model_for(PPO, lander()),
    "own wrapper": lambda: model_for(PPO, Gusty(pendulum())),
}


@pytest.mark.parametrize("name", BATCHED)
def test_lanes_give_the_episodes_of_one_at_a_time(name):
    agent, env = BATCHED[name]()
    batch = played(agent, env, count=300)  # Each lane is used several times in a block.
    assert batch.engine.alone <= 2
    assert facts(batch) == facts(alone(agent, env, count=300))


@pytest.mark.parametrize("name", ["discrete", "continuous", "recurrent", "box2d"])
def test_lanes_give_what_predict_earns_in_the_users_own_env(name):
    model, env = BATCHED[name]()
    for episode in played(model, env, 10).episodes:
        (seen, _), state, score, done = env.reset(seed=episode.seed), None, 0.0, False
        while not done:
            action, state = model.predict(seen, state, deterministic=True)
            seen, reward, *ends, _ = env.step(action if action.ndim else int(action))
            score, done = score + reward, any(ends)
        assert score == pytest.approx(episode.score, rel=1e-5)


def test_a_torch_module_plays_in_lanes():
    torch.manual_seed(0)
    network = torch.nn.Sequential(torch.nn.Linear(4, 8), torch.nn.Tanh(), torch.nn.Linear(8, 2))
    batch = played(network, cart(), read_as="q-values")
    assert batch.engine.alone <= 2
    assert facts(batch) == facts(alone(network, cart(), read_as="q-values"))


def test_an_event_that_looks_into_the_env_sees_its_own_lane():
    model, env = model_for(PPO, pendulum())
    options = {"events": {"fast": lambda _: abs(env.unwrapped.state[1]) > 4}}
    batch = played(model, env, **options)
    assert batch.engine.alone <= 2
    assert 0 < sum("fast" in each.events for each in batch.episodes) < 24
    assert facts(batch) == facts(alone(model, env, **options))


def test_an_event_that_holds_a_part_of_the_env_or_a_memory_gets_no_lanes():
    class InPlace(gym.Wrapper):
        def __init__(self, env):
            super().__init__(env)
            self.now = np.zeros(1)

        def step(self, action):
            result = self.env.step(action)
            self.now[:] = result[0][2]
            return result

    def twice_fast(step):
        was, fast[0] = fast[0], abs(step.next_observation[2]) > 4.5 and not step.truncated
        return was and fast[0]

    model, env = model_for(PPO, InPlace(pendulum()))
    part, fast = env.now, [False]
    for event in (lambda _: abs(part[0]) > 4, twice_fast):
        batch = played(model, env, events={"event": event})
        assert any(each.events for each in batch.episodes)
        assert facts(batch) == facts(alone(model, env, events={"event": event}))


def test_what_a_rare_episode_leaves_behind_is_not_hidden_in_its_lane():
    class Dents(gym.Wrapper):
        dents = 0

        def step(self, action):
            seen, reward, *rest = self.env.step(action)
            self.dents += bool(seen[2] < -5.4)
            return seen, reward - 100 * self.dents, *rest

    model, env = model_for(PPO, Dents(pendulum()))
    one_by_one = alone(model, env, count=60)
    assert one_by_one.episodes[2].score > -100 > one_by_one.episodes[-1].score / 5
    assert facts(played(model, env, 60)) == facts(one_by_one)


@pytest.mark.parametrize("make", [lambda: Gusty(pendulum(60)), lambda: gym.make("LunarLander-v3")])
def test_a_branch_from_any_step_is_the_episode_that_its_script_leads_to(make):
    model, env = model_for(PPO, make())
    world, found, steps = open_world(env), [], []
    for budget in (EAGER, Budget(steps_for_copies=10**9)):
        engine = Engine(Interview.of(model, world, Settings(budget=budget)), ())
        with lent(world, 0):
            whole = engine.one(Plan(Start(3), 60, traced=1))
            detours = [Detour(step, whole.actions[0] * 0, 4) for step in (0, 45, 45, 50)]
            plans = [Plan(Start(3), 60, whole.actions, each, 7, traced=1) for each in detours]
            found.append([(e.mark, e.held, e.drew, e.last.tolist()) for e in engine.play(plans)])
        steps.append(engine.alone)
    assert (found[0], steps) == (found[1], [1, 5])


SPREAD = {
    "new spaces": lambda: (lambda _: 0, Respaced(cart()), True),
    "sampled": lambda: (*model_for(PPO, cart()), False),
    "sampled and continuous": lambda: (*model_for(PPO, pendulum(), use_sde=True), False),
    "recurrent": lambda: (*BATCHED["recurrent"](), True),
    "box2d": lambda: (lambda seen: int(seen[3] < 0) * 2, lander(), True),
    "global draws": lambda: (lambda _: np.random.randint(2), Gusty(cart()), True),  # noqa: NPY002
}


@needs_fork
@pytest.mark.parametrize("name", SPREAD)
def test_jobs_change_no_episode(name):
    agent, env, deterministic = SPREAD[name]()
    one, three = (played(agent, env, deterministic=deterministic, jobs=jobs) for jobs in (1, 3))
    assert (facts(three), three.engine.not_spread) == (facts(one), "")
    assert three.engine.alone < 8 < three.engine.elsewhere


def test_a_cluster_changes_no_episode():
    from distributed import LocalCluster

    options = {"n_workers": 1, "host": "127.0.0.1", "dashboard_address": None}
    with LocalCluster(**options) as cluster:
        for agent, env in (BATCHED["box2d"](), (lambda seen: int(seen[2] > 0), cart())):
            far = played(agent, env, scheduler=cluster.scheduler_address)
            assert (facts(far), far.engine.not_spread) == (facts(played(agent, env)), "")
            assert far.engine.elsewhere > 8
    with LocalCluster(processes=False, protocol="tcp://", **options) as threads:
        near = played(agent, env, scheduler=threads.scheduler_address)
    assert (facts(near), "threads" in near.engine.not_spread) == (facts(far), True)


def counting():
    calls = itertools.count()
    return (lambda _: int(next(calls) > 150)), cart(), "in the agent lasts"


def own_draws():
    rng = np.random.default_rng(0)
    return (lambda _: int(rng.random() < 1e-3)), cart(), "in the agent lasts"


def unseeded_draws():
    rng = np.random.default_rng()
    return (lambda _: int(rng.random() > 1)), cart(), "in the agent lasts"


class Wearing(gym.Wrapper):
    uses = 0

    def step(self, action):
        self.uses += 1
        observation, reward, *rest = self.env.step(action)
        return observation, reward * (self.uses < 150), *rest


def wearing_out():
    return (lambda _: 0), Wearing(cart()), "Wearing.uses lasts"


def logging_to_a_file():
    def act(_):
        with open(os.devnull, "w") as log:
            log.write("asked")
        return 0

    return act, cart(), "write to a file"


def holding_a_pipe():
    reader, writer = os.pipe()
    return (lambda _: os.write(writer, b"x") - len(os.read(reader, 1))), cart(), "a copy"


def dying_in_a_fork():
    home = os.getpid()
    return (lambda _: 0 if os.getpid() == home else os._exit(1)), cart(), "a copy"


@needs_fork
@pytest.mark.parametrize(
    "make",
    [
        counting,
        own_draws,
        unseeded_draws,
        wearing_out,
        logging_to_a_file,
        holding_a_pipe,
        dying_in_a_fork,
    ],
)
def test_what_cannot_be_played_apart_is_played_alone_to_the_same_end(make):
    one, two = (played(*make()[:2], 30, jobs=jobs) for jobs in (1, 2))
    assert facts(two) == facts(one)
    assert make()[2] in two.engine.not_spread


@needs_fork
def test_a_counter_that_is_named_as_bookkeeping_does_not_keep_episodes_together():
    class Counted(gym.Wrapper):
        bookkeeping, steps = ("steps",), 0

        def step(self, action):
            self.steps += 1
            return self.env.step(action)

    assert played(lambda _: 0, Counted(cart()), jobs=2).engine.elsewhere > 8


def slow(act):
    """So slow that other processes are worth starting."""
    return lambda seen: time.sleep(1e-3) or act(seen)


@needs_fork
def test_an_error_in_another_process_is_reported_as_it_is_in_this_one():
    act = slow(lambda seen: 0 if abs(seen[0]) > 5e-4 else None)
    one, two = (verify(act, cart(), rules="score >= 6", search=0, jobs=jobs) for jobs in (1, 2))
    assert one.error
    assert (two.error, two.scores.tolist()) == (one.error, one.scores.tolist())


def killing(times, folder):
    """It kills its process in one episode, which is not among the first."""
    home, doomed = os.getpid(), played(lambda _: 0, cart(), 70).episodes[-1].seed
    first = cart().reset(seed=doomed)[0]

    def act(seen):
        if os.getpid() != home and (seen == first).all() and len(os.listdir(folder)) < times:
            os.mkdir(folder / str(os.getpid()))
            os.kill(os.getpid(), signal.SIGKILL)
        return 0

    return act


@needs_fork
def test_a_worker_that_dies_costs_no_episode(tmp_path):
    two = played(killing(1, tmp_path), cart(), 90, jobs=2)
    assert len(os.listdir(tmp_path)) == 1
    assert (facts(two), two.engine.not_spread) == (facts(played(lambda _: 0, cart(), 90)), "")


@needs_fork
def test_an_episode_that_kills_every_worker_leaves_the_report_so_far(tmp_path):
    agent = slow(killing(9, tmp_path))
    report = verify(agent, cart(), rules="P(truncated) <= 0.001", search=0, jobs=2)
    assert (report.verdict, "SIGKILL" in report.error) == ("inconclusive", True)
    assert 1 <= len(report.scores) < 70


AGENT = """
import os, time
def act(seen):
    time.sleep(0.002)
    os.makedirs(f"pids/{os.getpid()}", exist_ok=True)
    return int(seen[2] + seen[3] > 0)
"""


@needs_fork
def test_sigterm_saves_the_report_so_far_and_leaves_no_process(tmp_path):
    (tmp_path / "slow.py").write_text(AGENT)
    words = "verify slow:act --env CartPole-v1 --env-arg max_episode_steps=10 --jobs 2"
    command = [sys.executable, "-m", "vav_eval.cli", *words.split(), "--report", "r.json"]
    command += ["--rule", "P(terminated) <= 0.0001"]
    with subprocess.Popen(command, cwd=tmp_path, stdout=subprocess.DEVNULL) as run:
        while len(pids := list(tmp_path.glob("pids/*"))) < 3:
            assert run.poll() is None
            time.sleep(0.02)
        time.sleep(0.4)
        run.terminate()
    report = load_report(tmp_path / "r.json")
    assert (run.returncode, report.interrupted, report.verdict) == (130, True, "inconclusive")
    assert len(report.scores) > 4
    for pid in pids:
        with pytest.raises(ProcessLookupError):
            os.kill(int(pid.name), 0)


def test_a_step_that_hangs_is_named(capsys):
    class Stuck(gym.Wrapper):
        def step(self, action):
            while "Stuck.step" not in "".join(said):
                said.append(capsys.readouterr().err)
                time.sleep(0.01)
            return self.env.step(action)

    said = ["Stuck.step"]
    world = open_world(Stuck(cart()))
    said.clear()
    with hangs_named(0.04), lent(world, 0):
        Engine(Interview.of(lambda _: 0, world, Settings())).one(Plan(Start(5), 1))
    assert "at step 1 of the episode with the seed 5" in "".join(said)
    assert __file__ in "".join(said)


def test_a_wrapper_may_sit_on_an_env_that_returns_six_values():
    class Belt(gym.Wrapper):
        def step(self, action):
            seen, reward, terminated, truncated, info = self.env.step(action)
            return seen, reward, float(seen[2] > 0), terminated, truncated, info

    class Base(gym.Env):
        observation_space, action_space = pendulum().observation_space, pendulum().action_space

        def __init__(self):
            self.belt = Belt(pendulum())

        def reset(self, *, seed=None, options=None):
            return self.belt.reset(seed=seed)

        def step(self, action):
            return self.belt.step(action)

    class CostIntoInfo(gym.Wrapper):
        def step(self, action):
            seen, reward, cost, terminated, truncated, info = self.env.step(action)
            return seen, reward, terminated, truncated, info | {"cost": cost}

    rules = parse_rules("P(cost) <= 0.1")
    player = played(*model_for(PPO, CostIntoInfo(Base())), rules=rules)
    assert 5 < sum("cost" in each.events for each in player.episodes) < 24


def make_vec(mode, **options):
    envs = gym.make_vec("CartPole-v1", 2, mode, **options)
    if mode == "vector_entry_point":
        envs.unwrapped.force_mag = 25.0
    else:
        envs.set_attr("force_mag", 25.0)
    return envs


@pytest.mark.parametrize("mode", ["sync", "async", "vector_entry_point"])
def test_a_vector_env_is_played_with_what_was_set_on_it(mode):
    envs = make_vec(mode)
    own, usual = (verify(lambda _: 0, env, search=0).score for env in (envs, "CartPole-v1"))
    envs.close()
    assert own == pytest.approx(verify(lambda _: 0, cart(500), search=0).score, abs=0.4)
    assert own < usual - 2


def test_a_vector_wrapper_has_its_say():
    envs = gym.wrappers.vector.TransformReward(make_vec("sync"), lambda rewards: -rewards)
    assert verify(lambda _: 0, envs, rules="score >= 0", search=0).verdict == "fail"
