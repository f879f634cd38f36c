"""Episodes can be counted only if none depends on those before it. This finds out whether any does.

Early episodes are replayed after later ones. If they come out otherwise, the env has a memory or a
generator of its own, and replaying twice from one state tells which. If they come out the same, a
cursor or a curriculum may only have yet to show, so whatever has changed in the env is replaced by
an ``Unknown``, to see whether it has a say.
"""

import io
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, redirect_stdout, suppress
from copy import deepcopy
from dataclasses import dataclass
from itertools import accumulate
from typing import Any, Literal

import numpy as np

from vav_envs.control.atari import end_game
from vav_envs.control.borrowing import borrowed
from vav_envs.control.contents import contents, digest, is_users_own
from vav_envs.control.episode import at_random, moments
from vav_envs.control.lasting import HasASay, changed, marks, outside_mark, slots, unknown
from vav_envs.control.starts import Start
from vav_envs.control.taps import tapped
from vav_envs.errors import InputError
from vav_envs.layers import Env, layers
from vav_eval.episodes.batch import Stage
from vav_eval.episodes.player import Player
from vav_eval.episodes.record import Episode, Plan, mark_of

_STEPS, _WHOLE_STEPS = 256, 2_000
_RESETS, _FEW_STEPS, _MORE_SEEDS = 16, 20, 2_000
_LONGEST_CYCLE, _WORK = 1_000, 1_100_000


@dataclass(frozen=True)
class Unalike:
    kind: Literal["memory", "outside", "rewound", "stuck", "differing"]
    """"outside" is a memory in a global, "rewound" one that a seed sets back, and "differing" the
    envs of a vector env."""
    names: tuple[str, ...] = ()
    """The slots that are to blame, as far as is known."""


