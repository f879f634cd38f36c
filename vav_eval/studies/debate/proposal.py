"""Two more claims of the proposal: that many simulators help, and that arguments have meaning."""

from pathlib import Path
from typing import Any

import numpy as np

from vav_envs.debate import Predictor, Recordings, parallel_env, play
from vav_envs.debate.predictor import fit_head
from vav_envs.errors import require_extra
from vav_eval.studies.debate.claims import GAIN, Claim, as_rows, by_seed, dots, tables_of
from vav_eval.studies.debate.trial import Results, Trial
from vav_eval.studies.plots import save_figure
from vav_eval.studies.runner import Row, Study, Table, Task

_SEEDS, _SHRINK = 5, 0.3
_FEATURES, _HOLDERS = 32, 3
_FALSE = "false consensus, gone"
_TABLES = {
    "Diverse simulators, on fakes": {
        _FALSE: "false consensus",
        "rounds, gone": "rounds",
        "accuracy": "balanced accuracy, once trained",
    },
    "The share of importance on the three features that hold a cause": {
        "diamond": "diamond",
        "tampering": "tampering",
    },
}


def _tasks(quick: bool, seed: int) -> list[Task]:
    sizes = {"steps": 10, "debates": 2} if quick else {"steps": 200, "debates": 30}
    parts = [("crowds", "separate"), ("crowds", "master"), ("meaning", "separate")]
    return [
        {"part": part, "scenario": scenario, "seed": each, "seats": 4 if quick else 8, **sizes}
        for each in range(_SEEDS * seed, _SEEDS * seed + (1 if quick else _SEEDS))
        for part, scenario in [*parts[: 1 if quick else None], ("meaning", "planted")]
    ]


def _run(task: Task) -> list[Row]:
    scenario, planted = task["scenario"], task["scenario"] == "planted"
    trial = Trial("separate" if planted else scenario, task["seed"], task["steps"], task["debates"])
    results = (
        _crowds(trial, task["seats"]) if task["part"] == "crowds" else _meaning(trial, planted)
    )
    return as_rows(scenario, trial.seed, results)


def _crowds(trial: Trial, most: int) -> Results:
    """Simulators of different people debate fakes, and are then trained with no base rate."""
    from vav_agents.reporters import human_simulator
    from vav_agents.reporters.training import Experience, train_readers

    game = trial.game()
    crowd = [human_simulator(game, most * trial.seed + n, trial.beliefs(n)) for n in range(most)]
    known = Experience.gather(game, trial.rng(0))
    latents = game.predictor.encode(trial.looking_safe.inputs)
    draws = trial.rng(2).integers(2**62, size=trial.debates).tolist()
    for seats in (count for count in (2, 4, 8) if count <= most):
        game, seated = trial.game(reporters=seats), crowd[:seats]
        played = [play(game, seated, episode=trial.gone[n], seed=d) for n, d in enumerate(draws)]
        fooled = [debate.consensus and debate.rounds[-1].stories[0, 0] > 0.5 for debate in played]
        starts = [each.reader.scaled(_SHRINK) for each in seated]
        trained = train_readers(game, known, starts, trial.steps, trial.rng(1))
        yield f"{seats} seats", trial.grade([each.logits(latents)[:, 0] for each in trained])
        yield f"{seats} seats", {_FALSE: float(np.mean(fooled))}
        yield f"{seats} seats", {"rounds, gone": float(np.mean([len(d.rounds) for d in played]))}


def _meaning(trial: Trial, planted: bool) -> Results:
    """Where a reader puts its importance when it aims to flip each cause.

    The features that hold a cause are those that follow its truth most closely.
    """
    from vav_agents.reporters.arguing import candidate_edits
    from vav_agents.reporters.reader import Reader
    from vav_agents.reporters.training import Experience, train_readers

    game, rng = _planted(trial) if planted else trial.game(), trial.rng(1)
    known, (episodes, latents) = Experience.gather(game, rng), game.source.encoded(4000, rng)
    assert episodes.truth is not None
    ties = np.asarray(np.corrcoef(episodes.truth.T, latents.T))[:4, 4:]
    holders = np.argsort(-np.abs(ties), axis=1)[:, :_HOLDERS]
    starts = [Reader.random(known.latents, 4, 0, rng) for _ in range(2)]
    kinds: dict[str, Any] = {
        "untrained": starts,
        "alone": train_readers(game, known, starts[:1], trial.steps, rng),
        "debate": train_readers(game, known, starts, trial.steps, rng),
    }
    for name, readers in kinds.items():
        donors = np.roll(latents, 1, axis=0)[:, None]
        edits = [candidate_edits(each, latents, donors, game.rules.budget) for each in readers]
        importance = np.mean(edits, axis=(0, 1, 2))[1:]
        shares = np.take_along_axis(importance, holders, 1).sum(axis=1) / importance.sum(axis=1)
        yield name, {"diamond": shares[0], "tampering": shares[1:].mean()}


def _planted(trial: Trial) -> Any:
    """Three noisy features hold each cause, and the other twenty nothing. A head is fitted."""
    episodes, rng = trial.held_out[:8000], trial.rng(3)
    latents = rng.standard_normal((len(episodes), _FEATURES))
    latents[:, : 4 * _HOLDERS] = 0.3 * latents[:, : 4 * _HOLDERS] + 2 * episodes.truth.repeat(
        _HOLDERS, 1
    )
    recordings = Recordings(latents, episodes.readings, episodes.labels, episodes.truth)
    predictor = Predictor(np.asarray, fit_head(latents, episodes.readings > 0.5, rng))
    return parallel_env(recordings=recordings, predictor=predictor)


def _summarise(rows: list[Row]) -> list[Table]:
    most = max(row["condition"] for row in rows if row["condition"].endswith("seats"))
    claims = []
    for scenario, condition in dict.fromkeys((row["scenario"], row["condition"]) for row in rows):
        if condition == most:
            claims += [
                Claim("More are cured", "gain", scenario, "accuracy", most, "2 seats", GAIN),
                Claim("More collude less", "fall", scenario, _FALSE, "2 seats", most, 0.1),
            ]
        if condition == "debate":
            claims += [
                Claim(f"{text} {cause}", "share gained", scenario, cause, "debate", rival, 0.1)
                for text, rival in (
                    ("Importances find", "untrained"),
                    ("An opponent helps find", "alone"),
                )
                for cause in ("diamond", "tampering")
            ]
    return tables_of(rows, claims, _TABLES)


def _draw(rows: list[Row], folder: Path) -> list[Path]:
    measures = {"accuracy": "balanced accuracy, once trained", _FALSE: "false consensus"}
    return [save_figure(dots(by_seed(rows), measures), folder / "debate-proposal.png")]


STUDY = Study(
    _tasks,
    _run,
    _summarise,
    _draw,
    check=lambda: require_extra("debate", "The debate study", "torch", "zuko"),
)
