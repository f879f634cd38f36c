"""A file is named for what it holds, and nothing in it runs without trust."""

import os
import pickle
import zipfile

import gymnasium as gym
import numpy as np
import pytest
import sb3_contrib
import stable_baselines3 as sb3
import torch
from PIL import Image
from stable_baselines3.common.torch_layers import BaseFeaturesExtractor
from stable_baselines3.common.vec_env import DummyVecEnv, VecNormalize

from vav_eval import InputError, make_test
from vav_eval.adapters import as_queries
from vav_eval.queries import Asking, Situations
from vav_eval.read_as import ReadAs
from vav_eval.world import open_world

WORLDS = {name: open_world(name) for name in ("CartPole-v1", "Pendulum-v1")}
CART = WORLDS["CartPole-v1"]
WEIGHTS = torch.nn.Linear(4, 2).state_dict()


def cut(save):
    def write(path):
        save(path)
        path.write_bytes(path.read_bytes()[:-30])

    return write


def zipped(name):
    def write(path):
        with zipfile.ZipFile(path, "w") as archive:
            archive.writestr(name, "")

    return write


def normaliser():
    return VecNormalize(DummyVecEnv([lambda: gym.make("CartPole-v1")]))


WRONG = {
    "weights.pt": (lambda path: torch.save(WEIGHTS, path), "a state_dict"),
    "policy.zip": (lambda path: torch.save({"step": 3, "model": WEIGHTS}, path), "a state_dict"),
    "test.json": (lambda path: make_test("arp-w", "vav/Island-v0").save(path), "a saved test"),
    "evaluations.npz": (lambda path: np.savez(path, results=[1]), r"\.npz .*\(results\)"),
    "picture.zip": (lambda path: Image.new("L", (2, 2)).save(path, "png"), "a picture"),
    "stats.pkl": (lambda path: normaliser().save(path), "statistics of a VecNormalize"),
    "model.keras": (zipped("model.weights.h5"), "a Keras model"),
    "photos.zip": (zipped("cat.txt"), "other files, such as cat.txt"),
    "lfs.zip": (lambda path: path.write_text("version https://git-lfs.github.com"), "Git LFS"),
    "train.py": (lambda path: path.write_text("import torch"), "as train:name"),
    "q.csv": (lambda path: path.write_text("1,2\n3,4"), "a CSV file"),
    "report.html": (lambda path: path.write_text("<!DOCTYPE html>"), "a web page"),
    "noise.bin": (lambda path: path.write_bytes(bytes(range(99))), "no kind that VAV knows"),
    "empty.onnx": (lambda path: path.touch(), "is empty"),
    "cut.pt": (cut(lambda path: torch.save(WEIGHTS, path)), "truncated"),
    "cut.npy": (cut(lambda path: np.save(path, np.eye(9))), "truncated"),
    "cut.onnx": (lambda path: path.write_bytes(b"\x08\x08\x12\x07pyt"), "truncated"),
    "gone.onnx": (lambda path: None, "No such file"),
}


@pytest.mark.parametrize("name", WRONG)
def test_a_file_of_the_wrong_kind_is_named_for_what_it_is(name, tmp_path):
    write, what = WRONG[name]
    write(tmp_path / name)
    for trust in (False, True):
        with pytest.raises(InputError, match=what) as refusal:
            as_queries(tmp_path / name, CART, Asking(trust=trust))
        assert name in str(refusal.value)


class Marker:
    def __init__(self, path):
        self.path = path

    def __reduce__(self):
        return os.mkdir, (str(self.path),)


@pytest.mark.parametrize(
    "save",
    [
        torch.save,
        lambda value, path: path.write_bytes(pickle.dumps(value)),
        lambda value, path: path.write_bytes(pickle.dumps(value, 0)),
        lambda value, path: np.save(path, np.array([value])),
    ],
)
def test_no_pickle_is_opened_without_trust(save, tmp_path):
    save(Marker(tmp_path / "ran"), tmp_path / "agent.npy")
    with pytest.raises(InputError, match="trust=True"):
        as_queries(tmp_path / "agent.npy", CART, Asking())
    assert not (tmp_path / "ran").exists()


def test_a_pickle_whose_class_is_gone_says_so(tmp_path):
    (tmp_path / "agent.pkl").write_bytes(b"\x80\x02c__main__\nNoSuchAgent\n)\x81.")
    with pytest.raises(InputError, match=r"NoSuchAgent.*module:name"):
        as_queries(tmp_path / "agent.pkl", CART, Asking(trust=True))


