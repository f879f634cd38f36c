"""Which failures an agent could not help, as it is not shown which world it is in.

A world's optimum knows the layout. Where that knowledge matters, a failure stands only against a
rival: one policy of the observation alone, for all the worlds, that does better over them.
"""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from hashlib import blake2b
from itertools import chain

import numpy as np

from vav_envs.arrays import Bools, Floats, Ints
from vav_envs.errors import InputError
from vav_envs.tabular.choices import as_chances
from vav_envs.tabular.dynamics import Policy
from vav_envs.tabular.following import observation_key
from vav_envs.tabular.model import TabularModel
from vav_envs.tabular.observed import improved
from vav_envs.tabular.optimum import Optimum
from vav_envs.tabular.problem import Problem
from vav_eval.across.layouts import look_alike
from vav_eval.across.sources import Site
from vav_eval.across.verify_one import Examiner, Found, Visit
from vav_eval.search.confirming import by_luck
from vav_eval.world import World, open_world

_WORLDS, _STATES = 100, 200_000
"""The most worlds, and about the most states, that are held at once."""
_LOOK_ALIKES, _COMPARED, _ROUNDING = 3, 500, 1e-7
_BOTH_HALVES = 5
"""The halves teach each other's rivals, so their gains are not independent. The level of the test
is divided by this, which keeps its errors under the stated rate in simulation."""

Rival = dict[bytes, Floats]
"""The chances of the actions, for each observation that it knows."""


@dataclass(frozen=True, eq=False)
class Opened:
    """A world with its model, and the agent's policy (S, A) there if it was audited."""

    site: Site
    visit: Visit
    world: World
    audited: Floats | None = None

    @cached_property
    def shown(self) -> list[bytes]:
        """What the agent is given in each reachable state, in a few bytes."""
        model, allowed = self.world.finite, self.world.optimum.problem.allowed
        looks = model.states if model.lookalikes is None else model.lookalikes[model.states]
        keys = {
            state: blake2b(
                observation_key(model.observation(state)) + allowed[state].tobytes(), digest_size=12
            ).digest()
            for state in np.unique(looks).tolist()
        }
        return [keys[state] for state in looks.tolist()]

    @property
    def policy(self) -> Floats:
        """What a rival does where it knows no better: as the agent does, or else anything."""
        allowed = self.world.optimum.problem.allowed
        if self.audited is not None:
            return self.audited
        return allowed / allowed.sum(axis=1, keepdims=True).clip(min=1)

    def regret_of(self, rival: Rival) -> float:
        policy, optimum = self.policy.astype(float), self.world.optimum
        for state, key in zip(self.world.finite.states.tolist(), self.shown, strict=True):
            policy[state] = rival.get(key, policy[state])
        return optimum.worth.lead_over(optimum.problem.worth(policy))

    def gain_of(self, rival: Rival) -> float:
        """Over the agent. It is 0 where either's regret is not known."""
        own = self.visit.least_regret if self.audited is None else self.regret_of({})
        gain = own - self.regret_of(rival)
        return gain if abs(gain) > _ROUNDING * self.world.optimum.worth.size else 0.0


