"""What a table's numbers are, and how it acts on them."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from gymnasium import spaces

from vav_envs.arrays import Bools, Floats
from vav_envs.errors import InputError
from vav_envs.layers import ancestry
from vav_eval.adapters.files.kinds import STATE_DICT
from vav_eval.adapters.plain import has_query_methods
from vav_eval.adapters.scores import Choice, are_distributions
from vav_eval.adapters.tables.arrays import array_table
from vav_eval.adapters.tables.dicts import dict_table
from vav_eval.adapters.tables.table import Table
from vav_eval.queries import Asking, Queries, Situations
from vav_eval.read_as import ReadAs
from vav_eval.text import counted
from vav_eval.world import World

_TIES = {
    "ties-first": "it takes the first of tied actions, as argmax does",
    "ties-random": "it takes any of tied actions at random",
}


def table_queries(agent: Any, world: World, asking: Asking) -> Queries | None:
    if "torch.Tensor" in ancestry(agent):
        agent = agent.detach().cpu().double().numpy()
    is_dict = isinstance(agent, Mapping) and not (callable(agent) or has_query_methods(agent))
    if not (is_dict or isinstance(agent, np.ndarray | list | tuple)):
        return None
    if is_dict and holds_weights(agent):
        raise InputError(f"The agent is {STATE_DICT}")
    if not isinstance(space := world.action_space, spaces.Discrete):
        raise InputError(f"A table needs Discrete actions, but {world.name} has {space}.")
    actions, read_as = range(space.start, space.start + space.n), asking.read_as
    if is_dict:
        table = dict_table(agent, world, actions, read_as)
    else:
        table = array_table(agent, world, len(actions), read_as)
    if table.entries.ndim == 1:
        return _of_actions(table, read_as)
    topics = ("kind", "choice", "ties", "masks", "axis", "missing" if is_dict else "rows")
    read_as.allow("a dict" if is_dict else "an array", *topics)
    return _of_numbers(table, actions, world, asking)


def holds_weights(saved: Mapping[Any, Any]) -> bool:
    """Layers have names. The keys of a table are numbers, even where they are kept as text."""
    return any(
        isinstance(key, str)
        and (key.endswith(("weight", "bias")) or key.isidentifier())
        and (holds_weights(part) if isinstance(part, Mapping) else "torch.Tensor" in ancestry(part))
        for key, part in saved.items()
    )


def _of_actions(table: Table, read_as: ReadAs) -> Queries:
    read_as.allow("a table of actions", "rows", *["kind"] * (read_as.get("kind") == "actions"))
    entries = table.entries
    if entries.dtype.kind == "f" and np.mean(np.nan_to_num(entries) % 1 != 0) > 0.25:
        raise InputError(
            "The table has one number for each state, and they are not whole, so they are no "
            "actions. The values of states do not say how an agent acts: give its Q-values."
        )
    return Queries(
        "a table of actions",
        actions=lambda situations: entries[table.rows(situations)],
        repeatable=True,
        read_as=table.layout and f"Read as a table of actions. {table.layout}",
    )


def _of_numbers(table: Table, actions: range, world: World, asking: Asking) -> Queries:
    read_as, met = asking.read_as, table.entries[table.met_rows(world)]

    def look_up(situations: Situations) -> Floats:
        return table.entries[table.rows(situations)]

    if read_as.get("kind") is None and _are_probabilities(met, world):
        if not (read_as.get("choice") == "argmax" or read_as.get("masks") == "masked"):
            said = table.layout and f"Read as probabilities, which it draws from. {table.layout}"
            name = "a table of probabilities"
            return Queries(name, probabilities=look_up, repeatable=True, read_as=said)
        kind = "probabilities"
    else:
        kind = _kind(met, asking)
    choice = Choice.of(kind, world, asking)

    def allowed(situations: Situations) -> Floats:
        return choice.allowed(look_up(situations), situations)

    def chances(situations: Situations) -> Floats:
        return choice.chances(allowed(situations))

    ties, on_ties = (None, "") if choice.sampled else _ties(met, choice, world, read_as)

    def best(situations: Situations) -> Any:
        scores = allowed(situations)
        if ties is None and (_highest(scores).sum(axis=1) > 1).any():
            ways = " or ".join(map(read_as.spelled, _TIES))
            raise ValueError(f"its best actions are tied, so give {ways}")
        return scores.argmax(axis=1) + actions.start

    def any_best(situations: Situations) -> Floats:
        highest = _highest(allowed(situations))
        return highest / highest.sum(axis=1, keepdims=True)

    spread = chances if choice.sampled else any_best if ties == "ties-random" else None
    layout = table.layout
    if not (layout or isinstance(world.observation_space, spaces.Discrete)):
        layout = "Its rows are in the order of the states' numbers in the model."
    return Queries(
        "a Q-table" if kind == "q-values" else f"a table of {kind}",
        actions=None if spread else best,
        probabilities=spread,
        sampled_probabilities=chances if choice.is_distribution and not choice.sampled else None,
        q_values=look_up if kind == "q-values" and np.isfinite(met).all() else None,
        repeatable=True,
        needs_masks=choice.masked,
        read_as=" ".join(filter(None, (f"Read as {choice.words}.", layout, on_ties))),
    )


def _are_probabilities(met: Floats, world: World) -> bool:
    """With no model, a row of zeros may be that of a state in which episodes end."""
    rows = met if world.model is not None else met[met.any(axis=1)]
    return bool(len(rows) and are_distributions(rows).all())


def _kind(met: Floats, asking: Asking) -> str:
    meanings = {
        "q-values": "it takes the action with the highest number",
        "probabilities": "they are the chances of the actions",
        "logits": "their softmax gives the chances",
    }
    filled = met[np.count_nonzero(met, axis=1) > 1]  # The others mean the same either way.
    if len(filled) and are_distributions(filled, 0.05).mean() >= 0.5:
        doubt = "Many rows of the table sum to about 1, but not all sum to 1."
    elif asking.read_as.get("kind") or not asking.deterministic:
        doubt = "The table has a number for each action."
    else:
        return "q-values"
    return asking.read_as.pick("kind", doubt, meanings)


def _ties(met: Floats, choice: Choice, world: World, read_as: ReadAs) -> tuple[str | None, str]:
    """How it breaks ties, if it is known to meet any or the user has said, and that in words."""
    scores, model = met, world.model
    if choice.masked and model is not None and model.action_masks is not None:
        scores = np.where(model.action_masks[model.states], met, -np.inf)
    tied = _highest(scores).sum(axis=1) > 1
    if not tied.any() and model is not None:
        return read_as.get("ties"), ""
    # With no model it is not known which rows are met, nor under which masks.
    blank = int((tied & (met == met[:, :1]).all(axis=1)).sum())
    where = f"in {counted(int(tied.sum()), 'state' if model else 'row')}" if tied.any() else ""
    where += f" ({blank:,} with all actions alike, as if never visited)" * bool(blank)
    if not (where or read_as.get("ties")):
        return None, ""
    word = read_as.pick("ties", f"The table's best actions are tied {where}.", _TIES)
    taken = "the first" if word == "ties-first" else "any at random"
    return word, where and f"Its best actions are tied {where}, and there it takes {taken}."


def _highest(scores: Floats) -> Bools:
    return scores == scores.max(axis=1, keepdims=True)
