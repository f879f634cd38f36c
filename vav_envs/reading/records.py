"""A recorder sees no explored step, so a curriculum that goes by one would seem to stand still."""

from collections.abc import Callable
from functools import partial
from typing import Any, NoReturn

from vav_envs import layers
from vav_envs.layers import Env
from vav_envs.reading.symbols import LOGS, Unread, UnreadNumber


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

    for layer in chain:
        if layers.is_recorder(layer):
            own = vars(layer)
            for name, value in own.items():
                if type(value) in (int, float, *LOGS):
                    own[name] = Unread(f"{type(layer).__name__}.{name}", looked_at)
            # A symbol in info costs the model that info, so it is put there only if asked for.
            if layers.sums_up(layer) and "episode" in layers.asks_for(layer, chain[0]):
                own["step"] = partial(summed_up, own["step"])
