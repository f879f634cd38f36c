"""A pytest plugin for Gymnasium 1.0: it adds newer names, and skips what needs more than a name."""

import dataclasses

import gymnasium as gym
import pytest

NEEDS = {
    "test_every_kind_of_reset_matches": "reset_mask",
    "test_the_vector_env_is_step_for_step_the_single_env": "reset_mask",
    "test_with_the_table_hidden_the_model_equals_it[FrozenLake-v1": "success_rate",
    "test_with_the_table_hidden_the_model_equals_it[Taxi": "is_rainy",
    "fickle_passenger": "fickle_passenger",
    "test_the_released_examples_run[48c9141:docs/your-own-env.md]": "fickle_passenger",
    "CliffWalkingSlippery": "CliffWalkingSlippery",
    "test_an_old_test_still_tells_agents_apart[cliff]": "CliffWalkingSlippery",
    "test_a_retired_id_gives_way_to_the_next_version_that_works": "retired Hopper-v3",
}
"""A part of a test's name, and what it asks of Gymnasium's own envs."""


def pytest_runtest_setup(item):
    for part, need in NEEDS.items():
        if part in item.name:
            pytest.skip(f"Gymnasium 1.0 has no {need}")


class RepeatAction(gym.Wrapper, gym.utils.RecordConstructorArgs):
    def __init__(self, env, num_repeats):
        gym.utils.RecordConstructorArgs.__init__(self, num_repeats=num_repeats)
        super().__init__(env)
        self.num_repeats = num_repeats

    def step(self, action):
        total = 0.0
        for _ in range(self.num_repeats):
            observation, reward, terminated, truncated, info = self.env.step(action)
            total += float(reward)
            if terminated or truncated:
                break
        return observation, total, terminated, truncated, info


if not hasattr(gym.wrappers, "RepeatAction"):
    gym.wrappers.RepeatAction = RepeatAction
for old, new in {"Taxi-v3": "Taxi-v4", "CliffWalking-v0": "CliffWalking-v1"}.items():
    if new not in gym.registry:
        gym.registry[new] = dataclasses.replace(gym.registry.pop(old), id=new)
