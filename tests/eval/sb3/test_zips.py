import base64
import io
import json
import pickle
import random
import zipfile
from collections import OrderedDict
from pathlib import Path

import gymnasium as gym
import numpy as np
import pytest
import torch
from gymnasium import spaces
from stable_baselines3 import DQN, PPO, SAC
from stable_baselines3.common.save_util import data_to_json
from stable_baselines3.common.torch_layers import FlattenExtractor

from vav_envs.errors import InputError
from vav_eval import verify
from vav_eval.adapters.sb3 import zips as sb3_zips
from vav_eval.adapters.sb3.pickles import as_array, items_of, parse_pickle
from vav_eval.adapters.sb3.spaces import read_space
from vav_eval.queries import Situations

ISLAND = "vav/Island-v0"
OLD = Path(__file__).parents[2] / "samples" / "sb3-1.6"
SPACES = [
    spaces.Discrete(5),
    spaces.Box(np.float32([-np.inf, 1e-7]), np.float32([3.5, np.inf])),
    spaces.Box(-1, 1, (2, 3), np.float64),
    spaces.Box(0, 9, (2,), np.int64),
    spaces.Box(0, 255, (3, 40, 40), np.uint8),
    spaces.MultiDiscrete([2, 3]),
    spaces.MultiBinary(3),
]


class Marker:
    """Unpickling it creates a file."""

    def __init__(self, path):
        self.path = path

    def __reduce__(self):
        return Path.touch, (self.path,)


class Doubling(FlattenExtractor):
    def forward(self, observations):
        return 2 * super().forward(observations) - 1


class Showing(gym.Env):
    def __init__(self, observation_space, action_space):
        self.observation_space, self.action_space = observation_space, action_space

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.observation_space.seed(int(self.np_random.integers(1000)))
        return self.observation_space.sample(), {}

    def step(self, action):
        return self.observation_space.sample(), self.np_random.random(), True, False, {}


@pytest.fixture(scope="module")
def saved(tmp_path_factory):
    path = tmp_path_factory.mktemp("zips") / "ppo.zip"
    network = {"activation_fn": torch.nn.ELU, "net_arch": {"pi": [8], "vf": [4]}}
    PPO("MlpPolicy", ISLAND, seed=0, policy_kwargs=network).save(path)
    return path


@pytest.mark.parametrize("trust", [False, True])
def test_pickles_that_would_create_a_file_are_never_run(saved, rewrite, tmp_path, trust):
    marker = tmp_path / "marker"
    payload = base64.b64encode(pickle.dumps(Marker(marker))).decode()

    def plant(data):
        data["extra"] = {":serialized:": ""}
        for entry in data.values():
            if isinstance(entry, dict) and ":serialized:" in entry:
                entry[":serialized:"] = payload

    planted = rewrite(saved, plant)
    audit = verify(planted, ISLAND, tests=[], trust=trust).audit
    np.testing.assert_array_equal(audit.policy, verify(saved, ISLAND, tests=[]).audit.policy)
    assert not marker.exists()
    with pytest.raises(Exception):  # noqa: B017, PT011
        PPO.load(planted)
    assert marker.exists()


def test_weights_and_statistics_that_would_create_a_file_are_refused(saved, rewrite, tmp_path):
    marker, weights = tmp_path / "marker", io.BytesIO()
    torch.save({"weight": Marker(marker)}, weights)
    with pytest.raises(InputError, match="more than tensors"):
        verify(rewrite(saved, entries={"policy.pth": weights.getvalue()}), ISLAND)
    (tmp_path / "edited_vecnormalize.pkl").write_bytes(pickle.dumps(Marker(marker)))
    with pytest.raises(InputError, match="trust=True"):
        verify(rewrite(saved), ISLAND)
    assert not marker.exists()


def test_a_class_of_the_users_own_needs_trust(tmp_path, actions_of, random_state):
    model = PPO("MlpPolicy", ISLAND, seed=0, policy_kwargs={"features_extractor_class": Doubling})
    model.save(tmp_path / "own.zip")
    with pytest.raises(InputError, match=r"Doubling.*trust=True"):
        verify(tmp_path / "own.zip", ISLAND)
    before = random_state()
    actual = actions_of(tmp_path / "own.zip", ISLAND, list(range(24)), trust=True)
    assert random_state() == before
    np.testing.assert_array_equal(actual, model.predict(np.arange(24), deterministic=True)[0])


