"""The model of a MiniGrid env: its graph of places, once for each step of an episode."""

from collections.abc import Hashable
from copy import deepcopy
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
from minigrid.core.actions import Actions
from minigrid.core.grid import Grid
from minigrid.wrappers import ReseedWrapper

from vav_envs import layers
from vav_envs.errors import NoModelError
from vav_envs.layers import Env
from vav_envs.progress import Progress
from vav_envs.reading.minigrid.graph import END, Graph, Result, Timetable
from vav_envs.reading.minigrid.paying import payment_of
from vav_envs.reading.minigrid.starts import Refusal
from vav_envs.reading.outside import watched
from vav_envs.reading.payment import Payment
from vav_envs.reading.reading import Reading
from vav_envs.reading.real_steps import check_against_env, trying
from vav_envs.reading.table import assumed
from vav_envs.tabular.board import EMPTY, Board
from vav_envs.tabular.following import Contradiction
from vav_envs.tabular.limits import check_size
from vav_envs.tabular.model import Detail, TabularModel
from vav_envs.tabular.observations import Observations

_RESETS = 100
_TILE_SIDE = 32


def read(env: Env) -> Reading:
    try:
        progress = Progress(f"Reading {layers.env_name(env)}", estimate=False)
        with progress, watched(env), trying(env, time_limit=False):
            graph = Graph(env, payment_of(env), progress)
            table = graph.explore()
            board = _board(graph)
    except Refusal as refusal:
        raise NoModelError(str(refusal)) from None
    payment, model = _expanded(graph, table)
    assumes = assumed(graph.holder.left_out)
    reading = Reading(payment, replace(model, board=board, notes=_notes(env), assumes=assumes))
    try:
        check_against_env(env, reading, steps=2 * graph.horizon, resets=_RESETS)
    except Contradiction as error:
        raise NoModelError(f"It depends on something that cannot be seen: {error}.") from None
    return reading


def _expanded(graph: Graph, table: Timetable) -> tuple[Payment, TabularModel]:
    env, results, payment = graph.env, graph.results, graph.payment
    n_places, n_actions = len(graph.snapshots), graph.n_actions
    features = np.array([result.features for result in results])
    if payment.has_remainder:
        if features[:, -1].any():
            payment = replace(
                payment, altered=bool(layers.active_wrappers(env)) and not graph.is_plain
            )
        else:
            payment, features = payment.without_remainder(), features[:, :-1]
    n_states = n_places * graph.horizon
    check_size("It", n_states, n_actions, len(payment.names))
    vectors, ids = np.unique(features + 0.0, axis=0, return_inverse=True)

    # A model this size is built a step at a time, in the narrowest types that hold it.
    places = np.array([result.place for result in results], dtype=np.int32)
    kinds = ids.ravel().astype(np.int16 if len(vectors) < 2**15 else np.int32)
    shape = (graph.horizon, n_places * n_actions)
    afters, feature_ids = np.empty(shape, np.int32), np.empty(shape, kinds.dtype)
    terminated, truncated = np.empty(shape, dtype=bool), np.zeros(shape, dtype=bool)
    owners = np.arange(n_places, dtype=np.int32).repeat(n_actions)
    for time in range(graph.horizon):
        row = table.at(time)
        terminated[time], feature_ids[time] = places[row] == END, kinds[row]
        if time + 1 == graph.horizon:
            truncated[time], terminated[time] = ~terminated[time], True
        # An end has no state of its own, so the model stays in the last one.
        afters[time] = time * n_places + np.where(terminated[time], owners, places[row] + n_places)
    start = np.zeros(n_states)
    start[list(graph.starts)] = list(graph.starts.values())
    views = np.unique(graph.views, return_inverse=True)[1].astype(np.int32)
    shown = [graph.observations[view] for view in graph.views]
    return payment, TabularModel(
        offsets=np.arange(afters.size + 1, dtype=np.int32),
        next_states=afters.ravel(),
        probabilities=np.broadcast_to(1.0, afters.size),
        terminated=terminated.ravel(),
        feature_ids=feature_ids.ravel(),
        feature_vectors=vectors,
        start=start,
        feature_names=payment.names,
        weights=payment.weights,
        gamma=layers.usable_gamma(env),
        gamma_stated=layers.own_gamma(env) == layers.usable_gamma(env),
        action_names=_action_names(graph),
        name=layers.env_name(env),
        observations=Observations(n_states, partial(_observation, shown)),
        action_masks=np.tile(graph.masks, (graph.horizon, 1)) if graph.masks else None,
        first_action=int(env.action_space.start),  # type: ignore[attr-defined]
        truncated=truncated.ravel(),
        views=np.tile(views, graph.horizon),
        details=Observations(afters.size, partial(_detail, table, results, graph.observations)),
    )


def _observation(of_places: list[Any], state: int) -> Any:
    return deepcopy(of_places[state % len(of_places)])


def _detail(
    table: Timetable, results: list[Result], observations: list[Any], outcome: int
) -> Detail:
    result = results[table.result(outcome)]
    return Detail(deepcopy(observations[result.view]), deepcopy(result.info))


def _action_names(graph: Graph) -> tuple[str, ...]:
    """MiniGrid's own, if the wrappers only choose among its actions."""
    names = {action.value: action.name for action in Actions}
    inner = [min(given) for given in graph.inner_actions if len(given) == 1]
    if len(names.keys() & inner) == graph.n_actions:
        return tuple(names[action] for action in inner)
    first = graph.env.action_space.start  # type: ignore[attr-defined]
    return tuple(f"action {first + index}" for index in range(graph.n_actions))


def _board(graph: Graph) -> Board:
    kinds: dict[Hashable, int] = {None: EMPTY}
    tiles, names = [Grid.render_tile(None, tile_size=_TILE_SIDE)], ["floor"]
    layouts: dict[tuple[int, ...], int] = {}
    places = []
    for snapshot in graph.snapshots:
        position = snapshot.place.position
        codes = (*position.cells, position.carried)
        if not kinds.keys() >= set(codes):
            graph.holder.restore(snapshot)
            for code, thing in zip(codes, (*snapshot.cells, snapshot.carried), strict=True):
                if kinds.setdefault(code, len(tiles)) == len(tiles):
                    tiles.append(Grid.render_tile(thing, tile_size=_TILE_SIDE))
                    names.append(_thing_name(thing))
        *cells, carried = map(kinds.__getitem__, codes)
        layout = layouts.setdefault(tuple(cells), len(layouts))
        places.append((layout, position.row, position.column, position.heading, carried))
    shape = (len(layouts), graph.base.grid.height, graph.base.grid.width)
    return Board(
        np.array(tiles, dtype=np.uint8),
        tuple(names),
        np.reshape(list(layouts), shape),
        np.array(places),
    )


def _thing_name(thing: Any) -> str:
    if thing.type in ("wall", "goal", "lava"):
        return str(thing.type)
    state = ("open ", "closed ", "locked ")[thing.encode()[2]] if thing.type == "door" else ""
    return f"{state}{thing.color} {thing.type}"


def _notes(env: Env) -> tuple[str, ...]:
    if any(isinstance(layer, ReseedWrapper) for layer in layers.layers(env)):
        return ("The audit covers only the layouts of ReseedWrapper's seeds, each seed alike.",)
    return ()