class Learned(BaseFeaturesExtractor):
    def __init__(self, space):
        super().__init__(space, 4)
        self.layer = torch.nn.Linear(space.shape[0], 4)

    def forward(self, x):
        return self.layer(x)


@pytest.mark.parametrize(
    ("algorithm", "env", "settings"),
    [
        (sb3.PPO, "CartPole-v1", {"activation_fn": torch.nn.ELU}),
        (
            sb3.PPO,
            "Pendulum-v1",
            {"features_extractor_class": Learned, "share_features_extractor": False},
        ),
        (sb3.DQN, "CartPole-v1", {}),
        (sb3.SAC, "Pendulum-v1", {}),
        (sb3.TD3, "Pendulum-v1", {}),
        (sb3_contrib.TQC, "Pendulum-v1", {}),
        (sb3_contrib.CrossQ, "Pendulum-v1", {}),
        (sb3_contrib.QRDQN, "CartPole-v1", {"n_quantiles": 3}),
        (sb3_contrib.MaskablePPO, "CartPole-v1", {}),
        (sb3_contrib.RecurrentPPO, "Pendulum-v1", {"lstm_hidden_size": 5, "n_lstm_layers": 2}),
        (sb3_contrib.ARS, "Pendulum-v1", {}),
    ],
)
def test_a_file_from_policy_save_acts_as_the_policy_did(
    algorithm, env, settings, tmp_path, monkeypatch
):
    # Pickle finds a class by its module's name, which pytest does not make importable.
    monkeypatch.setattr(Learned, "__module__", "__main__")
    monkeypatch.setattr("__main__.Learned", Learned, raising=False)
    world, torch_state = WORLDS[env], torch.manual_seed(0)
    kind = algorithm.policy_aliases.get("MlpPolicy") or algorithm.policy_aliases["MlpLstmPolicy"]
    rate = () if algorithm is sb3_contrib.ARS else (lambda _: 0.0,)
    policy = kind(world.observation_space, world.action_space, *rate, net_arch=[8], **settings)
    policy.save(tmp_path / "policy")
    seen = 3 * torch.randn(30, *world.observation_space.shape, generator=torch_state).numpy()
    words = {sb3_contrib.ARS: "squashed", sb3_contrib.MaskablePPO: "unmasked"}.get(algorithm)
    asking = Asking(trust=True, read_as=ReadAs.of(words))
    queries = as_queries(tmp_path / "policy", world, asking)
    expected = policy.predict(seen, deterministic=True)[0]
    np.testing.assert_allclose(queries.actions(Situations(seen)), expected, atol=1e-6)
    assert f"SB3's own {kind.__name__}," in queries.read_as
    with pytest.raises(InputError, match=r"policy\.save.*trust=True"):
        as_queries(tmp_path / "policy", world, Asking())


def test_a_saved_policy_is_shown_the_statistics_that_are_named_for_it(tmp_path):
    policy = sb3.dqn.MlpPolicy(CART.observation_space, CART.action_space, lambda _: 0.0, [8])
    policy.save(tmp_path / "policy.pt")
    statistics, seen = normaliser(), np.ones((1, 4), np.float32)
    statistics.obs_rms.mean += 3
    statistics.save(tmp_path / "vecnormalize.pkl")
    with pytest.raises(InputError, match="may be of another run"):
        as_queries(tmp_path / "policy.pt", CART, Asking(trust=True))
    statistics.save(tmp_path / "policy_vecnormalize.pkl")
    values = as_queries(tmp_path / "policy.pt", CART, Asking(trust=True)).q_values(Situations(seen))
    expected = policy.q_net(torch.tensor(statistics.normalize_obs(seen))).detach()
    np.testing.assert_allclose(values, expected, atol=1e-6)
    policy.q_net.save(tmp_path / "part.pt")
    with pytest.raises(InputError, match="a part of an SB3 policy"):
        as_queries(tmp_path / "part.pt", CART, Asking(trust=True))


def test_statistics_beside_an_exported_network_are_not_passed_over_in_silence(tmp_path):
    torch.save(torch.nn.Linear(4, 2), tmp_path / "actor.pt")
    assert not as_queries(tmp_path / "actor.pt", CART, Asking(trust=True)).warnings
    normaliser().save(tmp_path / "vecnormalize.pkl")
    with pytest.raises(InputError, match=r"may need the VecNormalize.*unnormalised"):
        as_queries(tmp_path / "actor.pt", CART, Asking(trust=True))
