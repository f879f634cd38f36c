"""PPO learns to chase the yellow thing, and is trained further: on its failures, or as before."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from vav_agents.training import own_global_state
from vav_envs.control.episode import Episode, play
from vav_envs.control.starts import Start
from vav_envs.layers import Env
from vav_eval.across.run import verify_across
from vav_eval.studies.corner import whole
from vav_eval.studies.ranges.cues import yellow_prize
from vav_eval.studies.runner import Row

YELLOW, WORLDS, FRESH = 0.9, 80, 400
FIRST_STEPS, FURTHER_STEPS = 10_240, 40_960
"""Further training is graded after these steps, and again after twice as many more."""

_ENVS = 32
_PPO: dict[str, Any] = {"n_steps": 16, "batch_size": 256, "n_epochs": 6, "learning_rate": 3e-3}
_PPO |= {"gamma": 0.9, "gae_lambda": 0.8, "ent_coef": 0.05}


def run(seed: int, quick: bool) -> list[Row]:
    make, steps = partial(yellow_prize, YELLOW), FURTHER_STEPS // (20 if quick else 1)
    first = _trained(make, FIRST_STEPS, seed)
    count = WORLDS // (2 if quick else 1)
    survey = whole(verify_across(first, make(), count, epsilon=0.2, search=0, seed=seed))
    agents = {"before": first}
    for name, lessons in (("training_env", survey.training_env), ("control", make)):
        agents[f"{name}, brief"] = brief = _trained(lessons, steps, seed + _ENVS, first)
        agents[name] = _trained(lessons, 2 * steps, seed + 2 * _ENVS, brief)
    held_out = survey.held_out
    return [
        {
            "agent": name,
            "misleading": _successes(agent, yellow_prize(0.0), seed, FRESH),
            "elsewhere": _successes(agent, yellow_prize(1.0), seed, FRESH),
            "held_out": len(held_out),
            "held_out_solved": sum(_successes(agent, each, seed, 1) for each in held_out.values()),
            "failing": survey.tally.failed,
        }
        for name, agent in agents.items()
    ]


def _trained(make: Callable[[], Env], steps: int, seed: int, start: Any = None) -> Any:
    from stable_baselines3 import PPO
    from stable_baselines3.common.vec_env import DummyVecEnv

    with own_global_state(one_thread=True):
        model = PPO("MlpPolicy", DummyVecEnv([make] * _ENVS), seed=seed, device="cpu", **_PPO)
        if start:
            model.policy.load_state_dict(start.policy.state_dict())
        return model.learn(steps)


def _successes(agent: Any, env: Env, seed: int, count: int) -> float:
    def policy(now: Episode) -> int:
        return int(agent.predict(now.observation, deterministic=True)[0])

    seeds = np.random.default_rng([seed, 2]).integers(2**31, size=count).tolist()
    return sum(play(env, policy, Start(each), 100).info["is_success"] for each in seeds) / count
