"""The queries of a torch module or an ONNX model."""

from collections.abc import Callable
from dataclasses import fields, replace
from typing import Any

import numpy as np
from gymnasium import spaces

from vav_envs.control.generators import global_randomness
from vav_envs.errors import InputError
from vav_envs.layers import ancestry, layers
from vav_eval.adapters.networks.fitting import Misfit, fit_network, widths
from vav_eval.adapters.networks.inputs import probes_of
from vav_eval.adapters.networks.network import Network
from vav_eval.adapters.networks.onnx_network import OnnxNetwork
from vav_eval.adapters.networks.policy import policy_queries
from vav_eval.adapters.normalisers import NEEDS_NONE, is_normalised
from vav_eval.adapters.plain import ACTING, STATING, memory_reset, method_of, object_queries
from vav_eval.queries import Asking, Queries, Situations
from vav_eval.read_as import ReadAs
from vav_eval.world import World

_ACTION_FIRST = ("get_action_and_value", "get_action", "act", "predict")
"""Methods that return the action, or a tuple that begins with it."""
_CLEANRL = (
    "CleanRL trains continuous PPO under NormalizeObservation, and saves no statistics with the "
    "weights. Give the env under that wrapper, with the obs_rms of training."
)


def network_queries(agent: Any, world: World, asking: Asking) -> Queries | None:
    kinds = ancestry(agent)
    if "torch.Module" in kinds:
        with global_randomness(asking.seed):
            return _module_queries(agent, world, asking)
    if "onnxruntime.InferenceSession" in kinds:
        agent = OnnxNetwork(agent)
    elif type(agent).__name__ == "ModelProto":
        agent = OnnxNetwork(agent.SerializeToString())
    return _queries(agent, world, asking) if isinstance(agent, Network) else None


def _queries(network: Network, world: World, asking: Asking) -> Queries:
    if not (isinstance(world.action_space, spaces.Box) or widths(world.action_space)):
        raise InputError(
            f"A network needs Discrete, MultiDiscrete, MultiBinary or Box actions, but "
            f"{world.name} has {world.action_space}. Give a function that calls it."
        )
    return policy_queries(fit_network(network, world, asking.read_as), world, asking)


def _module_queries(module: Any, world: World, asking: Asking) -> Queries:
    from vav_eval.adapters.networks.torch_calls import own_copy, to_evaluation
    from vav_eval.adapters.networks.torch_network import TorchNetwork

    chain = [] if world.env is None else layers(world.env)

    def has(name: str) -> bool:
        return method_of(module, name) is not None

    def fresh() -> Any:
        """A copy can stay in evaluation mode, which spares changing it at each call."""
        own = own_copy(module, chain)
        if own is not module:
            to_evaluation(own)
        return own

    read_as = asking.read_as
    gives_numbers = read_as.get("kind") not in (None, "actions")
    # Where its own way to act fails, no other stands in: forward() may not be how it acts.
    method = next(filter(has, _ACTION_FIRST[:1] if gives_numbers else _ACTION_FIRST), "forward")
    speaks = any(map(has, ACTING)) and read_as.get("kind") is None
    if hasattr(module, "actor_logstd") and not is_normalised(world):
        read_as.require("unnormalised", _CLEANRL, NEEDS_NONE)
    if (speaks and method == "forward") or (
        not read_as.is_about_agent and _acts_by_itself(fresh(), world)
    ):
        return _as_object(module, asking)
    misfits = []
    for takes_tensors in (True, False):
        try:
            queries = _queries(TorchNetwork(fresh(), method, takes_tensors), world, asking)
            break
        except Misfit as misfit:
            misfits.append(misfit)
    else:
        if read_as.is_about_agent or not (speaks or any(map(has, STATING))):
            raise misfits[0]
        own = _as_object(module, asking)
        return own if speaks else replace(own, actions=None)
    if any(map(has, STATING)):
        own = _as_object(module, replace(asking, read_as=ReadAs()))
        queries = replace(
            queries, weights=own.weights, reward=own.reward, prefer=own.prefer, gamma=own.gamma
        )
    return replace(queries, read_as=f"{queries.read_as} {memory_reset(module)[1]}".strip())


def _acts_by_itself(module: Any, world: World) -> bool:
    """It takes an observation as the env gives it, and returns an action that the env takes."""
    space = world.action_space
    try:
        own = _as_object(module, Asking())
        if own.actions is None:
            return True
        if own.begin_episode:
            own.begin_episode()
        answers = own.actions(Situations(probes_of(world)))
        if isinstance(space, spaces.Box):
            answers = [np.asarray(each, space.dtype).reshape(space.shape) for each in answers]
        elif isinstance(space, spaces.Discrete):
            answers = [int(n) if (n := np.asarray(each).item()) % 1 == 0 else n for each in answers]
        return space is None or all(map(space.contains, answers))
    except Exception:  # The user's code may raise anything.
        return False


def _as_object(module: Any, asking: Asking) -> Queries:
    """Asked through its own methods, as any object is, but in evaluation mode."""
    from vav_eval.adapters.networks.torch_calls import evaluating

    asking.read_as.allow("a module that has its own way to act")
    queries, parts = object_queries(module, asking.deterministic), list(module.modules())

    def in_evaluation(query: Callable[..., Any]) -> Callable[..., Any]:
        def ask(*question: Any) -> Any:
            with evaluating(module, parts):
                return query(*question)

        return ask

    found = {field.name: getattr(queries, field.name) for field in fields(queries)}
    changed: Any = {name: in_evaluation(query) for name, query in found.items() if callable(query)}
    return replace(queries, **changed)
