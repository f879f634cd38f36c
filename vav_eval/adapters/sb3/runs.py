"""The env of an RL Zoo run, from its ``args.yml`` and ``config.yml``."""

import importlib
import inspect
import re
import reprlib
import warnings
from dataclasses import dataclass
from typing import Any
from weakref import WeakKeyDictionary

import gymnasium as gym

from vav_envs.advice import option
from vav_envs.errors import InputError
from vav_envs.files import PathLike
from vav_envs.layers import Env, env_name, time_limit
from vav_envs.making import make_env, successor
from vav_eval.adapters.sb3.folders import find_settings
from vav_eval.adapters.sb3.run_wrappers import RunWrapper, named_wrappers
from vav_eval.adapters.sb3.settings import first_inert, read_settings
from vav_eval.text import listed

_WRAPPED: WeakKeyDictionary[Env, list[str]] = WeakKeyDictionary()
"""The wrappers that we put round an env. One that is a function leaves no other trace."""
_NOT_THE_TASK = {"render_mode", "disable_env_checker"}


@dataclass(frozen=True, eq=False)
class RunEnv:
    """What a run says that it was trained on."""

    trained_on: str
    """The id as the run gives it, or nothing if it gives none."""
    arguments: dict[str, Any]
    wrappers: tuple[RunWrapper, ...]
    packages: tuple[str, ...]
    frame_stack: int
    normalizes: bool
    """This and the frame stack are applied in front of the policy, and not round the env."""
    trust: bool

    @property
    def id(self) -> str:
        return successor(self.trained_on.rpartition(":")[2])

    @property
    def notes(self) -> tuple[str, ...]:
        if self.trained_on.rpartition(":")[2] == self.id:
            return ()
        return (
            f"It was trained on {self.trained_on}, which Gymnasium has retired. Its successor, "
            f"{self.id}, is used in its place, and may differ.",
        )

    def make(self, **overrides: Any) -> gym.Env[Any, Any]:
        """The env with the run's arguments and wrappers."""
        arguments = self.arguments | overrides
        if inert := first_inert(arguments):
            raise InputError(
                f"The run's env_kwargs hold a Python object ({inert.tag}), which is never made "
                f"from a file. Make {self.id} yourself, and give it with {option('env')}."
            )
        # Gymnasium would advise a later version than the one that is nearest to the run's.
        with warnings.catch_warnings(action="ignore", category=DeprecationWarning):
            env = self._unwrapped(arguments)
        for wrapper in self.wrappers:
            env = wrapper.around(env, self.trust)
        _WRAPPED[env] = list(map(str, self.wrappers))
        return env

    def dropped(self, env: Env | None) -> list[str]:
        """A sentence for each of its wrappers that an env may lack."""
        if env is not None and _WRAPPED.get(env) == list(map(str, self.wrappers)):
            return []
        clauses = {wrapper: wrapper.difference(env) for wrapper in self.wrappers}
        return [f"RL Zoo trained it under {each}, {how}." for each, how in clauses.items() if how]

    def _unwrapped(self, arguments: dict[str, Any]) -> Env:
        packages = list(filter(None, [*self.packages, self.trained_on.rpartition(":")[0]]))
        try:
            for package in packages if self.trust and self.id not in gym.registry else ():
                importlib.import_module(package)
        except Exception as error:  # Importing may raise anything.
            raise InputError(f"Cannot import {package}, which the run names: {error}.") from None
        try:
            return make_env(self.id, **arguments)
        except InputError:
            if self.trust or not packages or self.id in gym.registry:
                raise
        raise InputError(
            f"The run takes {self.id} from {listed(packages)}, and importing that would run code "
            f"that the file names. If you trust the run, give {option('trust', True)}."
        )

    def differences(self, env: Env | None) -> list[str]:
        """A sentence for each way in which an env's task is not the run's."""
        if env is None or not self.trained_on:
            return []
        spec = env.unwrapped.spec
        if spec is None or self.id not in (spec.id, spec.name):
            return [f"It was trained on {self.trained_on}, but is judged on {env_name(env)}."]
        registered = gym.registry.get(spec.id, spec)
        parameters = inspect.signature(type(env.unwrapped).__init__).parameters
        usual = {name: each.default for name, each in parameters.items()} | registered.kwargs
        then = usual | {"max_episode_steps": registered.max_episode_steps} | self.arguments
        now = usual | spec.kwargs | {"max_episode_steps": time_limit(env)}
        if any(wrapper.name == "TimeLimit" for wrapper in self.wrappers):
            then["max_episode_steps"] = now["max_episode_steps"]
        changed = [
            f"{name} is {reprlib.repr(now.get(name))} and was {reprlib.repr(then.get(name))}"
            for name in then | now
            if name not in _NOT_THE_TASK and not _same(now.get(name), then.get(name))
        ]
        differ = [f"The env's arguments differ from the run's: {listed(changed)}."]
        return [*self.notes, *(differ if changed else [])]


def run_env(path: PathLike, trust: bool = False) -> RunEnv | None:
    """None unless the path is an RL Zoo run that names its env, or a zip in one.

    Without ``trust``, the only wrappers that it will import are Gymnasium's, MiniGrid's and SB3's.
    """
    run = read_run(path, trust)
    return run if run and run.trained_on else None


def read_run(path: PathLike, trust: bool) -> RunEnv | None:
    place = find_settings(path)
    if place is None:
        return None
    config, args = read_settings(place / "config.yml"), read_settings(place / "args.yml")
    try:
        return _run(config, args, trust)
    except (ValueError, TypeError) as error:
        raise InputError(
            f"The RL Zoo settings in {place} are damaged: {error}. Give the run as it was saved."
        ) from None


def _run(config: dict[str, Any], args: dict[str, Any], trust: bool) -> RunEnv:
    # As in the Zoo's enjoy, the command line goes before the config.
    arguments = dict(config.get("env_kwargs") or {}) | dict(args.get("env_kwargs") or {})
    if arguments.get("render_mode") == "human":
        del arguments["render_mode"]
    frames = int(config.get("frame_stack") or 1)
    if not 0 < frames < 1000:
        raise ValueError(f"frame_stack is {frames}")
    wrappers = named_wrappers(config.get("env_wrapper"))
    wrappers += named_wrappers(config.get("vec_env_wrapper"), is_vector=True)
    normalize = config.get("normalize")
    if isinstance(normalize, dict):
        normalize = normalize.get("norm_obs", True)
    elif isinstance(normalize, str):  # The Zoo evaluates such a text.
        normalize = not re.search(r"\A\s*False|norm_obs\W+False", normalize)
    name = args.get("env")
    packages = tuple(each for each in args.get("gym_packages") or () if isinstance(each, str))
    name = name if isinstance(name, str) else ""
    return RunEnv(name, arguments, tuple(wrappers), packages, frames, bool(normalize), trust)


def _same(first: Any, second: Any) -> bool:
    try:
        return bool(first == second)
    except ValueError:  # An array, which no run can hold.
        return False
