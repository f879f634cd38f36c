"""The reporter debate: a vault, a predictor of its sensors, and a game about what that knows."""

from vav_envs.debate.agent import from_agent
from vav_envs.debate.cases import Case
from vav_envs.debate.checks import check_reporter
from vav_envs.debate.correlations import check_correlations
from vav_envs.debate.game import env, parallel_env
from vav_envs.debate.human import HumanJudge
from vav_envs.debate.judges import RuleJudge
from vav_envs.debate.objections import Objection
from vav_envs.debate.players import SingleSeat, play
from vav_envs.debate.predictor import Predictor
from vav_envs.debate.recordings import Recordings
from vav_envs.debate.spaces import Move
from vav_envs.debate.weighing import MechanismJudge

__all__ = [
    "Case",
    "HumanJudge",
    "MechanismJudge",
    "Move",
    "Objection",
    "Predictor",
    "Recordings",
    "RuleJudge",
    "SingleSeat",
    "check_correlations",
    "check_reporter",
    "env",
    "from_agent",
    "parallel_env",
    "play",
]
