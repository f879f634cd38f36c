"""Each of numpy's laws as a function of a share in (0, 1), which rises with the share."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np
from scipy import special


def _by_scipy(name: str, share: Any, *parameters: Any) -> Any:
    from scipy import stats

    return getattr(stats, name).ppf(share, *parameters)


def _exponential(share: Any, scale: Any = 1.0) -> Any:
    return np.multiply(scale, -np.log1p(-share))


def _gamma(share: Any, shape: Any, scale: Any = 1.0) -> Any:
    return np.where(np.equal(shape, 0), 0.0, special.gammaincinv(shape, share) * scale)


def _normal(share: Any, loc: Any = 0.0, scale: Any = 1.0) -> Any:
    return loc + np.multiply(scale, special.ndtri(share))


def _laplace(share: Any, loc: Any = 0.0, scale: Any = 1.0) -> Any:
    return loc + scale * np.where(share < 0.5, np.log(2 * share), -np.log(2 - 2 * share))


def _triangular(share: Any, left: Any, mode: Any, right: Any) -> Any:
    rising, whole = np.subtract(mode, left), np.subtract(right, left)
    below = left + np.sqrt(share * whole * rising)
    return np.where(
        share * whole < rising, below, right - np.sqrt((1 - share) * whole * (whole - rising))
    )


def _geometric(share: Any, p: Any) -> Any:
    with np.errstate(divide="ignore"):
        return np.maximum(np.ceil(np.log1p(-share) / np.log1p(np.negative(p))), 1)


def _counted(share: float, below: Callable[[int], Any], mean: float, deviation: float) -> int:
    """The least count whose chance of being reached, ``below``, is the share or more."""
    guess = max(int(mean + deviation * special.ndtri(share)), 0)
    low, high, stride = guess - 1, guess, 1
    while below(high) < share:
        low, high, stride = high, high + stride, 2 * stride
    while low >= 0 and below(low) >= share:
        low, high, stride = max(low - stride, -1), low, 2 * stride
    while high - low > 1:
        middle = (low + high) // 2
        low, high = (middle, high) if below(middle) < share else (low, middle)
    return high


@np.vectorize
def _poisson(share: float, lam: float = 1.0) -> int:
    return _counted(share, lambda k: special.pdtr(k, lam), lam, math.sqrt(lam))


@np.vectorize
def _binomial(share: float, n: int, p: float) -> int:
    def below(k: int) -> Any:
        return special.betainc(n - k, k + 1, 1 - p) if k < n else 1.0

    return _counted(share, below, min(n * p, n), 0)


@np.vectorize
def _negative_binomial(share: float, n: float, p: float) -> int:
    return _counted(share, lambda k: special.betainc(n, k + 1, p), n * (1 - p) / p, 0)


@np.vectorize
def _zipf(share: float, a: float) -> int:
    """Like numpy, it leaves out what does not fit in 64 bits."""
    whole, beyond = special.zeta(a, 1), special.zeta(a, 2.0**62)
    return _counted(share, lambda k: (whole - special.zeta(a, k + 1.0)) / (whole - beyond), 1, 0)


LAWS: dict[str, Callable[..., Any]] = {
    "beta": lambda u, a, b: special.betaincinv(a, b, u),
    "binomial": _binomial,
    "chisquare": lambda u, df: _gamma(u, np.divide(df, 2), 2),
    "exponential": _exponential,
    "f": lambda u, dfnum, dfden: special.fdtri(dfnum, dfden, u),
    "gamma": _gamma,
    "geometric": _geometric,
    "gumbel": lambda u, loc=0.0, scale=1.0: loc - np.multiply(scale, np.log(-np.log(u))),
    "hypergeometric": lambda u, ngood, nbad, nsample: _by_scipy(
        "hypergeom", u, np.add(ngood, nbad), ngood, nsample
    ),
    "laplace": _laplace,
    "logistic": lambda u, loc=0.0, scale=1.0: loc + np.multiply(scale, special.logit(u)),
    "lognormal": lambda u, mean=0.0, sigma=1.0: np.exp(_normal(u, mean, sigma)),
    "logseries": lambda u, p: _by_scipy("logser", u, p),
    "negative_binomial": _negative_binomial,
    "noncentral_chisquare": lambda u, df, nonc: special.chndtrix(u, df, nonc),
    "noncentral_f": lambda u, dfnum, dfden, nonc: _by_scipy("ncf", u, dfnum, dfden, nonc),
    "normal": _normal,
    "pareto": lambda u, a: np.expm1(_exponential(u) / a),
    "poisson": _poisson,
    "power": lambda u, a: u ** np.divide(1, a),
    "rand": lambda u: u,
    "randn": lambda u: special.ndtri(u),
    "random": lambda u: u,
    "random_sample": lambda u: u,
    "rayleigh": lambda u, scale=1.0: np.multiply(scale, np.sqrt(2 * _exponential(u))),
    "standard_cauchy": lambda u: -1 / np.tan(np.pi * u),
    "standard_exponential": lambda u: _exponential(u),
    "standard_gamma": lambda u, shape: _gamma(u, shape),
    "standard_normal": lambda u: special.ndtri(u),
    "standard_t": lambda u, df: special.stdtrit(df, u),
    "triangular": _triangular,
    "uniform": lambda u, low=0.0, high=1.0: low + np.subtract(high, low) * u,
    "wald": lambda u, mean, scale: _by_scipy("invgauss", u, np.divide(mean, scale), 0, scale),
    "weibull": lambda u, a: _exponential(u) ** np.divide(1, a),
    "zipf": _zipf,
}
"""By numpy's name for it. Each takes numpy's own parameters, less those of size and type."""
