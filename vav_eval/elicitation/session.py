"""Asking a person one question after another."""

from collections import deque
from collections.abc import Callable, Sequence
from dataclasses import replace
from numbers import Integral
from typing import Any

import numpy as np

from vav_envs.arrays import Floats, Ints
from vav_envs.errors import InputError, unknown
from vav_envs.files import PathLike
from vav_envs.planning import Source
from vav_envs.trajectory import Trajectory
from vav_eval.adapters.interview import AgentError, Interview
from vav_eval.elicitation.choosing import (
    CANDIDATES,
    CHOOSERS,
    GUESSING,
    information_gain,
    informative_together,
)
from vav_eval.elicitation.log import Header, Log
from vav_eval.elicitation.posterior import Posterior, typical_length
from vav_eval.elicitation.preferences import MAX_ANSWERS, Pair, Preference, Preferences
from vav_eval.elicitation.sources import (
    Played,
    as_agents,
    check_none_left_out,
    check_source,
    open_for_people,
    source_for,
)
from vav_eval.queries import Queries
from vav_eval.world import World
from vav_eval.world.settings import Settings

_ENOUGH_DEGREES = 10
_ENOUGH_BITS = 0.01
_REMEMBERED = 20


def elicit(
    env: Any,
    person: Any,
    questions: int = 100,
    *,
    method: str = "information-gain",
    log: PathLike | None = None,
    seed: int = 0,
    agents: Sequence[Any] | None = None,
    trust: bool = False,
    read_as: str | Sequence[str] | None = None,
) -> Preferences:
    """Ask a person to compare pairs of trajectories, each chosen in the light of earlier answers.

    Args:
        env: An env with features or a finite model, or its id.
        person: Anything with ``prefer(first, second)``, which returns 1 for the first, −1 for the
            second, or 0 for about equal.
        questions: How many answers to collect, counting those already in the log.
        method: ``"information-gain"``; volume removal in batches, by ``"greedy"``, ``"medoids"``,
            ``"boundary-medoids"`` or ``"successive-elimination"``; or ``"random"``.
        log: A ``.jsonl`` file that takes each answer as it is given, and is resumed if it exists.
        seed: For the choice of questions.
        agents: Where VAV cannot plan, the pairs are episodes of these agents and of random play.
            Each is anything that ``verify`` takes.
        trust: Allow unpickling an agent's file, which can run code from it.
        read_as: How to read their outputs, as in ``verify``.
    """
    if not callable(getattr(person, "prefer", None)):
        raise InputError(
            f"A person needs prefer(first, second), and a {type(person).__name__} has none."
        )
    world = open_for_people(env)
    check_request(world, questions, method, seed)
    source = source_for(world, agents, seed=seed, trust=trust, read_as=read_as)
    with Log(Header(env=world.name, features=world.feature_names), log) as record:
        Session(world, record, method, seed, source).ask(person, questions)
        return replace(record.contents.preferences, agents=as_agents(agents))


def check_request(world: World, questions: int, method: str, seed: int) -> None:
    """Refuse bad arguments before a log is made."""
    if not (isinstance(questions, Integral) and 0 <= questions <= MAX_ANSWERS):
        raise InputError(
            f"questions must be a whole number from 0 to {MAX_ANSWERS:,}, but got {questions!r}."
        )
    if method not in CHOOSERS:
        raise unknown("way to choose questions", method, CHOOSERS)
    Settings(seed=seed)
    check_source(world)


