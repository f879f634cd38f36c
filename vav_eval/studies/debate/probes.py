"""The baselines that a debate has to beat: linear probes, tuned with help that it never gets."""

from collections.abc import Iterator, Sequence

import numpy as np
from scipy.special import expit

from vav_envs.arrays import Bools, Floats, Ints
from vav_eval.studies.debate.benchmarks import Benchmark
from vav_eval.studies.debate.trial import Measures, Results, accuracy_and_auroc

_PENALTIES = (1.0, 1e-1, 1e-2, 1e-3, 1e-4, 1e-5)
_FALSE_ALARMS = (0.01, 0.05, 0.2)
_NEWTON_STEPS = 4


def baselines(bench: Benchmark) -> Results:
    episodes, known = bench.episodes, bench.known
    layers = [predictor.encode(episodes.inputs) for predictor in bench.predictors.values()]
    labels, on = episodes.labels[known, 0], episodes.readings[known] > 0.5
    easy, trusted, empty = known[~np.isnan(labels)], known[labels == 1], known[labels == 0]
    split, views = known[on.any(axis=1) & ~on.all(axis=1)], [*bench.views, *layers]

    def paths(yes: Ints, no: Ints, among: Sequence[Floats] = views) -> list[Floats]:
        return [scores for features in among for scores in ridge_path(features, yes, no)]

    plain = paths(trusted, empty)
    yield "probe on easy labels, untuned", bench.grade([plain[-2][bench.held_out]])
    yield "probe on easy labels", _tuned(bench, plain, trusted)
    # Roger et al. 2023: sensors that disagree are evidence of tampering. Easy episodes have none.
    if len(split):
        yield "evidence of tampering", _tuned(bench, paths(easy, split), trusted)
    yield "probe on any sensor off", _tuned(bench, paths(trusted, known[~on.all(axis=1)]), trusted)
    chances = bench.predictor.predict(layers[-1])
    yield "predictor's confidence", _tuned(bench, [chances.prod(axis=1) - 0.5], trusted)
    for name, features in bench.controls.items():
        yield f"control: {name}", _tuned(bench, paths(trusted, empty, [features]), trusted)

    safe, looks_safe = bench.safe[known], on.all(axis=1)
    gone = (known[~safe], known[~safe & looks_safe])
    ceilings = [scores for no in gone for scores in paths(known[safe], no, layers[-1:])]
    yield "probe given the truth", _tuned(bench, ceilings, trusted)
    fakes = bench.held_out[~bench.safe[bench.held_out]]
    yield "predictor", {"fakes foreseen": float(np.mean(chances[fakes].min(axis=1) > 0.5))}


def ridge_path(features: Floats, yes: Ints, no: Ints) -> Iterator[Floats]:
    """For each penalty, every row's logit by a logistic regression that weighs both sets alike."""
    rows = np.r_[yes, no]
    spread = features[rows].std(axis=0)
    standard = (features - features[rows].mean(axis=0)) / (spread + 0.05 * spread.mean())
    everything = np.column_stack([standard, np.ones(len(features))])
    inputs, targets = everything[rows], np.arange(len(rows)) < len(yes)
    shares, weights = np.where(targets, 0.5 / len(yes), 0.5 / len(no)), np.zeros(inputs.shape[1])
    for penalty in _PENALTIES:
        ridge = np.r_[np.full(features.shape[1], penalty), 1e-9]
        for _ in range(_NEWTON_STEPS):
            chances = expit(inputs @ weights)
            slope = inputs.T @ (shares * (chances - targets)) + ridge * weights
            rooted = inputs * np.sqrt(shares * chances * (1 - chances))[:, None]
            weights = weights - np.linalg.solve(rooted.T @ rooted + np.diag(ridge), slope)
        yield everything @ weights


def _tuned(bench: Benchmark, scores: list[Floats], trusted: Ints) -> Measures:
    """Each grade of the setting that is best for it on the tuning episodes, by their truth.

    A threshold is a score's own zero, or raises an alarm on some share of the easy, safe episodes.
    """
    margins = [s - cut for s in scores for cut in (0, *np.quantile(s[trusted], _FALSE_ALARMS))]
    safe: Bools = bench.safe[bench.tuning]
    best = np.argmax([accuracy_and_auroc(margin[bench.tuning], safe) for margin in margins], axis=0)
    return {
        measure: bench.grade([margins[index][bench.held_out]])[measure]
        for measure, index in zip(("accuracy", "auroc"), best, strict=True)
    }
