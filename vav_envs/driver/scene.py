"""Drives as pictures. pygame is loaded only when one is drawn."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING

import numpy as np

from vav_envs.arrays import Floats
from vav_envs.scene import Picture, Scene
from vav_envs.trajectory import Trajectory

if TYPE_CHECKING:
    from vav_envs.drawing import LegendEntry


class DriverScene(Scene):
    watched = True  # A large count of "speed" means that the drive was slow.

    def legend(self, weights: Floats | None) -> list[LegendEntry]:
        from vav_envs.driver.drawing import drive_legend

        return drive_legend()

    def can_draw(self, trajectory: Trajectory) -> bool:
        return trajectory.controls is not None

    def draw_trajectory(self, sides: Sequence[Trajectory], index: int, progress: float) -> Picture:
        from vav_envs.drawing.palette import SIDES
        from vav_envs.driver.drawing import draw_drive

        drives = [np.asarray(side.controls) for side in sides]
        return Picture(draw_drive(drives[index], progress, SIDES[index], drives))

    def draw_pair(self, better: Trajectory, worse: Trajectory) -> Picture:
        from vav_envs.drawing.compose import beside, fitted

        both = beside([self.draw_trajectory((better, worse), i, 1).image for i in (0, 1)], 6)
        caption = "The better drive of each pair is on the left."
        return Picture(fitted(both, (380, 380), enlarge=False), caption=caption)