class Session:
    """The state of an elicitation. The log is the truth, and the rest is worked out from it."""

    def __init__(
        self, world: World, log: Log, method: str, seed: int, source: Source | None = None
    ) -> None:
        self.world = world
        self.log = log
        self._method = method
        self._rng = np.random.default_rng([seed, len(self)])
        source = source or source_for(world, seed=seed)
        names = source.names if isinstance(source, Played) else ()
        if not names:
            check_none_left_out(log.contents.agents)
        self._pool, self._played = source.pool(), isinstance(source, Played)
        log.add_agents(names)
        self._features = np.array([[side.features for side in group] for group in self._pool])
        self._typical = self._candidates()[1][:500]
        scale = typical_length(self._typical)
        self._prior = Posterior.prior(len(world.feature_names), scale, self._rng)
        self._posteriors: deque[Posterior] = deque(maxlen=_REMEMBERED)
        self._queue: deque[Pair] = deque()

    def __len__(self) -> int:
        return len(self.log.contents.answers)

    @property
    def posterior(self) -> Posterior:
        # Answers may have been taken back, or changed by a later file.
        choices = [answer.choice for answer in self.log.contents.answers]
        while self._posteriors and (
            (known := self._posteriors[-1].choices.tolist()) != choices[: len(known)]
        ):
            self._posteriors.pop()
        latest = self._posteriors[-1] if self._posteriors else self._prior
        if len(latest.choices) < len(self):
            answers = tuple(self.log.contents.answers[len(latest.choices) :])
            new = Preferences(answers, self.world.feature_names)
            latest = latest.updated(new.differences, new.choices, self._rng)
            self._posteriors.append(latest)
        return latest

    def has_enough(self) -> bool:
        """More answers would add little: the weights are pinned down, or no question would help."""
        posterior = self.posterior
        gain = information_gain(posterior, self._typical, 200).max()
        is_known = posterior.spread <= _ENOUGH_DEGREES or gain < _ENOUGH_BITS
        return bool(is_known and posterior.guessing <= GUESSING)

    def question(self) -> Pair:
        """The pair to show. It stays the same until it is answered."""
        if not self._queue:
            places, differences = self._candidates()
            # Among so few episodes, one close call would be asked over and over.
            if self._played and len(left := _unseen(differences, self.posterior.differences)):
                places, differences = places[left], differences[left]
            for group, first, second in places[CHOOSERS[self._method](self.posterior, differences)]:
                self._queue.append((self._pool[group][first], self._pool[group][second]))
        return self._queue[0]

    def batch(self, count: int) -> list[Pair]:
        """Questions to hand out together. None has an answer, so a small world may have fewer."""
        places, differences = self._candidates(max(CANDIDATES, 3 * count))
        left = _unseen(differences, self.log.contents.preferences.differences)
        if self._method == "information-gain" and len(left):
            chosen = left[informative_together(self.posterior, differences[left], count, self._rng)]
        else:
            chosen = left[:0]
            while len(chosen) < count and len(left):
                more = CHOOSERS[self._method](self.posterior, differences[left])
                chosen, left = np.append(chosen, left[more]), np.delete(left, more)
        return [(self._pool[g][a], self._pool[g][b]) for g, a, b in places[chosen[:count]]]

    def answer(self, choice: int) -> None:
        self.log.add_answer(Preference(*self.question(), choice))
        self._queue.popleft()

    def undo(self) -> None:
        """Take back the last answer, if it was given here, and ask its question again."""
        if not self.log.contents.can_undo:
            return
        undone = self.log.undo_answer()
        while self._posteriors and len(self._posteriors[-1].choices) > len(self):
            self._posteriors.pop()
        self._queue.clear()
        # A log may come from another map of the same name, whose sides cannot be drawn here.
        if (first := self._pooled(undone.first)) and (second := self._pooled(undone.second)):
            self._queue.append((first, second))

    def ask(
        self, person: Any, total: int, progress: Callable[[int, int], None] | None = None
    ) -> None:
        """Put questions to anything with ``prefer``, until there are ``total`` answers."""
        interview = Interview(Queries("the person", prefer=person.prefer), self.world, Settings())
        while len(self) < total:
            try:
                self.answer(interview.prefer(*self.question()))
            except AgentError as error:
                kept = f"; the earlier ones are in {self.log.path}" if self.log.path else ""
                raise InputError(
                    f"Question {len(self) + 1} got no usable answer{kept}: {error.__cause__}"
                ) from error.__cause__
            if progress:
                progress(len(self), total)

    def _pooled(self, side: Trajectory) -> Trajectory | None:
        """The pool's own copy of a side from the log."""
        places = np.argwhere(np.isclose(self._features, side.features, 1e-9, 0).all(axis=2))
        alike = [self._pool[group][place] for group, place in places]
        if side in alike:
            return side
        return next((own for own in alike if own.routes == side.routes), None)

    def _candidates(self, count: int = CANDIDATES) -> tuple[Ints, Floats]:
        places, differences = random_pairs(self._features, count, self._rng)
        if not len(places):
            raise InputError(
                f"There is nothing to ask in {self.world.name}: the episodes that were tried all "
                "have the same features."
            )
        return places, differences


def _unseen(differences: Floats, seen: Floats) -> Ints:
    """The rows of (m, k) differences that repeat no earlier one, and none that was ``seen``."""
    rows = (np.vstack([seen, differences]) / abs(differences).max()).round(9)
    # Either way round, a pair is one question.
    rows *= np.sign(rows[np.arange(len(rows)), abs(rows).argmax(axis=1)])[:, None]
    firsts = np.sort(np.unique(rows + 0.0, axis=0, return_index=True)[1]) - len(seen)
    return firsts[firsts >= 0]


def random_pairs(features: Floats, count: int, rng: np.random.Generator) -> tuple[Ints, Floats]:
    """Up to ``count`` pairs that differ, from a pool's (groups, size, k) features.

    Returns the group, the first and the second of each, and their differences.
    """
    groups, size, _ = features.shape
    group, first, second = places = rng.integers([[groups], [size], [size]], size=(3, count))
    differences = features[group, first] - features[group, second]
    differ = abs(differences).max(axis=1) > 1e-9 * abs(features).max()
    return places.T[differ], differences[differ]
