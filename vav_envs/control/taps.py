"""Listening to the ``step`` or ``reset`` of one layer of an env, beneath whatever wraps it."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

from vav_envs.layers import Env


@contextmanager
def tapped(layer: Env, method: str, around: Callable[..., Any]) -> Iterator[None]:
    """Meanwhile calling the method calls ``around(the real method, *arguments)``."""
    attributes, real = vars(layer), getattr(layer, method)
    own = attributes.get(method)

    def call(*args: Any, **kwargs: Any) -> Any:  # Gymnasium's checker knows these names.
        return around(real, *args, **kwargs)

    attributes[method] = call
    try:
        yield
    finally:
        if own is None:
            del attributes[method]
        else:
            attributes[method] = own


@contextmanager
def results_of(
    layer: Env, method: str = "step", keep: Callable[[Any], Any] = lambda result: result
) -> Iterator[list[Any]]:
    """Yields a list, which gains what ``keep`` makes of each result of the method.

    Beneath a wrapper, ``step`` may give four values or six. The reward is always ``result[1]``,
    and ``info`` is ``result[-1]``.
    """
    results: list[Any] = []

    def listen(real: Callable[..., Any], *args: Any, **kwargs: Any) -> Any:
        result = real(*args, **kwargs)
        results.append(keep(result))
        return result

    with tapped(layer, method, listen):
        yield results
