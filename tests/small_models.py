"""Small random models, and the truth about them by dense sums that share no code with VAV."""

import itertools

import numpy as np

from vav_envs.tabular.model import TabularModel

LONG = 2**16


def model_of(table, start=None, **fields):
    """``table[state][action]`` lists (chance, next state or None for the end, reward)."""
    outcomes = [outcome for row in table for listed in row for outcome in listed]
    chances, following, rewards = zip(*outcomes, strict=True)
    levels, ids = np.unique(np.array(rewards, dtype=float), return_inverse=True)
    views = fields.pop("views", None)
    return TabularModel(
        offsets=np.cumsum([0, *(len(listed) for row in table for listed in row)]),
        next_states=np.array([state or 0 for state in following]),
        probabilities=np.array(chances, dtype=float),
        terminated=np.array([state is None for state in following]),
        feature_ids=ids,
        feature_vectors=np.column_stack([levels.clip(min=0), -levels.clip(max=0)]),
        start=np.eye(len(table))[0] if start is None else start,
        feature_names=("gain", "cost"),
        weights=np.array([1.0, -1.0]),
        gamma=fields.pop("gamma", 1.0),
        action_names=tuple("abcd"[: len(table[0])]),
        views=None if views is None else np.array(views),
        observations=None if views is None else list(map(int, views)),
        **fields,
    )


def random_model(rng, *, limited=False, hidden=False, masked=False, gaining=False, gamma=1.0):
    """With free and costly loops. Only steps that end the episode gain, unless ``gaining``."""
    n_states, n_actions = int(rng.integers(2, 6)), 2

    def outcomes():
        for chance in [[1.0], [1.0], [0.5, 0.5], [0.3, 0.7]][rng.integers(4)]:
            if rng.random() < 0.3:
                yield chance, None, int(rng.integers(-3, 6))
            else:
                yield chance, int(rng.integers(n_states)), rng.choice([0, 0, -1, 2.25 * gaining])

    table = [[list(outcomes()) for _ in range(n_actions)] for _ in range(n_states)]
    masks = np.array([[1, 1], [1, 1], [1, 0], [0, 1]], dtype=bool)
    views = rng.integers(n_states - 1, size=n_states) if hidden else np.arange(n_states)
    return model_of(
        table,
        np.eye(n_states)[:2].mean(axis=0) if rng.random() < 0.5 else None,
        time_limit=int(rng.integers(1, 9)) if limited else None,
        views=views if hidden else None,
        action_masks=masks[rng.integers(4, size=n_states)][views] if masked else None,
        gamma=gamma,
    )


def outcomes_of(model):
    """State, action, chance, next state or None, and reward, for each outcome in order."""
    for state, action in np.ndindex(model.n_states, model.n_actions):
        for o in model.outcomes(state, action):
            following = None if model.terminated[o] else model.next_states[o]
            reward = model.feature_vectors[model.feature_ids[o]] @ model.weights
            yield state, action, model.probabilities[o], following, reward


def dense(model):
    moves = np.zeros((model.n_states, model.n_actions, model.n_states))
    paid = np.zeros(moves.shape[:2])
    for state, action, chance, following, reward in outcomes_of(model):
        paid[state, action] += chance * reward
        if following is not None:
            moves[state, action, following] += chance
    return moves, paid


def allowed(model):
    shape = (model.n_states, model.n_actions)
    return np.ones(shape, dtype=bool) if model.action_masks is None else model.action_masks


def values(model, policy):
    """(S,) by summing a great many steps. What is still growing then is infinite."""
    moves, paid = dense(model)
    step = np.eye(model.n_states + 1)
    step[:-1, :-1] = model.gamma * np.einsum("sa,sat->st", policy, moves)
    step[:-1, -1] = (policy * paid).sum(axis=1)
    if model.gamma == 1 and model.time_limit:
        return np.linalg.matrix_power(step, model.time_limit)[:-1, -1]
    long, longer = (np.linalg.matrix_power(step, n)[:-1, -1] for n in (LONG, 2 * LONG))
    return np.where(abs(longer - long) > 1e-3, np.copysign(np.inf, longer), longer)


def value(model, policy):
    return sum(p * v for p, v in zip(model.start, values(model, policy), strict=True) if p)


def policies(model, *, observing=False):
    """Every deterministic one that keeps to the masks."""
    blind = observing and model.views is not None
    views = np.unique(model.views, return_inverse=True)[1] if blind else np.arange(model.n_states)
    for actions in itertools.product(range(model.n_actions), repeat=views.max() + 1):
        policy = np.eye(model.n_actions)[np.array(actions)[views]]
        if not policy[~allowed(model)].any():
            yield policy


def best(model):
    """For a policy that sees everything."""
    if not (model.gamma == 1 and model.time_limit):
        return max(value(model, policy) for policy in policies(model))
    moves, paid = dense(model)
    ahead = np.zeros(model.n_states)
    for _ in range(model.time_limit):
        ahead = np.where(allowed(model), paid + moves @ ahead, -np.inf).max(axis=1)
    return model.start @ ahead
