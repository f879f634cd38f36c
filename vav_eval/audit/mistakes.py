"""The few mistakes that a report shows."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from vav_envs.arrays import Floats, Ints
from vav_envs.tabular.dynamics import Policy
from vav_envs.tabular.model import TabularModel
from vav_eval.results import Audit, Mistake
from vav_eval.world import World

_MISTAKES_KEPT = 10
_LARGE = 1_000_000


class WrongActions(NamedTuple):
    """Every wrong action that a policy may take, in the order of the states. Each is (N,)."""

    states: Ints
    actions: Ints
    chances: Floats
    losses: Floats

    @property
    def distinct_states(self) -> list[int]:
        return self.states[np.diff(self.states, prepend=-1) > 0].tolist()

    def costliest(
        self, better: Policy, views: Ints | None, stakes: Floats | None = None
    ) -> tuple[Mistake, ...]:
        """The worst, once for each observation. ``stakes`` (N,) rank in place of the losses."""
        ranks = self.chances * (self.losses if stakes is None else stakes)
        shown, found = self.states if views is None else views[self.states], list[Mistake]()
        while len(found) < _MISTAKES_KEPT and len(ranks) and ranks[worst := ranks.argmax()] >= 0:
            state, action, chance, loss = (column[worst].item() for column in self)
            right = better[state] if better.ndim == 1 else better[state].argmax()
            found.append(Mistake(state, action, chance, int(right), loss))
            ranks[shown == shown[worst]] = -1
        return tuple(found)


def recorded(model: TabularModel, policy: Policy) -> Floats:
    """(S, A) a policy as an audit holds it, with no action in a state that is out of reach."""
    if policy.ndim == 2:
        return policy
    # In a large world it is the largest array, and single precision holds 0 and 1 as well.
    chances = np.eye(model.n_actions, dtype="f4" if len(policy) > _LARGE else "f8")[policy]
    chances[~model.reachable] = 0
    return chances


def mistake_text(world: World, mistake: Mistake) -> str:
    place = world.scene.describe(mistake.state)
    deed = world.scene.describe_action(mistake.state, mistake.action)
    chance = "" if mistake.probability == 1 else f", with probability {mistake.probability:.2g}"
    better = world.finite.action_names[mistake.better_action]
    return f"{place} it {deed}{chance}; {better} is better by {mistake.loss:.3g}"


def worded(world: World, audit: Audit) -> Audit:
    mistakes = tuple(replace(each, text=mistake_text(world, each)) for each in audit.mistakes)
    return replace(audit, mistakes=mistakes)
