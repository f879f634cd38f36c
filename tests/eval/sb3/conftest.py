import json
import random
import zipfile

import numpy as np
import pytest
import torch

from vav_eval.adapters.sb3.adapter import sb3_queries
from vav_eval.queries import Asking, Situations
from vav_eval.world import open_world


@pytest.fixture
def queries_of():
    return lambda agent, env, **options: sb3_queries(agent, open_world(env), Asking(**options))


@pytest.fixture
def observations_of():
    """Observations from random play."""

    def observe(env, count=24):
        env.action_space.seed(0)
        seen = []
        for seed in range(count):
            env.reset(seed=seed)
            seen.append(env.step(env.action_space.sample())[0])
        return seen

    return observe


@pytest.fixture
def actions_of(queries_of):
    def act(agent, env, observations, **options):
        return np.asarray(queries_of(agent, env, **options).actions(Situations(observations)))

    return act


@pytest.fixture
def random_state():
    def read():
        _, keys, position, *_ = np.random.get_state()  # noqa: NPY002
        return random.getstate(), keys.tobytes(), position, torch.get_rng_state().numpy().tobytes()

    return read


@pytest.fixture
def rewrite(tmp_path):
    """A copy of a zip with its ``data`` edited in place by a function, or with other entries."""

    def write(source, edit=None, entries=None):
        with zipfile.ZipFile(source) as archive:
            content = {name: archive.read(name) for name in archive.namelist()}
        data = json.loads(content["data"])
        if edit:
            edit(data)
        content |= {"data": json.dumps(data), **(entries or {})}
        with zipfile.ZipFile(tmp_path / "edited.zip", "w", zipfile.ZIP_DEFLATED) as archive:
            for name, value in content.items():
                if value is not None:
                    archive.writestr(name, value)
        return tmp_path / "edited.zip"

    return write
