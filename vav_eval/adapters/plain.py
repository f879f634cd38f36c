"""Functions, and objects with any of the query methods."""

import inspect
from collections.abc import Callable, Mapping
from functools import partial
from numbers import Real
from typing import Any

import gymnasium as gym
import numpy as np

from vav_envs.errors import InputError
from vav_eval.adapters.answers import as_action
from vav_eval.adapters.networks.network import stacked
from vav_eval.queries import Queries, Situations

ACTING = ("act", "predict", "action_probabilities", "q_values")
STATING = ("reward_weights", "reward", "prefer")

_METHODS = "act, predict, action_probabilities, reward_weights, reward, q_values or prefer"
_RESETS = (
    *("begin_episode", "start_episode", "new_episode", "reset_episode", "reset"),
    *("reset_state", "reset_states", "reset_hidden", "reset_hidden_state", "reset_memory"),
)
"""The first that an agent has is called before each episode."""
_AS_IT_ACTS = (
    "You asked for the sampled policy, but the agent takes no argument deterministic. It is judged "
    "as it acts."
)
_FORMS: tuple[Callable[[Any], Any], ...] = (
    lambda seen: seen,
    lambda seen: stacked([seen]),
    lambda seen: np.reshape(seen, (1, -1)),
)
"""One observation as a ``predict`` may take it: alone, as a batch, or as a table's only row."""


def method_of(agent: Any, name: str) -> Callable[..., Any] | None:
    """In a network, ``act`` is as often the name of an activation."""
    found = getattr(agent, name, None)
    home = str(getattr(found, "__module__", ""))
    is_layer = home.startswith("torch.nn.") or (home == "torch" and inspect.isbuiltin(found))
    return found if callable(found) and not is_layer else None


def has_query_methods(agent: Any) -> bool:
    return any(method_of(agent, name) is not None for name in (*ACTING, *STATING))


def memory_reset(agent: Any) -> tuple[Callable[[], None] | None, str]:
    """What clears the memory of the agent, or of a method's owner, and a sentence on it."""
    owner = agent
    while isinstance(owner, partial) or inspect.ismethod(owner):
        owner = owner.func if isinstance(owner, partial) else owner.__self__
    # An env may offer its own expert, and its reset() is not the agent's.
    names = _RESETS[:1] if isinstance(owner, gym.Env | type) else _RESETS
    for name in names:
        if (reset := method_of(owner, name)) is None:
            continue
        if needed := [
            each.name
            for each in _parameters(reset).values()
            if each.default is each.empty
            and each.kind not in (each.VAR_POSITIONAL, each.VAR_KEYWORD)
        ]:
            raise InputError(
                f"The agent's {name}() takes {', '.join(needed)}, so its memory cannot be cleared "
                "between episodes. Give it a begin_episode() with no arguments that does so. Or, "
                "if it has no memory, give a function that calls it."
            )
        return reset, f"Its {name}() is called before each episode." * (name != _RESETS[0])
    return None, ""


def object_queries(agent: Any, deterministic: bool, space: gym.Space[Any] | None = None) -> Queries:
    """``space`` is that of the actions."""
    if isinstance(agent, type):
        raise InputError(f"{agent.__name__} is a class. Give an instance: {agent.__name__}(...).")

    method = partial(method_of, agent)
    act, probabilities = method("act") or method("predict"), method("action_probabilities")
    q_values, (begin_episode, on_memory) = method("q_values"), memory_reset(agent)
    # Calling a network that has Q-values or probabilities would give those again, not an action.
    if callable(agent) and not (act or probabilities or q_values):
        act = agent
    is_predict = (
        act is not None
        and not method("act")
        and (method("predict") is not None or getattr(act, "__name__", "") == "predict")
    )
    is_told = act is not None and _takes_flag(act, is_predict)
    if act and is_told:
        act = partial(act, deterministic=deterministic)
    if act and is_predict:
        act = _Predictor(act, space)
    on_flag = f"It is called with deterministic={deterministic}." * is_told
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
        warnings=(_AS_IT_ACTS,) if act and not (deterministic or is_told) else (),
        read_as=f"{on_flag} {on_memory}".strip(),
    )
    if not (queries.can_act or queries.weights or queries.reward or queries.prefer):
        raise InputError(
            f"{_name(agent)} answers no query, so it is not an agent. Give a function from "
            f"observation to action, a table, a network, an SB3 model, or an object with "
            f"{_METHODS}."
        )
    return queries


def _parameters(function: Callable[..., Any]) -> Mapping[str, inspect.Parameter]:
    try:
        return inspect.signature(function).parameters
    except (TypeError, ValueError):  # Not all that can be called has a signature.
        return {}


def _takes_flag(act: Callable[..., Any], is_predict: bool) -> bool:
    """It takes SB3's ``deterministic``, and the tester has not bound that already."""
    parameters = _parameters(act)
    takes_any = is_predict and any(each.kind is each.VAR_KEYWORD for each in parameters.values())
    is_bound = isinstance(act, partial) and "deterministic" in act.keywords
    return ("deterministic" in parameters or takes_any) and not is_bound


class _Predictor:
    """A ``predict`` in SB3's manner or in scikit-learn's. It keeps to the first form that works."""

    def __init__(self, predict: Callable[[Any], Any], space: gym.Space[Any] | None) -> None:
        self._predict, self._space = predict, space
        self._form: int | None = None

    def __call__(self, observation: Any) -> Any:
        if self._form is not None:
            return self._ask(self._form, observation)
        errors = []
        for form in range(len(_FORMS)):
            try:
                action = as_action(self._ask(form, observation), self._space)
            except Exception as error:  # The user's code may raise anything.
                errors.append(error)
            else:
                self._form = form
                return action
        raise errors[0]

    def _ask(self, form: int, observation: Any) -> Any:
        answer = _plain(self._predict(_FORMS[form](observation)))
        if isinstance(answer, tuple) and len(answer) == 2:
            raise ValueError(
                "predict returned a memory state; wrap the model in an object that keeps it, "
                "with act() and reset()"
            )
        if form:
            (answer,) = answer
        return answer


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
        answer = answer[0]  # An action and no memory, as SB3's ``predict`` returns them.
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
