"""Box2D's objects cannot be copied, but an env builds its bodies anew at each reset.

So a borrowed env gets an empty world with the settings of its own, and keeps all else.
"""

import sys
from copy import copy
from typing import Any
from weakref import WeakKeyDictionary

from gymnasium.utils import EzPickle

_SETTINGS = ("warmStarting", "continuousPhysics", "subStepping", "autoClearForces")
_PLAIN = {bool, int, float, str, type(None)}
_AS_NEW = WeakKeyDictionary[Any, dict[str, Any]]()


def worlds(env: Any) -> list[Any]:
    box2d = sys.modules.get("Box2D")
    return [each for each in vars(env).values() if isinstance(each, box2d.b2World)] if box2d else []


def between_episodes(env: Any, memo: dict[int, Any]) -> dict[str, Any]:
    """What the attributes that hold bodies are before a first reset, if they can be rebuilt.

    ``memo``, which is ``deepcopy``'s, learns what stands for each of Box2D's objects.
    """
    if not (isinstance(env, EzPickle) and worlds(env)):
        return {}
    box2d, own = sys.modules["Box2D"], vars(env)
    if (new := _AS_NEW.get(env)) is None:
        new = _AS_NEW[env] = vars(type(env)(*env._ezpickle_args, **env._ezpickle_kwargs))
    # Bodies that are made only once may have been changed, and listeners belong to their env.
    if any(isinstance(value, box2d.b2World) and value.bodyCount for value in new.values()):
        return {}
    for world in worlds(env):
        empty = box2d.b2World(tuple(world.gravity), doSleep=world.GetAllowSleeping())
        for name in _SETTINGS:
            setattr(empty, name, getattr(world, name))
        if (listener := world.contactListener) is not None:
            empty.contactListener = listener
        memo[id(world)] = empty
    for value in own.values():
        # Neither holds the state of an episode.
        if isinstance(value, (box2d.b2FixtureDef, box2d.b2ContactListener)):
            memo[id(value)] = value
    live = (box2d.b2Body, box2d.b2Joint, box2d.b2RayCastCallback)
    return {
        name: copy(new.get(name, [] if isinstance(value, list) else None))
        for name, value in own.items()
        if type(value) not in _PLAIN and (_holds(value, live) or _holds([*_parts(value)], live))
    }


def renew(env: Any) -> None:
    """A world orders its contacts by what it once held, so an episode needs a new one."""
    new: dict[int, Any] = {}
    emptied = between_episodes(env, new)
    if new:
        vars(env).update({k: new[id(v)] for k, v in vars(env).items() if id(v) in new} | emptied)


def settings(value: Any) -> dict[str, Any]:
    """What a user can set in one of Box2D's objects, and that outlasts a reset."""
    box2d = sys.modules["Box2D"]
    if isinstance(value, box2d.b2World):
        gravity = tuple(value.gravity)
        return {"gravity": gravity} | {name: getattr(value, name) for name in _SETTINGS}
    if isinstance(value, box2d.b2FixtureDef):
        return {name: getattr(value, name) for name in ("friction", "density", "restitution")}
    return {}


def _holds(value: Any, kinds: tuple[type, ...]) -> bool:
    return any(
        isinstance(each, kinds) for each in (value if isinstance(value, (list, tuple)) else [value])
    )


def _parts(value: Any) -> Any:
    """Of a thing that is made of bodies, such as CarRacing's car."""
    return getattr(value, "__dict__", {}).values()
