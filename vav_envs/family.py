"""What an env may offer to a tester who wants other worlds like it."""

from __future__ import annotations

import inspect
from collections.abc import Iterator
from copy import deepcopy
from typing import Any, Protocol, runtime_checkable

import gymnasium as gym
import numpy as np

from vav_envs import layers
from vav_envs.arrays import Floats, Ints
from vav_envs.errors import InputError
from vav_envs.layers import Env

ACROSS = " verify_across (vav verify --across) audits them one at a time."
"""Ends the reason why an env of many layouts has no model. It is advice for judging an agent."""


@runtime_checkable
class Family(Protocol):
    """``env.unwrapped.family``, of an env that draws a layout at each reset.

    Both methods take and return base envs, which keep one layout for all their episodes.
    """

    def world(self, seed: int) -> Env:
        """The one with the layout that ``reset(seed=seed)`` draws."""

    def near(self, world: Env, rng: np.random.Generator) -> Env:
        """One that differs a little from ``world``, and that the family could draw too."""


@runtime_checkable
class Editor(Protocol):
    """``env.unwrapped.editor``, of an env whose layout can be simplified and written down."""

    def contents(self) -> dict[str, int]:
        """How many cells of each kind there are, beside the plain ground."""

    def simpler(self) -> Iterator[Env]:
        """Base envs with the same spaces and less in them, the boldest cuts first."""

    def map_text(self, weights: Floats, gamma: float) -> str:
        """A map file of the env, that pays these weights."""


@runtime_checkable
class Plan(Protocol):
    """A model's ``layout``, where its states are the cells of a grid, row by row."""

    @property
    def cells(self) -> Ints: ...
    @property
    def feature_names(self) -> tuple[str, ...]: ...
    def model(self, weights: Floats, gamma: float) -> Any: ...
    def passable(self, feature: int) -> Plan:
        """The same, except that cells with this feature end no episode."""


def family_of(env: Env) -> Family | None:
    family = getattr(env.unwrapped, "family", None)
    return family if isinstance(family, Family) else None


def editor_of(env: Env) -> Editor | None:
    editor = getattr(env.unwrapped, "editor", None)
    return editor if isinstance(editor, Editor) else None


def rewrapped(env: Env, base: Env) -> Env:
    """Copies of the wrappers of ``env``, less its recorders, round another base env."""
    *wrappers, old = layers.layers(env)
    copies: dict[int, Any] = {id(old): base}
    for wrapper in reversed(wrappers):
        if not layers.is_recorder(wrapper):
            _check_functions(wrapper)
            copies[id(vars(wrapper).get("_cached_spec"))] = None
            try:
                base = deepcopy(wrapper, copies)
            except Exception as error:  # Anything can go wrong in another library's objects.
                raise _not_movable(wrapper, f"cannot be copied ({error})") from None
        copies[id(wrapper)] = base
    return base


def _check_functions(wrapper: Env) -> None:
    """A copy of a function would go on looking at the old env."""
    if layers.is_stateless_view(wrapper):
        return
    for function in filter(inspect.isfunction, vars(wrapper).values()):
        held = inspect.getclosurevars(function)
        values = (*held.nonlocals.values(), *held.globals.values(), *(function.__defaults__ or ()))
        if any(isinstance(value, gym.Env) for value in values):
            raise _not_movable(wrapper, "holds a function that refers to the env itself")


def _not_movable(wrapper: Env, why: str) -> InputError:
    return InputError(
        f"The wrapper {type(wrapper).__name__} {why}, so it cannot be put round another layout. "
        "Give a function that makes and wraps the world of a seed."
    )
