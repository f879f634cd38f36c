"""Drives as pictures."""

from collections.abc import Sequence

import numpy as np

from vav_envs.arrays import Floats
from vav_envs.drawing import LegendEntry
from vav_envs.drawing.compose import beside, fitted
from vav_envs.drawing.palette import SIDES
from vav_envs.driver.drawing import draw_drive, drive_legend
from vav_envs.scene import Picture, Scene
from vav_envs.trajectory import Trajectory


class DriverScene(Scene):
    watched = True  # A large count of "speed" means that the drive was slow.

    def legend(self, weights: Floats | None) -> list[LegendEntry]:
        return drive_legend()

    def can_draw(self, trajectory: Trajectory) -> bool:
        return trajectory.controls is not None

    def draw_trajectory(self, sides: Sequence[Trajectory], index: int, progress: float) -> Picture:
        drives = [np.asarray(side.controls) for side in sides]
        return Picture(draw_drive(drives[index], progress, SIDES[index], drives))

    def draw_pair(self, better: Trajectory, worse: Trajectory) -> Picture:
        both = beside([self.draw_trajectory((better, worse), i, 1).image for i in (0, 1)], 6)
        caption = "The better drive of each pair is on the left."
        return Picture(fitted(both, (380, 380)), caption=caption)
