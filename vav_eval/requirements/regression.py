"""Earlier counterexamples, as a requirement."""

from collections.abc import Sequence

from vav_eval.counterexample import Retry
from vav_eval.results import Requirement
from vav_eval.world.settings import Settings

_TEXT = "no earlier counterexample is still bad"


def regression(settings: Settings, retries: Sequence[Retry]) -> list[Requirement]:
    """One if any were given, and else none. Its value is the number that are still bad.

    A start that may be hopeless can withhold a pass, but cannot fail the agent.
    """
    if not settings.counterexamples:
        return []
    if not retries:
        return [Requirement(_TEXT, "inconclusive")]
    bad = float(sum(retry.still_bad for retry in retries))
    if any(retry.avoidable for retry in retries):
        return [Requirement(_TEXT, "fail", bad, (bad, bad))]
    return [Requirement(_TEXT, "inconclusive" if bad else "pass", bad, (bad, bad))]
