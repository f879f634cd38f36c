"""Running out of memory gives a cheaper method, or else a message."""

import subprocess
import sys

import gymnasium as gym
import numpy as np
import pytest

from vav_envs import tabular_model
from vav_envs.tabular import chains
from vav_envs.tabular.chains import Chain

CAPPED = """
import resource, sys
import gymnasium as gym, numpy as np
import vav_envs
from vav_envs.errors import InputError
from vav_eval import verify

def grid(size):
    return gym.make("vav/Gridworld-v0", size=size, n_features=4, slip=0.1, layout_seed=0)

verify(np.zeros(2500, int), grid(50), tests=[])  # Every library is loaded before the cap.
env, table = grid(1000), np.zeros(1000**2, int)
used = int(open("/proc/self/statm").read().split()[0]) * resource.getpagesize()
resource.setrlimit(resource.RLIMIT_AS, (used + 450 * 2**20, -1))
try:
    verify(table, env, tests=[])
except InputError as error:
    sys.exit(str(error))
"""


@pytest.mark.skipif(sys.platform != "linux", reason="Only Linux holds a process to the cap.")
def test_a_world_that_does_not_fit_is_refused_in_a_sentence():
    done = subprocess.run([sys.executable, "-c", CAPPED], capture_output=True, text=True)
    assert done.stderr.startswith("There is not enough memory for this world")
    assert "Traceback" not in done.stderr


@pytest.mark.parametrize("failure", [MemoryError, RuntimeError])
@pytest.mark.parametrize("gamma", [0.99, 1])
def test_sweeps_take_over_from_a_factorisation_that_does_not_fit(monkeypatch, gamma, failure):
    rng = np.random.default_rng(0)
    cells = rng.integers(12, size=(20, 20))
    model = tabular_model(gym.make("vav/Gridworld-v0", cells=cells, terminal=[0], slip=0.3))
    chain = Chain.of(model, rng.dirichlet(np.ones(4), model.n_states))
    paid = rng.normal(size=(model.n_states, 2))
    inverse = np.linalg.inv(np.eye(model.n_states) - gamma * chain.moves.toarray())

    def splu(*_, **__):
        raise failure

    monkeypatch.setattr(chains, "splu", splu)
    assert chain.totals(paid, gamma) == pytest.approx(inverse @ paid, abs=1e-11)
    assert chain.visits(model.start, gamma) == pytest.approx(model.start @ inverse, abs=1e-12)
