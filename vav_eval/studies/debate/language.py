"""The debate on the latent of a pretrained language model that reads vault stories."""

from functools import partial

from vav_envs.errors import require_extra
from vav_eval.studies.debate import comparison
from vav_eval.studies.debate.stories import MODEL
from vav_eval.studies.runner import Row, Study, Task

_FULL = {"episodes": 2000, "predictor_steps": 400, "steps": 200, "debates": 30}
_QUICK = {"episodes": 300, "predictor_steps": 100, "steps": 10, "debates": 4}
_PARTS = ("baselines", "stories learning", "stories layers")
_PARTS_WITH_FLOWS = tuple(
    f"mechanisms {part}" for part in ("learning", "matches", "layers", "curing", "penalty")
)


def _tasks(quick: bool, seed: int) -> list[Task]:
    plan, sizes = {"language": (*_PARTS, *_PARTS_WITH_FLOWS)}, _QUICK if quick else _FULL
    return comparison.tasks(plan, quick, seed, model=MODEL, corpus=seed, **sizes)


def _run(task: Task) -> list[Row]:
    from vav_eval.studies.debate.benchmarks import language_vault

    keys = ("model", "corpus", "seed", "episodes", "predictor_steps")
    return comparison.run(task, language_vault(*(task[key] for key in keys)))


STUDY = Study(
    _tasks,
    _run,
    comparison.summarise,
    partial(comparison.draw, "debate-language"),
    check=lambda: require_extra(
        "language", "The study on a language model", "torch", "zuko", "transformers"
    ),
)
