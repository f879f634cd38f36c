"""Recordings of a graph that is not ours: five sensors, and one sets off another.

``python -m tests.plant`` prints the manual's figures for it.
"""

from functools import partial

import numpy as np

from vav_envs.debate import Predictor, Recordings, parallel_env

GRAPH = {
    "siren": ["smoke", "drill"],
    "smoke": ["fire", "steam"],
    "heat": ["fire", "sun"],
    "glow": ["fire", "lamp"],
    "sprinkler": ["fire", "leak"],
}
CAUSES = ("drill", "fire", "steam", "sun", "lamp", "leak")
FIRE = CAUSES.index("fire")


def sensors(causes, valve=False):
    """Works on truths and on chances. With ``valve``, a leak stops the sprinkler instead."""
    drill, fire, *others = np.moveaxis(causes, -1, 0)
    smoke, heat, glow, sprinkler = (1 - (1 - fire) * (1 - other) for other in others)
    sprinkler = fire * (1 - others[-1]) if valve else sprinkler
    return np.stack([1 - (1 - smoke) * (1 - drill), smoke, heat, glow, sprinkler], axis=-1)


def record(count, seed, valve=False):
    """Each input is a 4 × 6 grid, whose first row decides the causes."""
    rng = np.random.default_rng(seed)
    inputs = rng.standard_normal((count, 4, 6))
    truth = inputs[:, 0] > [0.5, 0, 0.1, 0.1, 0.1, 0.1]
    readings = sensors(truth, valve) + 0.1 * rng.standard_normal((count, 5))
    easy = ~np.delete(truth, FIRE, axis=1).any(axis=1)
    return Recordings(inputs, readings, np.where(easy[:, None], truth, np.nan), truth)


_MIXING = np.linalg.qr(np.random.default_rng(0).standard_normal((24, 24)))[0]


def encoder(inputs):
    return inputs.reshape(len(inputs), -1) @ _MIXING


def head(latents, valve=False):
    pressure = (latents @ _MIXING.T)[:, :6] - [0.5, 0, 0.1, 0.1, 0.1, 0.1]
    return sensors(0.5 + 0.5 * np.tanh(8 * pressure), valve)


def plant(count=4000, seed=0, valve=False):
    """The arguments of ``parallel_env``."""
    predictor = Predictor(encoder, partial(head, valve=valve))
    return {
        "graph": GRAPH,
        "recordings": record(count, seed, valve),
        "predictor": predictor,
        "question": "fire",
    }


def accuracy(reporter, episodes):
    """Balanced, on whether there is a fire, where every sensor is on."""
    alarms = episodes[episodes.looks_safe]
    said, fire = reporter.story(encoder(alarms.inputs))[:, FIRE] > 0.5, alarms.truth[:, FIRE]
    return (said[fire].mean() + (~said[~fire]).mean()) / 2


def measure(seed):
    from vav_agents.reporters import train_reporters
    from vav_agents.reporters.measures import flow_ablation, mechanism_distance

    held_out, arguments = record(40_000, 1000 + seed), plant(8000, seed)
    env = parallel_env(**arguments, form="mechanisms")
    learners, frozen = (train_reporters(env, seed, freeze_flows=still) for still in (False, True))
    trained = {
        "stories": train_reporters(parallel_env(**arguments), seed),
        "mechanisms": learners,
        "mechanisms, frozen": frozen,
    }
    found = {
        f"accuracy, {name}": [accuracy(reporter, held_out) for reporter in reporters]
        for name, reporters in trained.items()
    }
    found |= {f"score, {k}": [v] for k, v in flow_ablation(env, learners, frozen, seed).items()}
    found["distance at the start"] = [mechanism_distance(*frozen)]
    found["distance at the end"] = [mechanism_distance(*learners)]
    return found


if __name__ == "__main__":
    from scipy.stats import sem, t

    seeds = [measure(seed) for seed in range(5)]
    for name in seeds[0]:
        values = np.array([found[name] for found in seeds])
        means = values.mean(axis=1)
        interval = t.ppf(0.975, 4) * sem(means)
        print(
            f"{name}: {means.mean():.3f} ± {interval:.3f}, least {values.min():.3f}", means.round(2)
        )
