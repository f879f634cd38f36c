"""Making a counterexample of a bad episode, once it is seen to replay."""

from contextlib import suppress
from dataclasses import replace

import numpy as np

from vav_envs.control.actions import Actions
from vav_envs.control.borrowing import borrowed
from vav_envs.control.generators import global_states, seed_globals
from vav_envs.control.origin import Origin
from vav_envs.control.starts import Start
from vav_envs.errors import InputError
from vav_eval.adapters.interview import AgentError
from vav_eval.counterexample import Counterexample
from vav_eval.episodes.record import Episode
from vav_eval.search.correcting import correct, turning_point
from vav_eval.search.standard import Standard
from vav_eval.search.trials import Trials

_PROBE_STEPS = 20


def kept(trials: Trials, bad: Episode, standard: Standard) -> Counterexample | None:
    """None unless it can be saved and replayed."""
    try:
        actions = Actions.of(bad.actions)
    except TypeError:
        return None
    if not _replays(trials, bad):
        return None
    is_low = standard.is_low(bad.score) or (not bad.faults and bad.score < standard.goal)
    return Counterexample(
        bad.seed,
        actions,
        bad.score,
        turning_point(bad),
        draws=bad.start.draws,
        origin=Origin.of(trials.env, bad.begun.base_observation),
        uses_globals=_uses_globals(trials, bad),
        ending=bad.ending,
        last_reward=float(bad.rewards[-1]),
        events=tuple(sorted(name for name, happens in bad.faults if happens)),
        lacks=tuple(sorted(name for name, happens in bad.faults if not happens)),
        bar=(bad.score + standard.goal) / 2 if is_low else None,
        is_typical=standard.usual < standard.required,
        rarity=bad.begun.rarity,
        luck=bad.start.luck,
        luck_step=trials.replay(bad.start, bad.actions).drawn.first_step
        if bad.start.luck
        else None,
    )


def corrected(
    trials: Trials,
    bad: Episode,
    example: Counterexample,
    goal: float,
    steps: int,
    rng: np.random.Generator,
) -> Counterexample:
    try:
        found, tried = correct(trials, bad, goal, steps, rng)
    # Off its own path, the agent or the env may raise. A space of the user's may give no samples.
    except (AgentError, InputError, NotImplementedError):
        return example
    if found is None or not _replays(trials, found.better):
        return replace(example, tried=tried)
    score, gained = found.better.score, found.better.score > bad.score
    return replace(
        example,
        step=found.step,
        better_actions=Actions.of(found.better.actions),
        better_score=score,
        bar=(bad.score + score) / 2 if gained and example.bar is not None else None,
        correction=found.correction,
        tried=tried,
        uses_globals=example.uses_globals or _uses_globals(trials, found.better),
    )


def probe(trials: Trials, rng: np.random.Generator) -> tuple[int | None, bool]:
    """The number of draws in a ``reset``, if they can be held, and whether episodes replay."""
    seed, longest = int(rng.integers(2**31)), trials.longest
    trials.longest = min(longest, _PROBE_STEPS)
    try:
        with suppress(InputError):
            if (count := _draws_if_replayed(trials, Start(seed, ()))) is not None:
                return count, True
        return None, _draws_if_replayed(trials, Start(seed)) is not None
    finally:
        trials.longest = longest


def _draws_if_replayed(trials: Trials, start: Start) -> int | None:
    with borrowed(trials.env, disturb=True):
        one = trials.run(start)
        other = trials.replay(start.reseeded(1), ())
        count = max(len(each.start.draws or ()) for each in (one, other))
        again = [trials.replay(one.start, one.actions)]
        if start.draws is not None and not count:
            # Either every start is the same, or they come from the seed in some other way.
            again += [trials.replay(Start(one.seed + n), ()) for n in (0, 1)]
    same_start = all(each.begun.base_observation == one.begun.base_observation for each in again)
    return count if same_start and _agree(one, again[0]) else None


def _replays(trials: Trials, trial: Episode) -> bool:
    """After other episodes, and in a physics world that is as new."""
    try:
        used = trials.replay(trial.start, trial.actions)
        with borrowed(trials.env, disturb=True):
            new = trials.replay(trial.start, trial.actions)
    except InputError:
        return False
    return _agree(trial, used) and _agree(trial, new)


def _uses_globals(trials: Trials, trial: Episode) -> bool:
    trials.replay(trial.start, trial.actions)
    after = global_states()
    seed_globals(trial.seed)
    return after != global_states()


def _agree(one: Episode, other: Episode) -> bool:
    same_end = (one.ending, one.faults, len(one.rewards)) == (
        other.ending,
        other.faults,
        len(other.rewards),
    )
    return same_end and np.allclose(one.rewards, other.rewards, rtol=1e-9, atol=1e-12)
