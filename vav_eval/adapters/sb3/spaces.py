"""A saved model's spaces, read from their descriptions, and whether they match an env's."""

import ast
import json
import math
import re
from typing import Any

import numpy as np
from gymnasium import Space, spaces
from stable_baselines3.common.preprocessing import is_image_space

from vav_envs.errors import InputError
from vav_eval.world.vec_views import parts_of

_MAX_ELEMENTS = 2**24
_NUMBER = re.compile(r"-?(?:inf|\d+\.?\d*(?:e[-+]?\d+)?)")
_KEY = r"'(?:[^'\\]|\\.)*'" + r'|"(?:[^"\\]|\\.)*"'
_PART = re.compile(
    rf"({_KEY})[:,] (Box|Discrete|MultiDiscrete|MultiBinary)\(((?:[^()]|\([^()]*\))*)\)"
)
_UNBOUNDED = 1e30


def read_space(entry: dict[str, Any]) -> Space[Any]:
    """Rebuild a space of Gymnasium or of old ``gym`` from the fields beside its pickle."""
    kind = entry[":type:"].rstrip("'>").rpartition(".")[2]
    if kind != "Dict":
        return _space(kind, entry)
    parts = _PART.findall(entry["spaces"])
    if not parts:
        raise ValueError("its Dict space cannot be read")
    # The order is kept, since the policy joins the parts in that order.
    return spaces.Dict(
        [(_key(key), _space(kind, _fields(kind, text))) for key, kind, text in parts]
    )


def check_spaces(model: tuple[Space[Any], Space[Any]], env: tuple[Space[Any], Space[Any]]) -> None:
    """Raise unless a model's observation and action spaces are those of the env."""
    matches = (observations_match(model[0], env[0]), _actions_match(model[1], env[1]))
    for what, ours, theirs, match in zip(
        ("observation", "action"), model, env, matches, strict=True
    ):
        if not match:
            raise InputError(
                f"The model's {what} space, {_brief(ours)}, does not match the env's, "
                f"{_brief(theirs)}. Give the env that it was trained on, with the same wrappers."
            )


def observations_match(model: Space[Any], env: Space[Any]) -> bool:
    ours, theirs = parts_of(model), parts_of(env)
    return ours.keys() == theirs.keys() and all(
        _same_form(ours[key], theirs[key]) or _is_transposed(ours[key], theirs[key]) for key in ours
    )


def bounds_differ(model: Space[Any], env: Space[Any]) -> bool:
    """Or their types, in spaces of one form. Old ``gym`` wrote the largest float for no bound."""
    theirs = parts_of(env)
    return any(
        isinstance(part, spaces.Box)
        and part.shape == theirs[key].shape
        and part.low.size <= np.get_printoptions()["threshold"]
        and (part.dtype != theirs[key].dtype or not _same_bounds(part, theirs[key]))
        for key, part in parts_of(model).items()
    )


def _actions_match(model: Space[Any], env: Space[Any]) -> bool:
    return _same_form(model, env) and (
        not isinstance(model, spaces.Box) or _same_bounds(model, env)
    )


def _same_form(model: Space[Any], env: Space[Any]) -> bool:
    if isinstance(model, spaces.Box):
        # A policy divides images by 255, so it matters which of the two is one.
        same_scale = is_image_space(model) == is_image_space(env)
        return isinstance(env, spaces.Box) and model.shape == env.shape and same_scale
    if isinstance(model, spaces.Discrete):
        return isinstance(env, spaces.Discrete) and (model.n, model.start) == (env.n, env.start)
    if isinstance(model, spaces.MultiDiscrete):
        return isinstance(env, spaces.MultiDiscrete) and np.array_equal(model.nvec, env.nvec)
    return isinstance(env, type(model)) and model.shape == env.shape


def _is_transposed(model: Any, env: Any) -> bool:
    """``predict`` moves an image's channels to the front by itself."""
    images = is_image_space(model) and is_image_space(env)
    return images and model.shape == (env.shape[2], *env.shape[:2])


def _same_bounds(first: Any, second: Any) -> bool:
    ours, theirs = (
        np.array([box.low, box.high], float).clip(-_UNBOUNDED, _UNBOUNDED)
        for box in (first, second)
    )
    return np.allclose(ours, theirs, rtol=1e-5, atol=1e-7)


def _brief(space: Space[Any]) -> str:
    text = " ".join(str(space).split())
    return text if len(text) <= 160 else f"{text[:80]} ... {text[-60:]}"


def _space(kind: str, fields: dict[str, Any]) -> Space[Any]:
    if kind == "Discrete":
        return spaces.Discrete(_size([fields["n"]])[0], start=int(fields.get("start", 0)))
    if kind == "MultiDiscrete":
        return spaces.MultiDiscrete(_numbers(fields["nvec"]).astype(np.int64))
    if kind == "MultiBinary":
        shape = _size(_numbers(json.dumps(fields["n"])))
        return spaces.MultiBinary(shape[0] if len(shape) == 1 else shape)
    if kind != "Box":
        raise ValueError(f"it has a space of the kind {kind}")
    shape = _size(fields["_shape"] if "_shape" in fields else fields["shape"])
    dtype = np.dtype(fields["dtype"])
    bounds = []
    for numbers, widest in ((_numbers(fields["low"]), np.min), (_numbers(fields["high"]), np.max)):
        # numpy leaves out the middle of a long array.
        whole = numbers.size == math.prod(shape)
        with np.errstate(all="ignore"):
            bound = numbers.reshape(shape) if whole else np.full(shape, widest(numbers))
            bounds.append(bound.astype(dtype) if dtype.kind == "f" else _whole(bound, dtype))
    return spaces.Box(bounds[0], bounds[1], shape, dtype.type)


def _whole(bound: np.ndarray, dtype: np.dtype[Any]) -> np.ndarray:
    """The ends of int64 do not survive a float."""
    return bound.clip(-(2**62), 2**62).astype(dtype)


def _key(literal: str) -> str:
    try:
        return ast.literal_eval(literal)
    except SyntaxError:
        raise ValueError("a key of its Dict space cannot be read") from None


def _fields(kind: str, text: str) -> dict[str, Any]:
    """The fields of a space from the arguments in its ``repr``."""
    if kind == "Box":
        low, high, *shape, dtype = text.split(",")
        return {"low": low, "high": high, "shape": _numbers(str(shape)), "dtype": dtype.strip()}
    if kind == "Discrete":
        start = re.search(r"start=(-?\d+)", text)
        return {"n": text.split(",")[0], "start": start[1] if start else 0}
    return {"nvec": text.split(",")[0], "n": text}


def _numbers(text: str) -> np.ndarray:
    return np.array(_NUMBER.findall(text.replace("True", "1").replace("False", "0")), float)


def _size(lengths: Any) -> tuple[int, ...]:
    shape = tuple(int(length) for length in lengths)
    if math.prod(shape) > _MAX_ELEMENTS:
        raise ValueError(f"it has a space of more than {_MAX_ELEMENTS:,} numbers")
    return shape
