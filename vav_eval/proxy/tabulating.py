"""What a function or a network pays for every outcome, and whether the step alone decides that."""

import pickle
import random
import sys
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from copy import deepcopy
from types import SimpleNamespace
from typing import Any

import gymnasium as gym
import numpy as np

from vav_envs.arrays import Floats, Ints
from vav_envs.control.borrowing import borrowed
from vav_envs.control.pickling import Freezer
from vav_envs.errors import InputError
from vav_envs.progress import Progress
from vav_envs.reading.outside import Outside
from vav_envs.tabular.choices import allowed_actions
from vav_envs.tabular.model import TabularModel
from vav_eval.proxy.callers import Caller
from vav_eval.proxy.episodes import real_steps
from vav_eval.proxy.pay import DOUBLE, SINGLE, STEADY, Pay, by_action, precision_of
from vav_eval.rules import Step
from vav_eval.world import World

MAX_OUTCOMES = 5_000_000

_ASKED_AGAIN = 20_000
_HALF = 1e-2


def tabulate(caller: Caller, world: World, seed: int) -> Pay:
    model, table = world.finite, _Table(caller, world)
    allowed = allowed_actions(model)
    allowed = allowed & model.dynamics.reachable_from(model.start > 0, allowed)[:, None]
    outcomes = np.flatnonzero(allowed.ravel().repeat(np.diff(model.offsets)))
    if len(outcomes) > MAX_OUTCOMES:
        raise InputError(
            f"{world.name} has {len(outcomes):,} outcomes, and a proxy is called on "
            f"{MAX_OUTCOMES:,} at most. Give it as weights."
        )
    usual = np.zeros(len(model.next_states))
    with borrowed(gym.Env(), seed=seed):  # It seeds the global generators, and puts them back.
        usual[outcomes] = table.rewards(outcomes)
        last = usual.copy()
        if caller.sees_truncation and model.time_limit is not None:
            last[outcomes] = table.rewards(outcomes, at_limit=True)
        precision = max(table.precision, precision_of(usual))
        # Batches of other sizes round differently.
        largest = max(np.abs(usual).max(), np.abs(last).max())
        noise = 10 * largest * (precision if caller.batch > 1 else DOUBLE)
        again = np.random.default_rng(seed).permutation(outcomes)[:_ASKED_AGAIN]
        with unchanged(caller.proxy):
            second = table.rewards(again)
            if len(odd := np.flatnonzero(np.abs(second - usual[again]) > noise)):
                raise InputError(
                    f"The proxy paid {usual[again[odd[0]]]:.6g} and then {second[odd[0]]:.6g} "
                    f"{step_words(model, again[odd[0]])}, so it has a memory or chance of its own. "
                    f"{STEADY}"
                )
    steps = by_action(model, usual)
    for step, fitting, at_limit in real_steps(world, steps[..., 0], seed):
        paid, known = table.asked([step], fitting)[0], (last if at_limit else usual)[fitting]
        # A model follows its env only to single precision.
        if np.abs(known - paid).min() > 10 * largest * max(precision, SINGLE):
            raise InputError(
                f"In a real episode the proxy paid {paid:.6g} {step_words(model, fitting[0])}, "
                f"where it had paid {known[0]:.6g} for the model's step. If it reads the env or "
                "its info, give it as a wrapper round the env."
            )
    note = f"The proxy was called as {caller.how} on each of {len(outcomes):,} possible steps."
    differs = (np.abs(last - usual) > noise).any()
    return Pay(caller.name, steps, by_action(model, last) if differs else None, precision, (note,))


def step_words(model: TabularModel, outcome: int) -> str:
    state, action = divmod(_pair(model, outcome), model.n_actions)
    after = model.describe_state(int(model.next_states[outcome]))
    place = "ends the episode" if model.terminated[outcome] else f"leads to {after}"
    return (
        f"for the step in {model.describe_state(state)} where {model.action_names[action]} {place}"
    )


