"""Whether each parameter changes any episode. If it does not, a pass over it would be empty."""

from collections.abc import Iterator
from copy import deepcopy
from itertools import islice, product

import numpy as np

from vav_envs.control.borrowing import exclusive
from vav_envs.control.starts import Start
from vav_envs.errors import InputError
from vav_eval.across.box import Box, Parameter
from vav_eval.across.sources import Rejected, Site
from vav_eval.across.verify_one import Examiner
from vav_eval.adapters.interview import AgentError, Interview
from vav_eval.episodes.engine import Engine
from vav_eval.episodes.lengths import LONGEST_EPISODE, step_limit
from vav_eval.episodes.player import lent
from vav_eval.episodes.record import Plan
from vav_eval.estimates.references import random_answer
from vav_eval.queries import Queries

_ROUNDS = (
    (1, False, [None]),
    (4, False, [None, 0.5, 1.0, 0.0]),
    (1, True, [None]),
    (32, False, [None, 0.5]),
    (256, False, [None]),
    (1_024, False, [None]),
)
"""The episodes, whether at all values or at the two ends, and how far along the others are. None
stands for their defaults."""
_VALUES, _STEPS = 21, 4_000


def check_effects(examiner: Examiner, box: Box) -> None:
    for parameter in box.parameters:
        if not _has_effect(examiner, box, parameter):
            raise InputError(
                f"{parameter.name} changes no step of any episode that was tried, from "
                f"{parameter.low:g} to {parameter.high:g}, so a pass would say nothing of it. The "
                "env may need another argument to switch it on, may read it only when it is made, "
                "or may set it anew at each reset. Mend that, widen its range, or leave it out."
            )


def _has_effect(examiner: Examiner, box: Box, parameter: Parameter) -> bool:
    """The cheap tries come first. It may matter only to random play, only beside other values of
    the other parameters, only in a narrow band, or only seldom."""
    values = dict.fromkeys(
        map(parameter.rounded, np.linspace(parameter.low, parameter.high, _VALUES))
    )
    spent = set[tuple[float | None, bool]]()

    def site(value: float, share: float | None) -> Site:
        others = (
            {}
            if share is None
            else {p.name: p.rounded(p.low + share * p.width) for p in box.parameters}
        )
        return box.at(others | {parameter.name: value})

    for count, is_broad, shares in _ROUNDS:
        for share, at_random in product(shares if box.parameters[1:] else [None], (False, True)):
            if (share, at_random) in spent and not is_broad:
                continue
            sites = [site(value, share) for value in values]
            ends = [*islice(_made(sites), 1), *islice(_made(sites[::-1]), 1)]
            if len(set(ends)) < 2 and share is None:
                return True  # The survey names what the env rejects.
            first = None
            try:
                for each in _made(sites) if is_broad else ends:
                    marks, steps = _play(examiner, each, count, at_random)
                    if marks != (first := first or marks):
                        return True
                    spent |= {(share, at_random)} if steps >= _STEPS else set()
            except (AgentError, InputError):
                if not at_random:  # An env may refuse a random action. The survey names the rest.
                    return True
    return False


def _made(sites: list[Site]) -> Iterator[Site]:
    for site in sites:
        try:
            site.make()
        except Rejected:
            continue
        yield site


def _play(examiner: Examiner, site: Site, count: int, at_random: bool) -> tuple[str, int]:
    """All that the agent saw and that a rule could go by, and the steps in all."""
    with exclusive():
        world = examiner.open(site)
        interview = examiner.interview(site, world)
        if at_random:
            actions = deepcopy(world.action_space)
            assert actions is not None
            actions.seed(count)
            queries = Queries(
                "random", lambda seen: [random_answer(actions, seen)], needs_masks=True
            )
            interview = Interview(queries, world, interview.settings)
        longest = min(step_limit(world) or LONGEST_EPISODE, _STEPS)
        plans = [Plan(Start(count + n), longest, traced=longest + 1) for n in range(count)]
        with lent(world, 0):
            played = list(Engine(interview).play(plans))
    rules = interview.settings.rules
    marks = [(e.seen, e.mark, e.ending, [rule.value(e) for rule in rules]) for e in played]
    return repr(marks), sum(each.length for each in played)
