"""Each rule's value for a reference that is an agent. It is shown, and decides nothing."""

from contextlib import suppress
from dataclasses import replace

from vav_envs.arrays import Floats
from vav_envs.errors import InputError
from vav_eval.episodes.player import Player
from vav_eval.estimates.rules import statistic, values_of
from vav_eval.requirements.rules import Ruling, exactly

_EPISODES, _STEPS = 300, 30_000
"""For one that was audited, where the model cannot tell."""


def with_rival(ruling: Ruling, rival: Player, policy: Floats | None) -> Ruling:
    """``policy`` is the rival's, if it was audited."""
    rule, found = ruling.rule, ruling.requirement
    if found.value is None:
        return ruling
    if policy is not None:
        if (exact := exactly(rule, policy, rival)) and not rival.interview.varies:
            return replace(ruling, requirement=replace(found, reference=exact.value))
        rival.play_until(lambda: False, _EPISODES, _STEPS)
    played = rival.episodes
    if played and not any(each.cut and rule.event not in each.events for each in played):
        with suppress(InputError):  # Its episodes may lack the quantity.
            found = replace(found, reference=statistic(rule, values_of(rule, played)))
    return replace(ruling, requirement=found, reference_episodes=len(played))
