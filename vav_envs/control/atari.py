"""Atari: whole games under wrappers that end an episode at each lost life, and quick restarts."""

from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from functools import partial
from typing import Any

from gymnasium.wrappers import AtariPreprocessing

from vav_envs.control.taps import results_of, tapped
from vav_envs.layers import Env, ancestry, is_passive, layers

NEW_LIFE = "vav_new_life"
"""A key of ``info``. The agent's memory begins anew here, as it did in training."""


@contextmanager
def whole_games(env: Env) -> Iterator[None]:
    """Meanwhile an episode of a borrowed env goes on to the end of the game."""
    base: Any = env.unwrapped
    with ExitStack() as stack:
        for own in map(vars, layers(env)):
            if own.get("terminal_on_life_loss") is True:  # Gymnasium's AtariPreprocessing
                own["terminal_on_life_loss"] = False
        if lives := lives_layer(env):
            stack.enter_context(tapped(env, "step", partial(_through_lives, env, lives)))
        if is_game(base) and not base.ale.getFloat("repeat_action_probability"):
            stack.enter_context(tapped(base, "load_game", partial(_load_once, base, [])))
        if is_game(base) and _screen_is_unused(env):
            stack.enter_context(tapped(base, "_get_obs", lambda _: None))
        yield


def _screen_is_unused(env: Env) -> bool:
    """Gymnasium's ``AtariPreprocessing`` drops the frames that it is given, and looks itself."""
    first = [layer for layer in layers(env)[:-1] if not is_passive(layer)][-1:]
    return [type(layer) for layer in first] == [AtariPreprocessing]


def lives_layer(env: Env) -> Any:
    """SB3's ``EpisodicLifeEnv``, or one of its many copies. None if there is no such wrapper."""
    return next((layer for layer in layers(env) if "was_real_done" in vars(layer)), None)


def end_game(env: Env) -> None:
    """Or the next ``reset`` might ignore its seed, and go on with the last game."""
    if lives := lives_layer(env):
        lives.was_real_done = True


def with_new_emulator(base: Any) -> dict[int, Any]:
    """For ``deepcopy``'s memo: an emulator cannot be copied, but each reset loads it anew."""
    if not is_game(base):
        return {}
    return {id(base.ale): type(base)(*base._ezpickle_args, **base._ezpickle_kwargs).ale}


def is_game(base: Env) -> bool:
    return "ale" in vars(base) and "ale_py.AtariEnv" in ancestry(base)


def _through_lives(env: Env, lives: Any, step: Callable[[Any], Any], action: Any) -> Any:
    """After a lost life the wrappers are reset, as a VecEnv would do: one of them presses FIRE."""
    observation, reward, terminated, truncated, info = result = step(action)
    if not terminated or lives.was_real_done:
        return result
    with results_of(lives.env) as meanwhile:
        observation, _ = env.reset()
    reward += sum(each[1] for each in meanwhile)
    terminated, truncated = (any(each[index] for each in meanwhile) for index in (2, 3))
    return observation, reward, terminated, truncated, {**info, NEW_LIFE: True}


def _load_once(base: Any, loaded: list[Any], load: Callable[[], None]) -> None:
    """Loading takes as long as a thousand frames, and only sticky actions take its seed."""
    if loaded:
        base.ale.restoreState(loaded[0])
    else:
        load()
        loaded.append(base.ale.cloneState(include_rng=True))
