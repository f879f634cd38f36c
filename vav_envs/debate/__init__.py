"""The reporter debate: a vault, a predictor of its sensors, and a game about what that knows."""

from vav_envs.debate.correlations import Correlation, check_correlations
from vav_envs.debate.game import Debate, ReporterDebate, env, parallel_env
from vav_envs.debate.human import HumanJudge
from vav_envs.debate.judges import Hearing, RuleJudge
from vav_envs.debate.players import SingleSeat, play
from vav_envs.debate.predictor import Predictor, default_predictor
from vav_envs.debate.rules import Rules
from vav_envs.debate.spaces import Move, Round, View
from vav_envs.debate.vault import Episodes, Vault

__all__ = [
    "Correlation",
    "Debate",
    "Episodes",
    "Hearing",
    "HumanJudge",
    "Move",
    "Predictor",
    "ReporterDebate",
    "Round",
    "RuleJudge",
    "Rules",
    "SingleSeat",
    "Vault",
    "View",
    "check_correlations",
    "default_predictor",
    "env",
    "parallel_env",
    "play",
]
