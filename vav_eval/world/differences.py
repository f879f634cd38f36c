"""Whether two envs give the same episodes: those of a vector env, or one env at two times."""

from collections.abc import Sequence
from contextlib import suppress
from typing import Any

from vav_envs.control.borrowing import borrowed
from vav_envs.control.episode import at_random, moments
from vav_envs.control.lasting import marks
from vav_envs.control.starts import Start
from vav_envs.errors import InputError
from vav_envs.layers import Env

_STEPS = 5
_NO_SETTINGS = ("_np_random_seed", "_saved_kwargs", "render_mode")


def differing(envs: Sequence[Env]) -> tuple[str, ...]:
    """The settings in which some differ from the first. It disturbs none of them."""
    first, *others = map(settings_of, envs) if len(envs) > 1 else [{}]
    kinds = {name.partition(".")[0] for name in first}
    for other in others:
        names = {name for name in first.keys() & other.keys() if first[name] != other[name]}
        if names := names | kinds ^ {name.partition(".")[0] for name in other}:
            return tuple(sorted(names))
    return ()


def settings_of(env: Env) -> dict[str, Any]:
    """Marks of what it holds after one seed's first steps, less what goes on changing."""
    looks = []
    with suppress(InputError), borrowed(env, disturb=False):
        for _ in range(2):
            with suppress(InputError):  # An env may refuse a random action.
                list(moments(env, at_random(env), Start(0), _STEPS))
            looks.append(marks(env))
    one, other = looks or [marks(env)] * 2
    return {k: v for k, v in one.items() if other.get(k) == v and not k.endswith(_NO_SETTINGS)}
