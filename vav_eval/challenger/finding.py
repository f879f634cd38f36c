"""Searching for a challenger, and confirming it."""

import math
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from vav_envs.arrays import Floats
from vav_envs.control.actions import allows
from vav_envs.control.starts import Start
from vav_envs.progress import Progress
from vav_eval.adapters.interview import Interview
from vav_eval.amendments import Amending, Amendment, Slots
from vav_eval.challenge import Challenger
from vav_eval.challenger.arena import OWN, Aim, Arena, Spent
from vav_eval.challenger.confirming import Lead, Terms, confirm
from vav_eval.challenger.saying import amendment_text
from vav_eval.challenger.searching import search
from vav_eval.episodes.record import Episode
from vav_eval.estimates.ranges import Range, known_range
from vav_eval.queries import Queries, Situations
from vav_eval.replay.tracing import Script
from vav_eval.world import World

SEED_STREAM = 0x6368616C


@dataclass(frozen=True)
class Effort:
    """The most for the search, and for the fresh pairs."""

    steps: float = 300_000
    episodes: float = 6_000
    steps_to_confirm: float = 200_000
    episodes_to_confirm: float = 20_000
    gives_up: bool = False
    """The search ends as soon as one race brings nothing."""


@dataclass(eq=False)
class Challenge:
    """How an attempt went."""

    epsilon: float | None = None
    """Where it was to decide that bar."""
    steps: int = 0
    """Those of the search."""
    best: Challenger | None = None
    """Whether or not its gain was confirmed. None if the search chose the agent itself."""
    lead: Lead | None = None
    script: Script | None = None
    """For a replay of it beside the agent."""
    earned: list[tuple[float, float]] = field(default_factory=list)
    """The score and the return of every episode that it played."""
    unconfirmed: bool = False
    """One was chosen, but too few pairs of whole episodes could be played."""

    @property
    def challenger(self) -> Challenger | None:
        return self.best if self.best and self.best.interval[0] > 0 else None


def find_challenger(
    interview: Interview,
    weights: Floats | None = None,
    effort: Effort = Effort(),
    *,
    epsilon: float | None = None,
    fair: Callable[[int], Sequence[Episode]] | None = None,
    found: Challenge | None = None,
) -> Challenge:
    """For an agent that acts, in an env that is ``lent``.

    Args:
        interview: Its settings give the seed, the confidence and the processes.
        weights: (k,) what the challenger is to earn. By default, the tester's.
        effort: The budget.
        epsilon: The pairs go on as long as they may show a gain above this.
        fair: Gives up to so many of the agent's ordinary episodes, which spares playing them.
        found: It is filled in as the work goes, since Ctrl-C may end that.
    """
    world, settings, found = interview.world, interview.settings, found or Challenge()
    found.epsilon = epsilon
    if not Slots.suit(world.action_space):
        return found
    aim = Aim(world.weights if weights is None else weights, gamma_of(world))
    arena = Arena(interview, aim, np.random.default_rng([settings.seed, SEED_STREAM]))
    found.earned = arena.earned
    with Progress("Seeking a challenger", "episodes") as progress:
        arena.on_episode = lambda: progress.show(arena.episodes, None)
        arena.allow(effort.steps, effort.episodes)
        amendment, found.steps = search(arena, gives_up=effort.gives_up)[-1].amendment, arena.steps
        if amendment is OWN:
            return found
        known = known_range(world.with_weights(aim.weights), aim.gamma)
        if settings.return_range and weights is None:
            known = Range(*settings.return_range)
        terms = Terms(epsilon, settings.confidence, known)
        arena.allow(effort.steps_to_confirm, effort.episodes_to_confirm)
        pairs = Pairs(arena, amendment, fair)
        found.lead = lead = pairs.confirm(terms)
    found.unconfirmed = lead is None
    if lead:
        found.best = pairs.challenger(lead)
        if found.challenger:
            found.script = pairs.script(lead.leads, ("The agent", "Challenger"))
    return found


def gamma_of(world: World) -> float:
    """A challenger is compared by score, unless the tester or the env gave a γ."""
    return 1.0 if world.objective.gamma_origin == "assumed" else world.gamma