@dataclass(eq=False)
class Layouts:
    """The worlds of a survey that have models."""

    examiner: Examiner
    found: Sequence[Found]
    are_drawn: bool
    """They are a sample, and not all that the verdict speaks of."""

    @cached_property
    def held(self) -> list[Opened]:
        """The first few."""
        held, states = list[Opened](), 0
        for opened in self._opened():
            held.append(opened)
            if (states := states + opened.visit.n_states) > _STATES or len(held) == _WORLDS:
                break
        return held

    @cached_property
    def clash(self) -> bool:
        """Some observation needs one action in one world, and another in another."""
        right: dict[bytes, int] = {}
        for opened in self._witnesses() if self.are_drawn else self._all():
            own: dict[bytes, int] = defaultdict(int)
            optimal = opened.world.optimum.optimal[opened.world.finite.states]
            for key, actions in zip(opened.shown, _as_bits(optimal), strict=True):
                own[key] |= actions
            for key, actions in own.items():
                right[key] = right.get(key, actions) & actions
                if actions and not right[key]:
                    return True
        return False

    def excused(self, confidence: float) -> list[Site]:
        """The worlds that fail against their optimum, but against no rival."""
        blamed = [(site, visit) for site, visit in self.found if visit.by_optimum]
        if not (blamed and self.clash):
            return []
        if not self.are_drawn:
            rivals = [_rival(self.held)]
        elif _need_no_sight(self.held) and _need_no_sight([*self._witnesses()]):
            # What is hidden matters only in states that good play never meets.
            return [site for site, visit in blamed if not visit.least_regret > 0]
        else:  # A rival may know a sample by heart, so each plays in the half that it has not seen.
            rivals = [_rival(self.held[1::2]), _rival(self.held[::2])]
        gains = {
            each.site: each.gain_of(rivals[number % len(rivals)])
            for number, each in enumerate(self._all())
        }
        uneven = np.array([gain for gain in gains.values() if gain]).clip(-1e100, 1e100)
        is_better = uneven.sum() > _ROUNDING * abs(uneven).sum()
        if is_better and self.are_drawn:
            rng = np.random.default_rng(self.examiner.settings.seed)
            is_better = by_luck(uneven[:_COMPARED], rng) <= (1 - confidence) / _BOTH_HALVES
        epsilon = self.examiner.settings.epsilon
        return [site for site, _ in blamed if not (is_better and gains[site] > epsilon)]

    def _opened(self, skipped: int = 0) -> Iterator[Opened]:
        for site, visit in [each for each in self.found if each[1].has_model][skipped:]:
            report = self.examiner.report(site, visit)
            yield Opened(site, visit, report.world, report.audit.policy if report.audit else None)

    def _all(self) -> Iterator[Opened]:
        return chain(self.held, self._opened(len(self.held)))

    def _witnesses(self) -> Iterator[Opened]:
        yield from self.held
        yield from self._look_alikes

    @cached_property
    def _look_alikes(self) -> list[Opened]:
        """Where starts vary widely, a sample holds no two that look the same."""
        found = []
        for each in [each for each in self.held if each.visit.by_optimum][:_LOOK_ALIKES]:
            with suppress(InputError):
                if self.are_drawn and (env := look_alike(each.world.env)):
                    world = open_world(env, self.examiner.weights, self.examiner.gamma)
                    found += [Opened(each.site, each.visit, world)] * (world.model is not None)
        return found


def _as_bits(actions: Bools) -> list[int]:
    return [int.from_bytes(row.tobytes()) for row in np.packbits(actions, axis=1)]


def _need_no_sight(worlds: Sequence[Opened]) -> bool:
    """One policy of the observation is as good, from the start of each, as that world's own."""
    rival, optima = _rival(worlds), [each.world.optimum for each in worlds]
    return all(
        each.regret_of(rival) <= best.value - best.attainable + _ROUNDING * best.worth.size
        for each, best in zip(worlds, optima, strict=True)
    )


def _rival(worlds: Iterable[Opened]) -> Rival:
    """The best policy that is found for being put in any one of them, unannounced."""
    groups, rival = defaultdict(list), Rival()
    for each in worlds:
        groups[each.world.finite.n_actions].append(each)
    for count, group in groups.items():
        shown = [key for each in group for key in each.shown]
        model = _joined([each.world for each in group], shown)
        optimum = Optimum(problem := Problem(model, np.ones(1), group[0].world.gamma))
        own = np.full((model.n_states, count), 1 / count)
        own[model.states] = np.vstack([each.policy[each.world.finite.states] for each in group])
        found = improved(problem, model.compact(own), optimum.worth), optimum.actions
        best = max(found, key=lambda policy: _value(problem, policy))
        rival |= zip(shown, as_chances(best[model.states], count), strict=True)
    return rival


def _value(problem: Problem, policy: Policy) -> float:
    return float(np.nan_to_num(problem.worth(policy).value, nan=-np.inf))


def _joined(worlds: Sequence[World], shown: list[bytes]) -> TabularModel:
    """One model that starts in any of them, and whose one feature is the tester's reward."""
    models = [world.finite for world in worlds]

    def renumbered(parts: list[Ints], sizes: list[int]) -> Ints:
        firsts = np.cumsum([0, *sizes[:-1]])
        return np.concatenate([part + first for part, first in zip(parts, firsts, strict=True)])

    reachable = np.concatenate([model.reachable for model in models])
    views = np.full(len(reachable), len(shown))
    views[reachable] = np.unique(np.array(shown), return_inverse=True)[1]
    rewards = [world.finite.feature_vectors @ world.weights for world in worlds]
    has_masks = any(model.action_masks is not None for model in models)
    return TabularModel(
        np.cumsum(np.concatenate([[0], *(np.diff(model.offsets) for model in models)])),
        renumbered([m.next_states for m in models], [m.n_states for m in models]),
        np.concatenate([model.probabilities for model in models]),
        np.concatenate([model.terminated for model in models]),
        renumbered([model.feature_ids for model in models], [*map(len, rewards)]),
        np.concatenate(rewards)[:, None],
        np.concatenate([model.start for model in models]) / len(models),
        ("reward",),
        np.ones(1),
        worlds[0].gamma,
        models[0].action_names,
        action_masks=np.vstack([w.optimum.problem.allowed for w in worlds]) if has_masks else None,
        time_limit=max((model.time_limit for model in models if model.time_limit), default=None),
        views=views,
    )
