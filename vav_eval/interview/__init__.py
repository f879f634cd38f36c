"""Asking an agent, and checking its answers."""

from vav_eval.interview.interview import AgentError as AgentError
from vav_eval.interview.interview import Interview as Interview
from vav_eval.interview.interview import greedy as greedy
from vav_eval.interview.settings import Settings as Settings
