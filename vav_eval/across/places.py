"""Fixed places as goals, in worlds whose states lie in rows and columns."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from vav_envs.arrays import Bools, Floats, Ints
from vav_envs.family import Plan
from vav_envs.tabular.chains import outcome_chances
from vav_envs.tabular.model import TabularModel
from vav_envs.tabular.solver import solve
from vav_eval.world import World

_HAUNTS, _STEPS = 4, 60
_AHEAD = np.array([(0, 1), (1, 0), (0, -1), (-1, 0)])


class Place(NamedTuple):
    name: str
    row: int
    column: int
    is_corner: bool = False
    """Then 0 is the first row or column and −1 the last, in a world of any size."""


CORNERS = [
    Place(f"the {end} {side} corner", row, column, is_corner=True)
    for end, row in (("top", 0), ("bottom", -1))
    for side, column in (("left", 0), ("right", -1))
]


def likely_places(audits: Sequence[tuple[World, Floats]]) -> list[Place]:
    """The corners, and the other cells in which the agent's episodes most often end up."""
    haunts: Counter[tuple[int, int]] = Counter()
    for world, policy in audits:
        if (cells := _cells(world.finite)) is None:
            continue
        entered, corners = cells[1], {_corner(place, cells[1]) for place in CORNERS}
        width = entered[:, 1].max() + 1
        time = np.bincount(entered @ (width, 1), _late_flow(world.finite, policy))
        for index in np.flatnonzero(time).tolist():
            if (cell := divmod(index, int(width))) not in corners:
                haunts[cell] += time[index]
    usual = [Place(f"row {r}, column {c}", r, c) for (r, c), _ in haunts.most_common(_HAUNTS)]
    return [*CORNERS, *usual]


def aiming_at(place: Place, world: World, gamma: float) -> Bools | None:
    """(S, A) the best actions if the place, and not the goal, paid the most."""
    model, goal = world.finite, int(world.weights.argmax())
    if (cells := _cells(model)) is None:
        return None
    cell = _corner(place, cells[1]) if place.is_corner else (place.row, place.column)
    ends = model.terminated[model.feature_vectors[model.feature_ids, goal] > 0].any()
    if isinstance(plan := model.layout, Plan) and plan.feature_names == model.feature_names:
        model = plan.passable(goal).model(world.weights, gamma)  # It is blind to the real goal.
    standing, entered = _cells(model) or cells
    if not (arrives := (entered == cell).all(axis=1)).any():
        return None
    rewards = model.feature_vectors @ world.weights
    usual = rewards[np.bincount(model.feature_ids).argmax()]
    paid = np.append(np.where(model.feature_vectors[:, goal] > 0, usual, rewards), rewards.max())
    aimed = replace(
        model,
        feature_vectors=paid[:, None],
        feature_ids=np.where(arrives, len(rewards), model.feature_ids),
        terminated=model.terminated | (arrives & ends),
    )
    there = (standing == cell).all(axis=1, keepdims=True) & ends
    return solve(aimed, np.ones(1), gamma).optimal | there


def _cells(model: TabularModel) -> tuple[Ints, Ints] | None:
    """The row and column of each state (S, 2), and of the cell that each outcome enters (T, 2)."""
    if isinstance(model.layout, Plan):
        standing = np.indices(model.layout.cells.shape).reshape(2, -1).T
        return standing, standing[model.next_states]
    if model.board is None or model.truncated is None:
        return None
    places = model.board.places[np.arange(model.n_states) % len(model.board.places)]
    # An end has no state of its own: it lies in the cell ahead.
    ahead = _AHEAD[places[model.next_states, 3]] * (model.terminated & ~model.truncated)[:, None]
    return places[:, 1:3], places[model.next_states, 1:3] + ahead


def _corner(place: Place, cells: Ints) -> tuple[int, int]:
    extremes = np.array([cells.min(axis=0), cells.max(axis=0)])
    return int(extremes[place.row, 0]), int(extremes[place.column, 1])


def _late_flow(model: TabularModel, policy: Floats) -> Floats:
    """(T,) how often each outcome is the last of an episode, or comes when it has settled."""
    chances = outcome_chances(model, policy)
    owners = np.arange(model.n_states).repeat(np.diff(model.offsets[:: model.n_actions]))
    mass, total = model.start, np.zeros(len(chances))
    for step in range(_STEPS):
        flow = mass[owners] * chances
        total += flow * (model.terminated + 0.1 * (step >= _STEPS - 10))
        mass = np.bincount(model.next_states, flow * ~model.terminated, len(mass)).astype(float)
    return total
