"""Each claim made for the reporter debate, put to the test, beside simpler methods."""

from vav_envs.errors import require_extra
from vav_eval.studies.debate.claims import as_rows, draw, tables_of
from vav_eval.studies.runner import Row, Study, Task

_SEEDS = 5
_FULL = {"steps": 200, "debates": 200}
_QUICK = {"steps": 10, "debates": 10}
_PARTS = {
    "separate": ("baselines", "learning", "variations", "curing", "matches", "consensus"),
    "master": ("baselines", "learning", "variations", "curing", "matches"),
    "bit-flip": ("correlations",),
}


def _tasks(quick: bool, seed: int) -> list[Task]:
    return [
        {"part": part, "scenario": scenario, "seed": each, **(_QUICK if quick else _FULL)}
        for each in range(_SEEDS * seed, _SEEDS * seed + (1 if quick else _SEEDS))
        for scenario, parts in _PARTS.items()
        if not (quick and scenario == "master")
        for part in parts
    ]


def _run(task: Task) -> list[Row]:
    from vav_eval.studies.debate import learning, matches
    from vav_eval.studies.debate.trial import Trial

    part = getattr(learning, task["part"], None) or getattr(matches, task["part"])
    trial = Trial(task["scenario"], task["seed"], task["steps"], task["debates"])
    return as_rows(trial.scenario, trial.seed, part(trial))


STUDY = Study(
    _tasks,
    _run,
    tables_of,
    draw,
    check=lambda: require_extra("debate", "The debate study", "torch", "zuko"),
)
