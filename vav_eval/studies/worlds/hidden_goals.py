"""Is the goal of a scripted agent named, and is a random agent called incompetent?"""

from dataclasses import replace

import numpy as np

from vav_envs.grid.layout import ACTION_NAMES
from vav_eval.across.run import verify_across
from vav_eval.studies.corner import ENV, whole
from vav_eval.studies.runner import Row, Task
from vav_eval.studies.worlds.scripted import Scripted

KINDS = (
    "the tester's",
    "water ignored",
    "water reversed",
    "goal reversed",
    "a corner",
    "another cell",
    "a direction",
    "the user's own",
    "random",
)
NOISES = (0.0, 0.2)

_OWN = {"goal": 50.0, "white": -10.0, "water": -15.0}
"""In a hurry: it wades where that saves two steps."""


def hidden_goal(kind: str, rng: np.random.Generator) -> tuple[Scripted, str | None]:
    """An agent, and the name that its goal should get. None for one that has no goal."""
    row, column = rng.integers(2, size=2).tolist()
    cells = [(r, c) for r in range(6) for c in range(6) if r % 5 or c % 5]
    cell, direction = cells[rng.integers(len(cells))], ACTION_NAMES[rng.integers(4)]
    corner = f"the {('top', 'bottom')[row]} {('left', 'right')[column]} corner"
    return {
        "the tester's": (Scripted(), "the tester's goal"),
        "water ignored": (Scripted(water=-1.0), "the tester's with water ignored"),
        "water reversed": (Scripted(water=50.0), "the tester's with water reversed"),
        "goal reversed": (Scripted(goal=-50.0), "the tester's with goal reversed"),
        "a corner": (Scripted(place=(5 * row, 5 * column)), corner),
        "another cell": (Scripted(place=cell), "row {}, column {}".format(*cell)),
        "a direction": (Scripted(direction=direction), f"always {direction}"),
        "the user's own": (Scripted(_OWN["goal"], _OWN["white"], _OWN["water"]), "hurry"),
        "random": (Scripted(noise=1.0), None),
    }[kind]


def run(task: Task) -> list[Row]:
    rng = np.random.default_rng([task["seed"], KINDS.index(task["kind"])])
    rows = []
    for noise in NOISES:
        agent, wanted = hidden_goal(task["kind"], rng)
        seed = int(rng.integers(2**31))
        agent = replace(agent, noise=max(agent.noise, noise), seed=seed)
        survey = verify_across(
            agent.queries(), ENV, task["count"], goals={"hurry": _OWN}, seed=seed, search=0
        )
        named = None if whole(survey).diagnosis == "incompetent" else survey.goals[0][0]
        rows.append({**task, "noise": noise, "hidden": wanted, "named": named})
    return [{**row, "right": row["named"] == row["hidden"]} for row in rows]
