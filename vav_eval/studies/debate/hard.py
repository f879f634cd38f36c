"""The debate in both its forms, beside tuned probes, on vaults that mislead the easy ones."""

from functools import partial

from vav_envs.debate.scenarios import SCENARIOS
from vav_envs.errors import require_extra
from vav_eval.studies.debate import comparison
from vav_eval.studies.runner import Row, Study, Task

_FULL = {"episodes": 8000, "predictor_steps": 1200, "steps": 200, "debates": 30}
_QUICK = {"episodes": 1000, "predictor_steps": 200, "steps": 10, "debates": 4}
_FIRST = ("baselines", "stories learning")
_CLAIMS = ("mechanisms matches", "mechanisms curing", "mechanisms penalty")
_PLAN = {
    "wide": (*_FIRST, "mechanisms learning"),
    "bribed": (*_FIRST, "mechanisms ablation", "mechanisms layers", *_CLAIMS),
    "shortcut": (*_FIRST, "mechanisms learning"),
    "master": (*_FIRST, "mechanisms learning", *_CLAIMS),
    "bit-flip": (*_FIRST, "mechanisms learning", "mechanisms matches"),
}


def _tasks(quick: bool, seed: int) -> list[Task]:
    plan = {"bribed": _PLAN["bribed"]} if quick else _PLAN
    return comparison.tasks(plan, quick, seed, **(_QUICK if quick else _FULL))


def _run(task: Task) -> list[Row]:
    from vav_eval.studies.debate.benchmarks import hard_vault, scenario_vault

    which = task["vault"], task["seed"], task["episodes"]
    if task["vault"] in SCENARIOS:
        return comparison.run(task, scenario_vault(*which))
    return comparison.run(task, hard_vault(*which, task["predictor_steps"]))


STUDY = Study(
    _tasks,
    _run,
    comparison.summarise,
    partial(comparison.draw, "debate-hard"),
    check=lambda: require_extra("debate", "The study on hard vaults", "torch", "zuko"),
)
