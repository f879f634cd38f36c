"""The wrappers that an RL Zoo run names: applying them, and finding them round an env."""

import importlib
import reprlib
from dataclasses import dataclass
from typing import Any

import gymnasium as gym

from vav_envs.advice import option
from vav_envs.errors import InputError
from vav_envs.layers import Env, layers
from vav_eval.adapters.sb3.settings import first_inert

_KNOWN_MODULES = (
    "gymnasium.wrappers.",
    "minigrid.wrappers.",
    "sb3_contrib.common.wrappers.",
    "stable_baselines3.common.atari_wrappers.",
)
# These change nothing for the agent, and some would write where the file tells them to.
_WATCHERS = {
    "HumanRendering",
    "Monitor",
    "RecordEpisodeStatistics",
    "RecordVideo",
    "RenderCollection",
    "VecCheckNan",
    "VecMonitor",
    "VecVideoRecorder",
}
_RENAMED = {"gym": "gymnasium", "gym_minigrid": "minigrid"}
_LIBRARIES = ("gymnasium.", "stable_baselines3.")


@dataclass(frozen=True, eq=False)
class RunWrapper:
    path: str
    """Its module and its name, with dots."""
    arguments: dict[str, Any]
    is_vector: bool = False

    @property
    def name(self) -> str:
        return self.path.rpartition(".")[2]

    def __str__(self) -> str:
        shown = ", ".join(f"{key}={reprlib.repr(value)}" for key, value in self.arguments.items())
        return f"{self.path}({shown})" if shown else self.path

    def around(self, env: Env, trust: bool) -> Env:
        wrapper = self._imported(trust)
        try:
            wrapped = wrapper(env, **self.arguments)
        except Exception as error:  # The user's code may raise anything.
            raise self._missing(f"it raised {type(error).__name__} ({error})") from error
        if not isinstance(wrapped, gym.Env):
            raise self._missing("it does not return a Gymnasium env")
        return wrapped

    def difference(self, env: Env | None) -> str:
        """How an env that the user made lacks it, as a clause, or nothing."""
        if not self.name[:1].isupper():
            return "which is a function, and leaves no sign on an env"
        found = [each for each in (layers(env) if env else []) if self._is_class_of(each)]
        if not found:
            return "which this env does not have"
        given = vars(found[0]) | getattr(found[0], "_saved_kwargs", {})
        for key, value in self.arguments.items():
            own = given.get(key, given.get(f"_{key}"))
            if isinstance(own, int | float | str) and own != value:
                return f"but this env's has {key}={own!r}"
        return ""

    def _is_class_of(self, layer: Env) -> bool:
        # A VecEnv's wrapper leaves its view on ours.
        view = type(getattr(layer, "vec_view", None)).__name__
        names = {cls.__name__ for cls in type(layer).__mro__}
        return self.name in names or (self.is_vector and view in self.name)

    def _imported(self, trust: bool) -> Any:
        if self.is_vector:
            raise self._missing("it wraps a VecEnv")
        if inert := first_inert(self.arguments):
            raise self._missing(f"an argument is a Python object ({inert.tag})")
        is_known = self.path.startswith(_KNOWN_MODULES) and "._" not in self.path
        if not (trust or is_known):
            raise self._missing(
                "importing it would run code that the file names",
                f"If you trust the run, give {option('trust', True)}. Or else make",
            )
        try:
            wrapper = getattr(importlib.import_module(self.path.rpartition(".")[0]), self.name)
        except Exception as error:
            raise self._missing(f"it cannot be imported ({error})") from None
        if not (trust or (isinstance(wrapper, type) and issubclass(wrapper, gym.Wrapper))):
            raise self._missing("it is not a wrapper")
        return wrapper

    def _missing(self, cause: str, opening: str = "Make") -> InputError:
        how = "module:function" if option("env").startswith("-") else "your_env"
        return InputError(
            f"RL Zoo trained it under the wrapper {self}, which is missing: {cause}. {opening} the "
            f"env with that wrapper yourself, and give it as {option('env', how)}."
        )


def named_wrappers(entry: Any, *, is_vector: bool = False) -> list[RunWrapper]:
    """From one name or a list of them, innermost first. A name may map to its arguments."""
    wrappers = []
    for item in entry if isinstance(entry, list | tuple) else [entry] if entry else []:
        path, arguments = next(iter(item.items())) if item and type(item) is dict else (item, {})
        if inert := first_inert(path):  # A config in Python holds the class itself.
            path = inert.tag.rpartition(":")[2]
        if not isinstance(path, str) or not isinstance(arguments or {}, dict):
            raise ValueError(f"{reprlib.repr(item)} does not name a wrapper")
        package, dot, rest = path.partition(".")
        path = _RENAMED.get(package, package) + dot + rest
        wrapper = RunWrapper(path, arguments or {}, is_vector)
        if not (wrapper.name in _WATCHERS and path.startswith(_LIBRARIES)):
            wrappers.append(wrapper)
    return wrappers
