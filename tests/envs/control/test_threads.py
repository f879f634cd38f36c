"""Other threads draw from the user's stream while an env is borrowed."""

import pickle
import random
import threading
from concurrent.futures import ThreadPoolExecutor
from random import uniform
from types import ModuleType

import cloudpickle
import gymnasium as gym
import numpy as np
import pytest

from vav_envs.control.generators import global_randomness, seed_globals
from vav_eval import verify

torch = pytest.importorskip("torch")

DRAWS = {
    "random": lambda: random.random(),
    "random, with its spare normal": lambda: random.gauss(0, 1),
    "imported from random": lambda: uniform(0, 1),
    "numpy, with its spare normal": lambda: np.random.randn(),  # noqa: NPY002
    "torch": lambda: torch.rand(1).item(),
    "a torch distribution": lambda: torch.distributions.Normal(0.0, 1.0).rsample().item(),
}


@pytest.fixture
def elsewhere():
    """Call a function in a thread that is already running."""
    with ThreadPoolExecutor(1) as pool:
        pool.submit(int).result()
        yield lambda function: pool.submit(function).result()


@pytest.mark.parametrize("draw", DRAWS.values(), ids=DRAWS)
def test_each_thread_draws_what_it_would_have_drawn_alone(elsewhere, draw):
    seed_globals(1)
    ours_alone = [draw() for _ in range(2)]
    seed_globals(2)
    theirs_alone = [draw() for _ in range(7)]

    seed_globals(2)
    theirs, ours = [elsewhere(draw)], []
    with global_randomness(0):
        for _ in range(2):
            seed_globals(1)
            for _ in range(2):
                theirs.append(elsewhere(draw))
                ours.append(draw())
    theirs += [elsewhere(draw), draw()]
    assert (ours, theirs) == (ours_alone * 2, theirs_alone)


def test_a_seed_that_another_thread_sets_holds_for_it_alone(elsewhere):
    def seed():
        return random.seed(5), np.random.seed(5), torch.manual_seed(5)  # noqa: NPY002

    def draw():
        return [each() for each in DRAWS.values()]

    seed()
    theirs = draw()
    with global_randomness(0):
        ours = draw()
    with global_randomness(0):
        elsewhere(seed)
        assert draw() == ours
    assert draw() == theirs


def test_the_modules_are_as_ever_for_the_borrower_and_afterwards(elsewhere):
    def functions():
        return random.choice, np.random.rand, torch.rand

    before = functions()
    with global_randomness(0):
        assert functions() == before
        assert pickle.loads(cloudpickle.dumps(np.random)) is np.random
        kept = elsewhere(lambda: random.random)
    assert (elsewhere(functions), type(random), type(torch)) == (before, ModuleType, ModuleType)
    random.seed(3)
    assert kept() == random.Random(3).random()


class Coin(gym.Env):
    observation_space, action_space = gym.spaces.Discrete(2), gym.spaces.Discrete(1)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        return 0, {}

    def step(self, action):
        heads = int(np.random.random() < 0.25)  # noqa: NPY002
        return heads, float(heads), True, False, {}


def test_a_busy_thread_changes_neither_a_model_nor_episodes_and_misses_no_draw():
    def findings():
        report = verify(lambda _: 0, Coin(), rules="score >= 0.9", audit=False, search=0)
        return report.scores.tolist(), verify(lambda _: 0, Coin(), search=0).score

    alone, drawn, stop = findings(), [], threading.Event()

    def draw():
        while not stop.wait(0.0002):
            drawn.append(np.random.random())  # noqa: NPY002

    np.random.seed(7)  # noqa: NPY002
    with ThreadPoolExecutor(1) as pool:
        pool.submit(draw)
        try:
            assert findings() == alone
        finally:
            stop.set()
    assert alone[1] == pytest.approx(0.25)
    assert drawn
    assert drawn == np.random.RandomState(7).random(len(drawn)).tolist()


def test_building_a_saved_policy_does_not_rewind_another_thread(elsewhere, monkeypatch, tmp_path):
    from stable_baselines3 import A2C

    A2C("MlpPolicy", "FrozenLake-v1").save(tmp_path / "model.zip")
    begin, drawn = torch.nn.Linear.reset_parameters, []

    def in_company(layer):
        drawn.append(elsewhere(DRAWS["torch"]))
        begin(layer)

    monkeypatch.setattr(torch.nn.Linear, "reset_parameters", in_company)
    torch.manual_seed(1)
    verify(tmp_path / "model.zip", "FrozenLake-v1", tests=[])
    drawn.append(DRAWS["torch"]())
    torch.manual_seed(1)
    assert len(drawn) > 1
    assert drawn == [DRAWS["torch"]() for _ in drawn]
