"""``arp-bb``: ask for an action in the state behind each face of the polytope."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from vav_eval.alignment.action_test import ActionTest
from vav_eval.world import World


@dataclass(frozen=True, eq=False, repr=False)
class ArpBlackBox(ActionTest):
    name = "arp-bb"
    summary = "Asks for an action in the few states where a nearly right reward first goes wrong."

    @classmethod
    def build(cls, world: World) -> Self:
        return cls(world, np.unique(world.polytope.faces.states))

    @classmethod
    def work(cls, world: World) -> float:
        return 5000.0 * len(world.polytope.normals)
