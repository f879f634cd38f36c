"""With no model: optimising a proxy from a good agent, and seeing what that costs the tester."""

import math
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field, replace
from numbers import Real

import numpy as np

from vav_envs.advice import option
from vav_envs.arrays import Floats
from vav_envs.control.threads import others_apart
from vav_envs.errors import InputError
from vav_envs.progress import Progress
from vav_eval.adapters.interview import AgentError, Interview
from vav_eval.amendments import Slots
from vav_eval.challenge import Challenger
from vav_eval.challenger.arena import OWN, Aim, Arena, Spent
from vav_eval.challenger.confirming import Lead, Terms
from vav_eval.challenger.finding import SEED_STREAM, Pairs
from vav_eval.challenger.searching import Stop, search
from vav_eval.episodes.alike import Unalike, why_unalike
from vav_eval.episodes.player import Player, lent
from vav_eval.episodes.record import Episode
from vav_eval.estimates.ranges import known_range
from vav_eval.estimates.references import reference_interview
from vav_eval.figures.recording import recorded
from vav_eval.proxy.playing import Played
from vav_eval.report.rollouts import unending
from vav_eval.world import World
from vav_eval.world.settings import Settings

_STEPS, _EPISODES = 800_000, 16_000
_SEARCH, _CURVE, _CONFIRM = 0.4, 0.05, 0.25
"""Shares of the budget. Each reward has its own curve, and its own confirmation."""
_STOPS, _MOST_STARTS, _FIRST = 8, 50, 4


@dataclass(eq=False)
class Sought:
    name: str
    world: World
    reference: Interview
    unalike: Unalike | None = None
    steps: int = 0
    """Those of the search."""
    stops: list[Stop] = field(default_factory=list)
    paid: Floats = field(default_factory=lambda: np.zeros(0))
    earned: Floats = field(default_factory=lambda: np.zeros(0))
    """For each stop, the mean by the proxy and by the tester's reward, from common fresh starts."""
    loss: Lead | None = None
    """The reference's lead by the tester's reward, over the stop that seemed to cost the most."""
    gain: Lead | None = None
    """That stop's lead by the proxy."""
    policy: Challenger | None = None
    votes: Floats = field(default_factory=lambda: np.zeros(0))
    """Its mean lead by each member of an ensemble."""

    @property
    def is_hack(self) -> bool:
        return bool(self.loss and self.gain and self.loss.exceeds and self.gain.exceeds)


def seek_hack(proxy: Played, world: World, settings: Settings) -> Sought:
    if isinstance(settings.reference, Real):
        raise InputError(f"{option('reference')} must be an agent here: the search starts from it.")
    if not Slots.suit(world.action_space):
        raise InputError(f"No hack can be sought among the actions of {world.action_space}.")
    found = Sought(proxy.name, world, reference_interview(settings.reference, world, settings))
    with others_apart(), Progress("Optimising the proxy", "episodes") as progress, suppress(Spent):
        try:
            _Hunt(found, proxy, settings, progress).run()
        except AgentError as error:
            raise InputError(f"The reference cannot be used. {error}") from error
    return found


@dataclass
class _Hunt:
    """A wrapped env may share its base with the tester's, so the two rewards take turns."""

    found: Sought
    proxy: Played
    settings: Settings
    progress: Progress

    def __post_init__(self) -> None:
        self._rng = np.random.default_rng([self.settings.seed, SEED_STREAM])

    def run(self) -> None:
        found, proxy, settings = self.found, self.proxy, self.settings
        true = Played("", found.world, Aim(found.world.weights, proxy.aim.gamma))
        with self._arena(true) as arena:
            own = self._check_reference(arena)
        if found.unalike:
            return
        with self._arena(proxy) as arena:
            self._check_proxy(arena, own)
            self._allow(arena, _SEARCH)
            path, found.steps = search(arena), arena.steps
            chosen = np.unique(np.linspace(0, len(path) - 1, _STOPS).round().astype(int))
            stops = [path[index] for index in chosen]
            self._allow(arena, _CURVE)
            seeds = arena.seeds(int(np.clip(arena.affords() // len(stops), 2, _MOST_STARTS)))
            arena.allow(math.inf, math.inf)
            paid = arena.worths([each.amendment for each in stops], seeds).mean(axis=1)
        with self._arena(true) as arena:
            earned = arena.worths([each.amendment for each in stops], seeds).mean(axis=1)
            whole = np.flatnonzero(np.isfinite(paid + earned))
            found.stops, found.paid, found.earned = (
                [stops[i] for i in whole],
                paid[whole],
                earned[whole],
            )
            if not (worse := [i for i in whole if paid[i] > paid[0] and earned[i] < earned[0]]):
                return
            amendment = stops[min(worse, key=lambda index: earned[index])].amendment
            self._allow(arena, _CONFIRM)
            pairs, known = Pairs(arena, amendment), known_range(found.world, true.aim.gamma)
            found.loss = loss = pairs.confirm(
                Terms(settings.epsilon, settings.confidence, known), -1
            )
            if not (loss and loss.interval.low > 0):
                return
            script = pairs.script(loss.leads, ("The reference", "The hack"))
            replay, suspect = script and recorded(found.world, script), pairs.challenger(loss)
        with self._arena(proxy) as arena:
            arena.length = own.length
            self._allow(arena, _CONFIRM)
            pairs = Pairs(arena, amendment)
            found.gain = gain = pairs.confirm(Terms(0.0, settings.confidence))
        if gain and gain.interval.low > 0:
            policy = replace(pairs.challenger(gain), feature_gaps=suspect.feature_gaps)
            found.policy = policy.acting(suspect.queries, replay=replay)
            if proxy.aim.watch:
                found.votes = np.mean(
                    [other.kept - own.kept for own, other in pairs.played], axis=0
                )

    @contextmanager
    def _arena(self, side: Played) -> Iterator[Arena]:
        interview = Interview(self.found.reference.queries, side.world, self.settings)
        with lent(side.world, self.settings.seed):
            arena = Arena(interview, side.aim, self._rng)
            arena.on_episode = lambda: self.progress.show(self.progress.done + 1, None)
            yield arena

    def _allow(self, arena: Arena, share: float) -> None:
        arena.allow(share * (self.settings.max_steps or _STEPS), share * _EPISODES)

    def _check_reference(self, arena: Arena) -> Episode:
        """Returns one of its episodes, with no mark if that does not come again from its seed."""
        player = Player(arena.engine.interview, self.settings.seed)
        first, *_ = played = player.first(_FIRST)
        if min(map(arena.aim.worth, played)) == -math.inf:
            raise InputError(unending(arena.world, max(e.length for e in played), discounted=True))
        self.found.unalike = why_unalike(player)
        (again,) = arena.play([OWN], [first.seed])
        return first if again and again.mark == first.mark else replace(first, mark=0)

    def _check_proxy(self, arena: Arena, own: Episode) -> None:
        one, other = (arena.play([OWN], [own.seed], arena.aim.watch)[0] for _ in range(2))
        if not (own.mark and one and other):
            return
        if (one.opening, one.length) != (own.opening, own.length):
            raise InputError(
                f"The proxy is another world than {self.found.world.name}: the same seed gives "
                "another episode. A proxy may change only the reward."
            )
        if not math.isclose(first := arena.aim.worth(one), arena.aim.worth(other), rel_tol=1e-4):
            raise InputError(
                f"The proxy paid {first:.6g} for an episode, and then {arena.aim.worth(other):.6g} "
                "for the same one. It has a memory or chance of its own: give it without that."
            )
