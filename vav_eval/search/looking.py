"""Looking in the tails, for the verdicts that rare episodes could change."""

import numpy as np

from vav_envs.control.holding import ready_to_hold
from vav_eval.adapters.interview import Interview
from vav_eval.episodes.player import Player
from vav_eval.estimates.evidence import Limits
from vav_eval.search.tails import Effort, Tails
from vav_eval.search.trials import Trials

_SEED_STREAM = 0x7461696C
_LONGER = 10
# For a score and for a rare chance: the effort to look for harm, and the most to weigh it.
_LOOK = {False: Effort(400, 100_000), True: Effort(2_000, 300_000)}
_MOST = {False: Effort(3_000, 600_000), True: Effort(9_000, 1_500_000)}


def trials_beside(player: Player) -> Trials:
    """With an interview of their own, so that nothing reaches the verdict unless it is meant to."""
    queries, settings = player.interview.queries, player.interview.settings
    faults = [(rule.event, rule.sign < 0) for rule in settings.rules if rule.event]
    faults += [fault for example in settings.counterexamples or () for fault in example.faults]
    trials = Trials(Interview(queries, player.world, settings), faults)
    lengths = (episode.length for episode in player.episodes)
    trials.longest = min(player.longest, _LONGER * max([100, *lengths]))
    return trials


def tails_of(player: Player, trials: Trials) -> Tails:
    seeds = [player.interview.settings.seed, _SEED_STREAM, len(player.weighed.episodes)]
    return Tails(trials, player.weighed, np.random.default_rng(seeds))


def look_in_tails(player: Player) -> bool:
    """Whether it looked. Then the verdicts have to be reached again."""
    weighed, settings = player.weighed, player.interview.settings
    wanted = {(name, stake.is_open) for name, stake in weighed.stakes.items()}
    is_done = weighed.fresh or wanted <= weighed.pursued
    if player.world.env is None or is_done or not settings.budget.tails:
        return False
    weighed.pursued |= wanted
    stakes = [*weighed.stakes.values()]
    is_rare = any(stake.event for stake in stakes)
    most = Limits.of(settings, _MOST[is_rare].episodes, int(_MOST[is_rare].steps))
    look = Effort(
        min(_LOOK[is_rare].episodes, most.episodes), min(_LOOK[is_rare].steps, most.steps)
    )
    with ready_to_hold(player.world.env):
        tails = tails_of(player, trials_beside(player))
        tails.pursue(stakes, look, Effort(most.episodes, most.steps))
    return True
