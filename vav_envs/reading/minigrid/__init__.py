"""Reading a MiniGrid env through its wrappers. MiniGrid is imported only if the env is one.

``starts`` goes through every draw of ``reset``. ``graph`` tries every action in every place, with
the real ``step``, which ``state`` makes possible by putting the env back. ``reader`` copies that
small graph once for each step of an episode, since the reward depends on the clock.
"""

from vav_envs.layers import Env, ancestry
from vav_envs.reading.reading import Reading


def read_minigrid(env: Env) -> Reading | None:
    if "minigrid.MiniGridEnv" not in ancestry(env.unwrapped):
        return None
    from vav_envs.reading.minigrid.reader import read

    return read(env)