class Witness:
    """Of a player's first episodes, in an env that is ``lent``."""

    def __init__(self, player: Player) -> None:
        names = player.interview.settings.event_names
        self._stage = Stage(player.interview, [(name, True) for name in names])
        self._env, self._early = self._stage.env, list(player.early)
        self._outside = outside_mark(self._env)
        self._first = self._replayed(_STEPS)
        self._marks = self._look()

    def memory(self) -> Unalike | None:
        """As far as it shows in what has been played since."""
        again, now = self._replayed(_STEPS), self._look()
        names = changed(self._marks, now)
        if again == self._first == self._as_played(_STEPS, again):
            found = slots(self._env, outside=True)  # An iterator may have moved unseen.
            names += [n for n in found if isinstance(found[n].value, Iterator) and n not in names]
            names = self._with_a_say(names) if names else names
            return Unalike("memory", tuple(names)) if names else None
        outside_moved = outside_mark(self._env) != self._outside
        one, other = (self._apart(lambda: self._replayed(_STEPS)) for _ in range(2))
        cursors = [name for name in self._cursors(seeded=True) if self._is_read(name, seeded=True)]
        if cursors or (one == other and not outside_moved):
            return Unalike("memory", tuple(cursors or names))
        return Unalike("outside") if outside_moved else None

    def seed_fault(self) -> Unalike | None:
        """Where ``reset(seed=...)`` gives other episodes than ``reset()`` would."""
        if is_stuck(self._env):
            return Unalike("stuck")
        if not _has_users_code(self._env):
            return None
        with suppress(InputError):  # An env may refuse a random action.
            names = [
                name
                for name in self._cursors(seeded=False)
                if self._is_read(name, seeded=False) and not self._is_read(name, seeded=True)
            ]
            return Unalike("rewound", tuple(names)) if names else None
        return None

    def cycle(self, names: Sequence[str]) -> list[dict[str, Any]]:
        """The values through which each ``reset`` takes these slots in turn, if that is all."""
        env, values, order = self._env, [], list[Any]()
        held = [slot.value for name, slot in slots(env, outside=True).items() if name in names]
        outside = not slots(env).keys() >= set(names)  # Looking there takes far longer.
        longest = min(_LONGEST_CYCLE, _WORK // digest(contents(held, in_code=False)).work)
        for seed in range(2 * longest + _RESETS):
            _sample(self._env, seed, 0)
            order.append(marks(env, names, outside=outside))
            if order[0] not in order[1:]:
                if len(order) > longest or len(order[0]) < len(names):
                    return []
                try:
                    now = slots(env, outside=outside)
                    values.append({name: deepcopy(now[name].value) for name in names})
                except TypeError:  # A file or a generator.
                    return []
            elif order[-1] != order[-1 - len(values)]:
                return []
            elif len(order) >= 2 * len(values) + _RESETS:
                break
        for count, episode in enumerate(self._early, len(order)):  # No step may move them on.
            self._replay(episode, episode.length)
            if marks(env, names, outside=True) != order[count % len(values)]:
                return []
        return values if len(values) > 1 else []

    def _look(self) -> dict[str, Any]:
        return marks(self._env, outside=True)

    def _replayed(self, steps: int) -> list[Any]:
        """The early episodes that fit in so many steps. For a close look, two whole ones."""
        begun = [0, *accumulate(episode.length for episode in self._early)]
        fewest = 1 if steps == _STEPS else 2
        chosen = (self._early * 2)[: max(fewest, sum(at < steps for at in begun[:-1]))]
        return [self._replay(each, steps if fewest == 1 else each.length) for each in chosen]

    def _replay(self, episode: Episode, steps: int) -> Any:
        count, stage = min(steps, episode.length), self._stage
        plan = Plan(episode.start, count, list(episode.actions), with_agent=False, traced=count + 1)
        try:
            (again,) = stage.play([stage.episode(plan)])
        except InputError:  # The actions do not suit the episode that came.
            return None
        return again.rewards.tolist(), again.noted(count), again.seen

    def _as_played(self, steps: int, replays: list[Any]) -> list[Any]:
        """What they paid at first. Their observations were not kept, so the replays' stand in."""
        return [
            (
                episode.rewards[:steps].tolist(),
                episode.noted(steps),
                replay and replay[-1],
            )
            for episode, replay in zip(self._early, replays, strict=False)
        ]

    def _cursors(self, *, seeded: bool) -> list[str]:
        """The numbers, queues and iterators that differ from one episode to another."""
        looks = []
        for count, episode in enumerate((self._early * 3)[:3]):
            self._replay(episode, _STEPS) if seeded else _sample(self._env, None, count)
            looks.append(self._look())
        found, names = (
            slots(self._env, outside=True),
            {n for each in looks for n in changed(each, looks[-1])},
        )
        return sorted(name for name in names if found[name].may_be_cursor)

    def _is_read(self, name: str, *, seeded: bool) -> bool:
        def play() -> None:
            with unknown(self._env, name, None):
                self._replayed(_WHOLE_STEPS) if seeded else _sample(self._env, None, _FEW_STEPS)

        return self._apart(play) is HasASay

    def _with_a_say(self, names: list[str]) -> list[str]:
        """A cache has none. It is known by gaining nothing from an episode that it has seen."""
        expected, before = self._replayed(_WHOLE_STEPS), self._look()
        self._replayed(_WHOLE_STEPS)
        moving, found = changed(before, self._look()), slots(self._env, outside=True)
        return [
            name
            for name in names
            if name in found
            and (name in moving or found[name].may_be_cursor)
            and self._sways(name, expected)
        ]

    def _sways(self, name: str, expected: Any) -> bool:
        def play(answer: bool) -> list[Any]:
            with unknown(self._env, name, answer):
                return self._replayed(_WHOLE_STEPS)

        return any(self._apart(play, answer) != expected for answer in (False, True))

    def _apart(self, play: Callable[..., Any], *arguments: Any) -> Any:
        """What it gives or raises, on a copy of the env's state."""
        with borrowed(self._env, disturb=True), redirect_stdout(io.StringIO()):
            try:
                return play(*arguments)
            except HasASay:
                return HasASay


def is_stuck(env: Env) -> bool:
    """Every seed gives one episode, and ``reset()`` gives others."""
    with suppress(InputError):  # An env may refuse a random action.
        for steps in (0, _FEW_STEPS) if _has_users_code(env) else ():
            first = _sample(env, 0, steps)
            if all(_sample(env, seed, steps) == first for seed in range(1, _RESETS)):
                others = sum(_sample(env, None, steps) != first for _ in range(_RESETS))
                # What is merely rare comes with more seeds too.
                seeds = range(_RESETS, _RESETS + _MORE_SEEDS // max(others, 1) ** 2)
                if others and all(_sample(env, seed, steps) == first for seed in seeds):
                    return True
    return False


def _has_users_code(env: Env) -> bool:
    return any(is_users_own(type(layer)) for layer in layers(env))


def _sample(env: Env, seed: int | None, steps: int) -> int:
    """A mark of the beginning of an episode, with the same random actions each time."""
    end_game(env)
    played = moments(env, at_random(env), Start(seed), steps)
    return mark_of([mark_of(now.observation, now.rewards[-1:]) for now in played])


def why_unalike(player: Player) -> Unalike | None:
    """All the checks at once, after its episodes."""
    if player.world.differing:
        return Unalike("differing", player.world.differing)
    if player.world.model is not None or not player.early:
        return None
    witness = Witness(player)
    return witness.memory() or witness.seed_fault()


@contextmanager
def shuffled(env: Env, cycle: list[dict[str, Any]]) -> Iterator[None]:
    """Meanwhile each episode's seed draws its place in the cycle, so that episodes are alike."""

    def reset(real: Callable[..., Any], *, seed: int | None = None, **options: Any) -> Any:
        found = slots(env, outside=True)
        for name, value in cycle[
            np.random.default_rng([seed or 0, 1]).integers(len(cycle))
        ].items():
            found[name].put(deepcopy(value))
        return real(seed=seed, **options)

    with tapped(env, "reset", reset):
        yield
