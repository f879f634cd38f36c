"""Checking a table against steps that the env really takes."""

import random
from collections import Counter
from collections.abc import Hashable

import numpy as np
from scipy.special import bdtr, bdtrc

from vav_envs.reading.table import Mismatch, Outcome, Table, Witness

_FALSE_ALARM = 1e-9
"""The chance that a right table is rejected for its probabilities."""
_EPISODE_STEPS = 100
_LONG_EPISODE_STEPS = 1_200
_MAX_SEEKING_WORK = 1_000_000


class Tally:
    """Holds each sampled step against a table, and counts how often each outcome came."""

    def __init__(self, table: Table) -> None:
        self.table = table
        self.starts: Counter[int] = Counter()
        self.counts: dict[tuple[int, int], list[int]] = {}

    def add(self, state: int, action: int, seen: Outcome) -> int:
        """The position of the outcome among those of its action."""
        listed = self.table.rows[state][action]
        for position, outcome in enumerate(listed):
            if outcome.matches(seen):
                self.counts.setdefault((state, action), [0] * len(listed))[position] += 1
                return position
        raise Mismatch(
            f"in state {state}, action {action} sometimes {seen}, which it should never do"
        )

    def check_frequencies(self) -> None:
        """Binomial tests of each outcome, and of outcomes pooled by position and probability."""
        hits: Counter[tuple[str, float, Hashable]] = Counter()
        trials: Counter[tuple[str, float, Hashable]] = Counter()
        for (state, action), counts in self.counts.items():
            listed = self.table.rows[state][action]
            chances = [0.0] * len(listed)
            for outcome in listed:
                alike = next(i for i, other in enumerate(listed) if other.matches(outcome))
                chances[alike] += outcome.probability
            for position, chance in enumerate(chances):
                if 0 < chance < 1:
                    own = (
                        f"in state {state}, the outcome of action {action} that {listed[position]}"
                    )
                    for key in ((own, chance, None), ("a kind of outcome", chance, position)):
                        hits[key] += counts[position]
                        trials[key] += sum(counts)
        keys = list(trials)
        observed = np.array([[hits[key], trials[key]] for key in keys], dtype=int).reshape(-1, 2)
        odd = oddest(observed[:, 0], observed[:, 1], np.array([key[1] for key in keys]))
        if odd is not None:
            what, chance, _ = keys[odd]
            raise Mismatch(
                f"{what} should have probability {chance:.4g}, but came {observed[odd, 0]:,} "
                f"times in {observed[odd, 1]:,}"
            )


def oddest(hits: np.ndarray, trials: np.ndarray | int, chances: np.ndarray) -> int | None:
    """The index of a count that is too far from its expectation to be chance, if there is one."""
    if not len(hits):
        return None
    chances = chances.clip(0, 1)
    tails = np.minimum(bdtr(hits, trials, chances), bdtrc(hits - 1, trials, chances))
    return int(tails.argmin()) if tails.min() < _FALSE_ALARM / (2 * len(hits)) else None


def check_by_walking(witness: Witness, tally: Tally, n_steps: int) -> None:
    """Random episodes from fresh seeds, and then a long one, which brings out counters."""
    rng = random.Random(0)
    episode = 0
    while n_steps > 0:
        n_steps -= 1 + _walk(witness, tally, rng, episode, _EPISODE_STEPS, cautious=episode % 2 > 0)
        episode += 1
    _walk(witness, tally, rng, episode, _LONG_EPISODE_STEPS, cautious=True)
    tally.check_frequencies()
    start = tally.table.start
    counts = np.bincount(list(tally.starts.elements()), minlength=len(start))
    if (state := oddest(counts, int(counts.sum()), start)) is not None:
        raise Mismatch(
            f"{counts[state]:,} of {counts.sum():,} episodes started in state {state}, which "
            f"should have probability {start[state]:.4g}"
        )


def walk_to_every_pair(witness: Witness, tally: Tally) -> None:
    """Steer by the table to each action that has not been tried, as far as a budget allows."""
    rows = tally.table.rows
    state: int | None = None
    plan: dict[int, int] = {}
    work = 0
    while len(tally.counts) < len(rows) * witness.n_actions and work < _MAX_SEEKING_WORK:
        work += 10
        if state is None:
            state = _begin(witness, tally, None)
        if state not in plan:
            plan, searched = _way_to_untried(tally, state)
            work += searched
        if not plan:
            state = None
            continue
        action = plan.pop(state)
        seen, truncated = witness.step(action)
        tally.add(state, action, seen)
        state = None if seen.terminated or truncated else seen.next_state


def _way_to_untried(tally: Tally, source: int) -> tuple[dict[int, int], int]:
    """The action for each state on a shortest way, if there is one, and the states searched."""
    parents: dict[int, tuple[int, int] | None] = {source: None}
    queue = [source]
    for state in queue:
        for action, listed in enumerate(tally.table.rows[state]):
            if (state, action) not in tally.counts:
                plan = {state: action}
                while parent := parents[state]:
                    state = parent[0]
                    plan[state] = parent[1]
                return plan, len(queue)
            for outcome in listed:
                if not outcome.terminated and outcome.next_state not in parents:
                    parents[outcome.next_state] = state, action
                    queue.append(outcome.next_state)
    return {}, len(queue)


def _begin(witness: Witness, tally: Tally, seed: int | None) -> int:
    state = witness.reset(seed)
    if state not in tally.table.rows or not tally.table.start[state]:
        raise Mismatch(f"an episode started in state {state}, where none should")
    tally.starts[state] += 1
    return state


def _walk(
    witness: Witness, tally: Tally, rng: random.Random, seed: int, length: int, *, cautious: bool
) -> int:
    """One episode; returns its length. A cautious one avoids actions that may end it."""
    state = _begin(witness, tally, seed)
    everything = range(witness.n_actions)
    for steps in range(1, length + 1):
        row = tally.table.rows[state]
        safe = cautious and [a for a in everything if not any(o.terminated for o in row[a])]
        action = rng.choice(safe or everything)
        seen, truncated = witness.step(action)
        tally.add(state, action, seen)
        if seen.terminated or truncated:
            return steps
        state = seen.next_state
    return length