@dataclass(eq=False)
class Pairs:
    """Episodes of the agent and of one amendment, from the same seeds."""

    arena: Arena
    amendment: Amendment
    fair: Callable[[int], Sequence[Episode]] | None = None
    played: list[tuple[Any, Any]] = field(default_factory=list)

    def confirm(self, terms: Terms, sign: int = 1) -> Lead | None:
        """Within the arena's budget. With a ``sign`` of -1, it is the agent's lead."""
        arena = self.arena
        terms = replace(terms, worst=arena.worst_lead if sign > 0 else 0.0)
        most = arena.affords() // (1 if self.fair else 2)
        lead = confirm(lambda count: sign * self._leads(count), most, 2 * arena.length, terms)
        worths = np.array([arena.aim.worth(each) for pair in self.played for each in pair])
        return None if lead and terms.known and len(terms.known.excludes(worths)) else lead

    def _leads(self, count: int) -> Floats:
        arena, done, worth = self.arena, len(self.played), self.arena.aim.worth
        with suppress(Spent):
            if self.fair:
                own: Sequence[Any] = self.fair(count)[done:]
                seeds = [episode.seed for episode in own]
            else:
                own = arena.play([OWN], seeds := arena.seeds(count - done), arena.aim.watch)
            others = arena.play([self.amendment], seeds, arena.aim.watch)
            for episode in filter(None, others if self.fair else [*own, *others]):
                episode.actions = None
            self.played += zip(own, others, strict=True)
        return np.array([worth(other) - worth(own) for own, other in self.played])

    def challenger(self, lead: Lead) -> Challenger:
        world, aim = self.arena.world, self.arena.aim
        gaps = np.mean([aim.counts(other) - aim.counts(own) for own, other in self.played], axis=0)
        return Challenger(
            amendment_text(world, self.amendment),
            float(lead.leads.mean()),
            (float(lead.interval.low), float(lead.interval.high)),
            len(lead.leads),
            world.by_feature(aim.weights * gaps),
            (lead.assumed.low, lead.assumed.high) if lead.assumed else None,
            aim.gamma == 1,
            self.amendment,
        ).acting(amended(self.arena.engine.interview, self.amendment))

    def script(self, leads: Floats, labels: tuple[str, str]) -> Script | None:
        """The pair whose lead is the nearest to the mean of those above 0."""
        seed = self.played[int(abs(leads - leads[leads > 0].mean()).argmin())][0].seed
        self.arena.allow(math.inf, 2)
        with suppress(Spent):
            own, other = self.arena.play([OWN, self.amendment], [seed])
            if own and other:
                same = [*map(np.array_equal, own.actions, other.actions)]
                turn = same.index(False) if False in same else None
                actions = [*own.actions], [*other.actions]
                return Script(Start(seed), actions, (own.score, other.score), turn, labels)
        return None


def amended(interview: Interview, amendment: Amendment) -> Queries:
    """The agent under an amendment, as an agent."""
    own, world = interview.queries, interview.world
    settings = replace(interview.settings, reference=None, counterexamples=None, events={})
    # It holds no env, and so can play in any.
    asker = Interview(own, replace(world, env=None), settings)
    amend, space = Amending(amendment, Slots(world.action_space)), world.action_space

    def actions(situations: Situations) -> list[Any]:
        masks = situations.action_masks
        asked = replace(situations, states=None, action_masks=masks if own.needs_masks else None)
        chosen = list(asker.act(asked, 1)[0])
        for row, observation in enumerate(situations.observations):
            other = amend(observation, chosen[row])
            if masks is None or allows(space, masks[row], other):
                chosen[row] = other
        return chosen

    return Queries(
        f"the challenger of {own.name}",
        actions,
        begin_episode=own.begin_episode,
        reseed=own.reseed,
        batched=own.batched or (own.repeatable and not own.has_memory),
        repeatable=own.repeatable and bool(own.actions) and not own.probabilities,
        needs_masks=True,
        has_statistics=own.has_statistics,
    )
