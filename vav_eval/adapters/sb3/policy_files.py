"""Rebuilding a policy from what ``policy.save`` wrote, which does not name its class."""

import importlib
from typing import Any

import torch
from gymnasium import spaces

from vav_envs.errors import InputError, MissingExtraError
from vav_eval.adapters.sb3.models import Model
from vav_eval.adapters.sb3.saved_policy import SavedPolicy
from vav_eval.adapters.sb3.statistics import Trace, saved_statistics
from vav_eval.adapters.sb3.zips import SavedModel
from vav_eval.queries import Asking
from vav_eval.world import World
from vav_eval.world.vec_views import View

# The first whose weights begin so, and whose settings have this key, if any.
_CLASSES = (
    ("lstm_actor.", "", "sb3_contrib.common.recurrent.policies.RecurrentActorCriticPolicy"),
    ("value_net.", "use_sde", "stable_baselines3.common.policies.ActorCriticPolicy"),
    ("value_net.", "", "sb3_contrib.common.maskable.policies.MaskableActorCriticPolicy"),
    ("q_net_target.", "", "stable_baselines3.dqn.policies.DQNPolicy"),
    ("quantile_net_target.", "", "sb3_contrib.qrdqn.policies.QRDQNPolicy"),
    ("actor_target.", "", "stable_baselines3.td3.policies.TD3Policy"),
    ("critic_target.", "n_quantiles", "sb3_contrib.tqc.policies.TQCPolicy"),
    ("critic_target.", "", "stable_baselines3.sac.policies.SACPolicy"),
    ("critic.", "", "sb3_contrib.crossq.policies.CrossQPolicy"),
    ("action_net.0.", "", "sb3_contrib.ars.policies.ARSPolicy"),
)


def from_policy_file(saved: SavedPolicy, world: World, asking: Asking) -> tuple[Model, str]:
    """The model, and how it was read."""
    kind, options = _class_of(saved), dict(saved.settings)
    observations, actions = options.pop("observation_space"), options.pop("action_space")
    options |= _unsaved(kind.__name__, saved.weights, actions, asking)
    try:
        with torch.random.fork_rng(devices=[]):
            rebuilder = SavedModel(saved.path, {}, saved.weights, asking.trust)
            policy = rebuilder.build(kind, observations, actions, options)
    except Exception as error:
        cause = " ".join(str(error).split())[:200].rstrip(".")
        raise InputError(
            f"{saved.path} is from policy.save, but is no plain {kind.__name__} ({cause}). Load it "
            "with the load() of its own class, and give that policy."
        ) from error
    statistics = saved_statistics(saved.path, Trace(), None, world, asking)
    views: list[View] = [statistics] if statistics.moments else []
    shown = "normalised by the statistics beside it" if views else "as the env shows them"
    said = (
        f"Read as SB3's own {kind.__name__}, going by its weights: policy.save names no class. "
        f"It is given observations {shown}."
    )
    return Model(saved.path.name, policy, views), said


def _class_of(saved: SavedPolicy) -> Any:
    is_whole = "features_extractor" not in saved.settings and "action_space" in saved.settings
    for start, setting, name in _CLASSES if is_whole else ():
        if any(key.startswith(start) for key in saved.weights) and setting in ("", *saved.settings):
            module, _, kind = name.rpartition(".")
            try:
                return getattr(importlib.import_module(module), kind)
            except ModuleNotFoundError:
                raise MissingExtraError(
                    f"{saved.path} holds a {kind}, which needs sb3-contrib: "
                    "pip install sb3-contrib."
                ) from None
    raise InputError(
        f"{saved.path} is a part of an SB3 policy, such as its actor, or a policy of your own "
        "class. Save the whole with model.save(), or load it yourself and give the object."
    )


def _unsaved(kind: str, weights: dict[str, Any], actions: Any, asking: Asking) -> dict[str, Any]:
    """The settings that ``policy.save`` leaves out, though the policy depends on them."""
    options: dict[str, Any] = {}
    is_unsure = kind == "ARSPolicy" and isinstance(actions, spaces.Box)
    asking.read_as.allow("an SB3 policy", "choice", "masks", *["range"] * is_unsure)
    if kind.endswith("ActorCriticPolicy"):  # Shared, the critic's would overwrite the actor's.
        options["share_features_extractor"] = False
    if kind.startswith("Recurrent"):
        options["lstm_hidden_size"] = weights["lstm_actor.weight_hh_l0"].shape[1]
        options["n_lstm_layers"] = sum(key.startswith("lstm_actor.weight_hh") for key in weights)
        options["enable_critic_lstm"] = "lstm_critic.weight_hh_l0" in weights
    if kind == "ARSPolicy":
        options["with_bias"] = "action_net.0.bias" in weights
    if is_unsure:
        meanings = {
            "squashed": "it had squash_output, as ARS's MlpPolicy has",
            "clipped": "it had none, as ARS's LinearPolicy",
        }
        doubt = "policy.save does not record whether an ARS policy squashes its output."
        options["squash_output"] = asking.read_as.pick("range", doubt, meanings) == "squashed"
    return options
