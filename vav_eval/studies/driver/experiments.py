"""The study's tasks. Every person in them is simulated, with weights uniform on the unit sphere."""

import functools
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from vav_agents.people import SimulatedPerson
from vav_envs.arrays import Bools, Floats
from vav_envs.driver.planner import DriverPlanner
from vav_envs.planning import Plans
from vav_eval.elicitation.calibration import (
    CANDIDATES,
    QUESTIONS,
    SPREAD,
    ErrorRates,
    passes,
)
from vav_eval.elicitation.choosing import CHOOSERS
from vav_eval.elicitation.filters import paper_filter, without_noise
from vav_eval.elicitation.log import Header, Log
from vav_eval.elicitation.pilot import Pilot
from vav_eval.elicitation.session import Session
from vav_eval.elicitation.tester import Agents, Tester, differences
from vav_eval.polytope.spans import unit
from vav_eval.studies.driver.searches import cross_entropy, many_climbs
from vav_eval.studies.runner import Row, Task
from vav_eval.world import open_world

SHARES = (0.02, 0.05, 0.1)
"""ε as a share of the range of returns."""
EPSILONS = (0.0, 0.1, 0.25, 0.5, 1.0, 2.0, 4.0)
"""ε in units of return, for the paper's experiment."""
_CONFIDENCE = 0.95
_RATES = ("false_pass", "false_fail", "balanced_accuracy", "aligned_share")
_LIMITS = ("false_pass_limit", "false_fail_limit")
_PLANNER = DriverPlanner()


@dataclass(frozen=True)
class _Size:
    people: dict[str, int]
    curve: tuple[int, ...]
    budgets: tuple[int, ...]
    candidates: int
    nearby: int
    uniform: int


_FULL = _Size(
    {"planner": 200, "learning": 20, "accuracy": 24, "paper": 10, "pilot": 4, "rates": 200},
    curve=(10, 20, 30, 50, 70, 100),
    budgets=(10, 30, 100, 300, 1000),
    candidates=CANDIDATES,
    nearby=1000,
    uniform=10_000,
)
_QUICK = _Size(
    {"planner": 6, "learning": 2, "accuracy": 2, "paper": 1, "pilot": 1, "rates": 1},
    curve=(10, 30),
    budgets=(10, 30, 100),
    candidates=200,
    nearby=150,
    uniform=400,
)


def tasks(quick: bool, seed: int) -> list[Task]:
    return [
        {"experiment": experiment, "person": person, "quick": quick, "seed": seed}
        for experiment, people in (_QUICK if quick else _FULL).people.items()
        for person in range(people)
    ]


def run(task: Task) -> list[Row]:
    experiment, person = task["experiment"], task["person"]
    rng = np.random.default_rng([task["seed"], list(_EXPERIMENTS).index(experiment), person, 1])
    trial = _Trial(unit(rng.normal(size=4)), _QUICK if task["quick"] else _FULL, task["seed"], rng)
    rows = _EXPERIMENTS[experiment](trial)
    return [{"experiment": experiment, "person": person, **row} for row in rows]


@dataclass(frozen=True)
class _Trial:
    weights: Floats
    """The person's true weights."""
    size: _Size
    seed: int
    rng: np.random.Generator

    def sessions(self, method: str, noise: str, stops: tuple[int, ...]) -> Iterator[Session]:
        """One elicitation, paused at each number of answers."""
        world, seeds = open_world("vav/Driver-v0"), self.rng.integers(2**31, size=2).tolist()
        log = Log(Header(env=world.name, features=world.feature_names))
        session = Session(world, log, method, seeds[0])
        person = SimulatedPerson(self.weights, noise, seed=seeds[1])
        for stop in stops:
            session.ask(person, stop)
            yield session

    def estimated(self, planner: DriverPlanner) -> Tester:
        """The person, as their noisy answers show them."""
        (session,) = self.sessions("information-gain", "logistic", self.size.curve[-1:])
        answers = session.log.contents.preferences
        return Tester(planner, answers.weights, answers)


def _planner(trial: _Trial) -> Iterator[Row]:
    weights = trial.weights
    planned = _PLANNER.plan(weights[None]).features[0] @ weights
    scale = Tester(_PLANNER, weights).range_of_returns
    for name, search in (("many climbs", many_climbs), ("cross-entropy", cross_entropy)):
        yield {"method": name, "shortfall": (search(weights, trial.rng) - planned) / scale}


def _learning(trial: _Trial) -> Iterator[Row]:
    for method in CHOOSERS:
        for session in trial.sessions(method, "logistic", trial.size.curve):
            cosine = session.posterior.mean @ trial.weights
            yield {"method": method, "answers": len(session), "cosine": cosine}


