"""Rebuilding the policy in an SB3 zip from its readable fields and its weights.

SB3's own ``load`` unpickles, which runs whatever the file says, often fails on files from another
Python or from old ``gym``, and reseeds the global random generators.
"""

import base64
import importlib
import inspect
import io
import json
import pickle
import re
import warnings
import zipfile
import zlib
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import torch
from gymnasium import Space, spaces
from stable_baselines3.common.policies import BasePolicy
from stable_baselines3.common.preprocessing import is_image_space

from vav_envs.advice import option
from vav_envs.errors import InputError, MissingExtraError
from vav_eval.adapters.sb3.spaces import read_space
from vav_eval.world.vec_views import parts_of

MAX_WEIGHTS = 2**30
"""The most bytes that a zip's ``policy.pth`` may unpack to."""
MAX_DATA = 2**28
"""The same for its ``data``, which holds the last observations of training."""

# The plain, image and dict policies of each module. ARS's second is its linear one.
_USUAL = ("MlpPolicy", "CnnPolicy", "MultiInputPolicy")
_POLICIES = {
    "stable_baselines3.common.policies": ("stable_baselines3.ppo", _USUAL),
    "stable_baselines3.dqn.policies": ("stable_baselines3.dqn", _USUAL),
    "stable_baselines3.sac.policies": ("stable_baselines3.sac", _USUAL),
    "stable_baselines3.td3.policies": ("stable_baselines3.td3", _USUAL),
    "sb3_contrib.ars.policies": ("sb3_contrib.ars", ("MlpPolicy", "LinearPolicy", "MlpPolicy")),
    "sb3_contrib.crossq.policies": ("sb3_contrib.crossq", ("MlpPolicy",) * 3),
    "sb3_contrib.qrdqn.policies": ("sb3_contrib.qrdqn", _USUAL),
    "sb3_contrib.tqc.policies": ("sb3_contrib.tqc", _USUAL),
    "sb3_contrib.common.maskable.policies": ("sb3_contrib.ppo_mask", _USUAL),
    "sb3_contrib.common.recurrent.policies": (
        "sb3_contrib.ppo_recurrent",
        ("MlpLstmPolicy", "CnnLstmPolicy", "MultiInputLstmPolicy"),
    ),
}
_NAMES = {
    "crossq": "CrossQ",
    "qrdqn": "QR-DQN",
    "ppo_mask": "MaskablePPO",
    "ppo_recurrent": "RecurrentPPO",
}
_CLASSES = {
    "activation_fn": "torch.nn.modules.activation",
    "features_extractor_class": "stable_baselines3.common.torch_layers",
}
_FOR_TRAINING = ("optimizer_class", "optimizer_kwargs", "device", "sde_net_arch", "n_critics")
_NOT_FOR_ACTING = ("critic", "actor_target", "q_net_target", "quantile_net_target")


class _NeedsTrust(Exception):
    """Part of the model is only in a pickle. The message names that part."""


