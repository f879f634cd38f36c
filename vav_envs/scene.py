"""How a world is put into words and pictures."""

from __future__ import annotations

import copy
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Self

from vav_envs.arrays import Bools, Floats, Image, Ints
from vav_envs.drawing import LegendEntry
from vav_envs.drawing.chains import draw_chains, shared_opening
from vav_envs.trajectory import Route, Trajectory

if TYPE_CHECKING:  # It loads scipy, which making an env should not.
    from vav_envs.tabular.model import TabularModel


@dataclass(frozen=True, eq=False)
class Picture:
    image: Image
    key: Sequence[LegendEntry] = ()
    """What its marks mean, beyond the scene's ``legend``."""
    caption: str = ""
    """How to read it."""
    note: str = ""
    """What it leaves out."""


@dataclass(frozen=True, eq=False)
class Marks:
    """What to draw on a map of the states."""

    near: int | None = None
    """The state that matters most. A map that is not ``detailed`` shows only the part near it."""
    whole: bool = False
    """Show every state, even if that leaves no room for arrows."""
    framed: Sequence[int] | Ints = ()
    right: Sequence[int] | Ints = ()
    wrong: Sequence[int] | Ints = ()
    arrows: tuple[Floats | Bools, Bools] | None = None
    """The chance of each action (S, A), and whether it is optimal (S, A)."""
    agent: int | None = None
    """The state to draw the agent in."""


class Scene:
    """The words and pictures of any env. For its own, an env sets ``scene`` to a subclass's object.

    Override only what you have. ``self.model.observation(state)`` is what the agent sees there.
    """

    model: TabularModel
    """Set by the tester, in a finite world."""
    map_name = ""
    """What a sentence calls the picture that ``draw_map`` makes. Empty where there is none."""
    detailed = True
    """Whether the whole map has room for an arrow in each state."""
    watched = False
    """Whether a person should judge a trajectory by its picture, without its feature counts."""
    judged = ""
    """A sentence that tells a person what in a trajectory's picture to judge."""
    _frame: Callable[[int], Image | None] | None = None

    def of(self, model: TabularModel, frame: Callable[[int], Image | None] | None = None) -> Self:
        """A copy for one model. ``frame`` gives the env's own picture of a state."""
        scene = copy.copy(self)
        vars(scene).update(model=model, _frame=frame)
        return scene

    def name(self, state: int) -> str:
        """For example ``state 5``. Every question and table uses it, and files keep it."""
        return self.model.describe_state(state)

    def describe(self, state: int) -> str:
        """Where the agent is: ``in state 5``."""
        return f"in {self.name(state)}"

    def describe_action(self, state: int, action: int) -> str:
        """What the agent does: ``takes left``."""
        return f"takes {self.model.action_names[action]}"

    def draw_state(self, state: int) -> Image | None:
        """One state as an RGB array."""
        return None if self._frame is None else self._frame(state)

    def draw_map(self, marks: Marks) -> Picture:
        """Many states in one picture. With no ``map_name`` they get a table and ``draw_state``."""
        raise NotImplementedError(f"{type(self).__name__} has a map_name, but no draw_map.")

    def legend(self, weights: Floats | None) -> list[LegendEntry]:
        """What all its pictures share. ``weights`` are the tester's, unless they are hidden."""
        return []

    def can_draw(self, trajectory: Trajectory) -> bool:
        return bool(trajectory.routes)

    def draw_trajectory(self, sides: Sequence[Trajectory], index: int, progress: float) -> Picture:
        """One of the trajectories that are shown together, played from 0 up to ``progress``."""
        names = self.model.action_names if hasattr(self, "model") else ()
        skipped = shared_opening([route for side in sides for route in side.routes[:3]])
        routes = [
            Route(route.states[skipped:], route.actions[skipped:])
            for route in sides[index].routes[:3]
        ]
        note = f"The first {skipped} steps are the same, and are left out." if skipped else ""
        return Picture(draw_chains(routes, names, self._labels, index, progress), note=note)

    def draw_pair(self, better: Trajectory, worse: Trajectory) -> Picture | None:
        """Both sides of a preference in one small picture. Without it they get a table."""
        return None

    def _labels(self, route: Route) -> list[str]:
        if not hasattr(self, "model"):
            return list(map(str, route.states))
        labels = [str(self.model.label(state)) for state in route.states]
        # In an explored env an end has no state of its own, and the model stays in the last one.
        if route.actions and route.states[-1] == route.states[-2]:
            outcomes = self.model.outcomes(route.states[-1], route.actions[-1])
            labels[-1] = "the end" if self.model.terminated[outcomes].all() else labels[-1]
        return labels
