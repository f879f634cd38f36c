"""From a person's preferences to a test."""

from vav_eval.elicitation.loading import load_preferences
from vav_eval.elicitation.preferences import Preferences
from vav_eval.elicitation.session import elicit

__all__ = ["Preferences", "elicit", "load_preferences"]
