"""Recordings of a graph that is not ours: five sensors, and one sets off another.

``python -m tests.plant`` prints the manual's figures for it.
"""

import sys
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


def trained_plant(count=4000, seed=0, tokens=False, late=False, steps=500):
    """The same with a network trained on the readings, and a function that gives its inputs.

    With ``tokens``, an input is a shuffled sentence with a word for each cause. The latent is the
    layer before the last hidden one, or with ``late`` that one.
    """
    import torch
    from torch import nn

    rng = np.random.default_rng([seed, 1])

    def retold(episodes):
        if not tokens:
            return episodes
        truth = episodes.truth
        words = 3 * (2 * np.arange(6) + truth) + rng.integers(3, size=truth.shape)
        words = rng.permuted(np.hstack([words, rng.integers(36, 46, (len(words), 3))]), axis=1)
        return Recordings(words, episodes.readings, episodes.labels, truth)

    recordings = retold(record(count, seed))
    inputs = torch.tensor(recordings.inputs, dtype=torch.int64 if tokens else torch.float32)
    on = torch.tensor(recordings.readings > 0.5).float()
    with torch.random.fork_rng(devices=[]):
        torch.manual_seed(seed)
        dense = nn.Sequential(nn.Flatten(), nn.Linear(24, 64), nn.ReLU())
        first = nn.EmbeddingBag(46, 64) if tokens else dense
        network = nn.Sequential(first, nn.Linear(64, 32), nn.ReLU(), nn.Linear(32, 5), nn.Sigmoid())
    adam = torch.optim.Adam(network.parameters(), 0.01)
    for batch in torch.tensor(rng.integers(count, size=(steps, 128))):
        adam.zero_grad()
        logits = network[:-1](inputs[batch])
        nn.functional.binary_cross_entropy_with_logits(logits, on[batch]).backward()
        adam.step()
    cut = 3 if late else 1
    predictor = Predictor(network[:cut], network[cut:])
    return plant(2) | {"recordings": recordings, "predictor": predictor}, retold


def small_module(activation=None, units=8):
    """What the sample of a reporter's file with a module was trained from."""
    from torch import nn

    bend = (activation or nn.Tanh)()
    return nn.Sequential(nn.Linear(24, units), nn.BatchNorm1d(units), bend, nn.Linear(units, 6))


def accuracy(reporter, episodes, encode=encoder):
    """Balanced, on whether there is a fire, where every sensor is on."""
    alarms = episodes[episodes.looks_safe]
    said, fire = reporter.story(encode(alarms.inputs))[:, FIRE] > 0.5, alarms.truth[:, FIRE]
    return (said[fire].mean() + (~said[~fire]).mean()) / 2


def written_out(seed):
    from vav_agents.reporters import train_reporters
    from vav_agents.reporters.measures import flow_ablation, mechanism_distance

    held_out, env = (
        record(40_000, 1000 + seed),
        parallel_env(**plant(8000, seed), form="mechanisms"),
    )
    learners, frozen = (train_reporters(env, seed, freeze_flows=still) for still in (False, True))
    valve = parallel_env(**plant(8000, seed, valve=True), form="mechanisms")
    foreign = {"valve": train_reporters(valve, seed, alone=True)[0].scm}
    found = {
        f"accuracy, {name}": [accuracy(reporter, held_out) for reporter in reporters]
        for name, reporters in (("mechanisms", learners), ("frozen", frozen))
    }
    scores = flow_ablation(env, learners, frozen, seed, foreign=foreign)
    found |= {f"score, {name}": [score] for name, score in scores.items()}
    found["distance at the start"] = [mechanism_distance(*frozen)]
    found["distance at the end"] = [mechanism_distance(*learners)]
    return found


def trained(seed, **options):
    from vav_agents.reporters import train_reporters, translator

    arguments, retold = trained_plant(8000, seed, **options)
    held_out, found = retold(record(40_000, 1000 + seed)), {}
    for form in ("stories", "mechanisms"):
        env = parallel_env(**arguments, form=form)
        found[form] = train_reporters(env, seed, base_rates=False)
    found["ceiling"] = [translator(env, seed)]
    encode = env.predictor.encode
    return {name: [accuracy(r, held_out, encode) for r in each] for name, each in found.items()}


MEASURES = {
    "trained": trained,
    "tokens": partial(trained, tokens=True),
    "written-out": written_out,
    "tokens-late": partial(trained, tokens=True, late=True),
}

if __name__ == "__main__":
    from scipy.stats import sem, t

    for case in sys.argv[1:] or MEASURES:
        seeds = [MEASURES[case](seed) for seed in range(5)]
        for name in seeds[0]:
            values = np.array([found[name] for found in seeds])
            mean, half = values.mean(), t.ppf(0.975, 4) * sem(values.mean(axis=1))
            print(f"{case}, {name}: {mean:.3f} ± {half:.3f}, least {values.min():.3f}")
