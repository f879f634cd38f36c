"""Whether two envs give the same episodes: those of a vector env, or one env at two times."""

from collections.abc import Sequence
from contextlib import suppress
from typing import Any

from vav_envs.control.borrowing import borrowed
from vav_envs.control.episode import at_random, moments, random_steps
from vav_envs.control.lasting import changed, marks
from vav_envs.control.starts import Start
from vav_envs.errors import InputError, NoModelError
from vav_envs.layers import Env

_STEPS, _MANY_STEPS, _STEPS_A_LOOK = 5, 1_000, 50
_NO_SETTINGS = ("_np_random_seed", "render_mode")


def differing(envs: Sequence[Env]) -> tuple[str, ...]:
    """The settings and wrappers in which some differ from the first."""
    if len(envs) < 2:
        return ()
    first, *others = map(settings_of, envs)
    names = {
        name for other in others for name in other if first.get(name, other[name]) != other[name]
    }
    if names:  # What episodes change is no setting, but left over from training.
        names -= _moving(envs[0])
    kinds = [{name.partition(".")[0] for name in each} for each in (first, *others)]
    return tuple(sorted(names.union(*(each ^ kinds[0] for each in kinds))))


def settings_of(env: Env) -> dict[str, Any]:
    """Marks of what it holds after one seed's first steps, less what goes on changing.

    An env that cannot be copied is looked at as it is.
    """
    looks = []
    with suppress(NoModelError), borrowed(env):
        for _ in range(2):
            with suppress(InputError):  # An env may refuse a random action.
                list(moments(env, at_random(env), Start(0), _STEPS))
            looks.append(marks(env, in_code=True))
    one, other = looks or [marks(env, in_code=True)] * 2
    return {
        name: mark
        for name, mark in one.items()
        if other.get(name) == mark and not name.endswith(_NO_SETTINGS) and "_saved_kw" not in name
    }


def _moving(env: Env) -> set[str]:
    names = set[str]()
    with suppress(InputError), borrowed(env, disturb=True):
        before = marks(env)
        for count, now in enumerate(random_steps(env, _MANY_STEPS)):
            if now.over or not count % _STEPS_A_LOOK:
                names.update(changed(before, marks(env), outermost=False))
    return names
