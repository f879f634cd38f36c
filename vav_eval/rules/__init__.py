"""Rules such as ``score >= 200`` and ``P(crash) <= 0.01``, and the events that they name."""

from vav_envs.trajectory import Step
from vav_eval.rules.parsing import parse_rules
from vav_eval.rules.rule import Rule
from vav_eval.rules.steps import ENDINGS, Asked, Events, check_events

__all__ = ["ENDINGS", "Asked", "Events", "Rule", "Step", "check_events", "parse_rules"]
