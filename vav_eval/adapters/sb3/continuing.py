"""What it takes to train a saved model further, read without running anything from its file."""

from typing import Any

from vav_envs.errors import InputError
from vav_envs.files import PathLike
from vav_eval.adapters.sb3.folders import find_settings, find_statistics, find_zip
from vav_eval.adapters.sb3.zips import read_zip


def saved_policy(path: PathLike) -> tuple[str, tuple[dict[str, Any], dict[str, Any]]]:
    """Its algorithm, and its ``policy_kwargs`` and ``state_dict``."""
    saved, advice = read_zip(find_zip(path), False), "Load it with Stable-Baselines3"
    advice += ", and train it on training_env()."
    on_policy = saved.algorithm in ("PPO", "A2C")
    is_normalised = on_policy and saved.data.get("_last_original_obs") is not None
    if is_normalised or find_statistics(saved.path) or find_settings(path):
        raise InputError(f"{path} may need VecNormalize or an RL Zoo run's wrappers. {advice}")
    options = {k: v for k, v in saved.data.get("policy_kwargs", {}).items() if k[0] != ":"}
    plain = {k: v for k, v in options.items() if not k.startswith("optimizer")}
    if any(isinstance(value, str) for value in plain.values()) or saved.data.get("use_sde"):
        raise InputError(f"{path} has a network with classes of its own choosing. {advice}")
    return saved.algorithm.lower(), (plain, saved.weights)
