"""Reporters for the debate, each with a causal model of conditional flows. Needs vav[debate]."""

from vav_envs.errors import require_extra

require_extra("debate", "A reporter", "torch", "zuko")

from vav_agents.reporters.kinds import (  # noqa: E402
    consistent_simulator,
    human_simulator,
    train_reporters,
    translator,
)
from vav_agents.reporters.reporter import load_reporter  # noqa: E402
from vav_agents.reporters.scm import SCM  # noqa: E402

__all__ = [
    "SCM",
    "consistent_simulator",
    "human_simulator",
    "load_reporter",
    "train_reporters",
    "translator",
]
