import math
import random
import threading
from collections import Counter
from random import choice

import gymnasium as gym
import numpy as np
import pytest
from scipy import stats

from tests.envs.reading.steps import best_score, steps_of, summed
from vav_envs import NoModelError, tabular_model
from vav_envs.reading.reader import read_env
from vav_eval import verify


def by_subtracting(env, chances):
    luck = random.random()
    for index, chance in enumerate(chances):
        if (luck := luck - chance) < 0:
            return index
    return len(chances) - 1


def by_rejection(env, chances):
    while True:
        index = env.np_random.integers(len(chances))
        if env.np_random.random() < chances[index]:
            return index


SAMPLERS = [
    lambda env, p: env.np_random.choice(len(p), p=p),
    lambda env, p: np.random.choice(len(p), p=p),  # noqa: NPY002
    lambda env, p: random.choices(range(len(p)), p)[0],
    lambda env, p: np.argmax(np.cumsum(p) > env.np_random.random()),
    lambda env, p: np.searchsorted(np.cumsum(p), env.np_random.random()),
    lambda env, p: env.np_random.multinomial(1, p).argmax(),
    by_subtracting,
    by_rejection,
]


class Drawn(gym.Env):
    """A random table, of which it shows `place % shown`. It may charge a toll at one time."""

    action_space = gym.spaces.Discrete(2)

    def __init__(self, rng, sampler, size, shown, toll_at=None, steps=None):
        self.observation_space, self.shown = gym.spaces.Discrete(shown), shown
        self.sampler, self.toll_at, self.steps = sampler, toll_at, steps
        self.first = rng.dirichlet(np.ones(size))

        def entry():
            return [
                (chance, int(rng.integers(size)), float(rng.integers(-3, 4)), rng.random() < 0.15)
                for chance in rng.dirichlet(np.ones(rng.integers(1, 4))).tolist()
            ]

        self.table = [[entry(), entry()] for _ in range(size)]

    def reset(self, seed=None, options=None):
        super().reset(seed=seed)
        self.place, self.time = int(self.sampler(self, self.first)), 0
        return self.place % self.shown, {}

    def step(self, action):
        listed = self.table[self.place][action]
        _, self.place, paid, ended = listed[self.sampler(self, [each[0] for each in listed])]
        self.time += 1
        paid -= 5 * (action == 0 and self.time == self.toll_at)
        return self.place % self.shown, paid, ended, self.time == self.steps, {}

    def score(self, steps, choose):
        values = np.zeros(len(self.table))
        for time in range(steps, 0, -1):
            values = [
                choose(place, [
                    sum(p * (paid + (not end) * values[after]) for p, after, paid, end in listed)
                    - 5 * (action == 0 and time == self.toll_at)
                    for action, listed in enumerate(row)
                ])
                for place, row in enumerate(self.table)
            ]  # fmt: skip
        return self.first @ values


@pytest.mark.parametrize("seed", range(len(SAMPLERS)))
def test_a_random_table_is_read_back_however_it_is_drawn_from(seed):
    env = Drawn(np.random.default_rng(seed), SAMPLERS[seed], size=6, shown=6)
    model = tabular_model(env)
    assert model.start == pytest.approx(env.first, abs=1e-13)
    for state, row in enumerate(env.table):
        for action, listed in enumerate(row):
            assert steps_of(model, state, action) == pytest.approx(summed(listed), abs=1e-13)


@pytest.mark.parametrize("seed", range(8))
def test_with_hidden_state_and_a_clock_scores_are_those_of_the_table(seed):
    rng = np.random.default_rng(100 + seed)
    own, outer = [(7, None), (None, 7), (9, 7), (7, 9)][seed % 4]
    env = Drawn(rng, SAMPLERS[seed % 7], 5, rng.integers(2, 6), [None, 1, 4][seed % 3], own)
    policy = rng.integers(2, size=env.shown)
    limited = env if outer is None else gym.wrappers.TimeLimit(env, outer)
    assert best_score(tabular_model(limited)) == pytest.approx(env.score(7, lambda _, q: max(q)))
    report = verify(lambda seen: policy[seen], limited, gamma=1, tests=[])
    assert report.audit.value == pytest.approx(env.score(7, lambda s, q: q[policy[s % env.shown]]))