@dataclass(frozen=True, eq=False)
class SavedModel:
    path: Path
    data: dict[str, Any]
    """The JSON as it is, with its pickles still in base64."""
    weights: dict[str, torch.Tensor]
    trust: bool

    @property
    def algorithm(self) -> str:
        """A zip does not name its algorithm, but the settings give it away."""
        data = self.data
        package = _POLICIES.get(str(data["policy_class"].get("__module__")), ("SB3",))[0]
        family = package.rpartition(".")[2]
        if family == "ppo":
            return "TRPO" if "cg_damping" in data else "PPO" if "clip_range" in data else "A2C"
        if family == "td3" and (data.get("policy_delay"), data.get("target_noise_clip")) == (1, 0):
            return "DDPG"
        return _NAMES.get(family, family.upper())

    def number(self, key: str) -> float | None:
        value = self.data.get(key)
        return float(value) if isinstance(value, int | float) else None

    def pickled(self, key: str) -> bytes:
        return base64.b64decode(self.data[key][":serialized:"])

    def space(self, key: str) -> Space[Any]:
        try:
            return read_space(self.data[key])
        except (ValueError, LookupError, TypeError, AttributeError, AssertionError) as error:
            space = self._unpickle(key, f"its {key.replace('_', ' ')} ({error})")
        if not isinstance(space, Space):
            raise _damaged(self.path, f"its {key} is not a Gymnasium space")
        return space

    def policy(self, observation_space: Space[Any], action_space: Space[Any]) -> BasePolicy:
        """The policy on the CPU, with its weights. This draws from torch's global generator."""
        try:
            kind = self._policy_class(observation_space)
        except _NeedsTrust as part:
            kind = self._unpickle("policy_class", str(part))
        try:
            options = self._readable_options()
        except _NeedsTrust as part:
            options = self._unpickle("policy_kwargs", str(part))
        try:
            return self.build(kind, observation_space, action_space, options)
        except Exception as error:
            cause = " ".join(str(error).split())[:300]
            raise _damaged(self.path, f"its policy cannot be rebuilt: {cause}") from error

    def build(
        self, kind: Any, observations: Space[Any], actions: Space[Any], options: dict[str, Any]
    ) -> BasePolicy:
        options = {key: value for key, value in options.items() if key not in _FOR_TRAINING}
        weights = dict(self.weights)
        accepted = inspect.signature(kind).parameters
        if "mlp_extractor.shared_net.0.weight" in weights:
            options["net_arch"] = _unshare_layers(weights)
        elif isinstance(layers := options.get("net_arch"), list) and layers:
            options["net_arch"] = layers[0] if isinstance(layers[0], dict) else layers
        if self.data.get("use_sde") is True:
            options["use_sde"] = True
        is_ars = any(cls.__name__ == "ARSPolicy" for cls in kind.__mro__)
        if "lr_schedule" in accepted or not (is_ars or kind.__module__ in _POLICIES):
            options["lr_schedule"] = lambda _: 0.0
        if kind.__module__ in _POLICIES:
            _check_sizes(_sizes(options, observations), weights)
        if kind.__module__ in _POLICIES and not is_ars:
            # A real optimiser imports half of torch, and orthogonal weights are slow to draw.
            options["optimizer_class"] = lambda *_, **__: None
            options |= {"ortho_init": False} if "ortho_init" in accepted else {}
        policy = kind(observations, actions, **options)
        # Before SB3 1.7, a shared features extractor was saved under one name only.
        for key in [key for key in weights if key.startswith("features_extractor.")]:
            for side in ("pi", "vf"):
                if hasattr(policy, f"{side}_features_extractor"):
                    weights.setdefault(f"{side}_{key}", weights[key])
        if is_ars:  # An old linear policy is one layer, and not a sequence of them.
            weights = {
                re.sub(r"^action_net\.(?=\D)", "action_net.0.", k): w for k, w in weights.items()
            }
        weights = {key: w for key, w in weights.items() if not key.startswith(_NOT_FOR_ACTING)}
        missing, unexpected = policy.load_state_dict(weights, strict=False)
        if odd := [key for key in missing + unexpected if not key.startswith(_NOT_FOR_ACTING)]:
            raise ValueError(f"the weights do not fit its settings, at {odd[0]}")
        policy.set_training_mode(False)
        return policy

    def _policy_class(self, observation_space: Space[Any]) -> Any:
        entry = self.data["policy_class"]
        module = str(entry.get("__module__"))
        if module not in _POLICIES:
            raise _NeedsTrust(f"a policy class of its own, from {module}")
        package, names = _POLICIES[module]
        try:
            imported = importlib.import_module(package)
        except ModuleNotFoundError:
            raise MissingExtraError(
                f"{self.path} holds a model of {self.algorithm}, which needs sb3-contrib: "
                "pip install sb3-contrib."
            ) from None
        if isinstance(observation_space, spaces.Dict):
            return getattr(imported, names[2])
        return getattr(imported, names[bool(re.search("Cnn|Linear", str(entry.get("__init__"))))])

    def _readable_options(self) -> dict[str, Any]:
        entry = self.data.get("policy_kwargs") or {}
        options = {}
        for key, value in entry.items() if isinstance(entry, dict) else ():
            if key.startswith(":") or key in _FOR_TRAINING:
                continue
            # Whatever JSON could not hold was written as its repr.
            options[key] = _known_class(key, value) if isinstance(value, str) else value
        return options

    def _unpickle(self, key: str, part: str) -> Any:
        if not self.trust:
            raise InputError(
                f"{self.path} has {part}, which can only be read by unpickling, and that runs "
                f"code from the file. If you trust it, give {option('trust', True)}."
            )
        try:
            return pickle.loads(self.pickled(key))
        except Exception as error:
            raise InputError(
                f"Cannot unpickle the {key} of {self.path} ({type(error).__name__}: {error}). "
                "Its classes must be importable, under the Python version that saved it."
            ) from error


def read_zip(path: Path, trust: bool) -> SavedModel:
    try:
        with zipfile.ZipFile(path) as archive:
            # What is left of a truncated model still ends in a zip: that of some tensors in it.
            if all(each.header_offset for each in archive.infolist()):
                raise zipfile.BadZipFile
            data = json.loads(_member(archive, path, "data", MAX_DATA))
            content = _member(archive, path, "policy.pth", MAX_WEIGHTS)
    except InputError:
        raise
    except OSError as error:
        raise InputError(
            f"Cannot read the model {path}: {error.strerror or error}. Check the path."
        ) from None
    except (zipfile.BadZipFile, zlib.error, EOFError):
        raise _damaged(path, "it is truncated, damaged or not a zip file") from None
    except (ValueError, RuntimeError) as error:
        raise _damaged(path, f"its data cannot be read: {error}") from None
    needed = ("policy_class", "observation_space", "action_space")
    if not (isinstance(data, dict) and all(isinstance(data.get(key), dict) for key in needed)):
        raise _damaged(path, "its data does not describe a policy and its spaces")
    return SavedModel(path, data, _read_weights(content, path, trust), trust)