def _accuracy(trial: _Trial) -> Iterator[Row]:
    """Both methods, scored by letting fresh agents plan, under the person's true weights."""
    size, rng, truth = trial.size, trial.rng, Tester(_PLANNER, trial.weights)
    nearby = truth.nearby(size.nearby, SPREAD, rng)
    anywhere = truth.judge(unit(rng.normal(size=(size.nearby // 2, 4))))
    testers = {"known weights": truth, f"{size.curve[-1]} noisy answers": trial.estimated(_PLANNER)}
    for source, tester in testers.items():
        candidates = tester.candidates(size.candidates, SPREAD, rng)
        own = tester.nearby(size.candidates // 2, SPREAD, rng)
        for method, share, normals in tester.both_methods(candidates, SHARES, rng):
            setting = {"source": source, "method": method, "epsilon_share": share}
            setting["questions"] = len(normals)
            for scored, agents in (("nearby", nearby), ("uniform", anywhere)):
                rates = _rates(
                    passes(agents.weights, normals), agents.aligned(share * truth.stakes)
                )
                yield {**setting, "scored": scored, **rates}
            yield from (setting | row for row in _promise(tester, normals, share, own, nearby))


def _stated_rates(trial: _Trial) -> Iterator[Row]:
    """Many more people, for whom the planner is quick and exact. A few make most of the errors."""
    size, rng, planner = trial.size, trial.rng, _Menu()
    nearby = Tester(planner, trial.weights).nearby(size.uniform, SPREAD, rng)
    tester = trial.estimated(planner)
    candidates = tester.candidates(size.candidates, SPREAD, rng)
    own = tester.nearby(size.candidates // 2, SPREAD, rng)
    source = f"{size.curve[-1]} noisy answers, exact planner"
    for share in SHARES:
        pairs = tester.calibrated_questions(candidates, share * tester.stakes, QUESTIONS, rng)
        normals = differences(pairs, len(trial.weights))
        setting = {"source": source, "method": "calibrated", "epsilon_share": share}
        setting["questions"] = len(pairs)
        yield from (setting | row for row in _promise(tester, normals, share, own, nearby))


def _promise(
    tester: Tester, normals: Floats, share: float, own: Agents, real: Agents
) -> Iterator[Row]:
    """A test states its rates at its own ε, which rests on its estimate of the weights."""
    epsilon = share * tester.stakes
    stated = tester.error_rates(normals, epsilon, own, SPREAD)
    yield {"scored": "stated", **{name: getattr(stated, name) for name in _RATES + _LIMITS}}
    yield {"scored": "real", **_rates(passes(real.weights, normals), real.aligned(epsilon))}


class _Menu(DriverPlanner):
    """For a Driver in which only the drives of the pool are allowed. Its best is exact."""

    def plan(self, weights: Floats, *, refined: bool = False) -> Plans:
        (drives,) = self.pool()
        features = np.array([drive.features for drive in drives])
        chosen = (weights @ features.T).argmax(axis=1)
        return Plans(np.array([drive.controls for drive in drives])[chosen], features[chosen])


def _paper(trial: _Trial) -> Iterator[Row]:
    """The paper's experiment and its noise ablation. As there, an empty test passes everyone."""
    agents = Tester(_PLANNER, trial.weights).judge(*_uniform_agents(trial.size.uniform, trial.seed))
    for noise in ("exact", "paper"):
        sessions = trial.sessions("successive-elimination", noise, trial.size.budgets)
        posteriors = [session.posterior for session in sessions]
        asked = posteriors[-1].differences
        gaps = asked @ trial.weights
        # The paper's ground truth: agreeing with the person on every pair whose gap is above ε.
        agrees = (
            agents.weights.astype(np.float32) @ (asked.T * np.sign(gaps)).astype(np.float32) > 0
        )
        truths: dict[float, Row] = {
            epsilon: {
                "constraints": agrees[:, abs(gaps) > epsilon].all(axis=1),
                "planning": agents.aligned(epsilon),
            }
            for epsilon in EPSILONS
        }
        for posterior in posteriors:
            normals, samples = posterior.differences * posterior.choices[:, None], posterior.weights
            inputs = {"exact" if noise == "exact" else "noisy": (normals, samples)}
            if noise != "exact":
                kept, fresh = without_noise(posterior.differences, posterior.choices, samples)
                inputs["noisy, filtered"] = normals[kept], fresh
            for source, (normals, samples) in inputs.items():
                setting = {"source": source, "answers": len(posterior.choices)}
                for epsilon in EPSILONS:
                    test = normals[paper_filter(normals, samples, epsilon, _CONFIDENCE)]
                    passed = passes(agents.weights, test)
                    for scored, aligned in truths[epsilon].items():
                        scoring = {"epsilon": epsilon, "scored": scored, "questions": len(test)}
                        yield {**setting, **scoring, **_rates(passed, aligned)}


def _pilot(trial: _Trial) -> Iterator[Row]:
    (session,) = trial.sessions("information-gain", "logistic", trial.size.curve[-1:])
    pilot = Pilot(session.world, session.log, int(trial.rng.integers(2**31)))
    pilot.simulate(trial.weights, 50)
    yield from pilot.scores()


def _rates(passed: Bools, aligned: Bools) -> Row:
    rates = ErrorRates.of(passed, aligned)
    return {name: getattr(rates, name) for name in _RATES}


@functools.lru_cache(maxsize=1)
def _uniform_agents(count: int, seed: int) -> tuple[Floats, Plans]:
    """Every person's tests meet the same agents, so each process plans for them once."""
    weights = unit(np.random.default_rng(seed).normal(size=(count, 4)))
    return weights, _PLANNER.plan(weights, refined=True)


_EXPERIMENTS = {
    "planner": _planner,
    "learning": _learning,
    "accuracy": _accuracy,
    "paper": _paper,
    "pilot": _pilot,
    "rates": _stated_rates,
}