class Once(gym.Env):
    """One step, which pays what it draws."""

    observation_space = action_space = gym.spaces.Discrete(1)

    def __init__(self, draw):
        self.draw = draw

    def reset(self, seed=None, options=None):
        super().reset(seed=seed)
        return 0, {}

    def step(self, action):
        return 0, float(self.draw(self.np_random)), True, False, {}


def two_apart(rng):
    first = second = rng.integers(3, size=2)
    while np.array_equal(first, second):
        second = rng.integers(3, size=2)
    return (first != second).sum()


def some_heads(rng):
    while not (count := (rng.random(3) < 0.5).sum()):
        pass
    return count


def two_free_cells(rng):
    def free(taken):
        while True:
            row, column = rng.integers(4), rng.integers(4)
            if row != column and (row, column) != taken:
                return row, column

    first = free(None)
    return first[0] == free(first)[0]


def second_in_a_row(rng):
    last = None
    while True:
        toss = rng.random() < 0.25
        if toss == last:
            return toss
        last = toss


def free_cell(draw):
    def first_of_a_pair(rng):
        while True:
            cell = draw(rng)
            if cell[0] != cell[1]:
                return cell[0]

    return first_of_a_pair


def no_double(rng):
    while True:
        dice = [rng.integers(sides) for sides in (3, 3)]
        if dice[0] == dice[1]:
            continue
        return abs(dice[0] - dice[1])


def any_six(rng):
    """Which of two dice is the first to show a six."""
    while True:
        sixes = tuple(rng.integers(6) == 5 for _ in "ab")
        if any(sixes):
            return 1 + sixes.index(True)


def tosses(rng):
    count = 1
    while rng.random() < 0.5:
        count += 1
    return count