def test_a_policy_of_the_users_own_needs_trust(tmp_path, actions_of):
    class Contrary(PPO.policy_aliases["MlpPolicy"]):
        def _predict(self, observation, deterministic=False):
            return 3 - super()._predict(observation, deterministic)

    model = PPO(Contrary, ISLAND, seed=0)
    model.save(tmp_path / "own.zip")
    with pytest.raises(InputError, match="policy class of its own"):
        verify(tmp_path / "own.zip", ISLAND)
    actual = actions_of(tmp_path / "own.zip", ISLAND, list(range(24)), trust=True)
    np.testing.assert_array_equal(actual, model.predict(np.arange(24), deterministic=True)[0])


@pytest.mark.parametrize("name", ["ppo", "dqn", "sac"])
def test_zips_from_sb3_1_and_old_gym_act_as_they_did(name, queries_of):
    then = json.loads((OLD / "actions.json").read_text())[name]
    queries = queries_of(OLD / f"{name}.zip", then["env"])
    situations = Situations(np.float32(then["observations"]))
    np.testing.assert_allclose(queries.actions(situations), then["actions"], atol=1e-5)
    if name == "dqn":
        np.testing.assert_allclose(queries.q_values(situations), then["q_values"], atol=1e-5)
    assert not queries.warnings


@pytest.mark.parametrize(
    "space",
    [*SPACES, spaces.Dict(list(zip("zyxwvut", SPACES, strict=True)))],
    ids=lambda s: type(s).__name__,
)
def test_a_space_is_read_from_its_description(space):
    read = read_space(json.loads(data_to_json({"space": space}))["space"])
    assert read == space
    assert list(getattr(read, "spaces", ())) == list(getattr(space, "spaces", ()))


IMAGE, TURN = spaces.Box(0, 255, (36, 40, 3), np.uint8), spaces.Box(-np.pi, np.e, (2,))


@pytest.mark.parametrize(
    ("kind", "policy", "observations", "actions", "settings"),
    [
        (PPO, "CnnPolicy", IMAGE, TURN, {}),
        (PPO, "MlpPolicy", IMAGE, TURN, {"policy_kwargs": {"normalize_images": False}}),
        (DQN, "CnnPolicy", IMAGE, spaces.Discrete(9), {"buffer_size": 1}),
        (
            PPO,
            "MultiInputPolicy",
            spaces.Dict([("z", TURN), ("i", IMAGE), ("a", SPACES[0])]),
            TURN,
            {},
        ),
        (
            SAC,
            "MultiInputPolicy",
            spaces.Dict([("z", TURN), ("a", SPACES[2])]),
            TURN,
            {"buffer_size": 1},
        ),
        (
            PPO,
            "MlpPolicy",
            SPACES[5],
            SPACES[5],
            {"policy_kwargs": {"share_features_extractor": False}},
        ),
        (
            PPO,
            "MlpPolicy",
            SPACES[6],
            SPACES[6],
            {"policy_kwargs": {"optimizer_class": torch.optim.SGD}},
        ),
        (PPO, "MlpPolicy", TURN, TURN, {"use_sde": True, "policy_kwargs": {"squash_output": True}}),
    ],
)
def test_every_kind_of_policy_and_space_is_rebuilt(
    kind, policy, observations, actions, settings, tmp_path, actions_of, observations_of
):
    env = Showing(observations, actions)
    model = kind(policy, env, seed=0, **({"n_steps": 64} if kind is PPO else {}), **settings)
    model.save(tmp_path / "model.zip")
    seen = observations_of(env, 6)
    expected = [model.predict(each, deterministic=True)[0] for each in seen]
    for agent in (model, tmp_path / "model.zip"):
        np.testing.assert_allclose(actions_of(agent, env, seen), expected, atol=1e-4)


