"""Held draws follow their laws, reach as far as those do, and leave the env as it was."""

import random

import gymnasium as gym
import numpy as np
import pytest
from scipy import stats

from vav_envs.control.episode import play
from vav_envs.control.holding import ready_to_hold
from vav_envs.control.luck import Luck
from vav_envs.control.starts import Start, begin

NUMPY = {
    **dict.fromkeys(("random", "standard_cauchy", "standard_exponential", "standard_normal"), ()),
    **dict.fromkeys(("chisquare", "exponential", "pareto", "poisson", "power"), (2.5,)),
    **dict.fromkeys(("rayleigh", "standard_gamma", "standard_t", "weibull", "zipf"), (2.5,)),
    **dict.fromkeys(("beta", "f", "gamma", "gumbel", "laplace", "logistic", "wald"), (1.5, 3)),
    **dict.fromkeys(("lognormal", "noncentral_chisquare", "normal", "uniform"), (1.5, 3)),
    **dict.fromkeys(("geometric", "logseries"), (0.6,)),
    **dict.fromkeys(("binomial", "negative_binomial"), (30, 0.3)),
    "hypergeometric": (20, 30, 12),
    "noncentral_f": (3, 9, 2),
    "triangular": (-1, 0, 4),
    "vonmises": (3, 2),
}
OTHERS = [
    lambda g: g.dirichlet([1, 2, 3])[0],
    lambda g: g.multivariate_normal([1, 2], [[2, 1], [1, 2]]).sum(),
    lambda g: g.multinomial(9, [0.2, 0.5, 0.3])[1],
    lambda g: g.choice(4, p=[0.4, 0.05, 0.35, 0.2]),
    lambda g: g.permutation(5)[0],
    lambda g: g.normal(scale=[1, 5], loc=2)[1],
    lambda g: g.normal(0, 1, 300)[7],
]
PYTHON = {
    **dict.fromkeys(("gauss", "normalvariate", "lognormvariate", "gammavariate"), (1.5, 3)),
    **dict.fromkeys(("betavariate", "weibullvariate", "vonmisesvariate", "uniform"), (1.5, 3)),
    **dict.fromkeys(("expovariate", "paretovariate"), (2.5,)),
    "randint": (2, 9),
    "choices": ([0, 1, 2], [5, 1, 4]),
}


def stand_in(kind, changes=()):
    return Luck(0, changes, None).stand_ins()[kind]


def assert_alike(ours, theirs):
    assert stats.ks_2samp(np.ravel(ours), np.ravel(theirs), method="asymp").pvalue > 1e-4


@pytest.mark.parametrize("kind", [np.random.Generator, np.random.RandomState])
@pytest.mark.parametrize("name", NUMPY)
def test_each_of_numpys_laws_is_kept(name, kind):
    held, real = getattr(stand_in(kind), name), getattr(np.random.default_rng(1), name)
    ours = [held(*NUMPY[name], size=200) for _ in range(4)]
    assert_alike(ours, theirs := real(*NUMPY[name], size=5_000))
    assert ours[0].dtype == theirs.dtype
    assert type(held(*NUMPY[name])) in (type(real(*NUMPY[name])), np.float64)


def test_no_law_of_numpys_is_forgotten():
    public = {name for name in dir(np.random.Generator) if name[0] != "_"} - NUMPY.keys()
    assert public <= {
        *("bit_generator", "bytes", "spawn", "permuted"),  # These have no tail.
        *("choice", "integers", "permutation", "shuffle", "dirichlet", "multinomial"),
        *("multivariate_hypergeometric", "multivariate_normal"),
    }


@pytest.mark.parametrize(
    "draw",
    [
        *OTHERS,
        lambda g: g.integers(3, 9),
        lambda g: g.random(2, np.float32)[0],
        lambda g: g.multivariate_hypergeometric([4, 9, 2], 6)[1],
    ],
)
def test_so_are_those_that_are_built_on_them(draw):
    held, real = stand_in(np.random.Generator), np.random.default_rng(1)
    assert_alike([draw(held) for _ in range(300)], [draw(real) for _ in range(1_000)])


@pytest.mark.parametrize("name", PYTHON)
def test_and_those_of_random(name):
    held, real = (getattr(each, name) for each in (stand_in(random.Random), random.Random(1)))
    assert_alike(*([draw(*PYTHON[name]) for _ in range(1_500)] for draw in (held, real)))


@pytest.mark.parametrize(
    ("name", "law"),
    [
        ("normal", stats.norm(1.5, 3)),
        ("pareto", stats.lomax(2.5)),
        ("gamma", stats.gamma(1.5, scale=3)),
        ("poisson", stats.poisson(2.5)),
        ("binomial", stats.binom(30, 0.3)),
        ("standard_t", stats.t(2.5)),
    ],
)
@pytest.mark.parametrize("share", [1e-10, 1 - 1e-10])
def test_no_draw_is_clipped(name, law, share):
    drawn = getattr(stand_in(np.random.Generator, [(0, share)]), name)(*NUMPY[name])
    assert drawn == pytest.approx(law.ppf(share), rel=1e-4)


def test_a_rare_option_among_common_ones_lies_in_a_tail():
    assert stand_in(np.random.Generator, [(0, 1e-8)]).choice(3, p=[0.5, 1e-7, 0.5 - 1e-7]) == 1
    assert stand_in(random.Random, [(0, 1e-8)]).choices("abc", [1, 1e-7, 1]) == ["b"]


class Gusty(gym.Env):
    observation_space = action_space = gym.spaces.Discrete(1)

    def __init__(self, draw):
        self.draw, self.kept = draw, {"plain": random.Random(), "old": np.random.RandomState()}

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.clock, self.own = 0, np.random.default_rng(seed)
        return 0, {}

    def step(self, action):
        self.clock += 1
        return 0, self.draw(self), False, self.clock == 4, {}


@pytest.mark.parametrize(
    "draw",
    [
        lambda env: env.np_random.random(),
        lambda env: env.own.random(),
        lambda env: env.kept["plain"].random(),
        lambda env: env.kept["old"].rand(),
        lambda env: np.random.rand(),  # noqa: NPY002
        lambda env: random.random(),
        lambda env: np.random.default_rng().random(),
    ],
)
def test_a_draw_of_a_step_is_held_wherever_its_generator_is(draw):
    env, start = Gusty(draw), Start(0, luck=((2, 1e-9),))
    kept = dict(env.kept)
    with ready_to_hold(env):
        rewards = play(env, lambda _: random.randrange(1), start, 9).rewards
    assert rewards[2] == 1e-9
    begin(env, start)[2].holding.follow()
    assert [env.step(0)[1] for _ in range(4)] == rewards
    assert env.kept == kept
    assert type(env.np_random) is type(env.own) is np.random.Generator
    assert not {"step", "reset"} & vars(env).keys()