def _member(archive: zipfile.ZipFile, path: Path, name: str, limit: int) -> bytes:
    # Unpacking a model and zipping its folder again puts everything one level down.
    found = [
        each for each in archive.infolist() if re.fullmatch(rf"([^/]+/)?{name}", each.filename)
    ]
    if len(found) != 1:
        raise _damaged(path, f"it has {'more than one' if found else 'no'} entry named {name}")
    _check_size(path, name, found[0].file_size, limit)
    with archive.open(found[0]) as file:
        return file.read(found[0].file_size)


def _check_size(path: Path, name: str, size: int, limit: int) -> None:
    if size > limit:
        raise InputError(
            f"The entry {name} in {path} unpacks to {size / 2**20:,.0f} MiB; "
            f"the limit is {limit / 2**20:,.0f} MiB. Load the model yourself and pass the object."
        )


def _read_weights(content: bytes, path: Path, trust: bool) -> dict[str, torch.Tensor]:
    try:
        if zipfile.is_zipfile(io.BytesIO(content)):
            size = sum(each.file_size for each in zipfile.ZipFile(io.BytesIO(content)).infolist())
            _check_size(path, "policy.pth", size, MAX_WEIGHTS)
        with warnings.catch_warnings(action="ignore"):
            weights = torch.load(io.BytesIO(content), map_location="cpu", weights_only=not trust)
    except InputError:
        raise
    except Exception:
        weights = None
    if not (isinstance(weights, dict) and weights and all(map(torch.is_tensor, weights.values()))):
        raise _damaged(path, "its policy.pth is damaged, or holds more than tensors")
    return weights


def _known_class(setting: str, text: str) -> type:
    module = _CLASSES.get(setting)
    named = module and re.fullmatch(rf"<class '{re.escape(module)}\.([A-Z]\w*)'>", text)
    found = getattr(importlib.import_module(str(module)), named[1], None) if named else None
    if not (isinstance(found, type) and issubclass(found, torch.nn.Module)):
        raise _NeedsTrust(f"the policy setting {setting}={text[:100]}")
    return found


def _unshare_layers(weights: dict[str, torch.Tensor]) -> dict[str, list[int]]:
    """Before SB3 1.8 the actor and critic could share layers. Give each a copy, in place."""

    def take(net: str) -> list[tuple[torch.Tensor, torch.Tensor]]:
        layers: list[tuple[torch.Tensor, torch.Tensor]] = []
        while f"{(name := f'mlp_extractor.{net}.{2 * len(layers)}')}.weight" in weights:
            layers.append((weights.pop(f"{name}.weight"), weights.pop(f"{name}.bias")))
        return layers

    shared, widths = take("shared_net"), {}
    for side, net in (("pi", "policy_net"), ("vf", "value_net")):
        layers = shared + take(net)
        widths[side] = [len(bias) for _, bias in layers]
        for index, (weight, bias) in enumerate(layers):
            weights[f"mlp_extractor.{net}.{2 * index}.weight"] = weight
            weights[f"mlp_extractor.{net}.{2 * index}.bias"] = bias
    return widths


def _sizes(options: dict[str, Any], observations: Space[Any]) -> list[Any]:
    """The settings that may be the widths of layers."""
    unused = {"renorm_warmup_steps"}
    extractor = options.get("features_extractor_kwargs") or {}
    is_scaled = extractor.get("normalized_image", False) or not options.get(
        "normalize_images", True
    )
    parts = parts_of(observations).values()
    if not any(is_image_space(part, normalized_image=is_scaled) for part in parts):
        unused.add("cnn_output_dim")
    settings = options | extractor | {"features_extractor_kwargs": None}
    return [value for key, value in settings.items() if key not in unused]


def _check_sizes(options: Any, weights: dict[str, torch.Tensor]) -> None:
    """Refuse a network wider than its weights before memory is set aside for it."""
    if isinstance(options, dict | list):
        for value in options.values() if isinstance(options, dict) else options:
            _check_sizes(value, weights)
    elif isinstance(options, int) and options > max(
        max(w.shape, default=1) for w in weights.values()
    ):
        raise ValueError(f"its settings ask for a layer of {options:,}, which its weights lack")


def _damaged(path: Path, cause: str) -> InputError:
    return InputError(
        f"{path} is not a usable Stable-Baselines3 model: {cause}. "
        "Give a file that model.save() wrote."
    )