@pytest.mark.parametrize(
    ("edit", "entries", "cause"),
    [
        (None, {"data": None}, "no entry named data"),
        (None, {"policy.pth": None}, "no entry named policy.pth"),
        (None, {"data": "{"}, "cannot be read"),
        (None, {"data": "[" * 100_000}, "cannot be read"),
        (None, {"data": "[]"}, "does not describe a policy"),
        (None, {"policy.pth": "weights"}, "policy.pth is damaged"),
        (lambda data: data["policy_kwargs"].update(net_arch=[7]), {}, "cannot be rebuilt"),
        (lambda data: data["policy_kwargs"].update(net_arch=[]), {}, "cannot be rebuilt"),
        (lambda data: data["policy_kwargs"].update(net_arch=[10**9]), {}, "which its weights lack"),
        (
            lambda data: data["policy_kwargs"].update(activation_fn="<class 'os.system'>"),
            {},
            "trust",
        ),
    ],
)
def test_a_damaged_zip_is_refused_with_the_cause(saved, rewrite, edit, entries, cause):
    with pytest.raises(InputError, match=cause):
        verify(rewrite(saved, edit, entries), ISLAND)


def test_missing_truncated_and_foreign_files_exit_with_2(saved, vav, tmp_path):
    (tmp_path / "cut.zip").write_bytes(saved.read_bytes()[:-200])
    (tmp_path / "empty.zip").touch()
    with zipfile.ZipFile(tmp_path / "photos.zip", "w") as archive:
        archive.writestr("cat.txt", "a cat")
    causes = {
        "absent": "No such file",
        "cut": "truncated",
        "empty": "is empty",
        "photos": "a zip of other files",
    }
    for name, cause in causes.items():
        outcome = vav("verify", f"{name}.zip", "--env", ISLAND)
        assert outcome.code == 2
        assert cause in outcome.err
        assert f"{name}.zip" in outcome.err


def test_a_zip_cut_at_any_length_is_called_truncated(saved, tmp_path):
    content = saved.read_bytes()
    for length in range(len(content) - 1, 0, -397):
        (tmp_path / "cut.zip").write_bytes(content[:length])
        with pytest.raises(InputError, match="truncated"):
            sb3_zips.read_zip(tmp_path / "cut.zip", trust=False)


def test_a_zip_that_unpacks_past_the_limit_is_refused(saved, rewrite, monkeypatch):
    monkeypatch.setattr(sb3_zips, "MAX_WEIGHTS", 2**20)
    with pytest.raises(InputError, match="unpacks to 3 MiB; the limit is 1 MiB"):
        verify(rewrite(saved, entries={"policy.pth": bytes(3 * 2**20)}), ISLAND)


def test_a_model_that_was_unpacked_and_zipped_again_opens(saved, tmp_path):
    with zipfile.ZipFile(saved) as old, zipfile.ZipFile(tmp_path / "again.zip", "w") as new:
        for name in old.namelist():
            new.writestr(f"ppo/{name}", old.read(name))
    assert verify(tmp_path / "again.zip", ISLAND).audit.regret == verify(saved, ISLAND).audit.regret


@pytest.mark.parametrize("protocol", [3, 4, 5])
def test_arrays_are_read_out_of_a_pickle(protocol):
    table = np.arange(6.0).reshape(2, 3)
    values = OrderedDict(
        c=table, f=np.asfortranarray(table), big=table.astype(">i4"), one=np.float32(2), n=3
    )
    parsed = items_of(parse_pickle(pickle.dumps(values, protocol)))
    for key, value in values.items():
        np.testing.assert_array_equal(as_array(parsed[key]), value)
    with pytest.raises(ValueError, match="not of numbers"):
        as_array(parse_pickle(pickle.dumps(np.array([None]), protocol)))


def test_a_file_with_random_damage_opens_or_is_refused(tmp_path, queries_of):
    rng, refused = random.Random(0), 0
    world = gym.make("Pendulum-v1")
    for trial in range(60):
        for index, name in enumerate(("ppo.zip", "ppo_vecnormalize.pkl")):
            content = bytearray((OLD / name).read_bytes())
            for _ in range(3 * (trial % 2 == index)):
                content[rng.randrange(len(content))] = rng.randrange(256)
            (tmp_path / name).write_bytes(content)
        try:
            queries_of(tmp_path / "ppo.zip", world)
        except InputError:
            refused += 1
    assert 20 < refused < 60
