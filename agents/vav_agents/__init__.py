"""Things to be tested: rational and noisy agents, simulated people, and training recipes."""

from vav_agents.noisy import NoisyAgent
from vav_agents.people import SimulatedPerson
from vav_agents.rational import RationalAgent
from vav_agents.training import train

__all__ = ["NoisyAgent", "RationalAgent", "SimulatedPerson", "train"]
