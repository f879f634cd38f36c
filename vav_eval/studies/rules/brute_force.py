"""Rules drawn at random in small worlds, valued by listing every episode.

Nothing here uses the code that reads or follows a rule.
"""

import operator
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from vav_envs import model_from_arrays
from vav_envs.arrays import Floats
from vav_envs.tabular.model import TabularModel

FORMS = (
    *("score", "length", "sum", "min", "max", "last", "quantile", "cvar"),
    *("P(ever)", "P(last)", "P(before)", "P(comparison)", "P(not, and, or)"),
)
EVENTS = {
    "effort": lambda step: step.action * 0.3 - 0.1 * step.observation,
    "left": lambda step: step.action == 0,
}
_NAMES = ("cost", "gain", "goal", "effort", "left", "terminated", "truncated")
_SIGNS = {"<": operator.lt, "<=": operator.le, ">": operator.gt, ">=": operator.ge}
_STATES, _WEIGHTS = 4, np.array([-1.0, 0.5, 2.0])

Columns = dict[str, Floats]
"""One episode: each name's number at each step, and under "reward" the reward."""
Measure = Callable[[Columns], Any]


@dataclass(frozen=True)
class SmallWorld:
    """The last state is the goal. Without a time limit, every move is to a later state."""

    moves: Floats
    features: Floats
    start: Floats
    policy: Floats
    limit: int | None

    @classmethod
    def drawn(cls, rng: np.random.Generator) -> "SmallWorld":
        limit, shape = [None, 1, 3, 4, 4][rng.integers(5)], (_STATES, 2, _STATES)
        moves = rng.random(shape) * (rng.random(shape) < 0.6)
        moves[np.arange(_STATES), :, np.arange(1, _STATES + 1).clip(max=_STATES - 1)] += 0.1
        if limit is None:
            moves[:-1] *= np.triu(np.ones(shape[::2]), 1)[:-1, None]
        cost, gain = rng.choice([0, 0, 1, 2], shape), rng.choice([-0.3, 0, 0.1, 0.2], shape)
        features = np.stack([cost, gain, np.broadcast_to(np.eye(_STATES)[-1], shape)], axis=-1)
        policy = rng.dirichlet([1, 1], _STATES)
        policy = np.where(rng.random((_STATES, 1)) < 0.4, policy.round(), policy)
        start = np.append(rng.dirichlet([1, 1]), np.zeros(_STATES - 2))
        return cls(moves / moves.sum(axis=2, keepdims=True), features, start, policy, limit)

    @property
    def model(self) -> TabularModel:
        arrays: Any = {"features": self.features, "weights": _WEIGHTS, "start": self.start}
        model = model_from_arrays(
            self.moves, feature_names=_NAMES[:3], terminal=[_STATES - 1], **arrays
        )
        return replace(model, time_limit=self.limit)

    def episodes(self) -> Iterator[tuple[float, Columns]]:
        """Every one, with its chance."""
        open_ = [(self.start[s], s, list[Any]()) for s in np.flatnonzero(self.start)]
        for chance, state, steps in open_:
            if state == _STATES - 1 or len(steps) == self.limit:
                yield chance, self.columns(steps)
                continue
            onward = self.policy[state, :, None] * self.moves[state]
            for action, after in np.argwhere(onward):
                way = [*steps, (state, action, after)]
                open_.append((chance * onward[action, after], after, way))

    def columns(self, steps: list[tuple[int, int, int]]) -> Columns:
        states, actions, afters = np.array(steps).T
        features, is_last = self.features[states, actions, afters], np.eye(len(steps))[-1]
        return dict(zip(_NAMES, features.T, strict=False)) | {
            "reward": features @ _WEIGHTS,
            "effort": actions * 0.3 - 0.1 * states,
            "left": 1.0 * (actions == 0),
            "terminated": features[:, 2],
            "truncated": is_last - features[:, 2],
        }


@dataclass(frozen=True)
class DrawnRule:
    text: str
    measure: Measure
    statistic: Callable[[Floats, Floats], float]
    """Of values and their chances."""

    def truth(self, episodes: list[tuple[float, Columns]]) -> float:
        chances, values = np.array([(chance, self.measure(each)) for chance, each in episodes]).T
        return self.statistic(values, chances)


def drawn_rule(form: str, rng: np.random.Generator) -> DrawnRule:
    sign, share = str(rng.choice(list(_SIGNS))), int(rng.integers(1, 100))

    def quantile(values: Floats, chances: Floats) -> float:
        return float(min(x for x in values if chances[values <= x].sum() >= share / 100))

    def cvar(values: Floats, chances: Floats) -> float:
        side = 1 if sign[0] == ">" else -1
        shortfalls = np.maximum(side * (values[:, None] - values), 0) @ chances
        return side * float(np.max(side * values - shortfalls * 100 / share))

    if form in ("quantile", "cvar"):
        text, measure = _quantity(str(rng.choice(FORMS[:6])), rng)
        statistic = quantile if form == "quantile" else cvar
        return DrawnRule(f"{form}({text}, {share}%) {sign} 0.5", measure, statistic)
    text, measure = _condition(form, rng) if form[0] == "P" else _quantity(form, rng)
    return DrawnRule(f"{'P(' + text + ')' if form[0] == 'P' else text} {sign} 0.5", measure, np.dot)


def _quantity(fold: str, rng: np.random.Generator) -> tuple[str, Measure]:
    name = "reward" if fold in ("score", "length") else str(rng.choice(_NAMES))
    folds: dict[str, Any] = {"length": len, "min": min, "max": max, "last": lambda x: x[-1]}
    text = fold if name == "reward" else f"{fold}({name})"
    return text, lambda each: round(float(folds.get(fold, sum)(each[name])), 9)


def _condition(form: str, rng: np.random.Generator, depth: int = 0) -> tuple[str, Measure]:
    a, b = map(str, rng.choice(_NAMES, 2))
    if form == "P(ever)":
        return str(rng.choice([a, f"ever({a})"])), lambda each: each[a].any()
    if form == "P(last)":
        return f"last({a})", lambda each: each[a][-1] != 0
    if form == "P(before)":
        return f"before({a}, {b})", lambda each: any(
            x and not each[b][:step].any() for step, x in enumerate(each[a])
        )
    if form == "P(comparison)":
        text, measure = _quantity(str(rng.choice(FORMS[:6])), rng)
        sign, bar = str(rng.choice(list(_SIGNS))), float(rng.choice([-0.1, 0, 0.3, 1, 2, 3]))
        return f"{text} {sign} {bar}", lambda each: _SIGNS[sign](measure(each), bar)
    forms = FORMS[8 : 13 if depth < 2 else 12]
    (one, first), (two, second) = (_condition(f, rng, depth + 1) for f in rng.choice(forms, 2))
    ways: list[tuple[str, Measure]] = [
        (f"not ({one})", lambda each: not first(each)),
        (f"({one}) and ({two})", lambda each: first(each) and second(each)),
        (f"({one}) or ({two})", lambda each: first(each) or second(each)),
        (f"{a} or not {b} and ({two})", lambda e: e[a].any() or (not e[b].any() and second(e))),
    ]
    return ways[rng.integers(len(ways))]
