"""Looking for counterexamples, once every estimate has been made."""

from vav_eval.harness.suite import Suite
from vav_eval.requirements.outcome import Outcome


def look_for_counterexamples(found: Outcome, suite: Suite) -> None:
    """Called while the env is still borrowed."""
