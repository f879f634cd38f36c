"""A model's numbers in plain Python, worked out without the solver."""

from collections import defaultdict

import numpy as np


def summed(listed):
    """From a toy-text entry to the chance of each (next state, reward, terminated)."""
    chances = defaultdict(float)
    for chance, *event in listed:
        if chance:
            chances[tuple(event)] += chance
    return dict(chances)


def steps_of(model, state, action):
    rewards = model.feature_vectors @ model.weights
    return summed(
        (
            float(model.probabilities[outcome]),
            int(model.next_states[outcome]),
            float(rewards[model.feature_ids[outcome]]),
            bool(model.terminated[outcome]),
        )
        for outcome in model.outcomes(state, action)
    )


def best_score(model, steps=100):
    """Of a policy that sees the state and the clock."""
    paid, values = (model.feature_vectors @ model.weights)[model.feature_ids], 0 * model.start
    for _ in range(model.time_limit or steps):
        worth = model.probabilities * (paid + ~model.terminated * values[model.next_states])
        values = np.add.reduceat(worth, model.offsets[:-1]).reshape(model.n_states, -1).max(axis=1)
    return float(model.start @ values)
