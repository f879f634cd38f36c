"""Holding a model against random episodes of its env."""

import warnings
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import numpy as np
from scipy import special

from vav_envs import layers
from vav_envs.arrays import Floats
from vav_envs.control.borrowing import borrowed
from vav_envs.control.episode import EnvError, Episode, at_random, moments, play
from vav_envs.control.starts import Start
from vav_envs.control.state import digest_of, parts
from vav_envs.errors import InputError, NoModelError
from vav_envs.layers import Env
from vav_envs.reading.outside import Outside
from vav_envs.reading.reading import Reading
from vav_envs.reading.starts import not_alike
from vav_envs.tabular.following import Contradiction, Follower

_FALSE_ALARM = 1e-9
"""The chance that the frequencies refuse a model that is right."""

_COMPARED_STEPS = 100
_SEEDED_EPISODES = 20
"""These show an env that takes something from the seed itself. Seeding is slow."""

Count = tuple[str, int, int, float]
"""An event in words, how often it came, in how many tries, and its chance in the model."""


@contextmanager
def users_code() -> Iterator[None]:
    """Whatever it raises means that there is no model."""
    try:
        yield
    except Exception as error:
        cause = error.__cause__ if isinstance(error, EnvError) else error
        if isinstance(cause, InputError | Contradiction):
            raise
        raise NoModelError(
            f"It raised {type(cause).__name__} ({cause}) while its actions were being tried."
        ) from error


@contextmanager
def trying(env: Env, *, time_limit: bool = True) -> Iterator[None]:
    """``borrowed``, to run the user's code."""
    with (
        borrowed(env, time_limit=time_limit),
        warnings.catch_warnings(action="ignore"),
        users_code(),
    ):
        yield


def check_against_env(env: Env, reading: Reading, *, steps: int, resets: int) -> None:
    """Raise ``Contradiction`` if the env does what the model does not allow, or not as often."""
    trial = _Trial(env, reading)
    with trying(env):
        trial.run(steps, resets)
    _check_counts([*trial.start_counts(), *trial.step_counts()])


def check_claim(env: Env, reading: Reading, *, steps: int, resets: int) -> None:
    """``check_against_env``, for a model that was not explored and so may miss a slow change.

    Raises ``NoModelError`` unless one episode leaves the env the same before and after the others.
    """

    def left() -> dict[str, Any]:
        play(env, at_random(env), Start(0), _COMPARED_STEPS)
        return {name: digest_of(env, [name], generators=False).checksum for name in parts(env)}

    trial = _Trial(env, reading)
    with trying(env):
        before, outside = left(), Outside.of(env, strict=False)
        trial.run(steps, resets)
        after = left()
        outside.check(thorough=True, draws=False)
    if names := sorted(name for name in before if before[name] != after.get(name)):
        raise not_alike(names)
    _check_counts([*trial.start_counts(), *trial.step_counts()])


def _check_counts(counts: Sequence[Count]) -> None:
    seen, tries, chances = (np.array([count[i] for count in counts]) for i in (1, 2, 3))
    chances = chances.clip(0, 1)
    tails = np.minimum(special.bdtr(seen, tries, chances), special.bdtrc(seen - 1, tries, chances))
    if tails.min() < _FALSE_ALARM / (2 * len(counts)):
        event, times, total, chance = counts[tails.argmin()]
        raise Contradiction(
            f"{event} {times:,} times in {total:,}, where the model gives it a chance of "
            f"{chance:.3g}"
        )


class _Trial:
    def __init__(self, env: Env, reading: Reading) -> None:
        assert reading.model is not None
        self.env, self.model, self.payment = env, reading.model, reading.payment
        self._follower = Follower(reading.model)
        self._has_masks = layers.has_masks(env)
        self._rng = np.random.default_rng(0)
        self._episodes = 0
        self._starts: Counter[int] = Counter()
        self._outcomes: dict[tuple[int, int], Counter[int]] = defaultdict(Counter)

    def run(self, steps: int, resets: int) -> None:
        left = steps
        while left > 0:
            left -= self.episode(longest=steps // 4)
        for _ in range(resets):
            self.episode(longest=0)

    def episode(self, longest: int) -> int:
        """Returns its length."""
        model, follower = self.model, self._follower
        self._episodes += 1
        seed = self._episodes if self._episodes <= _SEEDED_EPISODES else None
        for now in moments(self.env, self._action, Start(seed), longest):
            if not now.length:
                follower.begin(now.observation)
                self._starts[self._one_of(follower.states, model.start)] += 1
                continue
            states, action = follower.states, now.actions[-1] - model.first_action
            features = self._features(now.rewards[-1], now.info)
            outcomes = follower.step(
                action, now.observation, features, now.terminated, now.truncated
            )
            if len(states) == 1:
                self._outcomes[states[0], action][self._one_of(outcomes, model.probabilities)] += 1
        return now.length

    def start_counts(self) -> Iterator[Count]:
        start, total = self.model.start, self._starts.total()
        for state in {*self._starts, int(start.argmax())}:
            event = f"an episode began in {self.model.describe_state(state)}"
            yield event, self._starts[state], total, start[state]

    def step_counts(self) -> Iterator[Count]:
        model = self.model
        # A wrong chance of slipping shows only over many states, each of which is seldom visited.
        pools: dict[tuple[int, float], Any] = defaultdict(lambda: np.zeros(2, dtype=int))
        for (state, action), counts in self._outcomes.items():
            outcomes, total = model.outcomes(state, action), counts.total()
            if len(outcomes) == 1:
                continue
            likeliest = outcomes[model.probabilities[outcomes].argmax()]
            pools[action, round(model.probabilities[likeliest], 9)] += counts[likeliest], total
            step = f"{model.action_names[action]} in {model.describe_state(state)}"
            for outcome in {*counts, likeliest}:
                after = model.describe_state(int(model.next_states[outcome]))
                event = f"{step} led to {'an end' if model.terminated[outcome] else after}"
                yield event, counts[outcome], total, model.probabilities[outcome]
        for (action, chance), (times, total) in pools.items():
            yield f"{model.action_names[action]} had its likeliest outcome", times, total, chance

    def _action(self, _: Episode) -> int:
        model, states = self.model, self._follower.states
        if not self._has_masks:
            return model.first_action + int(self._rng.integers(model.n_actions))
        mask = np.asarray(layers.action_mask(self.env), dtype=bool).ravel()
        mask = mask if mask.any() else ~mask  # An agent has to do something.
        masks = model.action_masks
        if masks is None or not any(
            np.array_equal(mask, masks[state] | ~masks[state].any()) for state in states
        ):
            raise Contradiction(
                f"action_masks() in {model.describe_state(states[0])} was "
                f"{mask.astype(int).tolist()}, which is not the model's mask"
            )
        return model.first_action + int(self._rng.choice(np.flatnonzero(mask)))

    def _features(self, reward: Any, info: dict[str, Any]) -> Floats:
        try:
            features = self.payment.features(reward, info)
        except InputError as error:
            words = str(error).rstrip(".")
            raise Contradiction(words[:1].lower() + words[1:]) from None
        if self.payment.weights is not None and not self.payment.explains(reward, features):
            raise Contradiction(
                f"a step paid {float(reward):g}, where the model's weights give "
                f"{self.payment.weights @ features:g}"
            )
        return features

    def _one_of(self, alike: Sequence[int], chances: Floats) -> int:
        """Sharing out what cannot be told apart leaves each count binomial in a right model."""
        if len(alike) == 1:
            return alike[0]
        return int(self._rng.choice(alike, p=chances[alike] / chances[alike].sum()))