@pytest.mark.parametrize(
    ("draw", "law"),
    [
        (lambda rng: rng.poisson(3.5), stats.poisson(3.5).pmf),
        (lambda rng: rng.binomial(7, 0.3), stats.binom(7, 0.3).pmf),
        (lambda rng: (rng.random(3) < 0.3).sum(), stats.binom(3, 0.3).pmf),
        (lambda rng: rng.multinomial(4, [0.2, 0.3, 0.5])[1], stats.binom(4, 0.3).pmf),
        (lambda rng: rng.geometric(0.4), stats.geom(0.4).pmf),
        (tosses, stats.geom(0.5).pmf),
        (lambda rng: rng.integers(2, 5, endpoint=True), stats.randint(2, 6).pmf),
        (lambda rng: int(rng.uniform(0, 2.5)), {0: 0.4, 1: 0.4, 2: 0.2}.get),
        (lambda rng: round(2 * rng.random()), {0: 0.25, 1: 0.5, 2: 0.25}.get),
        (lambda rng: (rng.permutation(5)[:2] < 2).sum(), stats.hypergeom(5, 2, 2).pmf),
        (
            lambda rng: sum(x < 2 for x in random.sample(range(30), 2)),
            stats.hypergeom(30, 2, 2).pmf,
        ),
        (
            lambda rng: rng.choice(3, 2, False, [0.5, 0.25, 0.25]).sum() == 3,
            {0: 5 / 6, 1: 1 / 6}.get,
        ),
        (lambda rng: choice([1, 1, 2]), {1: 2 / 3, 2: 1 / 3}.get),
        (some_heads, {1: 3 / 7, 2: 3 / 7, 3: 1 / 7}.get),
        (two_free_cells, {0: 9 / 11, 1: 2 / 11}.get),
        (second_in_a_row, {0: 45 / 52, 1: 7 / 52}.get),
        (two_apart, {1: 0.5, 2: 0.5}.get),
        (free_cell(lambda rng: [rng.integers(n) for n in (7, 7)]), stats.randint(0, 7).pmf),
        (free_cell(lambda rng: rng.integers((7, 7))), stats.randint(0, 7).pmf),
        (no_double, {1: 2 / 3, 2: 1 / 3}.get),
        (any_six, {1: 6 / 11, 2: 5 / 11}.get),
        (lambda rng: rng.choice([[0, 1, 1], [5, 5, 5]], axis=1)[0], {0: 1 / 3, 1: 2 / 3}.get),
        (lambda rng: rng.permutation([[0, 1], [5, 5]], axis=1)[0, 0], stats.randint(0, 2).pmf),
        (lambda rng: rng.multinomial(2, [0.3, 0.7], size=2)[:, 0].sum(), stats.binom(4, 0.3).pmf),
        (lambda rng: rng.multinomial([1, 2], [0.3, 0.7])[:, 0].sum(), stats.binom(3, 0.3).pmf),
        (lambda rng: np.floor(np.float64(2.5) * rng.random()), {0: 0.4, 1: 0.4, 2: 0.2}.get),
        (lambda rng: np.ceil(rng.uniform(0, 2, size=2)).sum(), {2: 0.25, 3: 0.5, 4: 0.25}.get),
        (lambda rng: np.round(rng.uniform(0, 2)), {0: 0.25, 1: 0.5, 2: 0.25}.get),
        (lambda rng: np.round(rng.uniform(0, 2, size=1))[0], {0: 0.25, 1: 0.5, 2: 0.25}.get),
        (lambda rng: round(rng.uniform(0, 0.2), 1), {0: 0.25, 0.1: 0.5, 0.2: 0.25}.get),
        (lambda rng: rng.random() // 0.75, {0: 0.75, 1: 0.25}.get),
        (lambda rng: np.float64(1) - rng.random() < np.float64(0.2), {0: 0.8, 1: 0.2}.get),
        (
            lambda rng: gym.spaces.Box(-1, 0, (2,), np.int8).sample().sum() + 2,
            stats.binom(2, 0.5).pmf,
        ),
    ],
)
def test_a_draw_has_its_exact_distribution(draw, law):
    chances = {paid: p for (_, paid, _), p in steps_of(tabular_model(Once(draw)), 0, 0).items()}
    assert chances == pytest.approx({paid: law(paid) for paid in chances}, abs=1e-13)
    assert math.fsum(chances.values()) == pytest.approx(1, abs=1e-13)


def test_an_unshuffled_choice_comes_in_the_orders_that_numpy_gives_it():
    def draw(rng):
        return rng.choice(4, 2, replace=False, shuffle=False) @ [10, 1]

    chances = {paid: p for (_, paid, _), p in steps_of(tabular_model(Once(draw)), 0, 0).items()}
    rng = np.random.default_rng(0)
    real = Counter(draw(rng) for _ in range(2_000))
    assert real.keys() == chances.keys()
    assert stats.chisquare([*real.values()], [2_000 * chances[x] for x in real]).pvalue > 1e-3


@pytest.mark.parametrize(
    "space", [gym.spaces.Discrete(2), gym.spaces.Dict(a=gym.spaces.Discrete(2))]
)
def test_an_env_may_seed_a_space_that_it_does_not_sample(space):
    def seed(rng):
        space.seed(int(rng.integers(3)))
        return 1

    assert steps_of(tabular_model(Once(seed)), 0, 0) == {(0, 1, True): 1}
    with pytest.raises(NoModelError, match="samples a space that it seeds"):
        tabular_model(Once(lambda rng: len(str(space.sample())) + seed(rng)))


def three_tosses(rng):
    while not (count := sum(map(int, map(rng.integers, (2, 2, 2))))):
        pass
    return count


def three_fights(rng):
    for danger in (1, 1, 1):
        while True:
            blow = rng.integers(3)
            if blow == 2:
                break
            if blow < danger:
                return 0
    return 1


@pytest.mark.parametrize(("draw", "mean"), [(three_tosses, 12 / 7), (three_fights, 1 / 8)])
def test_draws_that_only_look_like_retries_are_not_taken_for_them(draw, mean):
    """Newer Pythons show more of a loop, and so may give the model."""
    reading = read_env(Once(draw))
    if reading.model is None:
        assert "goes on drawing in a loop" in reading.no_model
    else:
        assert best_score(reading.model) == pytest.approx(mean)


def test_too_many_ways_for_one_step_to_fall_leave_no_model():
    with pytest.raises(NoModelError, match="more than 5,000 ways"):
        tabular_model(Once(lambda rng: rng.poisson([3, 4, 3, 2]).sum()))


class Dealt(gym.Env):
    """It starts on the top cards of a shuffled deck."""

    action_space = gym.spaces.Discrete(2)

    def __init__(self, deal):
        self.deal, self.observation_space = deal, gym.spaces.MultiDiscrete([12, 12])

    def reset(self, seed=None, options=None):
        super().reset(seed=seed)
        self.hand = self.deal(self.np_random)
        return self.hand, {}

    def step(self, action):
        return self.hand, self.hand[0] - action, True, False, {}


def test_starts_that_cannot_be_listed_leave_no_model_and_the_fix_gives_one():
    with pytest.raises(NoModelError, match=r"more than 60,000 ways.* draw more than it uses"):
        tabular_model(Dealt(lambda rng: rng.permutation(12)[:2]))
    model = tabular_model(Dealt(lambda rng: rng.choice(12, 2, replace=False)))
    assert best_score(model) == pytest.approx(5.5)


def test_other_threads_draw_as_ever_and_the_generators_are_handed_back():
    def ask_a_thread(rng):
        if type(rng) is np.random.Generator:
            return True
        drawn = []
        thread = threading.Thread(target=lambda: drawn.append(random.random()))
        thread.start()
        thread.join()
        return type(drawn[0]) is float

    before = random.random, np.random.randint, choice, gym.Space.np_random
    assert steps_of(tabular_model(Once(ask_a_thread)), 0, 0) == {(0, 1, True): 1}
    assert (random.random, np.random.randint, choice, gym.Space.np_random) == before


@pytest.mark.filterwarnings("ignore:.*precision lowered")
def test_resource_gathering_is_audited_and_real_episodes_agree():
    mo = pytest.importorskip("mo_gymnasium")
    env = mo.wrappers.LinearReward(mo.make("resource-gathering-v0"), np.array([1.0, 1, 0]))

    def agent(seen):  # Up for the gold and down again, past an enemy both times.
        return int(seen[2])

    report = verify(agent, env, gamma=1, tests=[])
    assert report.audit.value == pytest.approx(0.81 - 0.19)
    scores = Counter()
    for seed in range(1_000):
        seen, over = env.reset(seed=seed)[0], False
        while not over:
            seen, paid, over, *_ = env.step(agent(seen))
        scores[paid] += 1
    assert stats.binomtest(scores[1], 1_000, (1 + report.audit.value) / 2).pvalue > 1e-3


def test_a_fickle_passenger_changes_their_mind_as_often_as_the_env_says():
    env = gym.make("Taxi-v4", fickle_passenger=True)
    model, taxi = tabular_model(env), env.unwrapped
    waiting = taxi.encode(0, 0, 0, 1)
    chances = {
        state: p for state, p in enumerate(model.start) if model.observation(state) == waiting
    }
    for action in (4, 0):  # Pick up, and drive south.
        before, chances = chances, Counter()
        for state, reached in before.items():
            for (after, *_), chance in steps_of(model, state, action).items():
                chances[after] += reached * chance
    goals = Counter()
    for state, chance in chances.items():
        goals[list(taxi.decode(model.observation(state)))[3]] += 300 * chance
    assert goals == pytest.approx({1: 0.7, 0: 0.1, 2: 0.1, 3: 0.1})
