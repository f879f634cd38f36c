"""Functions, and objects with any of the query methods."""

import inspect
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from numbers import Real
from typing import Any

import numpy as np

from vav_envs.errors import InputError
from vav_eval.queries import Queries, Situations

ACTING = ("act", "predict", "action_probabilities", "q_values")
STATING = ("reward_weights", "reward", "prefer")

_METHODS = "act, predict, action_probabilities, reward_weights, reward, q_values or prefer"
_RESETS = ("reset", "reset_state", "reset_hidden", "reset_memory", "start_episode", "new_episode")


def method_of(agent: Any, name: str) -> Callable[..., Any] | None:
    """In a network, ``act`` is as often the name of an activation."""
    found = getattr(agent, name, None)
    home = str(getattr(found, "__module__", ""))
    is_layer = home.startswith("torch.nn.") or (home == "torch" and inspect.isbuiltin(found))
    return found if callable(found) and not is_layer else None


def has_query_methods(agent: Any) -> bool:
    return any(method_of(agent, name) is not None for name in (*ACTING, *STATING))


def object_queries(agent: Any, deterministic: bool) -> Queries:
    if isinstance(agent, type):
        raise InputError(f"{agent.__name__} is a class. Give an instance: {agent.__name__}(...).")

    method = partial(method_of, agent)
    act, probabilities = method("act"), method("action_probabilities")
    q_values, begin_episode = method("q_values"), method("begin_episode")
    if predict := None if act else method("predict"):
        act = _acting_by(predict, deterministic)
    # Calling a network that has Q-values or probabilities would give those again, not an action.
    if callable(agent) and not (act or probabilities or q_values):
        act = agent
    gamma = getattr(agent, "gamma", None)
    queries = Queries(
        _name(agent),
        actions=_one_by_one(act),
        probabilities=_one_by_one(probabilities),
        q_values=_one_by_one(q_values),
        weights=_plainly(method("reward_weights")),
        reward=_plainly(method("reward")),
        prefer=method("prefer"),
        begin_episode=begin_episode,
        gamma=float(gamma) if isinstance(gamma, Real) else None,
        warnings=(
            *(_about_sampling(act, deterministic) if act and not predict else ()),
            *(() if begin_episode else _about_memory(agent)),
        ),
    )
    if not (queries.can_act or queries.weights or queries.reward or queries.prefer):
        raise InputError(
            f"{_name(agent)} answers no query, so it is not an agent. Give a function from "
            f"observation to action, a table, a network, an SB3 model, or an object with "
            f"{_METHODS}."
        )
    return queries


def _about_memory(agent: Any) -> tuple[str, ...]:
    owner = getattr(agent, "__self__", agent)
    for name in _RESETS:
        if method_of(owner, name):
            return (
                f"The agent's {name}() is never called, so any memory that it has runs on from one "
                "episode into the next. If it has one, give an object that clears it in "
                "begin_episode().",
            )
    return ()


def _about_sampling(act: Callable[..., Any], deterministic: bool) -> tuple[str, ...]:
    """A function is called with the observation alone, whichever policy the tester asked for."""
    own = None
    with suppress(TypeError, ValueError, KeyError):  # Not all that can be called has a signature.
        own = inspect.signature(act).parameters["deterministic"].default
    if deterministic and own is False:
        return (
            "The agent is called with its own default, deterministic=False, so it may sample its "
            "actions. To judge a model's most likely action, give the model and not its predict.",
        )
    if not deterministic and own is not False:
        return (
            "You asked for the sampled policy, but only a model with predict() can be told to "
            "sample. This agent is judged as it acts.",
        )
    return ()


def _acting_by(predict: Callable[..., Any], deterministic: bool) -> Callable[[Any], Any]:
    """A ``predict`` in SB3's manner, on an object that is not SB3's."""
    parameters = inspect.signature(predict).parameters
    takes_flag = "deterministic" in parameters or any(
        parameter.kind is parameter.VAR_KEYWORD for parameter in parameters.values()
    )
    flags = {"deterministic": deterministic} if takes_flag else {}

    def act(observation: Any) -> Any:
        answer = predict(observation, **flags)
        if not (isinstance(answer, tuple) and len(answer) == 2):
            return answer
        if answer[1] is not None:
            raise ValueError(
                "predict returned a memory state; wrap the model in an object that keeps it, "
                "with act() and begin_episode()"
            )
        return answer[0]

    return act


def _one_by_one(ask: Callable[[Any], Any] | None) -> Callable[[Situations], list[Any]] | None:
    if ask is None:
        return None
    return lambda situations: [_plain(ask(seen)) for seen in situations.observations]


def _plainly(ask: Callable[..., Any] | None) -> Callable[..., Any] | None:
    return None if ask is None else lambda *question: _plain(ask(*question))


def _plain(answer: Any) -> Any:
    """Tensors become arrays, and arrays are copied: an agent may reuse its buffer."""
    if hasattr(answer, "detach"):
        answer = answer.detach().cpu().numpy()
    if isinstance(answer, tuple) and len(answer) == 2 and answer[1] is None:
        answer = answer[0]  # As from ``model.predict`` given as a function.
    return answer.copy() if isinstance(answer, np.ndarray | list) else answer


def _name(agent: Any) -> str:
    if inspect.isroutine(agent):
        return "a function" if agent.__name__ == "<lambda>" else agent.__name__
    text = repr(agent)
    return (
        text
        if len(text) <= 80 and text.isprintable() and "0x" not in text
        else type(agent).__name__
    )
