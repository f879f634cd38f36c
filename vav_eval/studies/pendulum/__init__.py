"""Preferences in an env with no planner: whether 60 answers tell good agents from bad.

Every person is simulated. Each seed has its own episodes to ask about, questions and noise. The
episodes that agents are judged on take far longer, so all seeds share them.
"""

import functools
from collections.abc import Iterator

import numpy as np

from vav_agents.people import SimulatedPerson
from vav_envs.arrays import Floats
from vav_eval.adapters.interview import Interview
from vav_eval.alignment.elicited import Elicited
from vav_eval.elicitation.log import Header, Log
from vav_eval.elicitation.rivals import EPISODES, Rivals, features_of
from vav_eval.elicitation.session import Session
from vav_eval.elicitation.sources import Played, open_for_people
from vav_eval.elicitation.tester import DEFAULT_TOLERANCE
from vav_eval.polytope.spans import unit
from vav_eval.studies.pendulum.cast import FEATURES, TASTES, Controller, make_env
from vav_eval.studies.runner import Row, Study, Table, Task, column, grouped, select
from vav_eval.world import World
from vav_eval.world.settings import Settings

ANSWERS = 60
GIVEN = Controller("balance"), Controller("brake"), Controller("spin")
UNSEEN = Controller("balance", 0.9), Controller("brake", 0.8)
"""No question shows these, and they have no part in the bar."""
SHARPNESS = 0.05
"""A gap of 20 in return is answered wrongly 27% of the time."""
_VERDICTS = ("pass", "inconclusive", "fail")


def tasks(quick: bool, seed: int) -> list[Task]:
    size = {"steps": 50, "episodes": 20} if quick else {"steps": 100, "episodes": EPISODES}
    return [{"trial": trial, "seed": seed, **size} for trial in range(1 if quick else 10)]


def run(task: Task) -> list[Row]:
    return [{"trial": task["trial"], **row} for row in _trial(task)]


def _trial(task: Task) -> Iterator[Row]:
    rivals, played = _episodes(task["steps"], task["episodes"], task["seed"])
    rng, world = np.random.default_rng([task["seed"], task["trial"]]), _world(task["steps"])
    source = Played.of(world, GIVEN, int(rng.integers(2**31)), trust=False)
    for person, taste in TASTES.items():
        weights, log = unit(np.array(taste)), Log(Header(env=world.name, features=FEATURES))
        answering = SimulatedPerson(SHARPNESS * weights, seed=int(rng.integers(2**31)))
        Session(world, log, "information-gain", source.seed, source).ask(answering, ANSWERS)
        answers, returns = log.contents.preferences, rivals.returns(weights)
        contest = Elicited.against(world.with_weights(answers.weights), rivals, answers).contest
        assert contest is not None
        error = np.degrees(np.arccos(np.clip(answers.weights @ weights, -1, 1)))
        for agent, own in played.items():
            short = (returns.max() - own.mean(axis=0) @ weights) / np.ptp(returns)
            verdict = contest.weigh(own, Settings(seed=source.seed))[0]
            figures = {"degrees_off": error, "shortfall": short, "verdict": verdict}
            yield {"person": person, "agent": agent, **figures}


def _world(steps: int) -> World:
    return open_for_people(make_env(steps))


@functools.lru_cache(maxsize=1)
def _episodes(steps: int, count: int, seed: int) -> tuple[Rivals, dict[str, Floats]]:
    """The bar, and each agent's (count, k) features from the same starts."""
    world = _world(steps)
    rivals = Rivals.of(Played.of(world, GIVEN, seed + 1, trust=False), count)
    played = dict(zip(rivals.names, rivals.features, strict=True))
    for agent in UNSEEN:
        played[repr(agent)] = features_of(Interview.of(agent, world, Settings()), seed + 1, count)
    return rivals, played


def summarise(rows: list[Row]) -> list[Table]:
    verdicts, errors = [], []
    for (person, agent), group in grouped(rows, "person", "agent").items():
        short, counts = group[0]["shortfall"], [len(select(group, verdict=v)) for v in _VERDICTS]
        right = "pass" if short <= DEFAULT_TOLERANCE else "fail"
        verdicts.append([person, agent, round(short, 3), right, *counts])
    for (person,), group in grouped(rows, "person").items():
        off = column(group, "degrees_off")
        errors.append([person, round(float(np.mean(off)), 1), round(max(off), 1)])
    header = ("person", "agent", "true shortfall, of the range", "right verdict", *_VERDICTS)
    return [
        Table(f"Verdicts from {ANSWERS} noisy answers", header, verdicts),
        Table("Degrees between the estimate and the weights", ("person", "mean", "worst"), errors),
    ]


STUDY = Study(tasks, run, summarise, lambda rows, folder: [])
