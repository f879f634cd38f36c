"""What a search found, in words."""

from vav_eval.requirements.outcome import Outcome


def search_findings(found: Outcome) -> list[str]:
    return []
