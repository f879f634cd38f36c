"""The env as the tester sees it, with what the tester wants there."""

from vav_eval.world.opening import open_world as open_world
from vav_eval.world.world import World as World