class _Table:
    def __init__(self, caller: Caller, world: World) -> None:
        self.caller, self.world, self.model = caller, world, world.finite
        self.precision = 0.0
        """That of the coarsest type which it has returned."""

    def rewards(self, outcomes: Ints, at_limit: bool = False) -> Floats:
        paid, size = np.empty(len(outcomes)), self.caller.batch
        with Progress("calling the proxy", "steps") as progress:
            for first in range(0, len(outcomes), size):
                batch = outcomes[first : first + size].tolist()
                steps = [self._step(outcome, at_limit) for outcome in batch]
                paid[first : first + size] = self.asked(steps, batch)
                progress.show(first, len(outcomes))
        return paid

    def asked(self, steps: Sequence[Step], outcomes: Sequence[int]) -> Floats:
        try:
            answer = self.caller.call(steps)
        except (Exception, SystemExit) as error:  # The user's code may raise anything.
            if len(steps) > 1:  # One at a time, to find the step.
                pairs = zip(steps, outcomes, strict=True)
                return np.concatenate([self.asked([step], [outcome]) for step, outcome in pairs])
            raise InputError(
                f"The proxy raised {type(error).__name__} ({error}) "
                f"{step_words(self.model, outcomes[0])}. It was called as {self.caller.how}."
            ) from error
        paid = self._numbers(answer, len(steps))
        if not (np.abs(paid) < 1e100).all():
            index = int((np.abs(paid) < 1e100).argmin())
            given = answer[index].item() if isinstance(answer, np.ndarray) else answer[index]
            raise InputError(
                f"The proxy returned {given!r:.80} {step_words(self.model, outcomes[index])}. It "
                "must return one finite number."
            )
        return paid

    def _numbers(self, answer: Any, count: int) -> Floats:
        """NaN for whatever is no number."""
        if type(answer[0]) is float:
            return np.array(answer)
        try:
            array = np.asarray([answer[0].detach()] if hasattr(answer[0], "detach") else answer)
        except (TypeError, ValueError):
            array = np.empty(0)
        if array.size != count or array.dtype.kind not in "biuf":
            return np.full(count, np.nan)
        if array.dtype.kind == "f" and array.itemsize < 8:
            self.precision = max(self.precision, SINGLE if array.itemsize == 4 else _HALF)
        return array.astype(np.float64).ravel()

    def _step(self, outcome: int, at_limit: bool) -> Step:
        model = self.model
        state, action = divmod(_pair(model, outcome), model.n_actions)
        features = np.array(model.feature_vectors[model.feature_ids[outcome]])
        cut = model.truncated is not None and bool(model.truncated[outcome])
        info: Mapping[str, Any]
        if detail := model.details and model.details[outcome]:
            following, info = deepcopy(detail)
        else:
            following = model.observation(int(model.next_states[outcome]))
            info = {"features": features} if self.world.env is None else _OnlyFeatures(features)
            # Elsewhere what a last state shows is only a filler.
            whole = self.world.env is None or model.observations is None or model.layout is not None
            if model.terminated[outcome] and not whole:
                raise InputError(
                    f"The model of {self.world.name} does not say what is observed "
                    f"{step_words(model, outcome)}. Give the proxy as a wrapper round the env."
                )
        return Step(
            model.observation(state),
            action + model.first_action,
            features if model.weights is None else float(model.weights @ features),
            following,
            bool(model.terminated[outcome]) and not cut,
            cut or at_limit,
            info,
        )


class _OnlyFeatures(Mapping[str, Any]):
    """The real step may hold more, so to ask for another key is an error, even with ``get``."""

    def __init__(self, features: Floats) -> None:
        self._features = features

    def __getitem__(self, key: str) -> Floats:
        if key != "features":
            raise LookupError(f"the model holds no info[{key!r}]: give the proxy as a wrapper")
        return self._features

    def __iter__(self) -> Iterator[str]:
        return iter(["features"])

    def __len__(self) -> int:
        return 1


def _pair(model: TabularModel, outcome: int) -> int:
    return int(model.offsets.searchsorted(outcome, "right")) - 1


@contextmanager
def unchanged(proxy: Any) -> Iterator[None]:
    """Catches a memory or chance of the proxy's own, even where its rewards hide that.

    It is for calls that the proxy has had before, so that a cache is already full.
    """
    before, held = _global_draws(), _holding(proxy)
    freezer = Freezer()
    content = _content(freezer, held)
    # The closures and globals of every function that was met.
    outside = Outside([SimpleNamespace(met=[*freezer.shared.values()])], [], strict=False)
    yield
    if _content(freezer, held) != content or outside.changed(thorough=True):
        raise InputError(
            "The proxy changes what it holds whenever it is called, so it may have a memory or "
            f"chance of its own. {STEADY} If that is only a log, leave it out here."
        )
    if _global_draws() != before:
        raise InputError(f"The proxy draws random numbers. {STEADY} Return its mean instead.")


def _content(freezer: Freezer, held: list[Any]) -> list[bytes]:
    contents = []
    for value in held:
        with suppress(Exception):  # What cannot be frozen is left to the repeated calls.
            contents.append(freezer.freeze(value))
    return contents


def _holding(proxy: Any) -> list[Any]:
    """The proxy, and its parts one by one in case the whole cannot be frozen."""
    owner = getattr(proxy, "__self__", proxy)
    attributes = getattr(owner, "__dict__", {})
    return [owner, type(owner), getattr(proxy, "__func__", None), attributes, *attributes.values()]


def _global_draws() -> bytes:
    torch = sys.modules.get("torch")
    states = random.getstate(), np.random.get_state()  # noqa: NPY002
    return pickle.dumps([*states, torch and torch.get_rng_state().numpy().tobytes()])
