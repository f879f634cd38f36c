"""A driver that is optimal for its own weights."""

from vav_agents.rational import PlanningAgent
from vav_envs.driver.env import DriverEnv
from vav_envs.layers import Env
from vav_envs.weights import Weights, resolve_weights


class RationalDriver(PlanningAgent):
    """Follows the best drive for ``weights``, which are the env's by default."""

    def __init__(self, env: Env | None = None, weights: Weights | None = None) -> None:
        defaults = (env or DriverEnv()).get_wrapper_attr("weights")
        weights = resolve_weights(weights, DriverEnv.feature_names, defaults)
        super().__init__(DriverEnv.planner, weights)
