"""PPO settings that learn Driver well, in a minute or less on one core."""

from typing import Any

STEPS = 120_000
ENVS = 32
"""Each update sees this many whole episodes."""


def ppo_settings() -> dict[str, Any]:
    """Arguments for ``PPO("MlpPolicy", envs, ...)``, with ``ENVS`` envs and no normalisation."""
    from stable_baselines3.common.utils import LinearSchedule

    return {
        "n_steps": 50,
        "batch_size": 400,
        "n_epochs": 8,
        "gamma": 1.0,
        "gae_lambda": 0.9,
        # Large steps find the way to yield; small ones then settle the steering.
        "learning_rate": LinearSchedule(4e-3, 2e-4, 1.0),
        "policy_kwargs": {"log_std_init": -0.3},
    }
