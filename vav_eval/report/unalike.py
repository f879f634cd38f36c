"""Why episodes cannot be counted, and what would let them be."""

import re
from collections.abc import Iterator

from vav_envs.advice import option
from vav_eval.episodes.alike import Unalike
from vav_eval.report.topics import About
from vav_eval.requirements.outcome import Outcome
from vav_eval.text import listed

_NAMED = 4
_DRAW_IT = "Let reset draw what differs between episodes from self.np_random"


def unalike_text(unalike: Unalike) -> str:
    names = listed([*unalike.names[:_NAMED]])
    lead = "Its episodes are not alike, so those that were played say nothing of the rest:"
    match unalike.kind:
        case "differing":
            return (
                f"The envs of the vector env differ, in {names}, and only the first was played. "
                f"Give one of them as {option('env')}, or all of them to verify_across."
            )
        case "stuck":
            return (
                "The env's seed is stuck: every reset(seed=...) gives the same episode, and "
                "reset() gives others. Pass the seed on, with super().reset(seed=seed)."
            )
        case "rewound":
            return f"{lead} {names} goes on across episodes, but a seed sets it back. {_DRAW_IT}."
        case "memory" if unalike.names:
            attribute = re.split("[ .]", unalike.names[0])[-1]
            return (
                f"{lead} {names} goes on from one to the next, and the env reads it. {_DRAW_IT}, "
                "or fix it at the value that you want tested. If it has no effect on an episode, "
                f'say so in its class, as in bookkeeping = ("{attribute}",).'
            )
    where = "a global, a closure or its class" if unalike.kind == "outside" else "the env"
    return (
        f"{lead} a seed gives another episode when it is played again, since something in {where} "
        f"goes on from one to the next. {_DRAW_IT}."
    )


def likeness_findings(found: Outcome) -> Iterator[str]:
    """They come first, since they say what the figures are figures of."""
    played = found.player.episodes if found.player and found.score_episodes else []
    rare = found.player.weighed.episodes if found.player else []
    if found.unalike:
        yield About("why", unalike_text(found.unalike))
    elif found.cycle:
        cursor, length = found.cycle
        yield (
            f"{listed([*cursor.names[:_NAMED]])} goes through a cycle of {length:,} episodes, so "
            "each began at a random place in it. A seed alone does not replay one."
        )
    elif len(played) > 1 and len({(each.mark, each.opening) for each in (*played, *rare)}) == 1:
        yield (
            "Every seed gave the same start and the same score, so this speaks of that one "
            "episode. If the env is meant to vary, its reset must pass on the seed."
        )
