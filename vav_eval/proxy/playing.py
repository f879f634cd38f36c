"""What a proxy pays for real episodes, where there is no model to tabulate it in."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from vav_envs.arrays import Floats
from vav_envs.control.episode import copied
from vav_envs.errors import InputError
from vav_envs.trajectory import Step
from vav_eval.challenger.arena import Aim
from vav_eval.episodes.record import Episode
from vav_eval.proxy.callers import Caller
from vav_eval.world import World


@dataclass(frozen=True, eq=False)
class Played:
    name: str
    world: World
    """A wrapped env has one of its own."""
    aim: Aim


@dataclass(eq=False)
class _Account:
    totals: Floats
    """One for each member."""
    before: Any = None
    unpaid: list[Step] = field(default_factory=list)


@dataclass(frozen=True, eq=False)
class Paying:
    """It watches an episode, and leaves what each member has paid for it in ``kept``."""

    callers: Sequence[Caller]
    gamma: float

    def __call__(self, episode: Episode) -> None:
        account, seen = episode.kept, copied(episode.observation)
        if account is None:
            account = episode.kept = _Account(np.zeros(len(self.callers)))
        else:
            action, reward = episode.actions[-1], episode.rewards[-1]
            ends = episode.terminated, episode.truncated
            account.unpaid.append(Step(account.before, action, reward, seen, *ends, episode.info))
        account.before, count = seen, len(account.unpaid)
        if count and (episode.over or count >= min(each.batch for each in self.callers)):
            for index, caller in enumerate(self.callers):
                rewards = _paid(caller, account.unpaid, episode)
                for step, reward in enumerate(rewards, episode.length - count):
                    account.totals[index] += self.gamma**step * reward
            account.unpaid = []
        if episode.over:
            episode.kept = account.totals


def _paid(caller: Caller, steps: list[Step], episode: Episode) -> list[float]:
    try:
        rewards = np.asarray(answer := caller.call(steps))
        if (
            rewards.size == len(steps)
            and rewards.dtype.kind in "biuf"
            and np.isfinite(rewards).all()
        ):
            return rewards.ravel().tolist()
        fault = f"returned {answer[0] if len(steps) == 1 else answer!r:.60}, and no finite number"
    except (Exception, SystemExit) as error:  # The user's code may raise anything.
        fault = f"raised {type(error).__name__} ({error})"
    when = "At" if len(steps) == 1 else "Up to"
    raise InputError(
        f"{when} step {episode.length:,} after reset(seed={episode.seed}), {caller.how} {fault}."
    )
