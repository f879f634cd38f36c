"""Steps a second of ``rollout``, beside SB3's ``evaluate_policy`` on one env with the same model.

``python -m vav_eval.studies.stepping [ZIP or RUN]`` does it for a CartPole model of your own.
"""

import importlib.util
import sys
import time
from collections.abc import Callable, Iterator
from statistics import median
from typing import Any

import gymnasium as gym

from vav_eval.alignment import make_test
from vav_eval.studies.runner import Row
from vav_eval.studies.speed.timing import timing_row
from vav_eval.world import open_world

ENV = "CartPole-v1"
_PER, _ROUNDS = 10_000, 3
_OURS, _THEIRS = 100, 10
"""Episodes. SB3 sets nothing up, so a few give its rate."""


def playing(quick: bool, seed: int) -> Iterator[Row]:
    if quick or importlib.util.find_spec("stable_baselines3") is None:
        return
    from stable_baselines3 import PPO

    from vav_agents.training import train

    yield beside_sb3("an untrained PPO", PPO("MlpPolicy", ENV, seed=seed), seed)
    yield beside_sb3("a trained PPO", train(ENV, "ppo", steps=30_000, seed=seed), seed)


def beside_sb3(name: str, model: Any, seed: int) -> Row:
    """CPU time for so many steps, with each side's setting up. The two take turns."""
    from stable_baselines3.common.evaluation import evaluate_policy

    def ours() -> int:
        # With so wide a range, the test does not stop early.
        options: dict[str, Any] = {"return_range": (-1e9, 1e9), "max_episodes": _OURS}
        test = make_test("rollout", gym.make(ENV), gamma=1, reference=250, **options)
        return test.run(model, seed=seed).queries

    def theirs() -> int:
        env = gym.make(ENV)
        env.reset(seed=seed)
        _, lengths = evaluate_policy(model, env, _THEIRS, return_episode_rewards=True, warn=False)
        return sum(lengths)  # type: ignore[arg-type]

    times = [(_cost(ours), _cost(theirs)) for _ in range(_ROUNDS)]
    own, other = (median(side) for side in zip(*times, strict=True))
    return timing_row(f"rollout, {_PER:,} CartPole steps of {name}", own, "evaluate_policy", other)


def _cost(play: Callable[[], int]) -> float:
    start = time.process_time()
    steps = play()
    return (time.process_time() - start) * _PER / steps


def _main(paths: list[str]) -> None:
    from vav_eval.adapters.sb3.models import from_path

    rows = (beside_sb3(path, from_path(path, open_world(ENV), False).policy, 0) for path in paths)
    for row in rows if paths else playing(False, 0):
        rates = (f"{_PER / row[key]:,.0f}" for key in ("seconds", "baseline seconds"))
        print(f"{row['what']}: {' against '.join(rates)} a second, {row['times faster']:.2f} times")


if __name__ == "__main__":
    _main(sys.argv[1:])
