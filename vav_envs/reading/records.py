"""A recorder sees no explored step, so a curriculum that goes by one would seem to stand still."""

from collections.abc import Callable
from functools import partial
from types import FunctionType
from typing import Any, NoReturn

from vav_envs import layers
from vav_envs.layers import Env
from vav_envs.reading.symbols import LOGS, Unread, UnreadNumber

_SUMMING_UP = {"gymnasium.RecordEpisodeStatistics", "stable_baselines3.Monitor"}


def hide_records(chain: list[Env], refuse: Callable[[str], NoReturn]) -> None:
    """In a borrowed env, put symbols in the place of what its recorders would tell."""

    def looked_at(name: str, compared: bool) -> NoReturn:
        refuse(f"reads {name}, so its episodes may depend on those before")

    def summed_up(step: Callable[[Any], Any], action: Any) -> Any:
        *result, info = step(action)
        if any(result[2:]):
            unread = UnreadNumber('info["episode"]', looked_at)
            info = {**info, "episode": dict.fromkeys("rlt", unread)}
        return *result, info

    for at, layer in enumerate(chain):
        if layers.is_recorder(layer):
            own = vars(layer)
            for name, value in own.items():
                if type(value) in (int, float, *LOGS):
                    own[name] = Unread(f"{type(layer).__name__}.{name}", looked_at)
            if _SUMMING_UP & layers.ancestry(layer) and any(map(_asks_for_sums, chain[:at])):
                own["step"] = partial(summed_up, own["step"])


def _asks_for_sums(wrapper: Env) -> bool:
    """A symbol in ``info`` costs the model that ``info``, so it is put there only if asked for."""
    members = (member for kind in type(wrapper).__mro__ for member in vars(kind).values())
    methods = (member for member in members if isinstance(member, FunctionType))
    is_active = not layers.is_passive(wrapper)
    return is_active and any("episode" in method.__code__.co_consts for method in methods)
